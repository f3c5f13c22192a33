"""The bandwidths and minimum size that merging starts from: small, as it can only join."""

import math

import numpy as np
from numpy.typing import NDArray

from modeseek.core.kernels import FLAT, spread
from modeseek.image.bandwidths import Bandwidths, choose_range_bandwidth, choose_spatial_bandwidth
from modeseek.image.prepared import PreparedImage

_SPATIAL_SHARE, _RANGE_SHARE = 0.5, 0.4
_CLEAN_SHARE = 0.02  # Of a band's extent.
_N_LINES = 48


def choose_bandwidths(
    image: PreparedImage,
    kernel: int = FLAT,
    spatial: float | None = None,
    range_: NDArray[np.float64] | None = None,
) -> Bandwidths:
    """Fill in the bandwidths that are None."""
    widening = spread(FLAT, 2) / spread(kernel, 2)
    if spatial is None:
        # A small image's usual window is small already.
        share = np.clip(64 / math.sqrt(image.valid.size), _SPATIAL_SHARE, 1)
        spatial = float(share) * widening * choose_spatial_bandwidth(image)
    if range_ is None:
        range_ = _RANGE_SHARE * choose_range_bandwidth(image)
        if _is_clean(image):
            planes = image.values.reshape(len(range_), -1)
            extents = np.nanmax(planes, axis=1).astype(float) - np.nanmin(planes, axis=1)
            extents = np.full(3, 100.0) if image.color_space else extents
            range_ = np.where(extents > 0, _CLEAN_SHARE * extents, range_)
        range_ = widening * range_
    return Bandwidths(spatial, np.asarray(range_, float))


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


def _is_clean(image: PreparedImage) -> bool:
    """Tell whether values change in lone steps, which are edges and never noise."""
    lines = image.values.reshape(len(image.values), -1, image.valid.shape[2])
    lines = lines[:, :: 1 + lines.shape[1] // _N_LINES]
    changes = np.abs(np.diff(lines.astype(float))).max(axis=0) > 0
    return bool(np.sum(changes[:, 1:] & changes[:, :-1]) <= 0.2 * np.sum(changes))
