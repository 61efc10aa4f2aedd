"""Similarities that the user has computed: a matrix, or a sparse graph."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from handful.inputs import checks
from handful.inputs.arrays import Array, Rows, count, is_sparse
from handful.inputs.data import Data
from handful.runtime.memory import SPARSE_ENTRY_BYTES
from handful.similarities.measure import Measure
from handful.similarities.space import ExactSpace, PairLists, Scale, Space, weights_fit_float32


@dataclass(frozen=True)
class Precomputed(Measure):
    """X[a, v] is the similarity, or the distance, from candidate a to target v."""

    similarity: str
    scale: Scale
    is_precomputed = True

    def read(self, rows: Any, name: str, first: int = 0) -> Data:
        data = super().read(rows, name)
        if data.extent and data.extent[0] < 0:
            place, value, more = checks.locate(rows, data.array, lambda cells: cells < 0)
            raise ValueError(
                f"{name} has the negative entry {value:g} in {place}{more}. "
                "A precomputed matrix cannot: shift or clip it first."
            )
        if name == "X" and self.scale.is_distance and is_sparse(data.array):
            return replace(data, array=_with_diagonal(data.array))
        return data

    def read_bytes(self, X: Any) -> int:
        if not (self.scale.is_distance and is_sparse(X)):
            return 0
        return (X.dtype.itemsize + 8) * (X.nnz + X.shape[0])  # for the diagonal

    def fitted(self, X: Data, targets: Data, weight: Array) -> Self:
        if not (self.scale.is_distance and is_sparse(X.array) and X.extent):
            return self
        out_of_reach = 2 * X.extent[1] or 1.0
        return replace(self, scale=Scale(out_of_reach, out_of_reach, is_distance=True))

    def space(self, A: Any, V: Any) -> Space:
        return Graph(A, self.scale) if is_sparse(A) else Matrix(A, self.scale)


class Matrix(ExactSpace):
    """A dense matrix of similarities or distances, candidates by targets."""

    pair_bytes = 16

    def __init__(self, A: Array, scale: Scale) -> None:
        self.A, self.scale, self.shape = A, scale, A.shape

    def tuned(self, weight: Array, extent: tuple[float, float] | None, covers_itself: bool) -> Self:
        largest = (extent or checks.extremes(self.A))[1]
        fits = np.can_cast(self.A.dtype, np.float32) and 1e-20 < largest < 1e20
        return self.in_precision(np.float32) if fits and weights_fit_float32(weight) else self

    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        if not isinstance(candidates, slice) and not isinstance(targets, slice):
            candidates = candidates[:, None]
        sign, out = 1 if self.scale.is_distance else -1, tile[:, : count(targets)]
        np.multiply(self.A[candidates, targets], sign, out=out, dtype=tile.dtype)


class Graph(ExactSpace):
    """A sparse matrix, in which a pair with no entry has the loss of an uncovered row."""

    pair_bytes = 40
    wide_tiles = False
    is_listed = True

    def __init__(self, A: Any, scale: Scale) -> None:
        self.A, self.scale, self.shape = A, scale, A.shape
        self.nbytes = SPARSE_ENTRY_BYTES * A.nnz

    def _losses(self, entries: Array) -> Array:
        return np.multiply(entries, 1 if self.scale.is_distance else -1, dtype=np.float64)

    def listed_pairs(self) -> PairLists:
        start, targets = self.A.indptr.astype(np.int64), self.A.indices.astype(np.int32)
        return PairLists(start, targets, self._losses(self.A.data))

    def summed_losses(self, targets: Array | None = None) -> Array:
        A = self.A if targets is None else self.A[:, targets]
        missing = A.shape[1] - np.diff(A.indptr)
        return self._losses(A @ np.ones(A.shape[1])) + missing * self.scale.uncovered

    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        entries = self.A[candidates][:, targets].tocoo()
        tile[:] = self.scale.uncovered
        tile[entries.row, entries.col] = self._losses(entries.data)


def _with_diagonal(A: Any) -> Any:
    """A square graph with a stored zero wherever its diagonal has no entry."""
    if A.shape[0] != A.shape[1]:
        return A
    rows = np.repeat(np.arange(A.shape[0], dtype=A.indices.dtype), np.diff(A.indptr))
    missing = np.ones(A.shape[0], bool)
    missing[rows[rows == A.indices]] = False
    at, starts = A.indptr[:-1][missing], A.indptr + np.append(0, np.cumsum(missing))
    return type(A)(
        (np.insert(A.data, at, 0), np.insert(A.indices, at, np.flatnonzero(missing)), starts),
        A.shape,
    )
