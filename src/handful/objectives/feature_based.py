"""f(A) = Σ_j w_j φ(Σ_{a∈A} X[a, j]), for a concave φ: some of every feature, with no similarities."""

import math
from typing import Any

import numpy as np

from handful.engines.queue import Ranking
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.objectives.amounts import Amounts, as_amounts
from handful.objectives.base import Objective, State
from handful.runtime.compiled.jit import direct, inline, kernel
from handful.runtime.compiled.lanes import WIDTH, Real, fma, gather, load, prefetch, total, widen
from handful.runtime.resources import Resources

_SQRT, _LOG1P, _CAP = range(3)


class FeatureBased(Objective):
    """f(A) = Σ_j w_j φ(Σ_{a∈A} X[a, j]).

    Args:
        X: How much of each feature each row has: dense or sparse, and never negative.
        concave: φ: "sqrt", "log1p", or a number c for min(t, c).
        weights: A weight for each column; 1 by default.
    """

    def __init__(self, X: Any, *, concave: str | float = "sqrt", weights: Any = None) -> None:
        if isinstance(concave, str) and concave not in ("sqrt", "log1p"):
            raise ValueError(
                f'concave is {concave!r}. Give "sqrt", "log1p", or a number to cap each feature at.'
            )
        self.shape = _SQRT if concave == "sqrt" else _LOG1P if concave == "log1p" else _CAP
        self.cap = checks.positive(concave, "concave") if self.shape == _CAP else 0.0
        self.amounts = as_amounts(
            X, weights, math.inf, "FeatureBased takes amounts, which cannot be negative."
        )
        self.n = len(self.amounts.start) - 1

    def start(self, ranking: Ranking, resources: Resources) -> State:
        return _Totals(ranking, self)


@inline
def _root_rise(x: Real, before: Real, root: Real) -> Real:
    """√(before + x) - root, written so that nothing cancels and a stored zero is not 0 / 0."""
    return x / (math.sqrt(before + x) + root + 1e-300)


@kernel
def _gains(
    X: Amounts, shape: int, cap: float, totals: Array, roots: Array, rows: Array, out: Array
) -> None:
    for i, row in enumerate(rows):
        first, end = X.start[row], X.start[row + 1]
        rest = end - (end - first) % WIDTH if shape == _SQRT else first
        lanes, ahead = widen(0.0), X.start[rows[min(i + 1, len(rows) - 1)]] - first
        for at in range(first, rest, WIDTH):
            prefetch(X.columns, at + ahead)  # the next row's entries
            prefetch(X.values, at + ahead)
            prefetch(X.values, at + ahead + WIDTH // 2)
            before, root = gather(totals, X.columns, at), gather(roots, X.columns, at)
            rises = _root_rise(load(X.values, at), before, root)
            lanes = fma(gather(X.weight, X.columns, at), rises, lanes)
        gain = total(lanes)
        for at in range(rest, end):
            j, x = X.columns[at], X.values[at]
            if shape == _SQRT:
                rise = _root_rise(x, totals[j], roots[j])
            elif shape == _LOG1P:
                rise = math.log1p(x / (1 + totals[j]))
            else:
                rise = min(x, max(cap - totals[j], 0.0))
            gain += X.weight[j] * rise
        out[i] = gain


class _Totals(State):
    def __init__(self, ranking: Ranking, f: FeatureBased) -> None:
        super().__init__(ranking)
        self.amounts, self.totals = f.amounts, np.zeros(len(f.amounts.weight))
        self.roots = np.zeros(len(self.totals))
        self.fixed = (f.amounts, f.shape, f.cap, self.totals, self.roots)
        self.kernel = direct(_gains, *self.fixed, np.empty(0, np.int64), self.totals)

    def gains(self, rows: Array) -> Array:
        self.kernel(*self.fixed, np.ascontiguousarray(rows, np.int64), out := np.empty(len(rows)))
        return out

    def add(self, row: int) -> float:
        gain, (columns, values) = float(self.gains(np.array([row]))[0]), self.amounts.row(row)
        self.totals[columns] += values
        self.roots[columns] = np.sqrt(self.totals[columns])
        return gain
