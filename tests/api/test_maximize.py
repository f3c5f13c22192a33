import numpy as np
import pytest

from modeseek import maximize

BOX = [(-5, 5), (-5, 5)]


def bumps(x):
    return np.exp(-((x - 2) ** 2).sum(-1) / 6) + 1.3 * np.exp(-((x + 3) ** 2).sum(-1))


@pytest.mark.parametrize("seed", range(5))
def test_finds_the_taller_of_two_bumps(seed):
    best = maximize(bumps, BOX, vectorized=True, random_state=seed)
    np.testing.assert_allclose(best.x, [-3, -3], atol=1e-2)
    assert best.value == pytest.approx(bumps(best.x))


def test_scaling_the_function_changes_nothing():
    plain, scaled = maximize(bumps, BOX), maximize(lambda x: 1024 * bumps(x), BOX)
    np.testing.assert_array_equal(plain.x, scaled.x)


@pytest.mark.parametrize("budget", [1, 7, 333])
def test_the_budget_is_spent_exactly_and_inside_the_box(budget):
    seen = []
    best = maximize(
        lambda x: seen.append(x.copy()) or x.sum(), [(0, 1), (3, 3)], n_evaluations=budget
    )
    assert len(seen) == budget
    assert all(0 <= x <= 1 and y == 3 for x, y in seen)
    assert best.value == max(map(sum, seen))


def test_nan_is_the_lowest_value():
    best = maximize(lambda x: np.nan if x[0] < 0 else -abs(x[0] - 1), [(-5, 5)])
    assert best.x == pytest.approx([1], abs=1e-3)


@pytest.mark.parametrize(
    ("function", "bounds", "cause"),
    [
        (bumps, [(1, 0)], "bounds"),
        (bumps, [(0, np.inf)], "bounds"),
        (lambda x: x, BOX, "one number"),
        (lambda x: np.nan, BOX, "NaN"),
    ],
)
def test_bad_input_is_named(function, bounds, cause):
    with pytest.raises(ValueError, match=cause):
        maximize(function, bounds, n_evaluations=50)
