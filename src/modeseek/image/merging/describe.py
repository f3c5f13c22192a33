"""Describing regions and their borders by sums, so that a merge only has to add them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from modeseek.core.arrays import Floats
from modeseek.image.merging.background import Background, measure_background
from modeseek.image.merging.borders import Borders, separation, trace_borders
from modeseek.image.merging.fields import HALF, Fields, blur
from modeseek.image.merging.palettes import appearance, count_bins, material, with_companions
from modeseek.image.merging.sketch import STANDARD_AREA
from modeseek.image.regions import Labels, Regions
from modeseek.runtime.jit import jit
from modeseek.runtime.pool import Pool
from modeseek.runtime.vector import Singles

# A few pixels are never a large region, however much of a tiny image they fill.
_LEAST_SIDE = 100.0

# What a border's strength is judged by, with the floor under each one's logarithm.
BORDER_CUES = {
    "sharp step": 0.3,
    "soft step": 0.1,
    "salience": 0.1,
    "straightness": 0.1,
    "texture step": 0.003,
    "appearance step, near": 0.006,
    "appearance step, middle": 0.003,
    "appearance step, far": 0.003,
    "material step": 0.003,
}

# The columns of `Description.regions`: sums over pixels, over cells, and over inner cells.
# `PART_SQUARES` is what `INNER_SQUARES` would be if each part were flat.
SIZE, PERIMETER, OPEN_AREA, BLEND, BACKGROUND, PEAK = range(6)
N_CELLS, LIGHT, FIRST_HUE, SECOND_HUE, HUE_SQUARES = range(6, 11)
N_INNER, PART_SQUARES, INNER_SQUARES, INNER_VALUES = range(11, 15)
# The columns of `Description.borders`: the area, and means multiplied by it.
AREA, STRENGTH, SHARP_STEP, SEPARATION = range(4)


class Scene(NamedTuple):
    """What is known of each cell of the sketch. `filtered` is in range bandwidths."""

    fields: Fields
    filtered: Singles
    steps: Floats


class Evidence(NamedTuple):
    """A description as far as it goes without any fitted constant."""

    pairs: Labels
    areas: Floats
    cues: Floats
    regions: Floats
    histograms: Singles
    grain: float
    n_dims: int


class Description(NamedTuple):
    """All that merging needs.

    `noise` is the variance inside a typical part, and `grain` that between nearby cells. `caution`
    is added to the cost of joining regions that differ by more than the grain.
    """

    pairs: Labels
    borders: Floats
    regions: Floats
    histograms: Singles
    noise: float
    grain: float
    caution: float
    size_unit: float
    size_power: float


def gather_evidence(scene: Scene, labels: Labels, parts: Regions, pool: Pool) -> Evidence:
    """Measure the parts, given each cell's part or -1."""
    n_regions, fields, steps = len(parts.sizes), scene.fields, scene.steps
    keys = np.unique(parts.pairs[:, 0].astype(np.int64) * n_regions + parts.pairs[:, 1])
    pairs = np.stack(np.divmod(keys, n_regions), axis=1).astype(np.int32)
    borders = trace_borders(labels, pairs, n_regions, steps)
    coarse = np.ascontiguousarray(labels[HALF])
    cues: dict[str, Floats] = {"straightness": borders.straightness}

    def histogram_step(blocks: Singles, sigma: float) -> Floats:
        shares = blur(blocks, sigma / 4 / steps)
        return borders.across(np.sqrt(shares, out=shares), 2)

    def by_appearance() -> Singles:
        counts = count_bins(appearance(fields), coarse, n_regions, 4.0, 0.2)
        for reach, sigma in ("near", 3), ("middle", 7), ("far", 14):
            cues[f"appearance step, {reach}"] = histogram_step(counts.blocks, sigma)
        return counts.regions

    def by_texture() -> Singles:
        channels = np.moveaxis(fields.fine_texture, 0, -1)
        cues["texture step"] = borders.across(blur(channels, 2.5 / steps), 1)
        cues["sharp step"] = borders.across(fields.lightness)
        cues["soft step"] = borders.across(fields.soft_lightness)
        cues["salience"] = borders.along(fields.salience)
        return count_bins(fields.texture, coarse, n_regions, 4.0, 0.1).regions

    def by_material() -> Singles:
        counts = count_bins(material(fields), coarse, n_regions, 8.0, 0.3)
        cues["material step"] = histogram_step(counts.blocks, 6)
        return with_companions(counts)

    tasks: list[Callable[[], Singles]] = [by_appearance, by_texture, by_material]
    histograms = np.stack(pool.map(lambda task, _: tasks[task](), len(tasks), 1), axis=1) + 1e-4
    histograms *= (parts.sizes[:, None] / histograms.sum(axis=2)).astype(np.float32)[..., None]
    background = measure_background(scene.filtered[HALF])
    return Evidence(
        pairs,
        borders.areas,
        np.stack([cues[name] for name in BORDER_CUES], axis=1),
        _sum_regions(scene, labels, parts, pairs, borders, background),
        histograms,
        background.grain,
        max(1, sum(n > 1 for n in labels.shape)),
    )


