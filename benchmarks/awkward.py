"""Inputs of any size that nothing was tuned to."""

import numpy as np
from PIL import Image, ImageDraw

from modeseek.samples import PHOTOGRAPH

PIXELS = (10_000, 200_000, 2_000_000)


def blobs(n: int, n_dims: int = 2, n_blobs: int = 12, box: float = 25) -> np.ndarray:
    rng = np.random.default_rng(7)
    centers = rng.uniform(-box, box, (n_blobs, n_dims))
    return centers[rng.integers(n_blobs, size=n)] + rng.normal(size=(n, n_dims))


def photo(n_pixels: int) -> np.ndarray:
    """Return a square of the sample photograph, mirrored as often as it takes."""
    side = round(n_pixels**0.5)
    whole = np.asarray(Image.open(PHOTOGRAPH))
    return np.pad(whole, [(0, side), (0, side), (0, 0)], "symmetric")[:side, :side].copy()


def text(n_pixels: int) -> np.ndarray:
    side = round(n_pixels**0.5)
    page = Image.new("RGB", (side, side), "white")
    for top in range(0, side, 12):
        ImageDraw.Draw(page).text(
            (0, top), f"{top} modes of a density " * (side // 90 + 1), "black"
        )
    return np.asarray(page)


def noise(n_pixels: int) -> np.ndarray:
    return np.random.default_rng(7).integers(0, 256, photo(n_pixels).shape, np.uint8)


def gradient(n_pixels: int) -> np.ndarray:
    rows, columns = np.indices(photo(n_pixels).shape[:2]) * (255 / n_pixels**0.5)
    return np.dstack([rows, columns, 255 - rows]).astype(np.uint8)


def volume(n_pixels: int) -> np.ndarray:
    """Return slices of 50 by 50 that drift to and fro over a grey photograph."""
    grey = photo(90_000)[100:, 150:200, 1]
    return np.stack([grey[abs(z % 40 - 20) :][:50] for z in range(n_pixels // 2500)])
