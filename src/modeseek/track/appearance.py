"""What the tracking loop asks of a method."""

from typing import Protocol

from modeseek.runtime.vector import Singles
from modeseek.track.frame import Frame
from modeseek.track.pose import Pose


class Appearance(Protocol):
    """A model of how a target looks.

    In a frame where the target is seen, the loop calls `locate`, `adapt` and perhaps `learn`, in
    that order and each on the last one's result. So each may reuse what the one before has read.
    """

    lost_below: float
    """The confidence under which the target counts as lost,"""
    learn_above: float
    """over which it is in plain enough view to learn from,"""
    found_above: float
    """and over which something away from its path is taken for it."""
    first_score: float
    """The usual score of the target in later frames, as a share of that in the first."""
    inertia: float
    """The share of its recent velocity that the target is expected to keep."""
    search_sizes: tuple[float, ...]
    """The multiples of its last size at which a lost target is looked for, in turn."""

    def __init__(self, frame: Frame, pose: Pose) -> None:
        """Learn the target from its first frame."""

    def locate(self, frame: Frame, pose: Pose) -> tuple[Pose, float]:
        """Climb to the best match near `pose`. Return it with a score, which is 0 for no match."""

    def adapt(self, frame: Frame, pose: Pose) -> Pose:
        """Fit the size and angle."""

    def learn(self, frame: Frame, pose: Pose) -> None:
        """Take in how the target looks now."""

    def score_pixels(self, frame: Frame, region: Pose, /) -> Singles:
        """Say how much each of a square grid of samples looks like a part of the target."""
