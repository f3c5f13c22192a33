"""Putting a hierarchy's merges in order, so that every count of clusters is reachable."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from modeseek.core.union_find import find
from modeseek.runtime.jit import jit

if TYPE_CHECKING:
    from modeseek.core.hierarchy import Level


def merges_by_level(
    levels: Sequence["Level"], sizes: NDArray[np.integer], neighbors: NDArray[np.int32]
) -> list[NDArray[np.int32]]:
    """Order the merges that lead from each level to the next, and from the last to one cluster."""
    members = np.arange(len(sizes), dtype=np.int32)  # One leaf of each cluster.
    weights = sizes.astype(float)
    steps = []
    for level, above in zip(levels, [*levels[1:], None], strict=True):
        parents = np.zeros(len(members), np.int32)
        remoteness = weights
        if above is not None:
            parents = np.asarray(level.parents, np.int32)
            if parents.shape != members.shape:
                raise ValueError(f"A level of {len(members)} clusters needs as many parents.")
            if level.modes is not None and above.modes is not None:
                offsets = level.modes - above.modes[parents]
                exponent = np.frexp(np.abs(offsets).max(initial=0))[1]  # Squares could overflow.
                remoteness = np.square(np.ldexp(offsets, -exponent)).sum(axis=1)

        by_weight = np.argsort(-weights, kind="stable")
        found, first = np.unique(parents[by_weight], return_index=True)
        if len(found) and (found[0], found[-1]) != (0, len(found) - 1):
            raise ValueError("Parents must be numbered from 0, with no number left out.")
        heaviest = by_weight[first]
        order = np.argsort(remoteness, kind="stable")
        inside = parents[neighbors[:, 0]] == parents[neighbors[:, 1]]
        links = np.concatenate([neighbors[inside], np.c_[heaviest[parents[order]], order]])
        joined, sources = spanning_tree(links.astype(np.int32), len(members))
        steps.append(members[joined[sources < len(links)]])

        neighbors = parents[neighbors[~inside]]
        members, weights = members[heaviest], np.bincount(parents, weights)
    return steps


@jit
def spanning_tree(
    pairs: NDArray[np.int32], n_items: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Join pairs in order, then what is left; return each join's two roots and its pair's index."""
    parents = np.empty(n_items, np.int32)
    for item in range(n_items):
        parents[item] = item
    joined = np.empty((max(n_items - 1, 0), 2), np.int32)
    sources = np.empty(len(joined), np.int32)
    n_joined = 0
    for index in range(len(pairs) + n_items):
        if index < len(pairs):
            a, b = find(parents, pairs[index, 0]), find(parents, pairs[index, 1])
        else:
            a, b = 0, find(parents, index - len(pairs))
        if a != b:
            parents[max(a, b)] = min(a, b)
            joined[n_joined, 0], joined[n_joined, 1] = min(a, b), max(a, b)
            sources[n_joined] = min(index, len(pairs))
            n_joined += 1
    return joined, sources
