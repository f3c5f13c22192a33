"""Large rasters: memory and time as scenes grow, Orfeo ToolBox, and what tiles cost in quality."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks import bsds
from benchmarks.harness import Table, duration, ratio
from modeseek import segment

N_THREADS = 2
# Orfeo's defaults, with its range radius of 15 taken from 8 bits to 12.
SPATIAL, RANGE, MIN_SIZE = 5, 240, 50
CLASSIC = (
    f"--method classic --spatial-bandwidth {SPATIAL} --range-bandwidth {RANGE} "
    f"--min-size {MIN_SIZE}"
)
_BLOCK = 320
# A child's peak starts from its parent's, so a small process stands between.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def write_scene(data: Path, path: Path, side: int) -> None:
    """Lay photographs side by side as a GeoTIFF of four noisy 12-bit bands."""
    import rasterio

    rng, blocks = np.random.default_rng(0), []
    for _, photo, _ in bsds.photos(data):
        red, green, blue = np.moveaxis(16.0 * photo[:_BLOCK, :_BLOCK], -1, 0)
        bands = np.stack([blue, green, red, 0.7 * green + 0.3 * (4080 - red)])
        blocks.append((200 + bands + rng.normal(0, 20, bands.shape)).astype(np.uint16))
    layout = {"tiled": True, "blockxsize": 256, "blockysize": 256, "dtype": "uint16"}
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 3e5, 0, -10, 5.4e6)}
    with (
        rasterio.Env(GDAL_CACHEMAX=128 << 20),
        rasterio.open(path, "w", "GTiff", side, side, 4, **layout, **place) as file,
    ):
        for top in range(0, side, _BLOCK):
            picks = rng.integers(len(blocks), size=-(-side // _BLOCK))
            row = np.concatenate([blocks[pick] for pick in picks], axis=2)[:, : side - top, :side]
            file.write(row, window=((top, top + row.shape[1]), (0, side)))


def run(command: list[str], folder: Path) -> Cost:
    """Time a whole process, start-up included, and read its peak resident memory."""
    threads = {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": str(N_THREADS)}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *command],
        cwd=folder,
        env=os.environ | threads,
        stdout=subprocess.PIPE,
        check=True,
    )
    return Cost(time.perf_counter() - start, int(done.stdout) * 1024 / 1e9)


def ours(options: str, folder: Path) -> Cost:
    line = f"-m modeseek segment scene.tif --quiet --n-jobs {N_THREADS} {options}"
    return run([sys.executable, *line.split()], folder)


def scenes(data: Path, sides: tuple[int, ...], options: str) -> Iterator[tuple[int, Path]]:
    """Write each scene in turn to a temporary folder, having compiled on a small one."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_scene(data, folder / "scene.tif", 200)
        ours(options, folder)
        for side in sides:
            write_scene(data, folder / "scene.tif", side)
            yield side, folder


def growth(data: Path, sides: tuple[int, ...] = (6325, 20_000), method: str = CLASSIC) -> Table:
    rows, options = [], f"-o labels.tif {method}"
    for side, folder in scenes(data, sides, options):
        seconds, gigabytes = ours(options, folder)
        each = duration(seconds / side**2 * 1e6)
        rows.append([f"{side:,} × {side:,}", duration(seconds), each, f"{gigabytes:.2f} GB"])
    return Table(
        f"A four-band 16-bit GeoTIFF to labels on two threads, with `{method or 'no options'}`",
        ["Pixels", "Time", "Per megapixel", "Peak memory"],
        rows,
    )


def growth_by_default(data: Path) -> Table:
    return growth(data, method="")


def orfeo(data: Path, side: int = 4000) -> Table:
    from pyogrio import read_info

    theirs = (
        f"otbcli_LargeScaleMeanShift -in scene.tif -spatialr {SPATIAL} -ranger {RANGE} "
        f"-minsize {MIN_SIZE} -mode.vector.out theirs.shp"
    )
    rows, options = [], f"-o ours.gpkg {CLASSIC}"
    for _, folder in scenes(data, (side,), options):
        own, peer = ours(options, folder), run(theirs.split(), folder)
        for name, cost, file in ("Orfeo", peer, "theirs.shp"), ("Ours", own, "ours.gpkg"):
            n_polygons = read_info(folder / file)["features"]
            times = duration(cost.seconds), ratio(peer.seconds / cost.seconds)
            rows.append([name, *times, f"{cost.gigabytes:.2f} GB", f"{n_polygons:,}"])
    return Table(
        f"A {side:,} × {side:,} scene, from file to polygons on two threads",
        ["Tool", "Time", "Speed", "Peak memory", "Polygons"],
        rows,
    )


def _on_seams(labels: NDArray[np.int32], side: int) -> float:
    """Return the share of the pixel edges along the seams that part two regions."""
    cuts = [np.diff(x, axis=0)[side - 1 :: side] != 0 for x in (labels, labels.T)]
    return float(np.concatenate(cuts, axis=None).mean())


def tiled_quality(data: Path, step: int = 1, side: int = 128) -> Table:
    import dask.array as da

    rows = []
    for options in (
        {"method": "merging"},
        {"method": "hierarchical"},
        {"method": "hierarchical", "n_regions": 12},
    ):
        scores, seams, n_same = [], [], 0
        for _, image, truths in bsds.photos(data, step=step):
            whole = segment(image, **options)
            tiled = segment(da.from_array(image, (side, side, 3)), **options).compute()
            scores.append([bsds.score(labels, truths) for labels in (whole, tiled)])
            seams.append([_on_seams(labels, side) for labels in (whole, tiled)])
            n_same += np.array_equal(whole, tiled)
        coverings = [bsds.pooled(own).covering for own in zip(*scores, strict=True)]
        name = ", ".join(f"{key}={value!r}" for key, value in options.items())
        rows.append([f"`{name}`", *coverings, *np.mean(seams, axis=0), f"{n_same} of {len(seams)}"])
    return Table(
        f"BSDS500 val, whole and in tiles of {side} pixels",
        ["Options", "Covering", "In tiles", "Borders on the seams", "In tiles", "Identical"],
        rows,
    )


TABLES = (tiled_quality, orfeo, growth, growth_by_default)
