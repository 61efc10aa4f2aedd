"""Find the best candidate: refresh a stale box, split a fresh one, decide the best point of a leaf."""

import math
from typing import NamedTuple

import numpy as np

from handful.engines.coverage import Coverage, deciding_gain
from handful.engines.queue import NEVER, Queue, Ranking, pop, push, rank, sink
from handful.engines.tree.bounds import (
    Scratch,
    Targets,
    gain_bound,
    groups_in_reach,
    leaf_bounds,
    list_live,
)
from handful.engines.tree.layout import LEAF, update_thresholds
from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import FALSE, as_kernel, inline, int64, kernel
from handful.similarities.dense import Vectors, exact_losses

NONE_LEFT, NOT_YET = -1, -2
_LOOK = FALSE  # a literal False would have numba compile `exact_gain` a second time

# Work is counted in groups of 16 targets, each about 10 ns.
_WORK_PER_CALL = 5_000_000  # then Python gets a turn, to notice Ctrl-C
_WORK_FOR_THREADS = 16_000  # a batch that costs this much is worth handing to other threads

# How an entry was last bounded: as a box, as a box that is one point, or point by point.
_BOX, _POINT, _EACH = 0, 1, 2

# What `BoxSearch.counters` holds.
WAITING = 0  # how many boxes of the batch await a bound
BOX_WORK = 1  # what a box's bound last cost
_BOUNDED = 2  # how many boxes have been bounded for this pick
_KNOWN_AT, _KNOWN_STEP, _KNOWN_COUNT = 3, 4, 5  # whose losses `BoxSearch.losses` are


def new_counters() -> Array:
    """The counters of a search that has done nothing."""
    return np.array([0, 0, 0, 0, NEVER, 0])


class Boxes(NamedTuple):
    """What is needed to bound a box of candidates."""

    targets: Targets
    points: Array  # the candidates, in k-d order
    rows: Array  # their row numbers
    ranking: Ranking
    ranks: Array  # of each point of a leaf that was bounded point by point
    decided: Array  # the step at which that rank came from the deciding gain


class BoxSearch(NamedTuple):
    """The queue, and the exact losses of the point that was last decided."""

    queue: Queue
    batch: Array
    counters: Array
    vectors: Vectors
    coverage: Coverage
    live: Array
    losses: Array


@inline
def _fit(boxes: Boxes, scratch: Scratch, allowed: Array, start: int, stop: int) -> tuple[int, bool]:
    """Make the box at hand that of the allowed candidates: (their lowest row, is it a point?)."""
    low, high, lowest = scratch.low, scratch.high, len(allowed)
    dimensions = len(boxes.targets.tree.axes)
    for j in range(dimensions):
        low[j], high[j] = math.inf, -math.inf
    for i in range(start, stop):
        if allowed[boxes.rows[i]]:
            lowest = min(lowest, int64(boxes.rows[i]))
            for j in range(dimensions):
                low[j], high[j] = min(low[j], boxes.points[i, j]), max(high[j], boxes.points[i, j])
    is_point = True
    for j in range(dimensions):
        is_point &= low[j] == high[j]
        centre = (low[j] + high[j]) / 2
        scratch.half[j] = max(high[j] - centre, centre - low[j]) * (1 + boxes.targets.slack)
        scratch.centre[j] = centre
    return lowest, is_point


@inline
def _set_rank(boxes: Boxes, allowed: Array, box: np.void, gain: float) -> None:
    """Lower a box's rank to the best that this gain gives any of its candidates."""
    best = rank(boxes.ranking, box["row"], gain)
    if len(boxes.ranking.score):
        for row in boxes.rows[box["start"] : box["start"] + box["size"]]:
            if allowed[row]:
                best = max(best, rank(boxes.ranking, row, gain))
    box["rank"] = min(box["rank"], best)


@inline
def _lead(boxes: Boxes, allowed: Array, leaf: np.void) -> int:
    """Give a leaf the rank and row of its best allowed point, and return that point's position."""
    best, ranks, rows = -1, boxes.ranks, boxes.rows
    for at in range(leaf["start"], min(leaf["start"] + leaf["size"], len(rows))):
        if allowed[rows[at]] and (
            best < 0
            or ranks[at] > ranks[best]
            or (ranks[at] == ranks[best] and rows[at] < rows[best])
        ):
            best = at
    leaf["rank"], leaf["row"] = ranks[best], rows[best]
    return best


@inline
def _bound_each(
    boxes: Boxes, scratch: Scratch, leaf: np.void, stop: int, groups: Array, uncovered: bool
) -> None:
    start = leaf["start"]
    for lane in range(LEAF):
        for j in range(len(boxes.targets.tree.axes)):
            scratch.offsets[j, lane] = (
                boxes.points[min(start + lane, stop - 1), j] - scratch.centre[j]
            )
    leaf_bounds(boxes.targets, scratch, groups, uncovered)
    for at in range(start, stop):
        bound = rank(boxes.ranking, boxes.rows[at], scratch.gains[at - start])
        boxes.ranks[at], boxes.decided[at] = min(bound, leaf["rank"]), NEVER


