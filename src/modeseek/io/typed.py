"""Columns as the formats with types need them. Text becomes numbers only if all of it can."""

import math
import re

import numpy as np

from modeseek.io.numbers import is_missing
from modeseek.io.table import TEXT, blocks

# Text that loses nothing by becoming a number: no leading zero, and not too long to hold exactly.
_PLAIN_NUMBER = r"-?+(?:0|[1-9][0-9]{0,14}+)(?:\.[0-9]++)?+(?:[eE][+-]?+[0-9]{1,2}+)?+"
_OTHER_CELL = re.compile(rf"\0(?!{_PLAIN_NUMBER}\0)([^\0]*+)(?=\0)")  # NUL parts the cells.


def find_gaps(column: np.ndarray) -> np.ndarray | None:
    """Tell which cells are missing, if this is text and all the others are plain numbers."""
    if column.dtype != TEXT:
        return None
    gaps = np.zeros(len(column), bool)
    for block in blocks(len(column)):
        cells = column[block].tolist()
        joined = "\0".join(["", *cells, ""])
        others = set(_OTHER_CELL.findall(joined))
        if joined.count("\0") > len(cells) + 1 or not all(map(is_missing, others)):
            return None
        if others:
            gaps[block] = list(map(others.__contains__, cells))
    return None if gaps.all() else gaps


def as_typed(column: np.ndarray) -> np.ma.MaskedArray:
    """Return a column's values, masked where there is none."""
    if (gaps := find_gaps(column)) is None:
        return without_voids(column)
    filled = column[~gaps] if gaps.any() else column
    texts = ("".join(filled[block].tolist()) for block in blocks(len(filled)))
    is_whole = not any(mark in text for text in texts for mark in ".eE")
    numbers = np.zeros(len(column), np.int64 if is_whole else np.float64)
    numbers[~gaps] = filled.astype(numbers.dtype)
    return np.ma.array(numbers, mask=gaps)


def without_voids(column: np.ndarray) -> np.ma.MaskedArray:
    """Mask a stored value that is empty, NaN or infinite. Text as it was typed stays whole."""
    if column.dtype.kind == "f":
        return np.ma.array(column, mask=~np.isfinite(column))
    if column.dtype.kind not in "OU":
        return np.ma.array(column)
    cells = column.astype(object, copy=False)
    is_void = (cells == "") | (cells != cells) | (cells == math.inf) | (cells == -math.inf)
    return np.ma.array(cells, mask=is_void)
