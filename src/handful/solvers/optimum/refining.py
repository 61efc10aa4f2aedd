"""`select(..., refine=True)`, and how any search starts from an objective."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from handful.constraints.base import Constraint, Size
from handful.constraints.quotas import Quotas, as_quotas
from handful.engines.queue import BY_GAIN
from handful.inputs.arrays import Array
from handful.objectives.facility_location import FacilityLocation
from handful.problem.options import DEFAULT_OPTIONS, Options
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.solvers.optimum.search import OptimumSearch, own_memory
from handful.solvers.scoring import scored_greedy


def least_memory(f: FacilityLocation, shape: tuple[int, int]) -> int:
    """The bytes that a search needs, on f or on a part of it with this shape."""
    return f.least_memory(shape) + own_memory(f.space, shape)


def start_search(
    f: FacilityLocation, quotas: Quotas, picks: Array, options: Options, resources: Resources
) -> OptimumSearch:
    """A search from these picks, in which the given rows' coverage is part of the starting losses."""
    state = f.start(BY_GAIN, resources)
    state.constant()  # from all the candidates, before the search narrows them
    start = replace(state.start, loss=state.engine.outcome()[0])
    del state
    return OptimumSearch(start, f.eligible(), quotas, picks, options, resources)


def refined(
    f: FacilityLocation,
    constraints: Sequence[Constraint],
    picks: Selection,
    options: Options,
    resources: Resources,
) -> Selection:
    """A set of as many rows that is at least as good, in its own greedy order."""
    problem, eligible = f.problem, f.eligible()
    if not problem.weight.any() or not 1 < len(picks) < eligible.sum():
        return picks
    quotas = as_quotas([*constraints, Size(len(picks))], eligible)
    rows = start_search(f, quotas, picks.indices, options, resources).refine()
    return picks if rows is picks.indices else in_greedy_order(f, rows, picks, resources)


def in_greedy_order(
    f: FacilityLocation, rows: Array, picks: Selection, resources: Resources
) -> Selection:
    """The result for these rows, which take the place of the picks."""
    problem = f.problem
    only_these = replace(
        problem, candidates=np.union1d(rows, problem.given), constant=f.constant(resources)
    )
    ordered = scored_greedy(
        FacilityLocation.of(only_these), [Size(len(rows))], DEFAULT_OPTIONS, resources
    )
    return replace(ordered, stop_reason=picks.stop_reason, exact=picks.exact)
