"""The tracking loop that every method shares: predict, locate, judge, adapt, learn."""

from modeseek.track.appearance import Appearance
from modeseek.track.frame import Frame
from modeseek.track.pose import Pose
from modeseek.track.search import Search

_VELOCITY_RATE = 0.5
_USUAL_RATE = 0.05
_LEAST_SCORE = 0.02
_SMALLEST_SIDE = 4.0


class Follower:
    """Follows one target. After each `step`, `pose`, `confidence` and `lost` describe it.

    Confidence is the model's score as a share of what is usual for this target.
    """

    def __init__(self, method: type[Appearance], frame: Frame, pose: Pose) -> None:
        self.pose, self.confidence, self.lost = pose, 1.0, False
        self._model = method(frame, pose)
        self._search = Search(self._model)
        self._velocity = 0.0, 0.0
        self._usual = max(method.first_score * self._model.locate(frame, pose)[1], _LEAST_SCORE)
        self._least_area = min(pose.width * pose.height, _SMALLEST_SIDE**2)
        self._most_area = max(pose.width * pose.height, frame.width * frame.height)

    def step(self, frame: Frame) -> None:
        """Take in the next frame."""
        model, last = self._model, self.pose
        dx, dy = self._velocity
        start = last.at(last.x + model.inertia * dx, last.y + model.inertia * dy)
        pose, score = self._locate(frame, start)
        if score >= self._usual * (model.learn_above if self.lost else model.lost_below):
            if not self.lost:
                dx += _VELOCITY_RATE * (pose.x - last.x - dx)
                dy += _VELOCITY_RATE * (pose.y - last.y - dy)
            self._velocity, self.lost = (dx, dy), False
        else:
            self._velocity, self.lost = (0.0, 0.0), True
            for start in self._search.propose(frame, last):
                found, found_score = self._locate(frame, start)
                if found_score >= self._usual * model.learn_above:
                    # A match at the rim of the region is weakened, so look again from there.
                    found, found_score = self._locate(frame, found)
                if found_score >= self._usual * model.found_above:
                    pose, score, self.lost = found, found_score, False
                    break

        self.confidence = min(max(score / self._usual, 0.0), 1.0)
        if self.lost:
            return
        if self.confidence >= model.learn_above:
            fitted = model.adapt(frame, pose)
            if self._least_area <= fitted.width * fitted.height <= self._most_area:
                pose = fitted
            model.learn(frame, pose)
            self._usual = max(self._usual + _USUAL_RATE * (score - self._usual), _LEAST_SCORE)
        self.pose = pose

    def _locate(self, frame: Frame, start: Pose) -> tuple[Pose, float]:
        pose, score = self._model.locate(frame, start)
        return pose, score if pose.share_within(frame.width, frame.height) > 0.1 else 0.0
