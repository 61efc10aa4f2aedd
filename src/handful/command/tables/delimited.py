"""CSV, TSV and their kin."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from handful.command.tables.layout import (
    HEAD,
    Layout,
    Record,
    columns_of,
    find_layout,
    text_table,
    usual_width,
)
from handful.command.tables.spelling import is_number
from handful.command.tables.table import Dialect, Table

_SPACES = " "
_DELIMITERS = ("\t", ";", "|", ",", _SPACES)  # on a tie the earlier wins: cells may hold the later


def _records(data: bytes, delimiter: str, quotes: bool, source: str = "") -> Iterator[Record]:
    """The records that are not blank. With no source to blame, quotes may be out of place."""
    lines: Iterator[str] = io.TextIOWrapper(io.BytesIO(data), "utf-8", "ignore", newline="")
    if delimiter == _SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    csv.field_size_limit(2**31 - 1)
    is_spaced = quotes and f'{delimiter} "'.encode() in data  # as in: 1, "a, b"
    padded = delimiter == _SPACES or (
        is_spaced and not _is_well_quoted(data, delimiter, bare=False)
    )
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, strict=bool(source), skipinitialspace=padded
    )
    line = 1
    try:
        for cells in reader:
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{source}, line {line}: a quoted cell does not end properly ({error}). "
            'Inside quotes, write " as "". If quotes mean nothing in this file, pass --no-quotes.'
        ) from error


def _is_well_quoted(data: bytes, delimiter: str, bare: bool) -> bool:
    """Whether quotes only enclose whole cells. `bare` also allows them inside cells that are not quoted."""
    ends = re.escape(delimiter) + r"\r\n"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{ends}]*' + (rf'|[^" {ends}][^{ends}]*)' if bare else ")")
    whole = pa.Array.from_buffers(
        pa.large_binary(), 1, [None, pa.array([0, len(data)]).buffers()[1], pa.py_buffer(data)]
    )
    return (
        b'"' not in data
        or pc.match_substring_regex(whole, rf"\A{cell}(?:[{ends}]{cell})*\z")[0].as_py()
    )


def _guess_delimiter(data: bytes) -> str:
    """The delimiter that gives most records one width and, failing that, most cells a number."""
    if stated := re.match(rb'"?sep=(.)"?[ \t]*[\r\n]', data):  # Excel's own hint
        return stated[1].decode()

    def merit(delimiter: str, quotes: bool) -> tuple[float, float]:
        head = [cells for _, cells in islice(_records(data[: 1 << 20], delimiter, quotes), HEAD)]
        width = usual_width(head)
        cells = [cell for row in head if len(row) == width for cell in row[:20]]
        numeric = sum(map(is_number, cells)) / max(len(cells), 1)
        is_text_or_vector = numeric < 0.4 or any(cell.startswith("[") for cell in cells)
        if width < 2 or (delimiter == _SPACES and is_text_or_vector):
            return 0.0, 0.0
        return sum(len(row) == width for row in head) / len(head), round(numeric, 1)

    merits = {delimiter: merit(delimiter, quotes=True) for delimiter in _DELIMITERS}
    merits["\t"] = max(merits["\t"], merit("\t", quotes=False))
    best = max(merits, key=merits.__getitem__)
    return best if merits[best][0] else ","


def _by_arrow(
    data: bytes, delimiter: str, quotes: bool, layout: Layout, line: int
) -> list[pa.Array] | None:
    """The cells from this line on, if the file is regular enough for pyarrow, which forgives bad quotes."""
    if (
        delimiter == _SPACES
        or not delimiter.isascii()
        or (quotes and not _is_well_quoted(data, delimiter, bare=True))
    ):
        return None
    names = [str(j) for j in range(layout.width)]
    with suppress(pa.ArrowInvalid):
        cells = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, skip_rows=line - 1, block_size=1 << 22),
            arrow_csv.ParseOptions(
                delimiter=delimiter, quote_char='"' if quotes else False, newlines_in_values=quotes
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        if pc.any(blank := pc.equal(pc.utf8_trim_whitespace(cells[0]), "")).as_py():
            blank = reduce(
                pc.and_, (pc.equal(pc.utf8_trim_whitespace(own), "") for own in cells.columns)
            )
            cells = cells.filter(pc.invert(blank))
        return cells.columns
    return None


def _table(data: bytes, source: str, dialect: Dialect) -> Table:
    delimiter, quotes = dialect.delimiter or ",", bool(dialect.quotes)

    def records(first: int) -> Iterator[Record]:
        return islice(_records(data, delimiter, quotes, source), first, None)

    layout = find_layout(records(0), source, dialect)
    start = next(records(layout.first), None)
    cells = start and _by_arrow(data, delimiter, quotes, layout, start[0])
    cells = cells or columns_of(records(layout.first), layout.width, source)
    lines: list[int] = []  # they are only counted if a message needs one

    def place(row: int) -> str:
        if row >= len(lines):
            lines[:] = (line for line, _ in islice(records(layout.first), 2 * row + 1))
        return f"line {lines[row]}"

    table = text_table(source, layout, cells, place)[0]
    table.decimal, table.decimal_hint = dialect.decimal, None if delimiter == ";" else "."
    table.dialect_used = ("delimiter", "quotes", "decimal", "header", "encoding")
    return table


def read_delimited(data: bytes, source: str, dialect: Dialect) -> Table:
    """The table in UTF-8 text. Quotes enclose cells, except in TSV that was plainly written without."""
    dialect = replace(dialect, delimiter=(delimiter := dialect.delimiter or _guess_delimiter(data)))
    if dialect.quotes is not None or b'"' not in data:
        return _table(data, source, dialect)

    def unquoted() -> Table | None:
        with suppress(ValueError):
            return _table(data, source, replace(dialect, quotes=False))
        return None

    if (
        delimiter == "\t"
        and not _is_well_quoted(data, delimiter, bare=False)
        and (plain := unquoted())
    ):
        return plain
    table = _table(data, source, replace(dialect, quotes=True))
    spans_lines = any(
        pc.any(pc.match_substring_regex(own, r"[\r\n]")).as_py() for own in table.cells
    )
    if not (
        spans_lines
        and len(table.names) > 1
        and (plain := unquoted())
        and plain.names == table.names
    ):
        return table
    if delimiter == "\t":  # every line is a whole row, so the quotes were text
        return plain
    raise ValueError(
        f"{source} has {len(table):,} rows if quotes join its lines, and {len(plain):,} if they are "
        "text. Pass --quotes or --no-quotes."
    )
