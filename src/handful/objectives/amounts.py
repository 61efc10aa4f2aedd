"""Rows as amounts of things, for the objectives that sum over columns."""

from typing import Any, NamedTuple

import numpy as np

from handful.inputs import checks
from handful.inputs.arrays import Array


class Amounts(NamedTuple):
    """The entries that are not zero, row by row, and a weight for each column."""

    start: Array
    columns: Array
    values: Array
    weight: Array

    def row(self, row: int) -> tuple[Array, Array]:
        """A row's columns and values."""
        part = slice(self.start[row], self.start[row + 1])
        return self.columns[part], self.values[part]


def as_amounts(X: Any, weights: Any, most: float, advice: str) -> Amounts:
    """X, dense or sparse, once its entries are known to be from 0 to `most`."""
    array, low, high = checks.matrix(X, "X")
    if low < 0 or high > most:
        place, value, more = checks.locate(X, array, lambda cells: (cells < 0) | (cells > most))
        raise ValueError(f"X has {value:g} in {place}{more}. {advice}")
    width = array.shape[1]
    weight = (
        np.ones(width)
        if weights is None
        else checks.vector(weights, "weights", width, non_negative=True, each="columns")
    )
    if checks.is_sparse(array):
        start, columns, values = array.indptr, array.indices, array.data
    else:
        present = array != 0
        start = np.append(0, np.cumsum(np.count_nonzero(present, axis=1)))
        columns = np.broadcast_to(np.arange(width, dtype=np.uint32), array.shape)[present]
        values = array[present]
    return Amounts(
        start.astype(np.int64),
        columns.astype(np.uint32, copy=False),
        np.require(values, float, ["C", "W"]),
        weight,
    )
