"""Edge confidence (Christoudias, Georgescu and Meer 2002), which keeps faint but clear edges."""

import numpy as np
from numpy.typing import NDArray

from modeseek.image.prepared import PreparedImage

EDGE = 0.5
"""The confidence from which a pixel, or on average a border, counts as an edge."""

_SHARE_OF_RANK = 0.3
_PATCH = 5
_OFFSETS = np.arange(_PATCH) - _PATCH // 2
# A plane explains this share of the variance of an ideal step.
_STEP_FIT = 0.75
# A slope under this, in range bandwidths a pixel, is no edge however clean it is.
_LEAST_SLOPE = 0.04


def edge_confidence(image: PreparedImage, bandwidths: NDArray[np.float64]) -> NDArray[np.float32]:
    """Rate each pixel from 0 to 1 by its gradient's rank, and by how like an edge its patch is."""
    from scipy import ndimage

    slopes, variances = np.zeros((2, *image.valid.shape), np.float32)
    axes = [axis for axis, n in enumerate(image.valid.shape) if n > 1]
    for plane, bandwidth in zip(image.values, bandwidths, strict=True):
        scaled = (np.where(image.valid, plane, 0) / bandwidth).clip(-1e6, 1e6)
        means = ndimage.uniform_filter(scaled, _PATCH, axes=axes)
        variances += ndimage.uniform_filter(scaled**2, _PATCH, axes=axes) - means**2
        for axis in axes:
            across = ndimage.uniform_filter(scaled, _PATCH, axes=[a for a in axes if a != axis])
            slopes += ndimage.correlate1d(across, _OFFSETS / (_OFFSETS @ _OFFSETS), axis) ** 2

    # A patch that reaches into the mask says nothing.
    whole = ndimage.minimum_filter(image.valid, _PATCH)
    rated = whole & (slopes >= _LEAST_SLOPE**2)
    confidence = np.zeros_like(slopes)
    if rated.any():
        ranks = np.searchsorted(np.sort(slopes[whole]), slopes[rated], "right") / whole.sum()
        explained = slopes[rated] * _OFFSETS.var() / np.maximum(variances[rated], 1e-12)
        # Shading fits a plane as well, but is no steeper than its surroundings.
        around = ndimage.uniform_filter(slopes, 2 * _PATCH - 1)[rated]
        prominence = np.clip(slopes[rated] / np.maximum(around, 1e-12) - 1, 0, 1)
        likeness = np.minimum(explained / _STEP_FIT, 1) * prominence
        confidence[rated] = _SHARE_OF_RANK * ranks + (1 - _SHARE_OF_RANK) * likeness
    return confidence


class Borders:
    """The borders between regions, with their summed excess of confidence over `EDGE`."""

    def __init__(self, labels: NDArray[np.int32], confidence: NDArray[np.float32]) -> None:
        pairs, excess = [], []
        for axis in range(labels.ndim):
            regions, rated = labels.swapaxes(0, axis), confidence.swapaxes(0, axis)
            faces = (regions[1:] != regions[:-1]) & (regions[1:] >= 0) & (regions[:-1] >= 0)
            pairs.append(np.column_stack([regions[1:][faces], regions[:-1][faces]]))
            excess.append(np.maximum(rated[1:][faces], rated[:-1][faces]) - EDGE)
        self._pool(np.concatenate(pairs), np.concatenate(excess))

    def open_pairs(self) -> NDArray[np.int32]:
        """Return the pairs of regions whose border is no edge."""
        return self._pairs[self._excess < 0]

    def renumber(self, places: NDArray[np.int32]) -> None:
        """Follow a join, given each old region's new number."""
        pairs = places[self._pairs]
        apart = pairs[:, 0] != pairs[:, 1]
        self._pool(pairs[apart], self._excess[apart])

    def _pool(self, pairs: NDArray[np.int32], excess: NDArray[np.floating]) -> None:
        keys = np.minimum(*pairs.T).astype(np.int64) << 32 | np.maximum(*pairs.T)
        keys, border = np.unique(keys, return_inverse=True)
        self._pairs = np.column_stack([keys >> 32, keys & 0xFFFFFFFF]).astype(np.int32)
        self._excess = np.bincount(border, excess)
