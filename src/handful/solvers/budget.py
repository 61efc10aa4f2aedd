"""The greedy under budgets, which takes the best of several runs."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from handful.constraints.base import Constraint
from handful.constraints.knapsack import Knapsack
from handful.engines.queue import Ranking
from handful.objectives.base import Objective
from handful.problem.options import Options
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.solvers.greedy import COVERED, greedy

_KNAPSACK_GUARANTEE = (1 - 1 / math.e) / 2


def best_greedy(
    f: Objective, constraints: Sequence[Constraint], options: Options, resources: Resources
) -> Selection:
    """The greedy; under budgets, the best of its runs by gain per cost and by gain.

    Of runs that reach a coverage, the best is the cheapest.
    """
    knapsacks = [constraint for constraint in constraints if isinstance(constraint, Knapsack)]
    by_gain = greedy(f, constraints, options, resources)
    if not knapsacks:
        return by_gain
    cost = np.sum([knapsack.shares() for knapsack in knapsacks], axis=0)
    per_cost, over_baseline, opening = Ranking(1.0, np.zeros(f.n), cost), f.from_baseline(), []
    if over_baseline is not f:
        # Rank by gain over the baseline until that is zero; then go on with f itself.
        until_zero = replace(options, coverage=None, stop_at_zero=True)
        opening = list(greedy(over_baseline, constraints, until_zero, resources, per_cost))
    runs = [greedy(f, constraints, options, resources, per_cost, opening), by_gain]
    if covered := [run for run in runs if run.stop_reason == COVERED]:
        return min(covered, key=lambda run: cost[run.indices].sum())
    # The guarantee is proved for gains from nothing, so that run is made too, unless another already
    # has the guaranteed share of the most that any set could.
    if opening and max(run.value for run in runs) < _KNAPSACK_GUARANTEE * f.upper_limit():
        runs.append(greedy(f, constraints, options, resources, per_cost))
    return max(runs, key=lambda run: (run.covered or 0, run.value))
