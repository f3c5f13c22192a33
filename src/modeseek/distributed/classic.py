"""The classic method in tiles. Its labels are those found in memory, number for number."""

from functools import partial

import dask.array as da

from modeseek.distributed.mosaic import Mosaic
from modeseek.distributed.patches import Graph, Patch, Rim, cut_patch
from modeseek.distributed.tiles import Tile, TiledImage
from modeseek.image.bandwidths import Bandwidths
from modeseek.image.classic import FUSION, alike_pairs
from modeseek.image.connect import connect
from modeseek.image.prepared import PreparedImage
from modeseek.image.regions import Labels
from modeseek.image.smoothing import filter_image, halo
from modeseek.runtime.pool import Pool


def segment_classic(
    image: TiledImage, bandwidths: Bandwidths, kernel: int, min_size: int
) -> da.Array:
    """Filter each tile once, close and prune over the whole image, and return lazy labels."""
    margins = [reach + 1 for reach in halo(image.outline, bandwidths.spatial, kernel)]
    mosaic = Mosaic(image, partial(_fuse, bandwidths, kernel), margins)
    while mosaic.join(_close):
        pass
    mosaic.absorb_small(min_size)
    return mosaic.labels()


def _fuse(
    bandwidths: Bandwidths, kernel: int, tile: Tile, image: PreparedImage
) -> tuple[Patch, tuple[Rim, None]]:
    seen = tile.grown(1)
    values = filter_image(image, bandwidths, Pool(), kernel=kernel, only=seen).image.values
    labels = connect(values[:, *seen].copy(), FUSION * bandwidths.range, image.valid[seen].copy())
    patch, rim = cut_patch(tile, labels, values[:, *tile.core], bandwidths.range)
    return patch, (rim, None)


def _close(graph: Graph, *_: object) -> Labels:
    return alike_pairs(graph.regions, graph.regions.pairs)
