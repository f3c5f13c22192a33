"""Many short steps of a flat window, for the price of one search.

While a window stays near an anchor, only the samples near the anchor's rim can enter or leave it.
So the inner samples are summed once, the rim's are copied out, and each step scans that copy alone.
Anchors lie on a lattice, so climbs that are close share the work.
"""

from typing import NamedTuple

import numpy as np

from modeseek.core.arrays import Flags, Floats, Indices
from modeseek.core.cells import gather
from modeseek.core.density import Density
from modeseek.core.kernels import FLAT
from modeseek.core.keys import cell_key
from modeseek.core.search.sums import MASS
from modeseek.core.search.tree import TreeDensity, add_inner_children
from modeseek.core.stopping import Stopping, at_rest
from modeseek.core.tree import LEAF, WEIGHT, WIDE, Tree
from modeseek.core.walk import TIE, Walk, find_leaves, load_leaf, new_walk
from modeseek.runtime.jit import jit
from modeseek.runtime.lanes import accumulate, compress, registers
from modeseek.runtime.pool import Pool
from modeseek.runtime.vector import (
    LANES,
    Singles,
    aligned_empty,
    aligned_zeros,
    count,
    load,
    select,
    splat,
    store,
    total,
)

# In bandwidths: the anchors' spacing, and how far from its anchor a window may go.
_SIDE, _LEASH = 1 / 5, 1 / 6
# A climb whose step is this short will take enough others on its leash to repay the copying,
SHORT_STEP = 1 / 16
# and so will this many climbs that share an anchor, however long their steps.
_CROWD = 4
_CLIMBS_PER_CHUNK = _N_VISITS = 1024
# A search costs little on a line or among few samples. In many dimensions most of a window is rim.
_DIMS, _FEWEST_SAMPLES = (2, 3), 4096
# Among leaves of a smaller radius than this, a search reads fewer samples than a patch would hold.
_FINEST_LEAVES = 0.6 * _LEASH


class Walkers(NamedTuple):
    """The state of some climbs, indexed by their numbers."""

    positions: Floats
    steps: Indices
    slow: Flags  # Whether the last step was short.


class Rules(NamedTuple):
    """How some climbs creep."""

    axes: tuple[int, ...]  # A tuple's length is known to the compiler, which unrolls by it.
    stopping: Stopping
    sphere_radius: float
    cells_per_unit: (
        float  # Of the cells in which climbs meet. With 0 none owes anything to another.
    )


class _Patch(NamedTuple):
    """The samples about an anchor, as offsets from it."""

    anchor: Floats
    inner: Singles  # A vector for each running total.
    rim: Singles  # Planes of offsets, and then one of weights.
    leaf: Singles  # Room for one leaf.
    walk: Walk
    visits: Indices  # The latest at each of some keys: the key, the climb, and its steps by then.


def can_creep(density: Density) -> bool:
    """Tell whether a density's windows may be summed this way, and would gain by it."""
    points, _, bandwidths = density.samples
    is_plain = isinstance(density, TreeDensity) and density.kernel == FLAT and bandwidths is None
    is_crowded = points.shape[1] in _DIMS and len(points) >= _FEWEST_SAMPLES
    return is_plain and is_crowded and not (density.exact or density.too_uneven_for_float32)


def creep(tree: Tree, rules: Rules, walkers: Walkers, climbs: Indices, pool: Pool) -> Flags:
    """Move the slow and the crowded among some climbs, short of any last step. Tell which moved."""
    n_dims = len(rules.axes)
    cells = gather(walkers.positions.take(climbs, axis=0), np.ones(len(climbs)), _SIDE, pool).of_row
    order = np.argsort(cells, kind="stable")
    cells, climbs, before = cells[order], climbs[order], walkers.steps[climbs]

    def move(start: int, stop: int) -> None:
        patch = _Patch(
            np.empty(n_dims),
            aligned_zeros(((n_dims + 3) * LANES,)),
            aligned_empty((n_dims + 1, (len(tree.leaves) + 1) * LEAF)),
            aligned_zeros((1, n_dims + 1, LEAF)),
            new_walk(tree),
            np.zeros((_N_VISITS, 3), np.int64),
        )
        _creep(tree, rules, patch, walkers, climbs[start:stop], cells[start:stop])

    pool.map(move, len(climbs), _CLIMBS_PER_CHUNK)
    moved = np.empty(len(climbs), np.bool_)
    moved[order] = walkers.steps[climbs] > before[order]
    return moved


