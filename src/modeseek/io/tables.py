"""Tables in and out. The ending of a name chooses the format, and ``-`` is a standard stream."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from modeseek.io import workbooks
from modeseek.io.delimited import read_delimited, write_delimited
from modeseek.io.extras import require
from modeseek.io.input import Reading, RefusalError, reading
from modeseek.io.numbers import is_missing
from modeseek.io.output import STREAM, ending_of
from modeseek.io.table import TEXT, Table, as_text, cell_text

TABLE_ENDINGS = (".csv", ".tsv", ".json", ".xlsx", ".parquet")
MAX_BYTES = 4 * 10**9
# Text that loses nothing by becoming a number: no leading zero, and not too long to hold exactly.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")


def read_table(path: Path, options: Reading) -> Table:
    """Read the rows of data in a file, without its titles, totals and empty rows."""
    with reading(path, "a table"):
        if path == STREAM:
            return read_delimited(sys.stdin.buffer.read(), options)
        if path.stat().st_size > MAX_BYTES:
            raise RefusalError(f"it is larger than {MAX_BYTES // 10**9} GB. Take a sample of it.")
        ending = ending_of(path)
        if ending in (".xlsx", ".xlsm", ".xls", ".ods"):
            return workbooks.read_workbook(path, options)
        if ending == ".parquet":
            return _read_parquet(path)
        return _read_array(path) if ending == ".npy" else read_delimited(path.read_bytes(), options)


def _read_array(path: Path) -> Table:
    array = np.lib.format.open_memmap(path, mode="r")
    if array.dtype.names and array.ndim == 1:
        return Table.of({name: array[name] for name in array.dtype.names})
    if array.ndim not in (1, 2) or array.size == 0 or array.dtype.kind not in "iuf":
        raise RefusalError(f"{array.dtype} values of shape {array.shape} are not rows of numbers.")
    columns = array.reshape(len(array), -1).T
    return Table.of({f"column_{place}": column for place, column in enumerate(columns, 1)})


def _read_parquet(path: Path) -> Table:
    with require("pyarrow.parquet", "Reading Parquet").ParquetFile(path) as file:
        return from_arrow(file.read())


def from_arrow(stored: Any) -> Table:
    """Return the columns of an Arrow table."""
    types = require("pyarrow.types", "Reading Parquet")
    columns = {}
    for name, column in zip(stored.column_names, stored.columns, strict=True):
        if types.is_floating(column.type) or (
            types.is_integer(column.type) and not column.null_count
        ):
            columns[name] = column.to_numpy()
        else:
            columns[name] = np.fromiter(column.to_pylist(), object, len(column))
    return Table.of(columns)


def check_format(path: Path | None, table: Table | None = None) -> None:
    """Refuse an output that needs a missing library, or that could not hold `table`."""
    ending = path and ending_of(path)
    if ending == ".parquet":
        require("pyarrow", "Writing Parquet")
    if table is None or ending != ".xlsx":
        return
    if len(table) > workbooks.MAX_ROWS or len(table.columns) >= workbooks.MAX_COLUMNS:
        raise ValueError(
            f"A workbook holds {workbooks.MAX_ROWS:,} rows and {workbooks.MAX_COLUMNS:,} columns, "
            "which is too few. Use .csv or .parquet."
        )


def write_table(path: Path, table: Table, positions: np.ndarray | None = None) -> None:
    """Write a table. GeoJSON takes each row's latitude and longitude from `positions`."""
    check_format(path, table)
    ending = ending_of(path)
    if path == STREAM:
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        write_delimited(sys.stdout, table, ",")
    elif ending == ".xlsx":
        workbooks.write_workbook(path, {n: _values(c) for n, c in table.columns.items()})
    elif ending == ".parquet":
        _write_parquet(path, table)
    elif ending == ".json":
        _write_json(path, "[", _records(table), "]")
    elif ending == ".geojson":
        assert positions is not None
        features = map(_feature, _records(table), positions)
        _write_json(path, '{"type": "FeatureCollection", "features": [', features, "]}")
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            write_delimited(file, table, "\t" if ending == ".tsv" else ",")


def _values(column: np.ndarray) -> list[Any]:
    """Return a column for a format with types: text becomes numbers only if all of it can."""
    cells = column.tolist()
    if column.dtype == TEXT:
        is_number = list(map(_PLAIN_NUMBER.fullmatch, cells))
        others = {cell for cell, match in zip(cells, is_number, strict=True) if not match}
        if any(is_number) and all(map(is_missing, others)):
            return [m and (float(m[0]) if m[2] or m[3] else int(m[0])) for m in is_number]
        return cells
    if column.dtype.kind == "S":
        return [cell.decode(errors="replace") for cell in cells]
    return [None if _is_void(cell) else cell for cell in cells]


def _is_void(cell: Any) -> bool:
    return cell == "" or (isinstance(cell, float) and not math.isfinite(cell))


def _records(table: Table) -> Iterator[dict[str, Any]]:
    rows = zip(*map(_values, table.columns.values()), strict=True)
    return (dict(zip(table.columns, row, strict=True)) for row in rows)


def _feature(properties: dict[str, Any], position: np.ndarray) -> dict[str, Any]:
    latitude, longitude = position.tolist()
    wrapped = longitude if abs(longitude) <= 180 else (longitude + 180) % 360 - 180
    point = {"type": "Point", "coordinates": [wrapped, latitude]}
    geometry = point if math.isfinite(latitude + longitude) else None
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _write_json(path: Path, opening: str, items: Iterable[Any], closing: str) -> None:
    encoder = json.JSONEncoder(ensure_ascii=False, default=cell_text)
    with path.open("w", encoding="utf-8") as file:
        file.write(opening)
        for place, item in enumerate(items):
            file.write(f"{',' if place else ''}\n{encoder.encode(item)}")
        file.write(f"\n{closing}\n")


def _write_parquet(path: Path, table: Table) -> None:
    pyarrow = require("pyarrow", "Writing Parquet")
    arrays = {}
    for name, column in table.columns.items():
        try:
            arrays[name] = pyarrow.array(column if column.dtype.kind in "iuf" else _values(column))
        except pyarrow.ArrowException:  # A workbook's column may mix types.
            arrays[name] = pyarrow.array(as_text(column))
    require("pyarrow.parquet", "Writing Parquet").write_table(pyarrow.table(arrays), path)
