"""Similarities that the user has computed: a matrix, or a sparse graph."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from handful.inputs import checks
from handful.inputs.arrays import Array, Rows, chunks, count, is_sparse
from handful.inputs.data import Data
from handful.runtime.memory import SPARSE_ENTRY_BYTES
from handful.similarities.measure import Measure
from handful.similarities.space import (
    DISTANCE,
    IN_REACH,
    ExactSpace,
    PairLists,
    Scale,
    Space,
    weights_fit_float32,
)


@dataclass(frozen=True)
class Precomputed(Measure):
    """X[a, v] is the similarity, or the distance, from candidate a to target v."""

    similarity: str
    scale: Scale
    has_gaps: bool = False  # if it is set from the start, a sparse matrix lists all the routes
    is_precomputed = True

    def read(self, rows: Any, name: str, first: int = 0) -> Data:
        array, low, high = checks.matrix(rows, name, may_be_inf=self.scale.is_distance)
        if low < 0:
            place, value, more = checks.locate(rows, array, lambda cells: cells < 0)
            raise ValueError(
                f"{name} has the negative entry {value:g} in {place}{more}. "
                "A precomputed matrix cannot: shift or clip it first."
            )
        if name == "X" and self.scale.is_distance and is_sparse(array) and not self.has_gaps:
            array = _with_diagonal(array)
        if high < np.inf:
            return Data(array, extent=(low, high))
        parts = [array.data] if is_sparse(array) else (array[run] for run in chunks(array))
        high = max(float(part.max(where=part < np.inf, initial=0)) for part in parts)
        return Data(array, extent=(min(low, high), high), has_gaps=True)

    def read_bytes(self, X: Any) -> int:
        if not (self.scale.is_distance and is_sparse(X)):
            return super().read_bytes(X)
        return super().read_bytes(X) + (X.dtype.itemsize + 8) * (
            X.nnz + X.shape[0]
        )  # for the diagonal

    def fitted(self, sides: list[Data], targets: Data, weight: Array) -> Self:
        has_gaps = self.has_gaps or any(side.has_gaps for side in sides)
        if not (has_gaps or (self.scale.is_distance and is_sparse(sides[0].array))):
            return self
        longest = max(side.extent[1] for side in sides if side.extent)
        return replace(self, has_gaps=has_gaps).with_penalty(2 * longest or 1.0)

    def with_penalty(self, out_of_reach: float) -> Self:
        """With a pair that has no entry, or no route, counted as being so far apart."""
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
        if self.scale.is_distance and self.scale.uncovered < np.inf:
            np.minimum(out, self.scale.uncovered, out=out)

    def within(self, reach: float) -> Space:
        return ExactSpace.within(Matrix(self.A, DISTANCE), reach)


class Graph(ExactSpace):
    """A sparse matrix, in which a pair with no entry has the loss of an uncovered row."""

    pair_bytes = 40
    wide_tiles = False
    is_listed = True

    def __init__(self, A: Any, scale: Scale) -> None:
        self.A, self.scale, self.shape = A, scale, A.shape
        self.nbytes = SPARSE_ENTRY_BYTES * A.nnz

    def _losses(self, entries: Array) -> Array:
        if self.scale.is_distance:
            return np.minimum(entries, self.scale.uncovered, dtype=np.float64)
        return np.multiply(entries, -1, dtype=np.float64)

    def within(self, reach: float) -> Space:
        near = self.A.data <= np.float64(reach)
        start = np.append(0, np.cumsum(near))[self.A.indptr]
        return Graph(
            type(self.A)((np.zeros(start[-1]), self.A.indices[near], start), self.shape), IN_REACH
        )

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
