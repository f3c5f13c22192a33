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
    LANES,
    Singles,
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


class Room(NamedTuple):
    """One thread's working space."""

    state: Singles
    layers: Singles
    sums: Singles


# The state has a lane for each slot, at these offsets. Positions are relative to the path's start:
# where it is; where the image begins and ends; and the strip that it is about to read.
Z, Y, X, AGE, FIRST_Z, FIRST_Y, FIRST_X, LAST_Z, LAST_Y, LAST_X = range(0, 10 * LANES, LANES)
LEFT, DX, FRONT, DZ, N_LAYERS, VALUES = range(10 * LANES, 16 * LANES, LANES)

# So has each layer of the strip: its part in one slice of the image.
TOP, DY, N_ROWS, LAYER = range(0, 4 * LANES, LANES)

# The sums have a whole vector for each slot.
BLOCK = LANES * LANES
SUM_WEIGHT, SUM_Z, SUM_Y, SUM_X, SUM_VALUES = range(0, 5 * BLOCK, BLOCK)


def new_room(n_bands: int, depth: int) -> Room:
    """Allocate the space for one call of the loop."""
    sizes = VALUES + n_bands * LANES, depth * LAYER, SUM_VALUES + n_bands * BLOCK
    return Room(*(aligned_zeros((size,)) for size in sizes))


@functools.cache
def compile_climb(n_bands: int, kernel: int, weighted: bool, volume: bool) -> Callable[..., int]:
    """Return the loop for one kind of window. With these fixed, its sums stay in registers."""
    counts_only = kernel == FLAT and not weighted

    def add_strip(grid: Singles, geometry: Geometry, room: Room, slot: int, origin: int) -> None:
        """Add the strip that is planned for a slot to its sums."""
        state, layers, sums = room
        line, own = grid.shape[2], slot * LANES
        row_stride = grid.shape[1] * line
        center, offsets, pulls = registers(n_bands), registers(n_bands), registers(n_bands)
        for band in range(n_bands):
            store(center, band * LANES, splat(_read(state, VALUES + band * LANES + slot)))
            store(pulls, band * LANES, load(sums, SUM_VALUES + band * BLOCK + own))
        mass, pull_y = splat(0), load(sums, SUM_Y + own)
        dx = lane_numbers() + _read(state, DX + slot)
        corner, last_layer = origin + int(_read(state, LEFT + slot)), LAYER
        dz = pull_z = splat(0)
        if volume:
            dz = splat(_read(state, DZ + slot))
            corner += int(_read(state, FRONT + slot)) * geometry.height * row_stride
            last_layer *= int(_read(state, N_LAYERS + slot))

        for layer in range(0, last_layer, LAYER):
            across = dx * dx + dz * dz if volume else dx * dx
            dy, layer_mass = splat(_read(layers, layer + DY + slot)), splat(0)
            at = corner + int(_read(layers, layer + TOP + slot)) * row_stride
            end = at + int(_read(layers, layer + N_ROWS + slot)) * row_stride
            while at < end:  # A range would be unrolled, at a cost to short loops.
                in_space, in_range = dy * dy + across, splat(0)
                for band in range(n_bands):
                    offset = load(center, band * LANES) - load(grid, at + band * line)
                    store(offsets, band * LANES, offset)
                    in_range += offset * offset
                inside = (in_space <= geometry.spatial_reach) & (in_range <= geometry.range_reach)
                weight = _weight(kernel, geometry, in_space, in_range)
                if weighted:
                    weight *= load(grid, at + n_bands * line)
                weight = select(inside, weight, 0.0)
                layer_mass = _add(counts_only, inside, layer_mass, weight, splat(1))
                pull_y = _add(counts_only, inside, pull_y, weight, dy)
                for lane in range(0, n_bands * LANES, LANES):
                    pull = _add(counts_only, inside, load(pulls, lane), weight, load(offsets, lane))
                    store(pulls, lane, pull)
                dy += geometry.row_step
                at += row_stride
            mass, pull_z = mass + layer_mass, pull_z + layer_mass * dz
            dz += geometry.slice_step
            corner += geometry.height * row_stride

        store(sums, SUM_WEIGHT + own, load(sums, SUM_WEIGHT + own) + mass)
        if volume:
            store(sums, SUM_Z + own, load(sums, SUM_Z + own) + pull_z)
        store(sums, SUM_Y + own, pull_y)
        store(sums, SUM_X + own, load(sums, SUM_X + own) + mass * dx)
        for band in range(n_bands):
            store(sums, SUM_VALUES + band * BLOCK + own, load(pulls, band * LANES))

    def climb(
        grid: Singles,
        geometry: Geometry,
        stopping: Stopping,
        units: NDArray[np.float64],
        values: Singles,
        shifts: Singles,
        room: Room,
        start: int,
        stop: int,
    ) -> int:
        """Climb from a range of pixels, add the change to `values`, and count the steps.

        A pixel whose value is NaN is skipped.
        """
        state, cells, line = room.state, grid.reshape(-1), grid.shape[2]
        pixels, origins = np.zeros(LANES, np.uint64), np.zeros(LANES, np.int64)
        row, column = divmod(start, geometry.width)
        pixel, busy, n_steps = start, 0, 0
        while True:
            while pixel < stop and busy != (1 << LANES) - 1:
                origin = row * grid.shape[1] * line + column
                if not np.isnan(values[0, np.uint64(pixel)]):
                    slot = first_lane(~busy)
                    busy |= busy + 1
                    pixels[slot], origins[slot] = pixel, origin
                    _begin_path(volume, state, slot, geometry, row, column)
                    for band in range(n_bands):
                        state[VALUES + band * LANES + slot] = _read(cells, origin + band * line)
                pixel, column = pixel + 1, column + 1
                if column == geometry.width:
                    row, column = row + 1, 0
            if busy == 0:
                return n_steps

            left, right = _span(state, X, splat(geometry.spatial_reach), np.float32(1))
            while busy & bits(left <= right):
                slots = busy & bits(left <= right)
                _plan_strip(volume, room, geometry, left)
                while slots:
                    slot = first_lane(slots)
                    slots &= slots - 1
                    add_strip(grid, geometry, room, slot, origins[slot])
                left += LANES

            ended = busy & _step(volume, state, room.sums, geometry, stopping)
            busy &= ~ended
            while ended:
                slot = first_lane(ended)
                ended &= ended - 1
                n_steps += int(state[AGE + slot])
                for band in range(n_bands):
                    first = _read(cells, origins[slot] + band * line)
                    change = state[VALUES + band * LANES + slot] - first
                    values[band, pixels[slot]] += change * units[band]
                for axis in range(len(shifts)):
                    shifts[axis, pixels[slot]] = state[(3 - len(shifts) + axis) * LANES + slot]

    # Numba names its cache files and symbols after the function, and finds a closure in its cache
    # again only if the functions that it captured can be imported by name.
    for function in add_strip, climb:
        function.__qualname__ = f"{function.__name__}_{n_bands}_{kernel}_{weighted}_{volume}"
    globals()[add_strip.__qualname__] = jit(inline=True)(add_strip)
    return jit(climb)