@jit
def _creep(
    tree: Tree, rules: Rules, patch: _Patch, walkers: Walkers, climbs: Indices, cells: Indices
) -> None:
    stop = 0
    while stop < len(climbs):
        start, n_slow = stop, 0
        while stop < len(climbs) and cells[stop] == cells[start]:
            n_slow += walkers.slow[climbs[stop]]
            stop += 1
        is_crowded = stop - start >= _CROWD and rules.cells_per_unit > 0
        if n_slow or is_crowded:
            for axis in range(len(rules.axes)):
                patch.anchor[axis] = np.rint(walkers.positions[climbs[start], axis] / _SIDE) * _SIDE
            n_rim = _fill_patch(tree, rules, patch)
            for row in range(start, stop if n_rim >= 0 else start):
                if is_crowded or walkers.slow[climbs[row]]:
                    _walk_on_leash(rules, patch, n_rim, walkers, climbs[row])


@jit(inline=True)
def _fill_patch(tree: Tree, rules: Rules, patch: _Patch) -> int:
    """Sum the samples that no step on the leash can lose; copy and count those that one can.

    Returns -1 if that would not pay.
    """
    anchor, inner, rim, _, walk, _ = patch
    n_dims, near, far = len(rules.axes), (1 - _LEASH) ** 2, (1 + _LEASH) ** 2
    for index in range(n_dims + 3):
        store(inner, index * LANES, splat(0))
    n_leaves, n_nodes = find_leaves(tree, anchor, far, near, walk)
    coarseness = 0.0
    for k in range(n_leaves):
        coarseness += min(tree.radii[walk.leaves[k]], 2 * _FINEST_LEAVES) - _FINEST_LEAVES
    if coarseness < 0:
        return -1
    for k in range(n_nodes):
        add_inner_children(tree, walk, k, anchor, inner)

    sums, offsets, mass = registers(rules.axes), registers(rules.axes), splat(0)
    for axis in range(n_dims):
        store(sums, axis * LANES, load(inner, axis * LANES))
    n_rim, plane = 0, rim.shape[1]
    for k in range(n_leaves):
        leaves, leaf, origin = tree.leaves, walk.leaves[k], tree.origins[walk.leaves[k]]
        if tree.radii[leaf] > WIDE:
            _center_leaf(tree, leaf, patch)
            leaves, leaf, origin = patch.leaf, 0, anchor
        first = leaf * (n_dims + 1) * LEAF
        for at in range(first, first + LEAF, LANES):
            squares = splat(0)
            for axis in range(n_dims):
                offset = load(leaves, at + axis * LEAF) + (origin[axis] - anchor[axis])
                store(offsets, axis * LANES, offset)
                squares += offset * offset
            weights, inside = load(leaves, at + n_dims * LEAF), squares < near
            on_rim, held = (squares <= far) & ~inside, select(inside, weights, 0)
            mass += held
            for axis in range(n_dims):
                offset = load(offsets, axis * LANES)
                accumulate(sums, axis, held * offset)
                store(rim, axis * plane + n_rim, compress(offset, on_rim))
            store(rim, n_dims * plane + n_rim, compress(weights, on_rim))
            n_rim += count(on_rim)
    accumulate(inner, n_dims + MASS, mass)
    for axis in range(n_dims):
        store(inner, axis * LANES, load(sums, axis * LANES))
    for axis in range(n_dims + 1):
        for part in range(4):
            store(rim, axis * plane + n_rim + part * LANES, splat(0))
    return n_rim


@jit(inline=True)
def _center_leaf(tree: Tree, leaf: int, patch: _Patch) -> None:
    """Copy a leaf that is too wide for float32, with its offsets taken from the anchor."""
    n_dims = len(patch.anchor)
    for lane in range(LEAF):
        sample = tree.order[min(leaf * LEAF + lane, len(tree.order) - 1)]
        for axis in range(n_dims):
            patch.leaf[0, axis, lane] = tree.points[sample, axis] - patch.anchor[axis]
        patch.leaf[0, n_dims + WEIGHT, lane] = tree.leaves[leaf, n_dims + WEIGHT, lane]


