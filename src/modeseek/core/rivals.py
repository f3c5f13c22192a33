"""Each point's nearest sample in a `Tree`, and its nearest with another label."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modeseek.core.arrays import Floats, Indices
from modeseek.core.tree import LEAF, Tree
from modeseek.core.walk import (
    Walk,
    find_leaves,
    leaf_distances,
    leaf_rows,
    load_leaf,
    new_walk,
    squared_distance,
)
from modeseek.runtime.jit import jit
from modeseek.runtime.pool import Pool
from modeseek.runtime.vector import (
    LANES,
    Vector,
    aligned_zeros,
    lane_numbers,
    least,
    maximum,
    minimum,
    select,
    splat,
)

_POINTS_PER_CHUNK = 8192
# Ranking needs less precision than a rim does, so float32 serves in leaves up to this radius.
_WIDE = 256.0


class Nearest(NamedTuple):
    """Distances are squared, and stop at the reach of the search."""

    samples: Indices  # -1 if none is within reach.
    distances: Floats
    rival_distances: Floats  # To the nearest sample whose label differs from the nearest's.


def nearest_within(
    tree: Tree,
    labels: Indices,
    points: Floats,
    reach: float | Floats,
    pool: Pool,
    rows: Indices | None = None,
) -> Nearest:
    """Search from the points, or some rows of them, up to squared distance `reach`.

    `labels` has a number from 0 for each sample. `reach` is one number, or one for each search.
    """
    lane_labels = aligned_zeros((len(tree.leaves) * LEAF,))
    lane_labels[: len(labels)], lane_labels[len(labels) :] = labels[tree.order], -1
    n = len(points if rows is None else rows)
    found = Nearest(np.empty(n, np.int64), np.empty(n), np.empty(n))

    def search(start: int, stop: int) -> None:
        part = slice(start, stop)
        own = points[part] if rows is None else points.take(rows[part], axis=0)
        reaches = np.broadcast_to(reach, n)[part].astype(np.float64)
        results = Nearest._make(field[part] for field in found)
        _search(tree, lane_labels, own, reaches, new_walk(tree), results)

    pool.map(search, n, _POINTS_PER_CHUNK)
    return found


@jit
def _search(
    tree: Tree,
    labels: NDArray[np.float32],
    points: Floats,
    reaches: Floats,
    walk: Walk,
    found: Nearest,
) -> None:
    for row in range(len(points)):
        point, reach = points[row], reaches[row]
        # Each lane keeps its own best and rival, and the lanes are compared at the end.
        best = rival = splat(reach)
        best_label = best_vector = splat(-1)
        bound = reach
        for k in range(find_leaves(tree, point, reach, 0.0, walk)[0]):
            if walk.gaps[k] > bound:
                continue
            leaf = walk.leaves[k]
            distances = _leaf_distances(tree, leaf, point, walk)
            own_labels = load_leaf(labels, leaf * LEAF)
            for part in range(4):
                label = own_labels[part]
                u = select(label >= 0, distances[part], reach)
                rival = select(label == best_label, rival, minimum(rival, maximum(u, best)))
                closer = u < best
                best_label = select(closer, label, best_label)
                best_vector = select(closer, 4 * leaf + part, best_vector)
                best = minimum(u, best)
            bound = least(rival)

        distance = least(best)
        lane = least(select(best == distance, lane_numbers(), LANES))
        winner = lane_numbers() == lane
        label, vector = (
            least(select(winner, best_label, np.inf)),
            least(select(winner, best_vector, np.inf)),
        )
        found.samples[row] = tree.order[int(vector) * LANES + int(lane)] if vector >= 0 else -1
        found.distances[row] = distance
        found.rival_distances[row] = least(select(best_label == label, rival, best))


@jit(inline=True)
def _leaf_distances(
    tree: Tree, leaf: int, point: Floats, walk: Walk
) -> tuple[Vector, Vector, Vector, Vector]:
    if tree.radii[leaf] <= _WIDE:
        return leaf_distances(tree, leaf, point, walk)
    for i in leaf_rows(tree, leaf):
        walk.lanes[i - leaf * LEAF] = squared_distance(tree.points[tree.order[i]], point)
    return load_leaf(walk.lanes, 0)
