"""Input is checked here, once, and refused by name."""

import math
import numbers
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from handful.inputs.arrays import CHUNK_BYTES, Array, chunks, is_dask, is_sparse, runs

LARGEST, SMALLEST = 1e100, 1e-100  # past these, sums of squares leave the range of float64
MOST_ROWS = 2**30
AT_MOST = "To take as many as there are, pass at_most=True, or --at-most."
_CELLS_AT_ONCE = 1 << 13

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def is_table(X: Any) -> bool:
    """Whether X has rows and columns, as opposed to being a list of numbers."""
    if hasattr(X, "shape"):
        return len(X.shape) > 1
    return (
        isinstance(X, list | tuple)
        and len(X) > 0
        and (hasattr(X[0], "ToBitString") or isinstance(X[0], Mapping) or np.ndim(X[0]) > 0)
    )


def is_on_gpu(X: Any) -> bool:
    """Whether X is a CUDA tensor of floats."""
    return getattr(X, "is_cuda", False) is True and bool(X.is_floating_point())


def to_numpy(values: Any, name: str) -> Array:
    """Anything like an array, as an array."""
    if hasattr(values, "detach"):  # a torch tensor; NumPy has none of its short floats but float16
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = [to_numpy(value, name) for value in values]
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(
            f"{name} has rows of different lengths. Give each row the same columns."
        ) from error


def _for_categories(or_gower: bool) -> str:
    if not or_gower:
        return "Keep only numbers."
    return 'For categories and dates, pass similarity="gower". Free text needs embedding first.'


def _for_gaps(values: Any, or_gower: bool) -> str:
    keeping = ' similarity="gower" keeps them.' if or_gower and column_names(values) else ""
    return f"Drop or fill those rows first.{keeping}"


def _real(values: Any, name: str, or_gower: bool = False) -> Array:
    """An array of real numbers, not copied if it is one already. `or_gower`: an error may advise that."""
    if hasattr(values, "collect_schema"):  # polars would turn dates beside numbers into numbers
        for column, kind in values.collect_schema().items():
            if kind.is_temporal():
                raise TypeError(
                    f"{name} has times in the column {column!r}. {_for_categories(or_gower)}"
                )
    if (array := _columns_as_floats(values)) is None:
        array = to_numpy(values, name)
    if array.dtype.type.__module__ == "ml_dtypes":  # bfloat16 and the 8-bit floats
        return array.astype(np.float32)
    if array.dtype.kind in "biuf":
        return array.astype(float) if array.dtype.itemsize > 8 else array
    if array.dtype.kind not in "OUS":
        advice = (
            _for_categories(or_gower)
            if array.dtype.kind in "mM"
            else "Convert them to real numbers first."
        )
        raise TypeError(f"{name} holds {array.dtype} values. {advice}")
    cells = array if array.dtype.kind == "O" else np.asarray(values, dtype=object)
    kinds = set(map(type, cells.flat))
    if all(
        issubclass(kind, numbers.Real | np.bool_) or kind.__name__ == "Decimal" for kind in kinds
    ):
        return cells.astype(float)
    if cells.ndim == 1 and all(issubclass(kind, list | np.ndarray) for kind in kinds):
        return _real(cells.tolist(), name)  # a data frame's column of vectors
    where, cell = next(
        item for item in np.ndenumerate(cells) if not isinstance(item[1], numbers.Real | np.bool_)
    )
    place = _place(values, *where) if where else "it"
    if cell is None or type(cell).__name__ == "NAType":
        raise ValueError(f"{name} has a missing value in {place}. {_for_gaps(values, or_gower)}")
    what = "text" if isinstance(cell, str | bytes) else f"a {type(cell).__name__}"
    raise TypeError(f"{name} has {what}, {cell!r:.40}, in {place}. {_for_categories(or_gower)}")


def column_names(table: Any) -> list[Any]:
    """The names of a pandas, polars or Arrow table's columns. Anything else has none."""
    return list(table.column_names if _is_arrow(table) else getattr(table, "columns", ()))


