"""Thinning out regions quickly, by their mean values alone.

Each round links regions to their closest neighbours by Ward's measure (the rise in squared error)
and joins the cheaper links. The regions fall by a steady share a round, so the work is linear.
"""

from typing import Any, NamedTuple

import numpy as np

from modeseek.image.regions import Labels, Regions, join, relabel
from modeseek.runtime.jit import jit
from modeseek.runtime.vector import Singles

_SHARE_PER_ROUND = 0.6


class Thinned(NamedTuple):
    """Fewer regions, each old one's place among them, an old one of each new, and the joins."""

    regions: Regions
    places: Labels
    members: Labels
    merges: Labels


def absorb(regions: Regions, limit: float, min_size: int) -> tuple[Regions, Labels]:
    """Join neighbours that cost at most `limit`, then regions under `min_size`.

    Returns what `join` does, and like it uses up the old regions.
    """
    steps = []
    while True:
        partners, costs = closest_neighbors(regions)
        due = costs <= limit
        if np.count_nonzero(due) * 20 <= len(due):  # The last few are not worth a round each.
            due |= (regions.sizes < min_size) & (partners >= 0)
            limit = -1.0
        if np.count_nonzero(due) > _SHARE_PER_ROUND * len(due):
            sample = np.where(due, costs, np.inf)[:: 1 + len(due) // 1000]
            due &= costs <= np.sort(sample)[int(_SHARE_PER_ROUND * len(sample))]
        chosen = np.flatnonzero(due).astype(np.int32)
        if not len(chosen):
            break
        regions, step = join(regions, np.column_stack([chosen, partners[chosen]]))
        steps.append(step)
    places = np.arange(len(regions.sizes), dtype=np.int32)
    for step in reversed(steps):
        relabel(step, places)
        places = step
    return regions, places


def thin(regions: Regions, n_regions: int) -> Thinned:
    """Join the closest neighbours until only about `n_regions` have any neighbour."""
    regions = Regions(regions.sizes.copy(), regions.sums.copy(), regions.pairs.copy())
    places = np.arange(len(regions.sizes), dtype=np.int32)
    members = places.copy()
    merges = [np.empty((0, 2), np.int32)]
    while True:
        partners, costs = closest_neighbors(regions)
        due = np.flatnonzero(partners >= 0).astype(np.int32)
        if len(due) <= 1.05 * n_regions:
            return Thinned(regions, places, members, np.concatenate(merges))
        count = min(len(due) // 3 + 1, len(due) - n_regions)
        chosen = due[np.argsort(costs[due], kind="stable")[:count]]
        links = np.column_stack([chosen, partners[chosen]])
        merges.append(members[links])
        regions, step = join(regions, links)
        members = members[np.unique(step, return_index=True)[1]]
        relabel(places, step)


def closest_neighbors(regions: Regions) -> tuple[Labels, Singles]:
    """Give each region's cheapest neighbour and its cost; -1 and infinity if it has none."""
    partners = np.full(len(regions.sizes), -1, np.int32)
    costs = np.full(len(partners), np.inf, np.float32)
    _compare_pairs(regions, partners, costs)
    return partners, costs


@jit
def _compare_pairs(regions: Regions, partners: Labels, costs: Singles) -> None:
    sizes, sums, pairs = regions
    for pair in range(len(pairs)):
        a, b = np.uint32(pairs[pair, 0]), np.uint32(pairs[pair, 1])
        size_a, size_b, gap = np.float64(sizes[a]), np.float64(sizes[b]), 0.0
        for band in range(sums.shape[1]):
            gap += (sums[a, band] * size_b - sums[b, band] * size_a) ** 2
        cost = np.float32(min(gap / (size_a * size_b * (size_a + size_b)), 1e38))
        _keep_cheaper(partners, costs, a, b, cost)
        _keep_cheaper(partners, costs, b, a, cost)


@jit(inline=True)
def _keep_cheaper(partners: Labels, costs: Singles, region: Any, other: Any, cost: Any) -> None:
    # Arithmetic in place of a branch, which would be mispredicted half the time.
    partners[region] += (cost < costs[region]) * (np.int32(other) - partners[region])
    costs[region] = min(cost, costs[region])
