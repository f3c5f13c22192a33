"""Noise, and what stands out of a background that holds little else, as in a micrograph."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modeseek.core.arrays import Floats
from modeseek.image.regions import Labels
from modeseek.runtime.vector import Singles

_N_SAMPLES = 4000
# A plain background scatters by at most this many median steps, and a photograph by far more.
_PLAIN = 2.5
_LEAST_SCATTER = 0.7  # In range bandwidths.
# Normal noise scatters by this share of its mean step. Medians miss the noise of low counts.
_SCATTER_PER_STEP = 0.6
# In scatters. For one band of normal noise, a peak is four standard deviations out.
_BACKGROUND_REACH, _PEAK_REACH = 2.0, 6.0


class Background(NamedTuple):
    """The cells' median `level`, and their median distance from it, the `scatter`.

    `grain` estimates the variance of noise from the steps between nearby cells. The background is
    `plain` if noise explains its scatter.
    """

    level: Singles
    scatter: float
    grain: float
    plain: bool

    def mark(self, means: Floats, pairs: Labels) -> NDArray[np.bool_]:
        """Mark the parts of a plain background (column 0), and the peaks of its spots (1).

        A peak lies far from the background, and farther than its neighbours, as a halo does not.
        """
        distances = np.linalg.norm(means - self.level, axis=1) / self.scatter
        peaks = distances > _PEAK_REACH
        peaks[pairs[distances[pairs] < distances[pairs[:, ::-1]]]] = False
        return np.column_stack([distances < _BACKGROUND_REACH, peaks]) & self.plain


def measure_background(cells: Singles) -> Background:
    """Measure a stack of planes, in range bandwidths, with NaN where they are masked."""
    longest = 1 + int(np.argmax(cells.shape[1:]))
    squares = np.square(_sample(np.diff(cells, axis=longest))).sum(axis=1)
    values = _sample(cells)
    if not len(squares) or not len(values):
        return Background(np.zeros(len(cells), np.float32), np.inf, np.inf, plain=False)
    level, grain = np.median(values, axis=0), float(np.median(squares))
    scatter = float(np.median(np.linalg.norm(values - level, axis=1)))
    least = max(_LEAST_SCATTER, _SCATTER_PER_STEP * float(np.sqrt(squares).mean()))
    plain = scatter <= max(_PLAIN * grain**0.5, _LEAST_SCATTER)
    return Background(level, max(scatter, least), grain, plain)


def _sample(planes: Singles) -> Singles:
    """Return some valid cells, as rows."""
    rows = planes.reshape(len(planes), -1).T[:: 1 + planes[0].size // _N_SAMPLES]
    return rows[~np.isnan(rows[:, 0])]
