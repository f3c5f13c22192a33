"""Merging away the regions that are too small or too weak to stand alone."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modeseek.image.regions import Labels, Regions, gaps, join, relabel
from modeseek.runtime.jit import jit


class Partners(NamedTuple):
    """Each weak region's closest-valued neighbour, or -1, and the squared gap to it."""

    regions: Labels
    gaps: NDArray[np.float32]


def absorb_weak(
    regions: Regions, strengths: NDArray[Any], least: int, *, additive: bool
) -> tuple[Regions, Labels]:
    """Join each region whose strength is under `least` to its closest-valued neighbour.

    If strengths are `additive`, weak regions may join one another until they are strong enough.
    Otherwise they can only join a strong one. Returns what `join` does.
    """
    places, strengths = np.arange(len(strengths), dtype=np.int32), strengths.copy()
    while (weak := strengths < least).any():
        partners, _ = closest_partners(regions, weak, among_weak=additive)
        joiners = np.flatnonzero(partners >= 0).astype(np.int32)
        if not len(joiners):
            break
        regions, step = join(regions, np.column_stack([joiners, partners[joiners]]))
        strengths = np.bincount(step, strengths if additive else np.where(weak, 0, strengths))
        relabel(places, step)
    return regions, places


def closest_partners(
    regions: Regions, weak: NDArray[np.bool_], names: Labels | None = None, among_weak: bool = True
) -> Partners:
    """Find the weak regions' partners.

    A tie goes to the lower of the `names`, which by default are the regions' numbers. Those that
    share a name are one region, and no partner to each other.
    """
    names = np.arange(len(weak), dtype=np.int32) if names is None else names
    partners = Partners(np.full(len(weak), -1, np.int32), np.zeros(len(weak), np.float32))
    _find_closest(regions.pairs, gaps(regions), weak, names, among_weak, partners)
    return partners


@jit
def _find_closest(
    pairs: Labels,
    costs: NDArray[np.float32],
    weak: NDArray[np.bool_],
    names: Labels,
    among_weak: bool,
    partners: Partners,
) -> None:
    out, best = partners
    for pair in range(len(pairs)):
        for side in range(2):
            own, other, cost = np.uint32(pairs[pair, side]), pairs[pair, 1 - side], costs[pair]
            if not weak[own] or (weak[other] and not among_weak):
                continue
            if not cost > 0 and names[own] == names[other]:
                continue
            is_tie = cost == best[own] and names[other] < names[out[own]]
            if out[own] < 0 or cost < best[own] or is_tie:
                best[own], out[own] = cost, other