@inline
def _bound_boxes(
    boxes: Boxes,
    scratch: Scratch,
    allowed: Array,
    batch: Array,
    first: int,
    stride: int,
    step: int,
    uncovered: bool,
) -> int:
    """Give some boxes fresh bounds, or size 0 if they have no allowed row. Returns the work done."""
    work = 0
    for i in range(first, len(batch), stride):
        box = batch[i]
        stop = min(box["start"] + box["size"], len(boxes.rows))
        row, is_point = _fit(boxes, scratch, allowed, box["start"], stop)
        if row == len(allowed):
            box["size"] = 0
            continue
        groups = scratch.groups[groups_in_reach(boxes.targets, scratch)]
        box["row"], box["stamp"] = row, 2 * step
        if box["point"] == _EACH:
            _bound_each(boxes, scratch, box, stop, groups, uncovered)
            _lead(boxes, allowed, box)
        else:
            box["point"] = _POINT if is_point else _BOX
            gain = gain_bound(boxes.targets, scratch, groups, uncovered, is_point)
            _set_rank(boxes, allowed, box, gain)
        work += len(groups) * (3 if box["point"] == _EACH else 1) + 10
    return work


bound_boxes = as_kernel(_bound_boxes)


@kernel
def exact_gain(
    boxes: Boxes, search: BoxSearch, scratch: Scratch, at: int, step: int, pick: bool
) -> float:
    """The deciding gain of the candidate at a position; if `pick`, it becomes a pick."""
    counters, targets = search.counters, boxes.targets
    known = counters[_KNOWN_STEP] == step
    for j in range(len(targets.tree.axes)):
        known &= boxes.points[at, j] == boxes.points[counters[_KNOWN_AT], j]
        scratch.centre[j], scratch.half[j] = boxes.points[at, j], 0.0
    groups = scratch.groups[groups_in_reach(targets, scratch)]
    if not known:
        count = list_live(targets, scratch, groups, search.live)
        exact_losses(search.vectors, at, search.live[:count], search.losses)
        counters[_KNOWN_AT], counters[_KNOWN_STEP], counters[_KNOWN_COUNT] = at, step, count
    live_targets = search.live[: counters[_KNOWN_COUNT]]
    gain = deciding_gain(search.coverage, live_targets, search.losses, step if pick else -1)
    if pick:
        update_thresholds(targets.tree, groups)
    return gain


@inline
def _first_allowed(boxes: Boxes, allowed: Array, box: np.void) -> int:
    for at in range(box["start"], min(box["start"] + box["size"], len(boxes.rows))):
        if allowed[boxes.rows[at]]:
            return at
    return -1


@inline
def _is_to_decide(box: np.void, step: int) -> bool:
    return box["point"] != _BOX and box["stamp"] == 2 * step


@kernel
def advance(
    boxes: Boxes, search: BoxSearch, scratch: Scratch, allowed: Array, step: int, uncovered: bool
) -> int:
    """The best allowed row, NONE_LEFT, or NOT_YET: bound any waiting boxes and call again."""
    queue, batch, counters = search.queue, search.batch, search.counters
    top = queue.entries[1]
    work = 0
    while work < _WORK_PER_CALL:
        for i in range(counters[WAITING]):
            if batch[i]["size"]:
                push(queue, batch[i])
        counters[_BOUNDED] += counters[WAITING]
        counters[WAITING] = waiting = 0
        if queue.length[0] == 0:
            return NONE_LEFT
        if top["stamp"] >= 2 * step and not allowed[top["row"]]:  # refused since it was bounded
            top["stamp"] = NEVER

        if _is_to_decide(top, step):
            is_leaf = top["point"] == _EACH
            at = _lead(boxes, allowed, top) if is_leaf else _first_allowed(boxes, allowed, top)
            if is_leaf and boxes.decided[at] == step:
                counters[_BOUNDED] = 0
                return top["row"]
            gain = exact_gain(boxes, search, scratch, at, step, _LOOK)
            if is_leaf:
                boxes.ranks[at] = min(boxes.ranks[at], rank(boxes.ranking, top["row"], gain))
                boxes.decided[at] = step
                _lead(boxes, allowed, top)
            else:
                _set_rank(boxes, allowed, top, gain)
                top["stamp"] += 1
            sink(queue, 1)
            work += counters[_KNOWN_COUNT] + 10
            continue
        # Batches widen as a search goes on, so that the bounds made in vain stay a small share.
        width = min(max(counters[_BOUNDED] // 6, len(batch) // 8), len(batch))
        shared = width > 2 and counters[BOX_WORK] * width > _WORK_FOR_THREADS
        while waiting == 0 or (
            shared and waiting + 2 <= width and queue.length[0] > 0 and not _is_to_decide(top, step)
        ):
            is_fresh = top["stamp"] >= 2 * step
            parts = 2 if is_fresh and top["size"] > LEAF else 1
            top["point"] = _EACH if is_fresh and parts == 1 else top["point"]
            for part in range(parts):
                batch[waiting] = top
                batch[waiting]["size"] //= parts
                batch[waiting]["start"] += part * batch[waiting]["size"]
                waiting += 1
            pop(queue)
        counters[WAITING] = waiting
        if shared:
            return NOT_YET
        cost = _bound_boxes(
            boxes, scratch, allowed, batch[:waiting], int64(0), int64(1), step, uncovered
        )
        counters[BOX_WORK] = cost // waiting
        work += cost
    return NOT_YET
