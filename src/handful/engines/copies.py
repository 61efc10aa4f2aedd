"""Exact copies, merged: a target stands for its copies' weight, and a candidate for its copies' turn."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from handful.constraints.base import Allowance, Size
from handful.engines import choice
from handful.engines.base import Chooser, Engine, EngineInput
from handful.engines.pairs.engine import PairsEngine
from handful.engines.queue import BY_GAIN, best_of
from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import inline, kernel
from handful.runtime.memory import COPIES
from handful.runtime.resources import Resources

_LEAST_PAIRS = 1 << 22  # with fewer, looking for copies takes longer than they do
_FEW_KINDS = 2000  # so few are quicker without the tree
_MOST_DISTINCT = 0.7  # with more of the rows distinct, merging saves under half of the pairs


class Copies(NamedTuple):
    """Rows sorted into kinds, which are numbered in the order of their first rows."""

    kind: Array  # of each row
    first: Array  # row of each kind


@inline
def _are_alike(words: Array, extra: Array, a: int, b: int) -> bool:
    differences = 0
    for j in range(words.shape[1]):
        differences |= words[a, j] != words[b, j]
    return differences == 0 and extra[a] == extra[b]


@kernel
def _sort_into_kinds(words: Array, extra: Array, rows: Array, table: Array, copies: Copies) -> int:
    """Fill in `copies` through a hash table of -1s, whose size is a power of two. Returns the kinds."""
    kinds = 0
    for i, row in enumerate(rows):
        code = np.uint64(0)
        for j in range(words.shape[1]):
            mixed = (words[row, j] + np.uint64(j)) * np.uint64(0x9E3779B97F4A7C15 + 2 * j)
            code += mixed ^ (mixed >> np.uint64(29))
        code = (code + np.uint64(extra[row])) * np.uint64(0x9E3779B97F4A7C15)
        at = np.int64(code >> np.uint64(32)) & (len(table) - 1)
        while table[at] >= 0 and not _are_alike(words, extra, row, copies.first[table[at]]):
            at = (at + 1) & (len(table) - 1)
        if table[at] < 0:
            table[at], copies.first[kinds] = kinds, row
            kinds += 1
        copies.kind[i] = table[at]
    return kinds


def find_copies(X: Array, rows: Array, extra: Array) -> Copies:
    """The kinds among these rows. Rows of a kind have the same bits, and the same `extra` number."""
    words, copies = (
        X.view(f"u{X.itemsize}", np.ndarray),
        Copies(*np.empty((2, len(rows)), np.int64)),
    )
    words.flags.writeable = False
    table = np.full(2 << len(rows).bit_length(), -1, np.int32)
    return copies._replace(
        first=copies.first[: _sort_into_kinds(words, extra, rows, table, copies)]
    )


def _has_copies(X: Array) -> bool:
    """Whether a sample has a few. If all rows came in pairs, about 18 pairs would be in it."""
    rows = np.unique(np.random.default_rng(0).integers(len(X), size=6 * int(len(X) ** 0.5)))
    return len({hash(X[row].tobytes()) for row in rows.tolist()}) < len(rows) - 3


def start_merged(start: EngineInput, resources: Resources) -> Chooser:
    """An engine for the distinct rows if there are so many copies that it pays, and else a plain one."""
    space, (n, m) = start.space, start.space.shape
    is_large = len(start.candidates) * m >= _LEAST_PAIRS
    if not (is_large and isinstance(space.V, np.ndarray) and _has_copies(space.V)):
        return choice.start_engine(start, resources)
    state = np.zeros(m, np.int64)  # targets that start out differently stay apart
    for values in (start.loss, start.min_loss):
        if values.min() < values.max():
            state = state * m + np.unique(values, return_inverse=True)[1]
    targets = find_copies(space.V, np.arange(m), state)
    is_same = space.symmetric and len(start.candidates) == m and not state.any()
    candidates = (
        targets if is_same else find_copies(space.A, start.candidates, np.zeros(n, np.int64))
    )
    shape = len(candidates.first), len(targets.first)
    held = COPIES.of(n, m) + sum(shape) * space.V[0].nbytes
    needed = held + choice.least_memory(space, (n, m))
    if shape[1] > _MOST_DISTINCT * m or resources.memory.spare(needed) < needed:
        return choice.start_engine(start, resources)
    V, resources = space.V[targets.first], resources.reserve(held)
    inner = replace(
        start,
        loss=start.loss[targets.first],
        weight=np.bincount(targets.kind, start.weight),
        min_loss=start.min_loss[targets.first],
    )
    # With scores, copies rank differently. The tree already takes copies of a candidate as one.
    if len(start.ranking.score) or (shape[0] > _FEW_KINDS and choice.uses_tree(space, *shape)):
        inner = replace(inner, space=space.of_rows(space.A, V))
        return _MergedTargets(choice.start_engine(inner, resources), targets.kind)
    A = V if is_same else space.A[candidates.first]
    inner = replace(inner, space=space.of_rows(A, V), candidates=np.arange(len(A)))
    return _Merged(PairsEngine(inner, resources), targets.kind, start, candidates)


class _MergedTargets(Chooser):
    """An engine whose targets are the kinds."""

    def __init__(self, engine: Engine, target_kind: Array) -> None:
        self.engine, self.target_kind = engine, target_kind

    def best(self, allowance: Allowance) -> int:
        return self.engine.best(allowance)

    def restart_search(self) -> None:
        self.engine.restart_search()

    def reconsider(self) -> None:
        self.engine.reconsider()

    def loss_of(self, target: int) -> float:
        return self.engine.loss_of(self.target_kind.item(target))

    def gains(self, rows: Array) -> Array:
        return self.engine.gains(rows)

    def add(self, row: int) -> float:
        return self.engine.add(row)

    def add_all(self, rows: Array) -> list[float]:
        return self.engine.add_all(rows)

    def outcome(self) -> tuple[Array, Array]:
        loss, owner = self.engine.outcome()
        return loss[self.target_kind], owner[self.target_kind]

    def farthest(self) -> float:
        return self.engine.farthest()


class _Merged(_MergedTargets):
    """Its candidates are kinds too. A kind's turn goes to its lowest allowed row."""

    engine: PairsEngine

    def __init__(
        self, engine: PairsEngine, target_kind: Array, start: EngineInput, copies: Copies
    ) -> None:
        super().__init__(engine, target_kind)
        self.kind = np.zeros(start.space.shape[0], np.int64)
        self.kind[start.candidates] = copies.kind
        self.first, self.lowest = copies.first, copies.first.copy()  # rows of each kind
        self.is_unpicked = np.ones(len(copies.first), bool)
        self.allowance: Allowance | None = None  # of kinds
        self.positions: list[int] = []  # among all picks, of those that the engine has
        self.picks, self.idle_from = 0, -1  # once nothing gains, no row before that one is allowed

    def restart_search(self) -> None:
        self.engine.restart_search()
        self.allowance, self.idle_from = None, -1

    def _allow_kinds(self, allowance: Allowance) -> Allowance:
        rows = np.flatnonzero(allowance.allowed)[::-1]
        self.lowest[:] = -1
        self.lowest[self.kind[rows]] = rows  # the last write stays
        self.allowance = Allowance(self.is_unpicked & (self.lowest >= 0), [Size(allowance.left)])
        return self.allowance

    def best(self, allowance: Allowance) -> int:
        if self.idle_from < 0 and (row := self._best_that_gains(allowance)) >= 0:
            return row
        self.idle_from = max(self.idle_from, 0)
        self.idle_from += int(allowance.allowed[self.idle_from :].argmax())
        return self.idle_from if allowance.allowed[self.idle_from] else -1

    def _best_that_gains(self, allowance: Allowance) -> int:
        kind = self.engine.best(self.allowance or self._allow_kinds(allowance))
        if kind >= 0 and not allowance.allowed[self.lowest[kind]]:
            kind = self.engine.best(self._allow_kinds(allowance))
        if kind < 0 or (self.engine.best_rank() == 0 and not self.engine.coverage.uncovered):
            return -1
        if self.lowest[kind] == self.first[kind]:
            return int(self.lowest[kind])
        # The engine breaks ties by each kind's first row, and this one's is not allowed.
        allowed = self._allow_kinds(allowance).allowed
        rivals = self.engine.contenders()
        rows = np.sort(self.lowest[rivals[allowed[rivals]]])
        return best_of(BY_GAIN, rows, self.gains(rows))

    def gains(self, rows: Array) -> Array:
        kinds, place = np.unique(self.kind[rows], return_inverse=True)
        return self.engine.gains(kinds)[place]

    def add(self, row: int) -> float:
        kind, self.picks = self.kind.item(row), self.picks + 1
        if not self.is_unpicked[kind]:
            return 0.0
        self.is_unpicked[kind] = False
        self.positions.append(self.picks - 1)
        if self.allowance:
            self.allowance.take(kind)
        return self.engine.add(kind)

    def add_all(self, rows: Array) -> list[float]:
        kinds, gains = self.kind[rows], np.zeros(len(rows))
        new = np.sort(np.unique(kinds, return_index=True)[1])
        new = new[self.is_unpicked[kinds[new]]]
        gains[new] = self.engine.add_all(kinds[new])
        self.is_unpicked[kinds] = False
        self.positions += (self.picks + new).tolist()
        self.picks += len(rows)
        return gains.tolist()

    def outcome(self) -> tuple[Array, Array]:
        loss, owner = super().outcome()
        return loss, np.array([*self.positions, -1])[owner]
