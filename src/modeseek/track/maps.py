"""Climbing a full-size map of the user's own. Only the part around the window is ever copied."""

import math

import numpy as np

from modeseek.core.stopping import Stopping
from modeseek.runtime.vector import LANES, Singles
from modeseek.track.pose import Pose
from modeseek.track.window import climb, measure

# A small window on a broad hill takes tiny steps long before it is at the top.
_STOPPING = Stopping(tol=1e-4, max_iter=1000)
_MOST_FITS = 50
_GROWTH, _GROWTH_PIXELS = 1.2, 4.0  # How much wider than the box a fit looks.


def climb_map(weights: np.ndarray, peak: float, pose: Pose) -> tuple[Pose, float]:
    """Return where a window rests, and the mean weight in it as a share of `peak`."""
    if peak <= 0:
        return pose, 0.0
    x, y, width, height, _ = pose.upright()
    for _ in range(_STOPPING.max_iter):
        crop, _, left, top = _crop(weights, peak, Pose(x, y, 2 * width, 2 * height))
        end_x, end_y, mass = climb(crop, (x - left, y - top, width, height), 0.0, _STOPPING)
        stayed = abs(end_x + left - x) < width / 4 and abs(end_y + top - y) < height / 4
        x, y = end_x + left, end_y + top
        if stayed:  # Otherwise the crop's edge may have stopped it.
            break
    return pose.at(x, y), mass / (width * height)


def fit_ellipse(weights: np.ndarray, peak: float, pose: Pose) -> tuple[Pose, float]:
    """Fit an ellipse to the weight around a window, and again until it settles.

    The level of the map further out is taken off first. Left in, it would swell the ellipse at each
    round until that filled the map.
    """
    for _ in range(_MOST_FITS):
        before = pose.box()
        width, height = (_GROWTH * side + _GROWTH_PIXELS for side in before[2:])
        crop, filled, left, top = _crop(weights, peak, Pose(pose.x, pose.y, 2 * width, 2 * height))
        window = pose.x - left, pose.y - top, width, height
        rim = np.concatenate([filled[0], filled[-1], filled[:, 0], filled[:, -1]])
        level = max(float(np.median(rim)), 0.0)
        mass, x, y, *covariance = measure(crop, window, level if level < crop.max() / 2 else 0.0)
        if mass == 0:
            break
        pose = Pose.from_moments(x + left, y + top, *covariance)
        if math.dist(before, pose.box()) < 0.01:
            break
    return climb_map(weights, peak, pose)


def _crop(weights: np.ndarray, peak: float, region: Pose) -> tuple[Singles, Singles, int, int]:
    """Copy a region for `measure`. Return that, the same without padding, and its corner."""
    x, y, width, height = region.box()
    left, top = max(math.floor(x), 0), max(math.floor(y), 0)
    part = weights[top : math.ceil(y + height), left : math.ceil(x + width)]
    n_rows, n_columns = part.shape
    crop = np.zeros((n_rows, -(-n_columns // LANES) * LANES), np.float32)
    filled = np.divide(np.maximum(part, 0), np.float64(peak), out=crop[:, :n_columns])
    return crop, filled, left, top
