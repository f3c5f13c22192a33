"""Ensemble tracking (Avidan 2007): mean shift on the votes of boosted linear classifiers."""

import math

import numpy as np

from modeseek.track.backprojection import climb_scores
from modeseek.track.features import CELLS, N_CHANNELS, PIXELS, Describer
from modeseek.track.frame import Floats, Frame, aligned_zeros, grid_pattern
from modeseek.track.pose import Pose

_ZOOM = 2.5
_N_KEPT, _N_FOUNDERS = 4, 3
_RIDGE = 1e-3
_EVERY = 4
_LEVEL = 0.0
_OUTLIER = 99.0
_SQUARES = 1.0
_EDGES = 1.0


class Ensemble:
    """Tells target from surround, cell by cell, by colour and the directions of edges."""

    lost_below, learn_above, found_above = 0.25, 0.5, 0.7
    first_score, inertia = 0.8, 0.5

    def __init__(self, frame: Frame, pose: Pose) -> None:
        self._describer = Describer()
        self._cells = aligned_zeros(N_CHANNELS + 7, CELLS, CELLS)
        self._cells[-1] = 1
        self._samples = self._cells.reshape(len(self._cells), -1)
        u, v = 2 * _ZOOM * grid_pattern(CELLS).reshape(2, -1)
        inside, outside = u * u + v * v < 1, np.maximum(abs(u), abs(v)) > 1
        self._labels = np.where(inside, 1, -1).astype(np.float32)
        self._priors = (inside / inside.sum() + outside / outside.sum()).astype(np.float32) / 2
        self._ridge = _RIDGE * np.eye(len(self._cells), dtype=np.float32)
        self._ridge[:13] *= _EDGES
        self._classifiers = np.empty((0, len(self._cells)), np.float32)
        self._describe(frame, pose.scaled(_ZOOM, _ZOOM))
        self._founders = self._classifiers
        self._boost(0, _N_KEPT + 1)
        self._founders = self._classifiers[:_N_FOUNDERS]
        self._founder_says = self._says[:_N_FOUNDERS]
        self._n = 0

    def score_pixels(self, frame: Frame, region: Pose) -> Floats:
        self._describe(frame, region)
        votes = self._says @ np.sign(self._classifiers @ self._samples)
        if len(self._founders):
            votes += self._founder_says @ np.sign(self._founders @ self._samples)
        return np.maximum(votes, 0).reshape(CELLS, CELLS)

    def locate(self, frame: Frame, pose: Pose) -> tuple[Pose, float]:
        region = pose.scaled(_ZOOM, _ZOOM)
        return climb_scores(self.score_pixels(frame, region), region, pose)

    def adapt(self, frame: Frame, pose: Pose) -> Pose:
        return pose

    def learn(self, frame: Frame, pose: Pose) -> None:
        self._n += 1
        if self._n % _EVERY == 0:
            self._describe(frame, pose.scaled(_ZOOM, _ZOOM))
            self._boost(_N_KEPT, 1)

    def _describe(self, frame: Frame, region: Pose) -> None:
        cells = self._cells
        self._describer.describe(
            frame, region, grid_pattern(PIXELS), cells[:N_CHANNELS], centered=False
        )
        colors = cells[N_CHANNELS - 3 : N_CHANNELS]
        colors[0] -= 0.6
        cells[N_CHANNELS:-1] = (
            colors[[0, 1, 2, 0, 0, 1]] * colors[[0, 1, 2, 1, 2, 2]] * (4 * _SQUARES)
        )

    def _boost(self, n_kept: int, n_new: int) -> None:
        samples, labels = self._samples, self._labels
        old = list(self._classifiers)
        wrong = list((self._classifiers @ samples) * labels <= 0)
        weights = self._priors.copy()
        chosen, says = [], []
        for turn in range(n_kept + n_new):
            if turn < n_kept:
                best = int(np.argmin([weights @ mistakes for mistakes in wrong]))
                classifier, mistakes = old.pop(best), wrong.pop(best)
            else:
                weighted = samples * weights
                classifier = np.linalg.solve(weighted @ samples.T + self._ridge, weighted @ labels)
                mistakes = (classifier @ samples) * labels <= 0
            error = min(max(float(weights @ mistakes), 0.01), 0.499)
            weights[mistakes] *= (1 - error) / error
            weights /= weights.sum()
            weights[(labels > 0) & (weights > _OUTLIER * self._priors)] = 0
            chosen.append(classifier)
            says.append(math.log((1 - error) / error))
        self._classifiers = np.array(chosen, np.float32)
        self._says = np.array(says, np.float32) / sum(says)
