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
from handful.runtime.resources import Resources
from handful.similarities.catalogue import Similarity

_LEAST_COLUMNS = 128  # with fewer, a tile of embeddings waits for memory
_ROUNDING = 1e-11  # the most that a sum drifts, as a share of the largest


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
    """A target with some room left gives a pick min(s, room). That is at most s, and at most the room.

    So the targets are either *summed*, with Σ s kept for each candidate, or count by their room. Together
    those bound every gain. A gain itself only takes a look at the targets whose room is under some s.
    """

    def __init__(self, ranking: Ranking, S: Similarities, saturation: float) -> None:
        super().__init__(ranking)
        self.S, self.sums = S, S.totals()
        totals = self.sums if S.space.symmetric else S.sums(S.all, S.all, axis=0)
        self.room, self.mean = saturation * totals, totals / len(totals)
        self.peak = S.diagonal().max() if S.space.symmetric else np.inf
        self.is_summed = np.ones(len(totals), bool)
        self.drift = _ROUNDING * self.sums.max()
        self.pairs_seen = 0  # for gains, since the sums last changed
        self._sort_targets()

    def _sort_targets(self) -> None:
        """Once a target's room is under its mean s, the room is the better bound.

        Taking targets out of the sums visits every row, so they wait for more, or for gains to get costly.
        """
        due = np.flatnonzero(self.is_summed & (self.room <= self.mean))
        if len(due) and len(due) + self.pairs_seen / len(self.room) >= _LEAST_COLUMNS:
            self.is_summed[due], self.pairs_seen = False, 0
            if len(due) < len(staying := np.flatnonzero(self.is_summed)):
                self.sums -= self.S.sums(self.S.all, due)
            else:
                self.sums = self.S.sums(self.S.all, staying)
        is_tight = self.room < self.peak
        self.overcounted = np.flatnonzero(is_tight & self.is_summed)
        # Where most of a sum would be taken off again, it is quicker and keeps more digits to do without.
        self.uses_sums = len(self.overcounted) < np.count_nonzero(~is_tight)
        self.looked_at = np.flatnonzero((self.room > 0) & (is_tight | (not self.uses_sums)))
        self.lazy = bool(is_tight.any())

    def bounds(self) -> Array:
        return self.sums + self.room[~self.is_summed].sum() + self.drift

    def gains(self, rows: Array) -> Array:
        self.pairs_seen += len(rows) * len(self.looked_at)
        gains = self.S.sums(rows, self.looked_at, self.room[self.looked_at])
        if self.uses_sums:
            self.pairs_seen += len(rows) * len(self.overcounted)
            gains += self.sums[rows] - self.S.sums(rows, self.overcounted)
        return gains

    def add(self, row: int) -> float:
        taken = np.minimum(self.S.row(row), self.room)
        self.room -= taken
        self._sort_targets()
        return float(taken.sum())
