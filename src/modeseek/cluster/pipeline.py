"""Clustering from end to end: find the basins, label them, and keep what new points will need."""

from typing import NamedTuple

import numpy as np

from modeseek.cluster.basins import Basins, find_basins
from modeseek.cluster.label import SizeRule, label_modes
from modeseek.cluster.model import Model
from modeseek.cluster.modes import Peaks
from modeseek.cluster.scale import Scale
from modeseek.cluster.settings import Settings
from modeseek.core.arrays import Floats, Indices
from modeseek.core.climb import Climber, Slope
from modeseek.core.stopping import Stopping
from modeseek.runtime.pool import Pool


class Clustering(NamedTuple):
    """A model, with the densest mode and the weight of each of its clusters."""

    model: Model
    heads: Peaks
    weights: Floats
    n_iter: int
    converged: bool
    slope: Slope


def cluster(
    scale: Scale, settings: Settings, rule: SizeRule, starts: Floats | None, pool: Pool
) -> Clustering:
    """Cluster scaled samples. Given `starts`, only the modes that those reach make clusters."""
    basins = find_basins(scale.samples, settings, pool, starts, scale.sorter)
    peaks, ends = basins.peaks, basins.ends
    clusters = label_modes(basins, _families(basins, scale, starts is not None), rule, pool)

    leaders = ends.of_leaders()
    model = Model(
        scale.frame,
        settings,
        scale.samples,
        basins.per_sample(clusters.of_mode, pool),
        np.concatenate([ends.positions[leaders], peaks.positions]),
        np.concatenate([clusters.of_mode[basins.climb_modes[leaders]], clusters.of_mode]),
        basins.landmarks,
        basins.margin,
        clusters.of_mode,
        ridges=scale.grouping is not None,
    )
    n_iter = min(int(ends.total_steps().max()), settings.stopping.max_iter)
    # Grouping already joins the ends that creep along one ridge, given the usual number of steps.
    patient = model.ridges and settings.stopping.max_iter >= Stopping().max_iter
    converged = patient or bool(ends.converged[leaders].all())
    return Clustering(
        model, peaks.rows(clusters.heads), clusters.weights, n_iter, converged, basins.slope
    )


def _families(basins: Basins, scale: Scale, chosen_starts: bool) -> Indices:
    """Give modes that belong together the same number, and -1 to those that are noise."""
    families = np.arange(len(basins.peaks.positions))
    if scale.grouping:
        frame = scale.frame
        families = scale.grouping(frame.to_embedded(basins.peaks.positions), basins.sample_modes())
    if chosen_starts:
        reached = basins.start_modes[basins.start_modes >= 0]
        if len(reached) == 0:
            raise ValueError(
                "No start has a sample within its window. Move the starts, or widen the bandwidth."
            )
        families = np.where(np.isin(families, families[reached]), families, -1)
    return families


def trace_paths(slope: Slope, starts: Floats, pool: Pool) -> tuple[Floats, Indices]:
    """Climb alone from each start. Return the paths' positions, end to end, and lengths."""
    owners, positions = [np.arange(len(starts))], [starts]

    def watch(moved: Indices, targets: Floats) -> None:
        owners.append(moved)
        positions.append(targets)

    Climber(slope, 0.0, pool).climb(starts, watch)
    owner = np.concatenate(owners)
    return np.concatenate(positions)[np.argsort(owner, kind="stable")], np.bincount(owner)
