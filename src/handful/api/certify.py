"""`certify`, and its result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from handful.api.limits import as_constraints
from handful.constraints.base import Allowance, Constraint
from handful.constraints.quotas import Quotas, as_quotas
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.inputs.labels import check_rows
from handful.objectives.facility_location import FacilityLocation
from handful.problem.options import Options, deadline
from handful.problem.problem import Problem
from handful.runtime.progress import running
from handful.solvers.greedy import greedy
from handful.solvers.optimum.refining import least_memory, start_search


@dataclass(frozen=True)
class Certificate:
    """How near a selection is proved to be to the best possible.

    Attributes:
        value: The selection's value.
        upper_bound: No feasible set's value exceeds this.
        cost: For the distance similarities, the selection's summed distance to the nearest pick.
        cost_lower_bound: For those, no feasible set costs less than this.
        sets: Which sets are feasible, in words, such as "12 rows under these caps".
    """

    value: float
    upper_bound: float
    cost: float | None = None
    cost_lower_bound: float | None = None
    sets: str = "feasible rows"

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
                f"The value is {self.value:.6g}. No {self.sets} are worth more than {self.upper_bound:.6g}: "
                f"a gap of {self.gap:.3%}."
            )
        return (
            f"The cost is {self.cost:.6g}. No {self.sets} cost less than {self.cost_lower_bound:.6g}: "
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
    device: Any = None,
    device_memory: int | str | None = None,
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
        device: As in `select`.
        device_memory: As in `select`.
    """
    if not isinstance(f, FacilityLocation):
        raise TypeError(f"certify takes a FacilityLocation, not {type(f).__name__}.")
    options = Options(deadline=deadline(time_limit))
    check_rows(picks, "picks", f.index)
    rows = checks.row_numbers(picks, "picks", f.n)
    constraints = as_constraints(constraint, f)
    quotas = as_quotas(constraints, f.eligible())
    _check_feasible(rows, Allowance(f.eligible(), constraints))
    with running(memory, threads, progress, device, device_memory) as resources:
        if resources.device:
            f.check_device()
        resources.memory.require(least_memory(f, f.problem.shape))
        result = f.evaluate_within(rows, resources)
        full = (
            result if len(rows) == quotas.size > 1 else greedy(f, constraints, options, resources)
        )
        if quotas.size <= 1 or quotas.size == f.eligible().sum():  # the greedy has tried every set
            value = full.value * (1 + 1e-9)
            cost = None if full.cost is None else full.cost * (1 - 1e-9)
        else:
            bound = start_search(f, quotas, full.indices, options, resources).certify()
            value = f.constant(resources) * float(f.problem.weight.sum()) * (1 + 1e-15) - bound
            cost = max(bound, 0.0)
    proof = Certificate(result.value, max(value, result.value), sets=_in_words(f.problem, quotas))
    if result.cost is None or cost is None or result.cost == math.inf:
        return proof
    return replace(proof, cost=result.cost, cost_lower_bound=min(cost, result.cost))


def _check_feasible(rows: Array, allowance: Allowance) -> None:
    for row in rows.tolist():
        if not allowance.left or not allowance.allowed[row]:
            raise ValueError(
                f"picks is not feasible: the constraint does not allow row {row} with the picks before it."
            )
        allowance.take(row)
    allowance.wind_up()
    if allowance.left:
        raise ValueError("picks is not feasible: a group has fewer picks than its floor.")


def _in_words(problem: Problem, quotas: Quotas) -> str:
    """The sets that a bound is about."""
    words = (
        f"{quotas.size:,} {'rows' if len(problem.candidates) == problem.n else 'of the candidates'}"
    )
    if len(quotas.caps) > 1:
        words += " under these caps and floors" if quotas.floors.any() else " under these caps"
    return words + ", beside the given rows," * problem.has_given
