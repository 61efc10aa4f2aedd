"""Arrays and row numbers: the type names and small helpers that the whole package shares."""

import sys
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Rows: TypeAlias = Array | slice
"""Which rows: their numbers, or a range of them."""

CHUNK_BYTES = 1 << 18  # how much of an array is converted at a time; it stays in cache


def split_by(labels: Array, count: int) -> list[Array]:
    """The positions of each label from 0 to count - 1. Higher labels go with the last."""
    # NumPy sorts integers of up to 16 bits by radix, which is several times quicker.
    labels = np.minimum(labels, count - 1).astype(np.min_scalar_type(-count))
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.searchsorted(labels[order], np.arange(1, count)))


def chunks(X: Array) -> list[slice]:
    """Runs of rows that are small enough to copy."""
    return runs(len(X), max(1, CHUNK_BYTES // (4 * X.shape[1])))


def is_sparse(X: Any) -> bool:
    """Whether X is a SciPy sparse matrix, without importing SciPy."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(X))


def is_dask(X: Any) -> bool:
    """Whether X is a Dask collection, without importing Dask."""
    return hasattr(type(X), "__dask_graph__")


def count(rows: Rows) -> int:
    """How many rows these are."""
    return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)


def numbers(rows: Rows) -> Array:
    """The numbers of these rows."""
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def scattered(how_many: int, total: int) -> Array:
    """Row numbers from all over an array, the same every time, and distinct if there are enough."""
    return np.arange(how_many) * 2_654_435_761 % total  # a prime


def shuffled(rows: Array) -> Array:
    """Added in a sorted order, each row might improve every target. In this order, few do."""
    return rows[scattered(len(rows), max(len(rows), 1))]


def runs(total: int, length: int, start: int = 0) -> list[slice]:
    """Slices of this length that cover the rows from `start` to `total`."""
    return [slice(i, min(i + length, total)) for i in range(start, total, length)]


def lossless_float(*arrays: Any) -> np.dtype[Any]:
    """float32 if it holds these arrays' values, else float64: the two types that kernels read."""
    return _lossless_float(*(array.dtype for array in arrays))


@cache
def _lossless_float(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    return np.result_type(*dtypes, np.float32).newbyteorder("=")


def subset(rows: Rows, positions: slice) -> Rows:
    """The rows at these positions among some rows."""
    if isinstance(rows, slice):
        return slice(rows.start + positions.start, rows.start + positions.stop)
    return rows[positions]
