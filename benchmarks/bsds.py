"""The Berkeley segmentation data set (BSDS500), and its three measures of agreement on regions."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from modeseek.core.hierarchy import Hierarchy

SCALES = np.arange(21) / 20


class Photo(NamedTuple):
    name: str
    image: NDArray[np.uint8]
    truths: NDArray[np.integer]  # One segmentation for each annotator.


class Score(NamedTuple):
    """One segmentation against all annotators. Covering is pooled, so it carries its `area`."""

    covering: float
    pri: float
    vi: float
    area: float


def photos(data: Path, split: str = "val", step: int = 1) -> Iterator[Photo]:
    """Load every `step`-th photograph of a split."""
    paths = sorted((data / "bsds500" / split).glob("*.jpg"))
    if not paths:
        raise FileNotFoundError(f"No photographs in {data / 'bsds500' / split}.")
    for path in paths[::step]:
        with Image.open(path) as image, np.load(path.with_suffix(".npz")) as truths:
            yield Photo(path.stem, np.array(image.convert("RGB")), truths["segmentations"])


def in_gray(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return a photograph's luma."""
    return np.array(Image.fromarray(image).convert("L"))


def overlaps(labels: NDArray[np.integer], truth: NDArray[np.integer]) -> NDArray[np.float64]:
    """Count the pixels that each label (row) shares with each true region (column)."""
    n_rows, n_columns = int(labels.max()) + 1, int(truth.max()) + 1
    cells = labels.ravel().astype(np.intp) * n_columns + truth.ravel()
    return np.bincount(cells, minlength=n_rows * n_columns).reshape(n_rows, -1).astype(float)


def score(labels: NDArray[np.integer], truths: NDArray[np.integer]) -> Score:
    """Score one segmentation."""
    return pooled(_agreement(overlaps(labels, truth)) for truth in truths)


def score_cuts(
    tree: Hierarchy, truths: NDArray[np.integer], scales: Iterable[float] = SCALES
) -> list[Score]:
    """Score a tree at each scale, reading its pixels only once."""
    tables = [overlaps(tree.leaves, truth) for truth in truths]
    cells = [(*np.nonzero(table), table[table > 0]) for table in tables]
    each_leaf = np.arange(len(tables[0]), dtype=np.int32)
    small = Hierarchy(each_leaf, tree.first_label, tree.merges, tree.scales)
    scores = []
    for scale in scales:
        labels = small.cut(scale)
        merged = [np.zeros((labels.max() + 1, table.shape[1])) for table in tables]
        for table, (rows, columns, counts) in zip(merged, cells, strict=True):
            np.add.at(table, (labels[rows], columns), counts)
        scores.append(pooled(map(_agreement, merged)))
    return scores


def pooled(scores: Iterable[Score]) -> Score:
    """Combine scores: covering by area, PRI and VI by their plain mean."""
    covering, pri, vi, area = np.array(list(scores)).T
    return Score(
        *map(float, (np.average(covering, weights=area), pri.mean(), vi.mean(), area.sum()))
    )


def best_single_scale(scores: Iterable[list[Score]]) -> Score:
    """From each photograph's score at each setting, take the best setting for each measure."""
    covering, pri, vi, area = zip(*map(pooled, zip(*scores, strict=True)), strict=True)
    return Score(max(covering), max(pri), min(vi), area[0])


def _agreement(table: NDArray[np.float64]) -> Score:
    ours, theirs = table.sum(axis=1), table.sum(axis=0)
    rows, columns = np.nonzero(table)
    shared, n = table[rows, columns], theirs.sum()
    best = np.zeros(len(theirs))
    np.maximum.at(best, columns, shared / (ours[rows] + theirs[columns] - shared))
    disagreeing = ours @ ours + theirs @ theirs - 2 * shared @ shared
    vi = shared @ np.log2(ours[rows] * theirs[columns] / shared**2) / n
    return Score(best @ theirs / n, 1 - disagreeing / (n * (n - 1)), vi, n)
