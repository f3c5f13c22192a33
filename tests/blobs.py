"""Seeded points for the tests to share."""

import numpy as np

KERNELS = ["flat", "gaussian", "biweight", "triweight"]


def blobs(n_points, n_dims=2, n_blobs=4, box=8.0, seed=0):
    """Return points from unit normals with random centres, and the blob of each."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_blobs, size=n_points)
    centers = rng.uniform(-box, box, (n_blobs, n_dims))
    return centers[truth] + rng.normal(size=(n_points, n_dims)), truth


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))
