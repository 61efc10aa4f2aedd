"""`select(..., refine=True)`, and how any search starts from an objective."""

import copy
import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from handful.constraints.base import Constraint, Size
from handful.constraints.quotas import as_quotas
from handful.engines.base import Problem
from handful.engines.queue import Ranking
from handful.inputs import checks
from handful.objectives.base import Objective, Sum
from handful.objectives.facility_location import FacilityLocation
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.solvers.greedy import greedy
from handful.solvers.optimum.search import Search, least_memory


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


def uncovered(f: FacilityLocation, resources: Resources) -> Problem:
    """The problem, with the given rows' coverage in its losses."""
    with resources.share() as own:
        state = f.start(Ranking(), own)
        state.top(state.engine)  # from all the candidates, before any search narrows them
        return replace(state.problem, loss=state.engine.outcome()[0])


def refined(
    objective: Objective,
    constraints: Sequence[Constraint],
    picks: Selection,
    resources: Resources,
    stop: float,
) -> Selection:
    """A set of as many rows that is at least as good, in its own greedy order."""
    ((factor, f),), scores = objective.apart()
    assert isinstance(f, FacilityLocation)
    quotas = as_quotas([*constraints, Size(len(picks))], f.eligible())
    if not factor or not f.weight.any() or not 1 < len(picks) < f.eligible().sum():
        return picks
    rows = Search(
        uncovered(f, resources),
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
