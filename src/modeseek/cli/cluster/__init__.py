"""modeseek cluster: find the modes of a table's rows, and label each row with its own."""

import contextlib
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from modeseek.cli.options import Flag, Jobs, Kernel, Output, given
from modeseek.cli.scheduler import Scheduler
from modeseek.cli.voice import Quiet, say
from modeseek.io.input import Reading
from modeseek.io.output import STREAM, check_ending, ending_of, names_folder

_LARGEST_WHOLE_PARQUET = 10**9  # In bytes. A larger file is read in pieces, as a folder is.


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
    from modeseek.cli.cluster.job import Job, check_table_ending
    from modeseek.cli.cluster.pieces import cluster_in_pieces
    from modeseek.cli.cluster.summary import print_summary
    from modeseek.cli.cluster.whole import cluster_whole
    from modeseek.io.tables import check_format

    check_table_ending(modes)
    check_ending(plot, (".png", ".svg", ".pdf", ".jpg"))
    check_format(modes)

    options = given(kernel=kernel, min_cluster_size=min_cluster_size, max_iter=max_iter)
    options |= given(small_clusters=small_clusters, exact=exact, n_jobs=n_jobs, progress=not quiet)
    with contextlib.ExitStack() as drafts:
        job = Job(
            source=table,
            output=Path(output) if output else None,
            modes=modes,
            plot=plot,
            columns=columns or (),
            weight=weight,
            metric=metric,
            bandwidth=bandwidth,
            options=options,
            drafts=drafts,
        )
        if scheduler or _needs_pieces(table):
            summary = cluster_in_pieces(job, scheduler, to_folder=names_folder(output or ""))
        else:
            summary = cluster_whole(job, reading or Reading())
    if STREAM not in (job.output, modes) and not (quiet and job.files):
        print_summary(summary)
    written = ", ".join(map(str, job.files))
    say(f"Wrote {written}." if written else "Give -o to save each row's cluster.")


def _needs_pieces(source: Path) -> bool:
    is_parquet = ending_of(source) == ".parquet" and source.is_file()
    return source.is_dir() or (is_parquet and source.stat().st_size > _LARGEST_WHOLE_PARQUET)