@jit(inline=True)
def _read(state: Singles, index: int) -> np.float32:
    return state[np.uint64(index)]  # Unsigned, to spare the test for a negative index.


@jit(inline=True)
def _begin_path(
    volume: bool, state: Singles, slot: int, geometry: Geometry, row: int, column: int
) -> None:
    plane = row // geometry.height if volume else 0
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
def _plan_strip(volume: bool, room: Room, geometry: Geometry, left: Vector) -> None:
    """Work out which rows of the strip that begins at `left` can touch each slot's window."""
    state, layers, _ = room
    dx = left - load(state, X)
    gap = maximum(maximum(dx, (1 - LANES) - dx), 0.0)
    disc = geometry.spatial_reach - gap * gap
    store(state, LEFT, left)
    store(state, DX, dx)
    dz, n_layers = splat(0), splat(1)
    if volume:
        front, back = _span(state, Z, disc, geometry.slice_step)
        dz, n_layers = (front - load(state, Z)) * geometry.slice_step, back - front + 1
        store(state, FRONT, front)
        store(state, DZ, dz)
        store(state, N_LAYERS, n_layers)
    for layer in range(geometry.depth if volume else 1):
        if not bits(n_layers > layer):
            break
        top, bottom = _span(state, Y, disc - dz * dz, geometry.row_step)
        store(layers, layer * LAYER + TOP, top)
        store(layers, layer * LAYER + DY, (top - load(state, Y)) * geometry.row_step)
        store(layers, layer * LAYER + N_ROWS, bottom - top + 1)
        dz += geometry.slice_step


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
def _step(
    volume: bool, state: Singles, sums: Singles, geometry: Geometry, stopping: Stopping
) -> int:
    """Move every slot to its window's mean, and return the bits of those whose path ends."""
    mass = _collect(sums, SUM_WEIGHT)
    share = select(mass > 1e-30, 1.0 / mass, 0.0)
    dz = _collect(sums, SUM_Z) * share if volume else splat(0)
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
