import numpy as np
import pytest
from scipy.spatial.distance import cdist

from modeseek.core.nearest import nearest_sample, nearest_within
from modeseek.core.tree import build_tree
from modeseek.runtime.pool import Pool


@pytest.mark.parametrize(
    ("n_samples", "n_dims", "scale"), [(1, 1, 1), (2000, 2, 3), (300, 2, 900), (700, 12, 0.4)]
)
def test_nearest_and_rival_match_brute_force(n_samples, n_dims, scale):
    rng = np.random.default_rng(0)
    samples, points = (rng.normal(size=(n, n_dims)) * scale for n in (n_samples, 300))
    labels, tree = rng.integers(3, size=n_samples), build_tree(samples)
    squares = cdist(points, samples, "sqeuclidean")
    nearest = squares.argmin(axis=1)
    np.testing.assert_array_equal(nearest_sample(tree, points, Pool()), nearest)

    found = nearest_within(tree, labels, points, 2.0, Pool())
    rivals = np.where(labels != labels[nearest, None], squares, np.inf).min(axis=1)
    np.testing.assert_array_equal(found.samples, np.where(squares.min(axis=1) < 2, nearest, -1))
    np.testing.assert_allclose(found.distances, squares.min(axis=1).clip(max=2), atol=1e-5)
    np.testing.assert_allclose(found.rival_distances, rivals.clip(max=2), atol=1e-5)
