"""How `scores=` and `query=` steer the greedy.

A row's rank is its gain in coverage times its *preference*, which falls exponentially down the order of
the scores. A copy of a pick gains nothing, so no score brings it back. A near-copy gains a little, which
a steep preference could outweigh, so it is given the worst row's. Nothing depends on k.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from handful.constraints.base import Allowance, Constraint, Size
from handful.constraints.knapsack import Knapsack
from handful.constraints.partition import Partition
from handful.constraints.quotas import as_quotas
from handful.engines.copies import find_copies
from handful.engines.queue import Ranking
from handful.inputs.arrays import Array, is_sparse, scattered
from handful.inputs.data import Data
from handful.objectives.base import Objective, State
from handful.objectives.covering import Covering
from handful.objectives.facility_location import FacilityLocation
from handful.problem.options import DEFAULT_OPTIONS, Options
from handful.problem.problem import Problem
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.similarities.measure import Measure
from handful.solvers.budget import best_greedy
from handful.solvers.greedy import greedy

# At weight 0.5, the best row is preferred to the worst by a factor of e⁶. Chosen on banking77's
# embeddings with random and with query scores, where it kept most of what each extreme gains.
_STEEPNESS, _STEEPEST = 6.0, 500.0
_TIE_BREAK = 1e-300  # orders rows that gain nothing by their scores, and is lost beside any gain
# A near-copy is nearer to a pick than this share of the way from a typical row to its tenth neighbour.
# On sentence embeddings, that is a cosine of about 0.9.
_NEAR, _NEIGHBOUR, _PROBES = 0.6, 10, (3, 15)
_FIRST_TARGETS = 1024


def with_query_scores(problem: Problem, query: Data) -> Problem:
    """The problem in which each row's score is its nearness to the query. Only their order counts."""
    to_query = partial(_separations, problem.measure, query.load())
    separations = np.concatenate(problem.sides.X.each_block(to_query, problem.eligible()))
    return replace(problem, scores=-separations, best_comes_first=True)


def _separations(measure: Measure, query: Any, block: Any, _: Array) -> Array:
    return measure.separations_to(block, query)


def with_ranking(problem: Problem, constraints: Sequence[Constraint], options: Options) -> Problem:
    """The problem with its scores as a ranking, and as each row's place from 0 (worst) to 1."""
    scores, weight = problem.scores, options.score_weight
    usable = np.empty(0) if scores is None or weight == 0 else np.sort(scores[problem.eligible()])
    if scores is None or not len(usable) or usable[0] == usable[-1]:
        return replace(problem, scores=None)
    places = (usable.searchsorted(scores) + usable.searchsorted(scores, "right")) / (
        2 * len(usable)
    )
    if weight == 1:
        return replace(problem, scores=places, ranking=Ranking(0.0, 1 + places, np.ones(problem.n)))
    cost = np.exp(_steepness(options) * (1 - places))
    if knapsacks := [limit.shares() for limit in constraints if isinstance(limit, Knapsack)]:
        cost *= (
            np.sum(knapsacks, axis=0) ** (1 - weight) ** 2
        )  # so that cheapness does not buy out quality
    return replace(
        problem, scores=places, ranking=Ranking(1.0, _TIE_BREAK * (1 + places) * cost, cost)
    )


def _steepness(options: Options) -> float:
    return min(_STEEPNESS * options.score_weight / (1 - options.score_weight), _STEEPEST)


def scored_greedy(
    f: FacilityLocation, constraints: Sequence[Constraint], options: Options, resources: Resources
) -> Selection:
    """The greedy under the problem's ranking, if it has scores. Its gains are those of coverage alone."""
    problem, ranking = f.problem, f.problem.ranking
    if problem.scores is None:
        return best_greedy(f, constraints, options, resources)
    if not ranking.factor:
        return greedy(f, constraints, options, resources, ranking)
    opening = (
        query_opening(problem.scores, f.eligible(), constraints)
        if problem.best_comes_first and not problem.has_given
        else []
    )
    if not opening and f.opens_uncovered:
        # A first gain has no meaning of its own, so it is taken over a random row's, on a sample.
        sample = np.flatnonzero(problem.weight)
        sample = np.sort(sample[scattered(min(_FIRST_TARGETS, len(sample)), len(sample) or 1)])
        part = (
            f.of(problem.part(None, sample))
            if len(problem.weight) > _FIRST_TARGETS and len(sample)
            else f
        )
        opening = list(
            greedy(
                part.from_baseline(), [*constraints, Size(1)], DEFAULT_OPTIONS, resources, ranking
            )
        )
    return greedy(_Demoting(f), constraints, options, resources, ranking, opening)


