"""A table's columns with their own types, through Arrow."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handful.inputs import checks
from handful.inputs.arrays import Array, is_sparse


def columns_of(table: Any, name: str) -> tuple[list[Any], list[pa.Array]]:
    """The names and cells of a pandas, polars or Arrow table, an array, or a list of rows or records."""
    if is_sparse(table):
        raise TypeError(f"{name} is sparse, and gower takes a table. Pass {name}.toarray().")
    if hasattr(table, "iloc") and table.ndim == 2:
        names, columns = list(table.columns), [column for _, column in table.items()]
    elif hasattr(table, "__arrow_c_stream__") and checks.is_table(table):
        names, columns = (table := pa.table(table)).column_names, table.columns
    elif isinstance(table, list | tuple) and table and isinstance(table[0], Mapping):
        names = list(dict.fromkeys(key for record in table for key in record))
        columns = [[record.get(key) for record in table] for key in names]
    else:
        cells = (
            np.array(table, object)
            if isinstance(table, list | tuple)
            else checks.to_numpy(table, name)
        )
        checks.shape(cells, name)
        names, columns = list(range(cells.shape[1])), list(cells.T)
    checks.shape(np.broadcast_to(0, (len(columns[0]) if columns else 1, len(columns))), name)
    return names, [_arrow(column) for column in columns]


def _arrow(column: Any) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        try:
            column = pa.array(column, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers beside text are codes
            is_missing = pa.array(
                [type(cell).__name__ in ("NoneType", "NAType") or cell != cell for cell in column]
            )
            column = pc.if_else(is_missing, None, pa.array(list(map(str, column))))
    if getattr(column.type, "extension_name", "") == "pandas.period":
        return pa.array(column.to_pandas().dt.to_timestamp(), from_pandas=True)
    return column


def cell_kind(cells: pa.Array, column: Any, name: str) -> str:
    """Whether a column holds "numbers", "times" or "categories"."""
    kind = cells.type
    if pa.types.is_nested(kind):
        raise TypeError(f"{name} has lists or records in the column {column!r}. Leave it out.")
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "numbers"
    return "times" if pa.types.is_temporal(kind) else "categories"


def as_numbers(cells: pa.Array, kind: str, column: Any, name: str) -> Array:
    """A column of numbers, or of times in seconds, with NaN for a missing cell."""
    if cells.null_count == len(cells):
        return np.full(len(cells), np.nan)
    if (own := cell_kind(cells, column, name)) != kind:
        raise TypeError(f"{name} has {own} in the column {column!r}, where X has {kind}.")
    if kind == "times":
        cells = cells.cast(pa.timestamp("s")) if pa.types.is_date(cells.type) else cells
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[cells.type.unit]
        ticks = cells.cast(pa.int32() if cells.type.bit_width == 32 else pa.int64())
        return np.asarray(ticks.cast(pa.float64(), safe=False)) / per_second
    values = np.asarray(cells.cast(pa.float64(), safe=False))
    if len(bad := np.flatnonzero(np.abs(values) > checks.LARGEST)):
        raise ValueError(
            f"{name} has {values[bad[0]]:g} in row {bad[0]}, column {column!r}. Give a finite number or NaN."
        )
    return values


def category_kind(cells: pa.Array) -> str | None:
    """Which other columns a column's categories can be compared with. None if it is empty."""
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if cells.null_count == len(cells):
        return None
    if pa.types.is_boolean(kind):
        return "booleans"
    return "times" if pa.types.is_temporal(kind) else "text or codes"


def _spelled(values: pa.Array) -> pa.Array:
    """Bytes for each value, which are the same whichever type of number or time holds it."""
    if isinstance(
        values.type, pa.BaseExtensionType
    ):  # pandas has more kinds of category, such as bins
        values = pa.array(map(str, values.to_pylist()), pa.string())
    elif pa.types.is_temporal(values.type):
        values = pa.array(as_numbers(values, "times", None, ""), from_pandas=True)
    if pa.types.is_floating(values.type):
        values = values.cast(pa.float64())
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        whole = pc.if_else(is_whole, values, None).cast(pa.int64(), safe=False)
        values = pc.coalesce(whole.cast(pa.string()), values.cast(pa.string()))
    is_bytes = "binary" in str(values.type)
    return (values if is_bytes else values.cast(pa.large_string())).cast(pa.large_binary())


def _texts(cells: pa.Array) -> pa.ChunkedArray:
    texts = [
        _spelled(chunk.dictionary).take(chunk.indices)
        if pa.types.is_dictionary(chunk.type)
        else _spelled(chunk)
        for chunk in getattr(cells, "chunks", [cells])
    ]
    return pa.chunked_array(texts, pa.large_binary())


def distinct_texts(columns: list[pa.Array]) -> pa.Array:
    """The categories in these columns."""
    chunks = [chunk for cells in columns for chunk in _texts(cells).chunks]
    return pa.chunked_array(chunks, pa.large_binary()).unique().drop_null()


def places_among(cells: pa.Array, categories: pa.Array, unseen: float) -> Array:
    """Each cell's place among the categories, with NaN for a missing cell."""
    places = pc.index_in(texts := _texts(cells), categories).cast(pa.float64()).fill_null(unseen)
    return np.where(np.asarray(texts.is_null()), np.nan, np.asarray(places))
