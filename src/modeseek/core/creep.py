"""Many short steps of a flat window, for the price of one search.

A slow climb steps within a `Patch` until it strays from the anchor. Anchors lie on a lattice, so
climbs that are close share one.
"""

from typing import NamedTuple

import numpy as np

from modeseek.core.arrays import Flags, Floats, Indices
from modeseek.core.cells import gather
from modeseek.core.density import Density
from modeseek.core.kernels import FLAT
from modeseek.core.keys import cell_key
from modeseek.core.patch import LEASH, Patch, fill_patch, new_patch, sum_patch
from modeseek.core.search.tree import TreeDensity
from modeseek.core.stopping import Stopping, at_rest
from modeseek.core.tree import Tree
from modeseek.runtime.jit import jit
from modeseek.runtime.lanes import registers
from modeseek.runtime.pool import Pool

_SIDE = 1 / 5  # The anchors' spacing, in bandwidths.
# A climb whose step is this short will take enough others on its leash to repay the copying,
SHORT_STEP = 1 / 16
# and so will this many climbs that share an anchor, however long their steps.
_CROWD = 4
# Samples whose mean is within this share of a sphere's radius from its centre point nowhere.
BALANCED = 1e-6
_CLIMBS_PER_CHUNK = _N_VISITS = 1024
# A search costs little on a line or among few samples. In many dimensions most of a window is rim.
_DIMS, _FEWEST_SAMPLES = (2, 3), 4096


class Walkers(NamedTuple):
    """The state of some climbs, indexed by their numbers."""

    positions: Floats
    steps: Indices
    slow: Flags  # Whether the last step was short.


class Rules(NamedTuple):
    """How some climbs creep."""

    stopping: Stopping
    sphere_radius: float
    cells_per_unit: float  # Of the cells in which climbs meet; with 0 each goes alone.


class _Room(NamedTuple):
    patch: Patch
    visits: Indices  # The latest at each of some keys: the key, the climb, and its steps by then.


def can_creep(density: Density) -> bool:
    """Tell whether a density's windows may be summed this way, and would gain by it."""
    points, _, bandwidths = density.samples
    is_plain = isinstance(density, TreeDensity) and density.kernel == FLAT and bandwidths is None
    is_crowded = points.shape[1] in _DIMS and len(points) >= _FEWEST_SAMPLES
    return is_plain and is_crowded and not (density.exact or density.too_uneven_for_float32)


def creep(tree: Tree, rules: Rules, walkers: Walkers, climbs: Indices, pool: Pool) -> Flags:
    """Move the slow and the crowded among some climbs, short of any last step. Tell which moved."""
    cells = gather(walkers.positions.take(climbs, axis=0), np.ones(len(climbs)), _SIDE, pool).of_row
    order = np.argsort(cells, kind="stable")
    cells, climbs, before = cells[order], climbs[order], walkers.steps[climbs]

    def move(start: int, stop: int) -> None:
        room = _Room(new_patch(tree), np.zeros((_N_VISITS, 3), np.int64))
        _creep(tree, rules, room, walkers, climbs[start:stop], cells[start:stop])

    pool.map(move, len(climbs), _CLIMBS_PER_CHUNK)
    moved = np.empty(len(climbs), np.bool_)
    moved[order] = walkers.steps[climbs] > before[order]
    return moved


@jit
def _creep(
    tree: Tree, rules: Rules, room: _Room, walkers: Walkers, climbs: Indices, cells: Indices
) -> None:
    patch, stop = room.patch, 0
    while stop < len(climbs):
        start, n_slow = stop, 0
        while stop < len(climbs) and cells[stop] == cells[start]:
            n_slow += walkers.slow[climbs[stop]]
            stop += 1
        is_crowded = stop - start >= _CROWD and rules.cells_per_unit > 0
        if n_slow or is_crowded:
            for axis in range(len(patch.axes)):
                patch.anchor[axis] = np.rint(walkers.positions[climbs[start], axis] / _SIDE) * _SIDE
            n_rim = fill_patch(tree, patch)
            for row in range(start, stop if n_rim >= 0 else start):
                if is_crowded or walkers.slow[climbs[row]]:
                    _walk_on_leash(rules, room, n_rim, walkers, climbs[row])


@jit(inline=True)
def _walk_on_leash(rules: Rules, room: _Room, n_rim: int, walkers: Walkers, climb: int) -> None:
    """Step until the leash runs out, or the next step would be the climb's last."""
    patch, position = room.patch, walkers.positions[climb]
    anchor, n_dims = patch.anchor, len(patch.axes)
    here, mean = registers(patch.axes), registers(patch.axes)
    while walkers.steps[climb] + 1 < rules.stopping.max_iter:
        stray = length = stride = 0.0
        for axis in range(n_dims):
            here[axis] = position[axis] - anchor[axis]
            stray += here[axis] ** 2
        if stray > LEASH**2:
            return
        if not sum_patch(patch, n_rim, here, mean):
            break
        for axis in range(n_dims):
            length += (anchor[axis] + mean[axis]) ** 2
        if length < (BALANCED * rules.sphere_radius) ** 2:
            break
        onto_sphere = rules.sphere_radius / np.sqrt(length) if rules.sphere_radius else 1.0
        for axis in range(n_dims):
            stride += ((anchor[axis] + mean[axis]) * onto_sphere - position[axis]) ** 2
        if at_rest(rules.stopping, stride):
            break
        for axis in range(n_dims):
            position[axis] = (anchor[axis] + mean[axis]) * onto_sphere
        walkers.steps[climb] += 1
        walkers.slow[climb] = stride < SHORT_STEP**2
        if rules.cells_per_unit and _catch_up(rules, room, walkers, climb):
            return
    walkers.slow[climb] = False


@jit(inline=True)
def _catch_up(rules: Rules, room: _Room, walkers: Walkers, climb: int) -> bool:
    """If another climb has just been here, go straight to where that one got."""
    positions, steps, slow = walkers
    key = np.int64(cell_key(positions[climb], rules.cells_per_unit))
    visit = room.visits[key & (_N_VISITS - 1)]
    other = visit[1] if visit[0] == key else climb
    arrival = steps[climb] + steps[other] - visit[2]
    if other == climb or arrival >= rules.stopping.max_iter:
        visit[0], visit[1], visit[2] = key, climb, steps[climb]
        return False
    steps[climb], slow[climb] = arrival, slow[other]
    for axis in range(len(room.patch.axes)):
        positions[climb, axis] = positions[other, axis]
    return True
