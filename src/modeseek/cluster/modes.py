"""Stage 3: merge the climbs' ends into modes, and make sure that each is one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from modeseek.core.arrays import Flags, Floats, Indices
from modeseek.core.climb import Ends, Slope, climb_alone
from modeseek.core.density import Density
from modeseek.core.kernels import FLAT
from modeseek.core.merge import MERGE_RADIUS, absorb
from modeseek.runtime.pool import Pool

# A smooth kernel must be pushed off a saddle. A flat one only stalls on a sample that is exactly on
# its rim, and a longer push would cost it true modes.
_SMOOTH_NUDGE, _FLAT_NUDGE = 1e-2, 1e-4
_POLISH = 0.01  # Of the tolerance.
# A window whose mass is this close about its centre holds one place, and that is no saddle.
_LONE_SPREAD = 1e-6


class Peaks(NamedTuple):
    """Modes, densest first."""

    positions: Floats
    log_heights: Floats
    converged: Flags

    def rows(self, rows: np.ndarray) -> "Peaks":
        """Select some of the modes."""
        return Peaks(*(field[rows] for field in self))


def densest_first(positions: Floats, log_heights: Floats) -> Indices:
    """Order points by falling density, and ties by their coordinates."""
    order = np.argsort(positions[:, 0])
    order = order[np.argsort(-log_heights[order], kind="stable")]
    heights, firsts = log_heights[order], positions[order, 0]
    if ((heights[1:] == heights[:-1]) & (firsts[1:] == firsts[:-1])).any():
        # Few points tie on three axes, and sorting on a thousand would be slow.
        return np.lexsort((positions.sum(axis=1), *positions.T[2::-1], -log_heights))
    return order


def merge_ends(ends: Ends, density: Density, pool: Pool) -> tuple[Indices, Indices]:
    """Return the climbs that mark a mode, densest first, and each climb's mode (-1 for none)."""
    leaders = ends.of_leaders()
    survivors, merged = _merge(ends.positions[leaders], ends.log_heights[leaders], density, pool)
    modes = np.full(len(ends.leaders), -1)
    modes[leaders] = merged
    return leaders[survivors], modes[ends.leaders]


def _merge(
    positions: Floats, log_heights: Floats, density: Density, pool: Pool
) -> tuple[Indices, Indices]:
    order = densest_first(positions, log_heights)
    ranked = positions[order]
    owners = absorb(ranked, MERGE_RADIUS * density.widths_near(ranked, pool))
    survives = owners == np.arange(len(owners))
    modes = np.empty_like(order)
    modes[order] = (np.cumsum(survives) - 1)[owners]
    return order[survives], modes


def find_peaks(ends: Ends, slope: Slope, pool: Pool) -> tuple[Peaks, Indices]:
    """Return the modes that the climbs lead to, and each climb's mode; -1 if it found none."""
    survivors, modes = merge_ends(ends, slope.density, pool)
    peaks = Peaks(ends.positions[survivors], ends.log_heights[survivors], ends.converged[survivors])
    doubtful = np.flatnonzero(peaks.converged & (ends.spreads[survivors] > _LONE_SPREAD))
    if len(doubtful):
        settled = _settle(peaks.positions[doubtful], slope, pool)
        peaks.positions[doubtful], peaks.log_heights[doubtful] = settled
    # Rounding lets heights that are equal on paper tie.
    survivors, merged = _merge(peaks.positions, peaks.log_heights.round(9), slope.density, pool)
    return peaks.rows(survivors), np.append(merged, -1)[modes]


def _settle(positions: Floats, slope: Slope, pool: Pool) -> tuple[Floats, Floats]:
    """Climb again from either side, which slides off a saddle and polishes a mode."""
    n_modes, n_dims = positions.shape
    smooth = slope.density.kernel != FLAT
    if not slope.stopping.is_tight:
        tol = max(slope.stopping.tol * _POLISH, 2e-6)
        slope = replace(slope, stopping=slope.stopping._replace(tol=tol), plain_steps=0)
    # A direction in general position: square to no saddle's way out that data would have.
    nudge = np.cos(1 + np.arange(n_dims) ** 2 * 2.4)
    nudge *= (_SMOOTH_NUDGE if smooth else _FLAT_NUDGE) / np.linalg.norm(nudge)
    again = climb_alone(slope, np.concatenate([positions + nudge, positions - nudge]), pool)
    heights = again.log_heights.reshape(2, n_modes)
    best = heights.argmax(axis=0) * n_modes + np.arange(n_modes)
    final = slope.step(again.positions[best], pool, precise=True)
    return final.means, final.log_heights
