"""f(A) = Σ_j w_j (1 - Π_{a∈A} (1 - X[a, j])): the weight of the concepts that the picks cover."""

from collections.abc import Hashable, Mapping
from collections.abc import Set as AbstractSet
from typing import Any

import numpy as np

from handful.engines.queue import Ranking
from handful.inputs.arrays import Array
from handful.objectives.amounts import Amounts, AmountsState, Entries
from handful.objectives.base import State
from handful.runtime.compiled.jit import kernel
from handful.runtime.resources import Resources


class SetCover(Amounts):
    """f(A) = Σ_j w_j (1 - Π_{a∈A} (1 - X[a, j])).

    Args:
        X: The chance that each row covers each concept, dense or sparse: 0s and 1s for plain set
            cover. Or a list of Python sets of concepts, one for each row.
        weights: A weight for each column; with sets, a mapping by concept. 1 by default.
    """

    def __init__(self, X: Any, *, weights: Any = None) -> None:
        if isinstance(X, list | tuple) and X and all(isinstance(row, AbstractSet) for row in X):
            X, weights = _from_sets(X, weights)
        super().__init__(
            X, weights, 1, "SetCover takes chances from 0 to 1; for counts, pass X > 0."
        )

    def start(self, ranking: Ranking, resources: Resources) -> State:
        return _Uncovered(ranking, self, resources)


def _from_sets(sets: Any, weights: Mapping[Any, float] | None) -> tuple[Any, list[float]]:
    from scipy.sparse import csr_array

    concepts: dict[Hashable, int] = {}
    columns = np.array(
        [concepts.setdefault(item, len(concepts)) for row in sets for item in row], np.int32
    )
    if weights is not None and not isinstance(weights, Mapping):
        raise TypeError("weights must be a mapping by concept when X is a list of sets.")
    start = np.cumsum([0, *map(len, sets)])
    X = csr_array((np.ones(len(columns)), columns, start), (len(sets), len(concepts) or 1))
    return X, [(weights or {}).get(item, 1) for item in concepts] or [1]


@kernel
def _gains(
    start: Array, columns: Array, chances: Array, left: Array, rows: Array, out: Array
) -> None:
    for i, row in enumerate(rows):
        gain = 0.0
        for at in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            gain += left[columns[at]] * chances[at]
        out[i] = gain


class _Uncovered(AmountsState):
    def __init__(self, ranking: Ranking, f: SetCover, resources: Resources) -> None:
        super().__init__(ranking, f, resources)
        self.left = f.weight.copy()  # each weight, times the chance that nothing covers its concept

    def fill_gains(self, entries: Entries, rows: Array, out: Array) -> None:
        _gains(*entries, self.left, rows, out)

    def take(self, columns: Array, values: Array) -> None:
        self.left[columns] *= 1 - values
