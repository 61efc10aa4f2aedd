"""The proofs under a radius: the most weight, the fewest picks, and the smallest radius."""

import numpy as np

from handful.constraints.quotas import Quotas
from handful.inputs.arrays import Array
from handful.objectives.facility_location import FacilityLocation
from handful.problem.options import Options
from handful.problem.problem import Problem
from handful.runtime.resources import Resources
from handful.solvers.reach.graph import Reach
from handful.solvers.reach.prices import CoverBound, find_prices
from handful.solvers.reach.smallest import wanted_weight

_CLOSE, _MOST_TRIES = 0.002, 12  # the search over radii stops within this share, or after so many


def cover_bound(
    problem: Problem, picks: Array, k: int, weight: float, options: Options, resources: Resources
) -> CoverBound:
    """A bound that is tightest for k picks, and for about so much weight."""
    reach = Reach(FacilityLocation.of(problem), resources)
    graph = reach.graph(picks, np.random.default_rng(options.seed))
    is_all = weight >= (reach.covered + graph.weight.sum()) * (1 - 1e-11)
    prices = find_prices(
        graph,
        None if is_all else max(k, 1),
        resources.keeping_alive("certifying", options.deadline),
    )
    return CoverBound(reach, graph, prices)


def least_radius(
    problem: Problem,
    picks: Array,
    radius: float,
    quotas: Quotas,
    options: Options,
    resources: Resources,
) -> float:
    """A radius within which no set under the quotas covers enough, given some picks that do at `radius`."""
    low, high, step = 0.0, radius, 4 * _CLOSE
    weight, in_time = (
        wanted_weight(problem, options.coverage),
        resources.keeping_alive("certifying", options.deadline),
    )
    for _ in range(_MOST_TRIES):
        tried = (low + high) / 2 if low else high * (1 - step)
        bound = cover_bound(problem.within(tried), picks, quotas.size, weight, options, resources)
        low, high = (tried, high) if bound.most_weight(quotas) < weight else (low, tried)
        step = min(3 * step, 0.5)
        if low >= high * (1 - _CLOSE) or not in_time():
            break
    return low
