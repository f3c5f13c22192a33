import math

import numpy as np
import pytest

from modeseek.core.kernels import KERNELS, log_normalizer, profile, spread, window


@pytest.mark.parametrize("kernel", KERNELS.values())
@pytest.mark.parametrize("n_dims", [1, 2, 5])
def test_each_kernel_integrates_to_one_and_has_its_spread(kernel, n_dims):
    radii = (np.arange(100_000) + 0.5) * 1e-4
    shells = 2 * math.pi ** (n_dims / 2) / math.gamma(n_dims / 2) * radii ** (n_dims - 1) * 1e-4
    u = radii**2
    masses = (
        math.exp(log_normalizer(kernel, n_dims)) * profile(kernel, u, window(kernel, u)) * shells
    )
    assert masses.sum() == pytest.approx(1, rel=1e-5)
    assert masses @ u / n_dims == pytest.approx(spread(kernel, n_dims) ** 2, rel=1e-5)
