"""Gathering points by the cell of a lattice that they fall in.

Cells are known by a 64-bit hash of their position, so the lattice has no bounds and costs nothing
where it is empty.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from modeseek.core.arrays import Floats, Indices
from modeseek.runtime.jit import jit
from modeseek.runtime.pool import Pool

Keys: TypeAlias = NDArray[np.uint64]

_ROWS_PER_CHUNK = 1 << 18
_MOST_CHUNKS = 16
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Cells(NamedTuple):
    """The occupied cells, in order of first appearance."""

    points: Floats  # Centroids.
    weights: Floats
    keys: Keys
    of_row: Indices  # The cell of each of the original points.


@jit(inline=True)
def cell_key(point: Floats, cells_per_unit: float) -> np.uint64:
    """Hash a point's cell, or its very coordinates if `cells_per_unit` is infinite. Never 0."""
    key = _MIXER
    for axis in range(len(point)):
        place = point[axis] if cells_per_unit == np.inf else np.rint(point[axis] * cells_per_unit)
        word = np.float64(place).view(np.uint64) if place != 0 else np.uint64(0)  # Also for -0.
        key = (key ^ word ^ (word >> np.uint64(32))) * _MIXER
        key = (key ^ (key >> np.uint64(29))) * _MIXER
    return key ^ (key >> np.uint64(32)) | np.uint64(1 << 63)


@jit(inline=True)
def find_slot(table: Keys, key: np.uint64) -> np.uint64:
    """Return where a key is or belongs, in a table whose size is a power of two; 0 is vacant."""
    last = np.uint64(len(table) - 1)
    slot = key & last
    while table[slot] != key and table[slot] != 0:
        slot = (slot + np.uint64(1)) & last
    return slot


class KeyTable:
    """A hash table from keys to numbers, for kernels to fill through `find_slot`."""

    def __init__(self) -> None:
        self.keys: Keys = np.zeros(1, np.uint64)
        self.values: Indices = np.zeros(1, np.int64)

    def reserve(self, n_keys: int) -> None:
        """Make room for this many keys in all."""
        if 2 * n_keys > len(self.keys):
            size = 1 << (3 * n_keys).bit_length()
            keys, values = np.zeros(size, np.uint64), np.empty(size, np.int64)
            _rehash(self.keys, self.values, keys, values)
            self.keys, self.values = keys, values


@jit
def _rehash(old_keys: Keys, old_values: Indices, keys: Keys, values: Indices) -> None:
    for i in range(len(old_keys)):
        if old_keys[i]:
            slot = find_slot(keys, old_keys[i])
            keys[slot], values[slot] = old_keys[i], old_values[i]


def cell_keys(points: Floats, side: float, pool: Pool | None = None) -> Keys:
    """Return each point's key on a lattice of this side; with 0, only equal points share one."""
    keys = np.empty(len(points), np.uint64)

    def fill(start: int, stop: int) -> None:
        _fill_keys(points[start:stop], 1 / side if side else np.inf, keys[start:stop])

    (pool or Pool()).map(fill, len(points), _ROWS_PER_CHUNK // points.shape[1] + 1)
    return keys


@jit
def _fill_keys(points: Floats, cells_per_unit: float, keys: Keys) -> None:
    for row in range(len(points)):
        keys[row] = cell_key(points[row], cells_per_unit)


def gather(points: Floats, weights: Floats, side: float, pool: Pool) -> Cells:
    """Replace the points in each cell by their centroid. With side 0, only join equal points."""
    n_points = len(points)
    of_row = np.empty(n_points, np.int64)
    # Only a lattice shrinks chunks of many points enough to repay a second pass over their cells.
    if not side or n_points <= _ROWS_PER_CHUNK:
        return _gather_by_key(points, weights, cell_keys(points, side, pool), of_row)
    chunk_size = max(_ROWS_PER_CHUNK, -(-n_points // _MOST_CHUNKS))

    def gather_chunk(start: int, stop: int) -> Cells:
        rows = slice(start, stop)
        return _gather_by_key(
            points[rows], weights[rows], cell_keys(points[rows], side), of_row[rows]
        )

    parts = pool.map(gather_chunk, n_points, chunk_size)
    firsts = np.cumsum([0, *(len(part.keys) for part in parts)])
    centroids, masses, keys = map(np.concatenate, zip(*(part[:3] for part in parts), strict=True))
    del parts
    cells = _gather_by_key(centroids, masses, keys, np.empty(len(keys), np.int64))

    def renumber(start: int, stop: int) -> None:
        of_row[start:stop] = cells.of_row[firsts[start // chunk_size] :].take(of_row[start:stop])

    pool.map(renumber, n_points, chunk_size)
    return cells._replace(of_row=of_row)


def _gather_by_key(points: Floats, weights: Floats, keys: Keys, of_row: Indices) -> Cells:
    table, firsts = KeyTable(), np.empty(len(keys), np.int64)
    row = n_cells = 0
    while row < len(keys):
        # Growing as needed keeps the table in the cache when cells are few.
        table.reserve(min(2 * n_cells + 4096, n_cells + len(keys) - row))
        row, n_cells = _number_keys(keys, table.keys, table.values, of_row, firsts, row, n_cells)
    if n_cells == len(keys):
        return Cells(points, weights, keys, of_row)
    firsts = firsts[:n_cells]
    cells = Cells(points.take(firsts, axis=0), np.zeros(n_cells), keys[firsts], of_row)
    _average(points, weights, cells)
    return cells


@jit
def _number_keys(
    keys: Keys,
    table: Keys,
    numbers: Indices,
    of_row: Indices,
    firsts: Indices,
    row: int,
    n_cells: int,
) -> tuple[int, int]:
    """Number the cells from `row` on, until the table is half full."""
    while row < len(keys) and 2 * n_cells < len(table):
        slot = find_slot(table, keys[row])
        if table[slot] == 0:
            table[slot], numbers[slot], firsts[n_cells] = keys[row], n_cells, row
            n_cells += 1
        of_row[row] = numbers[slot]
        row += 1
    return row, n_cells


@jit
def _average(points: Floats, weights: Floats, cells: Cells) -> None:
    # A running mean leaves the centroid of equal points exactly on them.
    centroids, masses, _, of_row = cells
    for row in range(len(points)):
        cell = np.uint64(of_row[row])
        masses[cell] += weights[row]
        share = weights[row] / masses[cell]
        for axis in range(points.shape[1]):
            centroids[cell, axis] += share * (points[row, axis] - centroids[cell, axis])
