"""Climbing a density from many starts at once.

All climbs take a step together. One that enters a small cell that another has passed through would
only retrace it, so it stops there and shares the other's end. A flat window whose steps are short
takes several in each turn.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from modeseek.core.arrays import Flags, Floats, Indices
from modeseek.core.creep import BALANCED, SHORT_STEP, Rules, Walkers, can_creep, creep
from modeseek.core.density import Density, Shifts
from modeseek.core.kernels import FLAT
from modeseek.core.keys import Keys, KeyTable, cell_key, claim_slot
from modeseek.core.quasi_newton import leap, new_memory
from modeseek.core.stopping import Stopping, at_rest
from modeseek.core.walk import squared_distance
from modeseek.runtime.jit import jit
from modeseek.runtime.pool import Pool

# Climbs in a cell this small are at the same place, but for rounding.
COINCIDENT = 2.0**-17
_LONGEST_TRAIL = 1 << 21
# A trail entry packs a climb's number above its count of steps.
_STEP_BITS = 24

Guide: TypeAlias = Callable[[Indices, Floats], Flags]
"""Is shown climbs and where they are, and tells which of them it needs no more of."""


class Ends(NamedTuple):
    """Where each climb ended. All but `leaders` and `steps` mean nothing for one that followed."""

    leaders: Indices  # The climb whose end this one shares; itself if it went all the way.
    steps: Indices  # The steps that it took beyond its leader's count, or its own count.
    positions: Floats
    last_windows: Floats  # Where the final step began, and so where the rest were measured.
    log_heights: Floats
    masses: Floats
    spreads: Floats
    converged: Flags

    @classmethod
    def blank(cls, n: int, n_dims: int) -> "Ends":
        """Return room for `n` climbs that have yet to take a step."""
        numbers, steps = np.arange(n), np.zeros(n, np.int64)
        positions, windows = np.empty((2, n, n_dims))
        heights, masses, spreads = np.empty((3, n))
        return cls(numbers, steps, positions, windows, heights, masses, spreads, np.zeros(n, bool))

    def of_leaders(self) -> Indices:
        """Return the climbs that went all the way and found something."""
        leaders = np.flatnonzero(self.leaders == np.arange(len(self.leaders)))
        return leaders[self.log_heights[leaders] > -np.inf]

    def total_steps(self) -> Indices:
        """Return the steps that each climb would have taken alone."""
        followed = self.leaders != np.arange(len(self.leaders))
        return self.steps + followed * self.steps[self.leaders]


@dataclass(frozen=True)
class Slope:
    """A density, and the rules for climbing it."""

    density: Density
    stopping: Stopping
    sphere_radius: float = 0.0  # If not 0, climbs keep to this sphere about the origin.
    plain_steps: float = math.inf  # After these, a smooth kernel's climbs take quasi-Newton steps.

    def step(self, positions: Floats, pool: Pool, *, precise: bool = False) -> Shifts:
        """Take one plain step from each position."""
        precise = precise or self.stopping.is_tight
        shifts = self.density.shift(positions, pool, precise=precise)
        if self.sphere_radius:
            lengths = np.linalg.norm(shifts.means, axis=1, keepdims=True) / self.sphere_radius
            on_sphere = shifts.means / lengths.clip(BALANCED)
            shifts.means[:] = np.where(lengths > BALANCED, on_sphere, positions)
        return shifts


class Climber:
    """Climbs from batches of starts, and remembers them all so that later ones can follow.

    `trail_side` is the side of the cells in which climbs meet; with 0 each goes alone.
    """

    def __init__(self, slope: Slope, trail_side: float, pool: Pool) -> None:
        self.slope, self._pool = slope, pool
        self._cells_per_unit = 1 / trail_side if trail_side else 0.0
        self._trail, self._trail_length = KeyTable(), 0
        self.ends = self._room = Ends.blank(0, slope.density.samples.points.shape[1])

    def climb(
        self,
        starts: Floats,
        watch: Callable[[Indices, Floats], None] | None = None,
        guide: Guide | None = None,
    ) -> Indices:
        """Climb from each start, and return the numbers of these climbs in `ends`.

        After each step, `watch` is told which of the starts took it, and where to. A `guide` is
        asked at growing intervals, and answers for the ends of the climbs that it stops.
        """
        slope, pool, first = self.slope, self._pool, len(self.ends.leaders)
        ends = self._add(starts)
        walkers = Walkers(ends.positions, ends.steps, np.zeros(len(ends.steps), np.bool_))
        rules = Rules(slope.stopping, slope.sphere_radius, self._cells_per_unit)
        may_creep = can_creep(slope.density) and not (watch or slope.stopping.is_tight)
        active, turn, memory = np.arange(first, first + len(starts)), 0, None
        while len(active):
            stepping, turn = active, turn + 1
            if may_creep:
                stepping = active[~creep(slope.density.tree, rules, walkers, active, pool)]
            positions = ends.positions.take(stepping, axis=0)
            shifts = slope.step(positions, pool)
            targets = shifts.means
            if turn > slope.plain_steps and slope.density.kernel != FLAT:
                memory, targets = memory or new_memory(starts), np.empty_like(positions)
                leap(memory, stepping - first, positions, shifts, targets)
            if watch:
                watch(stepping - first, targets)
            moves = _Moves(active, stepping, positions, targets, shifts, walkers.slow)
            active = active[: self._advance(moves)]
            if guide and turn.bit_count() == 1 and len(active):
                active = active[~guide(active, ends.positions)]

        _point_at_leaders(ends.leaders, ends.steps, first)
        return np.arange(first, first + len(starts))

    def _add(self, starts: Floats) -> Ends:
        if self._trail_length > _LONGEST_TRAIL:
            self._trail, self._trail_length = KeyTable(), 0
        first, stop = len(self.ends.leaders), len(self.ends.leaders) + len(starts)
        if stop > len(self._room.leaders):
            self._room = Ends.blank(max(stop, 2 * first), starts.shape[1])
            for field, old in zip(self._room, self.ends, strict=True):
                field[:first] = old
        self.ends = Ends._make(field[:stop] for field in self._room)
        self.ends.positions[first:] = starts
        return self.ends

    def _advance(self, moves: "_Moves") -> int:
        trail, cells_per_unit = self._trail, self._cells_per_unit
        if cells_per_unit:
            trail.reserve(self._trail_length + len(moves.active))
        n_active = _advance(moves, self.slope.stopping, cells_per_unit, trail.slots, self.ends)
        self._trail_length += n_active
        return n_active


def climb_alone(slope: Slope, starts: Floats, pool: Pool, guide: Guide | None = None) -> Ends:
    """Climb from each start, so that its end owes nothing to the others."""
    climber = Climber(slope, 0.0, pool)
    climber.climb(starts, guide=guide)
    return climber.ends


class _Moves(NamedTuple):
    """One turn. Each active climb has crept, or else is `stepping` and has a row in the rest."""

    active: Indices
    stepping: Indices
    positions: Floats
    targets: Floats
    shifts: Shifts
    slow: Flags


@jit
def _advance(
    moves: _Moves, stopping: Stopping, cells_per_unit: float, trail: Keys, ends: Ends
) -> int:
    """End, join or move each climb. Those that go on are packed to the front, and counted."""
    n_active = row = 0
    for climb in moves.active:
        if row < len(moves.stepping) and moves.stepping[row] == climb:
            row += 1
            if not _take_step(moves, row - 1, stopping, ends):
                continue
        if cells_per_unit:
            key, step = cell_key(ends.positions[climb], cells_per_unit), ends.steps[climb]
            visit = claim_slot(trail, key, climb << _STEP_BITS | step % (1 << _STEP_BITS))
            leader, lag = _find_leader(ends.leaders, ends.steps, visit >> _STEP_BITS)
            if leader != climb:
                ends.leaders[climb] = leader
                ends.steps[climb] = lag + step - visit % (1 << _STEP_BITS)
                continue
        moves.active[n_active] = climb
        n_active += 1
    return n_active


@jit(inline=True)
def _take_step(moves: _Moves, row: int, stopping: Stopping, ends: Ends) -> bool:
    """Move a climb, and tell whether it goes on."""
    climb, shifts = moves.stepping[row], moves.shifts
    stride = squared_distance(shifts.means[row], moves.positions[row])
    ends.steps[climb] += 1
    ends.converged[climb], moves.slow[climb] = at_rest(stopping, stride), stride < SHORT_STEP**2
    if not ends.converged[climb] and ends.steps[climb] < stopping.max_iter:
        for axis in range(ends.positions.shape[1]):
            ends.positions[climb, axis] = moves.targets[row, axis]
        return True
    for axis in range(ends.positions.shape[1]):
        ends.positions[climb, axis] = shifts.means[row, axis]
        ends.last_windows[climb, axis] = moves.positions[row, axis]
    ends.log_heights[climb], ends.masses[climb] = shifts.log_heights[row], shifts.masses[row]
    ends.spreads[climb] = shifts.spreads[row]
    return False


@jit(inline=True)
def _find_leader(leaders: Indices, steps: Indices, climb: int) -> tuple[int, int]:
    lag = 0
    while leaders[climb] != climb:
        climb, lag = leaders[climb], lag + steps[climb]
    return climb, lag


@jit
def _point_at_leaders(leaders: Indices, steps: Indices, first: int) -> None:
    for climb in range(first, len(leaders)):
        if leaders[climb] != climb:
            leaders[climb], steps[climb] = _find_leader(leaders, steps, climb)
