"""The form in which every stage reads an image, and the ways into and out of it."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modeseek.image.color import from_srgb, to_srgb
from modeseek.runtime.pool import Pool
from modeseek.runtime.vector import LANES

_CHUNK = 1 << 15


class PreparedImage(NamedTuple):
    """An image as planes of float32. A 2-d image is a volume of one slice.

    Attributes
    ----------
    values : ndarray of shape (n_bands, depth, height, width)
        C-ordered values in the working colour space; NaN in every band of a masked pixel.
    valid : ndarray of bool, shape (depth, height, width)
        False where a pixel is masked.
    spacing : tuple of float
        The distance between pixels along depth, height and width.
    color_space : {"lab", "luv", None}
        None means the image's own values.
    shape : tuple of int
        The shape that labels have for the user: (height, width) or (depth, height, width).
    """

    values: NDArray[np.float32]
    valid: NDArray[np.bool_]
    spacing: tuple[float, float, float]
    color_space: str | None
    shape: tuple[int, ...]


class Encoding(NamedTuple):
    """How the user's values become working values. It is chosen once for a whole image.

    With a colour space, `unit` is the value of white. Without, a working value is
    ``(value - origin) / unit``, which lets float32 hold data that it otherwise could not.
    """

    color_space: str | None = None
    origin: Any = 0.0
    unit: Any = 1.0


def prepare(
    pixels: NDArray[Any],
    encoding: Encoding,
    pool: Pool,
    *,
    mask: NDArray[np.bool_] | None = None,
    spacing: tuple[float, ...] | None = None,
) -> PreparedImage:
    """Convert `pixels`, of shape ([depth,] height, width, n_bands).

    A pixel is masked where `mask` is false, or any of its bands is not finite.
    """
    shape, n_bands = pixels.shape[:-1], pixels.shape[-1]
    rows = pixels.reshape(-1, n_bands)
    values = np.empty((n_bands, len(rows)), np.float32)
    valid = np.ones(len(rows), bool) if mask is None else mask.flatten()
    rescaled = bool(np.any(encoding.origin) or np.any(encoding.unit != 1))

    def convert(start: int, stop: int) -> None:
        source, target, usable = rows[start:stop].T, values[:, start:stop], valid[start:stop]
        with np.errstate(over="ignore"):
            if encoding.color_space:
                target[:] = _recolor(from_srgb, source, encoding)
            else:
                target[:] = (
                    (source.T - encoding.origin).T / _column(encoding) if rescaled else source
                )
        if pixels.dtype.kind == "f":
            usable &= np.isfinite(target).all(axis=0)
        if not usable.all():
            target[:, ~usable] = np.nan

    pool.map(convert, len(rows), _CHUNK)
    volume = (1, *shape)[-3:]
    steps = spacing or (1.0, 1.0)
    return PreparedImage(
        values.reshape(n_bands, *volume),
        valid.reshape(volume),
        (steps[0], steps[-2], steps[-1]),
        encoding.color_space,
        shape,
    )


def restore(image: PreparedImage, encoding: Encoding, pixels: NDArray[Any], pool: Pool) -> None:
    """Undo `prepare`, writing over `pixels` wherever the image is not masked.

    `pixels` has shape (n_pixels, n_bands).
    """
    values, valid = image.values.reshape(len(image.values), -1), image.valid.ravel()

    def convert(start: int, stop: int) -> None:
        planes, usable = values[:, start:stop], valid[start:stop]
        if encoding.color_space:
            planes = _recolor(to_srgb, planes, encoding)
        else:
            planes = planes.astype(np.result_type(pixels.dtype, np.float32))
            planes *= _column(encoding)
            planes += np.reshape(encoding.origin, (-1, 1))
        if pixels.dtype.kind != "f":
            np.clip(np.rint(planes, out=planes), *_limits(pixels.dtype), out=planes)
        where = True if usable.all() else usable
        for band, plane in enumerate(planes):
            np.copyto(pixels[start:stop, band], plane, casting="unsafe", where=where)

    with np.errstate(invalid="ignore"):
        pool.map(convert, len(valid), _CHUNK)


def _column(encoding: Encoding) -> NDArray[np.float64]:
    return np.reshape(encoding.unit, (-1, 1))


def _limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind == "b":
        return 0, 1
    # The top of a 64-bit type rounds up, out of range, as a float.
    top = np.iinfo(dtype).max
    return np.iinfo(dtype).min, top if dtype.itemsize < 8 else math.nextafter(top, 0)


def _recolor(kernel: Any, planes: NDArray[Any], encoding: Encoding) -> NDArray[np.float32]:
    n_pixels = planes.shape[1]
    padded = np.empty((3, math.ceil(n_pixels / LANES) * LANES), np.float32)
    padded[:, :n_pixels], padded[:, n_pixels:] = planes, 0
    kernel(padded, float(encoding.unit), encoding.color_space == "luv")
    return padded[:, :n_pixels]
