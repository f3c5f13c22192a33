"""Every option and awkward input at three sizes, to show up any slow path."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import modeseek
from benchmarks.awkward import PIXELS, blobs, gradient, noise, photo, text, volume
from benchmarks.harness import Case, Table, duration, race, sweep
from modeseek import compat
from modeseek.samples.clip import make_clip


def points(data: Path) -> Table:
    def fit(make: Callable[[int], Any] = blobs, bandwidth: Any = 2, **options: Any) -> Case:
        return lambda n: functools.partial(
            modeseek.find_modes, make(n), bandwidth, n_jobs=1, **options
        )

    def on_new_points(
        method: str, n_dims: int = 2, bandwidth: float = 2, shift: float = 0.01
    ) -> Case:
        def case(n: int) -> Callable[[], Any]:
            model = modeseek.MeanShift(bandwidth, n_jobs=1).fit(blobs(n, n_dims))
            return functools.partial(getattr(model, method), blobs(n, n_dims) + shift)

        return case

    def rng() -> np.random.Generator:
        return np.random.default_rng(7)

    cases: dict[str, Case] = {
        "12 blobs in 2-d, flat": fit(),
        "Gaussian": fit(bandwidth=0.8, kernel="gaussian"),
        "Biweight": fit(kernel="biweight"),
        "Triweight": fit(kernel="triweight"),
        "float32": fit(lambda n: blobs(n).astype(np.float32)),
        "A matrix bandwidth": fit(bandwidth=[[4, 1], [1, 4]]),
        "Cosine, 3-d": fit(lambda n: blobs(n, 3), 0.1, metric="cosine"),
        "Haversine": fit(bandwidth=2e5, metric="haversine"),
        "Joining small clusters": fit(min_cluster_size=5, small_clusters="join"),
        "Weights": lambda n: fit(sample_weight=rng().exponential(size=n))(n),
        "A width for each": lambda n: fit(sample_bandwidth=rng().uniform(1.5, 3, n))(n),
        "`starts`": fit(starts=blobs(100)),
        "`accelerate`": fit(bandwidth=0.8, kernel="gaussian", accelerate=True),
        '`"auto"`': fit(bandwidth="auto"),
        '`"plugin"`': fit(bandwidth="plugin"),
        '`"normal"`': fit(bandwidth="normal"),
        '`"cv"`': fit(bandwidth="cv"),
        '`"quantile"`': fit(bandwidth="quantile"),
        '`"stability"`': fit(bandwidth="stability"),
        '`"pilot"`': fit(bandwidth="pilot"),
        '`"neighbors"`': fit(bandwidth="neighbors"),
        '`"multiscale"`': fit(bandwidth="multiscale"),
        "`predict`": on_new_points("predict"),
        "`predict`, 16-d": on_new_points("predict", 16, 6),
        "`predict`, far from many modes": on_new_points("predict", 2, 1e-4, 1000),
        "`score_samples`": on_new_points("score_samples"),
        "`BlurringMeanShift`": lambda n: functools.partial(
            modeseek.BlurringMeanShift(2, n_jobs=1).fit, blobs(n)
        ),
        "`mode_tree`": lambda n: functools.partial(modeseek.mode_tree, blobs(n), n_jobs=1),
        "`compat`, `bin_seeding`": lambda n: functools.partial(
            compat.mean_shift, blobs(n), bandwidth=2, bin_seeding=True, n_jobs=1
        ),
        "The same, 3,000 clusters": lambda n: functools.partial(
            compat.mean_shift, blobs(n, 2, 3000, 1000), bandwidth=3, bin_seeding=True, n_jobs=1
        ),
        "Uniform noise": fit(lambda n: rng().uniform(0, 30, (n, 2))),
        "Heavy tails": fit(lambda n: rng().standard_cauchy((n, 2))),
        'The same, `"neighbors"`': fit(lambda n: rng().standard_cauchy((n, 2)), "neighbors"),
        "Many duplicates": fit(lambda n: blobs(n).round()),
        "One dimension": fit(lambda n: blobs(n, 1)),
        "Six dimensions": fit(lambda n: blobs(n, 6), 3.5),
        "3,000 clusters": fit(lambda n: blobs(n, 2, 3000, 1000), 3),
        "A tiny bandwidth": fit(bandwidth=1e-4),
        "A huge bandwidth": fit(bandwidth=1e3),
    }
    return sweep("Points, by their number", cases, (1000, 100_000, 1_000_000))


def quadratic(data: Path) -> Table:
    """Most points need a window of their own here, and each window holds a share of them all."""

    def tails(n: int) -> np.ndarray:
        return np.random.default_rng(7).standard_t(3, (n, 3))

    def run(function: Callable[..., Any], make: Callable[[int], Any], *arguments: Any) -> Case:
        return lambda n: functools.partial(function, make(n), *arguments, n_jobs=1)

    wide = functools.partial(blobs, n_dims=16)
    cases = {
        "12 blobs in 16-d, flat": run(modeseek.find_modes, wide, 6),
        '`"pilot"`': run(modeseek.find_modes, wide, "pilot"),
        '`"multiscale"`': run(modeseek.find_modes, wide, "multiscale"),
        "`mode_tree`": run(modeseek.mode_tree, wide),
        "`BlurringMeanShift`": lambda n: functools.partial(
            modeseek.BlurringMeanShift(6, n_jobs=1).fit, wide(n)
        ),
        "`score_samples`": lambda n: functools.partial(
            modeseek.MeanShift(6, n_jobs=1).fit(wide(n)).score_samples, wide(n)
        ),
        '`"pilot"`, heavy tails in 3-d': run(modeseek.find_modes, tails, "pilot"),
    }
    return sweep("Where time grows as the square", cases, (300, 3000, 30_000))


def _image_cases(
    function: Callable[..., Any], options: dict[str, dict[str, Any]]
) -> dict[str, Case]:
    def case(make: Callable[[int], Any], chosen: dict[str, Any]) -> Case:
        return lambda n: functools.partial(function, make(n), n_jobs=1, **chosen)

    inputs = {
        "A photograph": photo,
        "Grey": lambda n: photo(n)[..., 1],
        "16-bit": lambda n: photo(n) * np.uint16(257),
        "float64": lambda n: photo(n) / 255,
        "Text": text,
        "Noise": noise,
        "A gradient": gradient,
    }
    cases = {label: case(make, {}) for label, make in inputs.items()}
    cases["A volume"] = case(volume, {"channel_axis": None})
    return cases | {f"`{label}`": case(photo, chosen) for label, chosen in options.items()}


def smoothing(data: Path) -> Table:
    options = {kernel: {"kernel": kernel} for kernel in ("biweight", "triweight", "gaussian")}
    return sweep("`smooth`, by pixels", _image_cases(modeseek.smooth, options), PIXELS)


def segmenting(data: Path) -> Table:
    options: dict[str, dict[str, Any]] = {
        "classic": {"method": "classic"},
        "edge_confidence": {"method": "classic", "edge_confidence": True},
        "min_support": {"method": "classic", "min_support": 30},
        "hierarchical": {"method": "hierarchical"},
        "anisotropic": {"method": "hierarchical", "anisotropic": True},
    }
    cases = _image_cases(modeseek.segment, options)
    cases["`region_table`"] = lambda n: functools.partial(
        modeseek.region_table, photo(n), modeseek.segment(photo(n))
    )
    cases["`segment_tree`"] = lambda n: functools.partial(modeseek.segment_tree, photo(n), n_jobs=1)
    cases["`Hierarchy.cut`"] = lambda n: functools.partial(modeseek.segment_tree(photo(n)).cut, 0.3)
    return sweep("`segment`, by pixels", cases, PIXELS)


def tracking(data: Path) -> Table:
    """Time an update with the target enlarged, from a few pixels to most of the frame."""
    clip, (x, y, width, height) = make_clip()
    rows = []
    for method in ("fused", "backprojection", "camshift", "kernel", "ensemble"):
        times = []
        for zoom in (0.25, 1, 16):
            left, top = max(0, x - 30), max(0, y - 30)
            crops = (
                Image.fromarray(frame).crop((left, top, left + 110, top + 90)) for frame in clip[:8]
            )
            frames = [
                np.asarray(crop.resize((round(110 * zoom), round(90 * zoom)))) for crop in crops
            ]
            tracker = modeseek.Tracker(
                frames[0], np.array([x - left, y - top, width, height]) * zoom, method=method
            )
            there_and_back = frames[1:] + frames[-2::-1]
            (lap,) = race(
                functools.partial(lambda t, fs: [t.update(f) for f in fs], tracker, there_and_back),
                budget=0.3,
            )
            times.append(duration(lap.seconds / len(there_and_back)))
        rows.append([method, *times])
    sides = [f"{width * zoom:.0f} pixels" for zoom in (0.25, 1, 16)]
    return Table("`Tracker.update`, by the target's width", ["Method", *sides], rows)


TABLES = (points, quadratic, smoothing, segmenting, tracking)
