"""The true result for some picks, wherever the rows live."""

import math
from dataclasses import replace

import numpy as np

from handful.inputs.arrays import Array
from handful.objectives.facility_location import FacilityLocation
from handful.problem.problem import Problem
from handful.runtime.memory import PICK_BYTES
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.solvers.workers import block_workers


def evaluate(problem: Problem, indices: Array, resources: Resources) -> Selection:
    """The coverage that these rows give, taken in this order. Scores play no part."""
    if not problem.in_blocks:
        return _evaluate(resources, problem, indices)
    workers, given = block_workers(problem, resources, len(indices)), len(problem.given)
    used = np.concatenate([problem.given, indices])
    picked = problem.part(used if len(used) else problem.candidates[:1], None)
    workers.task_bytes += PICK_BYTES * (picked.n + len(problem.sides.outside or ()))
    positions = np.arange(given, given + len(indices))
    tasks = [(picked.part(None, block), positions) for block in workers.blocks(len(problem.weight))]
    parts: list[Selection] = workers.run("assigning rows", _evaluate, tasks)
    gains, weights = (
        np.sum([getattr(part, name) for part in parts], axis=0) for name in ("gains", "weights")
    )
    return joined(parts, Selection(indices, gains, 0.0, weights=weights))


def _evaluate(resources: Resources, problem: Problem, indices: Array) -> Selection:
    return FacilityLocation.of(problem).evaluate_within(indices, resources)


def joined(
    parts: list[Selection], picks: Selection, order: Array | slice = slice(None)
) -> Selection:
    """The picks with the value, and what each target has, from results for runs of the targets."""

    def each_target(name: str) -> Array | None:
        arrays = [getattr(part, name) for part in parts]
        return None if arrays[0] is None else np.concatenate(arrays)[order]

    return replace(
        picks,
        value=math.fsum(part.value for part in parts),
        labels=each_target("labels"),
        similarities=each_target("similarities"),
        distances=each_target("distances"),
        cost=None if parts[0].cost is None else math.fsum(part.cost or 0 for part in parts),
        radius=parts[0].radius,
    )
