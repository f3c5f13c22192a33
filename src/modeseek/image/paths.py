"""The filter's compiled loop.

``LANES`` paths are under way at once, each in a slot. Their bookkeeping (which rows to read, the
step, whether to stop) is done for all slots together, one to a lane, and a slot whose path ends
takes the next pixel. Windows are read in strips ``LANES`` pixels wide, a row to a vector.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modeseek.core.kernels import FLAT, GAUSSIAN, window
from modeseek.core.stopping import Stopping, at_rest
from modeseek.runtime.jit import jit
from modeseek.runtime.lanes import first_lane, registers, totals
from modeseek.runtime.vector import (
    FAR,
    LANES,
    Vector,
    aligned_zeros,
    bits,
    floor,
    lane_numbers,
    load,
    maximum,
    minimum,
    select,
    splat,
    sqrt,
    store,
)

Singles = NDArray[np.float32]


class Geometry(NamedTuple):
    """The image's size, and the window's. Lengths are in columns; the reaches are squared."""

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


# The state has a lane for each slot, at these offsets. Positions are relative to the path's start:
# where it is; where the image begins and ends; and the strip that it is about to read.
Z, Y, X, AGE, FIRST_Z, FIRST_Y, FIRST_X, LAST_Z, LAST_Y, LAST_X = range(0, 10 * LANES, LANES)
SLICE, TOP, LEFT, N_ROWS, DZ, DY, DX, VALUES = range(10 * LANES, 18 * LANES, LANES)

# The sums have a whole vector for each slot.
BLOCK = LANES * LANES
SUM_WEIGHT, SUM_Z, SUM_Y, SUM_X, SUM_VALUES = range(0, 5 * BLOCK, BLOCK)


@functools.cache
def compile_climb(n_bands: int, kernel: int, weighted: bool) -> Callable[..., int]:
    """Return the loop for one kind of window. With these fixed, its sums stay in registers."""
    counts_only = kernel == FLAT and not weighted

    def climb(
        grid: Singles,
        geometry: Geometry,
        stopping: Stopping,
        units: NDArray[np.float64],
        values: Singles,
        shifts: Singles,
        room: tuple[Singles, Singles],
        start: int,
        stop: int,
    ) -> int:
        """Climb from a range of pixels, add the change to `values`, and count the steps."""
        line = grid.shape[2]
        row_stride = grid.shape[1] * line
        state, sums = room
        pixels, origins = np.zeros(LANES, np.int64), np.zeros(LANES, np.int64)
        center, offsets, pulls = registers(n_bands), registers(n_bands), registers(n_bands)
        cells = grid.reshape(-1)
        row, column = divmod(start, geometry.width)
        pixel, busy, n_steps = start, 0, 0

        while True:
            while pixel < stop and busy != (1 << LANES) - 1:
                origin = row * row_stride + column
                if cells[origin] != FAR:
                    slot = first_lane(~busy)
                    busy |= busy + 1
                    pixels[slot], origins[slot] = pixel, origin
                    _begin_path(state, slot, geometry, row, column)
                    for band in range(n_bands):
                        state[VALUES + band * LANES + slot] = cells[origin + band * line]
                pixel, column = pixel + 1, column + 1
                if column == geometry.width:
                    row, column = row + 1, 0
            if busy == 0:
                return n_steps

            plane, last_plane = _span(state, Z, splat(geometry.spatial_reach), geometry.slice_step)
            while busy & bits(plane <= last_plane):
                in_slice = busy & bits(plane <= last_plane)
                dz = (plane - load(state, Z)) * geometry.slice_step
                store(state, SLICE, plane)
                store(state, DZ, dz)
                disc = geometry.spatial_reach - dz * dz
                left, right = _span(state, X, disc, np.float32(1))
                while in_slice & bits(left <= right):
                    slots = in_slice & bits(left <= right)
                    _plan_strip(state, geometry, disc, left)
                    while slots:
                        slot = first_lane(slots)
                        slots &= slots - 1
                        own = slot * LANES
                        top = int(_read(state, TOP + slot))
                        if geometry.depth > 1:
                            top += int(_read(state, SLICE + slot)) * geometry.height
                        at = origins[np.uint64(slot)] + top * row_stride
                        at += int(_read(state, LEFT + slot))
                        dx = lane_numbers() + _read(state, DX + slot)
                        dy, depth = splat(_read(state, DY + slot)), splat(_read(state, DZ + slot))
                        across = dx * dx + depth * depth
                        mass, pull_y = splat(0), load(sums, SUM_Y + own)
                        for band in range(n_bands):
                            value = _read(state, VALUES + band * LANES + slot)
                            store(center, band * LANES, splat(value))
                            store(pulls, band * LANES, load(sums, SUM_VALUES + band * BLOCK + own))

                        end = at + int(_read(state, N_ROWS + slot)) * row_stride
                        while at < end:  # A range would be unrolled, at a cost to short loops.
                            in_space, in_range = dy * dy + across, splat(0)
                            for band in range(n_bands):
                                offset = load(center, band * LANES) - load(grid, at + band * line)
                                store(offsets, band * LANES, offset)
                                in_range += offset * offset
                            inside = (in_space <= geometry.spatial_reach) & (
                                in_range <= geometry.range_reach
                            )
                            weight = _weight(kernel, geometry, in_space, in_range)
                            if weighted:
                                weight *= load(grid, at + n_bands * line)
                            if not counts_only:
                                weight = select(inside, weight, 0.0)
                            mass = _add(counts_only, inside, mass, weight, splat(1))
                            pull_y = _add(counts_only, inside, pull_y, weight, dy)
                            for lane in range(0, n_bands * LANES, LANES):
                                pull, offset = load(pulls, lane), load(offsets, lane)
                                store(pulls, lane, _add(counts_only, inside, pull, weight, offset))
                            dy += geometry.row_step
                            at += row_stride

                        store(sums, SUM_WEIGHT + own, load(sums, SUM_WEIGHT + own) + mass)
                        store(sums, SUM_Y + own, pull_y)
                        store(sums, SUM_X + own, load(sums, SUM_X + own) + mass * dx)
                        if geometry.depth > 1:
                            store(sums, SUM_Z + own, load(sums, SUM_Z + own) + mass * depth)
                        for band in range(n_bands):
                            store(sums, SUM_VALUES + band * BLOCK + own, load(pulls, band * LANES))
                    left += LANES
                plane += 1

            ended = busy & _step(state, sums, geometry, stopping)
            busy &= ~ended
            while ended:
                slot = first_lane(ended)
                ended &= ended - 1
                n_steps += int(state[AGE + slot])
                for band in range(n_bands):
                    change = (
                        state[VALUES + band * LANES + slot] - cells[origins[slot] + band * line]
                    )
                    values[band, pixels[slot]] += change * units[band]
                for axis in range(len(shifts)):
                    shifts[axis, pixels[slot]] = state[(3 - len(shifts) + axis) * LANES + slot]

    # Numba names its cache files and symbols after the function.
    climb.__qualname__ = f"climb_{n_bands}_{kernel}_{weighted}"
    return jit(climb)


def new_room(n_bands: int) -> tuple[Singles, Singles]:
    """Return the state and the sums for one call of the loop."""
    return aligned_zeros((VALUES + n_bands * LANES,)), aligned_zeros(
        (SUM_VALUES + n_bands * BLOCK,)
    )


@jit(inline=True)
def _read(state: Singles, index: int) -> np.float32:
    return state[np.uint64(index)]  # Unsigned, to spare the test for a negative index.


@jit(inline=True)
def _begin_path(state: Singles, slot: int, geometry: Geometry, row: int, column: int) -> None:
    plane = row // geometry.height if geometry.depth > 1 else 0
    row -= plane * geometry.height
    state[Z + slot] = state[Y + slot] = state[X + slot] = state[AGE + slot] = 0
    state[FIRST_Z + slot], state[LAST_Z + slot] = -plane, geometry.depth - 1 - plane
    state[FIRST_Y + slot], state[LAST_Y + slot] = -row, geometry.height - 1 - row
    state[FIRST_X + slot], state[LAST_X + slot] = -column, geometry.width - 1 - column


@jit(inline=True)
def _span(state: Singles, axis: int, squared: Vector, step: np.float32) -> tuple[Vector, Vector]:
    """Return the first and last pixels along an axis that are within a squared distance."""
    middle, half = load(state, axis), sqrt(maximum(squared, 0.0)) * (np.float32(1) / step)
    first = maximum(-floor(half - middle), load(state, FIRST_Z + axis))
    return first, minimum(floor(half + middle), load(state, LAST_Z + axis))


@jit(inline=True)
def _plan_strip(state: Singles, geometry: Geometry, disc: Vector, left: Vector) -> None:
    """Work out which rows of the strip that begins at `left` can touch each slot's window."""
    dx = left - load(state, X)
    gap = maximum(maximum(dx, (1 - LANES) - dx), 0.0)
    top, bottom = _span(state, Y, disc - gap * gap, geometry.row_step)
    store(state, TOP, top)
    store(state, LEFT, left)
    store(state, N_ROWS, bottom - top + 1)
    store(state, DY, (top - load(state, Y)) * geometry.row_step)
    store(state, DX, dx)


