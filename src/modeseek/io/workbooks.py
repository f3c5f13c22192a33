"""Excel and OpenDocument workbooks."""

import datetime
import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from modeseek.io.input import Reading, RefusalError
from modeseek.io.layout import HEAD_ROWS, find_layout, finish, fitted, numeric_columns
from modeseek.io.table import Row, Table, is_blank

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_575, 16_384, 32_767


def read_workbook(path: Path, options: Reading) -> Table:
    """Read the sheet that is asked for, or else the one that holds numbers."""
    import python_calamine

    with path.open("rb") as file, python_calamine.load_workbook(file) as workbook:
        if options.sheet is None:
            visible = python_calamine.SheetVisibleEnum.Visible
            names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == visible]
        else:
            wanted = options.sheet.casefold()
            names = [name for name in workbook.sheet_names if name.casefold() == wanted]
            if not names:
                known = ", ".join(workbook.sheet_names)
                raise RefusalError(f"it has no sheet {options.sheet!r}, only {known}.")
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    rows = list(_rows(_choose(sheets)))
    layout = find_layout(rows[:HEAD_ROWS], options.header)
    body, width = rows[layout.n_above :], len(layout.names)
    cells = np.array([fitted(row, width) for row in body], object).reshape(-1, width)
    return finish(layout.names, list(cells.T), np.array([row.number for row in body]))


def _choose(sheets: list[Any]) -> Any:
    numeric = [s for s in sheets if numeric_columns(list(itertools.islice(_rows(s), HEAD_ROWS)))]
    if len(numeric) > 1:
        names = ", ".join(sheet.name for sheet in numeric)
        if max(numeric, key=lambda sheet: sheet.height) is not numeric[0]:
            raise RefusalError(f"several sheets hold numbers: {names}. Choose one with --sheet.")
        warnings.warn(f"read only the first of the sheets {names}. See --sheet.", stacklevel=2)
    return (numeric or sheets)[0]


def _rows(sheet: Any) -> Iterator[Row]:
    for place, cells in enumerate(sheet.to_python()):
        if not is_blank(cells):
            # A workbook holds every number as a float, but 7 was typed as 7.
            typed = [
                int(c) if type(c) is float and c % 1 == 0 and abs(c) < 1e15 else c for c in cells
            ]
            yield Row(sheet.start[0] + place + 1, typed)


def write_workbook(path: Path, columns: dict[str, list[Any]]) -> None:
    """Write one sheet. Text stays text, whatever it starts with."""
    import xlsxwriter

    # Its temporary files would hold the user's data, so they go where the output does.
    options = {"constant_memory": True, "tmpdir": path.parent, "remove_timezone": True}
    with path.open("wb") as file, xlsxwriter.Workbook(file, options) as workbook:
        sheet = workbook.add_worksheet()
        clocks = {
            datetime.datetime: workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
            datetime.date: workbook.add_format({"num_format": "yyyy-mm-dd"}),
            datetime.time: workbook.add_format({"num_format": "hh:mm:ss"}),
        }
        rows = itertools.chain([columns], zip(*columns.values(), strict=True))
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                if cell is None or cell == "":
                    continue
                if type(cell) in clocks:
                    sheet.write_datetime(row, column, cell, clocks[type(cell)])
                elif isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < 1e15):
                    sheet.write(row, column, cell)
                elif sheet.write_string(row, column, str(cell)):
                    raise ValueError(
                        f"Row {row + 1} has a cell of more than {MAX_CHARACTERS:,} characters, "
                        "which a workbook cannot hold. Use .csv."
                    )
