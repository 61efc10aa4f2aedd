"""A user's own similarity, given as a function of two blocks of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from handful.inputs.arrays import Array, Rows, count, is_sparse, numbers
from handful.similarities.measure import Measure
from handful.similarities.space import ExactSpace, Scale, Space

_SCALE = Scale(
    relative_noise=2.0**-46
)  # results may differ in their last bits with a block's shape


@dataclass(frozen=True)
class ByFunction(Measure):
    """s(a, v) is what the function returns for the pair."""

    similarity: Callable[[Any, Any], Any]
    scale = _SCALE

    def space(self, A: Any, V: Any) -> Space:
        return Function(self.similarity, A, V)

    def space_bytes(self, X: Any) -> int:
        return 0


class Function(ExactSpace):
    """Calls the function for each block, and checks what it returns."""

    scale = _SCALE
    pair_bytes = 48
    wide_tiles = False

    def __init__(self, function: Callable[[Any, Any], Any], A: Any, V: Any) -> None:
        self.function, self.A, self.targets, self.shape = function, A, V, (A.shape[0], V.shape[0])
        self.row_bytes = 24 * (-(-A.nnz // A.shape[0]) if is_sparse(A) else A.shape[1])

    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        result = self.function(
            self.A[candidates].astype(float), self.targets[targets].astype(float)
        )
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
