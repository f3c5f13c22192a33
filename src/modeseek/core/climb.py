"""Climbing a density from many starts at once.

All climbs take a step together. One that enters a small cell that another has passed through would
only retrace it, so it stops there and shares the other's end.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from modeseek.core.arrays import Flags, Floats, Indices
from modeseek.core.cells import Keys, KeyTable, cell_key, find_slot
from modeseek.core.density import Density, Shifts
from modeseek.core.kernels import FLAT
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
    def blank(cls, first: int, n: int, n_dims: int) -> "Ends":
        """Return room for `n` climbs, numbered from `first`."""
        numbers, steps = np.arange(first, first + n), np.zeros(n, np.int64)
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
            # Samples that balance about the centre point nowhere.
            shifts.means[:] = np.where(lengths > 1e-6, shifts.means / lengths.clip(1e-6), positions)
        return shifts


class Climber:
    """Climbs from batches of starts, and remembers them all so that later ones can follow.

    `trail_side` is the side of the cells in which climbs meet; with 0 each goes alone.
    """

    def __init__(self, slope: Slope, trail_side: float, pool: Pool) -> None:
        self.slope, self._pool = slope, pool
        self._cells_per_unit = 1 / trail_side if trail_side else 0.0
        self._trail, self._trail_length = KeyTable(), 0
        self.ends = Ends.blank(0, 0, slope.density.samples.points.shape[1])

    def climb(
        self, starts: Floats, watch: Callable[[Indices, Floats], None] | None = None
    ) -> Indices:
        """Climb from each start, and return the numbers of these climbs in `ends`.

        After each step, `watch` is told which of the starts took it, and where to.
        """
        first = len(self.ends.leaders)
        added = Ends.blank(first, *starts.shape)
        self.ends = (
            Ends._make(map(np.concatenate, zip(self.ends, added, strict=True))) if first else added
        )
        slope, trail = self.slope, self._trail
        if self._trail_length > _LONGEST_TRAIL:
            trail, self._trail_length = KeyTable(), 0
            self._trail = trail
        memory = None
        active, positions, step = np.arange(len(starts)), starts.copy(), 0

        while len(active):
            step += 1
            shifts = slope.step(positions, self._pool)
            targets = shifts.means
            if step > slope.plain_steps and slope.density.kernel != FLAT:
                memory = memory or new_memory(starts)
                targets = np.empty_like(positions)
                leap(memory, active, positions, shifts, targets)
            if watch:
                watch(active.copy(), targets)
            if self._cells_per_unit:
                trail.reserve(self._trail_length + len(active))
            moves = _Moves(first, step, active, positions, targets, shifts)
            n_active = _advance(
                moves, slope.stopping, self._cells_per_unit, trail.keys, trail.values, self.ends
            )
            active, positions = active[:n_active], positions[:n_active]
            self._trail_length += n_active

        _point_at_leaders(self.ends.leaders, self.ends.steps)
        return np.arange(first, first + len(starts))


def climb_alone(slope: Slope, starts: Floats, pool: Pool) -> Ends:
    """Climb from each start, so that its end owes nothing to the others."""
    climber = Climber(slope, 0.0, pool)
    climber.climb(starts)
    return climber.ends


class _Moves(NamedTuple):
    first: int
    step: int
    active: Indices
    positions: Floats
    targets: Floats
    shifts: Shifts


@jit
def _advance(
    moves: _Moves,
    stopping: Stopping,
    cells_per_unit: float,
    trail: Keys,
    visits: Indices,
    ends: Ends,
) -> int:
    """End, join or move each climb. Those that go on are packed to the front, and counted."""
    first, step, active, positions, targets, shifts = moves
    n_active = 0
    for row in range(len(active)):
        climb = first + active[row]
        resting = at_rest(stopping, squared_distance(shifts.means[row], positions[row]))
        if resting or step >= stopping.max_iter:
            for axis in range(positions.shape[1]):
                ends.positions[climb, axis] = shifts.means[row, axis]
                ends.last_windows[climb, axis] = positions[row, axis]
            ends.log_heights[climb], ends.masses[climb] = (
                shifts.log_heights[row],
                shifts.masses[row],
            )
            ends.spreads[climb], ends.converged[climb] = shifts.spreads[row], resting
            ends.steps[climb] = step
            continue
        if cells_per_unit:
            key = cell_key(targets[row], cells_per_unit)
            slot = find_slot(trail, key)
            if trail[slot] == 0:
                trail[slot], visits[slot] = key, climb << _STEP_BITS | step % (1 << _STEP_BITS)
            leader, lag = _find_leader(ends.leaders, ends.steps, visits[slot] >> _STEP_BITS)
            if leader != climb:
                ends.leaders[climb] = leader
                ends.steps[climb] = lag + step - visits[slot] % (1 << _STEP_BITS)
                continue
        active[n_active] = active[row]
        for axis in range(positions.shape[1]):
            positions[n_active, axis] = targets[row, axis]
        n_active += 1
    return n_active


@jit(inline=True)
def _find_leader(leaders: Indices, steps: Indices, climb: int) -> tuple[int, int]:
    lag = 0
    while leaders[climb] != climb:
        climb, lag = leaders[climb], lag + steps[climb]
    return climb, lag


@jit
def _point_at_leaders(leaders: Indices, steps: Indices) -> None:
    for climb in range(len(leaders)):
        if leaders[climb] != climb:
            leaders[climb], steps[climb] = _find_leader(leaders, steps, climb)
