"""Sparse vectors, such as TF-IDF. Their tiles are exact, and no row is ever made dense."""

from typing import Any, NamedTuple, Self

import numpy as np

from handful.inputs.arrays import Array, Rows, chunks, numbers
from handful.runtime.compiled.jit import inline, int64, kernel
from handful.runtime.compiled.lanes import WIDTH, bits, fma, load, lowest_bit, store, widen
from handful.similarities import formula as formulas
from handful.similarities.formula import Formula, accumulate, loss
from handful.similarities.rows import RowSpace
from handful.similarities.space import ExactSpace, Scale

_CLOSE = 0.01  # ‖a‖² + ‖v‖² - 2⟨a, v⟩ under this share of its terms has lost digits


class _Side(NamedTuple):
    """Scaled rows in compressed form, with sorted columns."""

    start: Array
    columns: Array
    values: Array
    squares: Array


@inline
def _merged_separation(formula: Formula, A: _Side, a: int, V: _Side, v: int) -> float:
    i, j, u = A.start[a], V.start[v], 0.0
    while i < A.start[a + 1] or j < V.start[v + 1]:
        in_a = i < A.start[a + 1] and (j == V.start[v + 1] or A.columns[i] <= V.columns[j])
        in_v = j < V.start[v + 1] and (i == A.start[a + 1] or V.columns[j] <= A.columns[i])
        size = abs((A.values[i] if in_a else 0.0) - (V.values[j] if in_v else 0.0))
        u = accumulate(formula, u, size, int64(A.columns[i] if in_a else V.columns[j]))
        i, j = i + in_a, j + in_v
    return u


@kernel
def _fill(
    formula: Formula,
    A: _Side,
    candidates: Array,
    V: _Side,
    targets: Array,
    slot: Array,
    spread: Array,
    tile: Array,
) -> None:
    """Sixteen targets at a time are spread over the columns they use; `slot` maps to those."""
    for first in range(0, len(targets), WIDTH):
        group = targets[first : first + WIDTH]
        used = 2  # spread[0] is zeros, and spread[1] has the targets' squares
        for lane, v in enumerate(group):
            spread[1, lane] = V.squares[v]
            for j in range(V.start[v], V.start[v + 1]):
                if slot[V.columns[j]] == 0:
                    slot[V.columns[j]] = used
                    store(spread, (used, 0), 0.0)
                    used += 1
                spread[slot[V.columns[j]], lane] = V.values[j]
        for i, a in enumerate(candidates):
            u, direct = widen(0.0), (1 << len(group)) - 1
            if formula.geometry in (formulas.SQUARES, formulas.PRODUCT):
                for j in range(A.start[a], A.start[a + 1]):
                    u = fma(load(spread, (slot[A.columns[j]], 0)), A.values[j], u)
                terms = load(spread, (1, 0)) + A.squares[a]
                u = -u * u if formula.geometry == formulas.PRODUCT else terms - 2.0 * u
                direct &= bits(u < terms * _CLOSE) if formula.geometry == formulas.SQUARES else 0
            store(tile, (i, first), u)
            while direct:
                lane = lowest_bit(direct)
                tile[i, first + lane] = _merged_separation(formula, A, a, V, group[lane])
                direct &= direct - 1
            store(tile, (i, first), loss(formula, load(tile, (i, first))))
        for v in group:
            for j in range(V.start[v], V.start[v + 1]):
                slot[V.columns[j]] = 0


@kernel
def _sum_squares(start: Array, values: Array, squares: Array) -> None:
    for row in range(len(squares)):
        for j in range(start[row], start[row + 1]):
            squares[row] += values[j] * values[j]


class Sparse(RowSpace, ExactSpace):
    """Rows of SciPy CSR arrays in canonical form."""

    def __init__(self, formula: Formula, scale: Scale, norm_power: float, A: Any, V: Any) -> None:
        super().__init__(formula, scale, norm_power, A, V)
        both = A.indices if self.symmetric else np.concatenate([A.indices, V.indices])
        used, columns = np.unique(both), np.empty(len(both), np.int32)  # hashing leaves most unused
        for run in chunks(columns[:, None]):
            columns[run] = np.searchsorted(used, both[run])
        del both
        self._columns = len(used)
        self._a = self._side(A, columns[: A.nnz], self.a_scale)
        self._v = self._a if self.symmetric else self._side(V, columns[A.nnz :], self.v_scale)
        self._spread = 2 + min(len(used), WIDTH * int(np.diff(V.indptr).max()))
        self.nbytes = 12 * len(columns)
        self.row_bytes = (4 * len(used) + 8 * WIDTH * self._spread) // 128

    @staticmethod
    def squared_lengths(X: Any) -> Array:
        squares = np.zeros(X.shape[0])
        _sum_squares(X.indptr.astype(np.int64), np.ascontiguousarray(X.data, float), squares)
        return squares

    def tuned(self, weight: Array, extent: tuple[float, float] | None, covers_itself: bool) -> Self:
        if self.formula.profile != formulas.DECAY:
            return self
        return self.with_decay_tuned(self.typical_separation(), weight, covers_itself)

    def _side(self, X: Any, columns: Array, scale: Array) -> _Side:
        # Every row of a cosine counts as of length 1, which puts a zero row at right angles to all.
        is_cosine = self.formula.profile == formulas.ANGLE
        squares = np.ones(len(scale)) if is_cosine else self.squared_lengths(X) * scale**2
        values = np.repeat(scale, np.diff(X.indptr))
        values *= X.data
        return _Side(X.indptr.astype(np.int64), columns, values, squares)

    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        slot, spread = np.zeros(self._columns, np.int32), np.zeros((self._spread, WIDTH))
        rows, columns = (numbers(side).astype(np.int64) for side in (candidates, targets))
        _fill(self.formula, self._a, rows, self._v, columns, slot, spread, tile)
