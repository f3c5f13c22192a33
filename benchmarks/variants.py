"""Each variant of mean shift on points, where it should earn its place and where it may not."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import differential_evolution
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import modeseek
from benchmarks.harness import Table, duration, race, ratio

fit = functools.partial(modeseek.find_modes, n_jobs=1)


def _unequal_spreads(seed: int, wide: float) -> tuple[np.ndarray, np.ndarray]:
    centers = [(0, 0), (1.3, 0), (0.65, 1.2), (4 * wide + 2, 0), (2 * wide + 1, 5.5 * wide + 2)]
    return make_blobs(
        [300] * 5, centers=centers, cluster_std=[0.2] * 3 + [wide] * 2, random_state=seed
    )


def adaptive(data: Path) -> Table:
    rules, rows = ("plugin", "pilot", "neighbors", "multiscale"), []
    for wide in (0.2, 1.0, 3.0):
        scores = []
        for points, truth in (_unequal_spreads(seed, wide) for seed in range(5)):
            score = functools.partial(adjusted_rand_score, truth)
            best = max(
                score(fit(points, h, kernel="gaussian").labels) for h in np.geomspace(0.1, 4, 20)
            )
            scores.append([best, *(score(fit(points, rule).labels) for rule in rules)])
        rows.append([f"{wide / 0.2:g} to 1", *np.mean(scores, axis=0)])
    header = ["Spreads", "Best fixed bandwidth", *(f'`"{rule}"`' for rule in rules)]
    return Table("Adaptive bandwidths on five clusters (ARI)", header, rows)


def hashing(data: Path) -> Table:
    rows = []
    for n_dims, n_blobs, box in ((32, 10, 20), (64, 2000, 3), (64, 2000, 10), (256, 2000, 10)):
        points, truth = make_blobs(
            40_000, n_dims, centers=n_blobs, center_box=(-box, box), random_state=0
        )
        radius = 1.15 * (2 * n_dims) ** 0.5
        fit(points[:2000], radius, search="lsh")
        true, hashed = race(
            *(functools.partial(fit, points, radius, search=s) for s in ("auto", "lsh"))
        )
        scores = [adjusted_rand_score(truth, lap.result.labels) for lap in (true, hashed)]
        times = [
            duration(true.seconds),
            duration(hashed.seconds),
            ratio(true.seconds / hashed.seconds),
        ]
        rows.append([f"{n_blobs:,} clusters in {n_dims}-d, within ±{box}", *times, *scores])
    header = ["40,000 points", "True search", "Hashing", "Speed-up", "ARI, true", "ARI, hashing"]
    return Table("Hashing", header, rows)


def acceleration(data: Path) -> Table:
    rows = []
    for name, bandwidth in (("engytime", 0.5), ("s3", 30_000), ("a1", 1000)):
        points = np.load(data / "clustering" / f"{name}.npz")["X"]
        options: dict[str, Any] = {"kernel": "gaussian", "exact": True, "keep_paths": True}
        plain, quick = (fit(points, bandwidth, accelerate=a, **options) for a in (False, True))
        steps = [
            f"{np.mean([len(path) - 1 for path in modes.paths]):.1f}" for modes in (plain, quick)
        ]
        rows.append([name, *steps, adjusted_rand_score(plain.labels, quick.labels)])
    return Table(
        "Quasi-Newton steps",
        ["Data", "Steps a climb", "With `accelerate=True`", "ARI between them"],
        rows,
    )


def blurring(data: Path) -> Table:
    rows = []
    for name, bandwidth in (("s1", 25_000), ("d31", 0.45), ("birch1", 12_000)):
        sample = np.load(data / "clustering" / f"{name}.npz")
        kinds = (modeseek.MeanShift, modeseek.BlurringMeanShift)
        models = [kind(bandwidth, kernel="gaussian", n_jobs=1).fit(sample["X"]) for kind in kinds]
        laps = race(*(functools.partial(model.fit, sample["X"]) for model in models))
        cells = (
            f"{lap.result.n_iter_} steps, {duration(lap.seconds)}, "
            f"ARI {adjusted_rand_score(sample['labels'], lap.result.labels_):.3f}"
            for lap in laps
        )
        rows.append([name, *cells])
    return Table("Blurring", ["Data", "`MeanShift`", "`BlurringMeanShift`"], rows)


# Each has its minimum at 0, with points along the last axis.
_FUNCTIONS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], float]] = {
    "Rastrigin": (lambda x: (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(-1), 5.12),
    "Ackley": (
        lambda x: (
            20
            + np.e
            - 20 * np.exp(-0.2 * np.sqrt((x**2).mean(-1)))
            - np.exp(np.cos(2 * np.pi * x).mean(-1))
        ),
        32.8,
    ),
    "Griewank": (
        lambda x: (
            1 + (x**2).sum(-1) / 4000 - np.cos(x / np.sqrt(np.arange(x.shape[-1]) + 1)).prod(-1)
        ),
        600,
    ),
    "Schwefel": (lambda x: (418.9828873 - x * np.sin(np.sqrt(abs(x)))).sum(-1), 500),
    "Rosenbrock": (
        lambda x: (100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (1 - x[..., :-1]) ** 2).sum(-1),
        5,
    ),
}


def _errors(function: Callable[..., Any], reach: float, n_dims: int, seed: int) -> list[float]:
    # A lopsided box keeps the optimum off its centre.
    bounds, n_generations = [(-0.7 * reach, reach)] * n_dims, 133
    ours = modeseek.maximize(
        lambda x: -function(x),
        bounds,
        n_evaluations=15 * n_dims * n_generations,
        vectorized=True,
        random_state=seed,
    )
    theirs = differential_evolution(
        function, bounds, maxiter=n_generations - 1, tol=0, polish=False, rng=seed
    )
    return [-ours.value, theirs.fun]


def optimization(data: Path) -> Table:
    rows = []
    for name, (function, reach) in _FUNCTIONS.items():
        for n_dims in (2, 8):
            errors = np.median(
                [_errors(function, reach, n_dims, seed) for seed in range(9)], axis=0
            )
            rows.append(
                [f"{name}, {n_dims}-d", *(f"{e:.2g}" if e > 1e-4 else "solved" for e in errors)]
            )
    header = ["Function", "`maximize`", "`differential_evolution`"]
    return Table("Global optimisation (median error at 1,995 evaluations an axis)", header, rows)


TABLES = (adaptive, hashing, acceleration, blurring, optimization)
