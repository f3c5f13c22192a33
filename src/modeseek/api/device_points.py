"""Clustering an array of PyTorch, CuPy or another array API library on its own device."""

from dataclasses import replace
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device, is_torch_array

from modeseek.api import point_checks as checks
from modeseek.api.modes import Modes
from modeseek.api.point_fit import fit_modes, fit_scale, read_request, scale_for
from modeseek.cluster.draw import Draw, sample_size
from modeseek.cluster.model import Model
from modeseek.core.arrays import Floats
from modeseek.core.density import Samples
from modeseek.core.device import Array, DevicePoints, to_host
from modeseek.runtime.pool import open_pool

_KIND = "an array on a device"


def fit(X: Array, options: dict[str, Any]) -> tuple[Modes, Model]:
    """Do the work of `find_modes`."""
    if _lies_in_memory(X):
        modes, model = fit_modes(_as_numpy(X), **options)
        return replace(modes, labels=array_namespace(X).asarray(modes.labels, device="cpu")), model
    checks.refuse_own_bandwidths(options, _KIND)
    if options["search"] in ("tree", "lsh"):
        raise ValueError(f"search={options['search']!r} needs a NumPy array, not {_KIND}.")
    points = _check_points(X, options["metric"])
    weights = checks.check_weights(options["sample_weight"], len(points))
    request = read_request(options, points.shape[1])
    present = np.flatnonzero(weights)
    samples, weights = points.take(present), weights[present]

    with open_pool(options["n_jobs"], options["progress"]) as pool:
        draw = Draw.of(np.arange(len(samples)), weights, sample_size(points.shape[1]), [0])
        seen = samples[draw.items if isinstance(options["bandwidth"], str) else slice(1)]
        scale = scale_for(seen, draw.weights[: len(seen)], points.shape[1], request, options, pool)
        scale = scale.around(samples.corners(), request.settings.kernel, pool)
        scale = scale.for_samples(
            Samples(replace(samples, frame=scale.frame), weights),  # type: ignore[arg-type]
            draw.items.take,
            weights / weights.mean(),
        )
        modes, model = fit_scale(scale, request, points, pool)
        labels = modes.labels
        if len(samples) < len(points):
            absent = np.delete(np.arange(len(points)), present)
            labels = np.empty(len(points), np.int64)
            labels[present], labels[absent] = modes.labels, model.predict(points.take(absent), pool)

    # The model must not change if the user's array does.
    own = array_namespace(points.array).asarray(points.array, copy=True)
    model.samples = model.samples._replace(points=replace(model.samples.points, array=own))  # type: ignore[type-var]
    return replace(modes, labels=points.put(labels)), model


def apply(model: Model, method: str, X: Array, n_jobs: int | None) -> Array:
    """Return a model's value for each point, on the points' device."""
    in_memory, metric = _lies_in_memory(X), model.frame.metric
    points = checks.check_points(_as_numpy(X), metric) if in_memory else _check_points(X, metric)
    with open_pool(n_jobs) as pool:
        return array_namespace(X).asarray(getattr(model, method)(points, pool), device=device(X))


def _lies_in_memory(X: Array) -> bool:
    """Tell whether X is a plain tensor on the processor, where our own kernels are the quicker."""
    return is_torch_array(X) and X.is_cpu and "sparse" not in str(X.layout) and not X.is_complex()


def _as_numpy(tensor: Array) -> Floats:
    return tensor.detach().double().numpy()


def _check_points(X: Array, metric: str) -> DevicePoints:
    if checks.check_metric(metric) == "haversine":
        raise ValueError(f"The haversine metric needs a NumPy array, not {_KIND}.")
    xp = array_namespace(X)
    if "sparse" in str(getattr(X, "layout", "")):
        raise TypeError("X is sparse. Make it dense, or reduce its dimensions first.")
    if xp.isdtype(X.dtype, "complex floating"):
        raise ValueError(f"X must hold real numbers, but its type is {X.dtype}.")
    array = X.detach() if is_torch_array(X) else X
    array = array[:, None] if array.ndim == 1 else array
    checks.check_shape(tuple(array.shape), metric)
    try:
        xp.zeros(1, dtype=xp.float64, device=device(array))
    except (TypeError, ValueError):
        raise ValueError(f"X lies on {device(X)}, which has no float64. Move it off.") from None

    points = DevicePoints(array, "euclidean", np.arange(array.shape[0]))
    sizes = np.concatenate(
        [to_host(xp.max(xp.abs(points.read(rows)), axis=1)) for rows in points.blocks()]
    )
    checks.check_sizes(sizes, metric)
    return replace(points, metric=metric)
