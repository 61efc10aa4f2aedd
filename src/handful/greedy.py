"""The greedy algorithm."""

import copy
import math
import numbers
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from handful import checks
from handful.constraints.base import Allowance, Constraint, Size
from handful.constraints.knapsack import Knapsack
from handful.constraints.partition import Partition
from handful.engines.queue import BY_GAIN, Ranking, best_of
from handful.objectives.base import Objective, State, as_objective
from handful.progress import running
from handful.resources import Resources
from handful.selection import Selection, ZeroGainWarning

SIZE_REACHED = "the size limit was reached"
NONE_ALLOWED = "the constraint allows no more rows"
COVERED = "the coverage was reached"
NO_GAIN = "no row gains anything"

_KNAPSACK_GUARANTEE = (1 - 1 / math.e) / 2


@dataclass(frozen=True)
class Tactics:
    """When to stop early, and whether to look only at a sample of the rows."""

    coverage: float | None = None
    stop_at_zero: bool = False
    optimizer: str = "lazy"
    epsilon: float = 0.01
    seed: int = 0

    def __post_init__(self) -> None:
        if self.coverage is not None and not 0 < checks.real(self.coverage, "coverage") <= 1:
            raise ValueError(
                f"coverage is {self.coverage}. It must be a share in (0, 1], such as 0.95."
            )
        if self.optimizer not in ("lazy", "stochastic"):
            raise ValueError(
                f'optimizer is {self.optimizer!r}. Give "lazy", which is exact, or "stochastic".'
            )
        if not 0 < checks.real(self.epsilon, "epsilon") < 1:
            raise ValueError(f"epsilon is {self.epsilon}. It must be between 0 and 1.")
        checks.whole(self.seed, "seed")


PLAIN = Tactics()


def greedy(
    f: Objective,
    constraints: Sequence[Constraint],
    resources: Resources,
    tactics: Tactics = PLAIN,
    ranking: Ranking = BY_GAIN,
) -> Selection:
    """While the constraints allow some row, add the best one."""
    allowance = Allowance(f.eligible(), constraints)
    state = f.start(ranking, resources)
    best = (
        state.best
        if tactics.optimizer == "lazy"
        else _best_of_a_sample(state, ranking, allowance, tactics)
    )
    picks: list[int] = []
    gains: list[float] = []
    early = None
    while allowance.left and (row := best(allowance, len(picks))) >= 0:
        if tactics.stop_at_zero and not early and _nothing_gains(state, row, allowance, tactics):
            early = NO_GAIN
            allowance.wind_up()
        elif allowance.admits(row):
            picks.append(row)
            gains.append(state.add(row))
            allowance.take(row)
            resources.report("picking", len(picks), len(picks) + allowance.left)
            if tactics.coverage and state.share_covered() >= tactics.coverage - 1e-10:
                early = COVERED
            if early:
                allowance.wind_up()
    full = any(getattr(constraint, "k", None) == len(picks) for constraint in constraints)
    result = state.selection(np.array(picks, np.int64), np.array(gains, float))
    return replace(
        result,
        stop_reason=early or (SIZE_REACHED if full else NONE_ALLOWED),
        exact=tactics.optimizer == "lazy",
    )


def _nothing_gains(state: State, best_row: int, allowance: Allowance, tactics: Tactics) -> bool:
    if state.gains(np.array([best_row]))[0] > 0:
        return False
    return tactics.optimizer == "lazy" or state.gains(np.flatnonzero(allowance.allowed)).max() <= 0


def _best_of_a_sample(
    state: State, ranking: Ranking, allowance: Allowance, tactics: Tactics
) -> Callable[[Allowance, int], int]:
    """The stochastic greedy's choice: the best of (n / k) ln(1 / ε) rows (Mirzasoleiman et al., 2015)."""
    rng = np.random.default_rng(tactics.seed)
    size = math.ceil(allowance.allowed.sum() / max(allowance.left, 1) * -math.log(tactics.epsilon))

    def best(allowance: Allowance, step: int) -> int:
        rows = np.flatnonzero(allowance.allowed)
        rows = np.sort(rng.choice(rows, min(size, len(rows)), replace=False, shuffle=False))
        return best_of(ranking, rows, state.gains(rows))

    return best


def solve(
    f: Objective, constraints: Sequence[Constraint], resources: Resources, tactics: Tactics
) -> Selection:
    """The greedy; under budgets, the best of its runs by gain per cost and by gain."""
    knapsacks = [constraint for constraint in constraints if isinstance(constraint, Knapsack)]
    plain = greedy(f, constraints, resources, tactics)
    if not knapsacks:
        return plain
    cost = sum(knapsack.costs / (knapsack.budget or 1) for knapsack in knapsacks)
    thrifty, grounded = Ranking(1.0, np.zeros(f.n), np.maximum(cost, 1e-15)), f.from_baseline()
    runs = [greedy(grounded, constraints, resources, tactics, thrifty), plain]
    if grounded is not f:
        runs[0] = replace(
            f.evaluate_within(runs[0].indices, resources),
            stop_reason=runs[0].stop_reason,
            exact=plain.exact,
        )
        # The guarantee is for gains from nothing. It holds anyway if a run has that share of the
        # most there is.
        if max(run.value for run in runs) < _KNAPSACK_GUARANTEE * f.upper_limit():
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
