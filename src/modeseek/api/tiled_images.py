"""Checking a Dask image and its options, and sending it to the tiled form of each method."""

import contextlib
import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modeseek.api.image_input import Description, Source, channels_last, check_image, find_channels
from modeseek.api.image_methods import Method, Window, plan_levels, usual_min_size
from modeseek.core.stopping import Stopping
from modeseek.distributed import tiles
from modeseek.distributed.classic import segment_classic
from modeseek.distributed.digest import digest
from modeseek.distributed.hierarchical import segment_hierarchical
from modeseek.distributed.merging import segment_merging
from modeseek.distributed.tiles import Tile, TiledImage
from modeseek.image.bandwidths import Bandwidths, sample_lattice
from modeseek.image.merging import DEFAULT_SCALE, defaults
from modeseek.image.prepared import Encoding, PreparedImage
from modeseek.image.smoothing import filter_image, halo
from modeseek.runtime.pool import Pool, count_threads
from modeseek.runtime.progress import Progress, reporting

MAX_PIXELS = 2_000_000_000


class Reader(NamedTuple):
    """Reads any block of an image in the way that was settled for the whole."""

    spacing: tuple[float, ...]
    encoding: Encoding

    def source(self, pixels: NDArray[Any], mask: NDArray[Any] | None) -> Source:
        space: Any = self.encoding.color_space
        return check_image(pixels, space, -1, mask, self.spacing)._replace(encoding=self.encoding)

    def prepared(self, pixels: NDArray[Any], mask: NDArray[Any] | None) -> PreparedImage:
        return self.source(pixels, mask).prepared(Pool())


class TiledSource(NamedTuple):
    """A checked Dask image. `sample` holds a few of its pixels, and all of its settings."""

    image: TiledImage
    sample: Source

    def bandwidths(self, window: Window, growth: float = 1.0) -> Bandwidths:
        """Choose those that are missing, once for all tiles."""
        usual = digest(self.image).usual_range if window.range is None else None
        return window.bandwidths(self.image.outline, growth, usual)


@contextlib.contextmanager
def open_tiled(given: Description, n_jobs: int | None, progress: Progress) -> Iterator[TiledSource]:
    """Do what `check_image` and `open_pool` do."""
    image, color_space, channel_axis, mask, spacing = given
    if any(math.isnan(n) for n in image.shape):
        raise ValueError("The image's shape is unknown. Call its compute_chunk_sizes() first.")
    axis = find_channels(image.shape, channel_axis)
    pixels: Any = channels_last(image, axis)
    shape = pixels.shape[:-1]
    if not 0 < math.prod(shape) <= MAX_PIXELS:
        raise ValueError(f"An image of shape {shape} must have from 1 to {MAX_PIXELS:,} pixels.")
    if mask is not None and np.shape(mask) != shape:
        raise ValueError(f"mask must be a boolean array of shape {shape}, not {np.shape(mask)}.")
    mask = None if mask is None else tiles.as_array(mask, pixels.chunks[:-1])

    n_threads = count_threads(n_jobs)
    with reporting(progress) as report, tiles.using_threads(None if n_jobs is None else n_threads):
        few = np.zeros((1,) * len(shape) + pixels.shape[-1:], pixels.dtype)
        sample = check_image(few, color_space, -1, None, spacing)
        if not (sample.encoding.color_space or np.can_cast(pixels.dtype, np.float32)):
            few, few_valid = tiles.take_lattice(sample_lattice(shape), pixels, mask)
            sample = check_image(few, color_space, -1, few_valid, spacing)
        volume, steps = (1, *shape)[-3:], sample.spacing
        outline = PreparedImage(
            np.broadcast_to(np.float32(0), (sample.n_bands, *volume)),
            np.broadcast_to(True, volume),
            (steps[0], steps[-2], steps[-1]),
            sample.encoding.color_space,
            shape,
        )
        prepare = Reader(steps, sample.encoding).prepared
        tiled = TiledImage(pixels, mask, outline, prepare, report)
        yield TiledSource(tiled, sample._replace(channel_axis=axis))


def smooth_tiled(source: TiledSource, window: Window, stopping: Stopping) -> Any:
    """Plan to filter each tile."""
    image, axis = source.image, source.sample.channel_axis
    bandwidths = source.bandwidths(window)
    reader = Reader(source.sample.spacing, source.sample.encoding)
    task = _Smoother(reader, bandwidths, window.kernel, stopping).smooth
    pixels: Any = image.transform(task, halo(image.outline, bandwidths.spatial, window.kernel))
    return pixels[..., 0] if axis is None else np.moveaxis(pixels, -1, axis)


def segment_tiled(source: TiledSource, window: Window, method: Method) -> Any:
    """Find the regions now, and plan to paint their labels."""
    image, outline, kernel = source.image, source.image.outline, window.kernel
    min_size, count, scale = method.min_size, method.n_regions, method.scale
    if method.name == "classic":
        least = min_size or usual_min_size(outline)
        labels = segment_classic(image, source.bandwidths(window), kernel, least)
    elif method.name == "hierarchical":
        choose = partial(source.bandwidths, window)
        levels, options = plan_levels(source.sample, window, method, outline, choose)
        labels = segment_hierarchical(image, levels, options, count, scale)
    else:
        range_ = window.range
        if range_ is None:
            usual, extents, changes = digest(image)
            range_ = defaults.narrow_range(outline, kernel, usual, changes, lambda: extents)
        bandwidths = defaults.choose_bandwidths(outline, kernel, window.spatial, range_)
        least = min_size or defaults.choose_min_size(outline)
        scale = DEFAULT_SCALE if scale is None else scale
        labels = segment_merging(image, bandwidths, kernel, least, count, scale)
    return labels.rechunk(image.pixels.chunks[:-1])


class _Smoother(NamedTuple):
    reader: Reader
    bandwidths: Bandwidths
    kernel: int
    stopping: Stopping

    def smooth(self, tile: Tile, pixels: NDArray[Any], mask: NDArray[Any] | None) -> NDArray[Any]:
        reader, bandwidths, kernel, stopping = self
        source, pool = reader.source(pixels, mask), Pool()
        image = source.prepared(pool)
        image = filter_image(
            image, bandwidths, pool, kernel=kernel, stopping=stopping, only=tile.core
        ).image
        core, result = tile.core[1 - pixels.ndim :], pixels.copy()
        np.asarray(result)[core] = source.restored(image, pool)[core]
        return result[core].copy()
