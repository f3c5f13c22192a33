"""The merging method in tiles, by the sub-image scheme (Gu and Gui 2001).

The tiles find the first regions and draw their share of the sketch. Merging reads nothing else,
and neither is large, so one process does it for the whole image.
"""

from functools import partial
from typing import NamedTuple

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from modeseek.distributed.mosaic import Mosaic
from modeseek.distributed.patches import Patch, Rim, cut_patch
from modeseek.distributed.tiles import Box, Tile, TiledImage
from modeseek.image.bandwidths import Bandwidths
from modeseek.image.merging import tree as merging
from modeseek.image.merging.sketch import Grid, choose_grid, shrink
from modeseek.image.prepared import PreparedImage
from modeseek.image.smoothing import halo
from modeseek.runtime.pool import Pool

# A fragment is a short chain of closest neighbours, so this much context settles it.
_CONTEXT = 8


class _Cells(NamedTuple):
    """The sketch's cells whose middles a tile holds: their means, and the values there."""

    box: Box
    middles: tuple[NDArray[np.intp], ...]
    means: NDArray[np.float32]
    filtered: NDArray[np.float32]


def segment_merging(
    image: TiledImage,
    bandwidths: Bandwidths,
    kernel: int,
    min_size: int,
    count: int | None,
    scale: float,
) -> da.Array:
    """Cut into `count` regions, or else at `scale`, and return lazy labels."""
    outline, n_dims = image.outline, len(image.outline.shape)
    frame = choose_grid(outline)
    reaches = zip(halo(outline, bandwidths.spatial, kernel), frame.factors[-n_dims:], strict=True)
    margins = [max(reach + _CONTEXT, factor) for reach, factor in reaches]
    settings = merging.Settings(bandwidths, kernel, min_size)
    mosaic = Mosaic(image, partial(_fragment, settings, frame), margins)
    if not mosaic.n_regions:
        return mosaic.labels()
    regions = mosaic.gather()

    means, filtered = np.empty((2, len(bandwidths.range), *frame.shape), np.float32)
    owners = np.empty(frame.shape, np.int32)
    blocks = zip(mosaic.paint(), mosaic.notes, strict=True)
    found = image.compute([block[cells.middles] for block, cells in blocks], "Merging")
    for cells, labels in zip(mosaic.notes, found, strict=True):
        means[:, *cells.box], filtered[:, *cells.box] = cells.means, cells.filtered
        owners[cells.box] = labels - 1
    depth, height, width = (np.multiply(outline.spacing, frame.factors)).tolist()
    small = outline._replace(
        values=means, valid=~np.isnan(means[0]), spacing=(depth, height, width)
    )
    grid = choose_grid(small)
    each = np.arange(mosaic.n_regions, dtype=np.int32)
    fragments = merging.Fragments(
        each, regions, small, grid, grid.sample(owners), grid.sample(filtered)
    )
    survey = merging.survey_fragments(outline, fragments, settings, Pool())
    tree = merging.fitted_tree(outline, survey, min_size)
    cut = tree.cut(scale) if count is None else tree.cut(n_clusters=min(count, tree.n_leaves))
    return mosaic.labels(cut - 1)


def _fragment(
    settings: merging.Settings, frame: Grid, tile: Tile, image: PreparedImage
) -> tuple[Patch, tuple[Rim, _Cells]]:
    pool = Pool()
    values, labels = merging.find_fragments(image, settings, pool, tile.grown(_CONTEXT, _CONTEXT))
    values = values[:, *tile.core]
    patch, rim = cut_patch(tile, labels[tile.grown(1)], values, settings.bandwidths.range)

    box, pixels, middles = [], [], []
    for axis, (line, side) in enumerate(zip(frame.middles(), tile.box, strict=True)):
        first, last = np.searchsorted(line, [side.start, side.stop]).tolist()
        ends = np.minimum(np.multiply([first, last], frame.factors[axis]), tile.image_shape[axis])
        box.append(slice(first, last))
        pixels.append(slice(*(ends - tile.origin[axis]).tolist()))
        middles.append(line[first:last] - side.start)
    means = shrink(image, frame._replace(box=tuple(pixels)), pool)
    places = np.ix_(*middles)
    return patch, (rim, _Cells(tuple(box), places, means, values[:, *places]))
