"""The filter's arithmetic on vectors: summing a window's pixels, and moving to their mean."""

from typing import NamedTuple

import numpy as np

from modeseek.core.kernels import FLAT, GAUSSIAN, window
from modeseek.core.stopping import Stopping, at_rest
from modeseek.runtime.jit import jit
from modeseek.runtime.lanes import registers
from modeseek.runtime.vector import (
    LANES,
    Singles,
    Vector,
    floor,
    load,
    maximum,
    minimum,
    select,
    splat,
    sqrt,
    store,
)


class Kind(NamedTuple):
    """What a loop is compiled for. With these fixed, its sums stay in registers."""

    bands: tuple[int, ...]
    kernel: int
    weighted: bool
    volume: bool


class Scene(NamedTuple):
    """The image, and the window's size. Lengths are in columns; the reaches are squared."""

    grid: Singles  # Shaped (rows of all slices, bands and any weights, padded columns).
    row_offsets: Singles  # How far down each row is, from `height` rows up to as many down.
    depth: int
    height: int
    width: int
    slice_step: np.float32
    row_step: np.float32
    per_spatial: np.float32
    per_range: np.float32
    spatial_reach: np.float32
    range_reach: np.float32
    travel_reach: np.float32


class Run(NamedTuple):
    """Some rows of the grid, ``LANES`` pixels wide. Rows count from that of the paths' start."""

    at: int  # The flat index of row 0.
    top: int
    n_rows: int
    y: Vector  # Where each lane's window is.
    across: Vector  # Its squared distance from the lane's column.


# A state holds ``LANES`` paths, at these offsets. Positions are relative to each path's start:
# where it is, and where the image begins and ends.
Z, Y, X, AGE, FIRST_Z, FIRST_Y, FIRST_X, LAST_Z, LAST_Y, LAST_X, VALUES = range(
    0, 11 * LANES, LANES
)

# Their windows' sums of weight, and of weight times offset, are vectors in this order.
SUM_WEIGHT, SUM_Z, SUM_Y, SUM_X, SUM_VALUES = range(0, 5 * LANES, LANES)


@jit(inline=True)
def read(values: Singles, index: int) -> np.float32:
    """Read one number, and spare the test for a negative index."""
    return values[np.uint64(index)]


@jit(inline=True)
def span(state: Singles, axis: int, squared: Vector, step: np.float32) -> tuple[Vector, Vector]:
    """Return the first and last pixels along an axis that are within a squared distance."""
    middle, half = load(state, axis), sqrt(maximum(squared, 0.0)) * (np.float32(1) / step)
    first = maximum(-floor(half - middle), load(state, FIRST_Z + axis))
    return first, minimum(floor(half + middle), load(state, LAST_Z + axis))


@jit(inline=True)
def add_run(
    kind: Kind, scene: Scene, run: Run, center: Singles, pulls: Singles
) -> tuple[Vector, Vector]:
    """Add a run's pulls on each band's `center`, and return its weight and its pull downwards."""
    grid, n_bands, offsets = scene.grid, len(kind.bands), registers(kind.bands)
    line, row_stride = grid.shape[2], grid.shape[1] * grid.shape[2]
    # Only with 16 lanes is a masked addition one instruction.
    counts_only = kind.kernel == FLAT and not kind.weighted and LANES == 16
    mass = pull_y = splat(0)
    row, at = scene.height + run.top, run.at + run.top * row_stride
    end = at + run.n_rows * row_stride
    while at < end:  # A range would be unrolled, at a cost to short loops.
        dy = read(scene.row_offsets, row) - run.y
        in_space, in_range = dy * dy + run.across, splat(0)
        for band in range(n_bands):
            offset = load(center, band * LANES) - load(grid, at + band * line)
            store(offsets, band * LANES, offset)
            in_range += offset * offset
        inside = (in_space <= scene.spatial_reach) & (in_range <= scene.range_reach)
        weight = _weight(kind.kernel, scene, in_space, in_range)
        if kind.weighted:
            weight *= load(grid, at + n_bands * line)
        weight = select(inside, weight, 0.0)
        mass = _add(counts_only, inside, mass, weight, splat(1))
        pull_y = _add(counts_only, inside, pull_y, weight, dy)
        for lane in range(0, n_bands * LANES, LANES):
            pull = _add(counts_only, inside, load(pulls, lane), weight, load(offsets, lane))
            store(pulls, lane, pull)
        row, at = row + 1, at + row_stride
    return mass, pull_y


@jit(inline=True)
def _weight(kernel: int, scene: Scene, in_space: Vector, in_range: Vector) -> Vector:
    if kernel == FLAT:
        return splat(1)
    in_space, in_range = in_space * scene.per_spatial, in_range * scene.per_range
    if kernel == GAUSSIAN:
        return window(kernel, in_space + in_range)
    return window(kernel, in_space) * window(kernel, in_range)


@jit(inline=True)
def _add(counts_only: bool, inside: Vector, total: Vector, weight: Vector, term: Vector) -> Vector:
    return select(inside, total + term, total) if counts_only else total + weight * term


@jit(inline=True)
def move(
    kind: Kind, scene: Scene, stopping: Stopping, state: Singles, sums: Singles, going: Vector
) -> Vector:
    """Move each path that is going to its window's mean, and return those that still are."""
    mass = load(sums, SUM_WEIGHT)
    share = select(going & (mass > 1e-30), 1.0 / mass, 0.0)
    dz = load(sums, SUM_Z) * share if kind.volume else splat(0)
    dy, dx = load(sums, SUM_Y) * share, load(sums, SUM_X) * share
    z = load(state, Z) + dz * (np.float32(1) / scene.slice_step)
    y = load(state, Y) + dy * (np.float32(1) / scene.row_step)
    x, age = load(state, X) + dx, load(state, AGE) + 1
    store(state, Z, z)
    store(state, Y, y)
    store(state, X, x)
    store(state, AGE, age)
    stride = (dz * dz + dy * dy + dx * dx) * scene.per_spatial
    for lane in range(0, len(kind.bands) * LANES, LANES):
        change = load(sums, SUM_VALUES + lane) * share
        store(state, VALUES + lane, load(state, VALUES + lane) - change)
        stride += change * change * scene.per_range
    z, y = z * scene.slice_step, y * scene.row_step
    too_far = z * z + y * y + x * x > scene.travel_reach
    return going & ~(at_rest(stopping, stride) | too_far | (age >= stopping.max_iter))
