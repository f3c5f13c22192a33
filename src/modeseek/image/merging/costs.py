"""What it costs to join two regions. At 0, people are best matched by stopping."""

import math

import numpy as np

from modeseek.core.arrays import Floats
from modeseek.image.merging.describe import (
    AREA,
    BACKGROUND,
    BLEND,
    FIRST_HUE,
    HUE_SQUARES,
    INNER_SQUARES,
    INNER_VALUES,
    LIGHT,
    N_CELLS,
    N_INNER,
    OPEN_AREA,
    PART_SQUARES,
    PEAK,
    PERIMETER,
    SECOND_HUE,
    SEPARATION,
    SHARP_STEP,
    SIZE,
    STRENGTH,
    Description,
)
from modeseek.image.merging.palettes import N_BINS
from modeseek.runtime.jit import jit
from modeseek.runtime.vector import LANES, Singles, load, splat, total

TERMS = (
    "constant",
    "size",
    "border strength",
    "sharp step",
    "separation",
    "share of the larger's outline",
    "larger's share of the frame",
    "appearance distance",
    "appearance overlap",
    "texture distance",
    "material distance",
    "lightness gap",
    "hue gap",
    "smaller's spread of hue",
)
N_TERMS = len(TERMS)

# Two regions are plainly distinct if their squared gap exceeds a squared range bandwidth, and these
# multiples of their own variance and of a typical part's. The variance within parts may be noise,
# so it counts for less in regions above a small share of the image.
_OWN, _TYPICAL, _SMALL = 16.0, 900.0, 0.0005
# Caution counts in full once the parts' means vary this many times as much as the grain.
_CLEAR = 10.0
_JUST_APART = 0.1  # A cost that the default cut does not reach.


@jit(inline=True)
def write_terms(
    description: Description, roots: Singles, border: int, a: int, b: int, terms: Singles
) -> None:
    """Write the `TERMS` of a border. `roots` has the square roots of the histograms' shares."""
    regions, borders = description.regions, description.borders
    small, large = (a, b) if regions[a, SIZE] <= regions[b, SIZE] else (b, a)
    size = regions[a, SIZE] * regions[b, SIZE] / (regions[a, SIZE] + regions[b, SIZE])
    area, outline = borders[border, AREA], max(regions[large, PERIMETER], 1e-3)
    per_small, per_large = 1 / max(regions[small, N_CELLS], 1), 1 / max(regions[large, N_CELLS], 1)
    first, second = regions[small, FIRST_HUE] * per_small, regions[small, SECOND_HUE] * per_small
    first_gap = first - regions[large, FIRST_HUE] * per_large
    second_gap = second - regions[large, SECOND_HUE] * per_large
    overlap = _overlap(roots, a, b, 0)

    terms[0] = 1
    terms[1] = description.size_power * _log(size / description.size_unit)
    terms[2] = borders[border, STRENGTH] / area
    terms[3] = _log(borders[border, SHARP_STEP] / area + 0.3)
    terms[4] = _log(borders[border, SEPARATION] / area + 0.01)
    terms[5] = _log(area / outline + 0.02)
    terms[6] = regions[large, OPEN_AREA] / outline
    terms[7] = _log(1.02 - overlap)
    terms[8] = _log(overlap + 0.05)
    terms[9] = _log(1.02 - _overlap(roots, a, b, 1))
    terms[10] = _log(1.02 - _overlap(roots, a, b, 2))
    terms[11] = _log(abs(regions[small, LIGHT] * per_small - regions[large, LIGHT] * per_large) + 3)
    terms[12] = _log(first_gap * first_gap + second_gap * second_gap + 4)
    terms[13] = _log(regions[small, HUE_SQUARES] * per_small - first * first - second * second + 1)


@jit(inline=True)
def _log(x: float) -> float:
    return math.log(np.float32(x))


@jit(inline=True)
def _overlap(roots: Singles, a: int, b: int, palette: int) -> float:
    """Return the Bhattacharyya coefficient of two regions' histograms."""
    first, second = (a * roots.shape[1] + palette) * N_BINS, (b * roots.shape[1] + palette) * N_BINS
    products = splat(0)
    for at in range(0, N_BINS, LANES):
        products += load(roots, first + at) * load(roots, second + at)
    return total(products)


@jit(inline=True)
def beyond_photographs(description: Description, a: int, b: int, cost: float) -> float:
    """Raise a fitted cost by the caution, and above 0 if two regions differ beyond doubt.

    Weights fitted on photographs would let a small or faint shape go. In a drawing, a map or a
    clean scan, it is there on purpose; and a spot on a plain background is what was looked for.
    """
    regions: Floats = description.regions
    per_a, per_b = 1 / regions[a, N_INNER], 1 / regions[b, N_INNER]
    squares = regions[a, PART_SQUARES] * per_a + regions[b, PART_SQUARES] * per_b
    within = regions[a, INNER_SQUARES] * per_a + regions[b, INNER_SQUARES] * per_b - squares
    gap, between = 0.0, squares
    for column in range(INNER_VALUES, regions.shape[1]):
        first, second = regions[a, column] * per_a, regions[b, column] * per_b
        gap += (first - second) ** 2
        between -= first * first + second * second
    averaging = min(1.0, _SMALL * description.size_unit / min(regions[a, SIZE], regions[b, SIZE]))
    doubt = _OWN * between + averaging * (_OWN * within + _TYPICAL * description.noise)
    cost += description.caution * min(1.0, (gap + between) / max(_CLEAR * description.grain, 1e-6))
    if gap > max(doubt, 1.0) and not regions[a, BLEND] and not regions[b, BLEND]:
        return max(cost, _JUST_APART + 0.1 * math.log(gap / max(doubt, 1.0)))
    if _kind(regions, a) * _kind(regions, b) < 0:
        return max(cost, _JUST_APART)
    return cost


@jit(inline=True)
def _kind(regions: Floats, region: int) -> int:
    """Return -1 for plain background, 1 for a spot, and 0 for anything else."""
    if regions[region, BACKGROUND] > 0.5 * regions[region, SIZE]:
        return -1
    return int(regions[region, PEAK] > 0)
