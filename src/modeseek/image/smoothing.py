"""Mean shift in the joint domain of position and value: the filter that every method starts with.

The window is a product: a ball in space times a ball in range. It travels, reads only the
original image, and is clipped at the borders. All arithmetic is relative to the starting pixel, so
a tile with a margin of `halo` pixels gives exactly what the whole image does.
"""

import math
from typing import NamedTuple

import numpy as np

from modeseek.core.arrays import Floats
from modeseek.core.kernels import FLAT, GAUSSIAN
from modeseek.core.stopping import Stopping
from modeseek.image.bandwidths import Bandwidths
from modeseek.image.paths import Results, compile_climb, new_room
from modeseek.image.prepared import PreparedImage
from modeseek.image.window import Kind, Scene
from modeseek.runtime.jit import jit
from modeseek.runtime.pool import Pool
from modeseek.runtime.vector import FAR, LANES, Singles

STOPPING = Stopping(tol=0.01, max_iter=100)

MAX_TRAVEL = 4.0
"""A path ends once it is more than this many spatial bandwidths from its start."""

MAX_WORK = 1e13
"""The most values that one step of all paths together may read: hours of work, at convergence."""

# The Gaussian is cut at these many bandwidths, in space and in range.
_GAUSSIAN_REACH = (3.0, 8.0)
# Whole numbers often lie exactly on a window's rim, where rounding must not decide.
_RIM = 1 + 1e-5


class Filtered(NamedTuple):
    """Where each pixel's path ended.

    Attributes
    ----------
    image : PreparedImage
        The input, with the values at the ends of the paths.
    shifts : ndarray of shape (n_dims, n_pixels)
        How far each path went along each of the user's axes, in pixels; empty unless asked for.
    n_steps : int
        The number of windows summed.
    """

    image: PreparedImage
    shifts: Singles
    n_steps: int


def filter_image(
    image: PreparedImage,
    bandwidths: Bandwidths,
    pool: Pool,
    *,
    kernel: int = FLAT,
    stopping: Stopping = STOPPING,
    weights: Singles | None = None,
    keep_shifts: bool = False,
    only: tuple[slice, ...] | None = None,
) -> Filtered:
    """Climb from every pixel that is not masked.

    `weights`, shaped like ``image.valid``, say how much each pixel counts in its neighbours' means.
    With `only`, pixels outside that box are read but do not climb, and come back as NaN.
    """
    (n_bands, depth, *_), n_pixels = image.values.shape, image.valid.size
    work = _window_size(image, bandwidths.spatial, kernel) * n_bands
    if work * n_pixels > MAX_WORK:
        raise ValueError(
            f"A spatial bandwidth of {bandwidths.spatial:g} would take many hours on an image of "
            f"{n_pixels:,} pixels. Use a smaller one, or a smaller image; method='hierarchical' "
            "reaches large bandwidths quickly."
        )

    # Bands are scaled to share one bandwidth near 1. Equal bandwidths scale by a power of two.
    range_bandwidth = math.frexp(bandwidths.range[0])[0]
    scales = range_bandwidth / bandwidths.range
    scene = _scene(
        image, _grid(image, scales, weights, pool), bandwidths.spatial, range_bandwidth, kernel
    )

    starts, values = image.values, np.empty_like(image.values)
    if only is not None:
        starts = np.full_like(starts, np.nan)
        starts[:, *only] = image.values[:, *only]
    shifts = np.zeros((len(image.shape) if keep_shifts else 0, n_pixels), np.float32)
    results = Results(starts.reshape(n_bands, -1), 1 / scales, values.reshape(n_bands, -1), shifts)
    climb = compile_climb(Kind((0,) * n_bands, kernel, weights is not None, depth > 1))
    n_steps = pool.map(
        lambda *span: climb(scene, stopping, results, new_room(n_bands, depth), *span),
        n_pixels,
        int(np.clip(1e8 / work / LANES, 1, 1024)) * LANES,
        "Smoothing",
    )
    return Filtered(image._replace(values=values), shifts, sum(n_steps))


def halo(image: PreparedImage, spatial_bandwidth: float, kernel: int = FLAT) -> tuple[int, ...]:
    """Return how many pixels away, along each of the user's axes, a path can read."""
    distance = (MAX_TRAVEL + window_reach(kernel)[0]) * spatial_bandwidth * _RIM
    return tuple(math.ceil(distance / step) for step in image.spacing[-len(image.shape) :])


def window_reach(kernel: int) -> tuple[float, float]:
    """Return how many bandwidths a window reaches, in space and in range."""
    return _GAUSSIAN_REACH if kernel == GAUSSIAN else (1.0, 1.0)


def _window_size(image: PreparedImage, spatial_bandwidth: float, kernel: int) -> float:
    across = 2 * window_reach(kernel)[0] * spatial_bandwidth
    sides = zip(image.valid.shape, image.spacing, strict=True)
    return math.prod(min(n, 1 + across / step) for n, step in sides)


def _grid(image: PreparedImage, scales: Floats, weights: Singles | None, pool: Pool) -> Singles:
    """Lay the image out row by row, with a line for each band and for any weights."""
    n_bands, depth, height, width = image.values.shape
    # An odd number of vectors to a line keeps the rows of a window in different cache sets.
    line = (math.ceil(width / LANES) + 1 | 1) * LANES
    padded = np.empty((depth * height + 1, n_bands + (weights is not None), line), np.float32)
    padded[0], grid = 0, padded[1:]  # A vector may begin to the left of the first row.
    lines = image.values.reshape(n_bands, -1, width)
    pool.map(lambda *span: _pack(lines, scales, grid, *span), len(grid), 1 + (1 << 18) // width)
    if weights is not None:
        grid[:, -1, :width], grid[:, -1, width:] = weights.reshape(-1, width), 0
    return grid


def _scene(
    image: PreparedImage, grid: Singles, spatial: float, range_: float, kernel: int
) -> Scene:
    slice_step, row_step, column_step = image.spacing
    radius = min(max(spatial / column_step, 1e-6), 1e9)
    spatial_reach, range_reach = window_reach(kernel)
    lengths = (
        slice_step / column_step,
        row_step / column_step,
        radius**-2,
        range_**-2,
        (radius * spatial_reach) ** 2 * _RIM,
        (range_ * range_reach) ** 2 * _RIM,
        (radius * MAX_TRAVEL) ** 2,
    )
    height = image.valid.shape[1]
    row_offsets = np.arange(-height, height, dtype=np.float32) * np.float32(row_step / column_step)
    return Scene(grid, row_offsets, *image.valid.shape, *map(np.float32, lengths))


@jit
def _pack(
    lines: Singles,
    scales: Floats,
    grid: Singles,
    start: int,
    stop: int,
) -> None:
    """Copy scaled lines into the grid, with ``FAR`` for masked pixels and past the right edge."""
    n_bands, _, width = lines.shape
    for row in range(start, stop):
        for band in range(n_bands):
            source, target, scale = lines[band, row], grid[row, band], scales[band]
            for column in range(width):
                value = source[column] * scale
                target[column] = FAR if value != value else min(max(value, -FAR / 2), FAR / 2)
            for column in range(width, len(target)):
                target[column] = FAR
