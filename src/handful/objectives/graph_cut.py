"""f(A) = Σ_{a∈A} Σ_v s(a, v) - λ Σ_{a,b∈A} s(a, b): typical picks, less their likeness to each other."""

from typing import Any

from handful.engines.queue import Ranking
from handful.inputs import checks
from handful.inputs.arrays import Array, runs
from handful.objectives.base import State
from handful.objectives.pairwise import Pairwise, Similarities
from handful.objectives.pooled import Pooled
from handful.runtime.resources import Resources
from handful.similarities.catalogue import Similarity


class GraphCut(Pairwise):
    """f(A) = Σ_{a∈A} Σ_v s(a, v) - λ Σ_{a,b∈A} s(a, b).

    Args:
        X: The rows, or a square precomputed matrix.
        similarity: As in `select`.
        redundancy: λ, the price of likeness between picks. Up to 0.5, f never falls if s is
            symmetric. At 1 it is the weight of the cut between the picks and the rest.
    """

    def __init__(
        self, X: Any, *, similarity: Similarity = "euclidean", redundancy: float = 0.5
    ) -> None:
        self.redundancy = checks.positive(redundancy, "redundancy", or_zero=True)
        super().__init__(X, similarity)

    def start(self, ranking: Ranking, resources: Resources) -> State:
        return _Cut(ranking, Similarities(self, resources), self.redundancy)


class _Cut(Pooled):
    """A row's value is its gain."""

    def __init__(self, ranking: Ranking, S: Similarities, redundancy: float) -> None:
        super().__init__(ranking, S.totals() - redundancy * S.diagonal())
        self.S, self.redundancy = S, redundancy

    def lower_pool(self, place: int) -> float:
        gain, (outward, inward) = (
            self.pool_values.item(place),
            self.S.among(self.pool.item(place), self.pool),
        )
        self.pool_values -= self.redundancy * (outward + inward)
        return gain

    def lower_all(self, picks: Array) -> None:
        def lower(columns: slice, outward: Array, inward: Array) -> None:
            self.values[columns] -= self.redundancy * (outward.sum(axis=0) + inward.sum(axis=0))

        if self.S.space.symmetric and (sums := self.S.space.summed_losses(picks)) is not None:
            self.values -= 2 * self.redundancy * (len(picks) * self.S.constant - sums)
        else:
            for some in runs(len(picks), self.S.most_rows):
                self.S.each_tile(picks[some], lower)
