"""The first three stages in a row: from samples to the mode that each climbs to."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from modeseek.cluster.modes import Peaks, find_peaks
from modeseek.cluster.settings import Settings
from modeseek.cluster.start import Start, start
from modeseek.cluster.survey import Landmarks, Sorter, Survey
from modeseek.core.arrays import Floats, Indices
from modeseek.core.cells import Cells, gather
from modeseek.core.climb import COINCIDENT, Climber, Ends, Slope
from modeseek.core.density import Samples
from modeseek.core.device import DevicePoints
from modeseek.core.kernels import FLAT, GAUSSIAN
from modeseek.runtime.pool import Pool

# Cells on a border are split this many ways along each axis, unless they hold next to nothing.
_REFINEMENT, _NEGLIGIBLE_BORDER = 4, 1e-3


class Basins(NamedTuple):
    """Modes, and the samples that climb to each. Samples are held in groups that share a mode."""

    peaks: Peaks
    group_of_sample: Indices
    group_points: Floats
    group_weights: Floats
    group_modes: Indices
    start_modes: Indices  # The mode of each start that the user chose; -1 for an empty window.
    ends: Ends
    climb_modes: Indices
    landmarks: Landmarks
    margin: float  # That at which the landmarks can be trusted with new points.
    slope: Slope

    def sample_modes(self) -> Indices:
        """Return the mode that each sample climbs to."""
        return self.group_modes.take(self.group_of_sample)

    def per_sample(self, of_mode: Indices, pool: Pool) -> Indices:
        """Give each sample its mode's value."""
        of_group, values = of_mode[self.group_modes], np.empty_like(self.group_of_sample)

        def look_up(start: int, stop: int) -> None:
            of_group.take(self.group_of_sample[start:stop], out=values[start:stop], mode="clip")

        pool.map(look_up, len(values), 1 << 18)
        return values


def find_basins(
    samples: Samples,
    settings: Settings,
    pool: Pool,
    starts: Floats | None = None,
    sorter: Sorter | None = None,
) -> Basins:
    """Find the modes of samples that are measured in bandwidths, and the basin of each."""
    begun = start_anywhere(samples, settings, pool)
    cells, slope = begun.cells, begun.rough_slope
    if sorter and not settings.exact:  # A long step may change a climb's mode, rarely its cluster.
        slope = replace(slope, plain_steps=0)
    climber = Climber(slope, _trail_side(settings, begun, grouped=sorter is not None), pool)
    survey = Survey(climber, cells.weights.sum(), sorter, pool)

    if settings.exact:
        climbs = survey.climb_all(cells, np.arange(len(cells.keys)))
    else:
        climbs = survey.explore(cells)
    points, weights = cells.points, cells.weights
    if begun.side:
        points, weights, climbs = _refine_borders(samples, begun, climbs, survey, pool)
    landmark_points = survey.landmarks.points
    start_climbs = np.empty(0, np.int64) if starts is None else survey.climber.climb(starts)

    ends = survey.climber.ends
    peaks, modes = find_peaks(ends, begun.slope, pool)
    landmarks = survey.landmarks._replace(modes=modes[: len(landmark_points)])
    return Basins(
        peaks,
        cells.of_row,
        points,
        weights,
        modes[climbs],
        modes[start_climbs],
        ends,
        modes,
        landmarks,
        survey.margin,
        begun.slope,
    )


def _trail_side(settings: Settings, begun: Start, *, grouped: bool) -> float:
    """Return the side of the cells, in bandwidths, within which climbs are taken to end alike."""
    if settings.exact:
        return COINCIDENT
    if settings.kernel == FLAT:
        # On a gentle slope it rests by chance, so err no more than gathering the samples has.
        return 1 / 256 if begun.side else 1 / 4096
    if settings.kernel == GAUSSIAN:  # Where modes are grouped, ending in one cluster is enough.
        return 1 / 4 if grouped else 1 / 32
    return 1 / 64


def start_anywhere(samples: Samples, settings: Settings, pool: Pool) -> Start:
    """Do as `start` does, except that samples on a device are not gathered: each is a cell."""
    if not isinstance(samples.points, DevicePoints):
        return start(samples, settings, pool)
    n_samples, slope = len(samples.points), settings.slope(samples, pool)
    keys = np.random.default_rng(0).integers(1 << 63, size=n_samples, dtype=np.uint64)
    cells = Cells(samples.points, samples.weights, keys, np.arange(n_samples))
    return Start(cells, 0.0, slope, slope)


def _refine_borders(
    samples: Samples, begun: Start, climbs: Indices, survey: Survey, pool: Pool
) -> tuple[Floats, Floats, Indices]:
    """Split the cells that a border may run through, and point their samples at the parts."""
    cells = begun.cells
    split = survey.on_borders(begun.side * (0.5 + cells.points.shape[1] ** 0.5))[climbs]
    if cells.weights[split].sum() <= _NEGLIGIBLE_BORDER * cells.weights.sum():
        return cells.points, cells.weights, climbs
    rows = np.flatnonzero(split.take(cells.of_row))
    parts = gather(
        samples.points.take(rows, axis=0), samples.weights[rows], begun.side / _REFINEMENT, pool
    )
    cells.of_row[rows] = len(climbs) + parts.of_row
    return (
        np.concatenate([cells.points, parts.points]),
        np.concatenate([np.where(split, 0.0, cells.weights), parts.weights]),
        np.concatenate([climbs, survey.explore(parts)]),
    )
