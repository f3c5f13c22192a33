"""Mean shift on points, straight from the formulas."""

import numpy as np


def absorb(points, radius):
    survivors = np.full(len(points), -1)
    for i, point in enumerate(points):
        if survivors[i] < 0:
            survivors[(survivors < 0) & (np.linalg.norm(points - point, axis=1) <= radius)] = i
    return survivors
