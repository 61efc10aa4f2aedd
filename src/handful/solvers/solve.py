"""From a problem to its picks: which solver runs, and the memory that it needs."""

from collections.abc import Sequence

from handful.constraints.base import Constraint, Size, expected_picks
from handful.problem.options import Options
from handful.problem.problem import Problem
from handful.runtime.memory import OPTIONS
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.solvers import scoring
from handful.solvers.groups import solve_within_groups
from handful.solvers.reach.smallest import solve_smallest_radius
from handful.solvers.single import least_memory, solve_single


def solve(
    problem: Problem, constraints: Sequence[Constraint], options: Options, resources: Resources
) -> Selection:
    """The picks for a problem, under any partition first and then the other constraints."""
    if problem.scores is not None or not all(isinstance(limit, Size) for limit in constraints):
        resources = resources.reserve(OPTIONS.of(*problem.shape))
    problem = scoring.with_ranking(problem, constraints, options)
    if options.smallest_radius:
        return solve_smallest_radius(problem, constraints, options, resources)
    if options.within_groups:
        return solve_within_groups(problem, constraints, options, resources)
    if resources.memory.limit is not None:  # so that the figure in a refusal is the last word
        k = expected_picks(problem.eligible(), constraints) or 0
        resources.memory.require(least_memory(problem, k, options))
    return solve_single(problem, constraints, options, resources)
