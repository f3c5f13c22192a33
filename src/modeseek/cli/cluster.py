"""modeseek cluster: find the modes of a table's rows, and label each row with its own."""

from __future__ import annotations

import contextlib
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from modeseek.cli.options import Flag, Jobs, Kernel, Output, given, parse_bandwidth
from modeseek.cli.voice import Quiet, count, explaining_compilation, say
from modeseek.io.input import Reading
from modeseek.io.output import STREAM, check_ending, check_outputs, ending_of, replacing

if TYPE_CHECKING:
    from modeseek.api.points import Modes
    from modeseek.cli.points import Points
    from modeseek.io.table import Table

_MOST_PRINTED = 20
_MOST_EXACT_WORK = 2e13  # Rows squared, times columns: many hours of exact climbing.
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
    quiet: Quiet = False,
    reading: Annotated[Reading | None, Parameter(name="*", group="Reading the table")] = None,
) -> None:
    """Find the clusters among the rows of a table.

    Prints the modes, densest first. Rows with a missing number get cluster -1.

    ```
    modeseek cluster points.csv -o clustered.csv --plot clusters.png
    modeseek cluster stops.xlsx --bandwidth 50m --modes places.geojson
    modeseek cluster wine.csv --columns alcohol hue -o -
    ```

    Parameters
    ----------
    table
        A CSV, TSV, Excel, Parquet or .npy file, or - for standard input.
    output
        The rows plus a column `cluster`: a .csv, .tsv, .json, .geojson, .xlsx or .parquet file,
        or - for standard output.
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
    import modeseek
    from modeseek.cli.points import select_points
    from modeseek.io.tables import TABLE_ENDINGS, check_format, read_table, write_table

    files = [path for path in (output, modes) if path != STREAM]
    for path in files:
        check_ending(path, (*TABLE_ENDINGS, ".geojson"))
    check_ending(plot, (".png", ".svg", ".pdf", ".jpg"))
    check_outputs([*files, plot], [table])
    reading = reading or Reading()
    points = select_points(
        read_table(table, reading), columns or (), weight, metric, reading.decimal
    )
    check_format(output, points.table)
    check_format(modes)
    place = _place_of_position(points, files)
    if exact and len(points.X) * points.X.size > _MOST_EXACT_WORK:
        raise ValueError(f"--exact would take days on {len(points.X):,} rows. Leave it out.")

    shared = given(metric=points.metric, sample_weight=points.weights, n_jobs=n_jobs)
    options = given(kernel=kernel, min_cluster_size=min_cluster_size, max_iter=max_iter)
    options |= given(small_clusters=small_clusters, exact=exact, progress=not quiet)
    window = _parse_bandwidth(bandwidth, points.metric)
    with explaining_compilation(), contextlib.ExitStack() as drafts:

        def draft(path: Path) -> Path:
            return path if path == STREAM else drafts.enter_context(replacing(path))

        found = modeseek.find_modes(points.X, window, **shared, **options)
        _report(found, points)
        summary = _summarise(found, points)
        if plot:
            from modeseek.cli.figure import draw_clusters

            tree = modeseek.mode_tree(points.X, progress=not quiet, **shared)
            draw_clusters(draft(plot), points, found, tree)
        if modes:
            write_table(draft(modes), summary, found.centers[:, place])
        if output:
            positions = points.for_every_row(points.X[:, place], float("nan"))
            write_table(draft(output), _labelled(points, found), positions)
    written = [str(path) for path in (*files, plot) if path]
    if STREAM not in (output, modes) and not (quiet and written):
        _print(summary)
    say(f"Wrote {', '.join(written)}." if written else "Give -o to save each row's cluster.")


def _parse_bandwidth(text: str, metric: str) -> Any:
    distance = re.fullmatch(r"([\d.]+) ?(m|km|mi)", text.lower())
    if distance and metric == "haversine":
        return parse_bandwidth(distance[1]) * _METRES[distance[2]]
    return parse_bandwidth(text)


def _place_of_position(points: Points, files: list[Path | None]) -> list[int]:
    """Return which of the columns in use are latitude and longitude, if an output needs them."""
    from modeseek.io.coordinates import find_position

    if not any(path and ending_of(path) == ".geojson" for path in files):
        return []
    position = points.names if points.metric == "haversine" else find_position(points.names)
    if not position:
        raise ValueError("GeoJSON needs latitude and longitude among the columns in use.")
    return [points.names.index(name) for name in position]


def _report(found: Modes, points: Points) -> None:
    import numpy as np

    from modeseek.io.coordinates import list_names

    unit = {"haversine": " m", "cosine": " radians"}.get(points.metric, "")
    n_clusters, n_points = len(found.centers), len(points.X)
    widths = np.atleast_1d(found.bandwidth)
    if len(widths) == n_points > points.X.shape[1]:
        window = "chosen row by row"
    else:
        widths = np.sqrt(np.diag(widths)) if widths.ndim == 2 else widths
        window = list_names((_short(width, 3) for width in widths), most=6) + unit
    say(f"Found {count(n_clusters, 'cluster')} with a {found.kernel} kernel of bandwidth {window}.")
    if n_clusters > 0.9 * n_points > 10:
        warnings.warn(
            f"nearly every row is a cluster of its own. Is the bandwidth ({window}) too small?",
            stacklevel=2,
        )


def _summarise(found: Modes, points: Points) -> Table:
    import numpy as np

    from modeseek.io.table import Table, unused_name

    n_clusters = len(found.centers)
    facts: dict[str, Any] = {"size": np.bincount(found.labels + 1, minlength=n_clusters + 1)[1:]}
    if points.weights is not None:
        facts["weight"] = found.weight
    facts["density"] = found.density
    columns = {unused_name("cluster", points.names): np.arange(n_clusters)}
    columns |= dict(zip(points.names, found.centers.T, strict=True))
    return Table.of(columns | {unused_name(name, columns): fact for name, fact in facts.items()})


def _labelled(points: Points, found: Modes) -> Table:
    from modeseek.io.table import unused_name

    name = unused_name("cluster", points.table.columns)
    if name != "cluster":
        warnings.warn(f"the table has a column cluster, so the new one is {name}.", stacklevel=2)
    return points.table.with_columns({name: points.for_every_row(found.labels, -1)})


def _print(summary: Table) -> None:
    columns = [
        [name, *map(_short, column[:_MOST_PRINTED].tolist())]
        for name, column in summary.columns.items()
    ]
    if len(columns) > 12:
        columns[7:-3] = [["..."] * len(columns[0])]
    widths = [max(map(len, column)) for column in columns]
    for cells in zip(*columns, strict=True):
        print("  ".join(map(str.rjust, cells, widths)))
    if len(summary) > _MOST_PRINTED:
        print(f"... and {len(summary) - _MOST_PRINTED:,} more; --modes writes them all.")


def _short(number: float, digits: int = 6) -> str:
    return f"{number:.0f}" if 10 ** (digits - 1) <= abs(number) < 1e15 else f"{number:.{digits}g}"
