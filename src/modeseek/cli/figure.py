"""The picture that ``modeseek cluster --plot`` writes."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from modeseek import plot
from modeseek.api.points import Modes
from modeseek.cli.points import Points
from modeseek.cli.voice import count
from modeseek.core.hierarchy import Hierarchy


@matplotlib.rc_context({"text.parse_math": False, "axes.formatter.use_mathtext": False})
def draw_clusters(path: Path, points: Points, found: Modes, tree: Hierarchy) -> None:
    """Save the clusters beside the mode tree."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    axes = _most_telling_axes(points, found)
    plot.clusters(points.X[:, axes], found.labels, found.centers[:, axes], ax=left)
    left.set(title=count(len(found.centers), "cluster"), xlabel=points.names[axes[0]])
    if len(axes) > 1:
        left.set_ylabel(points.names[axes[1]])
    plot.mode_tree(tree, axis=axes[0], ax=right)
    right.set(title="Modes as the bandwidth grows", xlabel=points.names[axes[0]])
    figure.savefig(path, dpi=110)


def _most_telling_axes(points: Points, found: Modes) -> list[int]:
    """Choose the two columns in which the modes lie furthest apart, for the columns' spread."""
    if points.metric == "haversine":
        return [1, 0]
    if points.X.shape[1] <= 2 or len(found.centers) < 2:
        return list(range(points.X.shape[1]))[:2]
    between = np.diag(np.cov(found.centers.T, aweights=found.weight, ddof=0))
    total = points.X.var(axis=0)
    return sorted(np.argsort(-between / np.where(total > 0, total, np.inf))[:2].tolist())
