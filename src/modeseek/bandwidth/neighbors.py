"""The distance to each point's k-th neighbour, where k is a large share of all the points."""

import numpy as np

from modeseek.core.arrays import Floats
from modeseek.runtime.jit import jit
from modeseek.runtime.pool import Pool

_PAIRS_PER_CHUNK = 1 << 17


def kth_distances(points: Floats, k: int, pool: Pool) -> Floats:
    """Return each point's distance to its k-th nearest, counting itself as the first."""
    columns = points.T.copy()

    def measure(start: int, stop: int) -> Floats:
        # With so many neighbours no tree helps: selecting among all distances is quickest.
        squares = np.zeros((stop - start, len(points)))
        _add_squares(columns, start, squares)
        squares.partition(k - 1, axis=1)
        return np.sqrt(squares[:, k - 1])

    return np.concatenate(pool.map(measure, len(points), _PAIRS_PER_CHUNK // len(points) + 1))


@jit
def _add_squares(columns: Floats, first: int, squares: Floats) -> None:
    for column in columns:
        for row in range(len(squares)):
            here, sums = column[first + row], squares[row]
            for other in range(len(column)):
                sums[other] += (column[other] - here) * (column[other] - here)
