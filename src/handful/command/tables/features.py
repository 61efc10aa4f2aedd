"""Which columns are features, and the array that they make."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handful.command.tables.arrow import readable
from handful.command.tables.categories import holds_bits, mixes_codes_and_numbers
from handful.command.tables.spelling import is_text, spread_sample
from handful.command.tables.table import Table, listed
from handful.inputs.arrays import Array, chunks

# On a name's words, in lower case: the last word says what a column is, as in zip_code and code_smells.
_CODE_NAME = re.compile(
    r"(.* )?(u?u?ids?|zip|(zip|post)code|postal|fips|phone|isbn|sku|plz|serial|(?<!of )code)( \d+)?"
    r"|(.* )?(phone|serial|account|order|row|id) (number|no|nr)|id .*|.*(object|geo|row|user|item)id|[fgo]id"
    r"||index|idx|row|no|nr|key|unnamed 0|index level 0"
)
_LATITUDES, _LONGITUDES = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}
_AXES = {"x", "y", "z"} | _LATITUDES | _LONGITUDES
NOT_NUMBERS, MOSTLY_EMPTY, MIXED_CODES = "not numbers", "mostly empty", "codes and numbers"
_EARLIER = "from an earlier run"
_LEAST_EMBEDDING = 32  # so many columns named alike but for a number are one embedding


@dataclass
class Features:
    """The columns that describe a row."""

    columns: list[int]
    kind: str  # "numbers", "degrees" (latitude, longitude), "embedding", "text", "bits" or "mixed"
    treated: dict[int, str] = field(
        default_factory=dict
    )  # in a mixed table: as numbers, dates or categories
    # How the first file spells some of those, by their place among the features.
    spellings: dict[int, str | None] = field(default_factory=dict)
    skipped: dict[int, str] = field(default_factory=dict)  # each with its reason
    guessed: set[int] = field(
        default_factory=set
    )  # the skipped numbers that the user did not set aside


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_code(table: Table, j: int) -> bool:
    """Whether a column of numbers names things and measures nothing."""
    column, numbers, words = table.column(j), table.numbers(j), _words(table.names[j])
    if numbers is None or np.any(np.floor(numbers.values) < numbers.values):
        return False
    if is_named_as_code(table.names[j]):
        return True
    if words[-1].endswith("id") and len(table) > 3 and (np.diff(numbers.values) > 0).all():
        return True  # as in CUSTOMERID, and hardly in amount_paid
    return is_text(column) and bool(
        pc.any(pc.match_substring_regex(column, r"^\s*0[0-9]+\s*$")).as_py()
    )


def _is_counter(values: Array) -> bool:
    """Whether the values go up by one, mostly, and otherwise start again from 0 or 1."""
    values = values[np.isfinite(values)]
    up = np.diff(values) == 1
    if len(values) < 3 or values[0] % 1 or values.max() - values.min() < 2:
        return False
    return bool(up.mean() >= 0.5 and np.all(values[1:][~up] == min(max(values.min(), 0), 1)))


def holds_vectors(column: pa.Array) -> bool:
    """Whether a column holds lists of numbers, or their text."""
    if is_text(column := readable(column)):
        sample = spread_sample(column[:20])
        return bool(sample) and all(
            re.fullmatch(r"\s*\[\s*[-+.\d][-+.\deE,\s]*\]\s*", cell) for cell in sample
        )
    kind = getattr(column.type, "value_type", pa.null())
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def is_named_as_code(name: str) -> bool:
    """Whether a column's name says that it identifies things."""
    return bool(_CODE_NAME.fullmatch(" ".join(_words(name))))


def are_axes(table: Table, columns: list[int]) -> bool:
    """Whether these columns are named as coordinates, such as x and y."""
    return len(columns) > 1 and all(_AXES & set(_words(table.names[j])) for j in columns)


def _why_not(table: Table, j: int, is_matrix: bool) -> str | None:
    if table.names[j].startswith("handful_"):
        return _EARLIER
    if (numbers := table.numbers(j)) is None:
        return NOT_NUMBERS
    if is_matrix:  # any name may be a place's
        return None
    if 2 * (np.isnan(numbers.values).sum() - len(numbers.bad)) > len(table):
        return "codes" if is_code(table, j) else MOSTLY_EMPTY
    if is_code(table, j):
        return "codes"
    if mixes_codes_and_numbers(table, j):
        return MIXED_CODES
    if not _is_counter(np.delete(numbers.values, table.totals)):
        return None
    axes = [i for i, name in enumerate(table.names) if _AXES & set(_words(name))]
    return None if j in axes and len(axes) > 1 else "row counters"  # a grid's coordinates count up


