"""Write rows in the format that a file's extension names, with the user's cells as they were."""

import base64
import csv
import datetime
import io
import json
import math
import tempfile
from collections.abc import Collection, Iterator
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handful.command.tables.arrow import as_python, readable
from handful.command.tables.features import is_code
from handful.command.tables.json_records import as_column
from handful.command.tables.spelling import is_text
from handful.command.tables.table import Table
from handful.inputs.arrays import Array, runs

Columns = list[tuple[str, Any]]
"""Each column's name, and its cells as an Arrow array or a list."""

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
JSON_LINES = (".jsonl", ".ndjson")
EXTENSIONS = (*_DELIMITERS, ".parquet", *JSON_LINES, ".xlsx")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767  # Excel's limits
_DATE_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def check_fits(path: Path, rows: int, table: Table, columns: Collection[int]) -> None:
    """Refuse a file whose format could not hold so many rows, with these columns of the table."""
    if path.suffix.lower() != ".xlsx":
        return
    for count, most, what in (
        (rows, _SHEET_ROWS, "rows"),
        (len(columns) + 4, _SHEET_COLUMNS, "columns"),
    ):
        if count > most:
            raise ValueError(
                f"{path} would have {count:,} {what}, and a sheet holds {most:,}. Write CSV or Parquet."
            )
    for j in columns if table.matrix is None else ():
        cells = readable(table.column(j))
        if is_text(cells):
            longest = pc.max(pc.utf8_length(cells)).as_py()
        elif pa.types.is_primitive(cells.type):
            continue
        else:
            lists = hasattr(cells.type, "value_type") and pa.types.is_primitive(
                cells.type.value_type
            )
            cells = (
                cells.filter(pc.greater(pc.list_value_length(cells), _CELL_LENGTH // 32))
                if lists
                else cells
            )
            longest = max(
                (len(str(flat_cell(cell))) for (cell,) in _records([("", cells)])), default=0
            )
        if (longest or 0) > _CELL_LENGTH:
            raise ValueError(
                f"{path} could not hold the column {table.names[j]!r}: a cell has {longest:,} characters, "
                f"and a sheet's hold {_CELL_LENGTH:,}. Write CSV or Parquet."
            )


def _as_numbers(table: Table, j: int, is_measurement: bool) -> Array | None:
    """A text column's numbers, if it is a measurement with no units, or if no cell would read otherwise."""
    if (numbers := table.numbers(j)) is None or len(np.setdiff1d(numbers.bad, table.totals)):
        return None
    plain = (
        r"^[-+\s\pZ\d.,'’eE]*$"
        if is_measurement
        else r"^(0|-?[1-9]\d*|-?(0|[1-9]\d*)\.(0|\d*[1-9]))?$"
    )
    cells, is_number = table.column(j), ~np.isnan(numbers.values)
    is_plain = pc.match_substring_regex(cells, plain).to_numpy(zero_copy_only=False)
    if not (is_measurement and is_plain[is_number].all()) and (
        not is_plain.all() or is_code(table, j) or _are_confused(cells, numbers.values)
    ):
        return None
    return numbers.values if 0 <= np.abs(numbers.values[is_number]).max(initial=-1) < 1e15 else None


def _are_confused(cells: pa.Array, values: Array) -> bool:
    """Whether different cells, such as 3 and 3.0, would become one number."""
    return bool(pc.count_distinct(cells).as_py() != len(np.unique(values)))


def columns_of(
    table: Table,
    rows: Array,
    extension: str,
    measurements: Collection[int],
    labels: Collection[int],
) -> Columns:
    """Some rows of the file's own columns. Text becomes numbers only where the format has them."""
    names, typed = table.names[: len(table.names) - table.nested], extension not in _DELIMITERS
    if table.originals and (typed or not table.all_text):
        cells = table.originals(rows)
        return [(name, [row[j] for row in cells]) for j, name in enumerate(names)]
    columns = []
    for j, name in enumerate(names):
        column = table.column(j, rows)
        if (
            typed
            and table.all_text
            and j not in labels
            and (values := _as_numbers(table, j, j in measurements)) is not None
        ):
            column = pa.array(values[rows], from_pandas=True).cast(
                pa.float64() if np.any(values % 1 > 0) else pa.int64()
            )
        columns.append((name, column))
    return columns


def _records(columns: Columns) -> Iterator[tuple[Any, ...]]:
    for run in runs(len(columns[0][1]), 4096):
        yield from zip(
            *(
                cells[run] if isinstance(cells, list) else as_python(cells[run])
                for _, cells in columns
            ),
            strict=True,
        )


def _as_json(value: Any) -> str:
    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(part) for key, part in item.items()}
        if isinstance(item, list):
            return [finite(part) for part in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(
        finite(value), ensure_ascii=False, default=lambda other: str(flat_cell(other))
    )


def flat_cell(cell: Any) -> Any:
    """The cell, with bytes as base 64, and lists and records as JSON."""
    if isinstance(cell, bytes):
        return base64.b64encode(cell).decode()
    return _as_json(cell) if isinstance(cell, list | dict) else cell


def write_text(columns: Columns, file: TextIO, delimiter: str = ",") -> None:
    """Write CSV to an open file."""
    # csv quotes a cell for the characters of its line ending alone, so it is given both.
    lines = SimpleNamespace(write=lambda record: file.write(record[:-2] + "\n"))
    writer = csv.writer(lines, delimiter=delimiter, lineterminator="\r\n")
    writer.writerow(name for name, _ in columns)
    is_flat = all(
        not isinstance(own, list) and (is_text(own) or pa.types.is_primitive(own.type))
        for _, own in columns
    )
    writer.writerows(
        _records(columns) if is_flat else (map(flat_cell, record) for record in _records(columns))
    )


def _distinct(columns: Columns) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, cells in columns:
        while name in named:
            name += "_"
        named[name] = cells
    return named


def _json_lines(columns: Columns, originals: list[str] | None) -> Iterator[str]:
    """With the rows' original records, each goes out as it came, behind the keys of `columns`."""
    names = list(_distinct(columns))
    for i, cells in enumerate(_records(columns)):
        own = originals[i].replace("\n", "").replace("\r", "") if originals else "{}"
        if any(f'"{name}"' in own for name in names):  # picks of picks
            theirs = list(json.loads(own).items())
            yield _as_json(_distinct([*zip(names, cells, strict=True), *theirs])) + "\n"
        else:
            rest = own[1:].lstrip()
            yield (
                _as_json(dict(zip(names, cells, strict=True)))[:-1]
                + ", " * (rest != "}")
                + rest
                + "\n"
            )


def write(columns: Columns, path: Path, originals: list[str] | None = None) -> None:
    """Write a file. For JSON Lines, `originals` may have the rest of each record as JSON text."""
    extension = path.suffix.lower()
    if extension == ".parquet":
        from pyarrow import parquet

        named = _distinct(columns).items()
        parquet.write_table(
            pa.table(
                {name: as_column(own) if isinstance(own, list) else own for name, own in named}
            ),
            path,
        )
    elif extension == ".xlsx":
        path.write_bytes(_workbook(columns))
    else:
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            if extension in _DELIMITERS:
                write_text(columns, file, _DELIMITERS[extension])
            else:
                file.writelines(_json_lines(columns, originals))


def _workbook(columns: Columns) -> bytes:
    import xlsxwriter

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        book = xlsxwriter.Workbook(
            file := io.BytesIO(), {"constant_memory": True, "tmpdir": folder}
        )
        sheet = book.add_worksheet("handful")
        formats = {
            kind: book.add_format({"num_format": own}) for kind, own in _DATE_FORMATS.items()
        }
        for j, (name, cells) in enumerate(columns):
            sheet.write_string(0, j, name)
            if any(type(cell) in formats for (cell,) in _records([(name, cells[:20])])):
                sheet.set_column(j, j, 19)  # a date that does not fit shows as ####
        for i, record in enumerate(_records(columns), 1):
            for j, cell in enumerate(record):
                if isinstance(cell, bool):
                    sheet.write_boolean(i, j, cell)
                elif _fits_a_sheet(cell) and type(cell) in formats:
                    sheet.write_datetime(i, j, cell, formats[type(cell)])
                elif _fits_a_sheet(cell):
                    sheet.write_number(i, j, float(cell))
                elif (
                    cell is not None
                    and cell == cell
                    and sheet.write_string(i, j, str(flat_cell(cell)))
                ):
                    raise ValueError(
                        f"A cell of the column {columns[j][0]!r} is too long for a sheet."
                    )
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from error
    return file.getvalue()


def _fits_a_sheet(cell: Any) -> bool:
    """Whether a sheet holds this number or time as it is: in 15 digits, from 1900 on, with no zone."""
    if type(cell) in _DATE_FORMATS:
        return getattr(cell, "year", 1900) >= 1900 and getattr(cell, "tzinfo", None) is None
    if isinstance(cell, int | Decimal):
        return len(Decimal(cell).as_tuple().digits) <= 15
    return isinstance(cell, float) and math.isfinite(cell)
