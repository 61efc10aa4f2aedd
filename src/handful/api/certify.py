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
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.similarities.within import SMALLEST, checked_radius
from handful.solvers.greedy import greedy
from handful.solvers.optimum.refining import least_memory, start_search
from handful.solvers.reach.bounds import cover_bound, least_radius
from handful.solvers.reach.smallest import radius_of, wanted_weight


@dataclass(frozen=True)
class Certificate:
    """How near a selection is proved to be to the best possible.

    Attributes:
        value: The selection's value.
        upper_bound: No feasible set's value exceeds this.
        cost: For the distance similarities, the selection's summed distance to the nearest pick.
        cost_lower_bound: For those, no feasible set costs less than this.
        sets: Which sets are feasible, in words, such as "12 rows under these caps".
        quantity: What is bounded: "cost" or, with a radius, "weight covered", "number of picks" or
            "radius". The last two stand in `cost` and `cost_lower_bound`.
    """

    value: float
    upper_bound: float
    cost: float | None = None
    cost_lower_bound: float | None = None
    sets: str = "feasible rows"
    quantity: str = "cost"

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
        if self.quantity == "number of picks":
            return (
                f"There are {self.cost:,.0f} picks. No fewer than {self.cost_lower_bound:,.0f} {self.sets} "
                f"cover as much as was asked: a gap of {self.gap:.3%}."
            )
        if self.quantity == "radius":
            return (
                f"The radius is {self.cost:.6g}. No {self.sets} do with less than "
                f"{self.cost_lower_bound:.6g}: a gap of {self.gap:.3%}."
            )
        if self.quantity == "weight covered":
            return (
                f"The weight covered is {self.value:.6g}. No {self.sets} cover more than "
                f"{self.upper_bound:.6g}: a gap of {self.gap:.3%}."
            )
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
    constraint: float | Constraint | Sequence[float | Constraint] | None = None,
    *,
    radius: float | str | None = None,
    coverage: float | None = None,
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
        constraint: k, a `Partition`, or a list of both. With a radius, leave it out to prove how few
            picks could do.
        radius: As in `select`. With a distance, the bound is on the weight covered or on the number
            of picks. With "smallest", it is on the radius.
        coverage: With a radius, the share of the weight that had to be covered. By default that is
            all of it for "smallest", and otherwise as much as the picks cover.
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
    options = Options(
        coverage=coverage, smallest_radius=radius == SMALLEST, deadline=deadline(time_limit)
    )
    check_rows(picks, "picks", f.index)
    rows = checks.row_numbers(picks, "picks", f.n)
    if radius is not None:
        within = f.problem.within(0.0 if options.smallest_radius else checked_radius(radius))
        f = f.of(within.plain() if options.smallest_radius else within)
    has_radius = f.space.scale.is_binary
    if constraint is None and not has_radius:
        raise TypeError("certify needs the constraint that the picks were made under, such as k.")
    if coverage is not None and not (
        options.smallest_radius or (has_radius and constraint is None)
    ):
        raise ValueError('coverage needs radius="smallest", or a radius and no constraint.')
    constraints = [] if constraint is None else as_constraints(constraint, f)
    quotas = as_quotas(constraints, f.eligible())
    _check_feasible(rows, Allowance(f.eligible(), constraints))
    with running(memory, threads, progress, device, device_memory) as resources:
        if resources.device:
            f.check_device()
        resources.memory.require(least_memory(f, f.problem.shape))
        result = f.evaluate_within(rows, resources)
        if constraint is None:
            return _fewest_picks(f.problem, result, options, resources)
        if options.smallest_radius:
            return _smallest_radius(f.problem, rows, quotas, options, resources)
        if has_radius:
            bound = cover_bound(f.problem, rows, quotas.size, result.value, options, resources)
            most = max(bound.most_weight(quotas), result.value)
            sets = _in_words(f.problem, quotas)
            return Certificate(result.value, most, sets=sets, quantity="weight covered")
        return _summed_loss(f, result, constraints, quotas, options, resources)


def _fewest_picks(
    problem: Problem, picks: Selection, options: Options, resources: Resources
) -> Certificate:
    weight = wanted_weight(problem, options.coverage) if options.coverage else picks.value
    if picks.value < weight * (1 - 1e-9):
        raise ValueError(
            f"The picks cover {picks.covered:.4g} of the weight, and coverage is {options.coverage}."
        )
    least = cover_bound(
        problem, picks.indices, len(picks) - 1, weight, options, resources
    ).fewest_picks(weight * (1 - 1e-9))
    sets = "rows" + ", beside the given rows," * problem.has_given
    return Certificate(
        picks.value,
        float(problem.weight.sum()),
        len(picks),
        min(least, len(picks)),
        sets,
        "number of picks",
    )


def _smallest_radius(
    problem: Problem, rows: Array, quotas: Quotas, options: Options, resources: Resources
) -> Certificate:
    if (radius := radius_of(problem, rows, options.coverage, resources)) == math.inf:
        raise ValueError("The picks do not reach enough of the weight at any radius.")
    least = radius and least_radius(problem, rows, radius, quotas, options, resources)
    value = FacilityLocation.of(problem.within(radius)).evaluate_within(rows, resources).value
    return Certificate(
        value, float(problem.weight.sum()), radius, least, _in_words(problem, quotas), "radius"
    )


def _summed_loss(
    f: FacilityLocation,
    result: Selection,
    constraints: list[Constraint],
    quotas: Quotas,
    options: Options,
    resources: Resources,
) -> Certificate:
    """Where some pairs have no route, the bound is on the sets that reach as much weight as the picks."""
    sets, total, has_gaps = (
        _in_words(f.problem, quotas),
        float(f.problem.weight.sum()),
        f.problem.measure.has_gaps,
    )
    is_full = len(result) == quotas.size > 1
    full = result if is_full else greedy(f, constraints, options, resources)
    if not has_gaps and (
        quotas.size <= 1 or quotas.size == f.eligible().sum()
    ):  # the greedy has tried every set
        value = full.value * (1 + 1e-9)
        cost = None if full.cost is None else full.cost * (1 - 1e-9)
    else:
        bound = (
            start_search(f, quotas, full.indices, options, resources).certify()
            if len(full)
            else 0.0
        )
        value, cost = f.constant(resources) * total * (1 + 1e-15) - bound, max(bound, 0.0)
        if has_gaps:
            sets += " that reach as much"
            cost = max(bound - f.constant(resources) * total * (1 - (result.covered or 0)), 0.0)
    proof = Certificate(result.value, max(value, result.value), sets=sets)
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
