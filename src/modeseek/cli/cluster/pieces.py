"""modeseek cluster on Parquet files too large to hold: each piece is a task for Dask."""

import contextlib
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import modeseek
from modeseek.api.modes import Modes
from modeseek.cli.cluster.job import Job, label_name
from modeseek.cli.cluster.points import Columns, report_columns, select_columns
from modeseek.cli.cluster.summary import summarize
from modeseek.cli.scheduler import computing_on
from modeseek.cli.voice import count, explaining_compilation
from modeseek.io import parquet_folder
from modeseek.io.coordinates import list_names
from modeseek.io.extras import require
from modeseek.io.output import STREAM, check_outputs, ending_of, replacing
from modeseek.io.parquet_folder import JOINED_ENDINGS, Folder, Piece
from modeseek.io.table import Table
from modeseek.io.tables import write_table

_PURPOSE = "Clustering a folder"


def cluster_in_pieces(job: Job, scheduler: str | None, *, to_folder: bool) -> Table:
    """Cluster, then label and write each piece. Return the table of modes."""
    _check(job, to_folder)
    folder = parquet_folder.open_folder(job.source)
    columns = _select_columns(folder, job)
    place, window = job.place_of_position(columns), job.window(columns)
    name = label_name(folder.head) if job.output else ""
    with explaining_compilation(), computing_on(scheduler, job.options.get("n_jobs")):
        # Dask advises against what is meant here: one copy of the summary goes to the workers.
        warnings.filterwarnings("ignore", "Sending large graph")
        found = _find_modes(folder, columns, window, **job.options)
        with _collecting(job, to_folder) as parts:
            summary = summarize(found, columns, _label(folder, columns, found, parts, name))
            if job.modes:
                write_table(job.draft(job.modes), summary, found.centers[:, place])
    return summary


def _check(job: Job, to_folder: bool) -> None:
    source, output = job.source, job.output
    if not source.is_dir() and ending_of(source) != ".parquet":
        raise ValueError("--scheduler needs a Parquet file, or a folder of them.")
    if job.plot:
        raise ValueError("--plot needs a table small enough to hold. Plot a sample of it.")
    if output and (output == STREAM or not (to_folder or ending_of(output) in JOINED_ENDINGS)):
        raise ValueError(
            f"Cannot write {output}: for a table in pieces, name a new folder, as in out/, or a "
            f"file that ends in one of {', '.join(JOINED_ENDINGS)}."
        )
    if output and to_folder and output.exists():
        raise ValueError(f"Cannot write {output}: it already exists. Name a new folder.")
    check_outputs(job.files, parquet_folder.list_files(source))
    for path in job.files:
        if path.resolve().is_relative_to(source.resolve()):
            raise ValueError(f"Cannot write {path}: it is inside the input, and would join it.")


def _collecting(job: Job, to_folder: bool) -> contextlib.AbstractContextManager[Path | None]:
    if job.output is None:
        return contextlib.nullcontext()
    target = job.output if to_folder else job.draft(job.output)
    return parquet_folder.collecting(target, joined=not to_folder)


def _select_columns(folder: Folder, job: Job) -> Columns:
    """Choose the columns by the first rows. Folder names are no measurements, unless named."""
    head, columns, weight = folder.head, job.columns, job.weight
    usual = [name for name in folder.numeric if name not in folder.from_paths or name == weight]
    if usual and not columns:
        head = Table({name: head.columns[name] for name in usual}, head.row_numbers)
    chosen = select_columns(head, columns, weight, job.metric)
    if others := [name for name in chosen.all_names if name not in folder.numeric]:
        raise ValueError(f"In Parquet files, {list_names(others)} must be stored as numbers.")
    report_columns(folder.head, folder.n_rows, chosen, is_chosen=not columns)
    return chosen


def _find_modes(folder: Folder, columns: Columns, bandwidth: Any, **options: Any) -> Modes:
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


def _label(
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
