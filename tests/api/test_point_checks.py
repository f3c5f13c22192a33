import numpy as np
import pytest

import modeseek

POINTS = np.array([[-1.0, 0], [-0.9, 0.1], [-0.95, 0], [0.9, 1], [1, 0.9], [0.95, 1]])
JOBS = {
    "find_modes": modeseek.find_modes,
    "mode_tree": modeseek.mode_tree,
    "select_bandwidth": modeseek.select_bandwidth,
    "blurring": lambda X, **options: modeseek.BlurringMeanShift().fit(X, **options),
}


@pytest.mark.filterwarnings("ignore:(overflow|invalid value):RuntimeWarning:(sklearn|numpy)")
@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_numbers_too_large_to_add_up_are_named(job):
    with pytest.raises(ValueError, match=r"beyond ±1e\+300, .* row 0 and 5 more"):
        job(POINTS * 1.7e308)
    with pytest.raises(ValueError, match=r"weights add up .* 1e\+308, is in row 4"):
        job(POINTS, sample_weight=[1, 1, 1, 9e307, 1e308, 1])


@pytest.mark.filterwarnings("error")
def test_huge_numbers_within_the_limit_give_the_usual_clusters():
    found = modeseek.find_modes(POINTS * 1e300, 5e299, sample_weight=[2e299] * 3 + [1e299] * 3)
    assert found.labels.tolist() == [0, 0, 0, 1, 1, 1]
    labels = modeseek.mode_tree(POINTS * 1e300).cut(n_clusters=2)
    np.testing.assert_array_equal(labels, modeseek.mode_tree(POINTS).cut(n_clusters=2))


def test_a_direction_may_have_any_length():
    assert modeseek.find_modes(POINTS * 1.7e308, 0.5, metric="cosine").labels.max() == 1


def test_a_rule_says_when_weights_leave_it_no_window():
    with pytest.raises(ValueError, match="'plugin' counts a weight of k as k points"):
        modeseek.find_modes(POINTS, "plugin", sample_weight=1e200)
