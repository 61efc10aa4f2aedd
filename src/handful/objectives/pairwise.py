"""What the objectives of similarities between rows share: rows of the matrix, made when asked for."""

from typing import Any

import numpy as np

from handful.inputs.arrays import Array
from handful.objectives.base import Objective
from handful.problem.reading import check_square, read_problem
from handful.runtime.memory import PAIRS_ENGINE
from handful.runtime.resources import Resources
from handful.similarities.catalogue import Similarity
from handful.tiles import choice
from handful.tiles.protocol import Sweep


class Pairwise(Objective):
    """An objective of the similarities among the rows of X."""

    def __init__(self, X: Any, similarity: Similarity) -> None:
        problem = read_problem(X, similarity)
        check_square(X, problem, type(self).__name__)
        self.space, self.similarity = problem.sides.space, problem.measure.similarity
        self.n, self.index = problem.n, problem.index
        self.farthest: list[float] = []  # see `Sweep`; it is found once, for all runs

    def least_memory(self) -> int:
        return PAIRS_ENGINE.of(self.n, self.n) + choice.least_memory(self.space)


class Similarities:
    """One run's view of the matrix S, all in float64. `memory` is what it leaves."""

    def __init__(self, f: Pairwise, resources: Resources) -> None:
        self.f, self.space, self.all = f, f.space, np.arange(f.n)
        self.resources = resources = resources.reserve(PAIRS_ENGINE.of(f.n, f.n))
        resources.keep_blas_serial()
        self.tiles = choice.open_tiles(f.space, resources).weighted(np.ones(f.n))
        self.memory = resources.memory.reserve(self.tiles.nbytes)

    @property
    def constant(self) -> float:
        """The constant in s = constant - loss."""
        if self.space.scale.constant is not None:
            return self.space.scale.constant
        if not self.f.farthest:
            self.f.farthest.append(self.tiles.farthest(self.all))
        return self.f.farthest[0]

    def totals(self) -> Array:
        """Σ_v s(a, v) for each a."""
        if (sums := self.space.summed_losses()) is None:
            records = [0.0] if self.space.scale.constant is None and not self.f.farthest else None
            sweep = Sweep(np.zeros((1, self.f.n)), uncovered=True, farthest=records, announce=True)
            sums = -self.tiles.sweep(self.all, sweep)[0]
            self.f.farthest += [max(records)] if records else []
        return np.maximum(self.f.n * self.constant - sums, 0)

    def row(self, a: int) -> Array:
        """s(a, v) for each v."""
        return self.constant - self.tiles.exact_row(a)

    def rows(self, rows: Array) -> Array:
        """Some rows of S, from tiles."""
        return self.constant - self.tiles.losses(rows, slice(0, self.f.n))[:, : self.f.n]

    def column(self, v: int, row: Array) -> Array:
        """s(a, v) for each a, given row v."""
        if self.space.symmetric:
            return row
        return self.constant - self.tiles.losses(slice(0, self.f.n), slice(v, v + 1))[:, 0]

    def diagonal(self) -> Array:
        """s(a, a) for each a."""
        return self.constant - self.space.diagonal()

    def sums(self, rows: Array, columns: Array, caps: Array | None = None, axis: int = 1) -> Array:
        """Sums of min(s, its column's cap) along an axis of part of S."""
        return self.tiles.sums(rows, columns, self.constant, caps, axis)
