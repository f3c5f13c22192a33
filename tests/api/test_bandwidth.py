import numpy as np
import pytest
from sklearn.cluster import estimate_bandwidth

import modeseek
from tests.reference import bandwidth as reference

METHODS = ["normal", "plugin", "cv", "quantile", "stability", "auto"]


def gaussian(points, method, **options):
    return modeseek.select_bandwidth(points, method, kernel="gaussian", **options)


def blobs(n=120, n_dims=2):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, n_dims)) + 8 * (np.arange(n) % 3)[:, None]


def test_normal_reference_follows_its_formula():
    points = blobs(n_dims=3)
    expected = (4 / (7 * 120)) ** (1 / 9) * points.std(axis=0)
    np.testing.assert_allclose(gaussian(points, "normal"), expected)


@pytest.mark.parametrize("n_dims", [1, 2, 5])
def test_plug_in_matches_the_reference(n_dims):
    points = blobs(n_dims=n_dims)
    deviations = points.std(axis=0)
    expected = reference.plug_in(points / deviations) * deviations
    np.testing.assert_allclose(gaussian(points, "plugin"), expected)


@pytest.mark.parametrize("n", [900, 20_000])
def test_plug_in_is_near_the_normal_reference_on_normal_data(n):
    points = np.random.default_rng(1).normal(size=(n, 2))
    np.testing.assert_allclose(gaussian(points, "plugin"), gaussian(points, "normal"), rtol=0.08)


def test_cross_validation_minimises_the_reference_error():
    points = blobs()
    points /= points.std(axis=0)
    grid = np.geomspace(0.04, 0.7, 80)
    best = grid[np.argmin([reference.cross_validation_error(points, width) for width in grid])]
    np.testing.assert_allclose(gaussian(points, "cv"), best, rtol=0.08)


def test_cross_validation_does_not_collapse_on_repeats():
    points = blobs()
    np.testing.assert_allclose(
        gaussian(np.repeat(points, 3, axis=0), "cv"), gaussian(points, "cv"), rtol=0.1
    )


def test_quantile_is_scikit_learns():
    points = blobs(101)
    chosen = modeseek.select_bandwidth(points, "quantile")
    np.testing.assert_allclose(chosen, estimate_bandwidth(points))


def test_the_default_suits_the_default_kernel():
    points = blobs(300)
    assert len(modeseek.find_modes(points, modeseek.select_bandwidth(points)).centers) == 3


def test_stability_finds_many_small_clusters():
    rng = np.random.default_rng(0)
    points = np.repeat(10 * np.indices((4, 4)).reshape(2, -1).T, 20, axis=0)
    modes = modeseek.find_modes(points + rng.normal(0, 0.3, points.shape), "stability")
    assert modes.weight.tolist() == [20] * 16


@pytest.mark.parametrize("method", METHODS)
def test_rules_follow_the_units_and_ignore_the_order(method):
    points = blobs()
    moved = np.random.default_rng(1).permutation(1e4 - 37 * points)
    np.testing.assert_allclose(gaussian(moved, method), 37 * gaussian(points, method), rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_whole_weights_are_copies(method):
    points, weights = blobs(), np.random.default_rng(1).integers(0, 4, 120)
    np.testing.assert_allclose(
        gaussian(points, method, sample_weight=weights),
        gaussian(np.repeat(points, weights, axis=0), method),
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "points",
    [
        [[1, 2]],
        [[1, 2]] * 5,
        [[1, 2], [3, 2]],
        [0.1, 5.3, 9.7] * 7,
        np.random.default_rng(0).normal(size=(20, 900)),
    ],
    ids=["one", "equal", "two", "repeats", "wide"],
)
def test_awkward_points_get_a_usable_bandwidth(method, points):
    chosen = gaussian(points, method)
    assert np.isfinite(chosen).all()
    assert (chosen > 0).all()


def test_a_distance_on_earth_is_one_number_in_metres():
    fixes = np.random.default_rng(0).normal([0, 10], 0.001, (200, 2))  # About 111 m each way.
    assert 20 < gaussian(fixes, "plugin", metric="haversine") < 100


def test_an_unknown_method_is_refused():
    with pytest.raises(ValueError, match="method must be one of"):
        modeseek.select_bandwidth(blobs(), "scott")


@pytest.mark.parametrize("method", ["normal", "plugin", "cv", "stability"])
def test_a_far_outlier_does_not_set_the_scale(method):
    points = blobs()
    spoilt = np.r_[points, [[-9999, 5]]]
    np.testing.assert_allclose(gaussian(spoilt, method), gaussian(points, method))
