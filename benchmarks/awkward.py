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
    """Return a cube whose slices are a grey photograph that drifts."""
    side = round(n_pixels ** (1 / 3))
    grey = photo(4 * side * side)[..., 1]
    return np.stack([grey[z : z + side, :side] for z in range(side)])
