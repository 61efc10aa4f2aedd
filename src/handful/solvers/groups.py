"""Selection in which a row is covered only by picks of its own group.

The groups do not affect each other's gains, so each runs alone, as far as it could be allowed to.
The one greedy loop then interleaves their picks under the limits that they share.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from handful.constraints.base import Allowance, Constraint, Size
from handful.constraints.partition import Partition
from handful.engines.queue import Ranking, ranks
from handful.inputs.arrays import Array, split_by
from handful.objectives.base import Objective, State
from handful.objectives.facility_location import FacilityLocation
from handful.problem.options import DEFAULT_OPTIONS, Options
from handful.problem.problem import Problem
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.solvers.evaluation import evaluate, joined
from handful.solvers.greedy import COVERED, NO_GAIN, greedy
from handful.solvers.single import exact_memory, least_memory, refined, solve_single
from handful.solvers.workers import Workers, block_workers


def solve_within_groups(
    problem: Problem, constraints: Sequence[Constraint], options: Options, resources: Resources
) -> Selection:
    """Each group's own greedy picks, at least one of them, best gains first."""
    (partition,) = constraints
    assert isinstance(partition, Partition)
    _check_groups(problem, partition)
    limits = partition.settled(problem.eligible(), at_least_one=True)
    members, caps = split_by(partition.codes, len(partition.labels)), limits.quotas.caps.tolist()
    scheduler = _Scheduler(problem, members, caps, options, resources)

    def interleaved() -> Selection:
        sequences = [
            (rows[own.indices], own.gains) for rows, own in zip(members, results, strict=True)
        ]
        return greedy(_Replay(problem, sequences), [limits], DEFAULT_OPTIONS, resources)

    results = scheduler.run(_pick, dict(enumerate(limits.required.tolist())))
    picks = interleaved()
    early = {result.stop_reason for result in results} & {COVERED, NO_GAIN}
    reason = min(early) if early and len(picks) != partition.k else picks.stop_reason
    taken = np.bincount(partition.codes[picks.indices], minlength=len(members))
    kept = {
        g: (own, taken[g]) for g, own in enumerate(results) if options.refine or taken[g] < len(own)
    }
    if kept:
        for group, result in zip(kept, scheduler.run(_settle, kept), strict=True):
            results[group] = result
        picks = interleaved()
    picks = replace(picks, stop_reason=reason, exact=options.optimizer == "lazy")
    picks = _with_groups_results(picks, members, results)
    if results[0].covered is None or picks.similarities is None:
        return picks
    return replace(picks, covered=float(np.average(picks.similarities > 0, weights=problem.weight)))


def evaluate_within_groups(
    problem: Problem, codes: Array, indices: Array, resources: Resources
) -> Selection:
    """The coverage that these rows give to their own groups. A distance's first gains lack their constant."""
    members = split_by(codes, codes.max() + 1)
    turns = split_by(codes[indices], len(members))
    own = {g: members[g].searchsorted(indices[at]) for g, at in enumerate(turns)}
    scheduler = _Scheduler(problem, members, list(map(len, turns)), DEFAULT_OPTIONS, resources)
    results, gains = scheduler.run(_cover, own), np.empty(len(indices))
    gains[np.concatenate(turns)] = np.concatenate([result.gains for result in results])
    return _with_groups_results(Selection(indices, gains, 0.0), members, results)


def _cover(
    resources: Resources, part: Problem, cap: int, options: Options, rows: Array
) -> Selection:
    return evaluate(part.without_constant(), rows, resources)


def _check_groups(problem: Problem, partition: Partition) -> None:
    pickable, served = (
        np.bincount(partition.codes[rows], minlength=len(partition.labels)) > 0
        for rows in (problem.eligible(), problem.candidates)
    )
    if problem.sides.outside is None and not served.all():
        raise ValueError(
            f"The group {partition.labels[served.argmin()]!r} has no candidates, and under "
            "within_groups nothing else can cover it. Give it one, or drop its rows."
        )
    if partition.k is not None and partition.k < pickable.sum():
        raise ValueError(
            f"k is {partition.k}, and within_groups gives each of the {pickable.sum():,} groups a "
            f"pick. Raise k to at least {pickable.sum():,}."
        )
    if len(capped := np.flatnonzero(pickable & (partition.caps == 0))):
        raise ValueError(
            f"caps is 0 for the group {partition.labels[capped[0]]!r}, and within_groups gives "
            "every group a pick."
        )


def _pick(resources: Resources, part: Problem, cap: int, options: Options, floor: int) -> Selection:
    """A group's picks, up to its cap."""
    limit: Constraint = Size(cap)
    if options.coverage or options.stop_at_zero:
        limit = Partition(np.zeros(part.n, int), cap, floors=floor)
    return solve_single(part, [limit], replace(options, refine=False), resources)


