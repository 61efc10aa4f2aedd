"""From an objective and constraints to approximate picks, and how large each step is."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from handful.api.maximize import expected_size, solve
from handful.constraints.base import Allowance, Constraint
from handful.engines.queue import Ranking
from handful.inputs.arrays import Array
from handful.objectives.base import Modular, Objective
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.solvers.approximate.sharded import Sharded
from handful.solvers.approximate.shortlist import shortlist
from handful.solvers.approximate.sketch import PAIR_BYTES, sketch
from handful.solvers.greedy import Tactics

# Tuned on 100,000 sentence embeddings, with benchmarks/approximate.py.
_SURPLUS, _LEAST_SURPLUS = 6, 2  # listed rows for each pick
_LEAST_LISTED, _WORTH_CUTTING = 1500, 0.3
_REACH = 3  # a target sees as many rows of each tier as would hold this many picks
_TARGETS_PER_PICK, _LEAST_TARGETS = 1000, 10_000

_ENTRY_BYTES, _ENGINE_BYTES = 240, 8 << 20  # for each listed row and each target, and besides


def solve_either(
    objective: Objective, constraints: Sequence[Constraint], resources: Resources, tactics: Tactics
) -> Selection:
    """`solve`; for a `Sharded` objective and any scores, on a sketch, with the picks' true result."""
    factor, f = objective.terms()[0]
    if not isinstance(f, Sharded):
        return solve(objective, constraints, resources, tactics)
    scores = objective.apart()[1]
    limits = [constraint.settled(f.eligible()) for constraint in constraints]
    if k := expected_size(f, limits):
        listed, graph = _reduce(f, Ranking(factor, scores), limits, k, resources, tactics.seed)
        graph = factor * graph + Modular(scores[listed])
    else:
        listed, graph = np.arange(f.n), Modular(scores)
    picks = solve(graph, [limit.among(listed) for limit in limits], resources, tactics)
    del graph
    result = objective.evaluate_within(listed[picks.indices], resources)
    return replace(result, stop_reason=picks.stop_reason, exact=False)


def _target_bytes(listed: int, k: int) -> int:
    return min(math.ceil(_REACH * listed / k), listed) * PAIR_BYTES + _ENTRY_BYTES


def _reduce(
    f: Sharded,
    ranking: Ranking,
    constraints: Sequence[Constraint],
    k: int,
    resources: Resources,
    seed: int,
) -> tuple[Array, Objective]:
    """A shortlist for about k picks, and an objective of its rows alone, as large as memory allows."""
    allowed, rng = Allowance(f.eligible(), constraints).allowed, np.random.default_rng(seed)
    choices = int(np.count_nonzero(allowed))

    def least_bytes(listed: int) -> int:
        targets = min(len(f.V), 2 * listed + _LEAST_TARGETS)
        return targets * _target_bytes(listed, k) + listed * _ENTRY_BYTES + _ENGINE_BYTES

    least = min(_LEAST_SURPLUS * k, choices)
    spare = f.spare(resources, k, least_bytes(least))
    size = max(_SURPLUS * k, _LEAST_LISTED)
    size = choices if size > _WORTH_CUTTING * choices else size
    while size > least and 2 * least_bytes(size) > spare:
        size = max(size * 3 // 4, least)
    workers = f.workers(resources)
    listed, leads = shortlist(f, ranking, constraints, allowed, k, size, workers, rng)

    # The k leading rows are spread as the picks will be, so a target's nearest few of them reach
    # past any clump of near copies. Without them, no pick would seem to gain from such a clump.
    tiers = [
        (tier, min(math.ceil(_REACH * len(tier) / k), len(tier)))
        for tier in (np.flatnonzero(leads), np.flatnonzero(~leads))
        if len(tier)
    ]
    room = spare - len(listed) * _ENTRY_BYTES - _ENGINE_BYTES
    targets = min(max(_TARGETS_PER_PICK * k, _LEAST_TARGETS), room // _target_bytes(len(listed), k))
    return listed, sketch(f, listed, tiers, max(targets, len(listed) + 1000), workers, rng)
