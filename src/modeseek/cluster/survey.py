"""Stage 2: learn where every point's climb ends, while making few of the climbs.

Points are drawn in rounds of growing size and climbed; they become landmarks. Another point takes
its nearest landmark's end if that landmark is close, and nearer by a clear margin than any landmark
of another mode. Each round's draw also audits the rule: the margin asked is one at which the
earlier landmarks would have got that draw right. So climbs go where they are needed, to the borders
of basins and to sparse places, and a group with no landmark in reach is always climbed itself.
Where an audit finds the borders clean, a climb also stops once it is plainly bound for a known
mode.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from modeseek.cluster.modes import merge_ends
from modeseek.cluster.poll import RIVAL_RANGE, Poll
from modeseek.core.arrays import Flags, Floats, Indices
from modeseek.core.cells import Cells
from modeseek.core.climb import Climber, Guide
from modeseek.core.kernels import GAUSSIAN, spread
from modeseek.core.rivals import nearest_within
from modeseek.core.tree import build_tree
from modeseek.runtime.pool import Pool

_FIRST_DRAW, _LARGEST_DRAW = 256, 1 << 18
# Climbing from every point is quicker than a survey, while points times sample values are so few.
_CLIMB_ALL_WORK = 1 << 26
# The share of all weight that one round may expect to mislabel.
_ERROR_BUDGET = 4e-4
_LEAST_MARGIN = 1.9
# No draw tests the rule on new points, or on a climb under way, so those need a wide margin.
UNAUDITED_MARGIN = 3.0
# A draw too small to measure that budget has not seen the worst, so more is asked than it shows.
_CAUTION = 1.5
# Polling all the points is not worth it for a rule that would settle less than this share.
_WORTH_POLLING = 0.1
_FEW_SAMPLES, _MANY_SAMPLES = 16, 256
_FEWEST_TO_SORT = 1 << 15

Sorter: TypeAlias = Callable[[Floats], Indices]
"""Tells which cluster each of some modes will join, so that only those borders need be traced."""


class Landmarks(NamedTuple):
    """Points that were climbed, and the mode (from 0) that each reached."""

    points: Floats
    modes: Indices
    reach: float


def landmark_reach(kernel: int, n_dims: int, grouped: bool) -> float:
    """Return how far a landmark speaks: never as far as the gap around a separate group."""
    # Neighbours are further apart in more dimensions.
    if grouped:  # Stray modes join a cluster anyway, unless they are eight deviations from all.
        return min(0.7 * n_dims, 7.0) * spread(kernel, n_dims)
    if kernel == GAUSSIAN:
        return min(0.4 + 0.2 * n_dims, 3.0)
    return min(0.2 + 0.1 * n_dims, 1.0) * (1.0 - 0.075 * (kernel - 1))


class Survey:
    """The climbs made so far. Landmark k is the start of the climber's k-th climb."""

    def __init__(
        self, climber: Climber, total_weight: float, sorter: Sorter | None, pool: Pool
    ) -> None:
        self._sorter = sorter
        self.climber, self._total_weight, self._pool = climber, total_weight, pool
        density = climber.slope.density
        n_dims = density.samples.points.shape[1]
        reach = landmark_reach(density.kernel, n_dims, grouped=sorter is not None)
        self.landmarks = Landmarks(np.empty((0, n_dims)), np.empty(0, np.int64), reach)
        self.margin = _LEAST_MARGIN  # The strictest that any audit asked for.
        self._guide: Guide | None = None

    def climb_all(self, cells: Cells, rows: Indices) -> Indices:
        """Climb from each of these cells, and return the climbs."""
        order = _climbing_order(cells, rows)
        points, climbs = cells.points[rows[order]], np.empty_like(rows)

        def climb(start: int, stop: int) -> None:
            climbs[order[start:stop]] = self.climber.climb(points[start:stop], guide=self._guide)

        batch_size = min(max(len(rows) // 64, 1 << 14), _LARGEST_DRAW)
        Pool(report=self._pool.report).map(climb, len(rows), batch_size, "Climbing")
        every_start = np.concatenate([self.landmarks.points, points])
        self.landmarks = self.landmarks._replace(points=every_start)
        return climbs

    def explore(self, cells: Cells) -> Indices:
        """Return, for each cell, a climb that ends where its own would."""
        n_cells = len(cells.keys)
        climbs, waiting = np.empty(n_cells, np.int64), np.arange(n_cells)
        turns = None
        size = max(_FIRST_DRAW, len(self.landmarks.points) // 4)
        few = _CLIMB_ALL_WORK // self.climber.slope.density.samples.points.size
        while len(waiting) > max(1.5 * size, few):
            self._pool.report("Climbing", 1 - len(waiting) / n_cells)
            turns = _draw_turns(cells) if turns is None else turns
            drawn = np.zeros(len(waiting), np.bool_)
            drawn[np.argpartition(turns[waiting], size)[:size]] = True
            rows, waiting = waiting[drawn], waiting[~drawn]
            rows = rows[_climbing_order(cells, rows)]
            share = cells.weights[waiting].sum() / self._total_weight
            climbs[rows], margin = self._climb_and_audit(cells.points[rows], _ERROR_BUDGET / share)
            if self._are_lonely(climbs[rows]):
                break
            if margin < np.inf:
                nearest, margins = self._poll(self.landmarks).take(
                    cells.points, waiting, self._pool
                )
                sure = margins > margin
                climbs[waiting[sure]], waiting = nearest[sure], waiting[~sure]
                self.margin = max(self.margin, margin)
                self._guide = self._new_guide() if margin == _LEAST_MARGIN else None
            size = min(2 * size, _LARGEST_DRAW)
        if len(waiting):
            climbs[waiting] = self.climb_all(cells, waiting)
        return climbs

    def on_borders(self, distance: float) -> Flags:
        """Tell which landmarks have one of another mode within this distance."""
        points, modes = self.landmarks.points, self._modes()
        found = nearest_within(build_tree(points), modes, points, distance**2, self._pool)
        return found.rival_distances < distance**2 * (1 - 1e-6)

    def _climb_and_audit(self, points: Floats, error_rate: float) -> tuple[Indices, float]:
        """Add landmarks. Return their climbs, and the margin that errs on them at this rate."""
        earlier = self.landmarks
        climbs = self.climber.climb(points, guide=self._guide)
        modes = self._modes()
        self.landmarks = Landmarks(np.concatenate([earlier.points, points]), modes, earlier.reach)
        if len(earlier.points) == 0:
            return climbs, np.inf
        earlier = earlier._replace(modes=modes[: len(earlier.points)])
        nearest, margins = self._poll(earlier).take(points, np.arange(len(points)), self._pool)
        errors = np.sort(margins[modes[nearest] != modes[climbs]])[::-1]
        n_allowed = int(min(error_rate, 0.02) * len(points))
        worst = errors[n_allowed] if n_allowed < len(errors) else 0.0
        margin = max(_LEAST_MARGIN, worst if n_allowed else _CAUTION * worst)
        return climbs, margin if np.mean(margins > margin) >= _WORTH_POLLING else np.inf

    def _are_lonely(self, climbs: Indices) -> bool:
        """Tell whether nearly all these ended among too few samples for polling to pay."""
        crowded = self._samples_at_ends()[climbs] > _FEW_SAMPLES
        return bool(len(climbs) > _FIRST_DRAW and crowded.mean() < 0.01)

    def _new_guide(self) -> Guide:
        """Let a climb follow a landmark that can speak for it, if that one's end is near and full.

        Further out, and above all in a sparse tail, it might yet rest on a small mode of its own.
        """
        ends, pool = self.climber.ends, self._pool
        points, modes, reach = self.landmarks
        tops, _ = merge_ends(ends, self.climber.slope.density, pool)
        known = np.r_[np.arange(len(points)), tops]
        poll = self._poll(Landmarks(np.r_[points, ends.positions[tops]], modes[known], reach))
        goals, full = ends.positions[ends.leaders], self._samples_at_ends() > _MANY_SAMPLES
        margin = max(self.margin, UNAUDITED_MARGIN)

        def guide(climbs: Indices, positions: Floats) -> Flags:
            nearest, margins = poll.take(positions, climbs, pool)
            leaders = known[nearest]
            near = np.linalg.norm(positions[climbs] - goals[leaders], axis=1) < RIVAL_RANGE * reach
            sure = (margins > margin) & near & full[leaders]
            self.climber.ends.leaders[climbs[sure]] = leaders[sure]
            return sure

        return guide

    def _poll(self, landmarks: Landmarks) -> Poll:
        return Poll(*landmarks, self.climber.slope.density)

    def _samples_at_ends(self) -> Floats:
        """Return the most samples that can be in the last window of each climb."""
        ends = self.climber.ends
        return ends.masses[ends.leaders] / self.climber.slope.density.lightest

    def _modes(self) -> Indices:
        ends = self.climber.ends
        survivors, modes = merge_ends(ends, self.climber.slope.density, self._pool)
        return self._sorter(ends.positions[survivors])[modes] if self._sorter else modes


def _climbing_order(cells: Cells, rows: Indices) -> Indices:
    """Order rows by their keys, not as they came; and many by place, which spares the cache."""
    order = np.argsort(cells.keys[rows])
    if len(cells.keys) > _FEWEST_TO_SORT:
        return order[build_tree(cells.points[rows[order]]).order]
    return order


def _draw_turns(cells: Cells) -> Floats:
    """Order cells at random, heavy ones sooner, by their keys so that row order plays no part."""
    # In place, as fresh memory costs more than the arithmetic.
    turns = (cells.keys >> np.uint64(11) & np.uint64((1 << 52) - 1)) + 0.5
    np.log(np.divide(1 << 52, turns, out=turns), out=turns)
    return np.divide(turns, cells.weights, out=turns)
