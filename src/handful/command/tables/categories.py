"""Columns that are not plain numbers: categories and strings of bits."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handful.command.tables.arrow import readable
from handful.command.tables.spelling import MISSING, is_text, spread_sample
from handful.command.tables.table import Table
from handful.inputs.arrays import runs
from handful.similarities.bits import from_objects

_MOST_WORDS, _FEW_CATEGORIES = 6, 50
YES, NO = {"true", "yes", "y", "1", "1.0"}, {"false", "no", "n", "0", "0.0"}
_LEAST_BITS = 16  # fewer 0s and 1s may be a number or a code


def as_category(table: Table, j: int) -> pa.Array:
    """A column as categories, whatever their case, Unicode form, outer spaces and last full stop."""
    text = pc.utf8_lower(pc.utf8_normalize(table.trimmed(j), "NFKC"))
    if pc.any(pc.ends_with(text, ".")).as_py():
        text = pc.replace_substring_regex(text, r"(\pL)\.$", r"\1")
    return pc.if_else(pc.equal(text, ""), None, text)


def is_yes_or_no(cells: pa.Array) -> bool:
    """Whether some categories have one word for yes, one for no, and nothing else."""
    words = set(cells.drop_null().unique().to_pylist())
    return len(words & YES) <= 1 >= len(words & NO) and words <= YES | NO


def as_yes_or_no(cells: pa.Array) -> pa.Array:
    """The categories, with every word for yes or no spelled alike."""
    for words, spelling in ((YES, "yes"), (NO, "no")):
        cells = pc.if_else(pc.is_in(cells, pa.array(words)), spelling, cells)
    return cells


def count_categories(table: Table, j: int, is_named: bool = False) -> int | None:
    """How many categories a column has; None if its cells are mostly distinct, or are sentences.

    Unless the user named it, it is also None if they are many.
    """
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
    most = min((len(cells) + 1) / 2, np.inf if is_named else max(_FEW_CATEGORIES, len(cells) / 20))
    return distinct if distinct <= most and np.mean(words) <= _MOST_WORDS else None


def mixes_codes_and_numbers(table: Table, j: int) -> bool:
    """Whether a column has whole numbers beside more than a typing slip of cells such as QX 1207."""
    numbers = table.numbers(j)
    if numbers is None or len(bad := np.setdiff1d(numbers.bad, table.totals)) <= len(table) / 50:
        return False
    cells = table.column(j, bad[:100]).to_pylist()
    codes = sum(bool(re.search(r"[^\W\d].*\d|\d[A-Z+]$", str(cell))) for cell in cells)
    return 2 * codes > len(cells) and not np.any(np.floor(numbers.values) < numbers.values)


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
    text = table.trimmed(j).fill_null("")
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
    present = np.flatnonzero(~is_missing)
    for rows in (present[run] for run in runs(len(present), 1 + (1 << 24) // width)):
        packed[rows] = from_objects(text.take(rows).to_pylist(), table.source)
    return packed, is_missing
