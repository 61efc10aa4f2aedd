"""f(A) = min_{a≠b∈A} d(a, b), by farthest-first traversal (Gonzalez, 1985). It is not submodular."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from handful.constraints.base import Allowance
from handful.engines import buckets
from handful.engines.queue import BY_GAIN, Ranking
from handful.inputs import checks
from handful.inputs.arrays import Array, shuffled
from handful.inputs.labels import check_rows
from handful.objectives.base import Objective, State
from handful.objectives.facility_location import FacilityLocation
from handful.objectives.pooled import Pooled
from handful.problem.options import Options
from handful.problem.problem import Problem
from handful.problem.reading import check_no_gaps, check_square, read_problem
from handful.runtime.memory import LAZY_SEARCH
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.similarities.catalogue import Similarity
from handful.similarities.dense import Dense

FARTHEST_PAIR = "farthest-pair"


class Dispersion(Objective):
    """f(A) = the least distance from a pick to another pick or a given row, and 0 if there is none.

    Each pick is the row that is farthest from the picks before it and from the given rows. The
    result's `spacing` has those distances, and `distances.max()` is the covering radius.

    Args:
        X: The rows, or a square precomputed matrix.
        similarity: As in `select`. Where it is not a distance, the distance is 1 - s.
        given: Rows already owned, as row numbers or as a 2-D array of outside vectors.
        candidates: The only rows that may be picked, as row numbers or a mask.
        start: The first pick's row number, or "farthest-pair" to start with the two candidates that
            are farthest apart, as Kennard and Stone (1969) do. That compares all pairs. By default
            the first pick is the farthest from the given rows, or else the lowest allowed row.
    """

    submodular = False

    def __init__(
        self,
        X: Any,
        *,
        similarity: Similarity = "euclidean",
        given: Any = None,
        candidates: Any = None,
        start: int | str | None = None,
    ) -> None:
        problem = read_problem(X, similarity, given=given, candidates=candidates)
        check_square(X, problem, "Dispersion")
        check_no_gaps(problem, "Dispersion")
        self._bind(problem, start)

    @classmethod
    def of(cls, problem: Problem) -> "Dispersion":
        """The objective of a problem's rows."""
        f = cls.__new__(cls)
        f._bind(problem, None)
        return f

    def _bind(self, problem: Problem, start: int | str | None) -> None:
        self.problem = problem
        self.covering = FacilityLocation.of(problem.without_constant())
        self.n, self.index, self.similarity = problem.n, problem.index, problem.measure.similarity
        self.first = self._checked_start(start)

    def _checked_start(self, start: int | str | None) -> int | str | None:
        if isinstance(start, str) and start != FARTHEST_PAIR:
            raise ValueError(f'start is {start!r}. Give a row number, or "{FARTHEST_PAIR}".')
        if start == FARTHEST_PAIR and self.problem.has_given:
            raise ValueError(
                "With given rows, the start is the row farthest from them, not a pair."
            )
        if start is None or isinstance(start, str):
            return start
        check_rows([start], "start", self.index)
        (row,) = checks.row_numbers([checks.whole(start, "start")], "start", self.n).tolist()
        if not self.eligible()[row]:
            raise ValueError(f"start is row {row}, which is given or is not a candidate.")
        return int(row)

    def eligible(self) -> Array:
        return self.problem.eligible()

    def check_device(self) -> None:
        self.problem.check_device()

    def rows(self) -> Problem:
        return self.problem

    def least_memory(self) -> int:
        return self.covering.least_memory() + LAZY_SEARCH.of(self.n, 0)

    def prepared(self, picks: int | None, options: Options) -> Objective:
        if options.stop_at_zero:
            raise ValueError(
                "stop_at_zero does not go with Dispersion, whose value can only fall as rows are added. "
                "Give the number of picks, or min_distance."
            )
        return self

    def opening(self, allowed: Array, resources: Resources) -> list[int]:
        if isinstance(self.first, int) and not allowed[self.first]:
            raise ValueError(f"start is row {self.first}, which the constraint does not allow.")
        if self.first == FARTHEST_PAIR and allowed.any():
            return [_end_of_farthest_pair(self.problem, np.flatnonzero(allowed), resources)]
        return [self.first] if isinstance(self.first, int) else []

    def evaluate_within(self, indices: Array, resources: Resources) -> Selection:
        self.covering.check_candidates(indices)
        return super().evaluate_within(indices, resources)

    def start(self, ranking: Ranking, resources: Resources) -> State:
        space, resources = self.covering.space, resources.reserve(LAZY_SEARCH.of(self.n, 0))
        has_few_columns = isinstance(space, Dense) and space.dimensions <= buckets.MOST_COLUMNS
        if has_few_columns and space.scale.is_distance and not len(ranking.score):
            return _InBuckets(self.problem, resources)
        return _InPool(ranking, self.covering, resources)


