"""Each candidate's live pairs, and the lazy search over them."""

from typing import NamedTuple

import numpy as np

from handful.engines.coverage import Coverage, deciding_gain
from handful.engines.queue import Queue, Ranking, pop, rank, sink
from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import FALSE, inline, int64, kernel
from handful.runtime.compiled.lanes import WIDTH, aligned, fma, like, load, prefetch, total
from handful.similarities.dense import Vectors, exact_loss, exact_losses
from handful.similarities.space import PairLists

ABSENT = -1  # the count of a candidate whose pairs are not in the store

# What `advance` returns, other than a row.
NONE_LEFT, NOT_YET, BOUND_BATCH, DECIDE_TOP = -1, -2, -3, -4

# How the search gets a stored candidate's exact losses: as they are, from `Vectors`, or from Python.
STORED, COMPUTED, ASKED = 0, 1, 2

# What `StoreSearch.counters` holds.
WAITING = 0  # how many entries the batch holds
_KNOWN_ROW, _KNOWN_STEP, _KNOWN_COUNT = 1, 2, 3  # whose losses `StoreSearch.losses` are
UNSHARED = 4  # the work that this thread may still do on the store before it hands a batch to all

_RUN = 32 * WIDTH  # a sum in the store's precision is kept this short

_WORK_PER_CALL = 50_000_000  # in pairs; then Python gets a turn, to notice Ctrl-C


class Store(NamedTuple):
    """Candidate a has the slot from start[a] to start[a + 1], and holds used[a] pairs.

    No loss here is under its target's minimum. A `whole` store is the matrix itself: it has no list
    of targets and drops no pairs, which is quicker while it fits in cache.
    """

    start: Array
    used: Array
    targets: Array
    losses: Array
    whole: bool = False

    @property
    def lists(self) -> PairLists:
        """The slots, as lists for `append_pairs`."""
        return PairLists(self.start, self.targets, self.losses)


def new_store(capacity: Array, dtype: np.dtype) -> Store:
    """A store with slots of these sizes, and nothing in them."""
    start = np.zeros(len(capacity) + 1, np.int64)
    np.cumsum(capacity, out=start[1:])
    count = np.full(len(capacity), ABSENT, np.int32)
    return Store(start, count, np.empty(start[-1], np.int32), np.empty(start[-1], dtype))


def whole_store(candidates: int, rows: Array, coverage: Coverage) -> tuple[Store, Array]:
    """A store for every pair of these rows, and its losses as a matrix to fill."""
    matrix = aligned((len(rows), len(coverage.threshold)), coverage.threshold.dtype)
    start, used = np.zeros(candidates + 1, np.int64), np.full(candidates, ABSENT, np.int32)
    start[rows], used[rows] = np.arange(len(rows)) * matrix.shape[1], len(coverage.loss)
    return Store(start, used, np.empty(0, np.int32), matrix.reshape(-1), True), matrix


class StoreSearch(NamedTuple):
    """All that the search needs but the store."""

    queue: Queue
    batch: Array
    counters: Array
    ranking: Ranking
    coverage: Coverage
    source: int  # STORED, COMPUTED or ASKED
    vectors: Vectors
    weight: Array  # in the store's precision
    rounding: float  # the most that a bound's arithmetic can lose, relative to it
    targets: Array  # room for one candidate's,
    losses: Array  # and for its exact losses
    is_rough: Array  # whether a row's stored losses, or else its last bound, are not tight


@inline
def _refresh(store: Store, search: StoreSearch, row: int) -> float:
    """Drop a candidate's dead pairs, and bound its gain by the rest."""
    thresholds, kept = search.coverage.threshold, store.start[row]
    start, bound = kept, 0.0
    if store.whole:
        for first in range(0, len(thresholds), _RUN):
            lanes = like(thresholds, 0.0)
            for j in range(first, min(first + _RUN, len(thresholds)), WIDTH):
                gap = load(thresholds, j) - load(store.losses, start + j)
                lanes = fma(max(gap, 0.0), load(search.weight, j), lanes)
            bound += total(lanes)
    else:
        for i in range(start, start + store.used[row]):
            target, loss = np.uint32(store.targets[np.uint64(i)]), store.losses[np.uint64(i)]
            store.targets[np.uint64(kept)], store.losses[np.uint64(kept)] = target, loss
            kept += loss < thresholds[target]
            bound += search.weight[target] * np.float64(max(thresholds[target] - loss, 0))
        store.used[row] = kept - start
    return bound * (1 + search.rounding)


