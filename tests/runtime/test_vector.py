import numpy as np
import pytest
from numba import njit

from modeseek.runtime import vector as v


def lanewise(formula):
    """Compile a formula of two vectors into a function of two arrays."""
    compiled = njit(formula)

    @njit
    def apply(a, b):
        out = np.empty_like(a)
        for start in range(0, len(a), v.LANES):
            v.store(out, start, compiled(v.load(a, start), v.load(b, start)))
        return out

    return apply


@pytest.fixture
def operands():
    return np.random.default_rng(0).normal(size=(2, 64)).astype(np.float32)


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: (a + b) * (2 - a) / (abs(b) + 0.5) - (-b),
        lambda a, b: v.select((a < b) & ~(a >= 0) | (b > 1), a, 7.0),
        lambda a, b: v.select((a <= 0.1) | (a == b), v.minimum(a, b), v.maximum(a, 0.5)),
        lambda a, b: v.sqrt(abs(a)) + v.exp(b),
    ],
)
def test_formulas_mean_the_same_on_vectors_numbers_and_arrays(formula, operands):
    expected = formula(*operands)
    np.testing.assert_allclose(lanewise(formula)(*operands), expected, rtol=1e-5, atol=1e-6)
    on_numbers = njit(formula)
    np.testing.assert_allclose([on_numbers(*pair) for pair in operands.T], expected, atol=1e-5)


def test_exp_is_accurate_over_its_range_and_harmless_below():
    exp = lanewise(lambda a, b: v.exp(a))
    x = np.linspace(-86, 86, 4096, dtype=np.float32)
    np.testing.assert_allclose(exp(x, x), np.exp(x.astype(float)), rtol=1e-5)
    far = np.full(v.LANES, -v.FAR * v.FAR)
    assert (exp(far, far) < 1e-37).all()


def test_reductions(operands):
    @njit
    def reduce(a):
        lanes = v.load(a, 3)
        lanes += v.floor(v.lane_numbers() / 2) * v.splat(0.25)
        return v.total(lanes), v.count(lanes > 1), v.bits(lanes > 1)

    lanes = operands[0, 3 : 3 + v.LANES] + np.arange(v.LANES) // 2 * 0.25
    total, count, bits = reduce(operands[0])
    assert total == pytest.approx(lanes.sum(), rel=1e-5)
    assert count == (lanes > 1).sum()
    assert bits == sum(1 << int(lane) for lane in np.flatnonzero(lanes > 1))
