"""Which candidates reach which targets, listed both ways."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from handful.engines import choice
from handful.engines.base import EngineInput
from handful.engines.queue import BY_GAIN
from handful.inputs.arrays import Array, shuffled
from handful.objectives.facility_location import FacilityLocation
from handful.runtime.memory import OPTIMUM_SEARCH, REACH_PAIR_BYTES
from handful.runtime.resources import Resources

_MOST_PER_TARGET, _LEAST_PAIRS = 500, 4_000_000  # these bound the time that listing takes


class Graph(NamedTuple):
    """Candidates are numbered by their place in `rows`, and targets by theirs in `open`."""

    candidate_start: Array
    targets: Array
    target_start: Array
    candidates: Array
    weight: Array
    rows: Array
    open: Array  # the targets that count, that no given row covers, and that these rows reach


class Reach:
    """A problem with a radius, in which the given rows' targets are covered from the start."""

    def __init__(self, f: FacilityLocation, resources: Resources) -> None:
        self.resources = resources.reserve(OPTIMUM_SEARCH.of(*f.problem.shape))
        state = f.start(BY_GAIN, self.resources)
        loss, weight = state.outcome()[0], f.problem.weight
        self.start: EngineInput = replace(state.start, loss=np.where(weight > 0, loss, 0))
        self.eligible, self.covered = f.eligible(), float(weight @ (1 - loss))
        self.least_memory = f.least_memory()

    def profits(self, prices: Array) -> Array:
        """For each row, at least the summed price of the uncovered targets that it reaches."""
        space, profits = self.start.space.tuned(prices, None, False), np.zeros(len(self.eligible))
        engine = choice.start_engine(
            replace(self.start, space=space, weight=prices), self.resources
        )
        profits[self.start.candidates] = engine.bounds()
        return profits

    @cached_property
    def reachable(self) -> Array:
        """A mask of the targets that count, that no given row covers, and that some candidate reaches."""
        if self.start.space.own_loss == 0 and len(self.start.candidates) == len(self.eligible):
            return self.start.loss > 0
        engine = choice.start_engine(self.start, self.resources)
        engine.add_all(shuffled(self.start.candidates))
        return engine.outcome()[0] < self.start.loss

    def graph(self, picks: Array, rng: np.random.Generator) -> Graph:
        """The pairs of the picks and of as many other rows as fit. Where rows are dense, fewer are kept."""
        from scipy.sparse import csr_array

        m, degrees = len(self.start.loss), self.profits(np.ones(len(self.start.loss))).round()
        spare = max(self.resources.memory.left() - self.least_memory, 0)
        most = min(max(_LEAST_PAIRS, _MOST_PER_TARGET * m), spare // 2 // REACH_PAIR_BYTES)
        rows = np.flatnonzero(self.eligible & (degrees > 0))
        if is_thinned := degrees[rows].sum() > most:
            rows = rows[np.argsort(degrees[rows] * rng.random(len(rows)))]
            rows = rows[degrees[rows].cumsum() <= most - degrees[picks].sum()]
        rows = np.union1d(rows, picks)
        size = int(degrees[rows].sum()) + len(rows)
        self.resources.memory.require(self.least_memory + REACH_PAIR_BYTES * size)
        engine = choice.start_engine(self.start, self.resources.reserve(REACH_PAIR_BYTES * size))
        if not is_thinned:
            engine.store_live_pairs()
        targets, ends = np.empty(size, np.int32), [0]
        for i, (near, losses) in enumerate(engine.exact_pairs(rows)):
            ends.append(ends[-1] + len(near := near[losses == 0]))
            targets[ends[-2] : ends[-1]] = near
            self.resources.report("listing pairs in reach", i, len(rows))
        del engine
        targets, starts = (
            targets[: ends[-1]],
            np.array(ends, np.int32 if ends[-1] < 2**31 else np.int64),
        )
        turned = csr_array((np.ones(len(targets), bool), targets, starts), (len(rows), m)).tocsc()
        is_open = np.diff(turned.indptr) > 0
        places = (np.cumsum(is_open) - 1).astype(np.int32)
        return Graph(
            starts.astype(np.int64),
            places[targets].view(np.uint32),
            np.append(0, turned.indptr[1:][is_open]).astype(np.int64),
            turned.indices.astype(np.int32, copy=False).view(np.uint32),
            self.start.weight[is_open],
            rows,
            np.flatnonzero(is_open),
        )
