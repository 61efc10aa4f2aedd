"""One facility location, with its scores already a ranking: exact, refined or approximate."""

from collections.abc import Sequence

from handful.constraints.base import Constraint
from handful.objectives.facility_location import FacilityLocation
from handful.problem.options import Options
from handful.problem.problem import Problem
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.solvers.approximate import solving as approximate
from handful.solvers.optimum import refining
from handful.solvers.reach.refining import better_cover, better_routes
from handful.solvers.scoring import same_scores, scored_greedy


def solve_single(
    problem: Problem, constraints: Sequence[Constraint], options: Options, resources: Resources
) -> Selection:
    """The greedy's picks, or the approximate search's, improved by swaps if the options say so."""
    if problem.in_blocks:
        return approximate.solve_approximately(problem, constraints, options, resources)
    f = FacilityLocation.of(problem).prepared(None, options)
    if options.refine:
        resources.memory.require(refining.least_memory(f, problem.shape))
    picks = scored_greedy(f, constraints, options, resources)
    return refined(f, constraints, picks, options, resources) if options.refine else picks


def refined(
    f: FacilityLocation,
    constraints: Sequence[Constraint],
    picks: Selection,
    options: Options,
    resources: Resources,
) -> Selection:
    """Picks that are at least as good as these, in their own greedy order."""
    if f.problem.scores is not None:
        if not f.problem.ranking.factor or len(picks) < 2:
            return picks
        constraints = [same_scores(f.problem, constraints, picks.indices, options)]
    if f.space.scale.is_binary:
        return better_cover(f, constraints, picks, options, resources)
    if f.problem.measure.has_gaps:
        return better_routes(f, constraints, picks, options, resources)
    return refining.refined(f, constraints, picks, options, resources)


def least_memory(problem: Problem, k: int, options: Options) -> int:
    """The bytes that `solve_single` needs for about k picks."""
    if problem.in_blocks:
        return approximate.least_memory(problem, k)
    return exact_memory(FacilityLocation.of(problem), options, problem.shape)


def exact_memory(f: FacilityLocation, options: Options, shape: tuple[int, int]) -> int:
    """The bytes that the greedy, and any refining, need for a part of f that has this shape."""
    return refining.least_memory(f, shape) if options.refine else f.least_memory(shape)
