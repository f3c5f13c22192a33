"""Asking landmarks, whose modes are known, about the points near them."""

import functools
from dataclasses import dataclass

import numpy as np

from modeseek.core.arrays import Floats, Indices
from modeseek.core.density import Density
from modeseek.core.device import DevicePoints
from modeseek.core.rivals import nearest_within
from modeseek.core.tree import Tree, build_tree
from modeseek.runtime.pool import Pool

RIVAL_RANGE = 2.0
"""Rivals are sought this many times as far as a landmark may be."""


@dataclass
class Poll:
    """Indexes the landmarks once, and may be taken as often as need be."""

    landmarks: Floats
    modes: Indices
    reach: float
    density: Density | None = None  # If its samples have their own bandwidths, reach follows them.
    rival_range: float = RIVAL_RANGE

    def take(
        self, points: Floats | DevicePoints, rows: Indices, pool: Pool
    ) -> tuple[Indices, Floats]:
        """Return each row's nearest landmark, and how many times further its nearest rival is.

        The margin is 0 where no landmark is within reach.
        """
        reaches: float | Floats = self.reach
        if isinstance(points, DevicePoints):
            horizon = (self.rival_range * self.reach) ** 2
            found = points.take(rows, axis=0).nearest_among(self.landmarks, self.modes, horizon)
        else:
            if self.density and self.density.narrowest is not None:
                reaches = self.reach * self.density.widths_near(points[rows], pool)
            horizons = (self.rival_range * reaches) ** 2
            found = nearest_within(self._tree, self.modes, points, horizons, pool, rows)
        nearest, distances, margins = found
        margins[distances > reaches**2] = 0
        margins /= np.maximum(distances, 1e-30, out=distances)
        return nearest, np.sqrt(margins, out=margins)

    @functools.cached_property
    def _tree(self) -> Tree:
        return build_tree(self.landmarks)