def _is_arrow(table: Any) -> bool:
    return type(table).__module__.startswith("pyarrow") and hasattr(table, "column_names")


def _is_mixed_frame(table: Any) -> bool:
    """Whether pandas would hand over this table's cells as Python objects, 32 bytes each."""
    if not hasattr(table, "iloc") or table.ndim != 2:
        return False
    kinds = set(table.dtypes)
    is_plain = all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in kinds)
    return not is_plain and kinds != {np.dtype(bool)}


def _columns_as_floats(table: Any) -> Array | None:
    """A table of mixed number types, converted a few rows at a time; None for anything else."""
    if not _is_mixed_frame(table) or not table.size:
        return None
    array = np.empty(table.shape)
    for j, (_, column) in enumerate(table.items()):
        for rows in runs(len(array), _CELLS_AT_ONCE):
            try:
                cells = _real(column.iloc[rows], "")
                array[rows, j] = cells.reshape(len(cells))
            except (TypeError, ValueError):  # the caller says which cell is at fault
                return None
    return array


def _place(table: Any, row: int, column: int | None = None, *_: int) -> str:
    if column is None:
        return f"row {row}"
    names = column_names(table)
    return f"row {row}, column {repr(names[column]) if names else column}"


def shape(array: Any, name: str) -> None:
    """Refuse an array that is not some rows by some columns."""
    if array.ndim and array.shape[0] == 0:
        raise ValueError(f"{name} has no rows.")
    if array.ndim != 2:
        hint = (
            f"Pass {name}.reshape(-1, 1) for one number a row, or (1, -1) for one row."
            if array.ndim == 1
            else "Flatten each row."
        )
        raise ValueError(
            f"{name} must be 2-D (rows by columns), and its shape is {array.shape}. {hint}"
        )
    if array.shape[1] == 0:
        raise ValueError(f"{name} has no columns.")
    if array.shape[0] > MOST_ROWS:
        raise ValueError(f"{name} has {array.shape[0]:,} rows, and the limit is {MOST_ROWS:,}.")


def table_shape(X: Any) -> tuple[int, ...]:
    """The shape of a table, without converting it."""
    return (len(X), len(X[0])) if isinstance(X, list | tuple) else tuple(X.shape)


def copy_bytes(X: Any) -> int:
    """The size of the copy that `matrix` will make of X. An array is read where it lies."""
    if is_sparse(X):
        return (
            0
            if X.format == "csr" and X.has_canonical_format
            else 2 * (8 + X.dtype.itemsize) * X.nnz
        )
    if is_dask(X) or not is_table(X):
        return 0
    size = math.prod(table_shape(X))
    if isinstance(X, list | tuple):
        return 8 * size
    if hasattr(X, "iloc") and not _is_mixed_frame(X):
        X = X.iloc[:2]
        if np.may_share_memory(np.asarray(X), np.asarray(X)):
            return 0
    elif hasattr(X, "dtype"):
        is_short_float = X.dtype.itemsize < 4 and "float" in str(X.dtype) and X.dtype != np.float16
        return size * (max(4, X.dtype.itemsize) if is_on_gpu(X) else 4 * is_short_float)
    return 8 * size


def matrix(
    X: Any, name: str, first: int = 0, may_be_inf: bool = False, or_gower: bool = False
) -> tuple[Any, float, float]:
    """X as a 2-D array or CSR array of finite numbers, with its least and largest entries.

    An error counts the rows from `first`.
    """
    if is_dask(X):
        raise TypeError(
            f"{name} is a Dask collection, which only select(..., approximate=True) takes. "
            f"If it fits in memory, pass {name}.compute()."
        )
    array = _canonical(X, name) if is_sparse(X) else _real(X, name, or_gower and is_table(X))
    shape(array, name)
    low, high = extremes(array)
    if may_be_inf and high == math.inf and low > -math.inf:
        return array, low, high
    if not math.isfinite(low) or not math.isfinite(high):
        place, value, more = locate(
            X, array, lambda cells: ~np.isfinite(cells) & ~(may_be_inf & (cells > 0)), first
        )
        raise ValueError(
            f"{name} has {'NaN' if np.isnan(value) else value} in {place}{more}. "
            + (
                "Where there is no route, give inf."
                if may_be_inf
                else _for_gaps(X, or_gower and np.isnan(value))
            )
        )
    if (size := max(-low, high)) > LARGEST or 0 < size < SMALLEST:
        raise ValueError(
            f"{name}'s largest value is {size:.3g}. Rescale it to between {SMALLEST} and {LARGEST}."
        )
    return array, low, high


