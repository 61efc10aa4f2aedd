"""f(A) = Σ_j w_j φ(Σ_{a∈A} X[a, j]), for a concave φ: some of every feature, with no similarities."""

import math
from typing import Any

import numpy as np

from handful.engines.queue import Ranking
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.objectives.amounts import Amounts, AmountsState, Entries
from handful.objectives.base import State
from handful.runtime.compiled.jit import inline, kernel
from handful.runtime.compiled.lanes import WIDTH, Real, fma, gather, load, prefetch, total, widen
from handful.runtime.resources import Resources

_SQRT, _LOG1P, _CAP = range(3)


class FeatureBased(Amounts):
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
        super().__init__(
            X, weights, math.inf, "FeatureBased takes amounts, which cannot be negative."
        )

    def start(self, ranking: Ranking, resources: Resources) -> State:
        return _Totals(ranking, self, resources)


@inline
def _root_rise(x: Real, before: Real, root: Real) -> Real:
    """√(before + x) - root, written so that nothing cancels and a stored zero is not 0 / 0."""
    return x / (math.sqrt(before + x) + root + 1e-300)


@kernel
def _gains(
    start: Array,
    columns: Array,
    values: Array,
    weight: Array,
    shape: int,
    cap: float,
    totals: Array,
    roots: Array,
    rows: Array,
    out: Array,
) -> None:
    for i, row in enumerate(rows):
        first, end = start[row], start[row + 1]
        rest = end - (end - first) % WIDTH if shape == _SQRT else first
        lanes, ahead = widen(0.0), start[rows[min(i + 1, len(rows) - 1)]] - first
        for at in range(first, rest, WIDTH):
            prefetch(columns, at + ahead)  # the next row's entries
            prefetch(values, at + ahead)
            prefetch(values, at + ahead + WIDTH // 2)
            before, root = gather(totals, columns, at), gather(roots, columns, at)
            rises = _root_rise(load(values, at), before, root)
            lanes = fma(gather(weight, columns, at), rises, lanes)
        gain = total(lanes)
        for at in range(rest, end):
            j, x = columns[at], values[at]
            if shape == _SQRT:
                rise = _root_rise(x, totals[j], roots[j])
            elif shape == _LOG1P:
                rise = math.log1p(x / (1 + totals[j]))
            else:
                rise = min(x, max(cap - totals[j], 0.0))
            gain += weight[j] * rise
        out[i] = gain


class _Totals(AmountsState):
    def __init__(self, ranking: Ranking, f: FeatureBased, resources: Resources) -> None:
        super().__init__(ranking, f, resources)
        self.totals, self.roots = np.zeros((2, len(f.weight)))
        self.fixed = (f.weight, f.shape, f.cap, self.totals, self.roots)

    def fill_gains(self, entries: Entries, rows: Array, out: Array) -> None:
        _gains(entries.start, entries.columns, entries.values, *self.fixed, rows, out)

    def take(self, columns: Array, values: Array) -> None:
        self.totals[columns] += values
        self.roots[columns] = np.sqrt(self.totals[columns])
