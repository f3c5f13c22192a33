"""The kernels, as functions of squared distance u, measured in bandwidths.

A kernel's *profile* k(u) shapes the density, and its *window* g(u), proportional to -k'(u), weighs
the mean. The polynomial profiles are (1 - u)**power inside the unit ball, so their bandwidth is a
radius. The Gaussian's is a standard deviation. `window` and `profile` take numbers, vectors and
arrays alike.
"""

import math
from typing import Any, Literal, TypeAlias

from modeseek.runtime.jit import jit
from modeseek.runtime.vector import exp, indicator, maximum

KernelName: TypeAlias = Literal["flat", "gaussian", "biweight", "triweight"]

# Compiled code knows a kernel by its profile's power, with 0 standing for the Gaussian.
GAUSSIAN, FLAT, BIWEIGHT, TRIWEIGHT = range(4)
KERNELS = {"flat": FLAT, "gaussian": GAUSSIAN, "biweight": BIWEIGHT, "triweight": TRIWEIGHT}


def kernel_named(name: str) -> int:
    """Look up a kernel by its public name."""
    if not isinstance(name, str) or name not in KERNELS:
        raise ValueError(f"kernel must be one of {', '.join(map(repr, KERNELS))}, not {name!r}.")
    return KERNELS[name]


@jit(inline=True)
def window(kernel: int, u: Any) -> Any:
    """Return the weight g(u) that a sample has in the mean; g(0) is 1."""
    if kernel == FLAT:
        return indicator(u <= 1.0)
    if kernel == GAUSSIAN:
        return exp(-0.5 * u)
    slack = maximum(1.0 - u, 0.0)
    return slack if kernel == BIWEIGHT else slack * slack


@jit(inline=True)
def profile(kernel: int, u: Any, window_at_u: Any) -> Any:
    """Return a sample's share k(u) of the density, given g(u); k(0) is 1."""
    return window_at_u if kernel == GAUSSIAN else window_at_u * (1.0 - u)


def log_normalizer(kernel: int, n_dims: int) -> float:
    """Return log c, where c * k(|x|**2) integrates to 1."""
    if kernel == GAUSSIAN:
        return -n_dims / 2 * math.log(2 * math.pi)
    log_volume = n_dims / 2 * math.log(math.pi) - math.lgamma(n_dims / 2 + kernel + 1)
    return -log_volume - math.lgamma(kernel + 1)


def spread(kernel: int, n_dims: int) -> float:
    """Return the kernel's standard deviation along one axis, in bandwidths.

    Dividing a Gaussian bandwidth by it gives the bandwidth at which `kernel` smooths as much.
    """
    return 1.0 if kernel == GAUSSIAN else (n_dims + 2 * kernel + 2) ** -0.5
