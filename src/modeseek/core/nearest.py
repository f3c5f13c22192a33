"""Each point's nearest sample in a `Tree`, however far."""

import numpy as np

from modeseek.core.arrays import Floats, Indices
from modeseek.core.tree import LEAF, Tree
from modeseek.core.walk import (
    FARTHEST,
    ROUNDING,
    Walk,
    child_distances,
    lanes_within,
    leaf_distances,
    new_walk,
    squared_distance,
)
from modeseek.runtime.jit import jit
from modeseek.runtime.lanes import first_lane
from modeseek.runtime.pool import Pool
from modeseek.runtime.vector import (
    LANES,
    bits,
    lane_numbers,
    least,
    load,
    minimum,
    select,
    splat,
    store,
)

_POINTS_PER_CHUNK = 8192


def nearest_sample(tree: Tree, points: Floats, pool: Pool) -> Indices:
    """Return each point's nearest sample, and the first of any that tie."""
    samples = np.empty(len(points), np.int64)

    def search(start: int, stop: int) -> None:
        _search(tree, points[start:stop].copy(), new_walk(tree), samples[start:stop])

    pool.map(search, len(points), _POINTS_PER_CHUNK)
    return samples


@jit
def _search(tree: Tree, points: Floats, walk: Walk, samples: Indices) -> None:
    """Go depth first to the nearest child, until none is nearer than the best sample.

    Each level keeps its children's distances, with infinity for those that are done.
    """
    n_leaves, path, gaps = len(tree.leaves), walk.stack, walk.inner_weights
    for row in range(len(points)):
        point, best, bound = points[row], 0, np.inf
        depth, block = -1, len(tree.radii) - 1
        while block >= 0:
            if block < n_leaves:
                best, bound = _improve(tree, block, point, walk, best, bound)
            else:
                depth, node = depth + 1, block - n_leaves
                path[depth] = tree.children[node]
                present = lane_numbers() < tree.children[node + 1] - tree.children[node]
                distances = minimum(child_distances(tree, node, point)[0], FARTHEST)
                store(gaps, depth * LANES, select(present, distances, np.inf))
            block = -1
            while block < 0 <= depth:
                waiting = load(gaps, depth * LANES)
                gap = least(waiting)
                if gap <= min(bound, FARTHEST) * (1 + ROUNDING):
                    lane = first_lane(bits(waiting == gap))
                    store(gaps, depth * LANES, select(lane_numbers() == lane, np.inf, waiting))
                    block = path[depth] + lane
                else:
                    depth -= 1
        samples[row] = best


@jit(inline=True)
def _improve(
    tree: Tree, leaf: int, point: Floats, walk: Walk, best: int, bound: float
) -> tuple[int, float]:
    """Screen a leaf in float32, and measure in float64 the samples that may beat the best."""
    distances, n_samples = leaf_distances(tree, leaf, point, walk), len(tree.order) - leaf * LEAF
    closest = splat(np.inf)
    for part in range(4):
        present = lane_numbers() < n_samples - part * LANES
        closest = minimum(closest, select(present, distances[part], np.inf))
    near = lanes_within(tree, leaf, distances, min(bound, least(closest)))
    while near:
        sample = tree.order[leaf * LEAF + first_lane(near)]
        near &= near - 1
        distance = squared_distance(tree.points[sample], point)
        if distance < bound or (distance == bound and sample < best):
            best, bound = sample, distance
    return best, bound