@jit(inline=True)
def _walk_on_leash(rules: Rules, patch: _Patch, n_rim: int, walkers: Walkers, climb: int) -> None:
    """Step until the leash runs out, or the next step would be the climb's last."""
    n_dims, position = len(rules.axes), walkers.positions[climb]
    here, sums = registers(rules.axes), registers(rules.axes)
    target = registers(rules.axes)
    while walkers.steps[climb] + 1 < rules.stopping.max_iter:
        stray = 0.0
        for axis in range(n_dims):
            offset = position[axis] - patch.anchor[axis]
            store(here, axis * LANES, splat(offset))
            stray += offset * offset
        if stray > _LEASH**2:
            return
        mass = _sum_patch(rules, patch, n_rim, here, sums)
        if not mass > 0:
            break
        length = stride = 0.0
        for axis in range(n_dims):
            target[axis] = total(load(sums, axis * LANES)) / mass
            length += (patch.anchor[axis] + target[axis]) ** 2
        onto_sphere = rules.sphere_radius / np.sqrt(length) if rules.sphere_radius else 1.0
        for axis in range(n_dims):
            stride += ((patch.anchor[axis] + target[axis]) * onto_sphere - position[axis]) ** 2
        if at_rest(rules.stopping, stride):
            break
        for axis in range(n_dims):
            position[axis] = (patch.anchor[axis] + target[axis]) * onto_sphere
        walkers.steps[climb] += 1
        walkers.slow[climb] = stride < SHORT_STEP**2
        if rules.cells_per_unit and _catch_up(rules, patch.visits, walkers, climb):
            return
    walkers.slow[climb] = False


@jit(inline=True)
def _catch_up(rules: Rules, visits: Indices, walkers: Walkers, climb: int) -> bool:
    """If another climb has just been here, go straight to where that one got."""
    positions, steps, slow = walkers
    key = np.int64(cell_key(positions[climb], rules.cells_per_unit))
    visit = visits[key & (_N_VISITS - 1)]
    other = visit[1] if visit[0] == key else climb
    arrival = steps[climb] + steps[other] - visit[2]
    if other == climb or arrival >= rules.stopping.max_iter:
        visit[0], visit[1], visit[2] = key, climb, steps[climb]
        return False
    steps[climb], slow[climb] = arrival, slow[other]
    for axis in range(len(rules.axes)):
        positions[climb, axis] = positions[other, axis]
    return True


@jit(inline=True)
def _sum_patch(rules: Rules, patch: _Patch, n_rim: int, here: Singles, sums: Singles) -> float:
    """Sum the window's weighted offsets into `sums`, and return its mass."""
    n_dims, rim, plane = len(rules.axes), patch.rim, patch.rim.shape[1]
    mass, bound = load(patch.inner, (n_dims + MASS) * LANES), splat(1 + TIE)
    for axis in range(n_dims):
        store(sums, axis * LANES, load(patch.inner, axis * LANES))
    for at in range(0, n_rim, LEAF):
        u0 = u1 = u2 = u3 = splat(0)
        for axis in range(n_dims):
            (x0, x1, x2, x3), p = load_leaf(rim, axis * plane + at), load(here, axis * LANES)
            x0, x1, x2, x3 = x0 - p, x1 - p, x2 - p, x3 - p
            u0, u1, u2, u3 = u0 + x0 * x0, u1 + x1 * x1, u2 + x2 * x2, u3 + x3 * x3
        g0, g1, g2, g3 = load_leaf(rim, (n_dims + WEIGHT) * plane + at)
        g0, g1 = select(u0 <= bound, g0, 0), select(u1 <= bound, g1, 0)
        g2, g3 = select(u2 <= bound, g2, 0), select(u3 <= bound, g3, 0)
        mass += (g0 + g1) + (g2 + g3)
        for axis in range(n_dims):
            x0, x1, x2, x3 = load_leaf(rim, axis * plane + at)
            accumulate(sums, axis, g0 * x0 + g1 * x1 + g2 * x2 + g3 * x3)
    return total(mass)