def _end_of_farthest_pair(problem: Problem, rows: Array, resources: Resources) -> int:
    """The lowest of these rows that has the largest distance to another, found by halving them."""
    distance = problem.measure.without_underflow() or problem.measure
    part = problem.under(distance).part(rows, rows)

    def farthest(first: int, end: int) -> float:
        f = FacilityLocation.of(replace(part, candidates=np.arange(first, end)).without_constant())
        return f.start(BY_GAIN, resources).engine.farthest()

    first, end, most = 0, len(rows), farthest(0, len(rows))
    while end - first > 1:
        middle = (first + end) // 2
        is_in_first_half = farthest(first, middle) >= most - 1e-10 * abs(most)
        first, end = (first, middle) if is_in_first_half else (middle, end)
    return int(rows[first])


class _Spacing:
    """Each pick's distance to the nearest before it, and the value that those give."""

    def __init__(self) -> None:
        self.distances: list[float] = []
        self.least = math.inf

    def gains(self, distances: Array) -> Array:
        if self.least < math.inf:
            return np.minimum(distances - self.least, 0)
        return np.where(distances < np.inf, distances, 0)

    def add(self, distances: Array) -> Array:
        """Count picks at these distances, and return their gains."""
        least = np.minimum.accumulate(np.append(self.least, distances))
        self.distances += distances.tolist()
        self.least = least.item(-1)
        return np.diff(np.where(least < np.inf, least, 0))

    def selection(self, indices: Array, gains: Array, labels: Array, distances: Array) -> Selection:
        weights = np.bincount(labels + 1, minlength=len(indices) + 1)[1:]
        value, cost = self.least if self.least < math.inf else 0.0, float(distances.sum())
        picks = Selection(indices, gains, value, labels, weights, None, distances, cost)
        return replace(picks, spacing=np.array(self.distances))


class _InPool(Pooled):
    """A row's value is its distance to the picks, which facility location's engine keeps."""

    def __init__(self, ranking: Ranking, f: FacilityLocation, resources: Resources) -> None:
        self.covering, self.space, self.spacing = f.start(BY_GAIN, resources), f.space, _Spacing()
        self.offset = 0.0 if f.space.scale.is_distance else 1 - (f.space.scale.constant or 0)
        super().__init__(
            ranking, self._distances() if f.problem.has_given else np.full(f.n, np.inf)
        )

    def _distances(self) -> Array:
        return self.covering.engine.outcome()[0] + self.offset

    def gains_of(self, values: Array) -> Array:
        return self.spacing.gains(values)

    def merits_of(self, values: Array) -> Array:
        is_plain = not len(self.ranking.score) and values[0] < np.inf
        return values if is_plain else self.gains_of(values)

    def open_pool(self, rows: Array, outside: float) -> None:
        """Gains rise as the value falls, and from 0 at the first pick. Then no pool can last."""
        may_rise = len(self.ranking.score) or self.values[0] == np.inf
        super().open_pool(rows, np.inf if may_rise else outside)

    def lower_pool(self, place: int) -> float:
        gain = self.spacing.add(self.pool_values[place : place + 1]).item()
        distances = self.space.losses(self.pool.item(place), self.pool) + self.offset
        np.minimum(self.pool_values, distances, out=self.pool_values)
        return gain

    def lower_all(self, picks: Array) -> None:
        self.covering.add_all(picks)
        self.values = self._distances()

    def selection(self, indices: Array, gains: Array) -> Selection:
        distances, labels = self.catch_up(), self.covering.selection(indices, gains).labels
        assert labels is not None
        return self.spacing.selection(indices, gains, labels, distances)


class _InBuckets(State):
    """For few columns."""

    def __init__(self, problem: Problem, resources: Resources) -> None:
        super().__init__(BY_GAIN)
        space, outside = problem.sides.space, problem.sides.outside
        assert isinstance(space, Dense)
        self.buckets, self.spacing = buckets.Buckets(space, resources), _Spacing()
        given = np.vstack([space.A[problem.given], *([] if outside is None else [outside.load()])])
        for point in given[shuffled(np.arange(len(given)))]:
            self.buckets.add(point)
        self.given, self.found, self.scale = len(given), (-1, 0.0), space.scale

    def best(self, allowance: Allowance, step: int) -> int:
        if not self.buckets.added:
            return int(allowance.allowed.argmax()) if allowance.allowed.any() else -1
        self.found = self.buckets.farthest(allowance.allowed)
        return self.found[0]

    def restart_search(self) -> None:
        self.buckets.allow_all()

    def gains(self, rows: Array) -> Array:
        return self.spacing.gains(self.buckets.distances(rows))

    def add(self, row: int) -> float:
        is_known = row == self.found[0]
        distance = np.array(self.found[1:]) if is_known else self.buckets.distances(np.array([row]))
        self.buckets.add(self.buckets.X[row])
        return self.spacing.add(distance).item()

    def add_best(self, allowed: Array, most: int) -> tuple[list[int], list[float]]:
        rows, distances = self.buckets.add_farthest(allowed, most if self.buckets.added else 0)
        return rows.tolist(), self.spacing.add(distances).tolist()

    def selection(self, indices: Array, gains: Array) -> Selection:
        distances, owner = self.buckets.outcome()
        labels = np.maximum(owner - self.given, -1) if self.given else owner
        labels[self.scale.shares_nothing(distances)] = -1
        return self.spacing.selection(indices, gains, labels, distances)
