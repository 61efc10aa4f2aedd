"""Points in k-d order, and boxes around them.

In k-d order, every aligned run of 2ʲ points is a cell of a k-d tree, so the order is the tree.
"""

from typing import NamedTuple

import numpy as np

from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import inline, int64, kernel
from handful.runtime.compiled.lanes import WIDTH, aligned, largest, load, padded
from handful.runtime.resources import Resources

LEAF = (
    WIDTH  # the points of a cell this short are bounded together, so their order is left as it is
)
_TASK_ROWS = 1 << 14  # cells of this size are finished in one task, while they are in cache


def root_size(count: int) -> int:
    """The length of the one aligned run that holds all the points."""
    return 1 << (count - 1).bit_length()


def arrange(points: Array, stratum: Array, resources: Resources) -> Array:
    """Put the points in k-d order in place, and return where each came from.

    Points of different strata are far apart, so each stratum is kept together. Only the cells in which
    one ends then have points of two.
    """
    order = np.arange(len(points), dtype=np.int32)
    if stratum.any():
        order[:] = np.argsort(stratum, kind="stable")
        points[:], stratum = points[order], stratum[order]
    size = root_size(len(points))
    while size > LEAF:
        down_to = size // 2 if size > _TASK_ROWS else LEAF
        cells = [slice(i, i + size) for i in range(0, len(points), size)]
        resources.run(
            _halve, [(points[cell], order[cell], stratum[cell], size, down_to) for cell in cells]
        )
        size = down_to
    return order


@inline
def _partition(points: Array, order: Array, axis: int, low: int, high: int, pivot: float) -> int:
    """Move the points under the pivot to the front. It always swaps, so it never mispredicts."""
    for i in range(low, high):
        under = points[i, axis] < pivot
        order[i], order[low] = order[low], order[i]
        for j in range(points.shape[1]):
            points[i, j], points[low, j] = points[low, j], points[i, j]
        low += under
    return low


@kernel
def _halve(points: Array, order: Array, stratum: Array, size: int, down_to: int) -> None:
    """Split each cell across its widest axis, until cells are `down_to` long."""
    seed = 1
    while size > down_to:
        for start in range(0, len(points) - size // 2, size):
            low, middle, high = int64(start), start + size // 2, min(start + size, len(points))
            while stratum[low] != stratum[middle]:  # only the stratum at the middle is split
                low += 1
            while stratum[high - 1] != stratum[middle]:
                high -= 1
            axis, widest = 0, 0.0
            for j in range(points.shape[1]):
                least = most = points[low, j]
                for i in range(low + 1, high):
                    least, most = min(least, points[i, j]), max(most, points[i, j])
                if most - least > widest:
                    axis, widest = j, most - least
            while low < middle < high:  # quickselect
                seed = seed * 48271 % 2147483647
                pivot = points[low + (seed * (high - low) >> 31), axis]
                cut = _partition(points, order, axis, low, high, pivot)
                if cut == low:  # the pivot is the least: set all its equals aside at once
                    cut = _partition(points, order, axis, low, high, np.nextafter(pivot, np.inf))
                    low = min(cut, middle)
                elif cut <= middle:
                    low = cut
                else:
                    high = cut
        size //= 2


class Index(NamedTuple):
    """A 16-way tree over the targets. Its places are the targets, then each level of boxes.

    A group is 16 places that start at a multiple of 16, and one box above it encloses them.
    """

    low: Array  # (dimensions, places); for a target, its coordinates
    high: Array  # (dimensions, boxes)
    threshold: Array  # (places,) the highest threshold among the targets in each place
    below: Array  # (boxes,) where the group that a box encloses starts
    above: Array  # (groups,) the place of the box that encloses a group; -1 at the top
    leaves: int  # the place of the first box
    roots: int  # and of the first box of the top level
    axes: tuple[int, ...]  # its length is part of its type, so loops over the axes are unrolled


def build_index(targets: Array, dtype: np.dtype) -> Index:
    """The index over targets in k-d order, with every threshold at -inf."""
    levels = [padded(len(targets))]
    while len(levels) == 1 or levels[-1] > 4 * WIDTH:
        levels.append(padded(levels[-1] // WIDTH))
    places, dimensions = sum(levels), targets.shape[1]
    index = Index(
        aligned((dimensions, places), float),
        aligned((dimensions, places - levels[0]), float),
        aligned(places, dtype),
        np.empty(places - levels[0], np.int32),
        np.full(places // WIDTH, -1, np.int32),
        levels[0],
        places - levels[-1],
        tuple(range(dimensions)),
    )
    index.threshold[:] = -np.inf
    index.low[:, : len(targets)] = targets.T
    index.low[:, len(targets) : levels[0]] = targets[-1, :, None]
    _enclose(index, np.array(levels))
    return index


@kernel
def _enclose(index: Index, levels: Array) -> None:
    first = 0
    for level in range(len(levels) - 1):
        boxes = first + levels[level]
        for box in range(boxes, boxes + levels[level + 1]):
            group = min(first + (box - boxes) * WIDTH, boxes - WIDTH)  # spare boxes copy the last
            index.below[box - index.leaves] = group
            if index.above[group // WIDTH] < 0:
                index.above[group // WIDTH] = box
            for j in range(len(index.axes)):
                lows = load(index.low, (j, group))
                highs = load(index.high, (j, group - index.leaves)) if level else lows
                index.low[j, box] = -largest(-lows)
                index.high[j, box - index.leaves] = largest(highs)
        first = boxes


@inline
def list_roots(index: Index, groups: Array) -> int:
    """Write the top level's groups into `groups`, and count them."""
    count = (len(index.threshold) - index.roots) // WIDTH
    for i in range(count):
        groups[i] = index.roots + i * WIDTH
    return count


@kernel
def update_thresholds(index: Index, groups: Array) -> None:
    """Bring the boxes above these groups of targets, in increasing order, up to date."""
    count = len(groups)
    while count and index.above[groups[0] // WIDTH] >= 0:
        kept = 0
        for i in range(count):
            box = index.above[groups[i] // WIDTH]
            index.threshold[box] = largest(load(index.threshold, groups[i]))
            if kept == 0 or groups[kept - 1] != box - box % WIDTH:
                groups[kept] = box - box % WIDTH
                kept += 1
        count = kept
