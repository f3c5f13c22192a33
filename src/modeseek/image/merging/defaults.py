"""The bandwidths and minimum size that merging starts from: small, as it can only join."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from modeseek.core.arrays import Floats
from modeseek.core.kernels import FLAT, spread
from modeseek.image.bandwidths import Bandwidths, choose_range_bandwidth, choose_spatial_bandwidth
from modeseek.image.prepared import PreparedImage
from modeseek.runtime.vector import Singles

_SPATIAL_SHARE, _RANGE_SHARE = 0.5, 0.4
_CLEAN_SHARE = 0.02  # Of a band's extent.
_N_LINES = 48


def choose_bandwidths(
    image: PreparedImage,
    kernel: int = FLAT,
    spatial: float | None = None,
    range_: Floats | None = None,
) -> Bandwidths:
    """Fill in the bandwidths that are None."""
    if spatial is None:
        # A small image's usual window is small already.
        share = np.clip(64 / math.sqrt(image.valid.size), _SPATIAL_SHARE, 1)
        spatial = float(share) * _widening(kernel) * choose_spatial_bandwidth(image)
    if range_ is None:
        lines = image.values.reshape(len(image.values), -1, image.valid.shape[2])
        range_ = narrow_range(
            image,
            kernel,
            choose_range_bandwidth(image),
            count_changes(lines[:, :: line_stride(image.valid.shape)]),
            lambda: np.nanmax(lines, axis=(1, 2)).astype(float) - np.nanmin(lines, axis=(1, 2)),
        )
    return Bandwidths(spatial, np.asarray(range_, float))


def narrow_range(
    image: PreparedImage,
    kernel: int,
    usual: Floats,
    changes: NDArray[np.intp],
    measure_extents: Callable[[], Floats],
) -> Floats:
    """Narrow the `usual` range bandwidth. Values that change only in lone steps have no noise."""
    range_, (n_repeated, n_changes) = _RANGE_SHARE * usual, changes
    if n_repeated <= 0.2 * n_changes:
        extents = np.full(3, 100.0) if image.color_space else measure_extents()
        range_ = np.where(extents > 0, _CLEAN_SHARE * extents, range_)
    return _widening(kernel) * range_


def choose_min_size(image: PreparedImage) -> int:
    """Return 16 pixels, or fewer in an image so small that they would matter."""
    return min(16, math.ceil(image.valid.size / 400))


def choose_caution(image: PreparedImage) -> float:
    """Return what to add to the cost of joining unlike regions, for data that is no photograph.

    People divide a photograph into objects, and would call a whole head or a whole coast one
    region. In a scan or a multispectral scene they look for tissues and kinds of ground.
    """
    if min(image.valid.shape) > 1:
        return 2.7
    return 1.9 if len(image.values) > 3 else 0.0


def line_stride(shape: tuple[int, ...]) -> int:
    """Return the step between the lines of an image that `count_changes` is given."""
    return 1 + shape[0] * shape[1] // _N_LINES


def count_changes(lines: Singles) -> NDArray[np.intp]:
    """Count the changes along some lines that follow another at once, and all changes."""
    changes = np.abs(np.diff(lines.astype(float))).max(axis=0) > 0
    return np.array([np.sum(changes[:, 1:] & changes[:, :-1]), np.sum(changes)])


def _widening(kernel: int) -> float:
    return spread(FLAT, 2) / spread(kernel, 2)
