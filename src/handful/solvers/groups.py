"""Selection in which a row is covered only by picks of its own group.

The groups do not affect each other's gains, so each runs alone, as far as it could be allowed to.
The one greedy loop then interleaves their picks under the limits that they share.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from handful.constraints.base import Allowance, Constraint, Size
from handful.constraints.partition import Partition
from handful.engines import choice
from handful.engines.queue import BY_GAIN, Ranking, ranks
from handful.inputs.arrays import Array, split_by
from handful.objectives.base import Objective, State
from handful.objectives.facility_location import FacilityLocation
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.similarities.space import Space
from handful.solvers.approximate.sharded import Job, Sharded
from handful.solvers.approximate.solving import solve_either
from handful.solvers.greedy import COVERED, NO_GAIN, Tactics, greedy
from handful.solvers.optimum import search
from handful.solvers.optimum.refining import refined
from handful.solvers.scoring import Scoring

Work = Callable[[Objective, Resources], Selection]
"""What to do with one group's objective."""


def select_within_groups(
    f: FacilityLocation | Sharded,
    partition: Partition,
    scoring: Scoring,
    tactics: Tactics,
    refine_until: float | None,
    resources: Resources,
) -> Selection:
    """Each group's own greedy picks, at least one of them, best gains first."""
    if not f.covers_own_rows:
        raise ValueError(
            "within_groups needs the covered rows' groups, so it does not go with targets or a "
            "matrix that is not square."
        )
    eligible = f.eligible()
    pickable = np.bincount(partition.codes[eligible], minlength=len(partition.labels)) > 0
    served = np.bincount(partition.codes[f.candidates], minlength=len(partition.labels)) > 0
    if f.outside is None and not served.all():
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
    settled = partition.settled(eligible, at_least_one=True)
    limits, members = settled.quotas.caps.tolist(), split_by(partition.codes, len(partition.labels))
    least_memory = choice.least_memory if refine_until is None else search.least_memory
    results: dict[int, Selection] = {}

    def run_all(works: dict[int, Work]) -> Selection:
        jobs = [
            (members[g], partial(_do, work, scoring.among(members[g]), limits[g]))
            for g, work in works.items()
        ]
        found = (
            f.in_parts(jobs, resources)
            if isinstance(f, Sharded)
            else _in_parts(f, jobs, least_memory, resources)
        )
        results.update(zip(works, found, strict=True))
        sequences = [(rows[results[g].indices], results[g].gains) for g, rows in enumerate(members)]
        return greedy(_Replay(f.n, sequences), [settled], resources)

    floors = settled.required.tolist()
    merged = run_all(
        {g: partial(_pick, limits[g], floors[g], tactics) for g in range(len(members))}
    )
    early = {result.stop_reason for result in results.values()} & {COVERED, NO_GAIN}
    reason = min(early) if early and len(merged) != partition.k else merged.stop_reason
    taken = np.bincount(partition.codes[merged.indices], minlength=len(members))
    if unsettled := [g for g in results if refine_until is not None or taken[g] < len(results[g])]:
        merged = run_all(
            {g: partial(_settle, results[g], taken[g], refine_until) for g in unsettled}
        )
    merged = replace(merged, stop_reason=reason, exact=tactics.optimizer == "lazy")
    return _join(merged, members, [results[group] for group in range(len(members))], f)


def _do(
    work: Work, scoring: Scoring, k: int, part: FacilityLocation | Sharded, own: Resources
) -> Selection:
    part.candidates = part.candidates if len(part.candidates) else np.arange(part.n)
    return work(scoring.mixed(part, k, own), own)


def _pick(
    most: int, least: int, tactics: Tactics, objective: Objective, own: Resources
) -> Selection:
    limit: Constraint = Size(most)
    if tactics.coverage or tactics.stop_at_zero:
        limit = Partition(np.zeros(objective.n, int), most, floors=least)
    return solve_either(objective, [limit], own, tactics)


def _settle(
    picks: Selection, taken: int, refine_until: float | None, objective: Objective, own: Resources
) -> Selection:
    if taken < len(picks):
        picks = objective.evaluate_within(picks.indices[:taken], own)
    return picks if refine_until is None else refined(objective, [], picks, own, refine_until)


def _in_parts(
    f: FacilityLocation,
    jobs: Sequence[Job],
    least_memory: Callable[[Space, int, int], int],
    resources: Resources,
) -> list[Selection]:
    """Each job's result. One that is much of the work gets every thread, and the others one each."""
    results: dict[int, Selection] = {}
    done: list[int] = []

    def reserve(job: int, at_once: int) -> int:
        return 100 * f.n + at_once * f.space.part_bytes(len(jobs[job][0]))

    def least(job: int, at_once: int) -> int:
        part = f.part(jobs[job][0], jobs[job][0])
        each = least_memory(part.space, len(part.candidates), resources.threads // at_once)
        return reserve(job, at_once) + at_once * each

    def run(job: int, at_once: int) -> None:
        rows, work = jobs[job]
        with resources.share(at_once, reserve(job, at_once)) as own:
            results[job] = work(f.part(rows, rows), own)
        done.append(len(rows))
        resources.report("selecting in groups", sum(done), f.n)

    pairs = [len(rows) ** 2 for rows, _ in jobs]
    fair = sum(pairs) / resources.threads
    largest_first = sorted(range(len(jobs)), key=lambda job: -pairs[job])
    alone = [(job, 1) for job in largest_first if pairs[job] > fair]
    together = [(job, resources.threads) for job in largest_first[len(alone) :]]
    if resources.memory is not None:
        resources.require(max(least(*turn) for turn in alone[:1] + together[:1]))
    for turn in alone:
        run(*turn)
    resources.run(run, together)
    return [results[job] for job in range(len(jobs))]


def _join(
    merged: Selection, members: list[Array], results: list[Selection], f: FacilityLocation | Sharded
) -> Selection:
    position = np.full(f.n, -1)
    position[merged.indices] = np.arange(len(merged))
    labels = np.empty(f.n, np.int64)
    weights = np.zeros(len(merged), float if f.weighted else np.int64)
    for rows, result in zip(members, results, strict=True):
        positions = position[rows[result.indices]]
        labels[rows], weights[positions] = np.append(positions, -1)[result.labels], result.weights
    in_order = np.argsort(np.concatenate(members))

    def joined(name: str) -> Array:
        return np.concatenate([getattr(result, name) for result in results])[in_order]

    value = math.fsum(result.value for result in results)
    merged = replace(
        merged, value=value, labels=labels, weights=weights, similarities=joined("similarities")
    )
    if results[0].distances is None:
        return merged
    return replace(
        merged,
        distances=joined("distances"),
        cost=math.fsum(result.cost or 0 for result in results),
    )


class _Replay(Objective, State):
    """Sequences of picks whose gains are known. Only the next of each sequence is on offer."""

    def __init__(self, n: int, sequences: list[tuple[Array, Array]]) -> None:
        self.n, self.gain = n, np.zeros(n)
        picks, gains = map(np.concatenate, zip(*sequences, strict=True))
        self.gain[picks], place = gains, np.zeros(n, np.int64)
        place[picks[np.lexsort((picks, -ranks(BY_GAIN, picks, gains)))]] = np.arange(len(picks))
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
