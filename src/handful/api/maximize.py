"""`maximize`: what stands between a user's arguments and the greedy, and between it and the result."""

import copy
import math
import numbers
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from handful.constraints.base import Allowance, Constraint, Size
from handful.constraints.knapsack import Knapsack
from handful.constraints.partition import Partition
from handful.engines.queue import Ranking
from handful.inputs import checks
from handful.objectives.base import Objective, as_objective
from handful.runtime.progress import running
from handful.runtime.resources import Resources
from handful.selection import Selection, ZeroGainWarning
from handful.solvers.greedy import COVERED, Tactics, greedy

_KNAPSACK_GUARANTEE = (1 - 1 / math.e) / 2


def solve(
    f: Objective, constraints: Sequence[Constraint], resources: Resources, tactics: Tactics
) -> Selection:
    """The greedy; under budgets, the best of its runs by gain per cost and by gain.

    Of runs that reach a coverage, the best is the cheapest.
    """
    knapsacks = [constraint for constraint in constraints if isinstance(constraint, Knapsack)]
    plain = greedy(f, constraints, resources, tactics)
    if not knapsacks:
        return plain
    cost = np.sum([knapsack.shares() for knapsack in knapsacks], axis=0)
    thrifty, grounded = Ranking(1.0, np.zeros(f.n), cost), f.from_baseline()
    runs, opening = [plain], []
    if grounded is not f:  # it chooses while it sees gains, and f says when to stop
        while_gaining = replace(tactics, coverage=None, stop_at_zero=True)
        opening = list(greedy(grounded, constraints, resources, while_gaining, thrifty))
    runs.insert(0, greedy(f, constraints, resources, tactics, thrifty, opening))
    if covered := [run for run in runs if run.stop_reason == COVERED]:
        return min(covered, key=lambda run: cost[run.indices].sum())
    # The guarantee is for gains from nothing. It holds anyway if a run has that share of the most
    # there is.
    if opening and max(run.value for run in runs) < _KNAPSACK_GUARANTEE * f.upper_limit():
        runs.append(greedy(f, constraints, resources, tactics, thrifty))
    return max(runs, key=lambda run: run.value)


def maximize(
    f: Objective,
    constraint: float | Constraint | Sequence[float | Constraint],
    *,
    stop_at_zero: bool = False,
    optimizer: str = "lazy",
    epsilon: float = 0.01,
    seed: int = 0,
    memory: int | str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Selection:
    """The exact greedy picks for an objective under a constraint.

    Args:
        f: The objective, such as `FacilityLocation(X)` or `f + 0.2 * Modular(scores)`.
        constraint: A number of picks, a share of the rows, a `Partition`, a `Knapsack`, a
            `Matroid`, or a list, which means all of them.
        stop_at_zero: Whether to stop when no gain is positive.
        optimizer: "lazy", which is exact, or "stochastic", which takes the best of a sample.
        epsilon: The share of the optimum that the stochastic optimizer may give up, on average.
        seed: Of its samples.
        memory: The most working memory, in bytes or as text such as "2GB". By default half of
            what is free.
        threads: How many threads to use. By default one for each core.
        progress: Whether to show a bar. By default one appears on a terminal or in a notebook
            after two seconds.
    """
    constraints = as_constraints(constraint, as_objective(f))
    tactics = Tactics(None, stop_at_zero, optimizer, epsilon, seed)
    with running(memory, threads, progress) as resources:
        return finished(solve(f, constraints, resources, tactics), constraints, f.submodular)


def as_constraints(given: object, f: Objective) -> list[Constraint]:
    """What a user passed as a constraint, checked."""
    if isinstance(given, list | tuple):
        constraints = [constraint for item in given for constraint in as_constraints(item, f)]
        with_floors = [c for c in constraints if isinstance(c, Partition) and c.floors.any()]
        sizes = [c.k for c in constraints if isinstance(c, Size)]
        if with_floors and len(constraints) - len(sizes) > 1:
            raise ValueError(
                "floors cannot be guaranteed beside a budget, a matroid or another partition. Use caps."
            )
        if with_floors and sizes:  # floors are kept by saving picks for them, so they must know k
            partition = copy.copy(with_floors[0])
            partition.k = min(sizes if partition.k is None else [*sizes, partition.k])
            return [partition]
        return constraints
    if isinstance(given, Constraint):
        return [given]
    k, eligible = checks.size(given, f.n), int(np.count_nonzero(f.eligible()))
    if k > eligible:
        count = "" if isinstance(given, numbers.Integral) else f" ({k:,} rows)"
        raise ValueError(
            f"k is {given}{count}, and only {eligible:,} rows are candidates that are not given."
        )
    return [Size(k)]


def expected_size(f: Objective, constraints: Sequence[Constraint]) -> int:
    """About how many rows the constraints will admit."""
    allowance = Allowance(f.eligible(), constraints)
    size = allowance.left
    for knapsack in constraints:
        if isinstance(knapsack, Knapsack) and (costs := knapsack.costs[allowance.allowed]).any():
            size = min(size, max(1, round(knapsack.budget / costs.mean())))
    return size


def finished(picks: Selection, constraints: Sequence[Constraint], warn: bool = True) -> Selection:
    """The result as users get it: with its groups, and a warning if some picks were for nothing."""
    if warn and (idle := int(np.count_nonzero(picks.gains == 0))):
        warnings.warn(
            f"{idle:,} of the {len(picks):,} picks gained nothing, the first being pick "
            f"{np.argmax(picks.gains == 0) + 1:,}, so only their row numbers chose them. "
            "Fewer picks do as well.",
            ZeroGainWarning,
            stacklevel=3,
        )
    for partition in constraints:
        if isinstance(partition, Partition):
            return replace(
                picks, groups=[partition.labels[code] for code in partition.codes[picks.indices]]
            )
    return picks
