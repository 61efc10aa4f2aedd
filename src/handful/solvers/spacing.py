"""The constraint that keeps picks apart."""

import copy
import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from handful.constraints.base import Allowance, Constraint, Rule
from handful.engines import choice
from handful.engines.base import Engine
from handful.engines.queue import BY_GAIN
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.objectives.facility_location import FacilityLocation
from handful.problem.problem import Problem, Sides
from handful.problem.reading import read_problem
from handful.runtime.resources import Resources
from handful.similarities.catalogue import MEASURES, Exponential, Similarity
from handful.similarities.space import ExactSpace
from handful.similarities.within import check_distance, just_under

_NORMS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}  # inside each exponential
_MANY = 1 / 30  # with more of the rows picked, listing all near pairs at once is the quicker


class MinDistance(Constraint):
    """No two picks are nearer to each other than a distance, and no pick is to a given row.

    Args:
        X: The rows, or a square matrix of distances.
        distance: The least distance allowed. Under "cosine" it is 1 - cos.
        similarity: A distance, or "cosine".
        given: Rows already owned, as row numbers or as a 2-D array of outside vectors.
    """

    def __init__(
        self, X: Any, distance: float, *, similarity: Similarity = "euclidean", given: Any = None
    ) -> None:
        self._bind(read_problem(X, similarity, given=given), distance)

    @classmethod
    def of(cls, problem: Problem | None, distance: float) -> Self:
        """The constraint on an objective's own rows."""
        if problem is None:
            raise ValueError(
                "This objective has no rows to measure. In place of min_distance, add "
                "MinDistance(X, distance) to the constraints."
            )
        constraint = cls.__new__(cls)
        constraint._bind(problem, distance)
        return constraint

    def _bind(self, problem: Problem, distance: float) -> None:
        measure, sides, n = problem.plain().measure, problem.sides, problem.n
        if isinstance(measure.similarity, Exponential) and measure.similarity.p in _NORMS:
            measure = MEASURES[_NORMS[measure.similarity.p]]
        check_distance(measure, "min_distance")
        if measure.is_precomputed and not problem.covers_own_rows:
            raise ValueError(
                f"min_distance needs a square matrix, and X has shape {problem.shape}."
            )
        nearer = just_under(measure, checks.positive(distance, "min_distance"))
        among = Problem(
            Sides(measure, sides.X, None, sides.outside), np.ones(n), np.arange(n), problem.given
        )
        self.f, self.index = FacilityLocation.of(among.within(nearer)), problem.index

    def ready(self, picks: int | None, resources: Resources) -> tuple[Self, Resources]:
        """It takes what it needs, and a quarter of the rest."""
        least = self.f.least_memory()
        resources.memory.require(least)
        size = least + max(resources.memory.left() - 3 * least, 0) // 4
        own, rest = resources.reserve(resources.memory.left() - size), resources.reserve(size)
        own.device = rest.device = resources.device and resources.device.shared_by(2)
        other, state = copy.copy(self), self.f.start(BY_GAIN, own)
        start = replace(state.start, loss=state.outcome()[0])
        del state
        other.is_clear, other.engine = start.loss > 0, choice.start_engine(start, own)
        if picks is None or picks > _MANY * self.f.n:
            other.engine.store_live_pairs()
        return other, rest

    is_clear: Array  # of the given rows
    engine: Engine

    def too_near(self, row: int) -> Array:
        """The rows that picking this one rules out."""
        ((rows, losses),) = self.engine.exact_pairs(np.array([row]))
        space, rows = self.f.space, rows[losses == 0]
        if isinstance(space, ExactSpace) and not space.symmetric:  # the way back may be shorter
            return np.append(
                rows, np.flatnonzero(space.block(slice(0, self.f.n), slice(row, row + 1)) == 0)
            )
        return rows

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def expected_picks(self, allowance: Allowance) -> None:
        return None

    def start(self, allowed: Array) -> Rule:
        if len(allowed) != self.f.n:
            raise ValueError(
                f"MinDistance has {self.f.n:,} rows, and the objective {len(allowed):,}."
            )
        allowed &= self.is_clear
        return _Apart(self, len(allowed))


class _Apart(Rule):
    def __init__(self, constraint: MinDistance, left: int) -> None:
        self.constraint, self.left = constraint, left
        self.is_clear = constraint.is_clear.copy()

    def take(self, row: int, allowed: Array) -> None:
        near = self.constraint.too_near(row)
        allowed[near] = self.is_clear[near] = False

    def admits(self, row: int) -> bool:
        return bool(self.is_clear[row])  # another rule may have let it back in
