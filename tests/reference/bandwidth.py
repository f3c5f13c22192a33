"""Bandwidth rules by their textbook formulas, for standardised points."""

import numpy as np
from scipy.spatial.distance import cdist


def _normal_density(squares, width, d):
    return np.exp(-squares / (2 * width**2)) / (2 * np.pi * width**2) ** (d / 2)


def _laplacian(squares, width, d):
    return _normal_density(squares, width, d) * (squares / width**2 - d) / width**2


def plug_in(points):
    n, d = points.shape
    squares = cdist(points, points, "sqeuclidean")
    pilot = np.sqrt(2) * (2 / ((d + 6) * n)) ** (1 / (d + 8))
    u = squares / pilot**2
    cubic = u**3 - 3 * (d + 4) * u**2 + 3 * (d + 2) * (d + 4) * u - d * (d + 2) * (d + 4)
    psi = -np.mean(_normal_density(squares, pilot, d) * cubic / pilot**6)
    return (d * (d + 2) / (2 * (4 * np.pi) ** (d / 2) * n * psi)) ** (1 / (d + 6))


def cross_validation_error(points, width):
    n, d = points.shape
    squares = cdist(points, points, "sqeuclidean")
    others = squares[~np.eye(n, dtype=bool)]
    return -_laplacian(squares, np.sqrt(2) * width, d).mean() + 2 * (
        _laplacian(others, width, d).mean()
    )
