"""The tree engine's state, and how it shares work between threads."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from handful.constraints.base import Allowance
from handful.engines.base import Engine, EngineInput
from handful.engines.coverage import PROFILE_ULPS, start_coverage
from handful.engines.queue import NEVER, new_queue
from handful.engines.tree.bounds import Scratch, Targets
from handful.engines.tree.farthest import farthest_loss
from handful.engines.tree.layout import LEAF, arrange, build_index, root_size, update_thresholds
from handful.engines.tree.search import (
    BOX_WORK,
    NOT_YET,
    WAITING,
    Boxes,
    BoxSearch,
    advance,
    bound_boxes,
    exact_gain,
    new_counters,
)
from handful.engines.tree.survey import bound_points, list_pairs
from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import direct
from handful.runtime.compiled.lanes import WIDTH, aligned
from handful.runtime.memory import TREE_COORDINATE, TREE_ENGINE
from handful.runtime.resources import Resources
from handful.similarities.dense import Dense, Vectors, native
from handful.similarities.formula import shrinkage
from handful.similarities.space import Space

_BOXES_PER_THREAD = 96  # in the widest batch
_LEAF_SHARE = 200  # with fewer leaves for each thread, there is nothing to share
_FARTHEST_TASK = 1 << 14  # points


def least_memory(space: Space, shape: tuple[int, int]) -> int:
    """The bytes that a run on the tree needs."""
    return TREE_ENGINE.of(*shape) + space.A.shape[1] * TREE_COORDINATE.of(*shape)


class TreeEngine(Engine):
    """Candidates and targets are held in k-d order; `rows` and `order` say where they came from."""

    def __init__(self, start: EngineInput, resources: Resources) -> None:
        space = start.space
        assert isinstance(space, Dense)
        resources.memory.require(least_memory(space, space.shape))
        self.resources = resources
        points, targets = space.points(start.candidates)
        self.order = order = arrange(targets, space.strata(targets), resources)
        self.rows = order if points is targets else arrange(points, space.strata(points), resources)
        self.rows = start.candidates.astype(np.int32)[self.rows]
        self.position = np.empty(space.shape[0], np.int32)
        self.position[self.rows] = np.arange(len(self.rows), dtype=np.int32)

        index = build_index(targets, space.dtype)
        coverage = start_coverage(
            start.loss[order],
            start.weight[order],
            start.min_loss[order],
            space.scale,
            space.dtype,
            exact=False,
        )
        index.threshold[: index.leaves] = coverage.threshold
        update_thresholds(index, np.arange(0, index.leaves, WIDTH, dtype=np.int32))
        epsilon, tiny = float(np.finfo(space.dtype).eps), float(np.finfo(space.dtype).tiny)
        shrink = shrinkage(space.formula, points.shape[1], epsilon)
        bounded = Targets(
            space.formula, index, *coverage.rounded(), shrink, PROFILE_ULPS * epsilon, tiny
        )
        self.boxes = Boxes(
            bounded,
            points,
            self.rows,
            start.ranking,
            np.empty(len(points)),
            np.empty(len(points), np.int32),
        )

        unscaled = np.ones(max(len(points), len(targets)))
        leaves = len(points) // LEAF + 2
        self.threads = min(resources.threads, 1 + leaves // _LEAF_SHARE)
        queue = new_queue(leaves)
        self.search = BoxSearch(
            queue,
            np.empty(
                2 if self.threads == 1 else _BOXES_PER_THREAD * self.threads, queue.entries.dtype
            ),
            new_counters(),
            Vectors(
                space.formula, native(points, float), unscaled, native(targets, float), unscaled
            ),
            coverage._replace(threshold=index.threshold),
            np.empty(len(targets), np.int32),
            np.empty(len(targets)),
        )
        self.scratch = self._new_scratch()
        self.step, self.uncovered = 0, coverage.uncovered
        self.restart_search()
        run, mask = (self.boxes, self.search, self.scratch), np.empty(0, bool)
        self.advance = partial(direct(advance, *run, mask, 0, True), *run)
        self.exact_gain = partial(direct(exact_gain, *run, 0, 0, True), *run)

    @cached_property
    def scratches(self) -> list[Scratch]:
        """One for each thread."""
        return [self._new_scratch() for _ in range(self.threads)]

    def _new_scratch(self) -> Scratch:
        index = self.boxes.targets.tree
        dimensions, places = index.low.shape
        room = aligned((5, WIDTH + 8), float)
        (centre, half, low, high), gains = room[:4, :dimensions], room[4]
        offsets, gaps = aligned((2, dimensions, WIDTH), index.threshold.dtype)
        groups = np.empty(places // WIDTH + WIDTH, np.int32)
        return Scratch(centre, half, low, high, groups, offsets, gaps, gains[:WIDTH])

    def reconsider(self) -> None:
        self.search.queue.entries[1]["stamp"] = NEVER

    def loss_of(self, target: int) -> float:
        return self.search.coverage.loss.item(self._places[target])

    @cached_property
    def _places(self) -> Array:
        return np.argsort(self.order)

    def restart_search(self) -> None:
        self.search.queue.entries[1] = (np.inf, 0, NEVER, 0, root_size(len(self.rows)), False)
        self.search.queue.length[0] = 1

    def best(self, allowance: Allowance) -> int:
        allowed = allowance.allowed
        while True:
            row = self.advance(allowed, self.step, self.uncovered)
            if row != NOT_YET:
                return row
            self._bound_waiting_boxes(allowed)

    def _bound_waiting_boxes(self, allowed: Array) -> None:
        counters, threads = self.search.counters, self.threads
        waiting = self.search.batch[: counters[WAITING]]
        tasks = [
            (
                self.boxes,
                self.scratches[i],
                allowed,
                waiting,
                i,
                threads,
                self.step,
                self.uncovered,
            )
            for i in range(min(threads, len(waiting)))
        ]
        counters[BOX_WORK] = sum(self.resources.run(bound_boxes, tasks)) // max(len(waiting), 1)

    def _gain(self, row: int, pick: bool) -> float:
        return self.exact_gain(self.position.item(row), self.step, pick)

    def gains(self, rows: Array) -> Array:
        return np.array([self._gain(row, False) for row in rows.tolist()])

    def bounds(self) -> Array:
        points, gains = self.boxes.points, np.empty(len(self.rows))

        def bound(part: slice) -> None:
            bound_points(self.boxes.targets, self._new_scratch(), points[part], gains[part])

        self.resources.run(bound, [(slice(i, i + 512),) for i in range(0, len(points), 512)])
        return gains[np.argsort(self.rows)]

    def live_pairs(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        live, losses = np.empty_like(self.search.live), np.empty_like(self.search.losses)
        fixed = (self.boxes.targets, self.scratch, self.search.vectors)
        listing = direct(list_pairs, *fixed, 0, live, losses)
        for at in self.position[rows].tolist():
            count = listing(*fixed, at, live, losses)
            yield (
                self.order[live[:count]],
                np.maximum(losses[:count], self.search.coverage.min_loss[live[:count]]),
            )

    def add(self, row: int) -> float:
        gain = self._gain(row, True)
        self.step += 1
        if self.uncovered:  # the first gains lacked their constant, so they bound nothing
            self.uncovered = False
            self.restart_search()
        return gain

    def outcome(self) -> tuple[Array, Array]:
        coverage = self.search.coverage
        loss, owner = np.empty_like(coverage.loss), np.empty_like(coverage.owner)
        loss[self.order], owner[self.order] = coverage.loss, coverage.owner
        return loss, owner

    def farthest(self) -> float:
        targets, points = self.boxes.targets, self.boxes.points
        records = [(0.0, 0.0)]

        def search(start: int) -> None:
            cell, scratch = points[start : start + _FARTHEST_TASK], self._new_scratch()
            records.append(
                farthest_loss(targets.formula, targets.tree, cell, scratch, max(records)[0])
            )

        self.resources.run(search, [(start,) for start in range(0, len(points), _FARTHEST_TASK)])
        return max(records)[1]
