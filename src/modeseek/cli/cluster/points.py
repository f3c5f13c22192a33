"""Turning a table and the user's options into the points to cluster, and saying what was used."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modeseek.api.point_checks import LARGEST
from modeseek.cli.voice import count, say
from modeseek.io.coordinates import (
    choose_columns,
    find_columns,
    find_position,
    list_names,
    locate,
    read_columns,
    respell,
)
from modeseek.io.table import Table


class Points(NamedTuple):
    """The rows that have all their numbers. On the globe, latitude comes before longitude."""

    X: np.ndarray
    weights: np.ndarray | None
    names: list[str]
    metric: str
    table: Table
    usable: np.ndarray
    """Which of the table's rows these are."""

    def for_every_row(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Spread one value for each point over the table's rows."""
        spread = np.full((len(self.usable), *values.shape[1:]), fill, values.dtype)
        spread[self.usable] = values
        return spread


class Columns(NamedTuple):
    """The columns in use, and the metric that suits them."""

    names: list[str]
    weight_names: list[str]
    """One name, or none."""
    metric: str

    @property
    def all_names(self) -> list[str]:
        return [*self.names, *self.weight_names]


def select_columns(
    table: Table, columns: Sequence[str], weight: str | None, metric: str
) -> Columns:
    """Choose the columns and the metric."""
    weight_names = find_columns(table, [weight])[:1] if weight else []
    names = find_columns(table, columns) or choose_columns(table, apart_from=weight_names)
    if metric in ("auto", "haversine") and (not columns or len(names) == 2):
        position = find_position(names)
        names, metric = (position, "haversine") if position else (names, metric)
    if metric == "haversine" and len(names) != 2:
        raise ValueError("Name the latitude and the longitude, in that order, with --columns.")
    return Columns(names, weight_names, "euclidean" if metric == "auto" else metric)


def select_points(table: Table, columns: Columns, decimal: str | None) -> Points:
    """Read the numbers."""
    names, weight_names, metric = columns
    numbers = read_columns(table, columns.all_names, decimal)
    usable = np.isfinite(numbers).all(axis=1)
    if not usable.any():
        raise ValueError(f"No row has a number in each of {list_names(names + weight_names)}.")
    for name, values in zip(columns.all_names, numbers.T, strict=True):
        cause = "is too large to add up. If it marks a missing number, empty it."
        _refuse_rows(table, name, usable & (abs(values) > LARGEST), cause)
    if weight_names:
        _refuse_rows(table, weight_names[0], usable & (numbers[:, -1] < 0), "is a negative weight.")
    if metric == "haversine":
        hint = "If these are not degrees, give --metric euclidean."
        for name, degrees, limit in zip(names, numbers.T, (90, 360), strict=False):
            _refuse_rows(table, name, usable & (abs(degrees) > limit), f"is beyond {limit}. {hint}")

    table = respell(table, columns.all_names, numbers)
    if not usable.all():
        skipped = table.row_numbers[~usable]
        warnings.warn(
            f"skipped {count(len(skipped), 'row')} with a missing or infinite number, and gave "
            f"cluster -1: row {list_names(map(str, skipped), most=5)}.",
            stacklevel=2,
        )
        numbers = numbers[usable]
    weights = numbers[:, -1].copy() if weight_names else None
    X = np.ascontiguousarray(numbers[:, : len(names)])
    return Points(X, weights, names, metric, table, usable)


def _refuse_rows(table: Table, name: str, is_wrong: np.ndarray, cause: str) -> None:
    if is_wrong.any():
        raise ValueError(f"{locate(table, name, int(is_wrong.argmax()))} {cause}")


def report_columns(table: Table, n_rows: int, columns: Columns, *, is_chosen: bool) -> None:
    """Say what was read and what is used."""
    names, weight_names, metric = columns
    note = f"Read {count(n_rows, 'row')}. Using {list_names(names)}"
    if metric == "haversine":
        note += " as places on Earth, with distances in metres"
    if weight_names:
        note += f", weighted by {weight_names[0]}"
    used = {*names, *weight_names}
    others = [name for name in table.columns if name not in used]
    say(note + (f"; not {list_names(others)} (see --columns)." if others and is_chosen else "."))
