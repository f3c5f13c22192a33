"""Images in and out. The ending of a name chooses the format."""

import dataclasses
import math
import warnings
from pathlib import Path

import numpy as np

from modeseek.io.extras import require
from modeseek.io.input import RefusalError, reading
from modeseek.io.nifti import read_nifti, write_nifti
from modeseek.io.output import ending_of
from modeseek.io.photos import read_photo, write_photo
from modeseek.io.picture import Picture, assemble, check_size, fits

_TIFF, _NIFTI, _JPEG = (".tif", ".tiff"), (".nii", ".nii.gz"), (".jpg", ".jpeg")
LABEL_ENDINGS = (".png", *_TIFF, *_NIFTI, ".npy")
PHOTO_ENDINGS = (".png", *_JPEG, ".webp")
IMAGE_ENDINGS = (*PHOTO_ENDINGS, *_TIFF, *_NIFTI, ".npy")
_MOST_BANDS_IN_AN_ARRAY = 16
_LONGEST_SIDE = {".webp": 16_383} | dict.fromkeys(_JPEG, 65_500) | dict.fromkeys(_NIFTI, 32_767)


def read_image(path: Path) -> Picture:
    """Read an image or a volume. Its `pixels` are upright, at full depth, and without alpha."""
    with reading(path, "an image"):
        if is_tiff(path):
            from modeseek.io.tiff import read_tiff

            return read_tiff(path)
        if ending_of(path) in _NIFTI:
            return read_nifti(path)
        return _read_array(path) if ending_of(path) == ".npy" else read_photo(path)


def is_tiff(path: Path) -> bool:
    """Go by a file's first bytes, whatever its name."""
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def _read_array(path: Path) -> Picture:
    array: np.ndarray = np.lib.format.open_memmap(path, mode="r")
    if array.ndim not in (2, 3, 4) or array.size == 0:
        raise RefusalError(f"an array of shape {array.shape} is neither an image nor a volume.")
    if array.ndim == 2 or (array.ndim == 3 and array.shape[-1] > _MOST_BANDS_IN_AN_ARRAY):
        array = array[..., np.newaxis]
    check_size(array.shape[:-1], array.shape[-1])
    is_rgba = array.shape[-1] == 4 and array.dtype == np.uint8
    return assemble(np.array(array), alpha_band=-1 if is_rgba else None)


def _write_array(path: Path, picture: Picture) -> None:
    bands = picture.pixels
    if picture.alpha is not None and _is_rgb(picture):
        bands = np.concatenate([bands, picture.alpha[..., np.newaxis]], axis=-1)
    np.save(path, bands)


def _is_rgb(picture: Picture) -> bool:
    """Tell whether it is 8-bit colour: only then is an array's fourth band read as alpha."""
    return picture.n_bands == 3 and picture.pixels.dtype == np.uint8


def check_format(path: Path, picture: Picture) -> None:
    """Refuse to write a picture in a format that would lose its depth, bands or mask."""
    ending = ending_of(path)
    if ending not in _TIFF:
        check_fits(path, picture)
    if ending in _NIFTI:
        require("nibabel", "Writing NIfTI")
    is_photo, dtype = ending in PHOTO_ENDINGS, picture.pixels.dtype
    depths = (np.uint8, np.uint16) if ending == ".png" else (np.uint8,)
    drops_alpha = ending in _JPEG + _NIFTI or (ending == ".npy" and not _is_rgb(picture))
    if is_photo and (len(picture.shape) > 2 or picture.n_bands not in (1, 3)):
        loss, remedy = picture.describe(), ".tif"
    elif (is_photo and dtype not in depths) or (ending in _NIFTI and dtype == np.float16):
        loss, remedy = f"{dtype} values", ".tif"
    elif ending in _JPEG and picture.mask is not None:
        loss, remedy = "transparent or missing pixels", ".png"
    elif drops_alpha and not picture.is_opaque():
        loss, remedy = "this image's transparency", ".png" if is_photo else ".tif"
    else:
        return
    raise ValueError(f"Cannot write {path}: {ending} cannot hold {loss}. Use {remedy}.")


def check_fits(path: Path, picture: Picture) -> None:
    """Refuse a picture too long for its format, or too large to hold in memory all at once."""
    ending = ending_of(path)
    has_held_it = ending in _NIFTI and picture.nifti_header is not None  # It may be NIfTI-2.
    if not has_held_it and max(picture.shape) > _LONGEST_SIDE.get(ending, math.inf):
        raise ValueError(
            f"Cannot write {path}: {ending} cannot hold a side of over "
            f"{_LONGEST_SIDE[ending]:,} pixels, and this is {picture.describe()}."
        )
    if not fits(picture.shape, picture.n_bands):
        raise ValueError(
            f"Cannot write {path} for {picture.describe()}: at that size, only labels as .tif, "
            "polygons, tables and smoothed .tif files are written."
        )


def check_label_format(path: Path, source: Picture) -> None:
    """Refuse to write the labels of `source` in a format that cannot hold them."""
    check_format(path, source.with_labels(np.broadcast_to(np.uint16(0), source.shape)))


def ending_for(source: Path) -> str:
    """Choose a format that can hold whatever a file of this kind does."""
    return ending_of(source) if ending_of(source) in LABEL_ENDINGS else ".png"


def write_image(path: Path, picture: Picture) -> None:
    """Write a picture that has passed `check_format`."""
    ending = ending_of(path)
    if ending in _TIFF:
        from modeseek.io.tiff import write_tiff

        write_tiff(path, picture)
        return
    picture = picture.loaded()
    if ending in _NIFTI:
        write_nifti(path, picture)
    elif ending == ".npy":
        _write_array(path, picture)
    else:
        write_photo(path, picture)


def write_labels(path: Path, labels: np.ndarray, source: Picture) -> None:
    """Write labels without loss, placed on the map or in the scanner as their source is."""
    picture = source.with_labels(labels)
    write_image(path, _fitted_to_png(picture.loaded()) if ending_of(path) == ".png" else picture)


def _fitted_to_png(picture: Picture) -> Picture:
    labels, largest = picture.pixels, int(picture.pixels.max())
    if largest < 2**16:
        return dataclasses.replace(picture, pixels=labels.astype(np.uint16))
    if largest >= 2**24:
        raise ValueError(f"A PNG cannot hold {largest:,} labels. Use .tif.")
    warnings.warn(
        f"{largest:,} labels do not fit in a grey PNG, so each is written as a colour: "
        "65536 R + 256 G + B. A .tif holds them as plain numbers.",
        stacklevel=2,
    )
    digits = labels.astype(">u4", order="C").view(np.uint8).reshape(*labels.shape, 4)
    return Picture(np.ascontiguousarray(digits[..., 1:]), channel_axis=-1)