def refuse_dask(X: Any, name: str, similarity: str) -> None:
    """Refuse a Dask collection, for a similarity that has to see all the rows."""
    if is_dask(X):
        raise TypeError(
            f"{name} is a Dask collection, which {similarity} does not take. Pass {name}.compute()."
        )


def extremes(X: Any) -> tuple[float, float]:
    """The least and the largest entry."""
    if is_sparse(X):
        return float(np.min(X.data, initial=0)), float(np.max(X.data, initial=0))
    if X.size <= CHUNK_BYTES and X.dtype != np.float16:
        return float(X.min()), float(X.max())
    wide = np.result_type(X.dtype, np.float32)  # NumPy compares float16 slowly
    X = X.T if X.flags.f_contiguous and len(X) < CHUNK_BYTES else X
    ends = np.array(
        [
            (part.min(), part.max())
            for rows in chunks(X)
            for part in [X[rows].astype(wide, copy=False)]
        ]
    )
    return float(ends.min()), float(ends.max())


def _canonical(X: Any, name: str) -> Any:
    """A CSR array with sorted, distinct columns in each row. X is left as it is."""
    from scipy.sparse import csr_array

    if X.dtype.kind not in "biuf":
        raise TypeError(f"{name} holds {X.dtype} values. Convert them to real numbers first.")
    array = csr_array(X, dtype=None if is_sparse(X) and X.format == "csr" else float)
    if array.ndim == 2 and not array.has_canonical_format:
        array = array.astype(float)
        array.sum_duplicates()
    return array


def in_form(array: Any, sparse: bool) -> Any:
    """Checked rows as sparse ones, or as dense ones."""
    if sparse == is_sparse(array):
        return array
    return _canonical(array, "X") if sparse else array.toarray()


def locate(table: Any, array: Any, is_bad: Any, first: int = 0) -> tuple[str, float, str]:
    """Where the first bad cell is, its value, and a remark on how many more rows have one."""
    if is_sparse(array):
        cells = array.tocoo()
        bad = np.flatnonzero(is_bad(cells.data))
        rows, column = np.unique(cells.row[bad]), cells.col[bad[0]]
    else:
        rows = np.flatnonzero(
            np.concatenate([is_bad(array[part]).any(axis=1) for part in chunks(array)])
        )
        column = is_bad(array[rows[0]]).argmax()
    more = len(rows) - 1
    remark = f" (and in {more:,} more row{'s' * (more > 1)})" if more else ""
    return _place(table, first + rows[0], column), float(array[rows[0], column]), remark


def vector(
    values: Any,
    name: str,
    length: int | None = None,
    *,
    non_negative: bool = False,
    each: str = "rows",
) -> Array:
    """One finite float64 for each of `length` rows, in a new array."""
    array = _real(values, name).astype(float)
    if array.ndim != 1 or length not in (None, len(array)):
        wanted = "" if length is None else f", one for each of the {length:,} {each}"
        raise ValueError(f"{name} has shape {array.shape}. It must be a list of numbers{wanted}.")
    if len(bad := np.flatnonzero(~(np.abs(array) <= LARGEST))):
        value = "NaN" if np.isnan(array[bad[0]]) else array[bad[0]]
        advice = "Drop or fill those rows first." if value == "NaN" else "Give finite numbers."
        raise ValueError(f"{name} has {value} in row {bad[0]}. {advice}")
    if non_negative and len(bad := np.flatnonzero(array < 0)):
        raise ValueError(f"{name} has {array[bad[0]]:g} in row {bad[0]}. It cannot be negative.")
    return array


