"""Mean shift on a map of colour likelihoods, and CAMShift, which also fits an ellipse to it."""

import math

from modeseek.core.stopping import Stopping
from modeseek.track.color import ColorModel
from modeseek.track.frame import Floats, Frame
from modeseek.track.pose import Pose
from modeseek.track.window import Moments, climb, measure

SIDE = 48  # Of the map, in samples.
ZOOM = 2.4  # The search region's size, in targets.
_STOPPING = Stopping(tol=0.01, max_iter=20)
_RATE = 0.02
_SIZE_RATE = 0.3
_POWER = 4
_FIT_WINDOW = 1.2
_ANCHOR = 0.02


def climb_scores(scores: Floats, region: Pose, pose: Pose) -> tuple[Pose, float]:
    """Climb a region's map from its centre, with a window of the target's size.

    Return the target where the window rests, and the window's mean score.
    """
    side = len(scores)
    width, height = side * pose.width / region.width, side * pose.height / region.height
    x, y, mass = climb(scores, side / 2, side / 2, width, height, 0.0, _STOPPING)
    return pose.at(*region.point(x / side - 0.5, y / side - 0.5)), mass / (width * height)


class Backprojection:
    """Scores each pixel by how much likelier its colour is on the target than around it."""

    lost_below, learn_above, found_above = 0.25, 0.5, 0.7
    first_score, inertia = 0.8, 0.5

    def __init__(self, frame: Frame, pose: Pose) -> None:
        self._colors = ColorModel(SIDE, 1 / ZOOM, 1 / ZOOM)
        self._colors.learn(frame, pose.scaled(ZOOM, ZOOM), 1.0)
        self.score_pixels = self._colors.score

    def locate(self, frame: Frame, pose: Pose) -> tuple[Pose, float]:
        upright = pose.upright()
        self._region = upright.scaled(ZOOM, ZOOM)
        scores = self._colors.score(frame, self._region)
        found, score = climb_scores(scores, self._region, upright)
        return pose.at(found.x, found.y), score

    def adapt(self, frame: Frame, pose: Pose) -> Pose:
        return pose

    def learn(self, frame: Frame, pose: Pose) -> None:
        self._colors.learn(frame, pose.scaled(ZOOM, ZOOM), _RATE)


class Camshift(Backprojection):
    """Also follows the size and angle of the patch of likely pixels.

    The box keeps the proportion to that patch that the first box had, whatever shape it is.
    """

    def __init__(self, frame: Frame, pose: Pose) -> None:
        super().__init__(frame, pose)
        self._colors.score(frame, self._region_of(pose))
        self._fit = 1.0, 1.0
        self._first = pose
        if pose.share_within(frame.width, frame.height) > 0.95:
            mass, _, _, xx, _, yy = self._measure(pose)
            if mass > 1:
                self._fit = pose.width / (4 * math.sqrt(xx)), pose.height / (4 * math.sqrt(yy))

    def _region_of(self, pose: Pose) -> Pose:
        self._region = pose.upright().scaled(ZOOM, ZOOM)
        return self._region

    def adapt(self, frame: Frame, pose: Pose) -> Pose:
        mass, _, _, *seen = self._measure(pose)
        if mass <= 1 or pose.share_within(frame.width, frame.height) < 0.95:
            return pose
        trust = self._colors.distinctness() ** _POWER
        first = self._first.covariance()
        blend = (
            old + _SIZE_RATE * trust * (new - old) + _ANCHOR * (1 - trust) * (f - old)
            for old, new, f in zip(pose.covariance(), seen, first)
        )
        return Pose.from_moments(pose.x, pose.y, *blend)

    def _measure(self, pose: Pose) -> Moments:
        """Return the moments around a pose on the last map, with the covariance in pixels."""
        region = self._region
        across, down = region.width / SIDE, region.height / SIDE
        x, y = (pose.x - region.x) / across + SIDE / 2, (pose.y - region.y) / down + SIDE / 2
        window = _FIT_WINDOW * SIDE / ZOOM
        mass, x, y, xx, xy, yy = measure(self._colors.scores, x, y, window, window, 0.0)
        across, down = across * self._fit[0], down * self._fit[1]
        return Moments(mass, x, y, xx * across * across, xy * across * down, yy * down * down)
