"""Merging described regions, the cheapest pair first.

There are only a few thousand borders, whatever the image's size. Scanning them all by vectors is
quicker than keeping a heap and lists of neighbours.
"""

from typing import NamedTuple

import numpy as np

from modeseek.core.arrays import Floats, Indices
from modeseek.image.merging.costs import N_TERMS, beyond_photographs, write_terms
from modeseek.image.merging.describe import AREA, BLEND, PERIMETER, SIZE, Description
from modeseek.image.regions import Labels
from modeseek.runtime.jit import jit
from modeseek.runtime.lanes import first_lane
from modeseek.runtime.vector import LANES, Singles, bits, load, minimum, splat, sqrt, store

FORCED = -1000.0
"""Added to the cost of joining a region that is below the minimum size."""


class Merging(NamedTuple):
    """A description being merged, with each border's regions, terms and cost.

    The regions' numbers are floats, for vectors to compare; a border that is gone has -1.
    `stale` lists the borders to price, and `borders_with` is -1 for each region between merges.
    """

    description: Description
    roots: Singles
    firsts: Singles
    seconds: Singles
    terms: Singles
    costs: Singles
    stale: Indices
    borders_with: Indices


class _Pricing(NamedTuple):
    weights: Floats
    min_size: int


def start_merging(description: Description) -> Merging:
    """Copy a description into the form that `merge_cheapest` changes."""
    n_borders = len(description.pairs)
    ends = np.full((2, n_borders + -n_borders % LANES), -1, np.float32)
    ends[:, :n_borders] = description.pairs.T
    sizes = description.regions[:, SIZE, None, None]
    return Merging(
        description._replace(
            borders=description.borders.copy(),
            regions=description.regions.copy(),
            histograms=description.histograms.copy(),
        ),
        np.sqrt(description.histograms / sizes.astype(np.float32)),
        ends[0],
        ends[1],
        np.zeros((n_borders, N_TERMS), np.float32),
        np.full(ends.shape[1], np.inf, np.float32),
        np.zeros(ends.shape[1], np.int64),
        np.full(len(sizes), -1),
    )


def merge_cheapest(
    merging: Merging, weights: Floats, n_merges: int, min_size: int = 0
) -> tuple[Labels, Floats]:
    """Make up to `n_merges` merges; return each one's regions (the first lives on) and its cost."""
    merges, costs = np.empty((n_merges, 2), np.int32), np.empty(n_merges)
    n_done = _merge(merging, _Pricing(weights, min_size), merges, costs)
    return merges[:n_done], costs[:n_done]


@jit
def _merge(merging: Merging, pricing: _Pricing, merges: Labels, costs: Floats) -> int:
    lanes, n_stale = np.empty(LANES, np.float32), 0
    for border in range(len(merging.firsts)):
        merging.stale[n_stale] = border
        n_stale += merging.firsts[border] >= 0
    for step in range(len(merges) + 1):
        for index in range(n_stale):
            _price(merging, pricing, merging.stale[index])
        border = _cheapest(merging.costs, lanes)
        if step == len(merges) or border < 0:
            break
        a, b = int(merging.firsts[border]), int(merging.seconds[border])
        merges[step, 0], merges[step, 1], costs[step] = a, b, merging.costs[border]
        _join_regions(merging, border, a, b)
        _remove(merging, border)
        n_stale = _join_borders(merging, a, b)
    return step


@jit(inline=True)
def _price(merging: Merging, pricing: _Pricing, border: int) -> None:
    description, terms = merging.description, merging.terms[border]
    a, b = int(merging.firsts[border]), int(merging.seconds[border])
    write_terms(description, merging.roots, border, a, b, terms)
    cost = 0.0
    for term in range(N_TERMS):
        cost += pricing.weights[term] * terms[term]
    cost = beyond_photographs(description, a, b, cost)
    if min(description.regions[a, SIZE], description.regions[b, SIZE]) < pricing.min_size:
        cost += FORCED
    merging.costs[border] = cost


@jit(inline=True)
def _cheapest(costs: Singles, lanes: Singles) -> int:
    """Return the first border of least cost, or -1 if none is left."""
    lows = splat(np.inf)
    for at in range(0, len(costs), LANES):
        lows = minimum(lows, load(costs, at))
    store(lanes, 0, lows)
    lowest = lanes[0]
    for lane in range(LANES):
        lowest = min(lowest, lanes[lane])
    if lowest < np.inf:
        for at in range(0, len(costs), LANES):
            found = bits(load(costs, at) == lowest)
            if found:
                return at + first_lane(found)
    return -1


@jit(inline=True)
def _join_regions(merging: Merging, border: int, a: int, b: int) -> None:
    regions, histograms = merging.description.regions, merging.description.histograms
    blend = regions[a if regions[a, SIZE] >= regions[b, SIZE] else b, BLEND]
    for column in range(regions.shape[1]):
        regions[a, column] += regions[b, column]
    regions[a, BLEND] = blend
    regions[a, PERIMETER] -= 2 * merging.description.borders[border, AREA]
    width, per_pixel = histograms.shape[1] * histograms.shape[2], 1 / regions[a, SIZE]
    for at in range(0, width, LANES):
        counts = load(histograms, a * width + at) + load(histograms, b * width + at)
        store(histograms, a * width + at, counts)
        store(merging.roots, a * width + at, sqrt(counts * per_pixel))


@jit(inline=True)
def _join_borders(merging: Merging, a: int, b: int) -> int:
    """Give `a` the borders of both, one for each neighbour. List them in `stale`; count them."""
    firsts, seconds, borders = merging.firsts, merging.seconds, merging.description.borders
    stale, borders_with, n_stale = merging.stale, merging.borders_with, 0
    for at in range(0, len(firsts), LANES):
        first, second = load(firsts, at), load(seconds, at)
        found = bits((first == a) | (first == b) | (second == a) | (second == b))
        while found:
            border = at + first_lane(found)
            found &= found - 1
            ours = firsts[border] == a or firsts[border] == b
            other = int(seconds[border] if ours else firsts[border])
            kept = borders_with[other]
            if kept >= 0:
                for column in range(borders.shape[1]):
                    borders[kept, column] += borders[border, column]
                _remove(merging, border)
            else:
                firsts[border], seconds[border] = a, other
                borders_with[other] = stale[n_stale] = border
                n_stale += 1
    for index in range(n_stale):
        borders_with[int(seconds[stale[index]])] = -1
    return n_stale


@jit(inline=True)
def _remove(merging: Merging, border: int) -> None:
    merging.firsts[border] = merging.seconds[border] = -1
    merging.costs[border] = np.inf
