"""The first regions: pixels linked to whichever neighbours ended nearest to them."""

import math

import numpy as np
from numpy.typing import NDArray

from modeseek.core.arrays import Floats
from modeseek.core.union_find import number_sets, unite
from modeseek.image.regions import Labels
from modeseek.runtime.jit import jit
from modeseek.runtime.pool import Pool
from modeseek.runtime.vector import Singles

_CHUNK = 1 << 16
_SAME = np.float32(1e-6)  # Squared bandwidths: no more than rounding.
_MASKED = 1 << 3


def label_fragments(values: Singles, bandwidths: Floats, reach: float, pool: Pool) -> Labels:
    """Label filtered planes from 0, with -1 where they are NaN.

    A pixel joins its equals, or else its closest neighbour within `reach` range bandwidths. Unlike
    linking all that lie within reach, this cannot leak down a ramp.
    """
    shape = values.shape[1:]
    axis = 0 if shape[0] > 1 else 1
    scales = (1 / bandwidths).astype(np.float32)
    links = np.empty(shape, np.uint8)

    def link(start: int, stop: int) -> None:
        first = max(start - 2, 0)
        lead = (slice(None),) * axis
        block = _links(values[:, *lead, first : stop + 1], scales, reach)
        links[*lead, start:stop] = block[*lead, start - first : stop - first]

    pool.map(link, shape[axis], max(12, _CHUNK * shape[axis] // math.prod(shape)))
    parents = np.arange(links.size, dtype=np.int32)
    _follow(links.ravel(), shape[1] * shape[2], shape[2], parents)
    masked = links.ravel() == _MASKED
    if not masked.any():
        return number_sets(parents).reshape(shape)
    # Gather the masked pixels in one set, then take its number out.
    first = int(masked.argmax())
    parents[masked] = first
    labels = number_sets(parents)
    labels -= labels > labels[first]
    labels[masked] = -1
    return labels.reshape(shape)


def _links(block: Singles, scales: Singles, reach: float) -> NDArray[np.uint8]:
    """Set bit k of each pixel that is linked to the one before it along axis k."""
    nearest = np.full(block.shape[1:], np.inf, np.float32)
    faces = []
    for axis in np.flatnonzero(np.array(nearest.shape) > 1).tolist():
        before, after = ((slice(None),) * axis + (cut,) for cut in (np.s_[:-1], np.s_[1:]))
        gaps = np.zeros_like(nearest[after])
        with np.errstate(over="ignore"):
            for plane, scale in zip(block, scales, strict=True):
                step = plane[after] - plane[before]
                step *= scale
                gaps += np.square(step, out=step)
        for side in before, after:
            np.fmin(nearest[side], gaps, out=nearest[side])
        faces.append((axis, before, after, gaps))
    np.clip(nearest, _SAME, reach**2, out=nearest)
    links = np.isnan(block[0]) * np.uint8(_MASKED)
    for axis, before, after, gaps in faces:
        links[after] |= (gaps <= np.maximum(nearest[before], nearest[after])) * np.uint8(1 << axis)
    return links


@jit
def _follow(links: NDArray[np.uint8], slab: int, width: int, parents: Labels) -> None:
    for pixel in range(len(links)):
        link = links[pixel]
        parents[pixel] = parents[pixel - (link >> 2 & 1)]
        if link & 2:
            unite(parents, pixel, pixel - width)
        if link & 1:
            unite(parents, pixel, pixel - slab)
