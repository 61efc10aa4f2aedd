"""f(A) = Σ_{a∈A} Σ_v s(a, v) - λ Σ_{a,b∈A} s(a, b): typical picks, less their likeness to each other."""

from typing import Any

from handful.engines.queue import Ranking
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.objectives.base import State
from handful.objectives.pairwise import Pairwise, Similarities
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


class _Cut(State):
    lazy = False  # every pick lowers every gain, and they are all at hand

    def __init__(self, ranking: Ranking, S: Similarities, redundancy: float) -> None:
        super().__init__(ranking)
        self.S, self.redundancy = S, redundancy
        self.gain = S.totals() - redundancy * S.diagonal()

    def gains(self, rows: Array) -> Array:
        return self.gain[rows]

    def add(self, row: int) -> float:
        gain, outward = float(self.gain[row]), self.S.row(row)
        self.gain -= self.redundancy * (outward + self.S.column(row, outward))
        return gain
