"""The rows worth picking, as nominated by the exact greedy in each cell."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from handful.constraints.base import Constraint, Size
from handful.constraints.knapsack import Knapsack
from handful.constraints.partition import Partition
from handful.constraints.quotas import GroupLimits, Quotas
from handful.engines.queue import Ranking
from handful.inputs.arrays import Array
from handful.runtime.resources import Resources
from handful.similarities.catalogue import Similarity
from handful.solvers.approximate.cells import Cell, divide
from handful.solvers.approximate.sharded import Sharded, block_objective
from handful.solvers.approximate.workers import Task, Workers
from handful.solvers.greedy import greedy

_CELL = 4096  # rows; a cell may have twice as many

_Run = tuple[Constraint, Ranking]


class _Poll(NamedTuple):
    """One cell's problem."""

    similarity: Similarity
    top: float
    weight: Array
    covered: Array | None
    allowed: Array
    runs: list[_Run]


def _nominate(
    resources: Resources, rows: Any, targets: Any, poll: _Poll
) -> list[tuple[Array, Array]]:
    """The picks of each run, and their gains with their scores."""
    options = {"baseline": poll.covered, "candidates": poll.allowed}
    f = block_objective(rows, targets, poll.weight, poll.similarity, poll.top, **options)
    results = []
    for constraint, ranking in poll.runs:
        objective = f.from_baseline() if isinstance(constraint, Knapsack) else f
        picks = greedy(objective, [constraint], resources, ranking=ranking)
        results.append((picks.indices, ranking.factor * picks.gains + ranking.score[picks.indices]))
    return results


def shortlist(
    f: Sharded,
    ranking: Ranking,
    constraints: Sequence[Constraint],
    allowed: Array,
    k: int,
    size: int,
    workers: Workers,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """The `size` best nominees and what the constraints need besides, and a mask of the k best.

    A cell starts with a quota in step with its rows or its weight, and is asked again if its last
    nominee is well inside the list.
    """
    if everyone := size >= np.count_nonzero(allowed):  # only the k best are left to find
        size, constraints = min(size, 2 * k), []
    top, covered, side = f.survey(workers), f.covered(workers), min(_CELL, workers.block // 2)
    cells = divide(
        f.X, None if f.covers_own_rows else f.V, allowed, side, f.similarity, workers, rng
    )
    sizes = np.array([np.count_nonzero(allowed[cell.rows]) for cell in cells])
    weights = np.array([f.weight[cell.targets].sum() for cell in cells])
    shares = np.maximum(sizes / sizes.sum(), weights / (weights.sum() or 1))
    quotas = np.minimum(np.ceil(1.2 * size * shares).astype(int) + 2, sizes)
    extra: list[list[_Run]] = [[] for _ in cells]
    for constraint in constraints:
        runs: list[_Run] = []
        if isinstance(constraint, Knapsack):
            runs = _under_a_budget(constraint, ranking, cells, shares * size / k)
        elif isinstance(constraint, GroupLimits):
            runs = _under_caps(constraint.quotas, ranking, cells, allowed, size, k, rng)
        for own, run in zip(extra, runs, strict=False):
            own.append(run)

    def task(cell: Cell, most: int, runs: list[_Run]) -> Task:
        targets, scale = cell.targets, 1.0
        if len(targets) > 2 * side:
            targets = np.sort(rng.choice(targets, 2 * side, replace=False))
            scale = len(cell.targets) / len(targets)
        elif not len(targets):
            targets, scale = np.zeros(1, int), 0.0
        runs = [(Size(most), _among(ranking, cell.rows)), *runs]
        baseline = None if covered is None else covered[targets]
        poll = _Poll(
            f.similarity, top, f.weight[targets] * scale, baseline, allowed[cell.rows], runs
        )
        return f.X[cell.rows], None if targets is cell.rows else f.V[targets], poll

    nominees: list[Any] = [None] * len(cells)
    needed, waiting = [], np.argsort(-sizes, kind="stable").tolist()
    while waiting:
        tasks = [task(cells[i], int(quotas[i]), extra[i]) for i in waiting]
        results = workers.run("shortlisting", _nominate, tasks)
        for i, ((picks, ranks), *more) in zip(waiting, results, strict=True):
            nominees[i], extra[i] = (cells[i].rows[picks], ranks), []
            needed += [cells[i].rows[picks] for picks, _ in more]
        rows, ranks = map(np.concatenate, zip(*nominees, strict=True))
        well_inside = np.sort(ranks)[-max(size // 2, k)]
        waiting = [i for i, (_, own) in enumerate(nominees) if own[-1] > well_inside]
        waiting = [i for i in waiting if quotas[i] < sizes[i]]
        quotas[waiting] = np.minimum(4 * quotas[waiting], sizes[waiting])

    # A cell's first nominee had no rival, so those are ranked against each other.
    firsts = np.cumsum([0, *(len(own) for own, _ in nominees[:-1])])
    run = (Size(len(firsts)), _among(ranking, rows[firsts]))
    poll = _Poll(f.similarity, top, weights, None, np.ones(len(firsts), bool), [run])
    [[(picks, rivalled)]] = workers.run(
        "shortlisting", _nominate, [(f.X[rows[firsts]], None, poll)]
    )
    ranks[firsts[picks]] = np.minimum(ranks[firsts[picks]], rivalled)
    best = rows[np.argsort(-ranks, kind="stable")[:size]]
    listed = np.flatnonzero(allowed) if everyone else np.unique(np.concatenate([best, *needed]))
    return listed, np.isin(listed, best[:k])


def _among(ranking: Ranking, rows: Array) -> Ranking:
    return Ranking(ranking.factor, ranking.score[rows], np.ones(len(rows)))


def _under_a_budget(
    knapsack: Knapsack, ranking: Ranking, cells: list[Cell], shares: Array
) -> list[_Run]:
    """For each cell, a run by gain per cost, with its share of the budget."""
    runs: list[_Run] = []
    for cell, share in zip(cells, shares, strict=True):
        own = knapsack.part(cell.rows, share)
        thrifty = _among(ranking, cell.rows)._replace(cost=own.shares())
        runs.append((own, thrifty))
    return runs


def _under_caps(
    quotas: Quotas,
    ranking: Ranking,
    cells: list[Cell],
    allowed: Array,
    size: int,
    k: int,
    rng: np.random.Generator,
) -> list[_Run]:
    """For each cell, a run with caps that share out each group's nominees by systematic sampling."""
    limits, codes, surplus = quotas.caps, quotas.group, size / k
    wanted = np.maximum(limits * min(surplus, size / limits.sum()), surplus * quotas.floors)
    sizes = np.maximum(np.bincount(codes[allowed], minlength=len(limits)), 1)
    # With more groups than places on the list, only some groups can have a nominee of their own.
    wanted = np.where(wanted < 1, np.diff(np.ceil(np.cumsum(wanted)), prepend=0), np.ceil(wanted))
    wanted, passed = np.minimum(wanted, sizes).astype(np.int64), rng.integers(sizes)
    runs: list[_Run] = []
    for cell in cells:
        groups, own = np.unique(codes[cell.rows], return_inverse=True)
        before = passed[groups] // sizes[groups]
        passed[groups] += wanted[groups] * np.bincount(
            own[allowed[cell.rows]], minlength=len(groups)
        )
        caps = dict(enumerate((passed[groups] // sizes[groups] - before).tolist()))
        runs.append((Partition(own, caps), _among(ranking, cell.rows)))
    return runs
