"""Hierarchical mean shift: as the bandwidth grows, each mode climbs on to a coarser one."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from modeseek.cluster.modes import find_peaks
from modeseek.cluster.scale import Scale, scale_by_number
from modeseek.cluster.settings import Settings
from modeseek.cluster.start import start
from modeseek.core.arrays import Floats
from modeseek.core.climb import climb_alone
from modeseek.core.hierarchy import Level
from modeseek.runtime.pool import Pool

_RUNGS_PER_OCTAVE = 4
_RUNGS_BELOW = 3
_EVEN_RUNGS = 28


def ladder(bandwidth: Floats) -> Iterator[Floats]:
    """Yield geometric bandwidths from a little below this one. Late steps widen, for outliers."""
    for rung in itertools.count(-_RUNGS_BELOW):
        octaves = rung / _RUNGS_PER_OCTAVE + max(rung - _EVEN_RUNGS, 0) ** 2 / 16
        yield bandwidth * 2.0**octaves


def grow_levels(
    points: Floats,
    finest: Scale,
    modes: Floats,
    bandwidths: Iterable[Floats],
    settings: Settings,
    pool: Pool,
) -> list[Level]:
    """Follow the finest scale's modes through wider bandwidths, until those end or one is left.

    The points are embedded, and the modes are in the finest scale's engine coordinates.
    """
    levels, scale, n_leaves = [], finest, len(modes)
    weights = finest.samples.weights
    for bandwidth in bandwidths:
        if len(modes) == 1:
            break
        frame = scale.frame
        wider = scale_by_number(points, weights, bandwidth, frame.metric, settings.kernel, pool)
        settings = settings._replace(sphere_radius=wider.frame.sphere_radius)
        cells, _, _, slope = start(wider.samples, settings, pool)
        # Cells that are fine enough for one bandwidth are so for all wider ones.
        points, weights = wider.frame.to_embedded(cells.points), cells.weights
        ends = climb_alone(slope, wider.frame.to_engine(frame.to_embedded(modes), pool), pool)
        peaks, parents = find_peaks(ends, slope, pool)
        levels.append(Level(scale.reported_bandwidth, parents, frame.to_user(modes)))
        scale, modes = wider, peaks.positions
        pool.report("Merging modes", 1 - np.log(len(modes)) / np.log(n_leaves))
    return [*levels, Level(scale.reported_bandwidth, None, scale.frame.to_user(modes))]