@jit(inline=True)
def _weight(kernel: int, geometry: Geometry, in_space: Vector, in_range: Vector) -> Vector:
    if kernel == FLAT:
        return splat(1)
    in_space, in_range = in_space * geometry.per_spatial, in_range * geometry.per_range
    if kernel == GAUSSIAN:
        return window(kernel, in_space + in_range)
    return window(kernel, in_space) * window(kernel, in_range)


@jit(inline=True)
def _add(counts_only: bool, inside: Vector, total: Vector, weight: Vector, term: Vector) -> Vector:
    return select(inside, total + term, total) if counts_only else total + weight * term


@jit(inline=True)
def _collect(sums: Singles, block: int) -> Vector:
    """Return each slot's sum, and clear it."""
    result = totals(sums, block)
    for slot in range(LANES):
        store(sums, block + slot * LANES, splat(0))
    return result


@jit(inline=True)
def _step(state: Singles, sums: Singles, geometry: Geometry, stopping: Stopping) -> int:
    """Move every slot to its window's mean, and return the bits of those whose path ends."""
    mass = _collect(sums, SUM_WEIGHT)
    share = select(mass > 1e-30, 1.0 / mass, 0.0)
    dz = _collect(sums, SUM_Z) * share if geometry.depth > 1 else splat(0)
    dy, dx = _collect(sums, SUM_Y) * share, _collect(sums, SUM_X) * share
    z = load(state, Z) + dz * (np.float32(1) / geometry.slice_step)
    y = load(state, Y) + dy * (np.float32(1) / geometry.row_step)
    x, age = load(state, X) + dx, load(state, AGE) + 1
    store(state, Z, z)
    store(state, Y, y)
    store(state, X, x)
    store(state, AGE, age)
    stride = (dz * dz + dy * dy + dx * dx) * geometry.per_spatial
    for band in range((len(state) - VALUES) // LANES):
        change = _collect(sums, SUM_VALUES + band * BLOCK) * share
        store(state, VALUES + band * LANES, load(state, VALUES + band * LANES) - change)
        stride += change * change * geometry.per_range
    z, y = z * geometry.slice_step, y * geometry.row_step
    too_far = z * z + y * y + x * x > geometry.travel_reach
    return bits(at_rest(stopping, stride) | too_far | (age >= stopping.max_iter))
