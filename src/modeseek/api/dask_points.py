"""Clustering a Dask array or DataFrame: summarise its partitions, fit here, and label lazily."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from modeseek.api import point_checks as checks
from modeseek.api.modes import Modes
from modeseek.api.point_fit import Request, fit_modes, fit_scale, read_request, scale_for
from modeseek.cluster.draw import sample_size
from modeseek.cluster.model import Model
from modeseek.cluster.scale import Scale
from modeseek.core.arrays import Floats, Indices
from modeseek.core.density import Samples
from modeseek.core.device import nearest_point
from modeseek.distributed import lattice, strata
from modeseek.distributed.census import Census, collect, take_census
from modeseek.distributed.partitions import Partitions, count_columns, map_rows
from modeseek.runtime.pool import Pool, open_pool

# Up to this many numbers are fitted as a NumPy array would be.
MOST_VALUES_WHOLE = 1 << 23


def fit(X: Any, options: dict[str, Any]) -> tuple[Modes, Model]:
    """Do the work of `find_modes`."""
    metric, n_columns = checks.check_metric(options["metric"]), count_columns(X)
    checks.check_shape((1, n_columns), metric)
    request, check = read_request(options, n_columns), functools.partial(_check, metric)
    by_rule = isinstance(options["bandwidth"], str)
    if not by_rule and options["sample_bandwidth"] is None:
        checks.check_bandwidth(options["bandwidth"], n_columns, metric)
    partitions = Partitions.of(X, options["sample_weight"], check)

    census = take_census(partitions, metric, sample_size(n_columns))
    if census is None or census.n_points == 0:
        raise ValueError("Every sample weight is zero." if census else "X has no rows.")
    labeller: Callable[[Floats, Pool], Indices]
    if census.n_rows * n_columns <= MOST_VALUES_WHOLE:
        points, weights = collect(partitions)
        modes, model = fit_modes(points, **options | {"sample_weight": weights})
        labeller = model.predict
    else:
        _refuse_what_needs_all(options, f"a Dask collection of over {MOST_VALUES_WHOLE:,} numbers")
        with open_pool(options["n_jobs"], options["progress"]) as pool:
            sample, weights = census.draw.items, census.draw.weights
            seen = slice(None if by_rule else 1)
            scale = scale_for(sample[seen], weights[seen], n_columns, request, options, pool)
            scale = scale.around(census.corners, request.settings.kernel, pool)
            modes, model, labeller = _fit_summary(partitions, census, scale, request, pool)
    return replace(modes, labels=map_rows(X, labeller, check, "cluster", np.int64)), model


def apply(model: Model, method: str, X: Any, n_jobs: int | None) -> Any:
    """Return a model's value for each point, lazily. Dask decides on the threads."""
    name, dtype = ("cluster", np.int64) if method == "predict" else (method, np.float64)
    check = functools.partial(_check, model.frame.metric)
    return map_rows(X, getattr(model, method), check, name, dtype)


def _fit_summary(
    partitions: Partitions, census: Census, scale: Scale, request: Request, pool: Pool
) -> tuple[Modes, Model, Callable[[Floats, Pool], Indices]]:
    frame, kernel = scale.frame, request.settings.kernel
    sample = frame.to_engine(census.draw.items, pool)

    def fit_to(points: Floats, weights: Floats, counts: Floats) -> tuple[Modes, Model]:
        summarized = scale.for_samples(
            Samples(points, weights), lambda rows: nearest_point(points, sample[rows], pool), counts
        )
        return fit_scale(summarized, request, None, pool)

    pool.report("Summarising", 0.0)
    if sample.shape[1] <= lattice.MOST_DIMS:
        with contextlib.suppress(lattice.CrowdedError):
            points, weights = lattice.summarize(partitions, frame, kernel)
            modes, model = fit_to(points, weights, weights * (census.n_points / census.weight))
            return modes, model, lattice.Labeller.of(model, pool)

    draw, is_auto = census.draw._replace(items=sample), scale.choice is not None
    summary = strata.summarize(partitions, frame, draw, census.n_points, kernel, stretch=is_auto)
    if summary is None:
        raise ValueError(
            f"At this bandwidth the {census.n_points:,} points are spread over too many windows to "
            "be summarised. Widen the bandwidth, cluster one part at a time, or pass a NumPy array."
        )
    modes, model = fit_to(summary.points, summary.weights, np.ones(len(summary.points)))
    return modes, model, strata.Labeller.of(model, summary.balls)


def _refuse_what_needs_all(options: dict[str, Any], kind: str) -> None:
    checks.refuse_own_bandwidths(options, kind)
    if options["exact"]:
        raise ValueError(f"exact=True needs all the points in memory, not {kind}.")
    if options["keep_paths"] and options["starts"] is None:
        raise ValueError(f"keep_paths=True needs starts, for {kind}.")


def _check(metric: str, rows: Any, weights: Any) -> tuple[Floats, Floats]:
    points = checks.check_points(rows, metric)
    if weights is not None and not checks.as_floats(weights, "sample_weight").any():
        return points, np.zeros(len(points))  # Other partitions may have weight.
    return points, checks.check_weights(weights, len(points))
