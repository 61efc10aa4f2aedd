"""Each target's nearest few candidates, from tiles."""

from typing import Any, NamedTuple

import numpy as np

from handful.inputs.arrays import Array, Rows
from handful.runtime.compiled.jit import inline, kernel
from handful.runtime.compiled.lanes import WIDTH, aligned, bits, load, lowest_bit, padded
from handful.runtime.resources import Resources
from handful.similarities.catalogue import Binding, Similarity
from handful.similarities.rows import RowSpace
from handful.similarities.space import Space, count, numbers


class Nearest(NamedTuple):
    """For each target, a heap with the farthest on top. A place that is not filled has row -1."""

    separations: Array
    rows: Array


def none_yet(targets: int, few: int) -> Nearest:
    """Empty heaps."""
    return Nearest(np.full((targets, few), np.inf), np.full((targets, few), -1, np.int32))


def nearness(A: Any, V: Any, similarity: Similarity) -> Space:
    """A space whose losses rank pairs as the similarity does, and read the same for any rows."""
    space = Binding(A, similarity, V).tuned(covers_itself=False)
    return space.separations() if isinstance(space, RowSpace) else space


@inline
def _replace_farthest(separations: Array, rows: Array, separation: float, row: int) -> None:
    at, last = 0, len(rows) - 1
    while 2 * at < last:
        child = 2 * at + 1
        child += separations[min(child + 1, last)] > separations[child]
        if separations[child] <= separation:
            break
        separations[at], rows[at] = separations[child], rows[child]
        at = child
    separations[at], rows[at] = separation, row


@kernel
def _offer(tile: Array, rows: Array, targets: Array, bar: Array, nearest: Nearest) -> None:
    """Put each pair that is under its target's bar in place of that target's farthest."""
    for i in range(len(tile)):
        for j in range(0, tile.shape[1], WIDTH):
            live = bits(load(tile, (i, j)) < load(bar, j))
            while live:
                column = j + lowest_bit(live)
                heap = nearest.separations[targets[column]]
                _replace_farthest(heap, nearest.rows[targets[column]], tile[i, column], rows[i])
                bar[column] = heap[0]
                live &= live - 1


def offer(
    space: Space,
    candidates: slice,
    names: Array,
    targets: Rows,
    nearest: Nearest,
    resources: Resources,
) -> None:
    """Offer these candidates to these targets. `names` has what the heaps call each candidate."""
    side = 256 if resources.room(64 << 20) < 64 << 20 else 512
    whole, targets = isinstance(targets, slice), numbers(targets)
    size = min(side, count(candidates)) * min(side, padded(len(targets)))
    cells = aligned(size, space.dtype)
    for j in range(0, len(targets), side):
        some = targets[j : j + side]
        bar = np.full(padded(len(some)), -np.inf, space.dtype)
        bar[: len(some)] = nearest.separations[some, 0]
        for i in range(candidates.start, candidates.stop, side):
            rows = slice(i, min(i + side, candidates.stop))
            tile = cells[: count(rows) * len(bar)].reshape(-1, len(bar))
            space.fill(rows, slice(some[0], some[-1] + 1) if whole else some, tile)
            _offer(tile, names[rows], some, bar, nearest)
        resources.report("comparing rows", j, len(targets))


def nearest_of_all(space: Space, few: int, resources: Resources) -> Array:
    """For each target, the numbers of its nearest candidates, in no order."""
    candidates, targets = space.shape
    nearest = none_yet(targets, few)
    quick = space.cached(resources.room(1 << 62) // 3) if candidates > 256 else space
    names = np.arange(candidates, dtype=np.int32)
    offer(quick, slice(0, candidates), names, slice(0, targets), nearest, resources)
    return nearest.rows
