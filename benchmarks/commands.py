"""The commands at three sizes, with each kind of file: reading, plotting and writing included."""

import contextlib
import functools
import io
import tempfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from PIL import Image

from benchmarks import awkward
from benchmarks.harness import Case, Table, sweep
from modeseek.cli import main

_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    "in.csv": functools.partial(pd.DataFrame.to_csv, index=False),
    "european.csv": functools.partial(pd.DataFrame.to_csv, index=False, sep=";", decimal=","),
    "in.parquet": pd.DataFrame.to_parquet,
    "in.xlsx": functools.partial(pd.DataFrame.to_excel, index=False),
}


def _save_table(path: Path, n_rows: int) -> None:
    frame = pd.DataFrame(awkward.blobs(n_rows).round(5), columns=["x", "y"])
    _WRITERS[path.name](frame.assign(name=[f"row {row}" for row in range(n_rows)]), path)


def _save_image(path: Path, n_pixels: int) -> None:
    Image.fromarray(awkward.photo(n_pixels)).save(path)


def _run(folder: Path, words: list[str]) -> None:
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        if main([*words, "--quiet", "--n-jobs", "1"]):
            raise RuntimeError(f"modeseek {' '.join(words)} failed")


def _sweep(
    title: str, lines: list[str], save: Callable[[Path, int], None], sizes: tuple[int, int, int]
) -> Table:
    """Time command lines whose second word is an input that `save` makes."""
    with tempfile.TemporaryDirectory() as root:

        def case(words: list[str], size: int) -> Callable[[], None]:
            source = Path(root, str(size), words[1])
            source.parent.mkdir(exist_ok=True)
            if not source.exists():
                save(source, size)
            return functools.partial(_run, source.parent, words)

        cases: dict[str, Case] = {f"`{x}`": functools.partial(case, x.split()) for x in lines}
        return sweep(title, cases, sizes)


def tables(data: Path) -> Table:
    lines = [
        *(f"cluster {source} -o out.csv" for source in _WRITERS),
        *(f"cluster in.csv -o out.{ending}" for ending in ("json", "parquet", "xlsx")),
        *(f"cluster in.csv --plot out.{ending}" for ending in ("png", "svg")),
        "cluster in.csv --bandwidth 2 -o out.csv",
        "cluster in.csv --bandwidth 2 --plot out.png",
        "cluster in.csv --bandwidth 0.01 --modes out.csv",
    ]
    return _sweep("`modeseek cluster`, by rows", lines, _save_table, (1000, 100_000, 1_000_000))


def pictures(data: Path) -> Table:
    lines = [
        "segment in.jpg -o out.png",
        "segment in.png -o out.tif",
        "segment in.jpg --n-regions 12 -o out.png",
        *(f"segment in.jpg {output} out.png" for output in ("--overlay", "--mean-color")),
        "segment in.jpg --table out.csv",
        *(f"segment in.jpg -o out.{ending}" for ending in ("gpkg", "geojson")),
        *(f"smooth in.jpg -o out.{ending}" for ending in ("png", "jpg", "webp", "tif")),
    ]
    return _sweep("The image commands, by pixels", lines, _save_image, awkward.PIXELS)


TABLES = (tables, pictures)
