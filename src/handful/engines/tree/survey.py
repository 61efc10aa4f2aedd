"""Look at many single candidates without picking any."""

from handful.engines.tree.bounds import Scratch, Targets, gain_bound, groups_in_reach, list_live
from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import inline, kernel
from handful.similarities.dense import Vectors, exact_losses


@inline
def _reach_from(targets: Targets, scratch: Scratch, point: Array) -> slice:
    for j in range(len(targets.tree.axes)):
        scratch.centre[j], scratch.half[j] = point[j], 0.0
    return groups_in_reach(targets, scratch)


@kernel
def bound_points(targets: Targets, scratch: Scratch, points: Array, out: Array) -> None:
    """An upper bound on each point's gain."""
    for i in range(len(points)):
        groups = scratch.groups[_reach_from(targets, scratch, points[i])]
        out[i] = gain_bound(targets, scratch, groups, False, True)


@kernel
def list_pairs(
    targets: Targets, scratch: Scratch, vectors: Vectors, at: int, live: Array, losses: Array
) -> int:
    """Write out the targets that a candidate might improve, and its losses, and count them."""
    groups = scratch.groups[_reach_from(targets, scratch, vectors.A[at])]
    count = list_live(targets, scratch, groups, live)
    exact_losses(vectors, at, live[:count], losses)
    return count