def query_opening(scores: Array, eligible: Array, constraints: Sequence[Constraint]) -> list[int]:
    """The most relevant row that the constraints allow, if there is one."""
    allowance = Allowance(eligible, constraints)
    next(allowance.rounds())
    row = int(np.where(allowance.allowed, scores, -1).argmax())
    return [row] if allowance.allowed[row] else []


def same_scores(
    problem: Problem, constraints: Sequence[Constraint], picks: Array, options: Options
) -> Partition:
    """What keeps a refined set's scores: as many picks from each group and each narrow band of places.

    A query's first pick is a band of its own, so it stays. Outscored copies are in one that has no pick.
    """
    assert problem.scores is not None
    bands = np.floor((1 - problem.scores) * 2 * _steepness(options)).astype(np.int64)
    groups = as_quotas(constraints, problem.eligible()).group
    bands[np.setdiff1d(_outscored_copies(problem, groups), picks)] = -1
    if problem.best_comes_first:
        bands[picks[0]] = -2
    codes = np.unique(bands * (groups.max() + 1) + groups, return_inverse=True)[1]
    return Partition(
        codes, dict(enumerate(np.bincount(codes[picks], minlength=codes.max() + 1).tolist()))
    )


def _outscored_copies(problem: Problem, groups: Array) -> Array:
    """The rows that have an exact copy in their group, which may be picked and has a better score."""
    assert problem.scores is not None
    X, rows = problem.sides.X.load(), np.flatnonzero(problem.eligible())
    if is_sparse(X):  # only copies have the same sums, and SciPy adds each row up in its own order
        X = X @ np.random.default_rng(0).random((X.shape[1], 2))
    rows = rows[np.argsort(-problem.scores[rows], kind="stable")]
    return np.setdiff1d(rows, find_copies(X, rows, groups.astype(np.int64)).first)


class _Demoting(Objective, State):
    """Facility location, in which a row that comes to the top is first checked for being a near-copy."""

    def __init__(self, f: FacilityLocation) -> None:
        self.f, self.n, self.problem = f, f.n, f.problem

    def eligible(self) -> Array:
        return self.f.eligible()

    def start(self, ranking: Ranking, resources: Resources) -> State:
        self.ranking = ranking._replace(score=ranking.score.copy(), cost=ranking.cost.copy())
        self.state: Covering = self.f.start(self.ranking, resources)
        self.worst = float(ranking.cost.max())
        self.is_checked = self.problem.covers_own_rows and not self.f.space.scale.is_binary
        return self

    @cached_property
    def near(self) -> float:
        """How much over its loss to itself a near-copy's loss to a pick is, at most."""
        space, everyone, gaps = self.f.space, np.arange(self.n), []
        for row in scattered(1 + min(max(self.n // 100, _PROBES[0]), _PROBES[1]), self.n)[
            1:
        ].tolist():
            losses = space.losses(row, everyone)
            place = min(_NEIGHBOUR, self.n // 4)
            gaps.append(np.partition(losses, place)[place] - losses[row])
        is_linear = space.scale.is_distance and self.problem.measure.similarity != "sqeuclidean"
        return sorted(gaps)[len(gaps) // 2] * _NEAR ** (1 if is_linear else 2)

    def _is_near_copy(self, row: int) -> bool:
        space = self.f.space
        own = space.losses(row, np.array([row]))[0] if space.own_loss is None else space.own_loss
        return bool(self.state.engine.loss_of(row) - own <= self.near)

    def best(self, allowance: Allowance, step: int) -> int:
        score, cost = self.ranking.score, self.ranking.cost
        if (
            not step
            and self.problem.best_comes_first
            and (row := self._most_relevant(allowance)) >= 0
        ):
            return row
        while (row := self.state.best(allowance, step)) >= 0:
            if not (self.is_checked and cost[row] < self.worst and self._is_near_copy(row)):
                break
            score[row], cost[row] = score[row] / cost[row] * self.worst, self.worst
            self.state.engine.reconsider()
        return row

    def _most_relevant(self, allowance: Allowance) -> int:
        """With given rows, the best-scored that is not nearly one of them."""
        assert self.problem.scores is not None
        rows = np.flatnonzero(allowance.allowed)
        rows = rows[np.argsort(-self.problem.scores[rows], kind="stable")].tolist()
        return next((row for row in rows if not (self.is_checked and self._is_near_copy(row))), -1)

    def restart_search(self) -> None:
        self.state.restart_search()

    def gains(self, rows: Array) -> Array:
        return self.state.gains(rows)

    def add(self, row: int) -> float:
        return self.state.add(row)

    def share_covered(self) -> float:
        return self.state.share_covered()

    def selection(self, indices: Array, gains: Array) -> Selection:
        return self.state.selection(indices, gains)
