"""From a problem to approximate picks, and how large each step is."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from handful.constraints.base import Allowance, Constraint, Size, expected_picks
from handful.constraints.knapsack import Knapsack
from handful.constraints.quotas import as_quotas
from handful.engines.choice import uses_tree
from handful.inputs.arrays import Array
from handful.objectives.base import Modular
from handful.objectives.facility_location import FacilityLocation
from handful.problem.options import DEFAULT_OPTIONS, Options
from handful.problem.problem import Problem
from handful.runtime.memory import BLOCK_RESULTS, SKETCH, SKETCH_PAIR_BYTES
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.solvers.approximate.shortlist import shortlist
from handful.solvers.approximate.sketch import sketch, swapped
from handful.solvers.budget import best_greedy
from handful.solvers.evaluation import evaluate
from handful.solvers.greedy import greedy
from handful.solvers.optimum.refining import in_greedy_order
from handful.solvers.scoring import query_opening
from handful.solvers.workers import block_workers, thread_bytes

# Tuned on 100,000 sentence embeddings, with benchmarks/approximate.py.
_EXACT_PAIRS, _EXACT_SIDE = 10**8, 4096  # within either, the exact greedy is the quicker
_SURPLUS, _LEAST_SURPLUS = 6, 2  # listed rows for each pick
_LEAST_LISTED, _WORTH_CUTTING = 1500, 0.3  # a list of over this share of the rows has them all
_REACH = 3  # a target sees as many rows of each tier as would hold this many picks
_TARGETS_PER_PICK, _LEAST_TARGETS = 1000, 10_000


def approximating_pays(problem: Problem) -> bool:
    """Whether the approximate search is quicker than the exact greedy, or the only one that can run."""
    candidates, targets, sides = len(problem.candidates), len(problem.weight), problem.sides
    if any(side.on_cluster for side in sides.all()):
        return True
    if candidates * targets <= _EXACT_PAIRS or min(candidates, targets) <= _EXACT_SIDE:
        return False
    if sides.measure.is_precomputed:
        return False
    return not uses_tree(sides.part(first := np.zeros(1, int), first).space, candidates, targets)


def in_blocks(problem: Problem) -> Problem:
    """The problem for the approximate search, with a constant that takes no pass over the pairs."""
    sides = problem.sides
    constant = sides.measure.constant_bound(sides.all(), sides.targets, problem.weight)
    return replace(problem, in_blocks=True, constant=constant)


def solve_approximately(
    problem: Problem, constraints: Sequence[Constraint], options: Options, resources: Resources
) -> Selection:
    """The greedy's picks on a sketch of the problem, with their true result."""
    eligible = problem.eligible()
    limits = [constraint.settled(eligible) for constraint in constraints]
    if not (k := expected_picks(eligible, limits)):
        picks = best_greedy(Modular(np.zeros(problem.n)), limits, options, resources)
        rows = picks.indices
    else:
        allowed = np.flatnonzero(Allowance(eligible, limits).allowed)
        plain = replace(_given_as_baseline(problem, resources), candidates=allowed)
        listed, graph = _reduce(plain, limits, k, np.random.default_rng(options.seed), resources)
        picks = _on_sketch(
            graph, problem, listed, [limit.among(listed) for limit in limits], resources
        )
        rows = listed[picks.indices]
        del graph
    return replace(evaluate(problem, rows, resources), stop_reason=picks.stop_reason, exact=False)


def _on_sketch(
    graph: FacilityLocation,
    problem: Problem,
    listed: Array,
    limits: list[Constraint],
    resources: Resources,
) -> Selection:
    """The greedy's picks among the listed rows, with swaps if only their numbers are limited."""
    if problem.scores is not None:
        is_first = problem.best_comes_first
        opening = (
            query_opening(problem.scores[listed], graph.eligible(), limits) if is_first else []
        )
        return greedy(
            graph, limits, DEFAULT_OPTIONS, resources, problem.ranking.among(listed), opening
        )
    picks = best_greedy(graph, limits, DEFAULT_OPTIONS, resources)
    if len(picks) < 2 or any(isinstance(limit, Knapsack) for limit in limits):
        return picks
    quotas = as_quotas([*limits, Size(len(picks))], graph.eligible())
    return in_greedy_order(
        graph, swapped(graph, quotas, picks.indices, resources), picks, resources
    )


def _given_as_baseline(problem: Problem, resources: Resources) -> Problem:
    if not problem.has_given:
        return problem
    covered = evaluate(problem, problem.given[:0], resources).similarities
    sides = replace(problem.sides, outside=None)
    return replace(problem, sides=sides, given=problem.given[:0], baseline=covered)


def _target_bytes(listed: int, k: int) -> int:
    return min(math.ceil(_REACH * listed / k), listed) * SKETCH_PAIR_BYTES + SKETCH.target


def _least_sketch_bytes(problem: Problem, listed: int, k: int) -> int:
    targets = min(len(problem.weight), 2 * listed + _LEAST_TARGETS)
    return targets * _target_bytes(listed, k) + SKETCH.of(listed, 0)


def least_memory(problem: Problem, k: int) -> int:
    """The bytes for k picks: the tasks' or the sketch's, which are held in turn."""
    listed = min(_LEAST_SURPLUS * k, len(problem.candidates))
    most = max(_least_sketch_bytes(problem, listed, max(k, 1)), thread_bytes(problem, k + 16))
    return BLOCK_RESULTS.of(*problem.shape) + most


def _reduce(
    problem: Problem,
    constraints: Sequence[Constraint],
    k: int,
    rng: np.random.Generator,
    resources: Resources,
) -> tuple[Array, FacilityLocation]:
    """A shortlist for about k picks, and an objective of its rows alone, as large as memory allows."""
    resources.memory.require(least_memory(problem, k))
    spare = resources.memory.left() - BLOCK_RESULTS.of(*problem.shape)
    choices, size = len(problem.candidates), max(_SURPLUS * k, _LEAST_LISTED)
    size, least = (
        choices if size > _WORTH_CUTTING * choices else size,
        min(_LEAST_SURPLUS * k, choices),
    )
    while size > least and 2 * _least_sketch_bytes(problem, size, k) > spare:
        size = max(size * 3 // 4, least)
    workers = block_workers(problem, resources)
    listed, leads = shortlist(problem, constraints, k, size, workers, rng)

    # The k leading rows are spread as the picks will be, so a target's nearest few of them reach
    # past any clump of near copies. Without them, no pick would seem to gain from such a clump.
    tiers = [
        (tier, min(math.ceil(_REACH * len(tier) / k), len(tier)))
        for tier in (np.flatnonzero(leads), np.flatnonzero(~leads))
        if len(tier)
    ]
    fitting = (spare - SKETCH.of(len(listed), 0)) // _target_bytes(len(listed), k)
    targets = min(max(_TARGETS_PER_PICK * k, _LEAST_TARGETS), fitting)
    return listed, sketch(problem, listed, tiers, max(targets, len(listed) + 1000), workers, rng)
