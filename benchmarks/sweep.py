"""Every option and awkward input at three sizes, to show up any slow path."""

import functools
import tracemalloc
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image, ImageDraw

import modeseek
from benchmarks.harness import Table, duration, race, ratio
from modeseek.samples.clip import make_clip

# A case takes a size and returns the work to time.
Case: TypeAlias = Callable[[int], Callable[[], Any]]


def _peak_memory(work: Callable[[], Any]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _sweep(title: str, cases: dict[str, Case], sizes: Iterable[int]) -> Table:
    """Time each case at a small size, a usual one and ten times that. The first is the default."""
    rows, default = [], 0.0
    for label, case in cases.items():
        works = [case(size) for size in sizes]
        works[0]()
        small, usual, large = (lap.seconds for lap in race(*works, budget=0.3))
        default = default or usual
        growth = _peak_memory(works[2]) / _peak_memory(works[1]) if large < 3 else None
        times = map(duration, (small, usual, large))
        rows.append(
            [
                label,
                *times,
                ratio(usual / default),
                ratio(large / usual),
                ratio(growth) if growth else "",
            ]
        )
    header = ["Case", *(f"{size:,}" for size in sizes), "To first row", "Time ×10", "Memory ×10"]
    return Table(title, header, rows)


def _blobs(n: int, n_dims: int = 2, n_blobs: int = 12, box: float = 25) -> np.ndarray:
    rng = np.random.default_rng(7)
    centers = rng.uniform(-box, box, (n_blobs, n_dims))
    return centers[rng.integers(n_blobs, size=n)] + rng.normal(size=(n, n_dims))


def points(data: Path) -> Table:
    def fit(make: Callable[[int], Any] = _blobs, bandwidth: Any = 2, **options: Any) -> Case:
        return lambda n: functools.partial(
            modeseek.find_modes, make(n), bandwidth, n_jobs=1, **options
        )

    def on_new_points(method: str) -> Case:
        return lambda n: functools.partial(
            getattr(modeseek.MeanShift(2, n_jobs=1).fit(_blobs(n)), method), _blobs(n) + 0.01
        )

    def rng() -> np.random.Generator:
        return np.random.default_rng(7)

    cases: dict[str, Case] = {
        "12 blobs in 2-d, flat": fit(),
        "Gaussian": fit(bandwidth=0.8, kernel="gaussian"),
        "Biweight": fit(kernel="biweight"),
        "Triweight": fit(kernel="triweight"),
        "float32": fit(lambda n: _blobs(n).astype(np.float32)),
        "A matrix bandwidth": fit(bandwidth=[[4, 1], [1, 4]]),
        "Cosine, 3-d": fit(lambda n: _blobs(n, 3), 0.1, metric="cosine"),
        "Haversine": fit(bandwidth=2e5, metric="haversine"),
        "Joining small clusters": fit(min_cluster_size=5, small_clusters="join"),
        '`"auto"`': fit(bandwidth="auto"),
        '`"plugin"`': fit(bandwidth="plugin"),
        '`"stability"`': fit(bandwidth="stability"),
        '`"pilot"`': fit(bandwidth="pilot"),
        '`"neighbors"`': fit(bandwidth="neighbors"),
        '`"multiscale"`': fit(bandwidth="multiscale"),
        "`predict`": on_new_points("predict"),
        "`score_samples`": on_new_points("score_samples"),
        "`BlurringMeanShift`": lambda n: functools.partial(
            modeseek.BlurringMeanShift(2, n_jobs=1).fit, _blobs(n)
        ),
        "`mode_tree`": lambda n: functools.partial(modeseek.mode_tree, _blobs(n), n_jobs=1),
        "Uniform noise": fit(lambda n: rng().uniform(0, 30, (n, 2))),
        "Heavy tails": fit(lambda n: rng().standard_cauchy((n, 2))),
        "Many duplicates": fit(lambda n: _blobs(n).round()),
        "One dimension": fit(lambda n: _blobs(n, 1)),
        "Six dimensions": fit(lambda n: _blobs(n, 6), 3.5),
        "3,000 clusters": fit(lambda n: _blobs(n, 2, 3000, 1000), 3),
        "A tiny bandwidth": fit(bandwidth=1e-4),
        "A huge bandwidth": fit(bandwidth=1e3),
    }
    return _sweep("Points, by their number", cases, (1000, 100_000, 1_000_000))


def _photo(n_pixels: int) -> np.ndarray:
    """Return a square of the sample photograph, mirrored as often as it takes."""
    side = round(n_pixels**0.5)
    photo = np.asarray(Image.open(Path(modeseek.__file__).parent / "samples" / "coffee.jpg"))
    return np.pad(photo, [(0, side), (0, side), (0, 0)], "symmetric")[:side, :side].copy()


def _text(n_pixels: int) -> np.ndarray:
    side = round(n_pixels**0.5)
    page = Image.new("RGB", (side, side), "white")
    for top in range(0, side, 12):
        ImageDraw.Draw(page).text(
            (0, top), f"{top} modes of a density " * (side // 90 + 1), "black"
        )
    return np.asarray(page)


def _noise(n_pixels: int) -> np.ndarray:
    return np.random.default_rng(7).integers(0, 256, _photo(n_pixels).shape, np.uint8)


def _gradient(n_pixels: int) -> np.ndarray:
    rows, columns = np.indices(_photo(n_pixels).shape[:2]) * (255 / n_pixels**0.5)
    return np.dstack([rows, columns, 255 - rows]).astype(np.uint8)


def _image_cases(
    function: Callable[..., Any], options: dict[str, dict[str, Any]]
) -> dict[str, Case]:
    def case(make: Callable[[int], Any], chosen: dict[str, Any]) -> Case:
        return lambda n: functools.partial(function, make(n), n_jobs=1, **chosen)

    inputs = {
        "A photograph": _photo,
        "Grey": lambda n: _photo(n)[..., 1],
        "16-bit": lambda n: _photo(n) * np.uint16(257),
        "float64": lambda n: _photo(n) / 255,
        "Text": _text,
        "Noise": _noise,
        "A gradient": _gradient,
    }
    cases = {label: case(make, {}) for label, make in inputs.items()}
    return cases | {f"`{label}`": case(_photo, chosen) for label, chosen in options.items()}


_PIXELS = (10_000, 200_000, 2_000_000)


def smoothing(data: Path) -> Table:
    options = {kernel: {"kernel": kernel} for kernel in ("biweight", "triweight", "gaussian")}
    return _sweep("`smooth`, by pixels", _image_cases(modeseek.smooth, options), _PIXELS)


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
        modeseek.region_table, _photo(n), modeseek.segment(_photo(n))
    )
    return _sweep("`segment`, by pixels", cases, _PIXELS)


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


TABLES = (points, smoothing, segmenting, tracking)
