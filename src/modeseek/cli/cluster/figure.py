"""The picture that ``modeseek cluster --plot`` writes."""

import itertools
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from modeseek import Modes, mode_tree, plot
from modeseek.cli.cluster.points import Points
from modeseek.cli.voice import count
from modeseek.cluster.mode_tree import ladder
from modeseek.core.kernels import KERNELS, spread

_MOST_RUNGS = 64  # The tree ends sooner, with its last mode.


@matplotlib.rc_context({"text.parse_math": False, "axes.formatter.use_mathtext": False})
def draw_clusters(path: Path, points: Points, found: Modes, options: dict[str, Any]) -> None:
    """Save the clusters beside the mode tree, which starts just below their bandwidth."""
    bandwidth = _as_gaussian(points, found)
    tree = mode_tree(points.X, list(itertools.islice(ladder(bandwidth), _MOST_RUNGS)), **options)
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    axes = _most_telling_axes(points, found)
    X, centers, is_map = points.X[:, axes], found.centers[:, axes], points.metric == "haversine"
    if is_map:
        _keep_together(X[:, 0], centers[:, 0])
    plot.clusters(X, found.labels, centers, ax=left)
    left.set(title=count(len(found.centers), "cluster"), xlabel=points.names[axes[0]])
    if len(axes) > 1:
        left.set_ylabel(points.names[axes[1]])
    across = 0 if is_map else axes[0]  # Latitude, since branches would leap the date line.
    plot.mode_tree(tree, axis=across, bandwidth=bandwidth, ax=right)
    right.set(title="Modes as the bandwidth grows", xlabel=points.names[across])
    right.set_ylabel("Gaussian bandwidth" + " in metres" * is_map)
    figure.savefig(path, dpi=110)


def _keep_together(longitudes: np.ndarray, centers: np.ndarray) -> None:
    """Count longitudes from -180, or from 0 if that keeps the map far narrower."""
    west = 0 if np.ptp(longitudes % 360) < np.ptp((longitudes + 180) % 360) / 2 else -180
    for values in (longitudes, centers):
        values[:] = (values - west) % 360 + west


def _as_gaussian(points: Points, found: Modes) -> np.ndarray:
    """Return the bandwidth in use as the tree measures it: the median, if rows had their own."""
    n_dims, bandwidth = points.X.shape[1], np.asarray(found.bandwidth)
    if bandwidth.ndim > (points.metric == "euclidean"):
        bandwidth = np.median(bandwidth, axis=0)
    return np.asarray(bandwidth * spread(KERNELS[found.kernel], n_dims))


def _most_telling_axes(points: Points, found: Modes) -> list[int]:
    """Choose the two columns in which the modes lie furthest apart, for the columns' spread."""
    if points.metric == "haversine":
        return [1, 0]
    if points.X.shape[1] <= 2 or len(found.centers) < 2:
        return list(range(points.X.shape[1]))[:2]
    between = np.diag(np.cov(found.centers.T, aweights=found.weight, ddof=0))
    total = points.X.var(axis=0)
    return sorted(np.argsort(-between / np.where(total > 0, total, np.inf))[:2].tolist())
