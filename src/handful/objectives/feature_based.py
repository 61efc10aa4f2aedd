"""f(A) = Σ_j w_j φ(Σ_{a∈A} X[a, j]), for a concave φ: some of every feature, with no similarities."""

import math
from typing import Any

import numpy as np

from handful import checks
from handful.aliases import Array
from handful.compiled.jit import direct, kernel
from handful.engines.queue import Ranking
from handful.objectives.amounts import Amounts, as_amounts
from handful.objectives.base import Objective, State
from handful.resources import Resources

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


@kernel
def _gains(
    X: Amounts, shape: int, cap: float, totals: Array, roots: Array, rows: Array, out: Array
) -> None:
    """Each difference of φ is written so that no more than four of its digits cancel."""
    for i, row in enumerate(rows):
        gain = 0.0
        for at in range(np.uint64(X.start[row]), np.uint64(X.start[row + 1])):
            j, x = X.columns[at], X.values[at]
            if shape == _SQRT:
                root = math.sqrt(totals[j] + x)
                rise = root - roots[j]
                if rise < 1e-4 * root:  # dividing every time would double the cost
                    rise = x / (root + roots[j])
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
