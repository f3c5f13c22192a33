"""Regions as a graph, and thinning it quickly by colour alone.

Each round links regions to their closest neighbours by Ward's measure (the rise in squared error)
and joins the cheaper links. The graph shrinks by a steady share a round, so the work is linear.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modeseek.core.union_find import number_sets, unite
from modeseek.runtime.jit import jit

_SHARE_PER_ROUND = 0.6
_RECENT_PAIRS = 1 << 13


class RegionGraph(NamedTuple):
    """Regions counted from 0: their pixel counts, their mean values, and the pairs that touch.

    A pair holds the lower region first, and may be listed more than once.
    """

    sizes: NDArray[np.float64]
    means: NDArray[np.float32]
    pairs: NDArray[np.int32]


class Thinned(NamedTuple):
    """A smaller graph, each old region's place in it, one old region of each new, and the joins."""

    graph: RegionGraph
    places: NDArray[np.int32]
    members: NDArray[np.int32]
    merges: NDArray[np.int32]


def absorb(
    graph: RegionGraph, limit: float, min_size: int
) -> tuple[RegionGraph, NDArray[np.int32]]:
    """Join neighbours that cost at most `limit`, then regions under `min_size`.

    Returns the new graph and each old region's place in it.
    """
    steps = []
    while True:
        partners, costs = closest_neighbors(graph)
        due = np.flatnonzero(costs <= limit)
        # The last few cheap links are not worth a round each.
        if len(due) * 20 <= len(costs):
            due = np.flatnonzero((costs <= limit) | ((graph.sizes < min_size) & (partners >= 0)))
            limit = -1.0
        if not len(due):
            break
        chosen = _cheapest(due, costs, int(_SHARE_PER_ROUND * len(costs)) + 1)
        graph, places = contract(graph, chosen, partners)
        steps.append(places)
    places = np.arange(len(graph.sizes), dtype=np.int32)
    for step in reversed(steps):
        places = places[step]
    return graph, places


def thin(graph: RegionGraph, n_regions: int) -> Thinned:
    """Join the closest neighbours until only about `n_regions` have any neighbour."""
    places = np.arange(len(graph.sizes), dtype=np.int32)
    members = places.copy()
    merges = [np.empty((0, 2), np.int32)]
    while True:
        partners, costs = closest_neighbors(graph)
        due = np.flatnonzero(partners >= 0)
        if len(due) <= 1.05 * n_regions:
            return Thinned(graph, places, members, np.concatenate(merges))
        count = min(len(due) // 3 + 1, len(due) - n_regions)
        chosen = due[np.argsort(costs[due], kind="stable")[:count]]
        merges.append(members[np.stack([chosen, partners[chosen]], axis=1)])
        graph, step = contract(graph, chosen, partners)
        members[step] = members.copy()
        members, places = members[: len(graph.sizes)], step[places]


def _cheapest(due: NDArray[np.intp], costs: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    if count >= len(due):
        return due
    own = costs[due]
    return due[own <= np.partition(own, count - 1)[count - 1]]


@jit
def closest_neighbors(graph: RegionGraph) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Give each region's cheapest neighbour and its cost; -1 and infinity if it has none."""
    sizes, means, pairs = graph
    partners = np.empty(len(sizes), np.int32)
    costs = np.empty(len(sizes), np.float32)
    for region in range(len(sizes)):
        partners[region], costs[region] = -1, np.inf
    for pair in range(len(pairs)):
        a, b = np.uint32(pairs[pair, 0]), np.uint32(pairs[pair, 1])
        gap = np.float32(0)
        for band in range(means.shape[1]):
            step = means[a, band] - means[b, band]
            gap += step * step
        cost = np.float32(gap * sizes[a] * sizes[b] / (sizes[a] + sizes[b]))
        _keep_cheaper(partners, costs, a, b, cost)
        _keep_cheaper(partners, costs, b, a, cost)
    return partners, costs


@jit(inline=True)
def _keep_cheaper(
    partners: NDArray[np.int32], costs: NDArray[np.float32], region: int, other: int, cost: float
) -> None:
    # Arithmetic in place of a branch, which would be mispredicted half the time.
    partners[region] += (cost < costs[region]) * (np.int32(other) - partners[region])
    costs[region] = min(cost, costs[region])


def contract(
    graph: RegionGraph, chosen: NDArray[np.intp], partners: NDArray[np.int32]
) -> tuple[RegionGraph, NDArray[np.int32]]:
    """Join each chosen region to its partner; return the new graph and each region's place."""
    parents = np.arange(len(partners), dtype=np.int32)
    _unite_all(parents, chosen, partners)
    places = number_sets(parents)
    n_regions = int(places.max()) + 1
    sizes, sums = np.zeros(n_regions), np.zeros((n_regions, graph.means.shape[1]))
    _add_up(graph, places, sizes, sums)
    sums /= sizes[:, None]
    pairs = np.empty_like(graph.pairs)
    n_pairs = _renumber(graph.pairs, places, pairs, no_recent_pairs())
    return RegionGraph(sizes, sums.astype(np.float32), pairs[:n_pairs]), places


def no_recent_pairs() -> NDArray[np.int64]:
    """Return an empty table for `list_pair`."""
    return np.full(_RECENT_PAIRS, -1)


@jit
def _unite_all(
    parents: NDArray[np.int32], chosen: NDArray[np.intp], partners: NDArray[np.int32]
) -> None:
    for index in range(len(chosen)):
        unite(parents, chosen[index], partners[chosen[index]])


@jit
def _add_up(
    graph: RegionGraph,
    places: NDArray[np.int32],
    sizes: NDArray[np.float64],
    sums: NDArray[np.float64],
) -> None:
    for region in range(len(places)):
        place = np.uint32(places[region])
        sizes[place] += graph.sizes[region]
        for band in range(sums.shape[1]):
            sums[place, band] += graph.sizes[region] * graph.means[region, band]


@jit
def _renumber(
    old: NDArray[np.int32],
    places: NDArray[np.int32],
    pairs: NDArray[np.int32],
    recent: NDArray[np.int64],
) -> int:
    n_pairs = 0
    for pair in range(len(old)):
        a, b = places[np.uint32(old[pair, 0])], places[np.uint32(old[pair, 1])]
        n_pairs = list_pair(pairs, n_pairs, a, b, recent)
    return n_pairs


@jit(inline=True)
def list_pair(
    pairs: NDArray[np.int32], n_pairs: int, a: int, b: int, recent: NDArray[np.int64]
) -> int:
    """Append a pair of two regions unless it was seen lately; return the new length.

    Pairs come in scan order, so a small table of `recent` ones catches nearly every repeat. The
    row after the last is written in any case, which saves a branch.
    """
    low, high = min(a, b), max(a, b)
    key = (np.int64(low) << 32) | high
    slot = np.uint64((low * 97 + high) & (_RECENT_PAIRS - 1))
    pairs[np.uint64(n_pairs), 0], pairs[np.uint64(n_pairs), 1] = low, high
    is_new = (low != high) & (low >= 0) & (recent[slot] != key)
    recent[slot] = key
    return n_pairs + is_new
