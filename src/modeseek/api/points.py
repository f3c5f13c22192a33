"""Finding modes and clusters in points."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from modeseek.api import point_checks as checks
from modeseek.cluster.label import SizeRule
from modeseek.cluster.model import Model
from modeseek.cluster.pipeline import Clustering, cluster, trace_paths
from modeseek.cluster.scale import (
    RULE_NAMES,
    Scale,
    scale_by_number,
    scale_by_rule,
    scale_by_sample,
)
from modeseek.cluster.settings import Settings
from modeseek.core.arrays import Flags, Floats, Indices
from modeseek.core.geometry import MetricName, embed
from modeseek.core.kernels import KERNELS, KernelName
from modeseek.core.search import SearchName
from modeseek.runtime.pool import Pool, open_pool
from modeseek.runtime.progress import Progress

Bandwidth: TypeAlias = float | ArrayLike | str
SmallClusters: TypeAlias = Literal["noise", "join"]


@dataclass(frozen=True)
class Modes:
    """The modes of a density, densest first, and the points that climb to each.

    Attributes
    ----------
    centers : ndarray of shape (n_clusters, n_dims)
        Each cluster's mode; its densest, if it joins several.
    labels : ndarray of shape (n_points,)
        Each point's cluster, or -1 for noise.
    log_density : ndarray of shape (n_clusters,)
        The log of the density at each centre. `density` is the density itself.
    weight : ndarray of shape (n_clusters,)
        The total weight of each cluster's points: their number, if they have no weights.
    converged : ndarray of shape (n_clusters,)
        Whether the climb to each centre came to rest within `max_iter` steps.
    bandwidth : float or ndarray
        The bandwidth used, in the form in which it can be passed again. If each point had its own,
        the first axis runs over the points, as in `sample_bandwidth`.
    kernel : str
        The kernel used.
    n_iter : int
        The steps of the longest climb.
    paths : list of ndarray, or None
        With ``keep_paths=True``, the positions visited from each start, beginning with the start.

    Examples
    --------
    >>> import modeseek
    >>> modes = modeseek.find_modes([0.0, 1.0, 2.0, 10.0], bandwidth=3)
    >>> modes.centers.round(3).ravel(), modes.weight
    (array([ 1., 10.]), array([3., 1.]))
    """

    centers: Floats
    labels: Indices
    log_density: Floats
    weight: Floats
    converged: Flags
    bandwidth: float | Floats
    kernel: str
    n_iter: int
    paths: list[Floats] | None = None

    @property
    def density(self) -> Floats:
        """The density at each centre. In many dimensions only `log_density` fits in a float."""
        return np.exp(self.log_density)


def find_modes(
    X: ArrayLike,
    bandwidth: Bandwidth = "auto",
    *,
    kernel: KernelName | Literal["auto"] = "auto",
    metric: MetricName = "euclidean",
    sample_weight: ArrayLike | None = None,
    sample_bandwidth: ArrayLike | None = None,
    min_cluster_size: float | None = None,
    small_clusters: SmallClusters = "noise",
    starts: ArrayLike | None = None,
    tol: float = 1e-3,
    max_iter: int = 300,
    exact: bool = False,
    search: SearchName = "auto",
    accelerate: bool = False,
    keep_paths: bool = False,
    n_jobs: int | None = None,
    progress: Progress = False,
) -> Modes:
    """Find the modes of the points' density, and label each point by the mode that it climbs to.

    Parameters
    ----------
    X : array-like of shape (n_points, n_dims) or (n_points,)
        The points. A Dask array or DataFrame is reduced partition by partition, and a PyTorch or
        CuPy array is worked on where it lies. Then the labels are of the same kind.
    bandwidth : float, array-like or str, default "auto"
        The size of the window; a larger one gives fewer clusters. It is a radius, except for the
        Gaussian, where it is a standard deviation. Give one number, one per axis, or a matrix H
        (widths squared); then every mode of that density is a cluster. ``"auto"`` chooses it, and
        also which modes are real. The name of a rule of `select_bandwidth` only chooses it.
        ``"pilot"``, ``"neighbors"`` and ``"multiscale"`` choose one for each point.
    kernel : {"auto", "flat", "gaussian", "biweight", "triweight"}, default "auto"
        ``"auto"`` is flat if you give the bandwidth, and Gaussian if a rule chooses it.
    metric : {"euclidean", "cosine", "haversine"}, default "euclidean"
        For cosine the bandwidth is an angle in radians. For haversine the columns are latitude
        and longitude in degrees, and the bandwidth is in metres.
    sample_weight : array-like of shape (n_points,), optional
        A weight of k counts as k copies of the point.
    sample_bandwidth : array-like, optional
        A bandwidth for each point, shaped (n_points,), (n_points, n_dims) or
        (n_points, n_dims, n_dims). It takes the place of `bandwidth`.
    min_cluster_size : float, optional
        The least weight that a cluster may have, in the weights' own units.
    small_clusters : {"noise", "join"}, default "noise"
        Whether a lighter cluster is labelled -1, or joins the one with the nearest point.
    starts : array-like of shape (n_starts, n_dims), optional
        Keep only the modes reached from these. Points that climb elsewhere count as small clusters.
    tol : float, default 1e-3
        A climb rests once a step is at most this many bandwidths.
    max_iter : int, default 300
        The most steps in a climb. If one needs more, a ``ConvergenceWarning`` says so.
    exact : bool, default False
        Climb from every point over every point. The default labels nearly all points the same,
        and never loses a separate group.
    search : {"auto", "tree", "blocked", "lsh"}, default "auto"
        How neighbours are found. Only ``"lsh"`` (hashing, for many dimensions) is approximate.
    accelerate : bool, default False
        Take quasi-Newton steps all the way up a smooth kernel's density, and not only at the top
        and along ridges.
        Climbs are shorter, but a point near a border may end in the next basin.
    keep_paths : bool, default False
        Record the climb from each start, or from each point if there are no `starts`.
    n_jobs : int, optional
        The number of threads; by default all that the process may use. It never changes the result.
    progress : bool or callable, default False
        Whether to draw a bar on a terminal, or a function of the stage and the share done.

    Returns
    -------
    Modes

    Examples
    --------
    >>> import modeseek
    >>> points = [[1, 1], [2, 1], [1, 2], [8, 8], [9, 8]]
    >>> modeseek.find_modes(points, bandwidth=3).labels
    array([0, 0, 0, 1, 1])
    """
    return fit_modes(**locals())[0]


def fit_modes(X: ArrayLike, **options: Any) -> tuple[Modes, Model]:
    """Do the work of `find_modes`, given all of its options, and keep the model too."""
    if handler := checks.handler_of(X):
        return handler.fit(X, options)
    points = checks.check_points(X, options["metric"])
    weights = checks.check_weights(options["sample_weight"], len(points))
    request = read_request(options, points.shape[1])

    with open_pool(options["n_jobs"], options["progress"]) as pool:
        # Points of no weight are no part of the density, and are labelled as new points would be.
        present = slice(None) if options["sample_weight"] is None or weights.all() else weights > 0
        scale = _scale(points, weights, present, request, options, pool)
        modes, model = fit_scale(scale, request, points, pool)
        if not isinstance(present, slice):
            modes = replace(modes, labels=model.predict(points, pool))
    return modes, model


class Request(NamedTuple):
    """The options that do not depend on the points, checked."""

    kernel: str
    settings: Settings
    rule: SizeRule
    starts: Floats | None
    keep_paths: bool


def fit_scale(scale: Scale, request: Request, points: Any, pool: Pool) -> tuple[Modes, Model]:
    """Cluster and label scaled samples. The user's `points` serve only as the starts of paths."""
    frame, starts = scale.frame, request.starts
    settings = request.settings._replace(sphere_radius=frame.sphere_radius)
    engine_starts = None if starts is None else frame.to_engine(embed(starts, frame.metric), pool)
    found = cluster(scale, settings, request.rule, engine_starts, pool)
    model, paths = found.model, None
    if request.keep_paths:
        paths = _paths(found, points[:] if starts is None else starts, pool)
    if not found.converged:
        warn_unconverged(settings.stopping.max_iter)
    modes = Modes(
        centers=frame.to_user(found.heads.positions),
        labels=model.sample_labels.copy(),
        log_density=model.normalize(found.heads.log_heights),
        weight=found.weights,
        converged=found.heads.converged,
        bandwidth=scale.reported_bandwidth,
        kernel=request.kernel,
        n_iter=found.n_iter,
        paths=paths,
    )
    return modes, model


