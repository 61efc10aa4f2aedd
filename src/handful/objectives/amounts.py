"""Rows as amounts of things, for the objectives that sum over columns."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from handful.engines.queue import Ranking
from handful.inputs import checks
from handful.inputs.arrays import CHUNK_BYTES, Array, chunks, is_sparse, runs
from handful.inputs.labels import check_order, index_of
from handful.objectives.base import Objective, State
from handful.problem.problem import Problem
from handful.problem.reading import read_problem
from handful.runtime.memory import LAZY_SEARCH, SPARSE_ENTRY_BYTES
from handful.runtime.resources import Resources


class Entries(NamedTuple):
    """The entries that are not zero, row by row."""

    start: Array
    columns: Array
    values: Array


def _entries(X: Any) -> Entries:
    if is_sparse(X):
        columns = np.require(X.indices, np.int32, ["C", "W"]).view(np.uint32)
        return Entries(X.indptr.astype(np.int64), columns, np.require(X.data, float, ["C", "W"]))
    start = np.zeros(len(X) + 1, np.int64)
    np.cumsum(
        np.concatenate([np.count_nonzero(X[rows], axis=1) for rows in chunks(X)]), out=start[1:]
    )
    entries = Entries(start, np.empty(start[-1], np.uint32), np.empty(start[-1]))
    every_column = np.arange(X.shape[1], dtype=np.uint32)
    for rows in chunks(X):
        present, own = X[rows] != 0, slice(start[rows.start], start[rows.stop])
        entries.columns[own] = np.broadcast_to(every_column, present.shape)[present]
        entries.values[own] = X[rows][present]
    return entries


class Amounts(Objective):
    """An objective of X's columns. It keeps a reference to X, dense or sparse, and not a copy."""

    def __init__(self, X: Any, weights: Any, most: float, advice: str) -> None:
        self.X, low, high = checks.matrix(X, "X")
        if low < 0 or high > most:
            place, value, more = checks.locate(
                X, self.X, lambda cells: (cells < 0) | (cells > most)
            )
            raise ValueError(f"X has {value:g} in {place}{more}. {advice}")
        (self.n, width), self.index = self.X.shape, index_of(X)
        check_order(index_of(weights), "weights", index_of(X, "columns"), "X.columns")
        self.weight = (
            np.ones(width)
            if weights is None
            else checks.vector(weights, "weights", width, non_negative=True, each="columns")
        )

    def rows(self) -> Problem:
        return read_problem(self.X, "euclidean")

    def least_memory(self) -> int:
        return LAZY_SEARCH.of(*self.X.shape)


class AmountsState(State):
    """Lists all of X's entries once if the memory holds them, and otherwise each time they are needed."""

    def __init__(self, ranking: Ranking, f: Amounts, resources: Resources) -> None:
        super().__init__(ranking)
        self.X, self.memory = f.X, resources.memory.reserve(f.least_memory())
        self.widest = int(np.diff(f.X.indptr).max()) if is_sparse(f.X) else f.X.shape[1]
        self.all: Entries | None = None
        self.searched = False

    @abstractmethod
    def fill_gains(self, entries: Entries, rows: Array, out: Array) -> None:
        """Write what each of these rows of the entries would add."""

    @abstractmethod
    def take(self, columns: Array, values: Array) -> None:
        """Count a pick's entries."""

    def _list_all(self) -> None:
        X = self.X
        stored = (
            X.nnz if is_sparse(X) else sum(int(np.count_nonzero(X[rows])) for rows in chunks(X))
        )
        if self.memory.spare(SPARSE_ENTRY_BYTES * stored) == SPARSE_ENTRY_BYTES * stored:
            self.all = _entries(X)

    def gains(self, rows: Array) -> Array:
        out = np.empty(len(rows))
        if not self.searched:  # evaluating a few rows never comes here
            self.searched = True
            self._list_all()
        if self.all:
            self.fill_gains(self.all, np.ascontiguousarray(rows, np.int64), out)
            return out
        for run in runs(len(rows), max(1, CHUNK_BYTES // (32 * self.widest + 1))):
            self.fill_gains(_entries(self.X[rows[run]]), np.arange(run.stop - run.start), out[run])
        return out

    def add(self, row: int) -> float:
        entries, at = (self.all, row) if self.all else (_entries(self.X[row : row + 1]), 0)
        self.fill_gains(entries, np.array([at]), gain := np.empty(1))
        own = slice(entries.start[at], entries.start[at + 1])
        self.take(entries.columns[own], entries.values[own])
        return float(gain[0])
