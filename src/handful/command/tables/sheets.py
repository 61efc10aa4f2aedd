"""A workbook's sheet."""

import datetime
from itertools import islice
from typing import Any, BinaryIO

from handful.command.tables.layout import columns_of, find_layout, text_table
from handful.command.tables.table import Dialect, Table, listed


def read_sheet(file: BinaryIO, source: str, dialect: Dialect, has_merges: bool) -> Table:
    """The sheet that the dialect names, or else the one with numbers."""
    import python_calamine

    book = python_calamine.load_workbook(file)
    asked = None if book.sheet_names == ["handful"] else dialect.sheet  # an earlier run's picks
    wanted = [
        name
        for name in book.sheet_names
        if name.strip().casefold() == (asked or name).strip().casefold()
    ]
    if not wanted:
        raise ValueError(
            f"{source} has no sheet {dialect.sheet!r}. It has {listed(book.sheet_names)}."
        )
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in wanted}
    tables = [
        name
        for name, sheet in sheets.items()
        if sheet.height > 1
        and any(isinstance(cell, float | int) for row in sheet.to_python(nrows=50) for cell in row)
    ]
    if len(tables) > 1:
        raise ValueError(
            f"{source} has numbers on the sheets {listed(tables)}. Choose one with --sheet."
        )
    name = (tables or [name for name in wanted if sheets[name].height] or wanted)[0]
    cells = sheets[name].to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheets[name].merged_cell_ranges if has_merges else ():
        for row in cells[top + 1 : bottom + 1] if left == right else ():  # one value for many rows
            row[left : left + 1] = cells[top][left : left + 1]
    shown = ([_shown(cell) for cell in row] for row in cells)
    records = [(number, row) for number, row in enumerate(shown, 1) if "".join(row).strip()]
    layout = find_layout(iter(records), source, dialect, "row")
    numbers = [number for number, _ in records[layout.first :]]
    columns = columns_of(islice(records, layout.first, None), layout.width, source)
    table, kept = text_table(source, layout, columns, lambda row: f"row {numbers[row]}")
    table.originals = lambda rows: [
        [_plain(cells[numbers[row] - 1][j]) for j in kept] for row in rows
    ]
    table.decimal, table.dialect_used = dialect.decimal, ("sheet", "header", "decimal")
    table.notes += [f"Read the sheet {name!r}."] * (len(book.sheet_names) > 1)
    return table


def _plain(cell: Any) -> Any:
    """A sheet holds all numbers as floats, and has no other way to say that a cell is empty."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return int(cell)
    return None if cell == "" else cell


def _shown(cell: Any) -> str:
    """A cell as text."""
    if isinstance(cell, bool):
        return str(cell).upper()
    return (
        cell.isoformat(" ")
        if isinstance(cell, datetime.datetime)
        else cell
        if isinstance(cell, str)
        else str(_plain(cell))
    )
