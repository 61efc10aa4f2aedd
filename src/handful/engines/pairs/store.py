"""Each candidate's live pairs, and the lazy search over them."""

from typing import NamedTuple

import numpy as np

from handful.aliases import Array
from handful.compiled.jit import inline, kernel
from handful.engines.coverage import Coverage, deciding_gain
from handful.engines.queue import Queue, Ranking, pop, rank, sink
from handful.similarities.dense import Vectors, exact_losses

ABSENT = -1  # the count of a candidate whose pairs are not in the store

# What `advance` returns, other than a row.
NONE_LEFT, NOT_YET, BOUND_BATCH, DECIDE_TOP = -1, -2, -3, -4

# How the search gets a stored candidate's exact losses.
STORED, COMPUTED, ASKED = 0, 1, 2

# What `Search.tally` holds.
WAITING = 0  # how many entries the batch holds
_KNOWN_ROW, _KNOWN_STEP = 1, 2  # the last candidate whose losses were computed

_WORK_PER_CALL = 50_000_000  # in pairs; then Python gets a turn, to notice Ctrl-C


class Store(NamedTuple):
    """Candidate a has the slot from start[a] to start[a + 1], and uses count[a] of it."""

    start: Array
    count: Array
    targets: Array
    losses: Array


def new_store(capacity: Array, dtype: np.dtype) -> Store:
    """A store with slots of these sizes, and nothing in them."""
    start = np.zeros(len(capacity) + 1, np.int64)
    np.cumsum(capacity, out=start[1:])
    count = np.full(len(capacity), ABSENT, np.int32)
    return Store(start, count, np.empty(start[-1], np.int32), np.empty(start[-1], dtype))


class Search(NamedTuple):
    """All that the search needs but the store."""

    queue: Queue
    batch: Array
    tally: Array
    ranking: Ranking
    coverage: Coverage
    source: int  # STORED, COMPUTED or ASKED
    vectors: Vectors
    losses: Array  # room for one candidate's


@inline
def _refresh(store: Store, coverage: Coverage, row: int) -> float:
    """Drop a candidate's dead pairs, and bound its gain by the rest."""
    kept = start = store.start[row]
    bound = 0.0
    for i in range(start, start + store.count[row]):
        target, loss = store.targets[i], store.losses[i]
        store.targets[kept], store.losses[kept] = target, loss
        bar = np.float64(coverage.bar[target])
        kept += loss < bar
        bound += coverage.weight[target] * max(bar - max(loss, coverage.least[target]), 0.0)
    store.count[row] = kept - start
    return bound * (1 + 4 * coverage.slack + 2.0**-36)


@kernel
def stored_gain(store: Store, search: Search, row: int, step: int, pick: bool) -> float:
    """The deciding gain of a stored candidate; if `pick`, it becomes a pick."""
    slot = slice(store.start[row], store.start[row] + store.count[row])
    targets, losses, tally = store.targets[slot], search.losses, search.tally
    if search.source == STORED:
        for i in range(len(targets)):
            losses[i] = store.losses[slot.start + i]
    elif tally[_KNOWN_ROW] != row or tally[_KNOWN_STEP] != step:
        exact_losses(search.vectors, row, targets, losses)
        tally[_KNOWN_ROW], tally[_KNOWN_STEP] = row, step
    return deciding_gain(search.coverage, targets, losses, step if pick else -1)


@inline
def _same_rows(X: Array, a: int, b: int) -> bool:
    for j in range(X.shape[1]):  # noqa: SIM110  (numba has no generators here)
        if X[a, j] != X[b, j]:
            return False
    return True


@kernel
def settle_top(search: Search, gain: float, stamp: int) -> None:
    """Lower the top entry to a new bound or deciding gain."""
    top = search.queue.entries[1]
    top["rank"], top["stamp"] = min(top["rank"], rank(search.ranking, top["row"], gain)), stamp
    sink(search.queue, 1)


@kernel
def advance(store: Store, search: Search, allowed: Array, step: int, width: int) -> int:
    """The best allowed row, or what has to be done before calling again.

    BOUND_BATCH: up to `width` stale candidates that are not stored have been moved to the batch.
    DECIDE_TOP: the top candidate needs its deciding gain, and the store cannot give it.
    """
    queue, top = search.queue, search.queue.entries[1]
    work = waiting = 0
    last_row, last_gain = -1, 0.0
    while queue.length[0] and waiting < width and work < _WORK_PER_CALL:
        row = top["row"]
        if not allowed[row]:
            pop(queue)
        elif top["stamp"] < 2 * step and store.count[row] == ABSENT:
            search.batch[waiting] = top
            waiting += 1
            pop(queue)
        elif top["stamp"] < 2 * step:
            work += store.count[row] + 50
            settle_top(search, _refresh(store, search.coverage, row), 2 * step)
        elif waiting:
            break
        elif top["stamp"] == 2 * step + 1:
            return row
        elif store.count[row] == ABSENT or search.source == ASKED:
            return DECIDE_TOP
        else:
            # Copies of a row tie, so they come up together, and one gain serves them all.
            if (
                last_row < 0
                or search.source == STORED
                or not _same_rows(search.vectors.A, row, last_row)
            ):
                last_row, last_gain = row, stored_gain(store, search, row, step, False)
                work += store.count[row] * (1 + search.vectors.A.shape[1] // 8) + 50
            settle_top(search, last_gain, 2 * step + 1)
    search.tally[WAITING] = waiting
    if waiting:
        return BOUND_BATCH
    return NOT_YET if queue.length[0] else NONE_LEFT
