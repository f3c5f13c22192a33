"""modeseek cluster: find the modes of a table's rows, and label each row with its own."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from cyclopts import Parameter

from modeseek.cli.options import Flag, Jobs, Kernel, Output, given, parse_bandwidth
from modeseek.cli.scheduler import Scheduler, computing_on
from modeseek.cli.voice import Quiet, explaining_compilation, say
from modeseek.io.input import Reading
from modeseek.io.output import STREAM, check_ending, check_outputs, ending_of, replacing

if TYPE_CHECKING:
    from modeseek.cli.points import Columns
    from modeseek.io.table import Table

_MOST_EXACT_WORK = 2e13  # Rows squared, times columns: many hours of exact climbing.
_LARGEST_WHOLE_PARQUET = 10**9  # In bytes. A larger file is read in pieces, as a folder is.
_METRES = {"m": 1.0, "km": 1000.0, "mi": 1609.344}


def cluster(
    table: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    output: Output = None,
    modes: Path | None = None,
    plot: Path | None = None,
    columns: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    weight: str | None = None,
    bandwidth: str = "auto",
    kernel: Kernel | None = None,
    metric: Literal["auto", "euclidean", "cosine", "haversine"] = "auto",
    min_cluster_size: float | None = None,
    small_clusters: Literal["noise", "join"] = "noise",
    exact: Flag = False,
    max_iter: int | None = None,
    n_jobs: Jobs = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
    reading: Annotated[Reading | None, Parameter(name="*", group="Reading the table")] = None,
) -> None:
    """Find the clusters among the rows of a table.

    Prints the modes, densest first. Rows with a missing number get cluster -1.

    ```
    modeseek cluster points.csv -o clustered.csv --plot clusters.png
    modeseek cluster stops.xlsx --bandwidth 50m --modes places.geojson
    modeseek cluster wine.csv --columns alcohol hue -o -
    modeseek cluster trips/ --bandwidth 200m -o labelled/
    ```

    Parameters
    ----------
    table
        A CSV, TSV, Excel, Parquet or .npy file, a folder of Parquet files, or - for standard input.
    output
        The rows plus a column `cluster`: a .csv, .tsv, .json, .geojson, .xlsx or .parquet file,
        or - for standard output. For a folder: a new folder, or a .parquet, .csv or .tsv file.
    modes
        The table of modes, in any of the same formats.
    plot
        A picture of the clusters and the mode tree: a .png, .svg or .pdf file.
    columns
        The columns to use, by name or number. By default latitude and longitude if there are
        such, or else all that hold measurements.
    weight
        The column that says how much each row counts.
    bandwidth
        The window's radius; or one for each column, with commas; or a rule's name. Larger gives
        fewer clusters. For places it is in metres, or as in 5km.
    kernel
        How the window weighs what it covers. By default flat, if you give the bandwidth.
    metric
        `auto` is haversine for latitude and longitude, and Euclidean otherwise.
    min_cluster_size
        The fewest rows, or the least weight, that a cluster may have.
    small_clusters
        Whether smaller clusters become noise, with cluster -1, or join a neighbour.
    exact
        Climb from every row over every row, with no shortcuts.
    max_iter
        The most steps of a climb.
    """
    from modeseek.cli.cluster_summary import print_summary
    from modeseek.io.tables import TABLE_ENDINGS, check_format

    check_ending(None if modes == STREAM else modes, (*TABLE_ENDINGS, ".geojson"))
    check_ending(plot, (".png", ".svg", ".pdf", ".jpg"))
    check_format(modes)

    options = given(kernel=kernel, min_cluster_size=min_cluster_size, max_iter=max_iter)
    options |= given(small_clusters=small_clusters, exact=exact, n_jobs=n_jobs, progress=not quiet)
    job = _Job(table, output, modes, plot, columns or (), weight, metric, bandwidth, options)
    with contextlib.ExitStack() as drafts:

        def draft(path: Path) -> Path:
            return path if path == STREAM else drafts.enter_context(replacing(path))

        if scheduler or _needs_pieces(job):
            summary = _cluster_in_pieces(job, scheduler, draft)
        else:
            summary = _cluster_whole(job, reading or Reading(), draft)
    if STREAM not in (output, modes) and not (quiet and job.files):
        print_summary(summary)
    written = ", ".join(map(str, job.files))
    say(f"Wrote {written}." if written else "Give -o to save each row's cluster.")


class _Job(NamedTuple):
    source: Path
    output: Path | None
    modes: Path | None
    plot: Path | None
    columns: Sequence[str]
    weight: str | None
    metric: str
    bandwidth: str
    options: dict[str, Any]

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.output, self.modes, self.plot) if path and path != STREAM]


def _needs_pieces(job: _Job) -> bool:
    source = job.source
    is_parquet = ending_of(source) == ".parquet" and source.is_file()
    return source.is_dir() or (is_parquet and source.stat().st_size > _LARGEST_WHOLE_PARQUET)


def _cluster_whole(job: _Job, reading: Reading, draft: Callable[[Path], Path]) -> Table:
    import numpy as np

    import modeseek
    from modeseek.cli.cluster_summary import summarize
    from modeseek.cli.points import report_columns, select_columns, select_points
    from modeseek.io.tables import TABLE_ENDINGS, check_format, read_table, write_table

    check_ending(None if job.output == STREAM else job.output, (*TABLE_ENDINGS, ".geojson"))
    check_outputs(job.files, [job.source])
    table = read_table(job.source, reading)
    columns = select_columns(table, job.columns, job.weight, job.metric)
    points = select_points(table, columns, reading.decimal)
    report_columns(table, len(table), columns, is_chosen=not job.columns)
    check_format(job.output, points.table)
    place = _place_of_position(columns, job.files)
    if job.options["exact"] and len(points.X) * points.X.size > _MOST_EXACT_WORK:
        raise ValueError(f"--exact would take days on {len(points.X):,} rows. Leave it out.")

    shared = job.options | given(metric=points.metric, sample_weight=points.weights)
    window = _parse_bandwidth(job.bandwidth, points.metric)
    with explaining_compilation():
        found = modeseek.find_modes(points.X, window, **shared)
        sizes = np.bincount(found.labels + 1, minlength=len(found.centers) + 1)
        summary = summarize(found, columns, sizes)
        if job.plot:
            from modeseek.cli.figure import draw_clusters

            wanted = shared.keys() & {"metric", "sample_weight", "n_jobs", "progress"}
            draw_clusters(draft(job.plot), points, found, {name: shared[name] for name in wanted})
    if job.modes:
        write_table(draft(job.modes), summary, found.centers[:, place])
    if job.output:
        labels = {_label_name(table): points.for_every_row(found.labels, -1)}
        positions = points.for_every_row(points.X[:, place], float("nan"))
        write_table(draft(job.output), points.table.with_columns(labels), positions)
    return summary


def _cluster_in_pieces(job: _Job, scheduler: str | None, draft: Callable[[Path], Path]) -> Table:
    from modeseek.cli import cluster_folder
    from modeseek.cli.cluster_summary import summarize
    from modeseek.io.parquet_folder import collecting, open_folder
    from modeseek.io.tables import write_table

    _check_for_pieces(job)
    folder = open_folder(job.source)
    columns = cluster_folder.select_in_folder(folder, job.columns, job.weight, job.metric)
    place = _place_of_position(columns, job.files)
    window, output = _parse_bandwidth(job.bandwidth, columns.metric), job.output
    name = _label_name(folder.head) if output else ""
    with explaining_compilation(), computing_on(scheduler, job.options.get("n_jobs")):
        # Dask advises against what is meant here: one copy of the summary goes to the workers.
        warnings.filterwarnings("ignore", "Sending large graph")
        found = cluster_folder.find_in_folder(folder, columns, window, **job.options)
        output = draft(output) if output and ending_of(output) else output
        with collecting(output) if output else contextlib.nullcontext() as parts:
            sizes = cluster_folder.label_folder(folder, columns, found, parts, name)
            summary = summarize(found, columns, sizes)
            if job.modes:
                write_table(draft(job.modes), summary, found.centers[:, place])
    return summary


def _check_for_pieces(job: _Job) -> None:
    from modeseek.io.parquet_folder import JOINED_ENDINGS, list_files

    source, output = job.source, job.output
    if not source.is_dir() and ending_of(source) != ".parquet":
        raise ValueError("--scheduler needs a Parquet file, or a folder of them.")
    if job.plot:
        raise ValueError("--plot needs a table small enough to hold. Plot a sample of it.")
    if output and (output == STREAM or ending_of(output) not in ("", *JOINED_ENDINGS)):
        raise ValueError(
            f"Cannot write {output}: for a table in pieces, name a new folder, or a file that "
            f"ends in one of {', '.join(JOINED_ENDINGS)}."
        )
    if output and not ending_of(output) and output.exists():
        raise ValueError(f"Cannot write {output}: it already exists. Name a new folder.")
    check_outputs(job.files, list_files(source))
    for path in job.files:
        if path.resolve().is_relative_to(source.resolve()):
            raise ValueError(f"Cannot write {path}: it is inside the input, and would join it.")


def _parse_bandwidth(text: str, metric: str) -> Any:
    distance = re.fullmatch(r"([\d.]+) ?(m|km|mi)", text.lower())
    if distance and metric == "haversine":
        return parse_bandwidth(distance[1]) * _METRES[distance[2]]
    return parse_bandwidth(text)


def _place_of_position(used: Columns, files: list[Path]) -> list[int]:
    """Return which of the columns in use are latitude and longitude, if an output needs them."""
    from modeseek.io.coordinates import find_position

    if not any(ending_of(path) == ".geojson" for path in files):
        return []
    position = used.names if used.metric == "haversine" else find_position(used.names)
    if not position:
        raise ValueError("GeoJSON needs latitude and longitude among the columns in use.")
    return [used.names.index(name) for name in position]


def _label_name(table: Table) -> str:
    from modeseek.io.table import unused_name

    name = unused_name("cluster", table.columns)
    if name != "cluster":
        warnings.warn(f"the table has a column cluster, so the new one is {name}.", stacklevel=2)
    return name
