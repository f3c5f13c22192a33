"""Points past one machine's memory, and points on a device. All data is generated."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import adjusted_rand_score

import modeseek
from benchmarks.harness import Table, duration, race, ratio

_ROWS_PER_FILE = 1_000_000
_N_BLOBS = 8
# The peak is read from within, as a child's usage as its parent sees it starts at the parent's.
_COMMAND = """
import pathlib, re, sys
from modeseek.cli import main
status = main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
sys.exit(status)
"""


def _blobs(n_points: int, n_dims: int, seed: int = 0, box: float = 10) -> tuple[Any, Any]:
    """Draw from unit normals whose centres are the same for every seed."""
    centers = np.random.default_rng(n_dims).uniform(-box, box, (_N_BLOBS, n_dims))
    rng = np.random.default_rng([1, seed])
    truth = rng.integers(_N_BLOBS, size=n_points, dtype=np.int8)
    points = rng.standard_normal((n_points, n_dims), np.float32)
    points += centers.astype(np.float32)[truth]
    return points, truth


def _run_on_folder(n_points: int, bandwidth: str) -> list[object]:
    with tempfile.TemporaryDirectory() as name:
        source, output = Path(name, "points"), Path(name, "labelled")
        source.mkdir()
        for seed, first in enumerate(range(0, n_points, _ROWS_PER_FILE)):
            points, truth = _blobs(min(_ROWS_PER_FILE, n_points - first), 3, seed)
            table = pa.table([*points.T, truth], names=[*"xyz", "truth"])
            path = source / f"{seed:04}.parquet"
            pq.write_table(table, path, compression="none", use_dictionary=False)
        line = ["cluster", source, "-o", output, "--columns", "x,y,z", "--bandwidth", bandwidth]
        start = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "-c", _COMMAND, *line, "--quiet"])
        seconds = time.perf_counter() - start
        last = pq.read_table(max(output.iterdir()))
    score = adjusted_rand_score(last["truth"].to_numpy(), last["cluster"].to_numpy())
    return [f"{n_points:,}", bandwidth, duration(seconds), f"{int(printed) / 2**20:.2f} GB", score]


def parquet_folder(_: Path) -> Table:
    """The environment variable MODESEEK_POINTS sets a smaller size, for a trial."""
    n_points = int(os.environ.get("MODESEEK_POINTS", 200_000_000))
    _run_on_folder(3_000_000, "2")  # Compiles.
    return Table(
        "A folder of 3-d points in Parquet, to a folder of labelled rows",
        ["Points", "Bandwidth", "Time", "Peak memory", "ARI with the blobs (last million)"],
        [_run_on_folder(n_points, "2")],
    )


def dask_agreement(_: Path) -> Table:
    """Every case is too large to be fitted whole, so it goes through a summary."""
    cases = [(4_500_000, 2, 1.5), (3_000_000, 3, 2), (3_000_000, 3, "auto"), (300_000, 32, 9)]
    rows = []
    for n_points, n_dims, bandwidth in cases:
        X = _blobs(n_points, n_dims)[0]
        ours = modeseek.find_modes(da.from_array(X, (n_points // 8, -1)), bandwidth)
        local = modeseek.find_modes(X, bandwidth)
        score = adjusted_rand_score(ours.labels.compute(), local.labels)
        counts = len(ours.centers), len(local.centers)
        rows.append([f"{n_points:,} × {n_dims}", str(bandwidth), *counts, score])
    header = ["Points", "Bandwidth", "Clusters on Dask", "Clusters in memory", "ARI between them"]
    return Table("Dask beside the same points in memory", header, rows)


def device(_: Path) -> Table:
    """PyTorch on a GPU if there is one, and otherwise on the processor."""
    import torch

    place = "cuda" if torch.cuda.is_available() else "cpu"
    rows = []
    for n_points, n_dims in ((100_000, 128), (1_000_000, 32)):
        X, bandwidth = _blobs(n_points, n_dims)[0], 1.6 * n_dims**0.5
        tensor = torch.asarray(X, device=place)
        for warm_up in (X, tensor):
            modeseek.find_modes(warm_up[:20_000], bandwidth)
        ours, numpys = race(
            *(lambda x=x, h=bandwidth: modeseek.find_modes(x, h).labels for x in (tensor, X))
        )
        score = adjusted_rand_score(ours.result.cpu().numpy(), numpys.result)
        times = duration(ours.seconds), duration(numpys.seconds)
        rows.append(
            [f"{n_points:,} × {n_dims}", *times, ratio(numpys.seconds / ours.seconds), score]
        )
    header = ["Points", f"PyTorch ({place})", "NumPy", "Speed-up", "ARI between them"]
    return Table("A tensor beside a NumPy array", header, rows)


TABLES = (parquet_folder, dask_agreement, device)
