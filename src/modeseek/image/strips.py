"""Summing the windows of ``LANES`` paths that have gone their own ways, each in a slot.

Which rows to read is worked out for all slots together, one to a lane. Each window is then read by
itself, in strips ``LANES`` pixels wide, a row to a vector.
"""

from typing import NamedTuple

import numpy as np

from modeseek.core.arrays import Indices
from modeseek.image.window import (
    SUM_VALUES,
    SUM_WEIGHT,
    SUM_X,
    SUM_Y,
    SUM_Z,
    VALUES,
    Kind,
    Run,
    Scene,
    X,
    Y,
    Z,
    add_run,
    read,
    span,
)
from modeseek.runtime.jit import jit
from modeseek.runtime.lanes import accumulate, first_lane, registers, totals
from modeseek.runtime.vector import (
    LANES,
    Singles,
    Vector,
    aligned_zeros,
    bits,
    lane_numbers,
    load,
    maximum,
    splat,
    store,
)

# The plan has a lane for each slot, at these offsets; and then the same for each of the strip's
# layers, which are its parts in successive slices of the image.
LEFT, DX, ROW, FRONT, DZ, N_LAYERS, FIRST_LAYER = range(0, 7 * LANES, LANES)
TOP, N_ROWS, LAYER = range(0, 3 * LANES, LANES)


class Slots(NamedTuple):
    """Paths that go alone, and the space to sum their windows."""

    state: Singles
    origins: Indices  # The flat index in the grid of each one's start.
    plan: Singles
    parts: Singles  # Laid out as the sums are, with a whole vector in place of each number.


def new_slots(n_bands: int, depth: int) -> Slots:
    """Allocate empty slots."""
    return Slots(
        aligned_zeros((VALUES + n_bands * LANES,)),
        np.zeros(LANES, np.int64),
        aligned_zeros((FIRST_LAYER + depth * LAYER,)),
        aligned_zeros(((SUM_VALUES + n_bands * LANES) * LANES,)),
    )


@jit(inline=True)
def sum_in_strips(kind: Kind, scene: Scene, slots: Slots, busy: int, sums: Singles) -> None:
    """Sum the windows of the slots whose bits are set in `busy`."""
    left, right = span(slots.state, X, splat(scene.spatial_reach), np.float32(1))
    while busy & bits(left <= right):
        waiting = busy & bits(left <= right)
        _plan_strip(kind, scene, slots, left)
        while waiting:
            _add_strip(kind, scene, slots, first_lane(waiting))
            waiting &= waiting - 1
        left += LANES
    for field in range(0, SUM_VALUES + len(kind.bands) * LANES, LANES):
        if kind.volume or field != SUM_Z:
            store(sums, field, totals(slots.parts, field * LANES))
            for slot in range(LANES):
                store(slots.parts, (field + slot) * LANES, splat(0))


@jit(inline=True)
def _plan_strip(kind: Kind, scene: Scene, slots: Slots, left: Vector) -> None:
    """Work out which rows of the strip that begins at `left` can touch each slot's window."""
    state, plan = slots.state, slots.plan
    dx = left - load(state, X)
    gap = maximum(maximum(dx, (1 - LANES) - dx), 0.0)
    disc = scene.spatial_reach - gap * gap
    store(plan, LEFT, left)
    store(plan, DX, dx)
    store(plan, ROW, load(state, Y) * scene.row_step)
    dz, n_layers = splat(0), splat(1)
    if kind.volume:
        front, back = span(state, Z, disc, scene.slice_step)
        dz, n_layers = (front - load(state, Z)) * scene.slice_step, back - front + 1
        store(plan, FRONT, front)
        store(plan, DZ, dz)
        store(plan, N_LAYERS, n_layers)
    for layer in range(scene.depth if kind.volume else 1):
        if not bits(n_layers > layer):
            break
        top, bottom = span(state, Y, disc - dz * dz, scene.row_step)
        store(plan, FIRST_LAYER + layer * LAYER + TOP, top)
        store(plan, FIRST_LAYER + layer * LAYER + N_ROWS, bottom - top + 1)
        dz += scene.slice_step


@jit(inline=True)
def _add_strip(kind: Kind, scene: Scene, slots: Slots, slot: int) -> None:
    """Add the strip that is planned for a slot to its parts of the sums."""
    state, origins, plan, parts = slots
    slice_stride = scene.height * scene.grid.shape[1] * scene.grid.shape[2]
    center, pulls = registers(kind.bands), registers(kind.bands)
    for lane in range(0, len(kind.bands) * LANES, LANES):
        store(center, lane, splat(read(state, VALUES + lane + slot)))
        store(pulls, lane, load(parts, (SUM_VALUES + lane + slot) * LANES))
    dx = lane_numbers() + read(plan, DX + slot)
    y = dx * 0 + read(plan, ROW + slot)  # Seeing a splat, the compiler would make one for each row.
    at, n_layers = origins[np.uint64(slot)] + int(read(plan, LEFT + slot)), 1
    mass = pull_z = pull_y = dz = splat(0)
    if kind.volume:
        dz, n_layers = splat(read(plan, DZ + slot)), int(read(plan, N_LAYERS + slot))
        at += int(read(plan, FRONT + slot)) * slice_stride

    for layer in range(FIRST_LAYER + slot, FIRST_LAYER + n_layers * LAYER, LAYER):
        top, n_rows = int(read(plan, layer + TOP)), int(read(plan, layer + N_ROWS))
        across = dx * dx + dz * dz if kind.volume else dx * dx
        weight, downwards = add_run(kind, scene, Run(at, top, n_rows, y, across), center, pulls)
        mass, pull_z, pull_y = mass + weight, pull_z + weight * dz, pull_y + downwards
        dz, at = dz + scene.slice_step, at + slice_stride

    accumulate(parts, SUM_WEIGHT + slot, mass)
    if kind.volume:
        accumulate(parts, SUM_Z + slot, pull_z)
    accumulate(parts, SUM_Y + slot, pull_y)
    accumulate(parts, SUM_X + slot, mass * dx)
    for lane in range(0, len(kind.bands) * LANES, LANES):
        store(parts, (SUM_VALUES + lane + slot) * LANES, load(pulls, lane))
