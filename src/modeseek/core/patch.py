"""The flat windows near one place, summed without a search.

While a window stays near an anchor, only the samples near the anchor's rim can enter or leave it.
So the inner samples are summed once, the rim's are copied out, and each window scans that copy.
"""

from typing import NamedTuple

import numpy as np

from modeseek.core.arrays import Floats
from modeseek.core.search.sums import MASS
from modeseek.core.search.tree import add_inner_children
from modeseek.core.tree import LEAF, WEIGHT, WIDE, Tree
from modeseek.core.walk import TIE, Walk, find_leaves, load_leaf, new_walk
from modeseek.runtime.jit import jit
from modeseek.runtime.lanes import accumulate, compress, registers
from modeseek.runtime.vector import (
    LANES,
    Singles,
    aligned_empty,
    count,
    load,
    select,
    splat,
    store,
    total,
)

LEASH = 1 / 6
"""How far from the anchor a window may be, in bandwidths."""

_NEAR, _FAR = (1 - LEASH) ** 2, (1 + LEASH) ** 2
# Among leaves of a smaller radius than this, a search reads fewer samples than a patch would hold.
_FINEST_LEAVES = 0.6 * LEASH


class Patch(NamedTuple):
    """The samples about an anchor, as offsets from it."""

    axes: tuple[int, ...]  # A tuple's length is known to the compiler, which unrolls by it.
    anchor: Floats
    inner: Singles  # A vector for each running total.
    rim: Singles  # Planes of offsets, and then one of weights.
    leaf: Singles  # Room for one leaf.
    walk: Walk


def new_patch(tree: Tree) -> Patch:
    """Allocate one thread's patch."""
    n_leaves, n_dims = len(tree.leaves), tree.points.shape[1]
    return Patch(
        (0,) * n_dims,
        np.empty(n_dims),
        aligned_empty(((n_dims + 3) * LANES,)),
        aligned_empty((n_dims + 1, (n_leaves + 1) * LEAF)),
        aligned_empty((1, n_dims + 1, LEAF)),
        new_walk(tree),
    )


@jit(inline=True)
def fill_patch(tree: Tree, patch: Patch) -> int:
    """Fill a patch about its anchor, and count the rim's samples. Return -1 if it would not pay."""
    n_leaves, n_nodes = find_leaves(tree, patch.anchor, _FAR, _NEAR, patch.walk)
    coarseness = 0.0
    for k in range(n_leaves):
        coarseness += min(tree.radii[patch.walk.leaves[k]], 2 * _FINEST_LEAVES) - _FINEST_LEAVES
    if coarseness < 0:
        return -1
    for index in range(len(patch.axes) + 3):
        store(patch.inner, index * LANES, splat(0))
    for k in range(n_nodes):
        add_inner_children(tree, patch.walk, k, patch.anchor, patch.inner)
    n_rim = 0
    for k in range(n_leaves):
        n_rim = _add_leaf(tree, patch.walk.leaves[k], patch, n_rim)
    for plane in range(len(patch.axes) + 1):
        for at in range(n_rim, n_rim + LEAF, LANES):
            store(patch.rim, plane * patch.rim.shape[1] + at, splat(0))
    return n_rim


@jit(inline=True)
def _add_leaf(tree: Tree, leaf: int, patch: Patch, n_rim: int) -> int:
    """Sum a leaf's inner samples, and put those on the rim after the `n_rim` that are there."""
    n_dims, rim, plane = len(patch.axes), patch.rim, patch.rim.shape[1]
    leaves, origin = tree.leaves, tree.origins[leaf]
    if tree.radii[leaf] > WIDE:
        _center_leaf(tree, leaf, patch)
        leaves, leaf, origin = patch.leaf, 0, patch.anchor
    shifts, offsets = registers(patch.axes), registers(patch.axes)
    sums, mass, first = registers(patch.axes), splat(0), leaf * (n_dims + 1) * LEAF
    for axis in range(n_dims):
        shifts[axis] = origin[axis] - patch.anchor[axis]
        store(sums, axis * LANES, splat(0))
    for at in range(first, first + LEAF, LANES):
        squares = splat(0)
        for axis in range(n_dims):
            offset = load(leaves, at + axis * LEAF) + shifts[axis]
            store(offsets, axis * LANES, offset)
            squares += offset * offset
        weights, inside = load(leaves, at + (n_dims + WEIGHT) * LEAF), squares < _NEAR
        on_rim, held = (squares <= _FAR) & ~inside, select(inside, weights, 0)
        mass += held
        for axis in range(n_dims):
            offset = load(offsets, axis * LANES)
            accumulate(sums, axis, held * offset)
            store(rim, axis * plane + n_rim, compress(offset, on_rim))
        store(rim, (n_dims + WEIGHT) * plane + n_rim, compress(weights, on_rim))
        n_rim += count(on_rim)
    accumulate(patch.inner, n_dims + MASS, mass)
    for axis in range(n_dims):
        accumulate(patch.inner, axis, load(sums, axis * LANES))
    return n_rim


@jit(inline=True)
def _center_leaf(tree: Tree, leaf: int, patch: Patch) -> None:
    """Copy a leaf that is too wide for float32, with its offsets taken from the anchor."""
    n_dims = len(patch.anchor)
    for lane in range(LEAF):
        sample = tree.order[min(leaf * LEAF + lane, len(tree.order) - 1)]
        for axis in range(n_dims):
            patch.leaf[0, axis, lane] = tree.points[sample, axis] - patch.anchor[axis]
        patch.leaf[0, n_dims + WEIGHT, lane] = tree.leaves[leaf, n_dims + WEIGHT, lane]


@jit(inline=True)
def sum_patch(patch: Patch, n_rim: int, here: Singles, mean: Singles) -> bool:
    """Find the mean of the window at an offset from the anchor, and tell whether it has one."""
    n_dims, rim, plane = len(patch.axes), patch.rim, patch.rim.shape[1]
    mass, bound = load(patch.inner, (n_dims + MASS) * LANES), splat(1 + TIE)
    sums = registers(patch.axes)
    for axis in range(n_dims):
        store(sums, axis * LANES, load(patch.inner, axis * LANES))
    for at in range(0, n_rim, LEAF):
        u0 = u1 = u2 = u3 = splat(0)
        for axis in range(n_dims):
            (x0, x1, x2, x3), p = load_leaf(rim, axis * plane + at), splat(here[axis])
            x0, x1, x2, x3 = x0 - p, x1 - p, x2 - p, x3 - p
            u0, u1, u2, u3 = u0 + x0 * x0, u1 + x1 * x1, u2 + x2 * x2, u3 + x3 * x3
        g0, g1, g2, g3 = load_leaf(rim, (n_dims + WEIGHT) * plane + at)
        g0, g1 = select(u0 <= bound, g0, 0), select(u1 <= bound, g1, 0)
        g2, g3 = select(u2 <= bound, g2, 0), select(u3 <= bound, g3, 0)
        mass += (g0 + g1) + (g2 + g3)
        for axis in range(n_dims):
            x0, x1, x2, x3 = load_leaf(rim, axis * plane + at)
            accumulate(sums, axis, g0 * x0 + g1 * x1 + g2 * x2 + g3 * x3)
    for axis in range(n_dims):
        mean[axis] = total(load(sums, axis * LANES)) / total(mass)
    return total(mass) > 0