def choose_features(
    table: Table,
    named: list[int],
    set_aside: dict[int, str],
    is_matrix: bool = False,
    wants_bits: bool = False,
) -> Features:
    """The named columns, or else the one embedding column, or else the measurements.

    Args:
        table: The table.
        named: The columns that the user asked for.
        set_aside: The columns that serve as something else, with what.
        is_matrix: Whether the table is a precomputed matrix, whose columns may well count up.
        wants_bits: Whether the similarity is one of bits.
    """
    free = [
        j
        for j in (named or range(len(table.names)))
        if j not in set_aside or (named and set_aside[j] != "excluded")
    ]
    free = [
        j
        for j in free
        if named or table.matrix is not None or not pa.types.is_struct(table.column(j).type)
    ]
    cells = {} if table.matrix is not None or is_matrix else {j: table.column(j) for j in free}
    bits = [j for j in cells if holds_bits(cells[j], 2 if wants_bits and len(free) == 1 else 16)]
    vectors = [j for j in cells if holds_vectors(cells[j])]
    vectors = bits if bits and (wants_bits or not vectors) else vectors
    if len(vectors) > 1 or (vectors and named and len(free) > 1):
        raise ValueError(
            f"An embedding column stands alone, and {table.source} offers "
            f"{listed([table.names[j] for j in (free if named else vectors)])}. "
            "Choose one with --columns."
        )
    reasons = {j: reason for j, reason in set_aside.items() if j not in free}
    if vectors:
        reasons |= {
            j: "beside an embedding" if table.numbers(j) else NOT_NUMBERS
            for j in free
            if j not in vectors
        }
    elif not named and table.matrix is None:
        reasons |= {j: reason for j in free if (reason := _why_not(table, j, is_matrix))}
    features = Features([j for j in free if j not in reasons], "numbers", skipped=reasons)
    features.guessed = {
        j for j in free if reasons.get(j, NOT_NUMBERS) not in (NOT_NUMBERS, _EARLIER)
    }
    stems = {re.sub(r"\d+", "", table.names[j]) for j in features.columns}
    if (
        vectors
        or table.matrix is not None
        or (len(features.columns) >= _LEAST_EMBEDDING and len(stems) == 1)
    ):
        features.kind = "bits" if vectors and vectors == bits else "embedding"
    return features


def coordinate_pairs(table: Table, columns: list[int]) -> list[tuple[int, int]]:
    """The (latitude, longitude) pairs that the names of these columns offer."""
    if table.coordinates and set(table.coordinates) <= set(columns):
        return [table.coordinates]
    latitudes, longitudes = (
        [j for j in columns if names & set(_words(table.names[j]))]
        for names in (_LATITUDES, _LONGITUDES)
    )
    return [(a, b) for a in latitudes for b in longitudes if a != b]


def describe(table: Table, columns: dict[int, str]) -> str:
    """Some columns under what is said of each, for a message."""
    names: dict[str, list[str]] = {}
    for j in sorted(columns):
        names.setdefault(columns[j], []).append(table.names[j])
    return "; ".join(f"{said}: {listed(own, 8)}" for said, own in names.items())


def feature_array(table: Table, columns: list[int]) -> tuple[Array, dict[str, Array]]:
    """The columns side by side, and for each that lacks values, a mask of the rows where it does."""
    if table.matrix is not None:
        X = table.matrix if columns == list(range(len(table.names))) else table.matrix[:, columns]
    elif holds_vectors(table.column(columns[0])):
        X = _stack(table, columns[0])
    else:
        values = [table.values(j) for j in columns]
        gaps = {table.names[j]: np.isnan(column) for j, column in zip(columns, values, strict=True)}
        return np.column_stack(values), {name: gap for name, gap in gaps.items() if gap.any()}
    gap = np.concatenate([np.isnan(X[rows]).any(axis=1) for rows in chunks(X)])
    return X, {
        "NaN" if table.matrix is not None else table.names[columns[0]]: gap
    } if gap.any() else {}


def _stack(table: Table, j: int) -> Array:
    """A column of vectors as an array, with NaN for the rows that have none."""
    column = readable(table.column(j))
    if is_text(column):
        inside = pc.utf8_trim_whitespace(pc.replace_substring_regex(column, r"[\[\],]", " "))
        column = pc.utf8_split_whitespace(pc.if_else(pc.equal(inside, ""), None, inside))
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    if not lengths.any():
        raise ValueError(f"The column {table.names[j]!r} of {table.source} holds no vectors.")
    usual = int(np.bincount(lengths[lengths > 0]).argmax())
    if len(odd := np.flatnonzero((lengths != usual) & (lengths > 0))):
        raise ValueError(
            f"{table.source}, {table.place(odd[0])}: {lengths[odd[0]]} numbers in the column "
            f"{table.names[j]!r}, where the other rows have {usual}."
        )
    flat = pc.list_flatten(column)
    if is_text(flat) and pc.any(pc.equal(flat, "...")).as_py():
        raise ValueError(
            f'The vectors in the column {table.names[j]!r} of {table.source} have "..." in place of '
            "most of their numbers, as NumPy prints long ones. Save them again, as Parquet."
        )
    X = (
        (flat.cast(pa.float64()) if is_text(flat) else flat)
        .to_numpy(zero_copy_only=False)
        .reshape(-1, usual)
    )
    if lengths.all():
        return X
    whole = np.full((len(column), usual), np.nan, np.result_type(X.dtype, np.float32))
    whole[lengths > 0] = X
    return whole


def standard_scale(X: Array, always: bool) -> tuple[Array, Array] | None:
    """Each column's mean and spread, if `always` or if the spreads differ more than tenfold."""
    columns = X.mean(axis=0, dtype=float), X.std(axis=0, dtype=float), X.min(axis=0) < X.max(axis=0)
    mean, spread, varies = np.asarray(np.stack(columns))  # a Dask array is read once
    if not (varies := varies > 0).any() or not (
        always or spread[varies].max() > 10 * spread[varies].min()
    ):
        return None
    return mean, np.where(varies, spread, 1)
