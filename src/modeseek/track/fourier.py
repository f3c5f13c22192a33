"""Fourier transforms of small square planes, as matrix products.

At this size two products on vectors beat a fast transform, and the matrices do more for free: they
taper a plane, shift it by a fraction of a cell, or read the result on a finer grid.

Positions count from the plane's centre, and the highest frequency is left out. A spectrum has the
plane's shape: real parts fill the upper half and imaginary parts the lower. Within a half, the row
is the vertical frequency and the columns are the horizontal ones, first positive, then negative.
"""

import math
from typing import TypeAlias

import numpy as np

from modeseek.runtime.jit import jit
from modeseek.runtime.vector import LANES, Singles, aligned_copy, load, splat, store
from modeseek.track.features import CELLS
from modeseek.track.frame import centered_steps

Pair: TypeAlias = tuple[Singles, Singles]
"""A matrix for the vertical axis, and the transpose of one for the horizontal."""

N_WAVES = CELLS // 2
N_FREQUENCIES = CELLS * N_WAVES


def synthesis(n_samples: int, n_cells: int = CELLS) -> np.ndarray:
    """Return the matrix that reads the spectrum of `n_cells` values at `n_samples` places."""
    waves = np.arange(n_cells // 2)
    phases = 2 * np.pi * np.outer(centered_steps(n_samples), waves)
    gains = np.where(waves > 0, 2, 1) / n_cells
    return np.hstack([np.cos(phases) * gains, np.sin(phases) * gains])


def both_axes(matrix: np.ndarray) -> Pair:
    """Return the pair that applies one matrix along both axes."""
    return aligned_copy(matrix), aligned_copy(matrix.T)


def analysis(*, tapered: bool) -> Pair:
    """Return the pair that takes a plane's spectrum."""
    matrix = np.empty((CELLS, CELLS), np.float32)
    fill_analysis(matrix, 0.0, tapered, False)
    return both_axes(matrix)


def gaussian_spectrum(spread: float, n_cells: int = CELLS) -> np.ndarray:
    """Return the spectrum along one axis of a centred bell that is 1 high. It is real."""
    angular = 2 * np.pi * np.arange(n_cells // 2) / n_cells
    return math.sqrt(2 * math.pi) * spread * np.exp(-0.5 * (spread * angular) ** 2)


@jit
def fill_analysis(matrix: Singles, center: float, tapered: bool, transposed: bool) -> None:
    """Write the matrix that takes a spectrum, about an origin `center` cells from the middle."""
    n_cells, n_waves = len(matrix), len(matrix) // 2
    for cell in range(n_cells):
        phase = 2 * math.pi * (cell + 0.5 - n_cells / 2 - center) / n_cells
        cos, sin = math.cos(phase), math.sin(phase)
        real, imaginary = 1.0, 0.0
        if tapered:
            real = (1 + cos) / 2 if abs(phase) < math.pi else 0.0
        for wave in range(n_waves):
            if transposed:
                matrix[cell, wave], matrix[cell, n_waves + wave] = real, imaginary
            else:
                matrix[wave, cell], matrix[n_waves + wave, cell] = real, imaginary
            real, imaginary = real * cos - imaginary * sin, real * sin + imaginary * cos


@jit
def multiply(a: Singles, b: Singles, product: Singles) -> None:
    """Multiply matrices, in whole blocks: of 4 by 8 values of `a`, and 8 by 2 vectors of `b`."""
    (n_rows, n_columns), n_inner = product.shape, len(b)
    for row in range(0, n_rows, 4):
        for column in range(0, n_columns, 2 * LANES):
            p0 = p1 = p2 = p3 = q0 = q1 = q2 = q3 = splat(0.0)
            for block in range(0, n_inner, 8):
                for step in range(8):  # Unrolled, which leaves little but the multiplications.
                    inner = np.uint64(block + step)
                    p = load(b, (block + step) * n_columns + column)
                    q = load(b, (block + step) * n_columns + column + LANES)
                    a0, a1 = a[np.uint64(row), inner], a[np.uint64(row + 1), inner]
                    a2, a3 = a[np.uint64(row + 2), inner], a[np.uint64(row + 3), inner]
                    p0, p1, p2, p3 = p0 + p * a0, p1 + p * a1, p2 + p * a2, p3 + p * a3
                    q0, q1, q2, q3 = q0 + q * a0, q1 + q * a1, q2 + q * a2, q3 + q * a3
            for offset, (p, q) in enumerate(((p0, q0), (p1, q1), (p2, q2), (p3, q3))):
                store(product, (row + offset) * n_columns + column, p)
                store(product, (row + offset) * n_columns + column + LANES, q)


@jit
def sandwich(
    left: Singles, planes: Singles, right: Singles, scratch: Singles, out: Singles
) -> None:
    """Write ``left @ planes @ right`` to `out`. Each ``left @ plane`` passes through `scratch`."""
    for index in range(len(planes)):
        multiply(left, planes[index], scratch)
        multiply(scratch, right, out[index])


@jit
def _recombine(planes: Singles, sign: float, gain: float) -> None:
    """Turn products of sines and cosines into complex waves (`sign` 1), or back (`sign` -1)."""
    for plane in range(0, planes.size, CELLS * CELLS):
        for row in range(plane, plane + N_FREQUENCIES, CELLS):
            for upper in range(row, row + N_WAVES, LANES):
                lower = upper + N_FREQUENCIES
                a, b = load(planes, upper) * gain, load(planes, upper + N_WAVES) * gain
                c, d = load(planes, lower) * gain, load(planes, lower + N_WAVES) * gain
                if sign > 0:
                    a, b, c, d = a - d, a + d, c + b, c - b
                else:
                    a, b, c, d = a + b, c - d, c + d, b - a
                store(planes, upper, a)
                store(planes, upper + N_WAVES, b)
                store(planes, lower, c)
                store(planes, lower + N_WAVES, d)


def forward(analysis: Pair, planes: Singles, scratch: Singles, spectra: Singles) -> None:
    """Write the spectra of planes, which may be the same array."""
    sandwich(analysis[0], planes, analysis[1], scratch, spectra)
    _recombine(spectra, 1.0, 1.0)


def inverse(synthesis: Pair, spectra: Singles, scratch: Singles, planes: Singles) -> None:
    """Write the planes that have these spectra, which are used up."""
    _recombine(spectra, -1.0, 0.5)
    sandwich(synthesis[0], spectra, synthesis[1], scratch, planes)
