"""Columns of dates and times, as people spell them."""

import re
from bisect import bisect_left

import pyarrow as pa
import pyarrow.compute as pc

from handful.command.tables.arrow import readable
from handful.command.tables.spelling import are_missing, is_text, spread_sample
from handful.command.tables.table import Table

_ISO = {"ISO 8601": pa.timestamp("us"), "ISO 8601 with a zone": pa.timestamp("us", "UTC")}
_DAYS = ["%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%d.%m.%Y"]
_DAYS += [order.replace("/", mark) for mark in "/-" for order in ("%d/%m/%Y", "%m/%d/%Y")]
_TIMES = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p"]
_DATES = [*_ISO, *_DAYS, *(f"{day} {time}" for day in _DAYS for time in _TIMES)]
_PARTS = ["%Y-%m", *_TIMES]  # a season such as 2011-12 looks alike, so every cell has to fit these
_PROBES = 9


def _read(text: pa.Array, form: str) -> pa.Array | None:
    try:
        return text.cast(_ISO[form]) if form in _ISO else pc.strptime(text, form, "s")
    except pa.ArrowInvalid:
        return None


def _cells(table: Table, j: int) -> pa.Array:
    text = table.trimmed(j)
    return pc.if_else(are_missing(text), None, text)


def _likely_forms(table: Table, j: int) -> list[str]:
    """The spellings that fit most of a few cells of a text column."""
    sample = spread_sample(column) if is_text(column := readable(table.column(j))) else []
    sample = sample[:: max(1, len(sample) // _PROBES)]
    cells = [
        pa.array([cell.strip()])
        for cell in sample
        if len(cell) < 40 and re.search(r"\d.*[-/.,: ].*\d\d", cell)
    ]
    return [
        form
        for form in (*_DATES, *_PARTS)
        if 2 * sum(_read(cell, form) is not None for cell in cells) > len(sample)
    ]


def date_readings(table: Table, j: int) -> dict[str, pa.Array]:
    """Each way in which a whole column can be read as times, by its spelling."""
    if pa.types.is_temporal((column := readable(table.column(j))).type):
        return {"typed": column}
    forms = _likely_forms(table, j)
    text = _cells(table, j) if forms else None
    return {form: times for form in forms if (times := _read(text, form)) is not None}


def holds_dates(table: Table, j: int) -> bool:
    """Whether a column holds dates or times, but perhaps for some bad cells."""
    return bool(set(_likely_forms(table, j)) - set(_PARTS) or date_readings(table, j))


def as_dates(table: Table, j: int, usual: str | None) -> tuple[pa.Array, str | None]:
    """A column as times, and its spelling. Only the `usual` one settles a doubt about day and month."""
    if readings := date_readings(table, j):
        form = usual if usual in readings else next(iter(readings))
        if form != usual and not all(map(readings[form].equals, readings.values())):
            raise ValueError(
                f"The dates in the column {table.names[j]!r} of {table.source} could have the day or "
                "the month first. Write them as 2024-12-31, or leave the column out with --exclude."
            )
        return readings[form], form
    if (text := _cells(table, j)).null_count == len(text):
        return pa.nulls(len(text)), usual
    row = max(
        bisect_left(range(len(text)), True, key=lambda last: _read(text[: last + 1], form) is None)
        for form in _likely_forms(table, j) or _ISO
    )
    raise ValueError(
        f"{table.source}, {table.place(row)}: {text[row].as_py()!r:.60} in the column {table.names[j]!r} "
        "is not a date like the others. Fix or empty it, or leave the column out with --exclude."
    )