def weights(sample_weight: Any, length: int) -> Array:
    """What each covered row counts for."""
    if sample_weight is None:
        return np.ones(length)
    weight = vector(sample_weight, "sample_weight", length, non_negative=True)
    if not weight.any():
        raise ValueError("sample_weight is zero for every row. At least one must count.")
    return weight


def row_numbers(rows: Any, name: str, total: int) -> Array:
    """Distinct row numbers in the order given, from numbers, a mask or a Selection."""
    if type(rows).__name__ == "Selection":
        rows = rows.indices
    array = to_numpy(sorted(rows) if isinstance(rows, set | frozenset) else rows, name)
    if array.dtype == bool and array.shape == (total,):
        return np.flatnonzero(array)
    if array.dtype == object and array.shape == (total,):
        is_flag = [isinstance(cell, bool | np.bool_) for cell in array]
        if any(is_flag) and not all(is_flag):
            raise ValueError(f"{name} has neither True nor False in row {is_flag.index(False)}.")
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(
            f"{name} must be a list of whole row numbers, or one True or False for each of the "
            f"{total:,} rows."
            + " Rows themselves go in a table, even if there is one."
            * (name == "given")
        )
    if len(bad := array[(array < 0) | (array >= total)]):
        raise ValueError(f"{name} has row {bad[0]}, and the rows go from 0 to {total - 1}.")
    return array[np.sort(np.unique(array, return_index=True)[1])].astype(np.int64)


def subset(rows: Any, name: str, total: int) -> Array:
    """`row_numbers`, where a column of 0s and 1s is more likely meant as a mask."""
    chosen = row_numbers(rows, name, total)
    one_each = total > 2 and np.all(chosen < 2) and np.shape(rows) == (total,)
    if one_each and to_numpy(rows, name).dtype != bool:
        raise ValueError(
            f"{name} has a 0 or 1 for each row, and integers are row numbers. "
            f"For a mask, pass {name} == 1."
        )
    return chosen


def whole(value: Any, name: str, least: int = 0) -> int:
    """A whole number."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} is {value}. It must be at least {least}.")
    return int(value)


def real(value: Any, name: str) -> float:
    """A real number, which may be infinite."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if math.isnan(value):
        raise ValueError(f"{name} is NaN. It must be a number.")
    return float(value)


def positive(value: Any, name: str, *, or_zero: bool = False) -> float:
    """A finite number above zero."""
    if not (0 < real(value, name) < math.inf or (or_zero and value == 0)):
        raise ValueError(
            f"{name} is {value}. It must be finite and {'not negative' if or_zero else 'positive'}."
        )
    return float(value)


def size(k: Any, rows: int, at_most: bool = False) -> int:
    """A number of picks, from a count or a share of the rows. `at_most` lets it exceed them."""
    if isinstance(k, bool) or not isinstance(k, numbers.Real):
        raise TypeError(f"k must be a whole number of rows or a share in (0, 1], not {k!r}.")
    if isinstance(k, numbers.Integral):
        if whole(k, "k") > rows and not at_most:
            raise ValueError(f"k is {k}, and there are only {rows:,} rows to pick from. {AT_MOST}")
        return min(int(k), MOST_ROWS)
    if not 0 < float(k) <= 1:
        raise ValueError(
            f"k is {k}. A float is a share of the rows, in (0, 1]; for a count, pass an int."
        )
    if (count := math.floor(round(float(k) * rows, 6) + 0.5)) == 0:
        raise ValueError(
            f"k is {k}, and that share of {rows:,} rows rounds to no rows. "
            "Raise it, or pass a count."
        )
    return count


def memory(limit: Any) -> int:
    """Bytes, from a number or from text such as "2GB" or "512 MiB"."""
    if not isinstance(limit, str):
        return int(positive(limit, "memory"))
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([kmgt]i?|)b?\s*", limit.lower())
    if not match:
        raise ValueError(
            f'memory is {limit!r}. Give a number of bytes, or text such as "500MB" or "2GB".'
        )
    return int(float(match[1]) * _UNITS[match[2]])
