"""From pixels to regions: labelling the groups of touching pixels that are alike."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modeseek.core.union_find import unite
from modeseek.image.regions import Labels
from modeseek.runtime.jit import jit

# The bits that say a pixel is linked to the one before it along each axis.
_BACK, _UP, _LEFT = 1, 2, 4


class _Rows(NamedTuple):
    """An image as rows, counted through all its slices."""

    lines: NDArray[Any]  # For each band.
    tolerances: NDArray[Any]
    valid: NDArray[np.bool_]
    linkable: NDArray[np.bool_]
    height: int


def connect(
    planes: NDArray[Any],
    tolerances: NDArray[np.float64],
    valid: NDArray[np.bool_],
    linkable: NDArray[np.bool_] | None = None,
) -> Labels:
    """Label the groups of touching pixels that differ by under the tolerance in every plane.

    A valid pixel that is not `linkable` stays on its own.
    """
    labels = np.empty(valid.shape, np.int32)
    n_bands, _, height, width = planes.shape
    rows = _Rows(
        planes.reshape(n_bands, -1, width),
        tolerances.astype(planes.dtype),
        valid.reshape(-1, width),
        (valid if linkable is None else valid & linkable).reshape(-1, width),
        height,
    )
    _connect(rows, labels.reshape(-1))
    return labels


@jit
def _connect(rows: _Rows, labels: Labels) -> None:
    """Use `labels` first as each pixel's parent, which is never a later pixel."""
    valid, height = rows.valid, rows.height
    n_rows, width = valid.shape
    links, above = np.zeros(width, np.uint8), np.zeros(width, np.uint8)
    for row in range(n_rows):
        links, above = above, links
        for column in range(width):
            links[column] = 0
        _mark_links(rows, row, row, 1, _LEFT, links)
        if row % height:
            _mark_links(rows, row, row - 1, 0, _UP, links)
        if row >= height:
            _mark_links(rows, row, row - height, 0, _BACK, links)
        run = before = 0
        for column in range(width):
            pixel, own = row * width + column, links[column]
            run = run if own & _LEFT else pixel
            labels[pixel] = run
            # A link that closes a square of links adds nothing.
            if own & _UP and not (own & above[column] & _LEFT and before & _UP):
                run = unite(labels, run, pixel - width)
            if own & _BACK:
                run = unite(labels, run, pixel - height * width)
            before = own

    n_regions = 0
    for row in range(n_rows):
        for column in range(width):
            pixel = row * width + column
            is_first = labels[pixel] == pixel
            label = n_regions if is_first else labels[np.uint32(labels[pixel])]
            labels[pixel] = label if valid[row, column] else -1
            n_regions += is_first & valid[row, column]


@jit(inline=True)
def _mark_links(
    rows: _Rows, row: int, other: int, shift: int, bit: int, links: NDArray[np.uint8]
) -> None:
    """Set `bit` where a pixel is like the one in the `other` row, `shift` columns to the left."""
    lines, tolerances, _, linkable, _ = rows
    marks, here, there = links[shift:], linkable[row, shift:], linkable[other]
    for column in range(len(marks)):
        marks[column] |= bit * (here[column] & there[column])
    for band in range(len(lines)):
        ours, theirs, tolerance = lines[band, row, shift:], lines[band, other], tolerances[band]
        for column in range(len(marks)):
            marks[column] &= 255 if abs(ours[column] - theirs[column]) < tolerance else 255 - bit
