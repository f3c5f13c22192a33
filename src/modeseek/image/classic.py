"""Classic mean shift segmentation (Comaniciu and Meer 2002): filter, fuse, close, prune."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modeseek.image.bandwidths import Bandwidths
from modeseek.image.centers import gather_modes
from modeseek.image.connect import connect
from modeseek.image.edges import EDGE, Borders
from modeseek.image.prepared import PreparedImage
from modeseek.image.pruning import absorb_weak
from modeseek.image.regions import Labels, Regions, describe, gaps, join, relabel
from modeseek.image.smoothing import filter_image
from modeseek.runtime.pool import Pool

FUSION = 1 / 8
"""Touching pixels fuse if, once filtered, they differ by under this many range bandwidths."""

CLOSURE = 1 / 2
"""Touching regions join if their means are closer than this many range bandwidths."""


class Options(NamedTuple):
    """Edges in the `confidence` map carry no weight and are not crossed.

    A region is merged away if none of its pixels reaches a mode that `min_support` pixels do.
    """

    kernel: int
    min_size: int
    min_support: int = 0
    confidence: NDArray[np.float32] | None = None


def segment_classic(
    image: PreparedImage, bandwidths: Bandwidths, options: Options, pool: Pool
) -> Labels:
    """Return labels from 1, with 0 for masked pixels."""
    kernel, min_size, min_support, confidence = options
    weights = None if confidence is None else 1 - confidence
    filtered = filter_image(
        image, bandwidths, pool, kernel=kernel, weights=weights, keep_shifts=min_support > 0
    )
    linkable = None if confidence is None else confidence < EDGE
    labels = connect(filtered.image.values, FUSION * bandwidths.range, image.valid, linkable)
    regions = describe(labels, filtered.image.values, bandwidths.range)
    if min_support:
        modes, centers = gather_modes(image, filtered, bandwidths, pool)
    del filtered

    regions, places = _close(regions, None if confidence is None else Borders(labels, confidence))
    if min_support:
        support = np.zeros(len(regions.sizes))
        np.maximum.at(support, places[labels[image.valid]], centers.weights[modes[image.valid]])
        regions, step = absorb_weak(regions, support, min_support, additive=False)
        relabel(places, step)
    relabel(places, absorb_weak(regions, regions.sizes, min_size, additive=True)[1])
    relabel(labels, places, first_label=1)
    return labels.reshape(image.shape)


def alike_pairs(regions: Regions, pairs: Labels) -> Labels:
    """Keep the pairs whose means are close enough to join."""
    return np.compress(gaps(regions, pairs) < CLOSURE**2, pairs, axis=0)


def _close(regions: Regions, borders: Borders | None) -> tuple[Regions, Labels]:
    """Join all pairs that are alike at once, and again with the new means, until none is."""
    places = np.arange(len(regions.sizes), dtype=np.int32)
    while True:
        links = alike_pairs(regions, borders.open_pairs() if borders else regions.pairs)
        if not len(links):
            return regions, places
        regions, step = join(regions, links)
        relabel(places, step)
        if borders:
            borders.renumber(step)
