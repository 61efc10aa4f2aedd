"""Open a file of any kind that the command takes."""

import datetime
import gzip
import io
import json
import re
import sys
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from handful.command.tables import layout
from handful.command.tables.table import Table, listed


@dataclass(frozen=True)
class Dialect:
    """What the user said of a file's form. None leaves it to be read off the file."""

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None


def read_table(name: str, dialect: Dialect = Dialect()) -> Table:
    """The table in a file, or on standard input for "-". Its kind is told by its first bytes."""
    source = "Standard input" if name == "-" else name
    with sys.stdin.buffer if name == "-" else Path(name).open("rb") as opened:
        on_disk = name != "-" and opened.seekable()
        file: BinaryIO = opened if on_disk else io.BytesIO(opened.read())
        try:
            if _starts(file, b"\x1f\x8b"):
                file, on_disk = io.BytesIO(gzip.decompress(file.read())), False
            if _starts(file, b"\x93NUMPY"):
                return _array(name if on_disk else file, source)
            if _starts(file, b"PAR1"):
                from pyarrow import parquet

                return typed_table(parquet.ParquetFile(file).read(), source)
            if _starts(file, b"PK\x03\x04") or _starts(file, b"\xd0\xcf\x11\xe0"):
                return _sheet(file, source, dialect)
            return _text(file.read(), source, dialect)
        except (pa.ArrowException, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{source} cannot be read: {error}") from error


def _starts(file: BinaryIO, magic: bytes, offset: int = 0) -> bool:
    file.seek(offset)
    found = file.read(len(magic)) == magic
    file.seek(0)
    return found


def _text(data: bytes, source: str, dialect: Dialect) -> Table:
    from bs4.dammit import UnicodeDammit

    if not data:
        raise ValueError(f"{source} is empty.")
    encodings = [dialect.encoding] if dialect.encoding else []
    text = (
        UnicodeDammit(data, encodings, user_encodings=["utf-8", "windows-1252"]).unicode_markup
        or ""
    ).lstrip("\ufeff")
    if "\0" in text:
        raise ValueError(
            f"{source} has NUL bytes, and is not Parquet, xlsx or .npy. "
            "If it is UTF-16 text, pass --encoding utf-16-le."
        )
    if re.match(r'\s*(\[\s*)?\{\s*"', text) or re.search(
        r"\.(jsonl|ndjson)(\.gz)?$", source.lower()
    ):
        return _json_lines(text, source)
    delimiter = dialect.delimiter or layout.guess_delimiter(text)
    table = layout.to_table(layout.records(text, delimiter, source), source, dialect.header)
    table.decimal, table.decimal_hint = dialect.decimal, None if delimiter == ";" else "."
    return table


def _json_lines(text: str, source: str) -> Table:
    if text.lstrip().startswith("["):
        raise ValueError(
            f"{source} is one JSON list. Save it as JSON Lines, with one object on each line."
        )
    lines: list[int] = []
    columns: dict[str, list[Any]] = {}
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            raise ValueError(
                f"{source}, line {number}: not one JSON object ({error.msg})."
            ) from error
        if not isinstance(record, dict):
            raise ValueError(f"{source}, line {number}: not a JSON object.")
        for name, value in record.items():
            cells = columns.setdefault(name, [])
            cells += [None] * (len(lines) - len(cells))
            cells.append(_compact(value))
        lines.append(number)
    arrays = {
        name: _json_column(cells + [None] * (len(lines) - len(cells)))
        for name, cells in columns.items()
    }
    return replace(typed_table(pa.table(arrays), source), place=lambda row: f"line {lines[row]}")


def _compact(value: Any) -> Any:
    """A long vector as an array, which takes a quarter of a list's memory."""
    if (
        isinstance(value, list)
        and len(value) > 16
        and {float} <= set(map(type, value)) <= {float, int}
    ):
        return np.array(value, float)
    return value


def _json_column(cells: list[Any]) -> pa.Array:
    """A column of one type; if its values are of several, of their text."""
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):
        return pa.array(
            [c if c is None or isinstance(c, str) else json.dumps(c, default=list) for c in cells]
        )


def typed_table(table: pa.Table, source: str) -> Table:
    """A table whose columns have types of their own."""
    if not table.num_rows or not table.num_columns:
        raise ValueError(f"{source} has no rows.")
    cells = [column.combine_chunks() for column in table.columns]
    plain = [
        column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        for column in cells
    ]
    return Table(source, table.column_names, plain)


def _array(file: str | BinaryIO, source: str) -> Table:
    try:
        array = np.load(file, mmap_mode="r" if isinstance(file, str) else None, allow_pickle=False)
    except ValueError as error:
        raise ValueError(
            f"{source} is cut short, or holds Python objects, which are never unpickled ({error})."
        ) from error
    if array.dtype.names:
        return typed_table(
            pa.table({name: array[name].tolist() for name in array.dtype.names}), source
        )
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
        raise ValueError(
            f"{source} holds {array.dtype} of shape {array.shape}. "
            "Save real numbers, as rows by columns."
        )
    array = array.reshape(len(array), -1)
    return Table(source, [str(j) for j in range(array.shape[1])], [], matrix=array)


def _sheet(file: BinaryIO, source: str, dialect: Dialect) -> Table:
    import python_calamine

    try:
        book = python_calamine.load_workbook(file)
    except python_calamine.CalamineError as error:
        raise ValueError(
            f"{source} is an archive that is not a readable workbook ({error})."
        ) from error
    wanted = [
        name
        for name in book.sheet_names
        if name.strip().casefold() == (dialect.sheet or name).strip().casefold()
    ]
    if not wanted:
        raise ValueError(
            f"{source} has no sheet {dialect.sheet!r}. It has {listed(book.sheet_names)}."
        )
    merges = not _starts(file, b"mimetypeapplication/vnd.oasis", 30)  # calamine has none for ODS
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in wanted}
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
    for (top, left), (bottom, right) in sheets[name].merged_cell_ranges if merges else ():
        for row in cells[top + 1 : bottom + 1] if left == right else ():  # one value for many rows
            row[left : left + 1] = cells[top][left : left + 1]
    grid = ([_shown(cell) for cell in row] for row in cells)
    table = layout.to_table(
        ((i, row) for i, row in enumerate(grid, 1) if "".join(row).strip()),
        source,
        dialect.header,
        "row",
    )
    table.decimal = dialect.decimal
    table.notes += [f"Read the sheet {name!r}."] * (len(book.sheet_names) > 1)
    return table


def _shown(cell: Any) -> str:
    """A spreadsheet's cell as text."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    if isinstance(cell, bool):
        return str(cell).upper()
    return cell.isoformat(" ") if isinstance(cell, datetime.datetime) else str(cell)
