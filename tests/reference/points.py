"""Mean shift on points, straight from the formulas."""

import numpy as np


def absorb(points, radius):
    survivors = np.full(len(points), -1)
    for i, point in enumerate(points):
        if survivors[i] < 0:
            survivors[(survivors < 0) & (np.linalg.norm(points - point, axis=1) <= radius)] = i
    return survivors


POWERS = {"flat": 1, "biweight": 2, "triweight": 3}


def profile(kernel, u):
    return np.exp(-u / 2) if kernel == "gaussian" else np.maximum(1 - u, 0) ** POWERS[kernel]


def window(kernel, u):
    if kernel == "gaussian":
        return np.exp(-u / 2)
    return np.where(u <= 1 + 1e-12, np.abs(1 - u) ** (POWERS[kernel] - 1), 0)


def as_matrices(bandwidths, n_points, n_dims):
    """Spell one width for all, or a width, widths or matrix for each point, as matrices."""
    bandwidths = np.asarray(bandwidths, float)
    if bandwidths.ndim == 3:
        return bandwidths
    widths = bandwidths[:, None] if bandwidths.ndim == 1 else bandwidths
    return np.broadcast_to(widths**2, (n_points, n_dims))[:, :, None] * np.eye(n_dims)


class Density:
    """The sum of weight / sqrt(det H) * profile, without the kernel's constant."""

    def __init__(self, points, kernel, bandwidths=1.0, weights=1.0):
        self.points, self.kernel, self.common = points, kernel, np.ndim(bandwidths) == 0
        if self.common:
            self.width = bandwidths
            self.weights = weights * np.ones(len(points)) / bandwidths ** points.shape[1]
        else:
            matrices = as_matrices(bandwidths, *points.shape)
            self.inverses = np.linalg.inv(matrices)
            self.weights = weights / np.sqrt(np.linalg.det(matrices))

    def distances(self, y):
        offsets = self.points - y
        if self.common:
            return (offsets**2).sum(axis=1) / self.width**2
        return np.einsum("ni,nij,nj->n", offsets, self.inverses, offsets)

    def height(self, y):
        return self.weights @ profile(self.kernel, self.distances(y))

    def step(self, y):
        shares = self.weights * window(self.kernel, self.distances(y))
        if shares.sum() == 0:
            return y
        if self.common:
            return y + shares @ (self.points - y) / shares.sum()
        force = np.einsum("n,nij,nj->i", shares, self.inverses, self.points - y)
        return y + np.linalg.solve(np.einsum("n,nij->ij", shares, self.inverses), force)

    def climb(self, y, tol):
        for _ in range(2000):
            y, last = self.step(y), y
            if np.linalg.norm(y - last) <= tol:
                break
        return y


def mean_shift(points, bandwidth, kernel, weights=1.0):
    """Return the modes, densest first, and the one that each point climbs to."""
    density = Density(points, kernel, bandwidth, weights)
    ends = np.array([density.climb(point, 1e-5 * bandwidth) for point in points])
    order = np.argsort([-density.height(end) for end in ends], kind="stable")
    survivors, ranked_labels = np.unique(absorb(ends[order], bandwidth / 2), return_inverse=True)
    return ends[order][survivors], ranked_labels[np.argsort(order)]


def blur(points, bandwidth, kernel, n_sweeps):
    for _ in range(n_sweeps):
        density = Density(points, kernel, bandwidth)
        points = np.array([density.step(point) for point in points])
    return points
