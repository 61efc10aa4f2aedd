"""Write columns in the format that a file's extension names."""

import csv
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa

from handful.command.tables.features import is_code
from handful.command.tables.spelling import is_text
from handful.command.tables.table import Table
from handful.inputs.arrays import Array
from handful.runtime.files import whole_file

Columns = list[tuple[str, pa.Array]]

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_EXTENSIONS = (*_DELIMITERS, ".parquet", ".jsonl", ".ndjson", ".xlsx")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767  # Excel's limits


def check_format(path: Path, rows: int = 0) -> None:
    """Refuse a file that could not be written in its format."""
    if path.suffix.lower() not in _EXTENSIONS:
        raise ValueError(
            f"Cannot tell the format of {path}. End its name in {', '.join(_EXTENSIONS)}."
        )
    if path.suffix.lower() == ".xlsx" and rows > _SHEET_ROWS:
        raise ValueError(
            f"{path} would have {rows:,} rows, and a sheet holds {_SHEET_ROWS:,}. "
            "Write CSV or Parquet."
        )


def columns_of(table: Table, rows: Array, path: Path | None) -> Columns:
    """Some rows of a table as typed, but with measurements as numbers if the format has numbers."""
    typed = path is not None and path.suffix.lower() not in _DELIMITERS
    columns = []
    for j, name in enumerate(table.names):
        cells = table.column(j, rows)
        if (
            typed
            and table.all_text
            and is_text(cells)
            and (numbers := table.numbers(j))
            and not len(numbers.bad)
        ):
            sizes = np.abs(numbers.values[~np.isnan(numbers.values)])
            if len(sizes) and sizes.max() < 1e15 and not is_code(table, j):
                cells = pa.array(numbers.values[rows], from_pandas=True).cast(
                    pa.float64() if np.any(sizes % 1) else pa.int64()
                )
        columns.append((name, cells))
    return columns


def _records(columns: Columns) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(columns[0][1]), 4096):
        yield from zip(*(_plain(cells[start : start + 4096]) for _, cells in columns), strict=True)


def _plain(cells: pa.Array) -> list[Any]:
    if pa.types.is_float32(cells.type):  # by its own shortest digits: 0.1, not 0.10000000149
        cells = cells.cast(pa.string()).cast(pa.float64())
    return cells.to_pylist()


def _as_json(value: Any) -> str:
    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(part) for key, part in item.items()}
        if isinstance(item, list):
            return [finite(part) for part in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), ensure_ascii=False, default=str)


def _flat(cell: Any) -> Any:
    return _as_json(cell) if isinstance(cell, list | dict) else cell


def write_text(columns: Columns, file: TextIO, delimiter: str = ",") -> None:
    """Write CSV to an open file."""
    # csv quotes a cell for the characters of its line ending alone, so it is given both.
    writer = csv.writer(_LineEnds(file), delimiter=delimiter, lineterminator="\r\n")
    writer.writerow(name for name, _ in columns)
    nested = any(pa.types.is_nested(cells.type) for _, cells in columns)
    writer.writerows(
        (map(_flat, record) for record in _records(columns)) if nested else _records(columns)
    )


class _LineEnds:
    def __init__(self, file: TextIO) -> None:
        self.file = file

    def write(self, record: str) -> int:
        return self.file.write(record[:-2] + "\n")


def _distinct(columns: Columns) -> dict[str, pa.Array]:
    named: dict[str, pa.Array] = {}
    for name, cells in columns:
        while name in named:
            name += "_"
        named[name] = cells
    return named


def write(columns: Columns, path: Path) -> None:
    """Write a file, whole or not at all."""
    extension = path.suffix.lower()
    check_format(path, len(columns[0][1]))
    with whole_file(path) as draft:
        if extension == ".parquet":
            from pyarrow import parquet

            parquet.write_table(pa.table(_distinct(columns)), draft)
        elif extension == ".xlsx":
            _write_sheet(columns, draft)
        else:
            with draft.open("w", encoding="utf-8", newline="") as file:
                if extension in _DELIMITERS:
                    write_text(columns, file, _DELIMITERS[extension])
                else:
                    names = list(_distinct(columns))
                    file.writelines(
                        _as_json(dict(zip(names, record, strict=True))) + "\n"
                        for record in _records(columns)
                    )


def _write_sheet(columns: Columns, path: Path) -> None:
    import xlsxwriter

    if len(columns) > _SHEET_COLUMNS:
        raise ValueError(
            f"There are {len(columns):,} columns, and a sheet holds {_SHEET_COLUMNS:,}. "
            "Write CSV or Parquet."
        )
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        sheet = book.add_worksheet("handful")
        for j, (name, _) in enumerate(columns):
            sheet.write_string(0, j, name)
        for i, record in enumerate(_records(columns), 1):
            for j, cell in enumerate(record):
                if isinstance(cell, bool):
                    sheet.write_boolean(i, j, cell)
                elif isinstance(cell, int | float) and abs(cell) < (
                    1e15 if isinstance(cell, int) else math.inf
                ):
                    sheet.write_number(i, j, cell)
                elif (
                    cell is not None and cell == cell and sheet.write_string(i, j, str(_flat(cell)))
                ):
                    raise ValueError(
                        f"A cell of the column {columns[j][0]!r} is longer than a sheet's "
                        f"{_CELL_LENGTH:,} characters. Write CSV or Parquet."
                    )
