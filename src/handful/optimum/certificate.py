"""`certify`, and the refinement behind `select(..., refine=True)`."""

import copy
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from handful import checks
from handful.constraints.base import Allowance, Constraint, Size
from handful.engines.base import Problem
from handful.engines.queue import Ranking
from handful.greedy import greedy
from handful.maximizing import as_constraints
from handful.objectives.base import Modular, Objective, Sum
from handful.objectives.facility_location import FacilityLocation
from handful.optimum.quotas import as_quotas
from handful.optimum.search import Search, least_memory
from handful.progress import running
from handful.resources import Resources
from handful.selection import Selection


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
        what = "value"
        ours = self.value
        limit = f"best possible, which is at most {self.upper_bound:.6g}"
        if self.cost is not None:
            what = "cost"
            ours = self.cost
            limit = f"least possible, which is at least {self.cost_lower_bound:.6g}"
        return f"The {what}, {ours:.6g}, is within {self.gap:.3%} of the {limit}."


def deadline(time_limit: float | None) -> float:
    """When a search that starts now must stop, on the monotonic clock."""
    return (
        math.inf
        if time_limit is None
        else time.monotonic() + checks.positive(time_limit, "time_limit", or_zero=True)
    )


def require_memory(f: FacilityLocation, resources: Resources) -> None:
    """Refuse, before any work, a limit with no room for a search."""
    resources.require(least_memory(f.space, len(f.candidates), resources.threads))


def _uncovered(f: FacilityLocation, resources: Resources) -> Problem:
    """The problem, with the given rows' coverage in its losses."""
    with resources.share() as own:
        state = f.start(Ranking(), own)
        state.top(state.engine)  # from all the candidates, before any search narrows them
        return replace(state.problem, loss=state.engine.outcome()[0])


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

    with running(memory, threads, progress) as resources:
        require_memory(f, resources)
        result = f.evaluate_within(rows, resources)
        full = result if len(rows) == quotas.size > 1 else greedy(f, constraints, resources)
        if quotas.size <= 1 or quotas.size == f.eligible().sum():  # the greedy has tried every set
            value = full.value * (1 + 1e-9)
            cost = None if full.cost is None else full.cost * (1 - 1e-9)
        else:
            search = Search(
                _uncovered(f, resources),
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


def refined(
    objective: Objective,
    constraints: Sequence[Constraint],
    picks: Selection,
    resources: Resources,
    stop: float,
) -> Selection:
    """A set of as many rows that is at least as good, in its own greedy order."""
    scores = sum(
        (c * term.scores for c, term in objective.terms() if isinstance(term, Modular)),
        np.zeros(objective.n),
    )
    ((factor, f),) = [
        (c, term) for c, term in objective.terms() if isinstance(term, FacilityLocation)
    ]
    quotas = as_quotas([*constraints, Size(len(picks))], f.eligible())
    if not factor or not f.weight.any() or not 1 < len(picks) < f.eligible().sum():
        return picks
    rows = Search(
        _uncovered(f, resources),
        f.eligible(),
        scores / factor,
        quotas,
        picks.indices,
        resources,
        stop,
    ).refine()
    if rows is picks.indices:
        return picks
    among: FacilityLocation = copy.copy(f)
    among.candidates = np.union1d(rows, f.owned)
    terms = [(c, among if term is f else term) for c, term in objective.terms()]
    return replace(
        greedy(Sum(terms), [Size(len(rows))], resources),
        stop_reason=picks.stop_reason,
        exact=picks.exact,
    )
