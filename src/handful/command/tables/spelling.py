"""Numbers as people write them."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handful.command.tables.arrow import take
from handful.inputs.arrays import Array

MISSING = ["", *"na n/a #n/a n.a. nan <na> null none nil missing - -- – — ? . \\n".split()]  # noqa: SIM905

_CURRENCIES = "$€£¥"

# What is done to a cell before it is read: currency and per cent signs go, and minus signs unify.
_UNDRESS = [
    (f"[\\s\u00a0\u202f\u2009]*[%{_CURRENCIES}][\\s\u00a0\u202f\u2009]*", ""),
    ("[−–]", "-"),
    (r"^\(([0-9.,].*)\)$", r"-\1"),
    (r"^([0-9.,].*)-$", r"-\1"),
]
# After a space, any short word. With none, only a usual unit: 5G and 2nd are not amounts.
_UNIT = re.compile(r"(?<=[0-9])(?:\s+(?:[^\W\d_]|[°/²³]){1,8}\.?|[kmc]?[gml]|m?s|h|min|°[CF]?)$")
_LONGEST = 80  # characters in a number; the patterns are slow on long runs of spaces
_GAPS = "'’ \u00a0\u202f\u2009"  # between thousands, besides the mark that is not the decimal one
_SAMPLE = 400


def _pattern(mark: str) -> str:
    group = f"[{_GAPS}{',' if mark == '.' else '.'}]"
    thousands = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    lakhs = f"[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    whole = f"(?:[0-9]+|{thousands}|{lakhs})"
    return rf"^[-+]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?$"


_PATTERNS = {mark: _pattern(mark) for mark in ".,"}
_EITHER = re.compile("|".join(_PATTERNS.values()))


class Numbers(NamedTuple):
    """A column read as numbers."""

    values: Array  # NaN where missing or bad
    bad: Array  # the rows that hold something else


def is_text(column: pa.Array) -> bool:
    """Whether a column holds strings."""
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_missing(cell: str) -> bool:
    """Whether a cell says that there is no value."""
    return cell.strip().lower() in MISSING


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    if len(cell := cell.strip()) > _LONGEST:
        return False
    for pattern, replacement in _UNDRESS:
        cell = re.sub(pattern, replacement, cell)
    return bool(_EITHER.match(cell))


def spread_sample(column: pa.Array) -> list[str]:
    """Some cells that are not missing, from all over a text column."""
    if len(column) > _SAMPLE:
        cells = take(column, np.linspace(0, len(column) - 1, _SAMPLE).astype(int)).to_pylist()
        if len(found := [cell for cell in cells if cell and not is_missing(cell)]) > 20:
            return found
        column = column.filter(pc.invert(are_missing(pc.utf8_trim_whitespace(column))))[:_SAMPLE]
    return [cell for cell in column.to_pylist() if cell and not is_missing(cell)]


def are_missing(trimmed: pa.Array) -> pa.Array:
    """Which cells say that there is no value."""
    return pc.is_in(pc.utf8_lower(trimmed.fill_null("")), pa.array(MISSING))


def _bare(column: pa.Array) -> pa.Array | None:
    """A text column without its numbers' signs and common unit; None if it is not mostly numbers."""
    sample = [cell.strip()[: _LONGEST + 1] for cell in spread_sample(column)]
    units = Counter(found[0].strip() for cell in sample if (found := _UNIT.search(cell)))
    unit = next((unit for unit, count in units.items() if 2 * count > len(sample)), "")
    if 2 * sum(is_number(cell.removesuffix(unit)) for cell in sample) < len(sample):
        return None
    bare = pc.utf8_trim_whitespace(column.fill_null(""))
    if unit:
        bare = pc.replace_substring_regex(bare, rf"([0-9])[\s\pZ]*{re.escape(unit)}$", r"\1")
    if pc.any(pc.match_substring_regex(bare, "[^-+.,0-9eE]|.-$")).as_py():
        for pattern, replacement in _UNDRESS:
            bare = pc.replace_substring_regex(bare, pattern, replacement)
    return bare


def decimal_mark(columns: list[pa.Array], hint: str | None) -> tuple[str, tuple[int, int] | None]:
    """The file's decimal mark, by its numbers' majority; or (column, row) of one that is in doubt."""
    votes, doubt = {".": 0, ",": 0}, None
    for j, column in enumerate(columns):
        if not is_text(column) or (bare := _bare(column)) is None:
            continue
        point, comma = (_mask(pc.match_substring_regex(bare, _PATTERNS[mark])) for mark in ".,")
        votes["."] += int(np.sum(point & ~comma))
        votes[","] += int(np.sum(comma & ~point))
        unsure = point & comma & _mask(pc.match_substring_regex(bare, "," if hint else "[.,]"))
        doubt = doubt or ((j, int(unsure.argmax())) if unsure.any() else None)
        if abs(votes["."] - votes[","]) > 10_000:
            break
    return max(votes, key=votes.__getitem__), doubt if votes["."] == votes[","] else None


def _mask(flags: pa.Array) -> Array:
    return flags.to_numpy(zero_copy_only=False)


def read_numbers(column: pa.Array, mark: Callable[[], str]) -> Numbers | None:
    """A column as numbers, or None if most of what it holds is not. `mark` gives the decimal mark."""
    kind = column.type
    if (
        pa.types.is_integer(kind)
        or pa.types.is_floating(kind)
        or pa.types.is_decimal(kind)
        or pa.types.is_null(kind)
    ):
        return _checked(column.cast(pa.float64(), safe=False), np.zeros(len(column), bool))
    if not is_text(column):
        return None
    with suppress(pa.ArrowInvalid):
        column[:50].cast(pa.float64())  # so that a long column of words fails at once
        plain = column.cast(pa.float64())
        if not pc.any(pc.match_substring(column, ".")).as_py() or mark() == ".":
            return _checked(plain, np.zeros(len(column), bool))
    if (bare := _bare(column)) is None:
        return None
    good = pc.match_substring_regex(bare, _PATTERNS[mark()])
    digits = pc.replace_substring(
        pc.replace_substring_regex(bare, f"[^-+0-9eE{mark()}]", ""), ",", "."
    )
    bad = (~_mask(good) & ~_mask(are_missing(bare))) | _in_another_currency(column)
    return _checked(pc.if_else(good, digits, None).cast(pa.float64()), bad)


def _in_another_currency(column: pa.Array) -> Array:
    signs = [_mask(pc.match_substring(column.fill_null(""), sign)) for sign in _CURRENCIES]
    return np.any(sorted(signs, key=np.count_nonzero)[:-1], axis=0)


def _checked(floats: pa.Array, bad: Array) -> Numbers:
    values = floats.to_numpy(zero_copy_only=False)
    return Numbers(values, np.flatnonzero(bad | np.isinf(values)))