def _settle(
    resources: Resources, part: Problem, cap: int, options: Options, kept: tuple[Selection, int]
) -> Selection:
    """A group's result for the picks that it keeps, which are refined if the options say so."""
    picks, count = kept
    if picks.distances is not None and picks.similarities is not None and len(picks):
        # A pick is at distance 0 from itself, which saves the pass that finds the constant.
        part = replace(part, constant=float(picks.similarities[picks[0]]))
    picks = evaluate(part, picks[:count], resources)
    return (
        refined(FacilityLocation.of(part), [], picks, options, resources)
        if options.refine
        else picks
    )


class _Scheduler:
    """A large group runs alone, on all the threads. The others are tasks, of one thread each."""

    def __init__(
        self,
        problem: Problem,
        members: list[Array],
        caps: list[int],
        options: Options,
        resources: Resources,
    ) -> None:
        self.problem, self.members, self.caps, self.options = problem, members, caps, options
        sizes = np.array([len(rows) for rows in members])
        if problem.in_blocks:
            resources.memory.require(least_memory(problem, max(caps), options))
            self.workers = block_workers(problem, resources)
            self.is_large, self.copies = sizes > self.workers.block, np.zeros_like(sizes)
        else:
            resources = resources.reserve(problem.sides.space.nbytes)
            self.is_large = sizes**2 > (sizes**2).sum() / resources.threads
            self.copies = np.array([problem.sides.copy_bytes(rows) for rows in members])
            f, distinct = FacilityLocation.of(problem), np.unique(sizes).tolist()
            needs = np.array([exact_memory(f, options, (size, size)) for size in distinct])
            needs = self.copies + needs[np.searchsorted(distinct, sizes)]
            resources.memory.require(int(needs.max()))
            shared = resources.fitting(0, int(needs.max(where=~self.is_large, initial=1)))
            copied = int(self.copies.max(where=~self.is_large, initial=0))
            own = int((needs - self.copies).max(where=~self.is_large, initial=0))
            self.workers = Workers(
                shared, max(shared.memory.left() // shared.threads - copied, own)
            )
        self.resources = resources

    def run(self, work: Callable[..., Selection], arguments: dict[int, Any]) -> list[Selection]:
        """work(resources, the group's problem, its cap, the options, its argument) for these groups."""
        results, tasks = {}, {}
        for group in sorted(arguments, key=lambda group: -len(self.members[group])):
            task = (self._part(group), self.caps[group], self.options, arguments[group])
            if self.is_large[group]:
                results[group] = work(self.resources.reserve(int(self.copies[group])), *task)
            else:
                tasks[group] = task
        found = self.workers.run("selecting in groups", work, list(tasks.values())) if tasks else []
        results.update(zip(tasks, found, strict=True))
        return [results[group] for group in arguments]

    def _part(self, group: int) -> Problem:
        part = self.problem.part(self.members[group], self.members[group])
        if not len(part.candidates):  # given rows from outside cover it, and its cap is 0
            part = replace(part, candidates=np.arange(part.n))
        return part if self.is_large[group] else replace(part, in_blocks=False, constant=None)


def _with_groups_results(
    picks: Selection, members: list[Array], results: list[Selection]
) -> Selection:
    position = np.full(sum(map(len, members)), -1)
    position[picks.indices] = np.arange(len(picks))
    positions = [position[rows[own.indices]] for rows, own in zip(members, results, strict=True)]
    relabelled = [
        replace(own, labels=np.append(places, -1)[own.labels])
        for own, places in zip(results, positions, strict=True)
    ]
    weights = np.concatenate([own.weights for own in results])[
        np.argsort(np.concatenate(positions))
    ]
    return joined(relabelled, replace(picks, weights=weights), np.argsort(np.concatenate(members)))


class _Replay(Objective, State):
    """Sequences of picks whose gains are known. Only the next of each sequence is on offer."""

    def __init__(self, problem: Problem, sequences: list[tuple[Array, Array]]) -> None:
        self.n, self.gain = (n := problem.n), np.zeros(problem.n)
        picks, gains = map(np.concatenate, zip(*sequences, strict=True))
        self.gain[picks], place = gains, np.zeros(n, np.int64)
        place[picks[np.lexsort((picks, -ranks(problem.ranking, picks, gains)))]] = np.arange(
            len(picks)
        )
        turns = np.concatenate([np.maximum.accumulate(place[rows]) for rows, _ in sequences])
        self.order = iter(picks[np.argsort(turns, kind="stable")].tolist())

    def start(self, ranking: Ranking, resources: Resources) -> State:
        return self

    def best(self, allowance: Allowance, step: int) -> int:
        return next((row for row in self.order if allowance.allowed[row]), -1)

    def gains(self, rows: Array) -> Array:
        return self.gain[rows]

    def add(self, row: int) -> float:
        return float(self.gain[row])
