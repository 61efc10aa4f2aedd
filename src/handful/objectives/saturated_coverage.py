"""f(A) = Σ_v min(Σ_{a∈A} s(a, v), α Σ_a s(a, v)): every row wants a share of its similarity, and no more."""

from typing import Any

import numpy as np

from handful import checks
from handful.aliases import Array
from handful.engines.queue import Ranking
from handful.objectives.base import State
from handful.objectives.pairwise import Pairwise, Similarities
from handful.resources import Resources
from handful.similarities.catalogue import Similarity


class SaturatedCoverage(Pairwise):
    """f(A) = Σ_v min(Σ_{a∈A} s(a, v), α Σ_a s(a, v)) (Lin and Bilmes, 2011).

    Args:
        X: The rows, or a square precomputed matrix.
        similarity: As in `select`.
        saturation: α. Nothing saturates until about α n rows are picked, so set it near k / n.
    """

    def __init__(
        self, X: Any, *, similarity: Similarity = "euclidean", saturation: float = 0.1
    ) -> None:
        self.saturation = checks.positive(saturation, "saturation")
        super().__init__(X, similarity)

    def start(self, ranking: Ranking, resources: Resources) -> State:
        return _Filling(ranking, Similarities(self, resources), self.saturation)


class _Filling(State):
    """A target with more room than any similarity takes all of each, so those are kept as one sum."""

    def __init__(self, ranking: Ranking, S: Similarities, saturation: float) -> None:
        super().__init__(ranking)
        self.S, self.whole = S, S.totals()
        self.room = saturation * (self.whole if S.space.symmetric else S.sums(S.all, S.all, axis=0))
        self.peak = S.diagonal().max() if S.space.symmetric else np.inf
        self.roomy = np.ones(len(self.room), bool)
        self._sort_targets()

    def _sort_targets(self) -> None:
        leaving = np.flatnonzero(self.roomy & (self.room < self.peak))
        self.roomy[leaving] = False
        if not self.roomy.any():
            self.whole[:] = 0
        elif len(leaving):
            self.whole -= self.S.sums(self.S.all, leaving)
        self.tight = np.flatnonzero(~self.roomy & (self.room > 0))
        self.lazy = not 0 < len(self.tight) < 400  # a few columns of every row are one quick tile

    def gains(self, rows: Array) -> Array:
        return self.whole[rows] + self.S.sums(rows, self.tight, self.room[self.tight])

    def add(self, row: int) -> float:
        taken = np.minimum(self.S.row(row), self.room)
        self.room -= taken
        self._sort_targets()
        return float(taken.sum())
