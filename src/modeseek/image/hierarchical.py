"""Hierarchical mean shift (Tang et al. 2009): cluster the centres again at growing bandwidths.

Linking end points at a large bandwidth leaks along the channels that they form on ramps and weak
edges. Climbing from weighted centres does not, and there are fewer of them at every level.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from modeseek.core.arrays import Floats
from modeseek.core.hierarchy import Hierarchy
from modeseek.image import shapes
from modeseek.image.bandwidths import Bandwidths, pixel_size, widest_spatial_bandwidth
from modeseek.image.centers import Centers, gather_modes, joint_points, merge_centers
from modeseek.image.connect import connect
from modeseek.image.nesting import Nest
from modeseek.image.prepared import PreparedImage
from modeseek.image.pruning import absorb_weak
from modeseek.image.reclustering import Windows, climb_centers
from modeseek.image.regions import Labels, Regions, describe, relabel
from modeseek.image.smoothing import filter_image
from modeseek.runtime.pool import Pool

GROWTH = 2.5
"""The ratio of the final bandwidths to the first, as in the paper's 8 to 20."""

N_LEVELS = 5

# Touching parts of thin structures are one, if their values are this many range bandwidths close.
_CONTINUED = 1 / 2
_RANGE_FACTORS = (0.5, 2.0)


class Options(NamedTuple):
    """With `adaptive`, each centre's range bandwidth follows the scatter of its pixels."""

    kernel: int
    min_size: int
    anisotropic: bool = False
    adaptive: bool = False


def geometric_schedule(image: PreparedImage, final: Bandwidths) -> list[Bandwidths]:
    """Return the bandwidths of each level. The first stays small, as its cost is per pixel."""
    spatial = np.clip(
        final.spatial / GROWTH, 2 * pixel_size(image), widest_spatial_bandwidth(image)
    )
    growth = max(final.spatial / spatial, 1.0)
    return [
        Bandwidths(final.spatial / growth**below, final.range / GROWTH**below)
        for below in np.linspace(1, 0, N_LEVELS).tolist()
    ]


def hierarchical_tree(
    image: PreparedImage, schedule: Sequence[Bandwidths], options: Options, pool: Pool
) -> Hierarchy:
    """Build the tree. Its levels are the schedule's, and its regions are connected at every cut."""
    labels, leaves, owners, centers = _leaves(image, schedule[0], options, pool)
    nest, continued = Nest(leaves), None
    thin, first_values = centers.thin[owners], centers.values[:, owners]
    levels = climb_levels(centers, schedule, options, pool)
    for bandwidths, (parents, centers) in zip(schedule, levels, strict=True):
        owners, units = parents[owners], bandwidths.range[:, None]
        if options.anisotropic:
            a, b = nest.pairs.T
            steps = np.linalg.norm((first_values[:, a] - first_values[:, b]) / units, axis=0)
            continued = thin[a] & thin[b] & (steps < _CONTINUED)
        nest.grow(owners, centers.values / units, continued)
    return nest.finish(labels.reshape(image.shape), schedule)


def climb_levels(
    centers: Centers, schedule: Sequence[Bandwidths], options: Options, pool: Pool
) -> Iterator[tuple[Labels, Centers]]:
    """Yield each level's centres, and which of them each centre of the level below went to.

    The first level is the one given. The last is repeated until no more centres merge.
    """
    yield np.arange(len(centers.weights), dtype=np.int32), centers
    for index, bandwidths in enumerate(schedule[1:], 2):
        parents, merged = _recluster(centers, bandwidths, options, pool)
        while index == len(schedule) and len(merged.weights) < len(centers.weights):
            centers = merged
            step, merged = _recluster(centers, bandwidths, options, pool)
            parents = step[parents]
        centers = merged
        pool.report("Clustering centres", index / len(schedule))
        yield parents, centers


def _recluster(
    centers: Centers, bandwidths: Bandwidths, options: Options, pool: Pool
) -> tuple[Labels, Centers]:
    n_dims, n_bands = len(centers.positions), len(centers.values)
    windows = Windows(
        options.kernel,
        shapes.stretches(centers) if options.anisotropic else None,
        range_factors(centers) if options.adaptive else None,
    )
    moves = climb_centers(joint_points(centers, bandwidths), n_dims, centers.weights, windows, pool)
    ends = centers._replace(
        positions=centers.positions + moves[:n_dims] * bandwidths.spatial,
        values=centers.values + moves[n_dims : n_dims + n_bands] * bandwidths.range[:, None],
    )
    return merge_centers(ends, bandwidths)


def range_factors(centers: Centers) -> Floats:
    """Widen the range bandwidth in textured regions, and narrow it in smooth ones."""
    typical = np.average(centers.scatter, weights=centers.weights)
    return np.clip(((centers.scatter + 1e-6) / (typical + 1e-6)) ** 0.5, *_RANGE_FACTORS)


def _leaves(
    image: PreparedImage, bandwidths: Bandwidths, options: Options, pool: Pool
) -> tuple[Labels, Regions, Labels, Centers]:
    """Split the pixels' clusters into connected pieces, and prune the small ones.

    Returns the pixels' labels, the pieces, each piece's centre, and the centres.
    """
    filtered = filter_image(image, bandwidths, pool, kernel=options.kernel, keep_shifts=True)
    modes, centers = gather_modes(image, filtered, bandwidths, pool)
    smoothed = filtered.image
    del filtered
    if options.anisotropic:
        centers = centers._replace(
            shapes=shapes.measure_shapes(smoothed, centers, bandwidths, pool)
        )
    labels = connect(modes[None], np.ones(1), image.valid)
    pieces = describe(labels, smoothed.values, bandwidths.range)
    owners = np.empty(len(pieces.sizes) + 1, np.int32)  # Masked pixels write to the last.
    for own_labels, own_modes in zip(
        *(np.array_split(x.ravel(), 16) for x in (labels, modes)), strict=True
    ):
        owners[own_labels] = own_modes
    del modes, smoothed

    # A pruned leaf keeps the centre of its largest piece.
    ranks = pieces.sizes.astype(np.int64) << 32 | owners[:-1]
    regions, places = absorb_weak(pieces, pieces.sizes, options.min_size, additive=True)
    largest = np.zeros(len(regions.sizes), np.int64)
    np.maximum.at(largest, places, ranks)
    relabel(labels, places)
    return labels, regions, (largest & 0xFFFFFFFF).astype(np.int32), centers
