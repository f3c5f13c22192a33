"""Stage 4: decide which modes make clusters, and number those."""

from typing import NamedTuple

import numpy as np

from modeseek.cluster.basins import Basins
from modeseek.core.arrays import Floats, Indices
from modeseek.core.device import nearest_point
from modeseek.runtime.pool import Pool


class SizeRule(NamedTuple):
    """Clusters lighter than `minimum` become noise, or `join` a neighbour."""

    minimum: float = 0.0
    join: bool = False


class Clusters(NamedTuple):
    """Clusters, in the order of their densest modes."""

    of_mode: Indices  # -1 for noise.
    heads: Indices  # Each cluster's own densest mode.
    weights: Floats


def label_modes(basins: Basins, families: Indices, rule: SizeRule, pool: Pool) -> Clusters:
    """Make clusters of the modes that share a number in `families`, where -1 is noise."""
    n_modes = len(families)
    mode_weights = np.bincount(basins.group_modes, basins.group_weights, n_modes)
    ids, firsts, inverse = np.unique(families, return_index=True, return_inverse=True)
    heavy = np.bincount(inverse, mode_weights) >= rule.minimum * (1 - 1e-12)
    heads = np.sort(firsts[heavy & (ids >= 0)])
    numbers = np.full(n_modes, -1)
    numbers[heads] = np.arange(len(heads))
    head_of_mode = firsts[inverse]

    if rule.join and 0 < len(heads) < len(firsts):
        # The cluster with the nearest member need not have the nearest mode.
        strays = firsts[numbers[firsts] < 0]
        members = np.flatnonzero(numbers[head_of_mode[basins.group_modes]] >= 0)
        if len(members):
            points = basins.group_points.take(members, axis=0)
            nearest = members[nearest_point(points, basins.peaks.positions[strays], pool)]
            numbers[strays] = numbers[head_of_mode[basins.group_modes[nearest]]]

    of_mode = numbers[head_of_mode]
    weights = np.bincount(of_mode + 1, mode_weights, len(heads) + 1)[1:]
    return Clusters(of_mode, heads, weights.astype(np.float64))
