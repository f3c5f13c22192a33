"""Generated points to try clustering on."""

import numpy as np
from numpy.typing import NDArray


def make_points() -> NDArray[np.float64]:
    """Return 3,000 points of two columns: an arc, a streak, and three blobs of unequal size."""
    rng = np.random.default_rng(0)
    turn = rng.normal(np.pi / 2, 0.62, 1000).clip(0, np.pi)
    groups = [
        4.2 * np.c_[np.cos(turn), np.sin(turn)] + rng.normal(0, 0.26, (1000, 2)),
        rng.normal((0.0, 0.3), 0.6, (600, 2)),
        rng.normal(size=(700, 2)) @ [[0.75, 0.85], [-0.22, 0.2]] + (8.3, 3.0),
        rng.normal((4.0, -3.2), 0.75, (550, 2)),
        rng.normal((10.0, -2.6), 0.32, (150, 2)),
    ]
    return rng.permutation(np.concatenate(groups)).round(3)
