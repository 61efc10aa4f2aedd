"""The rows worth picking, as nominated by the exact greedy in each cell."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from handful.constraints.base import Constraint, Size
from handful.constraints.knapsack import Knapsack
from handful.constraints.partition import Partition
from handful.constraints.quotas import GroupLimits, Quotas
from handful.engines.queue import Ranking, ranks
from handful.inputs.arrays import Array
from handful.objectives.facility_location import FacilityLocation
from handful.problem.options import DEFAULT_OPTIONS
from handful.problem.problem import Problem, Sides
from handful.runtime.resources import Resources
from handful.solvers.approximate.cells import Cell, divide
from handful.solvers.greedy import greedy
from handful.solvers.scoring import scored_greedy
from handful.solvers.workers import Workers

# Tuned on 100,000 sentence embeddings, with benchmarks/approximate.py.
_CELL = 4096  # rows; a cell may have twice as many


def shortlist(
    problem: Problem,
    constraints: Sequence[Constraint],
    k: int,
    size: int,
    workers: Workers,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """The `size` best nominees and what the constraints need besides, and a mask of the k best."""
    if everyone := size >= len(problem.candidates):  # only the k best are left to find
        size, constraints = min(size, 2 * k), []
    poll = _Poll(problem, workers, rng)
    needed = poll.ask(size, k, poll.runs_for(constraints, size, k))
    best = poll.best_first()[:size]
    if problem.scores is not None:
        needed.append(problem.candidates[[problem.scores[problem.candidates].argmax()]])
    listed = problem.candidates if everyone else np.unique(np.concatenate([best, *needed]))
    return listed, np.isin(listed, best[:k])


def _nominate(
    resources: Resources, part: Problem, runs: list[Constraint]
) -> list[tuple[Array, Array]]:
    """The picks under each constraint, and their ranks."""
    f, results = FacilityLocation.of(part), []
    for constraint in runs:
        if isinstance(constraint, Knapsack) and part.scores is None:
            per_cost = Ranking(1.0, np.zeros(f.n), constraint.shares())
            picks = greedy(f.from_baseline(), [constraint], DEFAULT_OPTIONS, resources, per_cost)
        else:
            picks = scored_greedy(f, [constraint], DEFAULT_OPTIONS, resources)
        results.append((picks.indices, ranks(part.ranking, picks.indices, picks.gains)))
    return results


class _Poll:
    """The cells, and what each has nominated."""

    def __init__(self, problem: Problem, workers: Workers, rng: np.random.Generator) -> None:
        self.problem, self.workers, self.rng = problem, workers, rng
        self.allowed, self.side = problem.eligible(), min(_CELL, workers.block // 2)
        sides = problem.sides
        self.cells = divide(sides.X, sides.V, self.allowed, self.side, sides.measure, workers, rng)
        self.sizes = np.array([np.count_nonzero(self.allowed[cell.rows]) for cell in self.cells])
        self.weights = np.array([problem.weight[cell.targets].sum() for cell in self.cells])
        self.shares = np.maximum(
            self.sizes / self.sizes.sum(), self.weights / (self.weights.sum() or 1)
        )
        self.nominees: list[Any] = [None] * len(self.cells)  # (rows, their ranks) for each cell

    def runs_for(
        self, constraints: Sequence[Constraint], size: int, k: int
    ) -> list[list[Constraint]]:
        """For each cell, the runs that find the rows that a budget or a group's floor may call for."""
        runs: list[list[Constraint]] = []
        for constraint in constraints:
            if isinstance(constraint, Knapsack):
                runs.append(
                    [
                        constraint.part(cell.rows, share * size / k)
                        for cell, share in zip(self.cells, self.shares, strict=True)
                    ]
                )
            elif isinstance(constraint, GroupLimits):
                runs.append(
                    _under_caps(constraint.quotas, self.cells, self.allowed, size, k, self.rng)
                )
        return [[each[i] for each in runs] for i in range(len(self.cells))]

    def _part(self, cell: Cell) -> Problem:
        """A cell's problem, with a sample of its targets if they are many."""
        targets, scale = cell.targets, 1.0
        if len(targets) > 2 * self.side:
            targets = np.sort(self.rng.choice(targets, 2 * self.side, replace=False))
            scale = len(cell.targets) / len(targets)
        elif not len(targets):
            targets, scale = np.zeros(1, int), 0.0
        part = self.problem.part(cell.rows, targets)
        return replace(part, weight=part.weight * scale)

    def ask(self, size: int, k: int, extra: list[list[Constraint]]) -> list[Array]:
        """Get each cell's nominees, and return the picks of its extra runs.

        A cell's quota is in step with its rows or its weight. It is asked again, for four times as
        many, if its last nominee is well inside the list.
        """
        quotas = np.minimum(np.ceil(1.2 * size * self.shares).astype(int) + 2, self.sizes)
        needed, waiting = [], np.argsort(-self.sizes, kind="stable").tolist()
        while waiting:
            parts = {i: self._part(self.cells[i]) for i in waiting}
            tasks = [(part, [Size(int(quotas[i])), *extra[i]]) for i, part in parts.items()]
            results = self.workers.run("shortlisting", _nominate, tasks)
            for i, ((picks, own), *more) in zip(waiting, results, strict=True):
                self.nominees[i], extra[i] = (self.cells[i].rows[picks], own), []
                needed += [self.cells[i].rows[picks] for picks, _ in more]
            well_inside = np.sort(np.concatenate([own for _, own in self.nominees]))[
                -max(size // 2, k)
            ]
            waiting = [i for i, (_, own) in enumerate(self.nominees) if own[-1] > well_inside]
            waiting = [i for i in waiting if quotas[i] < self.sizes[i]]
            quotas[waiting] = np.minimum(4 * quotas[waiting], self.sizes[waiting])
        return needed

    def best_first(self) -> Array:
        """All nominees. A cell's first had no rival, so the firsts are ranked against each other."""
        rows, found = map(np.concatenate, zip(*self.nominees, strict=True))
        firsts = np.cumsum([0, *(len(own) for own, _ in self.nominees[:-1])])
        sides = Sides(self.problem.measure, self.problem.sides.X[rows[firsts]])
        rivals = Problem(
            sides, self.weights, np.arange(len(firsts)), firsts[:0], constant=self.problem.constant
        )
        if self.problem.scores is not None:
            rivals = replace(
                rivals,
                scores=self.problem.scores[rows[firsts]],
                ranking=self.problem.ranking.among(rows[firsts]),
            )
        run = Size(len(firsts))
        [[(picks, gains)]] = self.workers.run("shortlisting", _nominate, [(rivals, [run])])
        found[firsts[picks]] = np.minimum(found[firsts[picks]], gains)
        return rows[np.argsort(-found, kind="stable")]


def _under_caps(
    quotas: Quotas,
    cells: list[Cell],
    allowed: Array,
    size: int,
    k: int,
    rng: np.random.Generator,
) -> list[Constraint]:
    """For each cell, a run with caps that share out each group's nominees by systematic sampling."""
    limits, codes, surplus = quotas.caps, quotas.group, size / k
    wanted = np.maximum(limits * min(surplus, size / limits.sum()), surplus * quotas.floors)
    sizes = np.maximum(np.bincount(codes[allowed], minlength=len(limits)), 1)
    # With more groups than places on the list, only some groups can have a nominee of their own.
    wanted = np.where(wanted < 1, np.diff(np.ceil(np.cumsum(wanted)), prepend=0), np.ceil(wanted))
    wanted, passed = np.minimum(wanted, sizes).astype(np.int64), rng.integers(sizes)
    runs: list[Constraint] = []
    for cell in cells:
        groups, own = np.unique(codes[cell.rows], return_inverse=True)
        before = passed[groups] // sizes[groups]
        passed[groups] += wanted[groups] * np.bincount(
            own[allowed[cell.rows]], minlength=len(groups)
        )
        caps = dict(enumerate((passed[groups] // sizes[groups] - before).tolist()))
        runs.append(Partition(own, caps))
    return runs