def read_request(options: dict[str, Any], n_columns: int) -> Request:
    """Check the options of `find_modes`, for points with this many columns."""
    starts = options["starts"]
    if starts is not None:
        starts = checks.check_points(starts, options["metric"], "starts")
        if starts.shape[1] != n_columns:
            raise ValueError(f"starts has {starts.shape[1]} columns, but X has {n_columns}.")
    by_rule = isinstance(options["bandwidth"], str) and options["sample_bandwidth"] is None
    kernel = checks.check_kernel(options["kernel"], by_rule=by_rule)
    search = checks.check_choice(options["search"], get_args(SearchName), "search")
    if options["exact"] and search == "lsh":
        raise ValueError("search='lsh' is approximate, so it cannot be used with exact=True.")
    stopping = checks.check_stopping(options["tol"], options["max_iter"])
    settings = Settings(
        KERNELS[kernel], stopping, bool(options["exact"]), search, bool(options["accelerate"])
    )
    minimum = options["min_cluster_size"]
    rule = SizeRule(
        0.0 if minimum is None else checks.check_amount(minimum, "min_cluster_size"),
        checks.check_choice(options["small_clusters"], get_args(SmallClusters), "small_clusters")
        == "join",
    )
    return Request(kernel, settings, rule, starts, bool(options["keep_paths"]))


