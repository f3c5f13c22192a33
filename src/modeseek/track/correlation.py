"""A correlation filter: a learnt template whose response peaks where the target's shape is."""

from typing import NamedTuple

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
)
from modeseek.track import fourier
from modeseek.track.features import CELLS, N_CHANNELS
from modeseek.track.fourier import N_FREQUENCIES, N_WAVES

RESPONSE_SIDE = 2 * CELLS

_AREA = CELLS * CELLS
_TO_CELLS = fourier.both_axes(fourier.synthesis(CELLS))
_TO_RESPONSE = fourier.both_axes(fourier.synthesis(RESPONSE_SIDE))
_STIFFNESS = 100.0  # How firmly each round holds the filter near the last.


class _Spectra(NamedTuple):
    """What a filter knows, by channel and frequency."""

    mean: Singles  # Of the samples so far,
    variance: Singles  # and how much they have differed from it.
    wanted: Singles  # The response that the mean should give.
    weights: Singles  # The filter itself.
    excess: Singles  # What confining the filter has cut off, added up.


class CorrelationFilter:
    """A filter that answers centred `features` with a Gaussian peak, `spread` cells wide.

    It minimises the expected squared error over the samples so far, which it knows by their mean
    and variance; so it leans on what stays the same.

    The `support`, a weight from 0 to 1 for each cell, confines the filter to the target, and the
    rest of the patch teaches it what to ignore (Galoogahi, Fagg and Lucey 2017). Each lesson is one
    round of the alternating direction method of multipliers, which goes on from the round before.
    """

    def __init__(self, spread: float, support: np.ndarray) -> None:
        shape = N_CHANNELS, CELLS, CELLS
        self.features, self._work, mean, weights, excess = (aligned_zeros(shape) for _ in range(5))
        self._support = aligned_copy(support)
        self._product = aligned_zeros((1, CELLS, CELLS))
        self._response = aligned_zeros((1, RESPONSE_SIDE, RESPONSE_SIDE))
        self._tall_scratch = aligned_zeros((RESPONSE_SIDE, CELLS))
        self._scratch = self._tall_scratch[:CELLS]
        self._plain = fourier.analysis(tapered=False)
        self._tapered, self._shifted = (fourier.analysis(tapered=True) for _ in range(2))

        bell = fourier.gaussian_spectrum(spread)
        wanted = aligned_copy(np.outer(bell, np.tile(bell, 2)))
        variance = aligned_zeros((N_CHANNELS, N_WAVES, CELLS))
        self._spectra = _Spectra(mean, variance, wanted, weights, excess)

    def respond(self) -> Singles:
        """Return the response to `features` at each shift of the target, in half cells."""
        fourier.forward(self._tapered, self.features, self._scratch, self._work)
        _apply(self._spectra.weights, self._work, self._product)
        fourier.inverse(_TO_RESPONSE, self._product, self._tall_scratch, self._response)
        return self._response[0]

    def learn(self, rate: float, across: float = 0.0, down: float = 0.0, rounds: int = 1) -> None:
        """Learn from `features`, in which the target lies this many cells from the centre."""
        spectra, work, scratch = self._spectra, self._work, self._scratch
        fourier.fill_analysis(self._shifted[0], down, True, False)
        fourier.fill_analysis(self._shifted[1], across, True, True)
        fourier.forward(self._shifted, self.features, scratch, work)
        _absorb(spectra, work, rate)
        for _ in range(rounds):
            _fit(spectra, work)
            np.copyto(spectra.excess, work)
            fourier.inverse(_TO_CELLS, work, scratch, work)
            work *= self._support
            fourier.forward(self._plain, work, scratch, spectra.weights)
            np.subtract(spectra.excess, spectra.weights, out=spectra.excess)


@jit
def _apply(weights: Singles, sample: Singles, product: Singles) -> None:
    for frequency in range(0, N_FREQUENCIES, LANES):
        real, imaginary = splat(0.0), splat(0.0)
        for index in range(frequency, sample.size, _AREA):
            a, b = load(weights, index), load(weights, index + N_FREQUENCIES)
            c, d = load(sample, index), load(sample, index + N_FREQUENCIES)
            real += a * c - b * d
            imaginary += a * d + b * c
        store(product, frequency, real)
        store(product, frequency + N_FREQUENCIES, imaginary)


@jit
def _absorb(spectra: _Spectra, sample: Singles, rate: float) -> None:
    """Move the running mean and variance towards a sample."""
    mean, variance = spectra.mean, spectra.variance
    for channel in range(N_CHANNELS):
        for frequency in range(0, N_FREQUENCIES, LANES):
            index, half_index = channel * _AREA + frequency, channel * N_FREQUENCIES + frequency
            squared = splat(0.0)
            for part in (index, index + N_FREQUENCIES):
                gap = load(sample, part) - load(mean, part)
                moved = load(mean, part) + gap * rate
                store(mean, part, select(abs(moved) > 1e-9, moved, 0.0))  # Denormals are slow.
                squared += gap * gap
            spread = (load(variance, half_index) + squared * rate) * (1 - rate)
            store(variance, half_index, spread + 1e-12)


@jit
def _fit(spectra: _Spectra, out: Singles) -> None:
    """Find the filter g that fits best while staying near p = weights - excess; write g + excess.

    At each frequency, g minimises |mean·g - wanted|² + variance·|g|² + stiffness·|g - p|².
    The matrix of that problem is a diagonal plus one outer product, so it has a closed form.
    """
    mean, variance, wanted, weights, excess = spectra
    for frequency in range(0, N_FREQUENCIES, LANES):
        error_real, error_imaginary = load(wanted, frequency), splat(0.0)
        energy = splat(1.0)
        for channel in range(N_CHANNELS):
            real = channel * _AREA + frequency
            imaginary = real + N_FREQUENCIES
            give = 1.0 / (load(variance, channel * N_FREQUENCIES + frequency) + _STIFFNESS)
            a, b = load(mean, real), load(mean, imaginary)
            c = (load(weights, real) - load(excess, real)) * give * _STIFFNESS
            d = (load(weights, imaginary) - load(excess, imaginary)) * give * _STIFFNESS
            error_real -= a * c - b * d
            error_imaginary -= a * d + b * c
            energy += (a * a + b * b) * give
            store(out, real, c + load(excess, real))
            store(out, imaginary, d + load(excess, imaginary))
        c, d = error_real / energy, error_imaginary / energy
        for channel in range(N_CHANNELS):
            real = channel * _AREA + frequency
            imaginary = real + N_FREQUENCIES
            give = 1.0 / (load(variance, channel * N_FREQUENCIES + frequency) + _STIFFNESS)
            a, b = load(mean, real) * give, load(mean, imaginary) * give
            store(out, real, load(out, real) + a * c + b * d)
            store(out, imaginary, load(out, imaginary) + a * d - b * c)