@inline
def _tighten(store: Store, search: StoreSearch, row: int) -> float:
    """Put a candidate's exact losses, rounded down, in place of its rough ones, and bound its gain."""
    start, end, V = store.start[row], store.start[row] + store.used[row], search.vectors.V
    for i in range(start, end):
        ahead = int64(store.targets[min(i + 2, end - 1)]) * V.shape[1]
        for j in range(0, min(V.shape[1], 1024), 64 // V.itemsize):
            prefetch(V, ahead + j)
        target = int64(store.targets[i])
        loss = max(exact_loss(search.vectors, row, target), search.coverage.min_loss[target])
        is_live = loss < search.coverage.loss[target]
        store.losses[i] = loss - abs(loss) * 2.0**-23 - 1e-44 if is_live else np.inf
    search.is_rough[row] = False
    return _refresh(store, search, row)


@kernel
def refresh_rows(
    store: Store, search: StoreSearch, rows: Array, cutoff: float, bounds: Array
) -> None:
    """Bound these stored rows, and do so tightly if that leaves their ranks above the cutoff."""
    for i, row in enumerate(rows):
        bounds[i] = _refresh(store, search, row)
        if search.is_rough[row] and rank(search.ranking, row, bounds[i]) >= cutoff:
            bounds[i] = _tighten(store, search, row)


@kernel
def stored_gain(store: Store, search: StoreSearch, row: int, step: int, pick: bool) -> float:
    """The deciding gain of a stored candidate; if `pick`, it becomes a pick."""
    counters, start, count = search.counters, store.start[row], 0
    if counters[_KNOWN_ROW] != row or counters[_KNOWN_STEP] != step:
        for i in range(store.used[row]):
            target = i if store.whole else store.targets[start + i]
            search.targets[count], search.losses[count] = target, store.losses[start + i]
            count += store.losses[start + i] < search.coverage.threshold[target]
        if search.source == COMPUTED:
            exact_losses(search.vectors, row, search.targets[:count], search.losses)
        counters[_KNOWN_ROW], counters[_KNOWN_STEP], counters[_KNOWN_COUNT] = row, step, count
    targets = search.targets[: counters[_KNOWN_COUNT]]
    return deciding_gain(search.coverage, targets, search.losses, step if pick else -1)


@kernel
def add_listed(search: StoreSearch, lists: PairLists, rows: Array, step: int, gains: Array) -> None:
    """Pick these rows in order, given the pairs that were live before the first."""
    for i, row in enumerate(rows):
        count = 0
        for at in range(lists.start[i], lists.start[i + 1]):
            search.targets[count], search.losses[count] = lists.targets[at], lists.losses[at]
            count += lists.losses[at] < search.coverage.threshold[lists.targets[at]]
        if search.source == COMPUTED:
            exact_losses(search.vectors, row, search.targets[:count], search.losses)
        gains[i] = deciding_gain(search.coverage, search.targets[:count], search.losses, step + i)


@inline
def _same_rows(X: Array, a: int, b: int) -> bool:
    for j in range(X.shape[1]):  # noqa: SIM110  (numba has no generators here)
        if X[a, j] != X[b, j]:
            return False
    return True


@kernel
def settle_top(search: StoreSearch, gain: float, stamp: int) -> None:
    """Lower the top entry to a new bound or deciding gain."""
    top = search.queue.entries[1]
    top["rank"], top["stamp"] = min(top["rank"], rank(search.ranking, top["row"], gain)), stamp
    sink(search.queue, 1)


@kernel
def advance(store: Store, search: StoreSearch, allowed: Array, step: int, width: int) -> int:
    """The best allowed row, or what has to be done before calling again.

    BOUND_BATCH: up to `width` candidates whose bounds are stale or rough have been moved to the batch.
    DECIDE_TOP: the top candidate needs its deciding gain, and the store cannot give it.
    """
    queue, top, counters = search.queue, search.queue.entries[1], search.counters
    work = waiting = 0
    last_row, last_gain, pair_work = -1, 0.0, 1 + search.vectors.A.shape[1] // 8
    while queue.length[0] and waiting < width and work < _WORK_PER_CALL:
        row, is_stale = top["row"], top["stamp"] < 2 * step
        if not allowed[row]:
            pop(queue)
        elif is_stale or (search.is_rough[row] and top["stamp"] == 2 * step):
            if store.used[row] == ABSENT or work > counters[UNSHARED]:
                search.batch[waiting] = top
                waiting += 1
                pop(queue)
            elif is_stale:
                work += store.used[row] + 50
                settle_top(search, _refresh(store, search, row), 2 * step)
            else:
                work += store.used[row] * pair_work + 50
                settle_top(search, _tighten(store, search, row), 2 * step)
        elif waiting:
            break
        elif top["stamp"] == 2 * step + 1:
            counters[UNSHARED] -= work
            return row
        elif store.used[row] == ABSENT or search.source == ASKED:
            return DECIDE_TOP
        else:
            # Copies of a row tie, so they come up together, and one gain serves them all.
            if (
                last_row < 0
                or search.source == STORED
                or not _same_rows(search.vectors.A, row, last_row)
            ):
                last_row, last_gain = row, stored_gain(store, search, int64(row), step, FALSE)
                work += store.used[row] * pair_work + 50
            settle_top(search, last_gain, 2 * step + 1)
    counters[WAITING] = waiting
    if waiting:
        return BOUND_BATCH
    return NOT_YET if queue.length[0] else NONE_LEFT
