"""The lazy queue: a binary heap of upper bounds, by (rank, lowest row first).

Gains only fall as picks are added, so an old rank is still an upper bound. When the entry on top
is one row whose deciding gain is of this step, nothing below can beat it (Minoux, 1978).
"""

from typing import NamedTuple

import numpy as np

from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import inline, kernel
from handful.runtime.compiled.lanes import prefetch

ENTRY = np.dtype(
    [
        ("rank", "f8"),
        ("row", "i4"),  # the lowest row that the entry stands for
        ("stamp", "i4"),  # 2 · step if it was bounded at that step, and one more if decided
        ("start", "i4"),  # for the tree, it stands for `size` candidates from this position,
        ("size", "i4"),
        ("point", "i8"),  # and this is how they were bounded
    ]
)
NEVER = -1

_SPLITTER = 2.0**21 + 1  # Veltkamp's: keeps the leading 53 - 21 = 32 bits


class Ranking(NamedTuple):
    """A row's rank is (factor · gain + score) / cost. With no scores, it is the gain."""

    factor: float = 1.0
    score: Array = np.empty(0)
    cost: Array = np.empty(0)

    def plus(self, factor: float, score: Array) -> "Ranking":
        """The ranking of a part, when this ranks factor · part + score."""
        if not len(self.score):
            return Ranking(factor, score, np.ones(len(score)))
        return Ranking(self.factor * factor, self.score + self.factor * score, self.cost)

    def among(self, rows: Array) -> "Ranking":
        """The ranking of only these rows, numbered afresh."""
        return Ranking(self.factor, self.score[rows], self.cost[rows]) if len(self.score) else self


BY_GAIN = Ranking()


@inline
def rounded(x: float) -> float:
    """x to 32 bits, so that numbers that differ only by their rounding tie."""
    scaled = x * _SPLITTER
    return scaled - (scaled - x)


@inline
def rank(ranking: Ranking, row: int, gain: float) -> float:
    """The rank of a row that has this gain."""
    if len(ranking.score):
        gain = (ranking.factor * gain + ranking.score[row]) / ranking.cost[row]
    return rounded(gain)


@kernel
def _rank_each(ranking: Ranking, rows: Array, gains: Array, out: Array) -> None:
    for i in range(len(rows)):
        out[i] = rank(ranking, rows[i], gains[i])


def ranks(ranking: Ranking, rows: Array, gains: Array) -> Array:
    """`rank` of each row."""
    out = np.empty(len(rows))
    _rank_each(ranking, rows, gains, out)
    return out


def best_of(ranking: Ranking, rows: Array, gains: Array) -> int:
    """The row of highest rank among these, which are in increasing order, or -1 if there are none."""
    return int(rows[ranks(ranking, rows, gains).argmax()]) if len(rows) else -1


class Queue(NamedTuple):
    """Entries 1 to `length[0]` are the heap. Entry 0 holds one that is on the move."""

    entries: Array
    length: Array


def new_queue(capacity: int) -> Queue:
    """An empty queue."""
    return Queue(np.empty(capacity + 1, ENTRY), np.zeros(1, np.int64))


def row_queue(rows: Array) -> Queue:
    """A queue of these rows, which must be in increasing order, with nothing known of any."""
    queue = new_queue(len(rows))
    queue.entries[1:] = (np.inf, 0, NEVER, 0, 1, 0)
    queue.entries["row"][1:], queue.length[0] = rows, len(rows)
    return queue


@inline
def _before(a: np.void, b: np.void) -> bool:
    return (a["rank"] > b["rank"]) | ((a["rank"] == b["rank"]) & (a["row"] < b["row"]))


@inline
def sink(queue: Queue, at: int) -> None:
    """Move an entry whose rank has fallen down to its place."""
    entries, length = queue.entries, queue.length[0]
    entries[0] = entries[at]
    while 2 * at <= length:
        for below in range(8 * at, 8 * at + 8, 2):  # a large heap is mostly out of cache
            prefetch(entries, below)
        child = 2 * at
        child += _before(entries[min(child + 1, length)], entries[child])
        if not _before(entries[child], entries[0]):
            break
        entries[at] = entries[child]
        at = child
    entries[at] = entries[0]


@inline
def pop(queue: Queue) -> None:
    """Drop the top entry."""
    queue.entries[1] = queue.entries[queue.length[0]]
    queue.length[0] -= 1
    sink(queue, 1)


@inline
def push(queue: Queue, entry: np.void) -> None:
    """Add a copy of an entry."""
    entries = queue.entries
    queue.length[0] += 1
    at = queue.length[0]
    while at > 1 and _before(entry, entries[at // 2]):
        entries[at] = entries[at // 2]
        at //= 2
    entries[at] = entry


@kernel
def requeue(queue: Queue, ranking: Ranking, batch: Array, gains: Array, stamp: int) -> None:
    """Put back entries that were popped, with a new gain or bound for each."""
    for i in range(len(gains)):
        entry = batch[i]
        if gains[i] < np.inf:
            entry["rank"] = min(entry["rank"], rank(ranking, entry["row"], gains[i]))
        entry["stamp"] = stamp
        push(queue, entry)


@kernel
def rebound(queue: Queue, ranking: Ranking, gains: Array, stamp: int) -> None:
    """Give every entry a new gain or bound, from one for each row."""
    for at in range(queue.length[0], 0, -1):
        entry = queue.entries[at]
        new = rank(ranking, entry["row"], gains[entry["row"]])
        entry["rank"], entry["stamp"] = min(entry["rank"], new), stamp
        sink(queue, at)
