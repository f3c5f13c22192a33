"""Summing the windows of ``LANES`` pixels that lie side by side, one to a lane.

For their first steps such windows nearly coincide, so one load serves them all and no lanes need
adding together. Each lane takes its own pixels in the same order whoever its neighbours are.
"""

import numpy as np

from modeseek.image.window import (
    AGE,
    FIRST_X,
    FIRST_Z,
    LAST_Z,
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
    span,
)
from modeseek.runtime.jit import jit
from modeseek.runtime.lanes import registers
from modeseek.runtime.vector import (
    FAR,
    LANES,
    Singles,
    Vector,
    lane_numbers,
    least,
    load,
    select,
    splat,
    store,
)

# Rows and columns are taken with this much to spare, so that only the window's own test decides.
_SLACK = np.float32(1.001)
_OUTSIDE = np.float32(np.inf)  # As a squared distance, ``FAR`` is within the widest windows.


@jit(inline=True)
def begin_abreast(kind: Kind, scene: Scene, state: Singles, row: int, column: int) -> int:
    """Start paths from a pixel and those to its right, and return its flat index in the grid."""
    line = scene.grid.shape[2]
    origin = row * scene.grid.shape[1] * line + column
    plane = row // scene.height if kind.volume else 0
    for field in Z, Y, X, AGE:
        store(state, field, splat(0))
    _set_borders(state, Z, splat(plane), scene.depth)
    _set_borders(state, Y, splat(row - plane * scene.height), scene.height)
    _set_borders(state, X, lane_numbers() + column, scene.width)
    for band in range(len(kind.bands)):
        store(state, VALUES + band * LANES, load(scene.grid, origin + band * line))
    return origin


@jit(inline=True)
def _set_borders(state: Singles, axis: int, start: Vector, length: int) -> None:
    store(state, FIRST_Z + axis, -start)
    store(state, LAST_Z + axis, (length - 1) - start)


@jit(inline=True)
def sum_abreast(
    kind: Kind, scene: Scene, state: Singles, going: Vector, origin: int, sums: Singles
) -> None:
    """Sum the windows of the paths that are still going."""
    center, pulls = registers(kind.bands), registers(kind.bands)
    for lane in range(0, len(kind.bands) * LANES, LANES):
        store(center, lane, load(state, VALUES + lane))
        store(pulls, lane, splat(0))
    mass = pull_z = pull_y = pull_x = dz = splat(0)
    reach, y = splat(scene.spatial_reach * _SLACK), load(state, Y) * scene.row_step
    front, back = _union(state, going, Z, reach, scene.slice_step) if kind.volume else (0, 0)
    for plane in range(front, back + 1):
        if kind.volume:
            dz = (plane - load(state, Z)) * scene.slice_step
        left, right = _union(state, going, X, reach - dz * dz, np.float32(1))
        top, bottom = _union(state, going, Y, reach - dz * dz, scene.row_step)
        at = origin + plane * scene.height * scene.grid.shape[1] * scene.grid.shape[2]
        for column in range(left, right + 1):
            dx = column - load(state, X)
            across = select(column >= load(state, FIRST_X), dx * dx + dz * dz, _OUTSIDE)
            run = Run(at + column, top, bottom - top + 1, y, across)
            weight, downwards = add_run(kind, scene, run, center, pulls)
            mass, pull_y, pull_x = mass + weight, pull_y + downwards, pull_x + weight * dx
            if kind.volume:
                pull_z += weight * dz
    store(sums, SUM_WEIGHT, mass)
    store(sums, SUM_Z, pull_z)
    store(sums, SUM_Y, pull_y)
    store(sums, SUM_X, pull_x)
    for lane in range(0, len(kind.bands) * LANES, LANES):
        store(sums, SUM_VALUES + lane, load(pulls, lane))


@jit(inline=True)
def _union(
    state: Singles, going: Vector, axis: int, squared: Vector, step: np.float32
) -> tuple[int, int]:
    first, last = span(state, axis, squared, step)
    return int(least(select(going, first, FAR))), -int(least(select(going, -last, FAR)))
