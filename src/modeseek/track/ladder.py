"""Finding a change of size by looking at the target at a ladder of sizes.

A correlation filter runs along the ladder, as in Danelljan et al. (2014). All the rungs are tiles
of one patch, so they are sampled and described at once.
"""

import functools
import math

import numpy as np

from modeseek.runtime.jit import jit
from modeseek.runtime.vector import (
    LANES,
    Singles,
    aligned_copy,
    aligned_zeros,
    load,
    select,
    splat,
    store,
    total,
)
from modeseek.track import fourier
from modeseek.track.features import CELLS, N_CHANNELS, N_DIRECTIONS, PIXELS, Describer, center
from modeseek.track.frame import Frame, centered_steps, grid_pattern
from modeseek.track.pose import Pose
from modeseek.track.window import find_mode

_TILES = 4  # Along each side of the patch.
_N_RUNGS = _TILES**2
_N_WAVES = _N_RUNGS // 2
_STEP = 0.05  # The logarithm of the ratio between neighbouring sizes.
_ZOOM = 1.45  # The middle rung's size, in targets.
_SPREAD = 0.8  # Of the wanted peak, in rungs.
_RESPONSE_LENGTH = 64
_RIDGE = 1.0
_LEAST_SHIFT = 0.15  # In rungs. Following less would let the size creep on a still target.


@functools.cache
def _pattern() -> Singles:
    sizes = _ZOOM * np.exp(_STEP * _N_RUNGS * centered_steps(_N_RUNGS))
    tile = grid_pattern(PIXELS // _TILES)
    return aligned_copy(
        np.block([[size * tile for size in row] for row in sizes.reshape(_TILES, -1)])
    )


@functools.cache
def _picks() -> np.ndarray:
    """Return where each rung's edge features lie, leaving out cells that touch another tile."""
    side = CELLS // _TILES
    places = np.arange((N_DIRECTIONS + 1) * CELLS**2).reshape(-1, _TILES, side, _TILES, side)
    picks = places[:, :, 1:-1, :, 1:-1].transpose(1, 3, 0, 2, 4).reshape(_N_RUNGS, -1)
    # The matrix product works in whole blocks, so a few features count twice.
    return np.pad(picks, ((0, 0), (0, -picks.shape[1] % 32)), mode="wrap")


class Ladder:
    """Learns how a target looks at its right size, and measures how far from that it is."""

    def __init__(self, describer: Describer, frame: Frame, pose: Pose) -> None:
        self._describer = describer
        self._features = aligned_zeros((N_CHANNELS, CELLS, CELLS))
        self._rungs, self._spectra, self._mean = (aligned_zeros(_picks().shape) for _ in range(3))
        self._energy = np.zeros(_N_WAVES, np.float32)
        self._analysis = aligned_zeros((_N_RUNGS, _N_RUNGS))
        self._response = aligned_zeros((1, _RESPONSE_LENGTH))
        wanted = np.tile(fourier.gaussian_spectrum(_SPREAD, _N_RUNGS), 2)
        self._synthesis = (fourier.synthesis(_RESPONSE_LENGTH, _N_RUNGS) * wanted).astype(
            np.float32
        )
        self._read(frame, pose)
        self._shift = 0.0
        self.learn(1.0)

    def measure(self, frame: Frame, pose: Pose) -> float:
        """Return how many times larger than `pose` the target is."""
        self._read(frame, pose)
        self._transform(0.0)
        _respond(self._mean, self._energy, self._spectra, self._synthesis, self._response)
        shift = _N_RUNGS * find_mode(self._response, 10.0)[0]
        self._shift = shift if abs(shift) > _LEAST_SHIFT else 0.0
        return math.exp(_STEP * self._shift)

    def learn(self, rate: float) -> None:
        """Learn from what was last measured."""
        self._transform(self._shift)
        _absorb(self._mean, self._energy, self._spectra, rate)

    def _read(self, frame: Frame, pose: Pose) -> None:
        self._describer.describe(frame, pose, _pattern(), self._features)
        center(self._features)
        self._features.take(_picks(), out=self._rungs, mode="clip")

    def _transform(self, origin: float) -> None:
        fourier.fill_analysis(self._analysis, origin, True, False)
        fourier.multiply(self._analysis, self._rungs, self._spectra)


@jit
def _respond(
    mean: Singles, energy: Singles, sample: Singles, synthesis: Singles, out: Singles
) -> None:
    length, half = mean.shape[1], mean.size // 2
    for index in range(_RESPONSE_LENGTH):
        out[0, index] = 0
    for wave in range(_N_WAVES):
        real, imaginary = splat(0.0), splat(0.0)
        for index in range(wave * length, (wave + 1) * length, LANES):
            a, b = load(mean, index), load(mean, half + index)
            c, d = load(sample, index), load(sample, half + index)
            real += a * c + b * d
            imaginary += a * d - b * c
        cos, sin = total(real) / (energy[wave] + _RIDGE), total(imaginary) / (energy[wave] + _RIDGE)
        for index in range(_RESPONSE_LENGTH):
            out[0, index] += cos * synthesis[index, wave] + sin * synthesis[index, _N_WAVES + wave]


@jit
def _absorb(mean: Singles, energy: Singles, sample: Singles, rate: float) -> None:
    length = mean.shape[1]
    for wave in range(_N_WAVES):
        squares = splat(0.0)
        for row in (wave, _N_WAVES + wave):
            for index in range(row * length, (row + 1) * length, LANES):
                value = load(sample, index)
                moved = load(mean, index) * (1 - rate) + value * rate
                store(mean, index, select(abs(moved) > 1e-9, moved, 0.0))  # Denormals are slow.
                squares += value * value
        energy[wave] += rate * (total(squares) - energy[wave])
