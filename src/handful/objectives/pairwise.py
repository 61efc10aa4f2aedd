"""What the objectives of similarities between rows share: rows of the matrix, made when asked for."""

from typing import Any

import numpy as np

from handful.engines.coverage import start_coverage
from handful.engines.pairs.memory import divide_memory
from handful.engines.pairs.sweep import Sweep, Sweeper
from handful.inputs.arrays import Array, Rows
from handful.objectives.base import Objective
from handful.runtime.resources import Resources
from handful.similarities.catalogue import Binding, Similarity
from handful.similarities.matrices import Graph
from handful.similarities.space import count


class Pairwise(Objective):
    """An objective of the similarities among the rows of X."""

    def __init__(self, X: Any, similarity: Similarity) -> None:
        binding = Binding(X, similarity)
        self.space, self.similarity = binding.space.in_precision(np.float64), binding.similarity
        self.n, columns = self.space.shape
        if self.n != columns:
            raise ValueError(
                f"{type(self).__name__} needs a square matrix, and X has shape {self.space.shape}."
            )
        self.top = self.space.scale.top


class Similarities:
    """One run's view of the matrix S, all in float64."""

    def __init__(self, f: Pairwise, resources: Resources) -> None:
        self.f, self.resources, self.all = f, resources, np.arange(f.n)
        resources.keep_blas_serial()
        self.space, side, _, room = divide_memory(f.space, resources)
        self.used = max(resources.limit(0) - room, 0) if resources.memory else 0  # of the limit
        coverage = start_coverage(
            self.space, np.full(f.n, np.inf), np.ones(f.n), np.full(f.n, -np.inf)
        )
        self.sweeper = Sweeper(self.space, coverage, resources, side)

    def _sweep(self, rungs: int) -> Array:
        """Minus each row's summed loss, if `rungs` is 1. The same pass finds the constant."""
        records = [0.0] if self.f.top is None else None
        bars = np.zeros((rungs, len(self.sweeper.weight)))
        sums = self.sweeper.run(self.all, Sweep(bars, empty=True, farthest=records), announce=True)
        self.f.top = max(records) if records else self.f.top
        return sums

    @property
    def top(self) -> float:
        """The constant in s = top - loss."""
        if self.f.top is None:
            self._sweep(0)
        return self.f.top or 0.0

    def totals(self) -> Array:
        """Σ_v s(a, v) for each a."""
        if isinstance(self.space, Graph):
            start, _, losses = self.space.pairs()
            return np.bincount(np.repeat(self.all, np.diff(start)), self.top - losses, self.f.n)
        if (sums := self.space.summed_losses()) is None:
            sums = -self._sweep(1)[0]
        return np.maximum(self.f.n * self.top - sums, 0)

    def losses(self, a: int) -> Array:
        """Row a, as losses."""
        return self.sweeper.exact_row(a)[1]

    def row(self, a: int) -> Array:
        """s(a, v) for each v."""
        return self.top - self.losses(a)

    def rows(self, rows: Array) -> Array:
        """Some rows of S, from tiles."""
        blocks = np.array_split(rows, -(-len(rows) // self.sweeper.side))
        return np.vstack([self.top - self.sweeper.strip(some)[:, : self.f.n] for some in blocks])

    def column(self, v: int, row: Array) -> Array:
        """s(a, v) for each a, given row v."""
        return (
            row
            if self.space.symmetric
            else self.top - self.space.tile(slice(0, self.f.n), slice(v, v + 1))[:, 0]
        )

    def diagonal(self) -> Array:
        """s(a, a) for each a."""
        if self.space.own_loss is not None:
            return np.full(self.f.n, self.top - self.space.own_loss)
        if not self.space.exact:
            return self.top - np.concatenate(
                [self.space.losses(a, self.all[a : a + 1]) for a in range(self.f.n)]
            )
        blocks = [slice(i, min(i + 64, self.f.n)) for i in range(0, self.f.n, 64)]
        return self.top - np.concatenate(
            [self.space.tile(block, block).diagonal() for block in blocks]
        )

    def sums(self, rows: Array, columns: Array, caps: Array | None = None, axis: int = 1) -> Array:
        """Sums of min(s, its column's cap) along an axis of part of S."""
        side, top = self.sweeper.side, self.top
        height = min(side, max(64, -(-len(rows) // self.resources.threads)))

        def part(block: Rows, span: slice) -> Array:
            tile = self.sweeper.tile(block, columns[span])[:, : count(columns[span])]
            np.subtract(top, tile, out=tile)
            return (tile if caps is None else np.minimum(tile, caps[span], out=tile)).sum(axis)

        sums = np.zeros(len(rows if axis else columns))
        blocks = [slice(i, i + height) for i in range(0, len(rows), height)]
        for span in (slice(j, j + side) for j in range(0, len(columns), side)):
            for block, found in zip(
                blocks,
                self.resources.run(part, [(rows[block], span) for block in blocks]),
                strict=True,
            ):
                sums[block if axis else span] += found
        return sums
