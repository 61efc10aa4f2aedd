"""Arrow columns of any type and size, in the forms that pyarrow's functions take."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from handful.inputs.arrays import Array


def _with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([own.with_type(_with_leaves(own.type, change)) for own in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        inner = _with_leaves(kind.value_type, change)
        return kind if inner == kind.value_type else pa.large_list(inner)
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, change(kind.value_type), kind.ordered)
    return change(kind)


def without_views(column: pa.Array) -> pa.Array:
    """The column with plain strings for string views, which few of pyarrow's functions take."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return column.cast(
        _with_leaves(
            column.type, lambda kind: next((b for a, b in plain.items() if a == kind), kind)
        )
    )


def readable(column: pa.Array) -> pa.Array:
    """A categorical's values, or what a tensor or another extension type is stored as."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return column.cast(kind.storage_type)
    return column.cast(kind.value_type) if pa.types.is_dictionary(kind) else column


def take(column: pa.Array, rows: Array) -> pa.Array:
    """Some rows. pyarrow's own `take` first joins the chunks, which fails past 2 GB of text."""
    if not isinstance(column, pa.ChunkedArray) or not len(rows):
        return column.take(rows) if len(rows) else column[:0]
    order, starts = np.argsort(rows), np.cumsum([0, *map(len, column.chunks)])
    pieces = np.split(rows[order], np.searchsorted(rows[order], starts[1:-1]))
    taken = pa.chunked_array(
        [
            chunk.take(own - start)
            for chunk, own, start in zip(column.chunks, pieces, starts, strict=False)
        ]
    )
    return (taken.cast(pa.large_string()) if pa.types.is_string(taken.type) else taken).take(
        np.argsort(order)
    )


def as_python(column: pa.Array) -> list[Any]:
    """The cells as Python values, with their own digits. Python's times stop at microseconds."""
    column = readable(column)
    if pa.types.is_float32(column.type):  # 0.1, not 0.10000000149
        return column.cast(pa.string()).cast(pa.float64()).to_pylist()
    with suppress(pa.ArrowInvalid):
        return column.cast(_with_leaves(column.type, _in_microseconds)).to_pylist()
    as_text = _with_leaves(
        column.type, lambda kind: kind if _in_microseconds(kind) == kind else pa.string()
    )
    return column.cast(as_text).to_pylist()


def _in_microseconds(kind: pa.DataType) -> pa.DataType:
    if getattr(kind, "unit", None) != "ns":
        return kind
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")
