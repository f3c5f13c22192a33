"""modeseek cluster on Parquet files too large to hold: each piece is a task for Dask."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import modeseek
from modeseek.api.modes import Modes
from modeseek.cli.points import Columns, report_columns, select_columns
from modeseek.cli.voice import count
from modeseek.io import parquet_folder
from modeseek.io.coordinates import list_names
from modeseek.io.extras import require
from modeseek.io.output import replacing
from modeseek.io.parquet_folder import Folder, Piece
from modeseek.io.table import Table

_PURPOSE = "Clustering a folder"


def select_in_folder(
    folder: Folder, columns: Sequence[str], weight: str | None, metric: str
) -> Columns:
    """Choose the columns by the first rows. Folder names are no measurements, unless named."""
    head = folder.head
    usual = [name for name in folder.numeric if name not in folder.from_paths or name == weight]
    if usual and not columns:
        head = Table({name: head.columns[name] for name in usual}, head.row_numbers)
    chosen = select_columns(head, columns, weight, metric)
    if others := [name for name in chosen.all_names if name not in folder.numeric]:
        raise ValueError(f"In Parquet files, {list_names(others)} must be stored as numbers.")
    report_columns(folder.head, folder.n_rows, chosen, is_chosen=not columns)
    return chosen


def find_in_folder(folder: Folder, columns: Columns, bandwidth: Any, **options: Any) -> Modes:
    """Find the modes of the rows that have all their numbers. The labels are lazy."""
    dask, arrays = require("dask", _PURPOSE), require("dask.array", _PURPOSE)
    names, n_dims = columns.all_names, len(columns.names)
    numbers = arrays.concatenate(
        [
            arrays.from_delayed(
                dask.delayed(_read_usable)(_as_task(piece), names), (np.nan, len(names)), float
            )
            for piece in folder.pieces
        ],
        allow_unknown_chunksizes=True,
    )
    options["metric"] = columns.metric
    options["sample_weight"] = numbers[:, -1] if columns.weight_names else None
    return modeseek.find_modes(numbers[:, :n_dims], bandwidth, **options)


def label_folder(
    folder: Folder, columns: Columns, found: Modes, parts: Path | None, name: str
) -> np.ndarray:
    """Write labelled rows into `parts`, if given. Return the sizes of noise and each cluster."""
    dask = require("dask", _PURPOSE)
    labels: Any = found.labels
    tasks = [
        dask.delayed(_finish_piece)(
            _as_task(piece), columns.all_names, own, parts and parts / f"{k:07}.parquet", name
        )
        for k, (piece, own) in enumerate(zip(folder.pieces, labels.to_delayed(), strict=True))
    ]
    sizes = np.zeros(len(found.centers) + 1, np.int64)
    for clusters, counts in dask.compute(*tasks):
        sizes[clusters + 1] += counts
    if n_skipped := folder.n_rows - int(sizes.sum()):
        warnings.warn(
            f"skipped {count(n_skipped, 'row')} with a missing or infinite number, and gave "
            "cluster -1.",
            stacklevel=2,
        )
    return sizes


def _as_task(piece: Piece) -> Any:
    return require("dask", _PURPOSE).delayed(piece, traverse=False)


def _read_usable(piece: Piece, names: list[str]) -> np.ndarray:
    numbers = piece.read_numbers(names)
    is_finite = np.isfinite(numbers)
    return numbers if is_finite.all() else numbers[is_finite.all(axis=1)]


def _finish_piece(
    piece: Piece, names: list[str], labels: np.ndarray, part: Path | None, name: str
) -> tuple[np.ndarray, np.ndarray]:
    if part:
        column = labels
        if len(labels) < piece.n_rows:
            column = np.full(piece.n_rows, -1)
            column[np.isfinite(piece.read_numbers(names)).all(axis=1)] = labels
        with replacing(part) as draft:  # So that the task may be run again.
            parquet_folder.write_part(draft, piece, name, column)
    counts = np.bincount(labels + 1)
    return np.flatnonzero(counts) - 1, counts[counts > 0]
