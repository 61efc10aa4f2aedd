"""The greedy algorithm."""

import numbers
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from handful import checks
from handful.constraints.base import Allowance, Constraint, Size
from handful.constraints.partition import Partition
from handful.engines.queue import Ranking
from handful.objectives.base import Objective
from handful.progress import running
from handful.resources import Resources
from handful.selection import Selection, ZeroGainWarning

SIZE_REACHED = "the size limit was reached"
NONE_ALLOWED = "the constraint allows no more rows"
COVERED = "the coverage was reached"


def greedy(
    f: Objective,
    constraints: Sequence[Constraint],
    resources: Resources,
    coverage: float | None = None,
) -> Selection:
    """While the constraints allow some row, add the best one."""
    allowance = Allowance(f.eligible(), constraints)
    state = f.start(Ranking(), resources)
    picks: list[int] = []
    gains: list[float] = []
    reason = NONE_ALLOWED
    while allowance.left and (row := state.best(allowance, len(picks))) >= 0:
        picks.append(row)
        gains.append(state.add(row))
        allowance.take(row)
        resources.report("picking", len(picks), len(picks) + allowance.left)
        if coverage is not None and state.share_covered() >= coverage - 1e-10:
            reason = COVERED
            allowance.wind_up()
    if reason != COVERED and any(
        getattr(constraint, "k", None) == len(picks) for constraint in constraints
    ):
        reason = SIZE_REACHED
    return replace(
        state.selection(np.array(picks, np.int64), np.array(gains, float)), stop_reason=reason
    )


def maximize(
    f: Objective,
    constraint: float | Constraint | Sequence[float | Constraint],
    *,
    memory: int | str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Selection:
    """The exact greedy picks for an objective under a constraint.

    Args:
        f: The objective, such as `FacilityLocation(X)` or `f + 0.2 * Modular(scores)`.
        constraint: A number of picks, a share of the rows, a `Partition`, or a list of these.
        memory: The most working memory, in bytes or as text such as "2GB". By default half of
            what is free.
        threads: How many threads to use. By default one for each core.
        progress: Whether to show a bar. By default one appears on a terminal or in a notebook
            after two seconds.
    """
    if not isinstance(f, Objective):
        raise TypeError(
            f"f must be an objective, such as FacilityLocation(X), not {type(f).__name__}."
        )
    constraints = as_constraints(constraint, f)
    with running(memory, threads, progress) as resources:
        return finished(greedy(f, constraints, resources), constraints)


def as_constraints(given: object, f: Objective) -> list[Constraint]:
    """What a user passed as a constraint, checked."""
    if isinstance(given, list | tuple):
        return [constraint for item in given for constraint in as_constraints(item, f)]
    if isinstance(given, Constraint):
        return [given]
    k, eligible = checks.size(given, f.n), int(np.count_nonzero(f.eligible()))
    if k > eligible:
        count = "" if isinstance(given, numbers.Integral) else f" ({k:,} rows)"
        raise ValueError(
            f"k is {given}{count}, and only {eligible:,} rows are candidates that are not given."
        )
    return [Size(k)]


def finished(picks: Selection, constraints: Sequence[Constraint]) -> Selection:
    """The result as users get it: with its groups, and a warning if some picks were for nothing."""
    if idle := int(np.count_nonzero(picks.gains == 0)):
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
