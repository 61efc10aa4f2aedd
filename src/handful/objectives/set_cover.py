"""f(A) = Σ_j w_j (1 - Π_{a∈A} (1 - X[a, j])): the weight of the concepts that the picks cover."""

from collections.abc import Hashable, Mapping
from collections.abc import Set as AbstractSet
from typing import Any

import numpy as np

from handful.engines.queue import Ranking
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.objectives.amounts import Amounts, as_amounts
from handful.objectives.base import Objective, State
from handful.runtime.compiled.jit import kernel
from handful.runtime.resources import Resources


class SetCover(Objective):
    """f(A) = Σ_j w_j (1 - Π_{a∈A} (1 - X[a, j])).

    Args:
        X: The chance that each row covers each concept, dense or sparse: 0s and 1s for plain set
            cover. Or a list of Python sets of concepts, one for each row.
        weights: A weight for each column; with sets, a mapping by concept. 1 by default.
    """

    def __init__(self, X: Any, *, weights: Any = None) -> None:
        if isinstance(X, list | tuple) and X and all(isinstance(row, AbstractSet) for row in X):
            self.amounts = _from_sets(X, weights)
        else:
            self.amounts = as_amounts(
                X, weights, 1, "SetCover takes chances from 0 to 1; for counts, pass X > 0."
            )
        self.n = len(self.amounts.start) - 1

    def start(self, ranking: Ranking, resources: Resources) -> State:
        return _Uncovered(ranking, self.amounts)


def _from_sets(sets: Any, weights: Mapping[Any, float] | None) -> Amounts:
    concepts: dict[Hashable, int] = {}
    columns = np.array(
        [concepts.setdefault(item, len(concepts)) for row in sets for item in row], np.uint32
    )
    if weights is not None and not isinstance(weights, Mapping):
        raise TypeError("weights must be a mapping by concept when X is a list of sets.")
    weight = checks.vector(
        [(weights or {}).get(item, 1) for item in concepts], "weights", non_negative=True
    )
    return Amounts(np.cumsum([0, *map(len, sets)]), columns, np.ones(len(columns)), weight)


@kernel
def _gains(
    start: Array, columns: Array, chances: Array, left: Array, rows: Array, out: Array
) -> None:
    for i, row in enumerate(rows):
        gain = 0.0
        for at in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            gain += left[columns[at]] * chances[at]
        out[i] = gain


class _Uncovered(State):
    def __init__(self, ranking: Ranking, amounts: Amounts) -> None:
        super().__init__(ranking)
        self.amounts, self.left = amounts, amounts.weight.copy()  # weight × the chance of no cover

    def gains(self, rows: Array) -> Array:
        _gains(*self.amounts[:3], self.left, rows, out := np.empty(len(rows)))
        return out

    def add(self, row: int) -> float:
        gain, (columns, chances) = float(self.gains(np.array([row]))[0]), self.amounts.row(row)
        self.left[columns] *= 1 - chances
        return gain
