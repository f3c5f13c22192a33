"""The mode tree: how modes move and merge as the bandwidth grows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from modeseek.plot.style import ACCENT, INK, axes_or_current

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from modeseek.core.hierarchy import Hierarchy

_MOST_BRANCHES = 100


def mode_tree(
    tree: Hierarchy, *, axis: int = 0, bandwidth: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the modes' positions along one axis against the bandwidth.

    A branch is thicker the more points it holds, and a long one is a cluster that lasts. Of each
    level, the 100 largest branches are drawn.

    Parameters
    ----------
    tree : Hierarchy
        From `modeseek.mode_tree`.
    axis : int
        The column whose positions are drawn.
    bandwidth : float or array of shape (n_features,), optional
        A bandwidth to mark with a line; by default the one that the automatic rule chose.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import modeseek
    >>> from matplotlib.figure import Figure
    >>> tree = modeseek.mode_tree([[0.0], [0.1], [0.2], [9.0], [9.1], [9.2]])
    >>> ax = mode_tree(tree, ax=Figure().gca())
    """
    from matplotlib.collections import LineCollection
    from matplotlib.ticker import LogLocator, NullFormatter

    places = [level.modes[:, axis] for level in tree.levels if level.modes is not None]
    if not places or len(places) < len(tree.levels):
        raise ValueError("This tree holds no modes to draw. Make it with modeseek.mode_tree.")
    heights = [_along(axis, level.bandwidth) for level in tree.levels]
    leaves = tree.leaves[tree.leaves >= tree.first_label] - tree.first_label
    shares: np.ndarray = np.bincount(leaves, minlength=len(places[0])) / len(leaves)

    ax = axes_or_current(ax)
    for step, level in enumerate(tree.levels):
        largest = np.argsort(-shares)[:_MOST_BRANCHES]
        starts = places[step][largest]
        if level.parents is None:
            ends, top = starts, heights[step] * 1.15
        else:
            ends, top = places[step + 1][np.take(level.parents, largest)], heights[step + 1]
        lines = [[(a, heights[step]), (b, top)] for a, b in zip(starts, ends, strict=True)]
        widths = 0.3 + 3.5 * np.sqrt(shares[largest])
        ax.add_collection(LineCollection(lines, colors=INK, linewidths=widths, capstyle="round"))
        if level.parents is not None:
            shares = np.bincount(level.parents, shares)
    ax.set(yscale="log", ylabel="bandwidth")
    chosen = tree.bandwidth if bandwidth is None else bandwidth
    if chosen is not None:
        height = _along(axis, chosen)
        ax.axhline(height, color=ACCENT, linestyle="--")
        ax.text(1, height, " chosen", color=ACCENT, va="center", transform=ax.get_yaxis_transform())
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set(major_formatter="{x:,.12g}", minor_formatter=NullFormatter())
    ax.autoscale()
    return ax


def _along(axis: int, bandwidth: Any) -> float:
    return float(bandwidth[axis] if np.ndim(bandwidth) else bandwidth)
