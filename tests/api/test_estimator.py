import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from modeseek import MeanShift
from tests.blobs import KERNELS, blobs


@parametrize_with_checks([MeanShift(), MeanShift(1.0)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("kernel", "theirs"), [("flat", "epanechnikov"), ("gaussian", "gaussian")])
def test_scores_are_the_log_density(kernel, theirs):
    points, weights = blobs(400, 3)[0], np.random.default_rng(0).uniform(1, 2, 400)
    new = np.vstack([points[:50] + 0.3, [[40, 0, 0]]])
    model = MeanShift(1.5, kernel=kernel).fit(points, sample_weight=weights)
    expected = KernelDensity(bandwidth=1.5, kernel=theirs, leaf_size=400).fit(
        points, sample_weight=weights
    )
    np.testing.assert_allclose(
        model.score_samples(new)[:-1], expected.score_samples(new)[:-1], atol=1e-4
    )
    assert np.isfinite(model.score_samples(new)[-1]) == (kernel == "gaussian")
    np.testing.assert_allclose(
        model.score_samples(model.cluster_centers_), model.modes_.log_density, atol=1e-3
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_density_on_the_earth_integrates_to_one(kernel):
    model = MeanShift(3e6, metric="haversine", kernel=kernel).fit([[10, 20], [-50, 170]])
    grid = np.mgrid[-89.5:90, -179.5:180].reshape(2, -1).T
    areas = np.cos(np.radians(grid[:, 0])) * np.radians(6_371_008.8) ** 2
    assert np.exp(model.score_samples(grid)) @ areas == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("kernel", KERNELS)
def test_new_points_go_where_they_climb_whatever_their_company(kernel):
    points = blobs(12_000, 2, 6)[0]
    old, new = points[:10_000], points[10_000:]
    quick, exact = (MeanShift(1.2, kernel=kernel, exact=e).fit(old) for e in (False, True))
    labels = quick.predict(new)
    assert (labels == exact.predict(new)).mean() > 0.99
    np.testing.assert_array_equal(quick.predict(new[::-7]), labels[::-7])


def test_a_pickle_holds_nothing_laid_out_for_this_processor():
    points = blobs(300)[0]
    model = MeanShift(2.0).fit(points)
    labels, scores = model.predict(points + 0.5), model.score_samples(points)
    stored = pickle.dumps(model)
    assert b"Tree" not in stored
    points_seen, points[:] = points.copy(), 0
    np.testing.assert_array_equal(pickle.loads(stored).predict(points_seen + 0.5), labels)
    np.testing.assert_array_equal(model.score_samples(points_seen), scores)


def test_data_frames_and_pipelines():
    frame = pd.DataFrame(blobs(300)[0], columns=["x", "y"])
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), MeanShift(0.5))
    np.testing.assert_array_equal(pipeline.fit_predict(frame), pipeline.predict(frame))
    with pytest.raises(ValueError, match="feature names"):
        pipeline[-1].predict(frame[["y", "x"]])
