"""Farthest points in few dimensions.

The points lie in buckets along a Z-order curve, and sixteen buckets make a region. Each bucket and
region knows its box, its largest separation from the picks, and its best row. A new pick visits only
the boxes that are nearer to it than their largest separation.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from handful.engines.queue import rounded
from handful.inputs.arrays import Array, runs, scattered
from handful.runtime.compiled.jit import direct, inline, int64, kernel
from handful.runtime.compiled.lanes import (
    WIDTH,
    Real,
    aligned,
    bits,
    largest,
    like,
    load,
    lowest_bit,
    padded,
    store,
    where,
    widen,
)
from handful.runtime.resources import Resources
from handful.similarities.dense import Dense, native
from handful.similarities.formula import Formula, accumulate, loss, losses_at

MOST_COLUMNS = 8  # with more, a pick reaches most boxes
_BUCKET, _REGION = 4 * WIDTH, 4 * WIDTH * WIDTH  # points
_REACH, _RANK, _ROW, _PLACE, _BOX = range(5)  # a box's lines; from _BOX on, each axis's two ends
_TASK = 64 * _REGION


class Layout(NamedTuple):
    """Points in the curve's order. Past the last, they repeat it."""

    formula: Formula
    points: Array  # (axes, places)
    rows: Array
    separation: Array  # from the nearest pick
    owner: Array  # that pick's position
    barred: Array  # -inf for a point that may not be picked, else 0
    buckets: Array  # (lines, boxes)
    regions: Array
    axes: tuple[int, ...]  # its length is part of its type, so loops over the axes are unrolled


@kernel
def _curve_keys(X: Array, low: Array, step: Array, spread: Array, first: int, keys: Array) -> None:
    """Each row's place on the curve, with its number in the low bits."""
    for i in range(len(X)):
        key = np.int64(first + i)
        for j in range(X.shape[1]):
            key |= (
                spread[np.uint32(min(max((X[i, j] - low[j]) * step[j], 0), len(spread) - 1))] << j
            )
        keys[i] = key


