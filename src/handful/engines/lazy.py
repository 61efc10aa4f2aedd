"""The lazy search for any objective that can give the gains of some rows."""

from collections.abc import Callable

import numpy as np

from handful.engines.queue import ENTRY, NEVER, Queue, Ranking, pop, rebound, requeue, row_queue
from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import kernel

_FIRST_BATCH, _WIDEST_BATCH = 4, 1024


@kernel
def _take_stale(queue: Queue, batch: Array, allowed: Array, stamp: int) -> int:
    """Move allowed entries to the batch until it is full or the top is fresh, and count them."""
    top, taken = queue.entries[1], 0
    while queue.length[0] and taken < len(batch):
        if allowed[top["row"]]:
            if top["stamp"] == stamp:
                break
            batch[taken] = top
            taken += 1
        pop(queue)
    return taken


class LazySearch:
    """Refreshes stale gains in batches that double, from half the last step's, until the top is fresh."""

    def __init__(self, rows: Array, ranking: Ranking) -> None:
        self.rows, self.ranking, self.queue = rows, ranking, row_queue(rows)
        self.batch = np.empty(_WIDEST_BATCH, ENTRY)
        self.started, self.refreshed = False, 0

    def lower(self, bounds: Array) -> None:
        """Take an upper bound on each row's gain, where that is lower than its old gain."""
        rebound(self.queue, self.ranking, bounds, NEVER)
        self.started = True

    def best(self, gains: Callable[[Array], Array], allowed: Array, step: int) -> int:
        """The allowed row of highest rank, or -1."""
        stamp, width = 2 * step + 1, max(_FIRST_BATCH, self.refreshed // 2)
        self.refreshed = 0
        if not self.started:
            every_gain = np.zeros(len(allowed))
            every_gain[self.rows] = gains(self.rows)
            rebound(self.queue, self.ranking, every_gain, stamp)
            self.started = True
        while taken := _take_stale(self.queue, self.batch[:width], allowed, stamp):
            rows = self.batch["row"][:taken].astype(np.int64)
            requeue(self.queue, self.ranking, self.batch, gains(rows), stamp)
            width *= 2
            self.refreshed += taken
        return int(self.queue.entries[1]["row"]) if self.queue.length[0] else -1
