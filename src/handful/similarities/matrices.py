"""Similarities that the user has computed, or computes: a matrix, a sparse graph, a function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from handful.inputs.arrays import Array, Rows
from handful.inputs.checks import is_sparse
from handful.similarities.space import Scale, Space, count, numbers


class Matrix(Space):
    """A dense matrix of similarities or distances, candidates by targets."""

    wide_tiles = True
    pair_bytes = 16

    def __init__(self, A: Array, scale: Scale, dtype: Any) -> None:
        self.A, self.scale, self.shape, self.dtype = A, scale, A.shape, np.dtype(dtype)

    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        if not isinstance(candidates, slice) and not isinstance(targets, slice):
            candidates = candidates[:, None]
        sign = 1 if self.scale.is_distance else -1
        np.multiply(
            self.A[candidates, targets], sign, out=tile[:, : count(targets)], dtype=self.dtype
        )

    def part(self, candidates: Array, targets: Array) -> "Matrix":
        return self.against(self.A[candidates[:, None], targets])

    def part_bytes(self, rows: int) -> int:
        return rows * rows * self.A.itemsize

    def against(self, rows: Array) -> "Matrix":
        return Matrix(rows, self.scale, np.result_type(self.dtype, rows.dtype))


class Graph(Space):
    """A sparse matrix, in which a pair with no entry has the loss of an uncovered row."""

    pair_bytes = 40

    def __init__(self, A: Any, scale: Scale) -> None:
        self.A, self.scale, self.shape, self.nbytes = A, scale, A.shape, 12 * A.nnz

    def _losses(self, entries: Array) -> Array:
        return np.multiply(entries, 1 if self.scale.is_distance else -1, dtype=np.float64)

    def pairs(self) -> tuple[Array, Array, Array]:
        """New arrays of the losses, as compressed rows: (starts, targets, losses)."""
        return (
            self.A.indptr.astype(np.int64),
            self.A.indices.astype(np.int32),
            self._losses(self.A.data),
        )

    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        entries = self.A[candidates][:, targets].tocoo()
        tile[:] = self.scale.uncovered
        tile[entries.row, entries.col] = self._losses(entries.data)

    def part(self, candidates: Array, targets: Array) -> "Graph":
        return self.against(self.A[candidates][:, targets])

    def against(self, rows: Any) -> "Graph":
        return Graph(rows, self.scale)


class Function(Space):
    """A user's function of two blocks of rows."""

    # Its results may differ in their last bits with the shape of the blocks.
    scale = Scale(relative_noise=2.0**-46)
    pair_bytes = 48

    def __init__(self, function: Callable[[Any, Any], Any], A: Any, V: Any) -> None:
        self.function, self.A, self.V, self.shape = function, A, V, (A.shape[0], V.shape[0])
        self.row_bytes = 24 * (-(-A.nnz // A.shape[0]) if is_sparse(A) else A.shape[1])

    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        result = self.function(self.A[candidates].astype(float), self.V[targets].astype(float))
        block = np.asarray(result.toarray() if is_sparse(result) else result, dtype=float)
        shape = (count(candidates), count(targets))
        if block.shape != shape:
            raise ValueError(
                f"similarity returned shape {block.shape} for blocks of {shape[0]} and {shape[1]} "
                f"rows. It must return one number for each pair, of shape {shape}."
            )
        if not 0 <= block.min() <= block.max() < np.inf:
            i, j = np.argwhere(~np.isfinite(block) | (block < 0))[0]
            raise ValueError(
                f"similarity returned {block[i, j]} for rows {numbers(candidates)[i]} and "
                f"{numbers(targets)[j]}. It must be finite and not negative."
            )
        np.negative(block, out=tile[:, : shape[1]])

    def part(self, candidates: Array, targets: Array) -> "Function":
        return Function(self.function, self.A[candidates], self.V[targets])

    def losses_to(self, row: Any) -> Array:
        return Function(self.function, self.A, row).tile(slice(0, self.shape[0]), slice(0, 1))[:, 0]

    def against(self, rows: Any) -> "Function":
        return Function(self.function, rows, self.V)
