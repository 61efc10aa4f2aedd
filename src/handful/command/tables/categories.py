"""Columns that are not plain numbers: categories, dates and strings of bits."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handful.command.tables.arrow import readable
from handful.command.tables.spelling import MISSING, is_text, spread_sample
from handful.command.tables.table import Table
from handful.similarities.bits import from_objects

_MOST_WORDS, _FEW_CATEGORIES = 6, 50
_LEAST_BITS = 16  # fewer 0s and 1s may be a number or a code
_DAYS = ["%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%d.%m.%Y"]
_DAYS += [order.replace("/", mark) for mark in "/-" for order in ("%d/%m/%Y", "%m/%d/%Y")]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]


def _text(table: Table, j: int) -> pa.Array:
    return pc.utf8_trim_whitespace(readable(table.column(j)).cast(pa.large_string()))


def as_category(table: Table, j: int) -> pa.Array:
    """A column as categories, whatever their case, Unicode form and outer spaces. Empty is missing."""
    text = pc.utf8_lower(pc.utf8_normalize(_text(table, j), "NFKC"))
    return pc.if_else(pc.equal(text, ""), None, text)


def count_categories(table: Table, j: int) -> int | None:
    """How many categories a column has; None if its cells are mostly distinct, or are sentences."""
    kind = table.column(j).type
    if pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return None
    cells = as_category(table, j).drop_null()
    distinct, is_declared = (
        len(cells.unique()),
        pa.types.is_dictionary(kind) or pa.types.is_boolean(kind),
    )
    if is_declared and distinct <= max(_FEW_CATEGORIES, len(cells) / 20):
        return distinct
    words = [len(cell.split()) for cell in spread_sample(cells)] or [0]
    most = min((len(cells) + 1) / 2, max(_FEW_CATEGORIES, len(cells) / 20))
    return distinct if distinct <= most and np.mean(words) <= _MOST_WORDS else None


def mixes_codes_and_numbers(table: Table, j: int) -> bool:
    """Whether a column has whole numbers beside more than a typing slip of cells such as QX 1207."""
    numbers = table.numbers(j)
    if numbers is None or len(bad := np.setdiff1d(numbers.bad, table.totals)) <= len(table) / 50:
        return False
    cells = table.column(j, bad[:100]).to_pylist()
    codes = sum(bool(re.search(r"[^\W\d].*\d|\d[A-Z+]$", str(cell))) for cell in cells)
    return 2 * codes > len(cells) and not np.any(np.floor(numbers.values) < numbers.values)


def date_readings(table: Table, j: int) -> list[pa.Array]:
    """Each way in which a column can be read as times. There is none if it does not hold any."""
    if pa.types.is_temporal((column := readable(table.column(j))).type):
        return [column]
    sample = spread_sample(column) if is_text(column) else []
    if not sample or not all(
        re.search(r"\d.*[-/., ].*\d\d", cell) and len(cell) < 40 for cell in sample
    ):
        return []
    text = _text(table, j)
    text = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)), None, text)
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return [text.cast(pa.timestamp("us", zone))]
    readings = []
    for form in (day + time for day in _DAYS for time in _TIMES):
        with suppress(pa.ArrowInvalid):
            pc.strptime(pa.array([cell.strip() for cell in sample[:20]]), form, "s")
            readings.append(pc.strptime(text, form, "s"))
    return readings


def as_dates(table: Table, j: int) -> pa.Array | None:
    """A column as times, or None if it does not hold any. Doubt about the day and the month is an error."""
    first, *others = date_readings(table, j) or [None]
    if not all(other.equals(first) for other in others):
        raise ValueError(
            f"The dates in the column {table.names[j]!r} of {table.source} could have the day or the "
            "month first. Write them as 2024-12-31, or leave the column out with --exclude."
        )
    return first


def holds_bits(column: pa.Array, least: int = _LEAST_BITS) -> bool:
    """Whether a column holds strings of 0s and 1s, all of one length."""
    sample = (
        [cell.strip() for cell in spread_sample(column[:200])]
        if is_text(column := readable(column))
        else []
    )
    return (
        len(set(map(len, sample))) == 1
        and len(sample[0]) >= least
        and not "".join(sample).strip("01")
    )


def packed_bits(table: Table, j: int) -> tuple[np.ndarray, np.ndarray]:
    """A column of bit strings as `numpy.packbits` would give them, and a mask of the rows that have none."""
    text = _text(table, j).fill_null("")
    is_missing = np.asarray(pc.is_in(text, pa.array([*MISSING, "NA", "NaN", "NULL", "None"])))
    lengths = np.asarray(pc.binary_length(text))
    width = int(lengths[~is_missing][0])
    packed = np.zeros((len(text), -(-width // 8)), np.uint8)
    is_bad = ~is_missing & (
        (lengths != width) | np.asarray(pc.binary_length(pc.ascii_trim(text, "01"))).astype(bool)
    )
    if is_bad.any():
        raise ValueError(
            f"{table.source}, {table.place(is_bad.argmax())}: the column {table.names[j]!r} does not "
            f"have {width:,} 0s and 1s, as it does in the rows before."
        )
    for rows in np.array_split(np.flatnonzero(~is_missing), 1 + len(text) * width // (1 << 24)):
        packed[rows] = from_objects(text.take(rows).to_pylist(), table.source)
    return packed, is_missing
