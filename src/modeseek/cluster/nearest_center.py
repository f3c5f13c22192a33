"""Labels by scikit-learn's rule: each point's nearest centre, and the first of any that tie."""

import numpy as np

from modeseek.core.arrays import Floats, Indices
from modeseek.core.nearest import nearest_sample
from modeseek.core.tree import build_tree
from modeseek.core.walk import squared_distance
from modeseek.runtime.blas import serial_blas
from modeseek.runtime.jit import jit
from modeseek.runtime.pool import Pool

_VALUES_PER_CHUNK = 1 << 18
# A tree repays its building above these counts. In many dimensions a product is quicker for longer.
_FEW_POINTS, _FEW_CENTERS, _FEW_CENTERS_PER_DIM = 64, 8, 2
# A score is right to this share of its terms' size, in up to some thousands of dimensions.
_ROUNDING = 1e-12
_TREE_EXPONENT = 30


def nearest_center(points: Floats, centers: Floats, pool: Pool) -> Indices:
    """Return each point's nearest centre."""
    n_centers, n_dims = centers.shape
    if len(points) > _FEW_POINTS and n_centers > _FEW_CENTERS + _FEW_CENTERS_PER_DIM * n_dims:
        # The tree screens in float32. A power of two brings any unit within its range, exactly.
        shift = _TREE_EXPONENT - np.frexp(np.ptp(centers, axis=0).max())[1]
        tree = build_tree(np.ldexp(centers, shift), pool=pool)
        return nearest_sample(tree, np.ldexp(points, shift), pool)

    # A squared distance is the point's product with the slope, plus the bias, plus a constant.
    offsets = centers - centers[0]
    slopes, biases = -2 * offsets.T, np.vecdot(offsets, centers + centers[0])
    steepest, farthest = (np.linalg.norm(a, axis=1).max() for a in (offsets, centers))
    labels = np.empty(len(points), np.int64)

    def search(start: int, stop: int) -> None:
        own = points[start:stop]
        with serial_blas():
            scores, largest = own @ slopes, np.sqrt(np.vdot(own, own))
        error = _ROUNDING * steepest * (largest + farthest)
        _choose(own, centers, scores, biases, error, labels[start:stop])

    with serial_blas():
        pool.map(search, len(points), _VALUES_PER_CHUNK // (n_centers + n_dims) + 1)
    return labels


@jit
def _choose(
    points: Floats, centers: Floats, scores: Floats, biases: Floats, error: float, labels: Indices
) -> None:
    """Take the lowest score, or measure each distance where another is within the error of it."""
    for row in range(len(points)):
        best, least, second = 0, np.inf, np.inf
        for center in range(len(centers)):
            score = scores[row, center] + biases[center]
            best, second = center if score < least else best, min(second, max(score, least))
            least = min(score, least)
        if not second - least > error:
            best, least = 0, np.inf
            for center in range(len(centers)):
                distance = squared_distance(points[row], centers[center])
                best, least = center if distance < least else best, min(distance, least)
        labels[row] = best
