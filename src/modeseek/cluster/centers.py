"""Mean shift by scikit-learn's rules: flat windows, and modes ranked by their count."""

import numpy as np

from modeseek.core.arrays import Floats, Indices
from modeseek.core.climb import COINCIDENT, Climber, Slope, climb_alone
from modeseek.core.density import Samples
from modeseek.core.geometry import Frame
from modeseek.core.kernels import FLAT
from modeseek.core.merge import absorb
from modeseek.core.search import build_density
from modeseek.core.stopping import Stopping
from modeseek.runtime.pool import Pool


def find_centers(
    points: Floats, seeds: Floats, radius: float, max_steps: int, pool: Pool
) -> tuple[Floats, int]:
    """Return the centres, fullest window first, and the steps of the longest climb."""
    frame = Frame.around(points, "euclidean", np.asarray(radius), pool)
    samples = Samples(frame.to_engine(points, pool), np.ones(len(points)))
    slope = Slope(build_density(samples, FLAT, pool, exact=True), Stopping(max_iter=max_steps))
    starts = frame.to_engine(seeds, pool)
    climber = Climber(slope, COINCIDENT, pool)
    climber.climb(starts)
    ends = climber.ends
    if ends.total_steps().max() > max_steps or not ends.converged[ends.of_leaders()].all():
        ends = climb_alone(slope, starts, pool)  # Climbs that are cut short end apart.

    leaders = ends.of_leaders()
    leaders = leaders[_fullest_first(ends.positions[leaders], ends.masses[leaders])]
    survivors = leaders[absorb(ends.positions[leaders], 1.0) == np.arange(len(leaders))]
    last = slope.step(ends.last_windows[survivors], pool, precise=True)
    centers = frame.to_user(last.means[_fullest_first(last.means, last.masses)])
    return centers, int(ends.total_steps().max())


def _fullest_first(positions: Floats, counts: Floats) -> Indices:
    # Rounding lets coordinates that are equal on paper tie.
    return np.lexsort((*positions.round(5).T[::-1], counts.round()))[::-1]
