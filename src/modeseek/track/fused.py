"""Colour and shape in one confidence map, after Bertinetto et al. (2016)."""

import math

import numpy as np

from modeseek.runtime.vector import Singles, aligned_copy, aligned_zeros
from modeseek.track import fourier
from modeseek.track.color import ColorModel
from modeseek.track.correlation import RESPONSE_SIDE, CorrelationFilter
from modeseek.track.features import CELLS, PIXELS, Describer, center
from modeseek.track.frame import Frame, grid_pattern
from modeseek.track.ladder import Ladder
from modeseek.track.pose import Pose
from modeseek.track.window import find_mode, moving_mean

_MARGIN = 2.0  # What the search region adds to the width and the height, in mean sides.
_SPREAD = 0.07  # Of the filter's peak, in mean sides.
_REACH = 0.4  # How far the target is expected to move, in search regions.
# Colour's part in judging a match, and what it gains if the colours are unmistakable.
_COLOR_SAY, _DISTINCT_SAY = 0.3, 0.5
_COLOR_RATE, _SHAPE_RATE, _SIZE_RATE = 0.04, 0.015, 0.04
_AGREEMENT = 0.15  # In cells.
_FIRST_ROUNDS = 20


class Fused:
    """Finds a target by its colours and by a correlation filter on its edges.

    Colour survives a change of shape; edges survive a change of light, and tell the target from a
    neighbour of the same colour.
    """

    lost_below, learn_above, found_above = 0.35, 0.6, 0.8
    first_score, inertia = 0.5, 0.8
    search_sizes: tuple[float, ...] = (1.0, 0.65, 1.0, 1.5, 1.0)

    def __init__(self, frame: Frame, pose: Pose) -> None:
        margin = _MARGIN * math.sqrt(pose.width * pose.height)
        across, down = pose.width / (pose.width + margin), pose.height / (pose.height + margin)
        self._zoom = 1 / across, 1 / down
        self._describer = Describer()
        self._colors = ColorModel(RESPONSE_SIDE, across, down)

        u, v = grid_pattern(CELLS)
        support = 0.85 / (1 + (np.hypot(2 * u / across, 2 * v / down) / 1.3) ** 8)
        self._shape = CorrelationFilter(_SPREAD * CELLS * math.sqrt(across * down), support)

        self._mean_down, self._mean_across = (
            aligned_copy(moving_mean(RESPONSE_SIDE, share)) for share in (down, across)
        )
        self._color_map = aligned_zeros((1, RESPONSE_SIDE, RESPONSE_SIDE))
        self._confidence = aligned_zeros((RESPONSE_SIDE, RESPONSE_SIDE))
        self._nearness = np.exp(-0.5 * (np.hypot(*grid_pattern(RESPONSE_SIDE)) / _REACH) ** 2)

        region = pose.scaled(*self._zoom)
        self._colors.learn(frame, region, 1.0)
        self._describe(frame, region)
        self._shape.learn(1.0, rounds=_FIRST_ROUNDS)
        self._ladder = Ladder(self._describer, frame, pose)
        self._shift = 0.0, 0.0
        self._is_sizing = True

    def score_pixels(self, frame: Frame, region: Pose) -> Singles:
        return self._colors.score(frame, region)

    def locate(self, frame: Frame, pose: Pose) -> tuple[Pose, float]:
        region, confidence = pose.scaled(*self._zoom), self._confidence
        self._describe(frame, region)
        shape = self._shape.respond()
        # A place's colour score is the mean over a box of the target's size that is centred there.
        pixels = self._colors.score(frame, region)
        left, right = self._mean_down, self._mean_across
        fourier.sandwich(left, pixels[None], right, confidence, self._color_map)
        color = self._color_map[0]

        np.add(shape, color, out=confidence)
        confidence *= self._nearness
        across, down, top = find_mode(confidence, 5.0)
        # Colour always pulls a little to one side. Learning that would drag the box off a still
        # target, so where the cues agree, shape has the last word.
        by_shape = find_mode(shape, 5.0)[:2]
        if math.dist(by_shape, (across, down)) * CELLS < _AGREEMENT:
            across, down = by_shape
        self._shift = across * CELLS, down * CELLS
        contrast = color.item(top) - float(pixels.sum()) / pixels.size
        say = _COLOR_SAY + _DISTINCT_SAY * self._colors.distinctness() ** 2
        score = (1 - say) * shape.item(top) + say * contrast
        return pose.at(*region.point(across, down)), score

    def adapt(self, frame: Frame, pose: Pose) -> Pose:
        self._is_sizing = not self._is_sizing  # Size changes slowly: every other frame will do.
        scale = self._ladder.measure(frame, pose) if self._is_sizing else 1.0
        return pose.scaled(scale, scale)

    def learn(self, frame: Frame, pose: Pose) -> None:
        self._colors.learn(frame, pose.scaled(*self._zoom), _COLOR_RATE)
        self._shape.learn(_SHAPE_RATE, *self._shift)
        if self._is_sizing:
            self._ladder.learn(_SIZE_RATE)

    def _describe(self, frame: Frame, region: Pose) -> None:
        self._describer.describe(frame, region, grid_pattern(PIXELS), self._shape.features)
        center(self._shape.features)
