import numpy as np
import pytest

from modeseek.core.merge import absorb
from tests.reference import points as reference


@pytest.mark.parametrize(
    ("n_points", "n_dims", "radius"),
    [
        (0, 2, 1),
        (1, 1, 1),
        (65, 1, 0.1),
        (3000, 2, 0.2),
        (20000, 3, 1),
        (900, 5, 1e-3),
        (500, 70, 11),
    ],
)
def test_matches_the_reference(n_points, n_dims, radius):
    points = np.random.default_rng(0).normal(size=(n_points, n_dims)) + 1e6
    np.testing.assert_array_equal(absorb(points, radius), reference.absorb(points, radius))


def test_the_radius_is_inclusive_and_duplicates_are_welcome():
    points = np.random.default_rng(0).integers(0, 12, size=(5000, 2)).astype(float)
    np.testing.assert_array_equal(absorb(points, 5), reference.absorb(points, 5))
