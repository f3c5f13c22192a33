"""What the pictures share."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, ACCENT = "#222222", "#d62728"
_PALETTE = "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 bcbd22 17becf 393b79 e7ba52"
_NOISE = "b4b4b4"
_COLORS = np.frombuffer(bytes.fromhex(_PALETTE + _NOISE), np.uint8).reshape(-1, 3) / 255


def axes_or_current(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.gca()


def colors_of(labels: np.ndarray) -> np.ndarray:
    """Return an RGB colour for each label. Noise is grey, and no cluster is."""
    return _COLORS[np.where(labels < 0, -1, labels % (len(_COLORS) - 1))]
