"""Looking for a lost target all over the frame, with a fixed amount of work in each frame."""

import math

import numpy as np

from modeseek.track.appearance import Appearance
from modeseek.track.frame import Frame
from modeseek.track.pose import Pose
from modeseek.track.window import moving_mean

_TILE = 12  # The side of a tile, in targets.
_TILES_PER_FRAME = 6
# Multiples of these, modulo 1, spread evenly over a square however many are taken.
_STRIDES = 0.7548776662466927, 0.5698402909980532


class Search:
    """Proposes places where the target may be."""

    def __init__(self, model: Appearance) -> None:
        self._model = model
        self._n_tiles = self._n_guesses = 0

    def propose(self, frame: Frame, pose: Pose) -> tuple[Pose, Pose]:
        """Return the likeliest place by its pixels, and the next of a sweep that ignores them.

        The sweep finds in the end what the pixels cannot, as when much else has the same colours.
        """
        self._n_guesses += 1
        across, down = (self._n_guesses * stride % 1 for stride in _STRIDES)
        return self._likeliest(frame, pose), pose.at(across * frame.width, down * frame.height)

    def _likeliest(self, frame: Frame, pose: Pose) -> Pose:
        _, _, width, height, _ = pose.upright()
        n_columns = math.ceil(frame.width / (_TILE * width))
        n_rows = math.ceil(frame.height / (_TILE * height))
        # Tiles overlap by one target, so that it lies whole in one of them.
        step_x, step_y = frame.width / n_columns, frame.height / n_rows
        best, best_score = pose, 0.0
        for _ in range(min(n_columns * n_rows, _TILES_PER_FRAME)):
            self._n_tiles += 1
            row, column = divmod(self._n_tiles % (n_columns * n_rows), n_columns)
            tile = Pose(
                (column + 0.5) * step_x, (row + 0.5) * step_y, step_x + width, step_y + height
            )
            scores = self._model.score_pixels(frame, tile)
            across, down, score = _fullest_window(scores, width / tile.width, height / tile.height)
            if score > best_score:
                best, best_score = pose.at(*tile.point(across, down)), score
        return best


def _fullest_window(scores: np.ndarray, width: float, height: float) -> tuple[float, float, float]:
    """Return the centre and mean of the best window. Lengths are shares of the map's side."""
    side = len(scores)
    means = moving_mean(side, height) @ scores @ moving_mean(side, width)
    row, column = divmod(int(means.argmax()), side)
    return (column + 0.5) / side - 0.5, (row + 0.5) / side - 0.5, means.item(row, column)
