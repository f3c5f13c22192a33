"""Summing by matrix products, for many dimensions.

Samples are grouped around pivots into blocks, and a window skips the blocks that the triangle
inequality puts out of its reach. `Blocks` uses only the array API, so it runs wherever its arrays
lie.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from array_api_compat import array_namespace, device

from modeseek.core.arrays import Floats
from modeseek.core.density import Density, Shifts
from modeseek.core.kernels import FLAT, GAUSSIAN, window
from modeseek.core.walk import TIE
from modeseek.runtime.blas import serial_blas
from modeseek.runtime.pool import Pool

Array: TypeAlias = Any

_SAMPLES_PER_BLOCK = 1024
_MOST_PIVOTS = 256
# Products lose the square of a block's radius in precision, so wider ones stay in float64.
_SINGLE_PRECISION_RADIUS = 6.0
# Past this even float64 cannot tell a rim from a centre, and the block is cut in two.
_DOUBLE_PRECISION_RADIUS = 1e4


class _Block(NamedTuple):
    origin: Array
    radius: float
    terms: Array  # For each sample: its offset from the origin, 1, and the offset's square.
    weights: Array


class Sums(NamedTuple):
    """Sums of weight times window: of the offset from each position, of 1, and of its square."""

    offsets: Array
    masses: Array
    moments: Array


class Blocks:
    """Weighted points, measured in bandwidths, ready to be summed over."""

    def __init__(self, points: Array, weights: Array, *, double: bool, pool: Pool) -> None:
        self._xp = xp = array_namespace(points)
        groups = _group_around_pivots(points, pool)

        def make_blocks(start: int, _: int) -> list[_Block]:
            return list(self._cut(points, weights, groups[start], double))

        self._blocks = [block for made in pool.map(make_blocks, len(groups), 1) for block in made]
        self._origins = xp.stack([block.origin for block in self._blocks])
        radii = [block.radius for block in self._blocks]
        self._radii = xp.asarray(radii, dtype=xp.float64, device=device(points))

    def _cut(self, points: Array, weights: Array, rows: Array, double: bool) -> Iterator[_Block]:
        xp = self._xp
        offsets = xp.astype(xp.take(points, rows, axis=0), xp.float64, copy=False)
        origin = xp.mean(offsets, axis=0)
        offsets -= origin
        squares = xp.vecdot(offsets, offsets)
        radius = math.sqrt(float(xp.max(squares)))
        if radius > _DOUBLE_PRECISION_RADIUS:
            rows = xp.take(rows, xp.argsort(offsets @ offsets[int(xp.argmax(squares)), :]))
            for half in (rows[: rows.shape[0] // 2], rows[rows.shape[0] // 2 :]):
                yield from self._cut(points, weights, half, double)
            return
        dtype = xp.float64 if double or radius > _SINGLE_PRECISION_RADIUS else xp.float32
        terms = self._join(offsets, xp.ones_like(squares), squares, dtype)
        yield _Block(origin, radius, terms, xp.astype(xp.take(weights, rows), dtype))

    def _join(self, columns: Array, second_last: Array, last: Array, dtype: Any) -> Array:
        parts = (columns, second_last[:, None], last[:, None])
        return self._xp.concat([self._xp.astype(part, dtype, copy=False) for part in parts], axis=1)

    def sum(self, kernel: int, positions: Array, floors: Array, reach: float) -> Sums:
        """Sum the windows at float64 positions, taking a floor off each squared distance."""
        xp = self._xp
        limits = self._radii + xp.sqrt(reach + floors + TIE)[:, None]
        reached = _least_squared_distances(positions, self._origins) <= limits * limits
        sums = Sums(xp.zeros_like(positions), xp.zeros_like(floors), xp.zeros_like(floors))
        for index in map(int, xp.nonzero(xp.any(reached, axis=0))[0]):
            block, rows = self._blocks[index], reached[:, index]
            offsets = positions[rows] - block.origin
            squares, ones = xp.vecdot(offsets, offsets), xp.ones_like(floors[rows])
            dtype = block.terms.dtype
            # Taking off the rounding error keeps samples that are exactly on the rim inside.
            slack = 4 * float(xp.finfo(dtype).eps) * (squares + block.radius**2) + TIE
            lowered = squares - (slack if kernel == FLAT else floors[rows])
            u = self._join(-2 * offsets, lowered, ones, dtype) @ block.terms.T
            if kernel == GAUSSIAN:  # Denormal numbers are slow.
                u = xp.clip(u, -50.0, 100.0 if dtype == xp.float32 else 1400.0)
            totals = xp.astype((window(kernel, u) * block.weights) @ block.terms, xp.float64)
            firsts, masses, seconds = totals[:, :-2], totals[:, -2], totals[:, -1]
            sums.offsets[rows] += firsts - masses[:, None] * offsets
            sums.masses[rows] += masses
            sums.moments[rows] += seconds - 2 * xp.vecdot(firsts, offsets) + masses * squares
        return sums


def _least_squared_distances(points: Array, centers: Array) -> Array:
    """Return all squared distances, less the most that rounding can have added."""
    xp = array_namespace(points)
    points, centers = points - centers[0, :], centers - centers[0, :]
    squares = xp.vecdot(points, points)[:, None] + xp.vecdot(centers, centers)
    return squares * (1 - 1e-13) - 2 * (points @ centers.T)


def _group_around_pivots(points: Array, pool: Pool) -> list[Array]:
    """Split the rows into runs of limited length that share their nearest pivot."""
    xp, n_points = array_namespace(points), points.shape[0]
    n_pivots = min(-(-n_points // _SAMPLES_PER_BLOCK), _MOST_PIVOTS)
    picks = np.random.default_rng(0).choice(n_points, n_pivots, replace=False)
    pivots = xp.take(points, xp.asarray(picks, device=device(points)), axis=0)
    middle = xp.mean(pivots, axis=0)
    pivots = pivots - middle
    bias = xp.vecdot(pivots, pivots) / 2 + pivots @ middle

    def assign(start: int, stop: int) -> Array:
        return xp.argmax(points[start:stop, :] @ pivots.T - bias, axis=1)

    owners = xp.concat(pool.map(assign, n_points, 4 * _SAMPLES_PER_BLOCK))
    order, groups, start = xp.argsort(owners), [], 0
    for size in map(int, xp.unique_counts(xp.take(owners, order)).counts):
        cuts = np.linspace(start, start + size, -(-size // (2 * _SAMPLES_PER_BLOCK)) + 1, dtype=int)
        groups += [order[int(a) : int(b)] for a, b in itertools.pairwise(cuts)]
        start += size
    return groups


class BlockedDensity(Density):
    """`Blocks` of NumPy arrays, shared among our threads."""

    positions_per_chunk = 384

    def _prepare(self, pool: Pool) -> None:
        double = self.exact or self.lightest < 1e-12
        with serial_blas():
            self._blocks = Blocks(self.samples.points, self.pulls, double=double, pool=pool)

    def _sum(self, positions: Floats, floors: Floats, precise: bool, shifts: Shifts) -> None:
        with serial_blas():
            offsets, masses, moments = self._blocks.sum(self.kernel, positions, floors, self.reach)
        held = masses > 0
        divisors = np.where(held, masses, 1)
        heights = masses if self.kernel == GAUSSIAN else masses - moments
        shifts.means[:] = positions + offsets / divisors[:, None]
        shifts.log_heights[:] = np.where(held, np.log(heights.clip(1e-300)), -np.inf)
        shifts.masses[:], shifts.spreads[:] = masses, moments / divisors
