"""The pairs engine's state: what it sweeps, when, and within how much memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from handful.constraints.base import Allowance
from handful.engines.base import Engine, Problem
from handful.engines.coverage import deciding_gain, start_coverage
from handful.engines.pairs import store
from handful.engines.pairs.memory import divide_memory
from handful.engines.pairs.scout import Plan, Scout
from handful.engines.pairs.store import ABSENT, Search, Store, new_store, whole_store
from handful.engines.pairs.sweep import Sweep, Sweeper
from handful.engines.queue import ENTRY, NEVER, rebound, requeue, row_queue
from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import direct
from handful.runtime.compiled.lanes import aligned
from handful.runtime.resources import Resources
from handful.similarities.dense import Dense, Vectors
from handful.similarities.formula import Formula
from handful.similarities.matrices import Graph

_SMALL = 5 << 20  # with no more pairs than this, keeping them all is quicker than guessing
_WIDEST_BATCH = 2048
_NO_VECTORS = Vectors(Formula(0, 0), np.empty((0, 0)), np.empty(0), np.empty((0, 0)), np.empty(0))


@dataclass
class _Rung:
    """Bounds that hold once the real bars are all at most these."""

    step: int
    bar: Array
    bounds: Array
    harvest: Store | None = None


class PairsEngine(Engine):
    """Searches the store, and fills in what it lacks from tiles."""

    def __init__(self, problem: Problem, resources: Resources) -> None:
        self.problem, self.resources = problem, resources
        space, side, self.most_rungs, self.room = divide_memory(problem.space, resources)
        self.space, self.candidates = space, problem.candidates
        self.coverage = coverage = start_coverage(
            space, problem.loss, problem.weight, problem.least
        )
        self.sweeper = Sweeper(space, coverage, resources, side)
        vectors = space.vectors if isinstance(space, Dense) else None
        self.search = Search(
            row_queue(problem.candidates),
            np.empty(min(_WIDEST_BATCH, len(problem.candidates)), ENTRY),
            np.array([0, -1, NEVER, 0]),
            problem.ranking,
            coverage,
            store.STORED if space.exact else store.COMPUTED if vectors else store.ASKED,
            vectors or _NO_VECTORS,
            self.sweeper.weight,
            max(32 * float(np.finfo(space.dtype).eps), 2.0**-36),
            np.empty(space.shape[1], np.int32),
            np.empty(space.shape[1]),
        )
        self.step = 0
        self.rungs: list[_Rung] = []
        self.unbounded = True  # whether the queue's ranks say nothing
        self.recomputed = 0  # candidates bounded from tiles since the last rung
        self.patience = 0.1  # when that passes this share of them, sweep again
        self.records: list[float] | None = None  # see `Sweep.farthest`
        self.decided: tuple[int, int, Array, Array, float] | None = None
        if isinstance(space, Graph):
            start, targets, losses = space.pairs()
            if self.sweeper.least is not None:
                np.maximum(losses, problem.least[targets], out=losses)
            self.store = Store(start, np.diff(start).astype(np.int32), targets, losses)
            self.unbounded = False
        else:
            self.store = new_store(np.zeros(space.shape[0], np.int64), space.dtype)
        self.advance = direct(store.advance, self.store, self.search, np.empty(0, bool), 0, 0)
        self.stored_gain = direct(store.stored_gain, self.store, self.search, 0, 0, True)

    def best(self, allowance: Allowance) -> int:
        width = 16 * self.resources.threads
        if self.unbounded:
            self._sweep(allowance)
        while True:
            row = self.advance(
                self.store,
                self.search,
                allowance.allowed,
                self.step,
                min(width, len(self.search.batch)),
            )
            if row >= store.NONE_LEFT:
                return row
            if row == store.DECIDE_TOP:
                gain = self._decide(int(self.search.queue.entries[1]["row"]))[2]
                store.settle_top(self.search, gain, 2 * self.step + 1)
            elif row == store.BOUND_BATCH:
                self._bound_batch()
                width *= 2
                if self._sweep_pays(allowance.allowed):
                    self._sweep(allowance)

    def restart_search(self) -> None:
        self.search = self.search._replace(queue=row_queue(self.candidates))
        self.rungs = []  # their bounds are only for the rows that were allowed
        self.unbounded = bool((self.store.used == ABSENT).all())

    def _bound_batch(self) -> None:
        rows = self.search.batch["row"][: self.search.tally[store.WAITING]].astype(np.int64)
        slots_taken = self.rungs and self.rungs[-1].harvest
        harvest = self.store if len(self.store.losses) and not slots_taken else None
        bounds = self.sweeper.run(rows, Sweep(self.coverage.bar[None], harvest=harvest))
        requeue(
            self.search.queue, self.problem.ranking, self.search.batch, bounds[0], 2 * self.step
        )
        self.recomputed += len(rows)

    def _sweep_pays(self, allowed: Array) -> bool:
        """Whether so much is being recomputed, and so little is stored, that it is time to sweep."""
        if self.recomputed < max(self.patience * len(self.candidates), 256):
            return False
        self.recomputed = 0
        if np.count_nonzero(allowed & (self.store.used == ABSENT)) < len(self.candidates) / 2:
            return False
        self.patience *= 2 if self.patience < 0.4 or self.step > 64 else 1
        return True

    def _is_small(self) -> bool:
        return self.space.shape[0] * len(self.coverage.bar) <= min(_SMALL, self.room // 8)

    def _plan(self, allowance: Allowance, rows: Array) -> Plan:
        if allowance.left == 1 or self._is_small():
            return Plan([0], [self.coverage.bar.copy()], None)
        ceilings = np.full(self.space.shape[0], np.inf)
        if not self.unbounded:
            queued = self.search.queue.entries[1 : self.search.queue.length[0] + 1]
            ceilings[queued["row"]] = queued["rank"]
        scout = Scout(self.sweeper, self.problem.ranking, rows, ceilings[rows], self.room)
        return scout.plan(allowance, self.most_rungs)

    def _sweep(self, allowance: Allowance) -> None:
        """Bound every allowed candidate, now and along a guess at the next picks."""
        n, rows = self.space.shape[0], np.flatnonzero(allowance.allowed)
        if 2 * len(rows) > len(self.candidates):
            rows = self.candidates  # symmetry, or the farthest pair, is worth the extra rows
        self.rungs, self.store = [], new_store(np.zeros(n, np.int64), self.space.dtype)
        plan = self._plan(allowance, rows)
        sweep = Sweep(
            np.stack(plan.bars, out=aligned((len(plan.bars), len(plan.bars[0])), self.space.dtype)),
            self.coverage.empty,
        )
        if self._is_small():
            sweep.harvest = whole_store(n, len(self.coverage.bar), self.space.dtype)
        elif plan.slots is not None:
            slots = np.zeros(n, np.int64)
            slots[rows] = plan.slots
            sweep.harvest = new_store(slots, self.space.dtype)
            self.store = sweep.harvest._replace(used=self.store.used)
        wants_top = self.space.scale.top is None and self.sweeper.least is None
        if wants_top and self.records is None and rows is self.candidates:
            self.records = sweep.farthest = [0.0]
        bounds = np.zeros((len(plan.steps), n))
        bounds[:, rows] = self.sweeper.run(rows, sweep, announce=True)
        rungs = zip(plan.steps, sweep.bars, bounds, strict=True)
        self.rungs = [_Rung(self.step + step, bar, gains) for step, bar, gains in rungs]
        self.rungs[-1].harvest = sweep.harvest
        self._climb()

    def _climb(self) -> None:
        """Take the bounds of the furthest rung that the real coverage has reached."""
        for i in reversed(range(len(self.rungs))):
            rung = self.rungs[i]
            if rung.step <= self.step and (self.coverage.bar <= rung.bar).all():
                rebound(self.search.queue, self.problem.ranking, rung.bounds, 2 * self.step)
                self.store, self.rungs = rung.harvest or self.store, self.rungs[i + 1 :]
                self.unbounded, self.recomputed = False, 0
                return

    def _in_store(self, row: int) -> bool:
        return bool(self.store.used[row] != ABSENT)

    def _decide(self, row: int) -> tuple[Array, Array, float]:
        """A candidate's targets, exact losses and deciding gain, where no kernel can get them alone."""
        if self.decided and self.decided[0] == self.step and self.space.alike(row, self.decided[1]):
            return self.decided[2:]
        if self._in_store(row) and not self.store.whole:
            targets = self.store.targets[self.store.start[row] :][: self.store.used[row]]
            stored = self.store.losses[self.store.start[row] :][: len(targets)]
            losses = stored.astype(float) if self.space.exact else self.space.losses(row, targets)
        else:
            targets, losses = self.sweeper.exact_row(row)
        self.decided = (
            self.step,
            row,
            targets,
            losses,
            deciding_gain(self.coverage, targets, losses, -1),
        )
        return self.decided[2:]

    def gains(self, rows: Array) -> Array:
        if len(rows) == 1:
            return np.array([self._decide(int(rows[0]))[2]])
        return np.array(
            [deciding_gain(self.coverage, *pairs, -1) for pairs in self._exact_pairs(rows)]
        )

    def bounds(self) -> Array:
        if isinstance(self.space, Graph):
            return self.gains(self.candidates)
        return self.sweeper.run(self.candidates, Sweep(self.coverage.bar[None]), announce=True)[0]

    def gather(self) -> None:
        if self.unbounded:
            self.most_rungs = 1
            self._sweep(Allowance(np.isin(np.arange(self.space.shape[0]), self.candidates), []))

    def live_pairs(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        stored, bar = (self.store.used[rows] != ABSENT) & (not self.store.whole), self.coverage.bar
        computed = self._computed_pairs(rows[~stored])
        for row, is_stored in zip(rows.tolist(), stored.tolist(), strict=True):
            if is_stored:
                start = self.store.start.item(row)
                slot = slice(start, start + self.store.used.item(row))
                targets, losses = self.store.targets[slot], self.store.losses[slot]
                live = losses < bar.take(targets)
                yield targets[live], losses[live]
            else:
                yield next(computed)

    def _batches(self, rows: Array) -> Iterator[Array]:
        """As many rows at a time as a strip has room for."""
        fitting = self.room // (4 * self.coverage.bar.nbytes)
        height = max(1, min(fitting, self.sweeper.side, 256))
        return (rows[first : first + height] for first in range(0, len(rows), height))

    def _computed_pairs(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        for batch in self._batches(rows):
            for losses in self.sweeper.strip(batch):
                live = np.flatnonzero(losses < self.coverage.bar).astype(np.int32)
                yield live, losses[live]

    def _exact_pairs(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """Only the pairs that a tile shows to be live are computed exactly."""
        for row, (live, losses) in zip(rows.tolist(), self.live_pairs(rows), strict=True):
            yield live, losses.astype(float) if self.space.exact else self.space.losses(row, live)

    def add(self, row: int) -> float:
        was_empty = self.step == 0 and self.coverage.empty
        if self._in_store(row) and self.search.source != store.ASKED:
            gain = self.stored_gain(self.store, self.search, row, self.step, True)
        else:
            gain = deciding_gain(self.coverage, *self._decide(row)[:2], self.step)
        self.step += 1
        if was_empty:  # the first gains lacked their constant, so they bound nothing
            self.unbounded = not self._in_store(row)
            queued = self.search.queue.entries[1 : self.search.queue.length[0] + 1]
            queued["rank"], queued["row"] = np.inf, np.sort(queued["row"])
        if self.rungs:
            self._climb()
        return gain

    def add_all(self, rows: Array) -> list[float]:
        gains: list[float] = []
        for batch in self._batches(rows):
            if self.search.source == store.ASKED or isinstance(self.space, Graph):
                for i, pairs in enumerate(self._exact_pairs(batch)):
                    gains.append(deciding_gain(self.coverage, *pairs, self.step + i))
            else:
                strip, found = self.sweeper.strip(batch), np.empty(len(batch))
                store.add_strip(self.search, strip, batch.astype(np.int64), self.step, found)
                gains += found.tolist()
            self.step += len(batch)
            self.resources.report("covering rows", len(gains), len(rows))
        return gains

    def outcome(self) -> tuple[Array, Array]:
        return self.coverage.loss, self.coverage.owner

    def farthest(self) -> float:
        if self.records is None:
            self.records = [0.0]
            no_rungs = np.empty((0, len(self.coverage.bar)), self.space.dtype)
            self.sweeper.run(self.candidates, Sweep(no_rungs, farthest=self.records), announce=True)
        return max(self.records)