@kernel
def _lay_out(X: Array, keys: Array, mask: int, first: int, end: int, layout: Layout) -> None:
    for at in range(first, end):
        layout.rows[at] = row = keys[min(at, len(keys) - 1)] & mask
        layout.separation[at], layout.owner[at], layout.barred[at] = math.inf, -1, 0
        for j in range(len(layout.axes)):
            layout.points[j, at] = X[row, j]
    for bucket in range(first // _BUCKET, end // _BUCKET):
        for j in range(len(layout.axes)):
            low = high = load(layout.points, (j, bucket * _BUCKET))
            for at in range(bucket * _BUCKET, (bucket + 1) * _BUCKET, WIDTH):
                x = load(layout.points, (j, at))
                low, high = min(low, x), max(high, x)
            layout.buckets[_BOX + 2 * j, bucket] = -largest(-low)
            layout.buckets[_BOX + 2 * j + 1, bucket] = largest(high)


@inline
def _in_reach(layout: Layout, boxes: Array, first: int, point: Array) -> int:
    """Which of sixteen boxes have a point that this one may be the nearest pick to."""
    u = widen(0.0)
    for j in range(len(layout.axes)):
        low, high = load(boxes, (_BOX + 2 * j, first)), load(boxes, (_BOX + 2 * j + 1, first))
        u = accumulate(layout.formula, u, max(max(low - point[j], point[j] - high), 0.0), j)
    return bits(u < load(boxes, (_REACH, first)))


@inline
def _open_separations(layout: Layout, at: int) -> Real:
    return load(layout.separation, at) + widen(load(layout.barred, at))


@inline
def _rank_bucket(layout: Layout, bucket: int) -> None:
    first, most = bucket * _BUCKET, widen(-1.0)
    for at in range(first, first + _BUCKET, WIDTH):
        most = max(most, _open_separations(layout, at))
    close, best, row, place = largest(most) * (1 - 1e-8) - 1e-320, -1.0, 0, 0
    for at in range(first, first + _BUCKET, WIDTH):
        rivals = bits(close < _open_separations(layout, at))
        while rivals:
            own = at + lowest_bit(rivals)
            rank = rounded(loss(layout.formula, layout.separation[own]))
            if rank > best or (rank == best and layout.rows[own] < row):
                best, row, place = rank, layout.rows[own], own
            rivals &= rivals - 1
    layout.buckets[_RANK, bucket], layout.buckets[_ROW, bucket] = best, row
    layout.buckets[_PLACE, bucket] = place


@inline
def _best_box(boxes: Array, first: int, end: int) -> int:
    """The box with the highest rank, and of those the lowest row."""
    most, best = widen(-1.0), -1
    for at in range(first, end, WIDTH):
        most = max(most, load(boxes, (_RANK, at)))
    rank = largest(most)
    for at in range(first, end, WIDTH):
        rivals = bits(load(boxes, (_RANK, at)) < rank) ^ 0xFFFF
        while rivals:
            box = at + lowest_bit(rivals)
            best = box if best < 0 or boxes[_ROW, box] < boxes[_ROW, best] else best
            rivals &= rivals - 1
    return best


@inline
def _rank_region(layout: Layout, region: int) -> None:
    bucket = _best_box(layout.buckets, region * WIDTH, (region + 1) * WIDTH)
    layout.regions[_REACH, region] = largest(load(layout.buckets, (_REACH, region * WIDTH)))
    for line in (_RANK, _ROW, _PLACE):
        layout.regions[line, region] = layout.buckets[line, bucket]


@inline
def _cover_bucket(layout: Layout, bucket: int, point: Array, position: int) -> None:
    most, leader = widen(0.0), int64(layout.buckets[_PLACE, bucket])
    for at in range(bucket * _BUCKET, (bucket + 1) * _BUCKET, WIDTH):
        u, now = widen(0.0), load(layout.separation, at)
        for j in range(len(layout.axes)):
            u = accumulate(
                layout.formula, u, abs(widen(load(layout.points, (j, at))) - point[j]), j
            )
        store(
            layout.owner, at, where(u < now, like(layout.owner, position), load(layout.owner, at))
        )
        store(layout.separation, at, min(u, now))
        most = max(most, min(u, now))
    is_first = layout.buckets[_REACH, bucket] == math.inf
    layout.buckets[_REACH, bucket] = largest(most)
    if is_first or layout.owner[leader] == position:  # else it still leads
        _rank_bucket(layout, bucket)


@kernel
def _cover(layout: Layout, point: Array, position: int) -> None:
    for first in range(0, layout.regions.shape[1], WIDTH):
        regions = _in_reach(layout, layout.regions, first, point)
        while regions:
            region = first + lowest_bit(regions)
            buckets = _in_reach(layout, layout.buckets, region * WIDTH, point)
            while buckets:
                _cover_bucket(layout, region * WIDTH + lowest_bit(buckets), point, position)
                buckets &= buckets - 1
            _rank_region(layout, region)
            regions &= regions - 1


@kernel
def _farthest(layout: Layout, allowed: Array) -> int:
    """The place of the best allowed point, or -1."""
    while True:
        region = _best_box(layout.regions, 0, layout.regions.shape[1])
        place = int64(layout.regions[_PLACE, region])
        if layout.regions[_RANK, region] < 0:
            return -1
        if allowed[layout.rows[place]]:
            return place
        layout.barred[place] = -math.inf
        _rank_bucket(layout, place // _BUCKET)
        _rank_region(layout, region)


@kernel
def _pick_on(
    layout: Layout, allowed: Array, position: int, point: Array, rows: Array, losses: Array
) -> int:
    """Pick the farthest allowed point until `rows` is full, and count the picks."""
    for i in range(len(rows)):
        place = _farthest(layout, allowed)
        if place < 0:
            return i
        rows[i], losses[i] = layout.rows[place], loss(layout.formula, layout.separation[place])
        allowed[rows[i]] = False
        for j in range(len(point)):
            point[j] = layout.points[j, place]
        _cover(layout, point, int64(position + i))
    return len(rows)


@kernel
def _write_out(layout: Layout, first: int, end: int, losses: Array, owner: Array) -> None:
    for at in range(first, end):
        row = np.uint32(layout.rows[at])
        losses[row], owner[row] = layout.separation[at], layout.owner[at]


class Buckets:
    """Each row's distance to the nearest of some points, for a symmetric space of unscaled rows."""

    def __init__(self, space: Dense, resources: Resources) -> None:
        self.X, self.resources = native(space.A, space.lossless), resources
        (n, columns), self.added = self.X.shape, 0
        places = -(-n // _REGION) * _REGION
        self.layout = layout = Layout(
            space.formula,
            aligned((columns, places), self.X.dtype),
            np.empty(places, np.int32),
            aligned(places, float),
            aligned(places, np.int32),
            aligned(places, np.float32),
            np.zeros((_BOX + 2 * columns, places // _BUCKET)),
            np.zeros((_BOX + 2 * columns, padded(places // _REGION))),
            tuple(range(columns)),
        )
        keys, mask = self._sorted_keys(), (1 << n.bit_length()) - 1
        tasks = [(self.X, keys, mask, run.start, run.stop, layout) for run in runs(places, _TASK)]
        resources.run(_lay_out, tasks)
        ends, used = layout.buckets[_BOX:].reshape(2 * columns, -1, WIDTH), slice(places // _REGION)
        layout.regions[_BOX::2, used] = ends[::2].min(axis=2)
        layout.regions[_BOX + 1 :: 2, used] = ends[1::2].max(axis=2)
        layout.buckets[_REACH] = layout.regions[_REACH, used] = np.inf
        layout.regions[_RANK] = -1
        self._cover = direct(_cover, layout, np.empty(columns), 0)
        self._farthest = direct(_farthest, layout, np.empty(0, bool))

    def _sorted_keys(self) -> Array:
        """The curve fills a cube around nearly all the rows, so that an outlier does not shrink them."""
        n, columns = self.X.shape
        sample = np.sort(self.X[scattered(512, n)], axis=0).astype(float)
        depth = min(12, (63 - n.bit_length()) // columns)
        step = np.full(columns, 2**depth / (1.1 * (sample[-3] - sample[2]).max() or 1))
        low, spread = (sample[-3] + sample[2] - 2**depth / step) / 2, np.zeros(1, np.int64)
        for bit in range(depth):
            spread = np.concatenate([spread, spread | 1 << (n.bit_length() + bit * columns)])
        keys = np.empty(n, np.int64)
        tasks = [(self.X[run], low, step, spread, run.start, keys[run]) for run in runs(n, _TASK)]
        self.resources.run(_curve_keys, tasks)
        keys.sort()
        return keys

    def add(self, point: Array) -> None:
        """Count one more point."""
        point = np.array(point, float)
        self.first: Array = self.first if self.added else point
        self._cover(self.layout, point, self.added)
        self.added += 1

    def farthest(self, allowed: Array) -> tuple[int, float]:
        """The allowed row that is farthest from the points, and its distance; -1 if there is none."""
        if (place := self._farthest(self.layout, allowed)) < 0:
            return -1, 0.0
        distance = losses_at(self.layout.formula, self.layout.separation[place : place + 1])
        return self.layout.rows.item(place), distance.item()

    def distances(self, rows: Array) -> Array:
        """These rows' distances to their nearest points."""
        if not self.added:
            return np.full(len(rows), np.inf)
        return losses_at(self.layout.formula, self.layout.separation[self._places[rows]])

    @cached_property
    def _places(self) -> Array:
        return np.argsort(self.layout.rows[: len(self.X)])

    def add_farthest(self, allowed: Array, most: int) -> tuple[Array, Array]:
        """Add the farthest allowed row, up to so many times. Returns those rows and their distances."""
        rows, losses, point = np.empty(most, np.int64), np.empty(most), np.empty(self.X.shape[1])
        count = _pick_on(self.layout, allowed, self.added, point, rows, losses)
        self.added += count
        return rows[:count], losses[:count]

    def allow_all(self) -> None:
        """Forget which rows were not allowed."""
        self.layout.barred[:] = 0
        if self.added:  # covering by the first point again changes nothing, and ranks every bucket
            self.layout.buckets[_REACH] = np.inf
            self.layout.regions[_REACH, : len(self.layout.rows) // _REGION] = np.inf
            self._cover(self.layout, self.first, 0)

    def outcome(self) -> tuple[Array, Array]:
        """Each row's distance to its nearest point, and that point's position."""
        separations, owner = np.empty(len(self.X)), np.empty(len(self.X), np.int64)
        tasks = [
            (self.layout, run.start, run.stop, separations, owner)
            for run in runs(len(self.X), _TASK)
        ]
        self.resources.run(_write_out, tasks)
        return losses_at(self.layout.formula, separations) if self.added else separations, owner
