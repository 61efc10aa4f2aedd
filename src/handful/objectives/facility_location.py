"""f(A) = Σ_v w(v) max_{a∈A} s(a, v): how well the picks stand for every row."""

import copy
import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from handful.engines import choice
from handful.engines.base import Chooser, EngineInput
from handful.engines.copies import start_merged
from handful.engines.queue import BY_GAIN, Ranking
from handful.inputs.arrays import Array, scattered, shuffled
from handful.objectives.base import Objective
from handful.objectives.covering import Covering, Reaching
from handful.problem.options import Options
from handful.problem.problem import Problem
from handful.problem.reading import read_problem
from handful.runtime.memory import OPTIONS
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.similarities.catalogue import Similarity
from handful.similarities.space import Space
from handful.similarities.within import checked_radius


class FacilityLocation(Objective):
    """f(A) = Σ_v w(v) · min(ceiling(v), max(baseline(v), max_{a∈A} s(a, v))).

    It keeps a reference to X, not a copy, so do not change X while it is in use.

    Args:
        X: The rows to pick from, shape (n, d): an array, data frame, tensor or SciPy sparse matrix.
            With a precomputed similarity, the matrix of candidates by rows to cover.
        similarity: A name, an `Exponential`, or a function of two blocks of rows.
        targets: The rows to cover, shape (m, d), if they are not X's own.
        sample_weight: What each covered row counts for. An integer equals repeating the row.
        given: Rows already owned, as row numbers or as a 2-D array of outside vectors. They cover
            from the start and are never picked.
        candidates: The only rows that may be picked, as row numbers or a mask.
        baseline: The similarity that each covered row has before any pick.
        ceiling: The most similarity that counts for each covered row. With either of these, a result's
            `similarities` and `labels` go by what counts, and it has no `distances` or `cost`.
        radius: As in `select`: s is 1 within this distance, and 0 beyond it.
    """

    def __init__(
        self,
        X: Any,
        *,
        similarity: Similarity = "euclidean",
        targets: Any = None,
        sample_weight: Any = None,
        given: Any = None,
        candidates: Any = None,
        baseline: Any = None,
        ceiling: Any = None,
        radius: float | None = None,
    ) -> None:
        problem = read_problem(
            X,
            similarity,
            targets=targets,
            sample_weight=sample_weight,
            given=given,
            candidates=candidates,
            baseline=baseline,
            ceiling=ceiling,
        )
        self._bind(problem if radius is None else problem.within(checked_radius(radius)))

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """The objective of a problem, without its scores."""
        f = cls.__new__(cls)
        f._bind(problem)
        return f

    def _bind(self, problem: Problem) -> None:
        self.problem, self.n, self.index = problem, problem.n, problem.index
        self.space, self.similarity = problem.tuned_space(), problem.measure.similarity
        fixed = self.space.scale.constant
        self._constant = problem.constant if fixed is None else fixed
        self._outside: tuple[Array, float] | None = None
        self._tracks_coverage = False

    def eligible(self) -> Array:
        return self.problem.eligible()

    def check_device(self) -> None:
        self.problem.check_device()

    def rows(self) -> Problem:
        return self.problem

    def least_memory(self, shape: tuple[int, int] | None = None) -> int:
        """The bytes that a run needs, or that one on a part of this shape would."""
        n, m = shape or self.space.shape
        own = choice.least_memory(self.space, (n, m)) * (1 + self.problem.measure.has_gaps)
        own += (
            OPTIONS.of(n, m) * self.space.scale.is_binary
        )  # a result, while its distances are found
        if (outside := self.problem.sides.outside_space) is None:
            return own
        theirs = choice.least_memory(outside, (outside.shape[0], m))
        return max(own + outside.nbytes, theirs + self.space.nbytes)

    def prepared(self, picks: int | None, options: Options) -> "FacilityLocation":
        if options.coverage is None:
            return self
        f = copy.copy(self)
        f._tracks_coverage = True
        return f

    def check_candidates(self, indices: Array) -> None:
        """Refuse to evaluate a row that is not a candidate."""
        candidates = self.problem.candidates
        if len(candidates) < self.n and len(others := np.setdiff1d(indices, candidates)):
            raise ValueError(f"rows has row {others[0]}, which is not one of the candidates.")

    def evaluate_within(self, indices: Array, resources: Resources) -> Selection:
        self.check_candidates(indices)
        return super().evaluate_within(indices, resources)

    def start(self, ranking: Ranking, resources: Resources) -> Covering:
        return (Reaching if self.problem.measure.has_gaps else Covering)(self, ranking, resources)

    def upper_limit(self) -> float:
        return self._constant * float(self.problem.weight.sum()) if self._constant else math.inf

    @property
    def opens_uncovered(self) -> bool:
        """Whether nothing is covered at the start, so that every first gain is mostly a constant."""
        problem = self.problem
        return self.space.scale.uncovered == np.inf and not (
            problem.is_clipped or problem.has_given
        )

    def from_baseline(self) -> "FacilityLocation":
        """With each target covered from the start as well as a row at random would cover it."""
        problem = self.problem
        if not self.opens_uncovered:
            return self
        rows = problem.candidates[
            scattered(min(16, len(problem.candidates)), len(problem.candidates))
        ]
        everyone = np.arange(len(problem.weight))
        mean_loss: Any = sum(self.space.losses(row, everyone) for row in rows.tolist()) / len(rows)
        return self.of(replace(problem, start_loss=mean_loss, constant=self._constant or 0.0))

    def constant(self, resources: Resources, engine: Chooser | None = None) -> float:
        """The constant in s = constant - loss. An engine that has searched may know it already."""
        if self._constant is None:
            outside = self._outside_coverage(resources)[1]
            engine = engine or self._plain_engine(self.space, self.problem.candidates, resources)
            self._constant = max(engine.farthest(), outside)
        return self._constant

    def _plain_engine(self, space: Space, candidates: Array, resources: Resources) -> Chooser:
        """An engine with nothing covered and no ceiling."""
        weight = self.problem.weight
        loss, min_loss = np.full(len(weight), space.scale.uncovered), np.full(len(weight), -np.inf)
        return start_merged(EngineInput(space, candidates, loss, weight, min_loss), resources)

    def _outside_coverage(self, resources: Resources) -> tuple[Array | float, float]:
        """Each target's loss to the given rows from outside X, and their largest loss."""
        if (space := self.problem.sides.outside_space) is None:
            return self.space.scale.uncovered, 0.0
        if self._outside is None:
            rows, own = np.arange(space.shape[0]), resources.reserve(self.space.nbytes)
            engine = self._plain_engine(space.tuned_like(self.space), rows, own)
            engine.add_all(shuffled(rows))
            self._outside = (
                engine.outcome()[0],
                engine.farthest() if self._constant is None else 0.0,
            )
        return self._outside

    def engine_input(self, ranking: Ranking, resources: Resources) -> EngineInput:
        """Where an engine starts, before X's own given rows are added."""
        problem, targets = self.problem, len(self.problem.weight)
        start = (
            self._outside_coverage(resources)[0]
            if problem.start_loss is None
            else problem.start_loss
        )
        loss, min_loss = np.full(targets, start), np.full(targets, -np.inf)
        if problem.is_clipped:
            constant = self.constant(resources)
            min_loss = min_loss if problem.ceiling is None else constant - problem.ceiling
            baseline = 0 if problem.baseline is None else problem.baseline
            loss = np.maximum(np.minimum(loss, constant - baseline), min_loss)
        return EngineInput(self.space, problem.candidates, loss, problem.weight, min_loss, ranking)

    def best_losses(self, start: EngineInput, resources: Resources) -> Array | None:
        """Each target's loss if every row were picked, for a run that stops at a coverage."""
        if not self._tracks_coverage or self.space.scale.is_binary:
            return None
        if self.space.own_loss is not None and len(start.candidates) == self.n:
            return np.maximum(self.space.own_loss, start.min_loss)
        engine = start_merged(replace(start, ranking=BY_GAIN), resources)
        engine.add_all(shuffled(start.candidates))
        return engine.outcome()[0]
