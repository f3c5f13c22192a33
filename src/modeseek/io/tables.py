"""Tables in and out. The ending of a name chooses the format, and ``-`` is a standard stream."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from modeseek.io import records, workbooks
from modeseek.io.delimited import read_delimited, write_delimited
from modeseek.io.extras import require
from modeseek.io.input import Reading, RefusalError, reading
from modeseek.io.output import STREAM, ending_of
from modeseek.io.table import Table, as_text
from modeseek.io.typed import as_typed

TABLE_ENDINGS = (".csv", ".tsv", ".json", ".xlsx", ".parquet")
MAX_BYTES = 4 * 10**9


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
        return Table.of({name: _decoded(array[name]) for name in array.dtype.names})
    if array.ndim not in (1, 2) or array.size == 0 or array.dtype.kind not in "iuf":
        raise RefusalError(f"{array.dtype} values of shape {array.shape} are not rows of numbers.")
    columns = array.reshape(len(array), -1).T
    return Table.of({f"column_{place}": column for place, column in enumerate(columns, 1)})


def _decoded(column: np.ndarray) -> np.ndarray:
    """Return a record's field with one cell for each row, and text in place of bytes."""
    if column.dtype.kind == "S":
        column = np.strings.decode(column, "utf-8", "replace")
    return column if column.ndim == 1 else np.fromiter(column.tolist(), object, len(column))


def _read_parquet(path: Path) -> Table:
    with require("pyarrow.parquet", "Reading Parquet").ParquetFile(path) as file:
        return from_arrow(file.read())


def from_arrow(stored: Any) -> Table:
    """Return the columns of an Arrow table."""
    types = require("pyarrow.types", "Reading Parquet")
    columns = {}
    for name, column in zip(stored.column_names, stored.columns, strict=True):
        is_text = types.is_string(column.type) or types.is_large_string(column.type)
        is_whole = types.is_integer(column.type) and not column.null_count
        if is_text or is_whole or types.is_floating(column.type):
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
        workbooks.write_workbook(path, table)
    elif ending == ".parquet":
        _write_parquet(path, table)
    elif ending == ".json":
        records.write_json(path, table)
    elif ending == ".geojson":
        assert positions is not None
        records.write_geojson(path, table, positions)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            write_delimited(file, table, "\t" if ending == ".tsv" else ",")


def _write_parquet(path: Path, table: Table) -> None:
    pyarrow = require("pyarrow", "Writing Parquet")
    arrays = {}
    for name, column in table.columns.items():
        values = column if column.dtype.kind in "iuf" else as_typed(column)
        try:
            arrays[name] = pyarrow.array(values if values.dtype.kind in "iuf" else values.tolist())
        except pyarrow.ArrowException:  # A workbook's column may mix types.
            arrays[name] = pyarrow.array(as_text(column))
    require("pyarrow.parquet", "Writing Parquet").write_table(pyarrow.table(arrays), path)
