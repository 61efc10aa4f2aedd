"""`certify`, and its result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from handful.api.maximize import as_constraints
from handful.constraints.base import Allowance, Constraint
from handful.constraints.quotas import as_quotas
from handful.inputs import checks
from handful.objectives.facility_location import FacilityLocation
from handful.runtime.progress import running
from handful.solvers.greedy import greedy
from handful.solvers.optimum.refining import deadline, require_memory, uncovered
from handful.solvers.optimum.search import Search


@dataclass(frozen=True)
class Certificate:
    """How near a selection is proved to be to the best possible.

    Attributes:
        value: The selection's value.
        upper_bound: No feasible set's value exceeds this.
        cost: For the distance similarities, the selection's summed distance to the nearest pick.
        cost_lower_bound: For those, no feasible set costs less than this.
    """

    value: float
    upper_bound: float
    cost: float | None = None
    cost_lower_bound: float | None = None

    @property
    def ratio(self) -> float:
        """value / upper_bound. A large constant in the similarity flatters it."""
        return self.value / self.upper_bound if self.upper_bound else 1.0

    @property
    def gap(self) -> float:
        """The most that any set could save, as a share of the cost; without a cost, 1 - ratio."""
        if self.cost is None or self.cost_lower_bound is None:
            return 1 - self.ratio
        return 1 - self.cost_lower_bound / self.cost if self.cost else 0.0

    def __str__(self) -> str:
        if self.cost is None:
            return (
                f"The value is {self.value:.6g}. No set has more than {self.upper_bound:.6g}: "
                f"a gap of {self.gap:.3%}."
            )
        return (
            f"The cost is {self.cost:.6g}. No set costs less than {self.cost_lower_bound:.6g}: "
            f"a gap of {self.gap:.3%}."
        )


def certify(
    f: FacilityLocation,
    picks: Any,
    constraint: float | Constraint | Sequence[float | Constraint],
    *,
    time_limit: float | None = None,
    memory: int | str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Certificate:
    """Prove how near the picks are to the best set that the constraint allows.

    Args:
        f: The facility location.
        picks: A `Selection` or row numbers, from anywhere, that the constraint allows.
        constraint: k, a `Partition`, or a list of both.
        time_limit: Seconds after which to stop tightening the bound. Proving it takes one more look
            at all pairs, which is never skipped.
        memory: As in `select`.
        threads: As in `select`.
        progress: As in `select`.
    """
    if not isinstance(f, FacilityLocation):
        raise TypeError(f"certify takes a FacilityLocation, not {type(f).__name__}.")
    stop = deadline(time_limit)
    rows = checks.row_numbers(picks, "picks", f.n)
    constraints = as_constraints(constraint, f)
    quotas, allowance = as_quotas(constraints, f.eligible()), Allowance(f.eligible(), constraints)
    for row in rows.tolist():
        if not allowance.left or not allowance.allowed[row]:
            raise ValueError(
                f"picks is not feasible: the constraint does not allow row {row} with the picks before it."
            )
        allowance.take(row)
    allowance.wind_up()
    if allowance.left:
        raise ValueError("picks is not feasible: a group has fewer picks than its floor.")

    with running(memory, threads, progress) as resources:
        require_memory(f, resources)
        result = f.evaluate_within(rows, resources)
        full = result if len(rows) == quotas.size > 1 else greedy(f, constraints, resources)
        if quotas.size <= 1 or quotas.size == f.eligible().sum():  # the greedy has tried every set
            value = full.value * (1 + 1e-9)
            cost = None if full.cost is None else full.cost * (1 - 1e-9)
        else:
            search = Search(
                uncovered(f, resources),
                f.eligible(),
                np.zeros(f.n),
                quotas,
                full.indices,
                resources,
                stop,
            )
            bound, top = search.certify(), f.top or 0.0
            value, cost = top * float(f.weight.sum()) * (1 + 1e-15) - bound, max(bound, 0.0)
    if result.cost is None or cost is None or result.cost == math.inf:
        return Certificate(result.value, max(value, result.value))
    return Certificate(result.value, max(value, result.value), result.cost, min(cost, result.cost))
