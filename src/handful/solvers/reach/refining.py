"""`refine=True` under a radius, and where some pairs have no route."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from handful.constraints.base import Constraint, Size
from handful.constraints.quotas import Quotas, as_quotas
from handful.inputs.arrays import Array
from handful.objectives.facility_location import FacilityLocation
from handful.problem.options import Options
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.similarities.matrices import Precomputed
from handful.solvers.greedy import COVERED, NO_GAIN
from handful.solvers.optimum.refining import in_greedy_order, refined
from handful.solvers.reach.graph import Graph, Reach
from handful.solvers.reach.search import CoverSearch

# Work is counted in pairs, each about a nanosecond. Tuned with benchmarks/reach.py.
_WORK_PER_PAIR, _WORK_PER_TARGET, _WORK_LIMITS = 1000, 80_000, (5e7, 2e9)
_ATTEMPTS = 3  # all the tries for fewer picks together get so many times the work of one
NO_ROUTE = 1024  # times the usual penalty: swaps then hardly ever give up a place to save travel


def work_for(graph: Graph) -> float:
    """How much work one search on the graph gets."""
    work = min(_WORK_PER_PAIR * len(graph.targets), _WORK_PER_TARGET * len(graph.weight))
    return float(np.clip(work, *_WORK_LIMITS))


def _search(
    f: FacilityLocation, quotas: Quotas, rows: Array, options: Options, resources: Resources
) -> tuple[CoverSearch, float]:
    """A search from these rows, and the weight that it would cover if it left nothing."""
    reach = Reach(f, resources)
    graph = reach.graph(rows, np.random.default_rng(options.seed))
    search = CoverSearch(
        graph, quotas, rows, options.seed, resources.keeping_alive("refining", options.deadline)
    )
    return search, reach.covered + float(graph.weight.sum())


def covering(
    f: FacilityLocation,
    quotas: Quotas,
    rows: Array,
    weight: float,
    options: Options,
    resources: Resources,
) -> Array | None:
    """As many rows as these, which cover so much weight, if the search finds any."""
    search, most = _search(f, quotas, rows, options, resources)
    if most < weight:
        return None
    search.leave_at_most(most - weight, work_for(search.graph))
    return search.rows() if search.left <= most - weight else None


def _most_weight(search: CoverSearch) -> Array:
    work = work_for(search.graph)
    search.reweight(0.0, work / 4)
    search.anneal(0.0, work)
    return search.rows()


def _fewest(search: CoverSearch, goal: float) -> Array:
    rows, work = search.rows(), work_for(search.graph)
    spare = _ATTEMPTS * work
    while spare > 0 and search.drop_a_pick():
        spare -= search.leave_at_most(goal, work)
        if search.left > goal:
            break
        rows = search.rows()
    return rows


def better_cover(
    f: FacilityLocation,
    constraints: Sequence[Constraint],
    picks: Selection,
    options: Options,
    resources: Resources,
) -> Selection:
    """Fewer picks that do, if the greedy stopped because it had enough; else as many that cover more."""
    if not len(picks) or time.monotonic() > options.deadline:
        return picks
    quotas = as_quotas([*constraints, Size(len(picks))], f.eligible())
    search, most = _search(f, quotas, picks.indices, options, resources)
    wanted = min((options.coverage or 1) * float(f.problem.weight.sum()) * (1 - 1e-10), most)
    goal = most - wanted if options.coverage else 0.0
    rows = picks.indices if search.left <= goal else _most_weight(search)
    if options.stop_at_zero and search.left <= goal:
        required = as_quotas([*constraints, Size(0)], f.eligible()).floors
        search.quotas.floors[:] = required
        rows = _fewest(search, goal)
        reason = COVERED if wanted < most and options.coverage else NO_GAIN
        picks = replace(
            picks,
            stop_reason=picks.stop_reason if picks.stop_reason in (COVERED, NO_GAIN) else reason,
        )
    return picks if set(rows) == set(picks) else in_greedy_order(f, rows, picks, resources)


def penalised(f: FacilityLocation) -> FacilityLocation:
    """The objective in which a place without a route costs far more than any journey."""
    measure = f.problem.measure
    assert isinstance(measure, Precomputed)
    measure = replace(measure.with_penalty(NO_ROUTE * measure.scale.uncovered), has_gaps=False)
    return f.of(f.problem.under(measure))


def better_routes(
    f: FacilityLocation,
    constraints: Sequence[Constraint],
    picks: Selection,
    options: Options,
    resources: Resources,
) -> Selection:
    """As many picks, which reach more weight, or else as much at a lower cost."""
    tried = [picks]
    if picks.covered != 1:
        by_count = replace(options, coverage=None, stop_at_zero=False)
        picks = better_cover(
            f.of(f.problem.within(math.inf)), constraints, picks, by_count, resources
        )
        tried.append(picks)
    tried.append(refined(penalised(f), constraints, picks, options, resources))
    results = [tried[0]] + [
        in_greedy_order(f, own.indices, tried[0], resources) for own in tried[1:] if len(own)
    ]
    return max(results, key=lambda own: (round(own.covered or 0, 12), own.value))
