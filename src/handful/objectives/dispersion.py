"""f(A) = min_{a≠b∈A} d(a, b), by farthest-first traversal (Gonzalez, 1985). It is not submodular."""

from dataclasses import replace
from typing import Any

import numpy as np

from handful.constraints.base import Allowance
from handful.engines.queue import Ranking, best_of
from handful.inputs.arrays import Array
from handful.objectives.base import Objective, State
from handful.objectives.pairwise import Pairwise, Similarities
from handful.problem.options import Options
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.similarities.catalogue import Similarity


class Dispersion(Pairwise):
    """f(A) = the least distance between two picks, and 0 for fewer than two.

    The first pick is the lowest allowed row, and each next is the farthest from the picks. That is
    also the k-center heuristic: `picks.distances.max()` is the covering radius.

    Args:
        X: The rows, or a square precomputed matrix.
        similarity: As in `select`. Where it is not a distance, the distance is 1 - s.
    """

    submodular = False

    def __init__(self, X: Any, *, similarity: Similarity = "euclidean") -> None:
        super().__init__(X, similarity)

    def prepared(self, picks: int | None, options: Options) -> Objective:
        if options.stop_at_zero:
            raise ValueError(
                "stop_at_zero does not go with Dispersion, whose value can only fall as rows are added. "
                "Give the number of picks."
            )
        return self

    def start(self, ranking: Ranking, resources: Resources) -> State:
        return _Traversal(ranking, Similarities(self, resources))


class _Traversal(State):
    lazy = False

    def __init__(self, ranking: Ranking, S: Similarities) -> None:
        super().__init__(ranking)
        self.S, self.offset = S, 0.0 if S.space.scale.is_distance else 1 - S.constant
        self.distance, self.labels = np.full(len(S.all), np.inf), np.full(len(S.all), -1)
        self.picks, self.value = 0, 0.0

    def gains(self, rows: Array) -> Array:
        if self.picks < 2:
            return self.distance[rows] if self.picks else np.zeros(len(rows))
        return np.minimum(self.distance[rows] - self.value, 0)

    def best(self, allowance: Allowance, step: int) -> int:
        if len(self.ranking.score) or not self.picks:
            return super().best(allowance, step)
        rows = np.flatnonzero(allowance.allowed)
        return best_of(self.ranking, rows, self.distance[rows])

    def add(self, row: int) -> float:
        gain, distance = (
            float(self.gains(np.array([row]))[0]),
            self.S.tiles.exact_row(row) + self.offset,
        )
        nearer = distance < self.distance
        self.distance[nearer], self.labels[nearer] = distance[nearer], self.picks
        self.picks, self.value = self.picks + 1, self.value + gain
        return gain

    def selection(self, indices: Array, gains: Array) -> Selection:
        weights = np.bincount(self.labels + 1, minlength=len(indices) + 1)[1:]
        return replace(
            super().selection(indices, gains),
            labels=self.labels,
            weights=weights,
            distances=self.distance,
            cost=float(self.distance.sum()),
        )
