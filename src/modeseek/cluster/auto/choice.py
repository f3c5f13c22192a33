"""The automatic choice of a bandwidth."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from modeseek.bandwidth.rules import RULES
from modeseek.bandwidth.tally import Floats, Indices
from modeseek.runtime.pool import Pool


@dataclass(frozen=True)
class Choice:
    """A Gaussian bandwidth per axis, and a way to sort its modes into clusters."""

    bandwidth: Floats

    def group(self, centers: Floats, labels: NDArray[np.integer]) -> Indices:
        """Return each mode's cluster, given the modes and the one that each point climbs to."""
        return np.arange(len(centers))


def choose(points: Floats, weights: Floats, *, isotropic: bool, pool: Pool) -> Choice:
    """Choose a bandwidth for points with positive weights."""
    return Choice(RULES["plugin"](points, weights, isotropic=isotropic, pool=pool))