def border_terms(evidence: Evidence) -> Floats:
    """Return what the fitted border weights multiply: 1, then the cues' logarithms."""
    logs = np.log(evidence.cues + list(BORDER_CUES.values()))
    return np.column_stack([np.ones(len(logs)), logs])


def describe(evidence: Evidence, border_weights: Floats, caution: float = 0.0) -> Description:
    """Weigh the cues into each border's strength: the log odds that people would draw it."""
    pairs, areas, regions = evidence.pairs, evidence.areas, evidence.regions
    n_pixels, size_power = regions[:, SIZE].sum(), 2 / evidence.n_dims
    size_unit = max(n_pixels, _LEAST_SIDE**evidence.n_dims)
    strength = border_terms(evidence) @ border_weights
    # A contact too small for the sketch to show is no reason to merge.
    strength[areas < 0.01] = 0.0
    conductances = areas * np.exp(-1.5 * np.maximum(strength + 3, 0))
    apart = separation(pairs, conductances, STANDARD_AREA * regions[:, SIZE] / n_pixels)
    means = np.column_stack([np.ones(len(areas)), strength, evidence.cues[:, 0], apart])

    inner = regions[(regions[:, N_INNER] > 1) & (regions[:, BLEND] == 0)]
    variances = (inner[:, INNER_SQUARES] - inner[:, PART_SQUARES]) / inner[:, N_INNER]
    noise = max(float(np.median(variances)), 0.0) if len(inner) else evidence.grain
    return Description(
        pairs,
        means * areas[:, None],
        regions,
        evidence.histograms,
        noise,
        evidence.grain,
        caution,
        size_unit,
        size_power,
    )


def _sum_regions(
    scene: Scene,
    labels: Labels,
    parts: Regions,
    pairs: Labels,
    borders: Borders,
    background: Background,
) -> Floats:
    n_regions = len(parts.sizes)
    regions = np.zeros((n_regions, INNER_VALUES + len(scene.filtered)))
    _sum_cells(labels, scene.fields.colors, scene.filtered, regions)
    regions[:, SIZE], regions[:, OPEN_AREA] = parts.sizes, borders.open_areas
    shared = np.bincount(pairs.ravel(), borders.areas.repeat(2), n_regions)
    regions[:, PERIMETER] = shared + borders.open_areas

    # A region too thin to have inner cells stands in by its mean.
    thin = regions[:, N_INNER] == 0
    means = (parts.sums / parts.sizes[:, None]).clip(-1e12, 1e12)
    regions[thin, N_INNER] = 1
    regions[thin, INNER_SQUARES] = np.square(means[thin]).sum(axis=1)
    regions[thin, INNER_VALUES:] = means[thin]
    regions[:, PART_SQUARES] = (
        np.square(regions[:, INNER_VALUES:]).sum(axis=1) / regions[:, N_INNER]
    )

    # A thin region whose neighbours pull its value both ways is the blur along their edge.
    ends = pairs.ravel()
    pulls = (means[pairs[:, ::-1].ravel()] - means[ends]) * borders.areas.repeat(2)[:, None]
    net = np.linalg.norm([np.bincount(ends, pull, n_regions) for pull in pulls.T], axis=0)
    gross = np.bincount(ends, np.linalg.norm(pulls, axis=1), n_regions)
    regions[:, BLEND] = thin & (net < 0.98 * gross)

    regions[:, [BACKGROUND, PEAK]] = parts.sizes[:, None] * background.mark(means, pairs)
    return regions


@jit
def _sum_cells(labels: Labels, colors: Singles, filtered: Singles, regions: Floats) -> None:
    """Add up every second cell's colour, and its filtered value if no border touches it."""
    depth, height, width = labels.shape
    for z in range(0, depth, 2):
        for y in range(0, height, 2):
            for x in range(0, width, 2):
                label = labels[z, y, x]
                if label < 0:
                    continue
                regions[label, N_CELLS] += 1
                for channel in range(min(len(colors), 3)):
                    value = colors[channel, z >> 1, y >> 1, x >> 1]
                    regions[label, LIGHT + channel] += value
                    regions[label, HUE_SQUARES] += value * value * (channel > 0)
                inner = True
                for step in (-1, 1):
                    inner &= labels[min(max(z + step, 0), depth - 1), y, x] == label
                    inner &= labels[z, min(max(y + step, 0), height - 1), x] == label
                    inner &= labels[z, y, min(max(x + step, 0), width - 1)] == label
                if inner:
                    regions[label, N_INNER] += 1
                    for band in range(len(filtered)):
                        value = np.float64(filtered[band, z, y, x])
                        regions[label, INNER_VALUES + band] += value
                        regions[label, INNER_SQUARES] += value * value
