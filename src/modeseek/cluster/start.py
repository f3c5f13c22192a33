"""Stage 1: reduce the samples to the places worth climbing from, and the density to climb."""

from typing import NamedTuple

import numpy as np

from modeseek.cluster.settings import Settings
from modeseek.core.arrays import Floats
from modeseek.core.cells import Cells, gather
from modeseek.core.climb import Slope
from modeseek.core.density import Samples
from modeseek.core.kernels import FLAT, GAUSSIAN
from modeseek.core.keys import are_distinct, cell_keys
from modeseek.runtime.pool import Pool

# Samples share a cell of this side, in bandwidths, by dimension. A window then spans thousands of
# cells, and a step is off by about the default tolerance. In more dimensions cells hold one each.
_SIDES = {1: 1 / 512, 2: 1 / 32, 3: 1 / 12, 4: 1 / 8}
# A Gaussian is smooth enough for larger cells: these take 1% off its width.
_GAUSSIAN_STRETCH, _GAUSSIAN_SIDE = 2, 1 / 2
# A flat window's resting places shift with every sample on its rim, so it waits for more of them.
_FEWEST_FOR_CELLS, _FEWEST_FOR_FLAT_CELLS, _FEWEST_FOR_GAUSSIAN_CELLS = 1 << 15, 1 << 17, 1 << 11
# Cells move samples a little, which is only worth it if they leave this share or less.
_WORTHWHILE = 0.4
_GRADES_PER_OCTAVE = 6


class Start(NamedTuple):
    """Cells stand in for the samples. With `side` 0 they are the distinct samples themselves."""

    cells: Cells
    side: float
    slope: Slope
    rough_slope: Slope  # Quicker to climb, and good enough to tell the basins.


def start(samples: Samples, settings: Settings, pool: Pool) -> Start:
    """Gather the samples into cells, as far as the settings and their number allow."""
    n_dims, gaussian = samples.points.shape[1], settings.kernel == GAUSSIAN
    may_move = not settings.exact and n_dims in _SIDES
    side = _SIDES[n_dims] * (_GAUSSIAN_STRETCH if gaussian else 1) if may_move else 0.0
    fewest = _FEWEST_FOR_FLAT_CELLS if settings.kernel == FLAT else _FEWEST_FOR_CELLS
    cells, side = _gather_if_worthwhile(samples, side, fewest, pool)

    if samples.bandwidths is not None:
        slope = rough_slope = settings.slope(samples, pool)
        if may_move and samples.bandwidths.ndim == 1 and len(cells.keys) > _FEWEST_FOR_CELLS:
            coarse_side = _GAUSSIAN_SIDE if gaussian else _SIDES[n_dims]
            few = _gather_by_width(samples, samples.bandwidths, coarse_side, pool)
            if len(few.points) <= _WORTHWHILE * len(samples.points):
                rough_slope = settings.slope(few, pool)
        return Start(cells, side, slope, rough_slope)
    slope = rough_slope = settings.slope(Samples(cells.points, cells.weights), pool)
    if may_move and gaussian and len(cells.keys) > _FEWEST_FOR_GAUSSIAN_CELLS:
        coarse = gather(cells.points, cells.weights, _GAUSSIAN_SIDE, pool)
        if len(coarse.keys) <= _WORTHWHILE * len(cells.keys):
            rough_slope = settings.slope(Samples(coarse.points, coarse.weights), pool)
    return Start(cells, side, slope, rough_slope)


def _gather_if_worthwhile(
    samples: Samples, side: float, fewest: int, pool: Pool
) -> tuple[Cells, float]:
    """Return cells of this side if they are far fewer than the distinct samples, or else those."""
    points, weights, _ = samples
    n_distinct, distinct = len(points), None
    if side and n_distinct > fewest and _has_repeats(points):
        distinct = gather(points, weights, 0.0, pool)
        n_distinct = len(distinct.keys)
    if side and n_distinct > fewest:
        cells = gather(points, weights, side, pool)
        if len(cells.keys) <= _WORTHWHILE * n_distinct:
            return cells, side
        del cells
    return distinct or gather(points, weights, 0.0, pool), 0.0


def _gather_by_width(samples: Samples, widths: Floats, side: float, pool: Pool) -> Samples:
    """Gather samples of about the same width, in cells that are in proportion to it."""
    grades = np.floor(np.log2(widths) * _GRADES_PER_OCTAVE)
    sides = side * 2 ** (grades / _GRADES_PER_OCTAVE)
    places = np.column_stack([np.rint(samples.points / sides[:, None]), grades])
    cell = gather(places, samples.weights, 0.0, pool).of_row
    weights = np.bincount(cell, samples.weights).astype(np.float64)

    def average(values: Floats) -> Floats:
        return np.bincount(cell, samples.weights * values) / weights

    return Samples(np.column_stack([*map(average, samples.points.T)]), weights, average(widths))


def _has_repeats(points: Floats) -> bool:
    return not are_distinct(cell_keys(points[:: len(points) // 2048].copy(), 0.0))
