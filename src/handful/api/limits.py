"""From a user's limits to constraints, and from a solver's picks to the result that the user gets."""

import copy
import numbers
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from handful.constraints.base import Constraint, Size, expected_picks
from handful.constraints.knapsack import Knapsack, SplitBudget
from handful.constraints.partition import Partition
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.inputs.labels import check_order
from handful.problem.options import is_set
from handful.runtime.resources import Resources
from handful.selection import Selection, ZeroGainWarning
from handful.solvers.spacing import MinDistance


class Choices(Protocol):
    """The rows that picks come from: a `Problem` or an `Objective`."""

    @property
    def n(self) -> int: ...

    @property
    def index(self) -> Any: ...

    def eligible(self) -> Array: ...


def as_constraints(given: object, f: Choices) -> list[Constraint]:
    """What a user passed as a constraint, checked."""
    if isinstance(given, list | tuple):
        constraints = [constraint for item in given for constraint in as_constraints(item, f)]
        with_floors = [c for c in constraints if isinstance(c, Partition) and c.floors.any()]
        sizes = [c.k for c in constraints if isinstance(c, Size)]
        if with_floors and len(constraints) - len(sizes) > 1:
            raise ValueError(
                "floors cannot be guaranteed beside a budget, a matroid, a least distance or "
                "another partition. Use caps."
            )
        if with_floors and sizes:  # floors are kept by saving picks for them, so they must know k
            partition = copy.copy(with_floors[0])
            partition.k = min(sizes if partition.k is None else [*sizes, partition.k])
            return [partition]
        return constraints
    if isinstance(given, Constraint):
        check_order(
            given.index,
            {Partition: "groups", Knapsack: "costs"}.get(type(given), "the constraint's rows"),
            f.index,
        )
        return [given]
    k, eligible = checks.size(given, f.n), int(np.count_nonzero(f.eligible()))
    if k > eligible:
        count = "" if isinstance(given, numbers.Integral) else f" ({k:,} rows)"
        raise ValueError(
            f"k is {given}{count}, and only {eligible:,} rows are candidates that are not given. "
            + checks.AT_MOST
        )
    return [Size(k)]


def constraints_for(
    f: Choices,
    k: float | None,
    groups: Any,
    caps: Any,
    floors: Any,
    costs: Any,
    budget: float | None,
    shares: Array | None = None,
    at_most: bool = False,
) -> list[Constraint]:
    """The constraints that `select`'s options ask for. `shares` weigh the rows in a proportional split."""
    limits: list[Constraint] = []
    if k is not None:
        limits = [Size(checks.size(k, f.n, at_most))] if at_most else as_constraints(k, f)
    if groups is None:
        return as_constraints(limits + ([] if budget is None else [Knapsack(costs, budget)]), f)
    if hasattr(groups, "__len__") and not isinstance(groups, str) and len(groups) != f.n:
        raise ValueError(
            f"groups has {len(groups):,} labels, and X has {f.n:,} rows. Give one for each."
        )
    splits_budget = k is None and isinstance(caps, str) and budget is not None
    uncapped = splits_budget or (k is None and not is_set("caps", caps))
    partition = Partition(
        groups,
        None if uncapped else caps,
        floors=floors,
        k=k,
        sample_weight=shares,
        at_most=at_most,
    )
    if budget is None:
        return as_constraints(partition, f)
    if splits_budget:
        split = SplitBudget(costs, budget, partition.codes, partition.shares_of(caps, shares))
        return as_constraints([partition, split], f)
    return as_constraints([partition, Knapsack(costs, budget)], f)


def with_spacing(
    constraints: list[Constraint], f: Choices, resources: Resources
) -> tuple[list[Constraint], Resources]:
    """The constraints with any `MinDistance` ready to run, and the resources that it leaves."""
    others = [limit for limit in constraints if not isinstance(limit, MinDistance)]
    ready = list(others)
    for limit in constraints:
        if isinstance(limit, MinDistance):
            own, resources = limit.ready(expected_picks(f.eligible(), others), resources)
            ready.append(own)
    return ready, resources


def finished(
    picks: Selection, f: Choices, constraints: Sequence[Constraint], warn: bool = True
) -> Selection:
    """The result as users get it: with its groups, and a warning if some picks were for nothing."""
    if warn and (idle := int(np.count_nonzero(picks.gains == 0))):
        warnings.warn(
            f"{idle:,} of the {len(picks):,} picks gained nothing, the first being pick "
            f"{np.argmax(picks.gains == 0) + 1:,}, so only their row numbers chose them. "
            "Fewer picks do as well.",
            ZeroGainWarning,
            stacklevel=3,
        )
    picks = picks._with_index(f.index)
    for partition in constraints:
        if isinstance(partition, Partition):
            return replace(
                picks, groups=[partition.labels[code] for code in partition.codes[picks.indices]]
            )
    return picks
