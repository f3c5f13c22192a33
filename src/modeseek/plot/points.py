"""Points: their clusters and modes, their density, and the paths that climb it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from modeseek.plot.style import ACCENT, INK, axes_or_current, colors_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_MARKERS = 30_000
_MOST_MODES, _MOST_NUMBERS, _MOST_PATHS = 200, 12, 300
_CELLS, _BARS = 400, 80


def clusters(
    X: ArrayLike, labels: ArrayLike, centers: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw points in the colours of their clusters, and mark the modes.

    Many points are drawn as an image that is darker where they are denser. One column is drawn
    as a histogram; of more than two, the first two are drawn.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    labels : array of shape (n_samples,)
        Noise, labelled -1, is grey.
    centers : array of shape (n_clusters, n_features), optional
        The first 200 are marked, and the first 12 numbered.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = clusters([[0, 0], [0, 1], [5, 5]], [0, 0, 1], [[0, 0.5], [5, 5]], ax=Figure().gca())
    """
    points, labels = _plane(X), np.asarray(labels)
    if labels.shape != (len(points),):
        raise ValueError(f"labels must have shape ({len(points)},), not {labels.shape}.")
    ax = axes_or_current(ax)
    if points.shape[1] == 1:
        _draw_histogram(ax, points[:, 0], labels)
    elif len(points) > _MOST_MARKERS:
        _draw_as_image(ax, points, labels)
    else:
        area = np.clip(12_000 / max(len(points), 1), 2, 24)
        x, y = points.T
        ax.scatter(x, y, s=area, c=colors_of(labels), linewidths=0, alpha=0.8, rasterized=True)
    if centers is not None and np.size(centers):
        _mark_modes(ax, _plane(centers)[:_MOST_MODES])
    return ax


def _plane(X: ArrayLike) -> np.ndarray:
    points = np.asarray(X, np.float64)
    if points.ndim not in (1, 2) or not points.size:
        raise ValueError(f"Expected one row for each point, not an array of shape {points.shape}.")
    return points.reshape(len(points), -1)[:, :2]


