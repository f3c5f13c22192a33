"""Summarising points of a few dimensions by the centroids of a lattice's cells.

Every point counts. When the cells grow too many, the light ones are made larger, up to a side at
which no two separate groups can share one.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from modeseek.cluster.model import Model
from modeseek.core.arrays import Floats, Indices
from modeseek.core.cells import gather
from modeseek.core.geometry import Frame, embed
from modeseek.core.kernels import GAUSSIAN
from modeseek.core.keys import Keys
from modeseek.core.rivals import nearest_within
from modeseek.core.tree import Tree, build_tree
from modeseek.distributed.census import concatenate, samples_of
from modeseek.distributed.partitions import Batch, Partitions
from modeseek.runtime.pool import Pool

MOST_DIMS = 4
MOST_CELLS = 1 << 21


class CrowdedError(Exception):
    """Even the largest cells are too many."""


def _sides(kernel: int, n_dims: int) -> list[float]:
    """Return the sides that cells may have, in bandwidths, finest first."""
    # A Gaussian is smooth enough for cells as wide as itself, and a window with a rim is not.
    largest = 1.0 if kernel == GAUSSIAN else 1 / 4
    return [largest / 2**k for k in reversed(range({1: 8, 2: 4, 3: 3, 4: 2}[n_dims]))]


def summarize(partitions: Partitions, frame: Frame, kernel: int) -> tuple[Floats, Floats]:
    """Return the cells' centroids, in bandwidths, and their weights."""
    join = functools.partial(_join, _sides(kernel, len(frame.units)), MOST_CELLS)
    cells = partitions.reduce(functools.partial(_reduce, frame, join), join)
    assert cells is not None
    return cells


def _reduce(frame: Frame, join: Any, batch: Batch) -> tuple[Floats, Floats] | None:
    points, weights = samples_of(batch, frame)
    return join([(points, weights)]) if len(points) else None


def _join(
    sides: list[float], most: int, parts: list[tuple[Floats, Floats]]
) -> tuple[Floats, Floats]:
    points, weights, *_ = gather(*concatenate(parts), sides[0], Pool())
    if len(points) <= most:
        return points, weights
    order = np.argpartition(weights, -(most // 4))
    light, heavy = (np.sort(rows) for rows in np.split(order, [-(most // 4)]))
    kept, rest = (points[heavy], weights[heavy]), (points[light], weights[light])
    for side in sides[1:]:
        rest = gather(*rest, side, Pool())[:2]
        if len(heavy) + len(rest[0]) <= most:
            return concatenate([kept, rest])
    points, weights, *_ = gather(*concatenate([kept, rest]), sides[-1], Pool())
    if len(points) > most:
        raise CrowdedError
    return points, weights


@dataclass
class Labeller:
    """Gives points the label of the nearest centroid. Far from any border, a table knows it."""

    model: Model
    side: float
    keys: Keys  # Sorted, of the cells of that side which no border comes near.
    labels: Indices

    @classmethod
    def of(cls, model: Model, pool: Pool) -> "Labeller":
        """Prepare to label the points that the model's samples summarise."""
        points, weights, _ = model.samples
        side = _sides(model.settings.kernel, points.shape[1])[-1]
        side /= 2 if model.settings.kernel == GAUSSIAN else 1
        cells, reach = gather(points, weights, side, pool), side**2 * points.shape[1]
        tree = build_tree(points, pool=pool)
        found = nearest_within(tree, model.sample_labels + 1, cells.points, reach, pool)
        inner = np.flatnonzero(found.rival_distances >= reach * (1 - 1e-6))
        inner = inner[np.argsort(cells.keys[inner])]
        labeller = cls(model, side, cells.keys[inner], model.sample_labels[found.samples[inner]])
        labeller._tree = tree
        return labeller

    def __call__(self, points: Floats, pool: Pool) -> Indices:
        model = self.model
        positions = model.frame.to_engine(embed(points, model.frame.metric), pool)
        labels, rows = self._look_up(positions, pool)
        for reach in (self.side / 4, self.side, 4 * self.side):  # Most are found by a short search.
            found = nearest_within(self._tree, self._zeros, positions[rows], reach**2, pool).samples
            labels[rows], rows = model.sample_labels[found], rows[found < 0]
        if len(rows):
            labels[rows] = model.predict(points[rows], pool)
        return labels

    def _look_up(self, positions: Floats, pool: Pool) -> tuple[Indices, Indices]:
        """Label the positions in the table's cells, and return the rows of the others too."""
        if len(self.keys) == 0:
            return np.empty(len(positions), np.int64), np.arange(len(positions))
        cells = gather(positions, np.ones(len(positions)), self.side, pool)
        places = self.keys.searchsorted(cells.keys).clip(max=len(self.keys) - 1)
        missing = self.keys[places] != cells.keys
        return self.labels[places].take(cells.of_row), np.flatnonzero(missing.take(cells.of_row))

    @property
    def _zeros(self) -> Indices:
        return np.zeros(len(self.model.sample_labels), np.int64)

    @functools.cached_property
    def _tree(self) -> Tree:
        return build_tree(self.model.samples.points)

    def __getstate__(self) -> dict[str, Any]:
        # A tree is laid out for this processor's vectors, so each worker builds its own.
        return {name: value for name, value in vars(self).items() if name != "_tree"}
