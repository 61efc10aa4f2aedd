"""f(A) = Σ_v min(Σ_{a∈A} s(a, v), α Σ_a s(a, v)): every row wants a share of its similarity, and no more."""

import copy
from typing import Any

import numpy as np

from handful.engines.queue import Ranking
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.objectives.base import Objective, State
from handful.objectives.pairwise import Pairwise, Similarities
from handful.problem.options import Options
from handful.runtime.compiled.jit import kernel
from handful.runtime.resources import Resources
from handful.similarities.catalogue import Similarity

_MOST_HELD = 4096  # columns; with more, searching lazily is the quicker


class SaturatedCoverage(Pairwise):
    """f(A) = Σ_v min(Σ_{a∈A} s(a, v), α Σ_a s(a, v)) (Lin and Bilmes, 2011).

    Args:
        X: The rows, or a square precomputed matrix.
        similarity: As in `select`.
        saturation: α. Nothing saturates until about α n rows are picked, so by default it is k / n,
            where k is the number of picks that are asked for or evaluated.
    """

    def __init__(
        self, X: Any, *, similarity: Similarity = "euclidean", saturation: float | None = None
    ) -> None:
        self.saturation = None if saturation is None else checks.positive(saturation, "saturation")
        super().__init__(X, similarity)

    def prepared(self, picks: int | None, options: Options) -> Objective:
        if self.saturation is not None:
            return self
        if picks is None:
            raise ValueError(
                "The constraint does not say how many rows will be picked. Give SaturatedCoverage a "
                "saturation, of about that number over the number of rows."
            )
        f = copy.copy(self)
        f.saturation = max(picks, 1) / self.n
        return f

    def start(self, ranking: Ranking, resources: Resources) -> State:
        assert self.saturation is not None
        return _Filling(ranking, Similarities(self, resources), self.saturation)


class _Filling(State):
    """A target with more room than any similarity takes all of each, so those are kept as one sum.

    The others are *tight* until they are full. While they are few, their columns are held.
    """

    def __init__(self, ranking: Ranking, S: Similarities, saturation: float) -> None:
        super().__init__(ranking)
        self.S, self.whole = S, S.totals()
        self.room = saturation * (self.whole if S.space.symmetric else S.sums(S.all, S.all, axis=0))
        self.peak = S.diagonal().max() if S.space.symmetric else np.inf
        self.roomy = np.ones(len(self.room), bool)
        column_bytes = 24 * len(self.room)  # while it is being made
        spare = max(S.memory.spare(_MOST_HELD * column_bytes), 0)
        self.most_held = spare // column_bytes if S.space.symmetric else 0
        self.held: dict[int, Array] = {}
        self._sort_targets()

    def _sort_targets(self) -> None:
        due = (self.room[self.roomy] < self.peak).any()  # then the nearly due share its tile
        leaving = np.flatnonzero(self.roomy & (self.room < 2 * self.peak) & due)
        self.roomy[leaving] = False
        self.tight = np.flatnonzero(~self.roomy & (self.room > 0))
        self.lazy = len(self.tight) + len(leaving) > self.most_held // (1 if self.held else 2)
        wanted = [] if self.lazy else np.union1d(self.tight, leaving).tolist()
        self.held = {v: self.held[v] for v in wanted if v in self.held}
        if new := [v for v in wanted if v not in self.held]:
            self.held.update(zip(new, map(np.copy, self.S.rows(np.array(new))), strict=True))
        if not self.roomy.any():
            self.whole[:] = 0
        elif self.lazy:
            self.whole -= self.S.sums(self.S.all, leaving)
        else:
            self.whole -= sum(self.held[v] for v in leaving.tolist())
        self.every_gain: Array | None = None

    def gains(self, rows: Array) -> Array:
        if self.lazy:
            return self.whole[rows] + self.S.sums(rows, self.tight, self.room[self.tight])
        if self.every_gain is None:
            self.every_gain = self.whole.copy()
            for v in self.tight.tolist():
                _add_capped(self.held[v], self.room[v], self.every_gain)
        return self.every_gain[rows]

    def add(self, row: int) -> float:
        taken = np.minimum(self.S.row(row), self.room)
        self.room -= taken
        self._sort_targets()
        return float(taken.sum())


@kernel
def _add_capped(column: Array, cap: float, sums: Array) -> None:
    for i in range(len(column)):
        sums[i] += min(column[i], cap)
