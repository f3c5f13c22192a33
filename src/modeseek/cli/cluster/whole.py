"""modeseek cluster on a table that is held in memory."""

import numpy as np

import modeseek
from modeseek.cli.cluster.job import Job, check_table_ending, label_name
from modeseek.cli.cluster.points import report_columns, select_columns, select_points
from modeseek.cli.cluster.summary import summarize
from modeseek.cli.options import given
from modeseek.cli.voice import explaining_compilation
from modeseek.io.input import Reading
from modeseek.io.output import check_outputs
from modeseek.io.table import Table
from modeseek.io.tables import check_format, read_table, write_table

_MOST_EXACT_WORK = 2e13  # Rows squared, times columns: many hours of exact climbing.


def cluster_whole(job: Job, reading: Reading) -> Table:
    """Read, cluster and write. Return the table of modes."""
    check_table_ending(job.output)
    check_outputs(job.files, [job.source])
    table = read_table(job.source, reading)
    columns = select_columns(table, job.columns, job.weight, job.metric)
    points = select_points(table, columns, reading.decimal)
    report_columns(table, len(table), columns, is_chosen=not job.columns)
    check_format(job.output, points.table)
    place, window = job.place_of_position(columns), job.window(columns)
    if job.options["exact"] and len(points.X) * points.X.size > _MOST_EXACT_WORK:
        raise ValueError(f"--exact would take days on {len(points.X):,} rows. Leave it out.")

    options = job.options | given(metric=points.metric, sample_weight=points.weights)
    with explaining_compilation():
        found = modeseek.find_modes(points.X, window, **options)
        sizes = np.bincount(found.labels + 1, minlength=len(found.centers) + 1)
        summary = summarize(found, columns, sizes)
        if job.plot:
            from modeseek.cli.cluster.figure import draw_clusters

            wanted = options.keys() & {"metric", "sample_weight", "n_jobs", "progress"}
            for_tree = {name: options[name] for name in wanted}
            draw_clusters(job.draft(job.plot), points, found, for_tree)
    if job.modes:
        write_table(job.draft(job.modes), summary, found.centers[:, place])
    if job.output:
        labels = {label_name(table): points.for_every_row(found.labels, -1)}
        positions = points.for_every_row(points.X[:, place], float("nan"))
        write_table(job.draft(job.output), points.table.with_columns(labels), positions)
    return summary