def _scale(
    points: Floats,
    weights: Floats,
    present: slice | Flags,
    request: Request,
    options: dict[str, Any],
    pool: Pool,
) -> Scale:
    metric, kernel = options["metric"], request.settings.kernel
    samples = embed(points[present], metric), weights[present]
    if options["sample_bandwidth"] is not None:
        own = checks.check_sample_bandwidth(options["sample_bandwidth"], points.shape, metric)
        return scale_by_sample(*samples, own[present], metric, kernel, pool)._replace(bandwidth=own)
    return scale_for(*samples, points.shape[1], request, options, pool)


def scale_for(
    embedded: Floats,
    weights: Floats,
    n_columns: int,
    request: Request,
    options: dict[str, Any],
    pool: Pool,
) -> Scale:
    """Scale samples by the option `bandwidth`. `n_columns` counts the user's own."""
    metric, bandwidth, kernel = options["metric"], options["bandwidth"], request.settings.kernel
    if isinstance(bandwidth, str) or bandwidth is None:
        rule = checks.check_choice(bandwidth, RULE_NAMES, "bandwidth, if not a number,")
        return scale_by_rule(embedded, weights, rule, metric, kernel, pool)
    widths = checks.check_bandwidth(bandwidth, n_columns, metric)
    return scale_by_number(embedded, weights, widths, metric, kernel, pool)


def _paths(found: Clustering, starts: Floats, pool: Pool) -> list[Floats]:
    frame = found.model.frame
    positions, lengths = trace_paths(
        found.slope, frame.to_engine(embed(starts, frame.metric), pool), pool
    )
    return np.split(frame.to_user(positions), np.cumsum(lengths)[:-1])


def warn_unconverged(max_iter: int) -> None:
    """Warn with scikit-learn's class, which is the one that users filter."""
    from sklearn.exceptions import ConvergenceWarning

    message = f"Some climbs were still moving at max_iter={max_iter}, so a cluster may be split."
    warnings.warn(message, ConvergenceWarning, stacklevel=5)
