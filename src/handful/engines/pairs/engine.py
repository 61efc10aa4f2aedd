"""The pairs engine's state: what it sweeps, when, and within how much memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from handful.constraints.base import Allowance
from handful.engines.base import Engine, EngineInput
from handful.engines.coverage import deciding_gain, start_coverage
from handful.engines.pairs import harvest, store
from handful.engines.pairs.lookahead import Lookahead, Plan
from handful.engines.pairs.store import ABSENT, Store, StoreSearch, new_store, whole_store
from handful.engines.queue import ENTRY, NEVER, rebound, requeue, row_queue
from handful.inputs.arrays import Array, runs
from handful.runtime.compiled.jit import direct
from handful.runtime.compiled.lanes import aligned
from handful.runtime.memory import CHECKPOINT, LISTED_PAIR_BYTES, PAIRS_ENGINE
from handful.runtime.resources import Resources
from handful.similarities.dense import NO_VECTORS
from handful.similarities.space import PairLists, Space
from handful.tiles import choice
from handful.tiles.protocol import Sweep, Tiles, append_pairs

# Tuned on 10,000 to 100,000 sentence embeddings and Gaussian clusters, with benchmarks/scale.py.
_SMALL = 5 << 20  # with no more pairs than this, keeping them all is quicker than guessing
_MOST_CHECKPOINTS = 18
# Where pairs are quick to make again in any shape of tile, as Gower's and Tanimoto's are,
# filling more than so many bytes for each candidate takes longer than it saves.
_QUICK_NANOS, _QUICK_BYTES, _QUICK_LEAST_BYTES = 5, 13_000, 500_000_000
_FIRST_BATCH = 16  # candidates for each thread
_REMOTE_BATCH = 128  # a GPU takes as long for fewer
_TIGHT_BATCH = 40  # with fewer for each thread, tight tiles wait for memory
_WIDEST_BATCH, _WIDEST_LISTING = 2048, 256
_SHARED_WORK = 200_000  # pairs: a batch of stored rows with this much work repays waking a thread
# Once this share of the candidates has been recomputed, a new sweep is the cheaper. Each sweep doubles
# the share, so that sweeps which do not help get rare; but early on, when each pick kills many pairs,
# the doubling stops at the second figure.
_FIRST_PATIENCE, _EARLY_PATIENCE, _EARLY_STEPS = 0.1, 0.4, 64


def _own_bytes(shape: tuple[int, int]) -> int:
    return PAIRS_ENGINE.of(*shape) + 2 * CHECKPOINT.of(*shape)


def least_memory(space: Space, shape: tuple[int, int]) -> int:
    """The bytes that a run needs if it keeps no pairs at all."""
    return _own_bytes(shape) + choice.least_memory(space)


@dataclass
class _Checkpoint:
    """Bounds, and perhaps a store, that hold once the real thresholds are all at most these."""

    step: int
    threshold: Array
    bounds: Array
    store: Store | None = None


class PairsEngine(Engine):
    """Searches the store, and fills in what it lacks from tiles."""

    def __init__(self, start: EngineInput, resources: Resources) -> None:
        n, m = shape = start.space.shape
        resources = resources.reserve(_own_bytes(shape))
        tiles = start.tiles or choice.open_tiles(start.space, resources)
        spare = max(resources.memory.left(24 * n * m) - tiles.nbytes, 0)
        is_quick = start.space.back_end != "products" and tiles.pair_nanos < _QUICK_NANOS
        if is_quick and not start.space.is_listed:
            spare = min(spare, max(_QUICK_BYTES * n, _QUICK_LEAST_BYTES))
        self.most_checkpoints = min(_MOST_CHECKPOINTS, 1 + spare // 4 // CHECKPOINT.of(n, m))
        self.room = spare - (self.most_checkpoints - 1) * CHECKPOINT.of(n, m)  # for pairs

        self.space, self.candidates, self.resources = tiles.space, start.candidates, resources
        self.coverage = start_coverage(
            start.loss,
            start.weight,
            np.maximum(start.min_loss, self.space.least_losses()),
            self.space.scale,
            tiles.dtype,
            tiles.exact,
        )
        weight, min_loss = self.coverage.rounded()
        self.tiles = tiles.weighted(weight, min_loss if start.min_loss.max() > -np.inf else None)
        self.search = StoreSearch(
            row_queue(start.candidates),
            np.empty(min(_WIDEST_BATCH, len(start.candidates)), ENTRY),
            np.array([0, -1, NEVER, 0, 1 << 62]),
            start.ranking,
            self.coverage,
            store.STORED if tiles.exact else store.COMPUTED if self.space.vectors else store.ASKED,
            self.space.vectors or NO_VECTORS,
            weight,
            max(32 * float(np.finfo(tiles.dtype).eps), 2.0**-36),
            np.empty(m + 1, np.int32),
            np.empty(m + 1),
            np.zeros(n, bool),
        )
        self.step, self.shared_width = 0, 0
        self.next_harvest = 0 if tiles.is_remote else np.inf  # the step at which to try one
        self.overflowed = np.empty(0, np.int64)  # rows whose pairs did not fit their slots
        self.checkpoints: list[_Checkpoint] = []
        self.guesses: list[int] = []  # the picks to come, while the lookahead has been right
        self.needs_sweep = not self.space.is_listed  # whether the queue's ranks say nothing
        self.recomputed, self.patience = 0, _FIRST_PATIENCE  # counted from the last checkpoint
        self.records: list[float] | None = None  # see `Sweep.farthest`
        self.decided: tuple[int, int, Array, Array, float] | None = None
        self.store = self._listed_store() if self.space.is_listed else self._empty_store()
        self.advance = direct(store.advance, self.store, self.search, np.empty(0, bool), 0, 0)
        self.stored_gain = direct(store.stored_gain, self.store, self.search, 0, 0, True)

    def _empty_store(self) -> Store:
        return new_store(np.zeros(self.space.shape[0], np.int64), self.tiles.dtype)

    def _listed_store(self) -> Store:
        start, targets, losses = self.space.listed_pairs()
        if self.tiles.min_loss is not None:
            np.maximum(losses, self.tiles.min_loss[targets], out=losses)
        return Store(start, np.diff(start).astype(np.int32), targets, losses)

    def best(self, allowance: Allowance) -> int:
        width = _REMOTE_BATCH if self.tiles.is_remote else _FIRST_BATCH * self.resources.threads
        if self.step >= self.next_harvest and not self.coverage.uncovered:
            self.next_harvest = 1.25 * self.step + 4
            if allowance.left > max(self.step / 2, 8):
                self._harvest(np.flatnonzero(allowance.allowed), harvest.FEW_LIVE)
        if self.needs_sweep:
            self._sweep(allowance)
        while True:
            most = min(max(width, self.shared_width), len(self.search.batch))
            row = self.advance(self.store, self.search, allowance.allowed, self.step, most)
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

    def best_rank(self) -> float:
        """The rank of the row that `best` has just returned."""
        return float(self.search.queue.entries[1]["rank"])

    def contenders(self) -> Array:
        """That row, and all that might tie with it."""
        queued = self.search.queue.entries[1 : self.search.queue.length[0] + 1]
        return queued["row"][queued["rank"] >= self.best_rank()]

    def reconsider(self) -> None:
        self.search.queue.entries[1]["stamp"] = NEVER

    def loss_of(self, target: int) -> float:
        return self.coverage.loss.item(target)

    def restart_search(self) -> None:
        self.search = self.search._replace(queue=row_queue(self.candidates))
        # The checkpoints' bounds are only for the rows that were allowed.
        self.checkpoints, self.guesses = [], []
        self.needs_sweep = bool((self.store.used == ABSENT).all())

    def _harvest(self, rows: Array, most_live: float) -> None:
        """Store these rows' live pairs, if each has at most about so many."""
        threshold = self.coverage.threshold
        if not len(rows) or (live := harvest.mean_live(self.tiles, rows, threshold)) > most_live:
            return
        self.store = harvest.harvest(self.tiles, rows, threshold, live, self.room)
        self.checkpoints, self.next_harvest = [], np.inf
        if (self.store.used[rows] != ABSENT).all():
            bounds = np.zeros(self.space.shape[0])
            bounds[rows] = self._refresh_stored(rows, np.inf)
            rebound(self.search.queue, self.search.ranking, bounds, 2 * self.step)
            self.needs_sweep = False

    def _sweep_into(self, pairs: Store | None, rows: Array, sweep: Sweep, tiles: Tiles) -> Array:
        """The sweep's bounds. The rows' live pairs go into their slots, where they fit."""
        if pairs is None:
            return tiles.sweep(rows, sweep)
        pairs.used[rows] = 0
        sweep.keep = partial(append_pairs, pairs.lists, pairs.used, rows)
        bounds = tiles.sweep(rows, sweep)
        pairs.used[rows[pairs.used[rows] > pairs.start[rows + 1] - pairs.start[rows]]] = ABSENT
        return bounds

    def _bound_batch(self) -> None:
        """Refresh the stored rows on all threads. Screen the stale others, and tighten the rest."""
        batch = self.search.batch[: self.search.counters[store.WAITING]]
        rows, bounds = batch["row"].astype(np.int64), np.full(len(batch), np.inf)
        is_stored = self.store.used[rows] != ABSENT
        if is_stored.any():
            bounds[is_stored] = self._refresh_stored(rows[is_stored], batch["rank"][-1])
        is_stale, enough = batch["stamp"] < 2 * self.step, _TIGHT_BATCH * self.resources.threads
        stale, rough = np.flatnonzero(~is_stored & is_stale), np.flatnonzero(~is_stored & ~is_stale)
        if len(stale):
            bounds[stale] = self._recompute(rows[stale], self.tiles)
        if len(rough) >= (enough // 2 if len(stale) else 1):
            bounds[rough[:enough]] = self._recompute(rows[rough[:enough]], self.tiles.tight)
        requeue(self.search.queue, self.search.ranking, self.search.batch, bounds, 2 * self.step)

    def _recompute(self, rows: Array, tiles: Tiles) -> Array:
        """Bound these rows from tiles, and store their pairs where there are slots for them."""
        slots_are_taken = tiles.is_remote or (self.checkpoints and self.checkpoints[-1].store)
        slots = self.store if len(self.store.targets) and not slots_are_taken else None
        self.recomputed += (asked := len(rows))
        if slots and asked < _FIRST_BATCH and not tiles.is_tight:
            # Reading the targets takes as long for a few more, which will come to the top later.
            waiting = self.overflowed[self.store.used[self.overflowed] == ABSENT]
            rows = np.append(rows, np.setdiff1d(waiting[: 2 * _FIRST_BATCH], rows))
            self.overflowed = np.roll(waiting, -2 * _FIRST_BATCH)
        self.search.is_rough[rows] = not tiles.is_tight
        sweep = Sweep(self.coverage.threshold[None], self.coverage.uncovered)
        return self._sweep_into(slots, rows, sweep, tiles)[0, :asked]

    def _refresh_stored(self, rows: Array, cutoff: float) -> Array:
        bounds, threads = np.empty(len(rows)), self.resources.threads
        pairs = int(self.store.used[rows].sum()) + 50 * len(rows)
        parts = runs(len(rows), -(-len(rows) // (4 * threads)))
        tasks = [(self.store, self.search, rows[part], cutoff, bounds[part]) for part in parts]
        self.resources.run(direct(store.refresh_rows, *tasks[0]), tasks)
        self.shared_width = threads * _SHARED_WORK * len(rows) // pairs
        self.search.counters[store.UNSHARED] = _SHARED_WORK // 8
        return bounds

    def _sweep_pays(self, allowed: Array) -> bool:
        """Whether so much is being recomputed, and so little is stored, that it is time to sweep."""
        if self.guesses or self.tiles.is_remote:
            return False
        if self.recomputed < max(self.patience * len(self.candidates), 256):
            return False
        self.recomputed = 0
        if np.count_nonzero(allowed & (self.store.used == ABSENT)) < len(self.candidates) / 2:
            return False
        if self.patience < _EARLY_PATIENCE or self.step > _EARLY_STEPS:
            self.patience *= 2
        return True

    def _is_small(self) -> bool:
        return self.space.shape[0] * len(self.coverage.threshold) <= min(_SMALL, self.room // 8)

    def _plan(self, allowance: Allowance, rows: Array) -> Plan:
        if allowance.left == 1 or self._is_small() or self.tiles.is_remote:
            return Plan([0], [self.coverage.threshold.copy()])
        ceilings = np.full(self.space.shape[0], np.inf)
        if not self.needs_sweep:
            queued = self.search.queue.entries[1 : self.search.queue.length[0] + 1]
            ceilings[queued["row"]] = queued["rank"]
        ahead = Lookahead(
            self.tiles,
            self.coverage,
            self.search.ranking,
            rows,
            ceilings[rows],
            self.room,
        )
        return ahead.plan(allowance, self.most_checkpoints)

    def _sweep(self, allowance: Allowance) -> None:
        """Bound every allowed candidate, now and along a guess at the next picks."""
        n, rows = self.space.shape[0], np.flatnonzero(allowance.allowed)
        if self._is_small() or 2 * len(rows) > len(self.candidates):
            rows = self.candidates  # symmetry, or the farthest pair, is worth the extra rows
        self.checkpoints, self.store = [], self._empty_store()
        if self.tiles.is_remote:
            self.next_harvest = min(self.next_harvest, 1.25 * self.step + 4)
        plan = self._plan(allowance, rows)
        thresholds = aligned((len(plan.steps), len(self.coverage.threshold)), self.tiles.dtype)
        thresholds[:] = plan.thresholds
        sweep = Sweep(thresholds, self.coverage.uncovered, announce=True)
        needs_farthest = self.space.scale.constant is None and self.tiles.min_loss is None
        if needs_farthest and self.records is None and rows is self.candidates:
            self.records = sweep.farthest = [0.0]

        filled = slotted = None
        tiles = self.tiles.tight if self._is_small() else self.tiles
        if self._is_small():
            filled, sweep.matrix = whole_store(n, rows, self.coverage)
        elif plan.slots is not None:
            slots = np.zeros(n, np.int64)
            slots[rows] = plan.slots
            filled = slotted = new_store(slots, self.tiles.dtype)
            self.store = slotted._replace(used=self.store.used)
        bounds = np.zeros((len(plan.steps), n))
        bounds[:, rows] = self._sweep_into(slotted, rows, sweep, tiles)
        self.checkpoints = [
            _Checkpoint(self.step + step, threshold, gains)
            for step, threshold, gains in zip(plan.steps, sweep.thresholds, bounds, strict=True)
        ]
        self.overflowed = rows[slotted.used[rows] == ABSENT] if slotted else rows[:0]
        self.checkpoints[-1].store, self.guesses = filled, plan.picks
        self._pass_checkpoints()

    def _pass_checkpoints(self) -> None:
        """Take the bounds of the furthest checkpoint that the real coverage has reached."""
        for i, checkpoint in reversed(list(enumerate(self.checkpoints))):
            if (
                checkpoint.step <= self.step
                and (self.coverage.threshold <= checkpoint.threshold).all()
            ):
                rebound(self.search.queue, self.search.ranking, checkpoint.bounds, 2 * self.step)
                self.store, self.checkpoints = (
                    checkpoint.store or self.store,
                    self.checkpoints[i + 1 :],
                )
                self.search.is_rough[:] = not (self.tiles.is_tight or self.store.whole)
                if (
                    self.resources.threads > 1
                    and len(self.store.targets) > 50 * _SHARED_WORK
                    and checkpoint.store
                ):
                    self.search.counters[store.UNSHARED] = _SHARED_WORK // 8
                self.needs_sweep, self.recomputed = False, 0
                return

    def _is_listed(self, rows: Array | int) -> Array:
        """Whether the store has a list of each row's live pairs."""
        return (self.store.used[rows] != ABSENT) & (not self.store.whole)

    def _listed(self, row: int) -> tuple[Array, Array]:
        start = self.store.start.item(row)
        slot = slice(start, start + self.store.used.item(row))
        return self._still_live(self.store.targets[slot], self.store.losses[slot])

    def _still_live(self, targets: Array, losses: Array) -> tuple[Array, Array]:
        live = losses < self.coverage.threshold.take(targets)
        return targets[live], losses[live]

    def _exact(self, row: int, targets: Array, bounds: Array) -> tuple[Array, Array]:
        if self.tiles.exact:
            return targets, bounds.astype(float)
        return targets, self.tiles.exact_row(row, targets)

    def _decide(self, row: int) -> tuple[Array, Array, float]:
        """A candidate's targets, exact losses and deciding gain, where no kernel can get them alone."""
        if self.decided and self.decided[0] == self.step and self.space.alike(row, self.decided[1]):
            return self.decided[2:]
        if self._is_listed(row):
            targets, losses = self._exact(row, *self._listed(row))
        else:
            targets, losses = self.tiles.exact_pairs(row, self.coverage.threshold)
        gain = deciding_gain(self.coverage, targets, losses, -1)
        self.decided = (self.step, row, targets, losses, gain)
        return targets, losses, gain

    def gains(self, rows: Array) -> Array:
        if len(rows) == 1:
            return np.array([self._decide(int(rows[0]))[2]])
        return np.array(
            [deciding_gain(self.coverage, *pairs, -1) for pairs in self.exact_pairs(rows)]
        )

    def exact_pairs(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        for row, pairs in zip(rows.tolist(), self.live_pairs(rows), strict=True):
            yield self._exact(row, *pairs)

    def bounds(self) -> Array:
        if self.space.is_listed:
            return self.gains(self.candidates)
        return self.tiles.sweep(
            self.candidates, Sweep(self.coverage.threshold[None], announce=True)
        )[0]

    def store_live_pairs(self) -> None:
        if self.tiles.is_remote:
            self._harvest(self.candidates, np.inf)
        elif self.needs_sweep:
            self.most_checkpoints = 1
            self._sweep(Allowance(np.isin(np.arange(self.space.shape[0]), self.candidates), []))

    def _listings(
        self, rows: Array, height: int = _WIDEST_LISTING
    ) -> Iterator[tuple[Array, PairLists]]:
        """The rows' live pairs in batches that grow from this height, and fit even if all are live."""
        fitting = self.room // (LISTED_PAIR_BYTES * self.space.shape[1])
        while len(rows):
            height = max(1, min(height, fitting, _WIDEST_LISTING))
            batch, rows = rows[:height], rows[height:]
            yield batch, self.tiles.live_pairs(batch, self.coverage.threshold)
            height *= 16

    def live_pairs(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        is_listed = self._is_listed(rows)
        computed = (
            pairs for _, lists in self._listings(rows[~is_listed]) for pairs in lists.each()
        )
        for row, listed in zip(rows.tolist(), is_listed.tolist(), strict=True):
            yield self._listed(row) if listed else next(computed)

    def add(self, row: int) -> float:
        was_uncovered = self.step == 0 and self.coverage.uncovered
        is_stored = self.store.used[row] != ABSENT
        if is_stored and self.search.source != store.ASKED:
            gain = self.stored_gain(self.store, self.search, row, self.step, True)
        else:
            gain = deciding_gain(self.coverage, *self._decide(row)[:2], self.step)
        self.step += 1
        self.guesses = self.guesses[1:] if self.guesses[:1] == [row] else []
        if was_uncovered:  # the first gains lacked their constant, so they bound nothing
            self.needs_sweep = not is_stored
            queued = self.search.queue.entries[1 : self.search.queue.length[0] + 1]
            queued["rank"], queued["row"] = np.inf, np.sort(queued["row"])
        if self.checkpoints:
            self._pass_checkpoints()
        return gain

    def add_all(self, rows: Array) -> list[float]:
        if self.space.is_listed or not len(rows):
            return super().add_all(rows)
        gains: list[float] = []
        # The first rows improve nearly every target, so they go in small batches.
        for batch, lists in self._listings(rows.astype(np.int64), (1 << 17) // self.space.shape[1]):
            found = np.empty(len(batch))
            if self.search.source == store.ASKED:
                for i, (row, pairs) in enumerate(zip(batch.tolist(), lists.each(), strict=True)):
                    exact = self._exact(row, *self._still_live(*pairs))
                    found[i] = deciding_gain(self.coverage, *exact, self.step + i)
            else:
                store.add_listed(self.search, lists, batch, self.step, found)
            gains += found.tolist()
            self.step += len(batch)
            self.resources.report("covering rows", len(gains), len(rows))
        return gains

    def outcome(self) -> tuple[Array, Array]:
        return self.coverage.loss, self.coverage.owner

    def farthest(self) -> float:
        if self.records is None:
            self.records = [self.tiles.weighted(self.tiles.weight).farthest(self.candidates)]
        return max(self.records)