def _cells(
    points: np.ndarray, n_cells: int, margin: ArrayLike = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lay a grid over the points; return each one's cell, and the grid's two corners."""
    low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
    padding = np.where(high > low, 0.02 * (high - low), 0.5)
    low, high = low - padding, high + padding
    places = ((points - low) * (n_cells / (high - low))).astype(np.intp)
    return np.ravel_multi_index(places.T[::-1], (n_cells,) * len(low), mode="clip"), low, high


def _draw_histogram(ax: Axes, values: np.ndarray, labels: np.ndarray) -> None:
    cells, (low,), (high,) = _cells(values[:, np.newaxis], _BARS)
    owners = np.zeros(_BARS, int)
    owners[cells] = labels
    edges, counts = np.linspace(low, high, _BARS + 1), np.bincount(cells, minlength=_BARS)
    ax.bar(edges[:-1], counts, np.diff(edges), align="edge", color=colors_of(owners))
    ax.set_ylabel("points")


def _draw_as_image(ax: Axes, points: np.ndarray, labels: np.ndarray) -> None:
    cells, low, high = _cells(points, _CELLS)
    owners = np.zeros(_CELLS**2, int)
    owners[cells] = labels
    counts = np.bincount(cells, minlength=_CELLS**2)
    opacity = np.where(counts, 0.3 + 0.7 * np.log1p(counts) / np.log1p(counts.max()), 0)
    image = np.c_[colors_of(owners), opacity.clip(0, 1)].reshape(_CELLS, _CELLS, 4)
    ax.imshow(image, origin="lower", extent=(low[0], high[0], low[1], high[1]), aspect="auto")


def _mark_modes(ax: Axes, centers: np.ndarray) -> None:
    from matplotlib.patheffects import withStroke

    if centers.shape[1] == 1:
        centers = np.c_[centers, np.zeros(len(centers))]
    area = 70 if len(centers) <= 30 else 25
    x, y = centers.T
    ax.scatter(x, y, s=area, c=INK, marker="X", edgecolors="white", lw=0.7, clip_on=False)
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for label, center in enumerate(centers[:_MOST_NUMBERS]):
        ax.annotate(str(label), center, (5, 5), textcoords="offset points", path_effects=halo)


def density(
    X: ArrayLike,
    bandwidth: ArrayLike,
    *,
    kernel: str = "flat",
    sample_weight: ArrayLike | None = None,
    paths: Sequence[ArrayLike] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the density that mean shift climbs, and the paths that climb it.

    The density is taken on a grid, so its cost hardly depends on the number of points. Of more
    than two columns, the first two are drawn.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    bandwidth : float, array of shape (n_features,), or matrix
        In the units of `X`, as `Modes.bandwidth` has it for the Euclidean metric.
    kernel : {"flat", "gaussian", "biweight", "triweight"}
    sample_weight : array of shape (n_samples,), optional
    paths : sequence of arrays of shape (n_steps, n_features), optional
        As ``find_modes(..., keep_paths=True)`` gives them. At most 300 are drawn.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = density([[0, 0], [0, 1], [5, 5]], 2.0, ax=Figure().gca())
    """
    from matplotlib.collections import LineCollection

    points = _plane(X)
    grid, heights = _density_on_grid(points, bandwidth, kernel, sample_weight)
    ax = axes_or_current(ax)
    paths = [] if paths is None else paths
    lines = [_plane(path) for path in paths[:: 1 + (len(paths) - 1) // _MOST_PATHS or 1]]
    if points.shape[1] == 1:
        ax.fill_between(grid[0], heights, color="#9ecae1")
        ax.set_ylabel("density")
        lines = [np.c_[line, np.interp(line, grid[0], heights)] for line in lines]
    else:
        ax.contourf(*grid, heights, np.linspace(0.01, 1, 12) * heights.max(), cmap="Blues")
    if lines:
        ax.add_collection(LineCollection(lines, colors=INK, linewidths=0.5, alpha=0.6))
        x, y = np.array([line[-1] for line in lines]).T
        ax.scatter(x, y, s=16, c=ACCENT, zorder=3)
    return ax


def _density_on_grid(
    points: np.ndarray, bandwidth: ArrayLike, kernel: str, weights: ArrayLike | None
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the cells' centres along each axis, and the density there, with the last axis x."""
    from scipy.signal import fftconvolve

    from modeseek.core import kernels

    code, n_dims = kernels.kernel_named(kernel), points.shape[1]
    matrix = np.asarray(bandwidth, np.float64)
    if matrix.ndim < 2:
        matrix = np.diag(np.resize(matrix, n_dims) ** 2)
    matrix = matrix[:n_dims, :n_dims]
    if not (np.linalg.eigvalsh(matrix) > 0).all():
        raise ValueError(f"bandwidth must be positive, not {bandwidth!r}.")
    reach = np.sqrt(np.diag(matrix)) * (3 if code == kernels.GAUSSIAN else 1)
    cells, low, high = _cells(points, _CELLS, reach)
    counts = np.bincount(cells, weights, _CELLS**n_dims).reshape((_CELLS,) * n_dims)

    steps = (high - low) / _CELLS
    around = np.arange(-_CELLS // 2, _CELLS // 2 + 1)
    offsets = np.stack(np.meshgrid(*(around * step for step in steps)), axis=-1)
    u = np.einsum("...i,ij,...j", offsets, np.linalg.inv(matrix), offsets)
    stamp = kernels.profile(code, u, kernels.window(code, u))
    heights = fftconvolve(counts / counts.sum(), stamp / (stamp.sum() * steps.prod()), "same")
    return list(low[:, np.newaxis] + np.outer(steps, np.arange(_CELLS) + 0.5)), heights.clip(0)
