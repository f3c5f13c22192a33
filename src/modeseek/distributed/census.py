"""The first pass over partitioned points: how many there are, where they lie, and a sample."""

import functools
from typing import NamedTuple

import numpy as np

from modeseek.cluster.draw import Draw
from modeseek.core.arrays import Floats
from modeseek.core.geometry import Frame, bounds, embed
from modeseek.distributed.partitions import Batch, Partitions
from modeseek.runtime.pool import Pool


class Census(NamedTuple):
    """All but `n_rows` tell of the points that have weight, embedded."""

    n_rows: int
    n_points: int
    weight: float
    corners: Floats  # The lowest and the highest; or none, if there are no points.
    draw: Draw


def take_census(partitions: Partitions, metric: str, sample_size: int) -> Census | None:
    """Read every row once."""
    count = functools.partial(_count, metric, sample_size)
    return partitions.reduce(count, functools.partial(_join, sample_size))


def collect(partitions: Partitions) -> tuple[Floats, Floats]:
    """Bring all the points and their weights here."""
    rows = partitions.reduce(_keep, concatenate)
    assert rows is not None
    return rows


def concatenate(parts: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """Join pairs of points and weights."""
    points, weights = zip(*parts, strict=True)
    return np.concatenate(points), np.concatenate(weights)


def samples_of(batch: Batch, frame: Frame) -> tuple[Floats, Floats]:
    """Return the points that have weight, measured in bandwidths, and their weights."""
    points, weights = _present(batch, frame.metric)
    return frame.to_engine(points, Pool()), weights


def _present(batch: Batch, metric: str) -> tuple[Floats, Floats]:
    present = slice(None) if batch.weights.all() else batch.weights > 0
    return embed(batch.points[present], metric), batch.weights[present]


def _keep(batch: Batch) -> tuple[Floats, Floats]:
    return batch.points, batch.weights


def _count(metric: str, size: int, batch: Batch) -> Census:
    points, weights = _present(batch, metric)
    corners = np.array(bounds(points, Pool())) if len(points) else points
    draw = Draw.of(points, weights, size, batch.place)
    return Census(len(batch.points), len(points), weights.sum(), corners, draw)


def _join(size: int, parts: list[Census]) -> Census:
    n_rows, n_points, weights, boxes, draws = zip(*parts, strict=True)
    corners = np.concatenate(boxes)
    corners = np.array(bounds(corners, Pool())) if len(corners) else corners
    return Census(sum(n_rows), sum(n_points), sum(weights), corners, Draw.join(draws, size))
