"""What the objectives of similarities between rows share: rows of the matrix, made when asked for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from handful.inputs.arrays import Array, runs, scattered
from handful.objectives.base import Objective
from handful.problem.problem import Problem
from handful.problem.reading import check_no_gaps, check_square, read_problem
from handful.runtime.memory import PAIRS_ENGINE
from handful.runtime.resources import Resources
from handful.similarities.catalogue import Similarity
from handful.similarities.space import ExactSpace
from handful.tiles import choice
from handful.tiles.protocol import Sweep


class Pairwise(Objective):
    """An objective of the similarities among the rows of X."""

    def __init__(self, X: Any, similarity: Similarity) -> None:
        problem = read_problem(X, similarity)
        check_square(X, problem, type(self).__name__)
        check_no_gaps(problem, type(self).__name__)
        self.problem = problem
        self.space, self.similarity = problem.sides.space, problem.measure.similarity
        self.n, self.index = problem.n, problem.index
        self.farthest: list[float] = []  # see `Sweep`; it is found once, for all runs

    def rows(self) -> Problem:
        return self.problem

    def least_memory(self) -> int:
        return PAIRS_ENGINE.of(self.n, self.n) + choice.least_memory(self.space)


class Similarities:
    """One run's view of the matrix S, all in float64. `memory` is what it leaves."""

    def __init__(self, f: Pairwise, resources: Resources) -> None:
        self.f, self.space, self.all = f, f.space, np.arange(f.n)
        self.resources = resources = resources.reserve(PAIRS_ENGINE.of(f.n, f.n))
        resources.keep_blas_serial()
        self.tiles = choice.open_tiles(f.space, resources).weighted(np.ones(f.n))
        self.most_rows = min(self.tiles.side, 256)  # for `each_tile`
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
            # Tight clusters that lie far apart lose digits in tiles. A few exact rows show that.
            probe = scattered(4, self.f.n)
            exact = [self.tiles.exact_row(row).sum() for row in probe.tolist()]
            if not np.allclose(sums[probe], exact, rtol=1e-10, atol=0):
                sums = np.concatenate(
                    [self._summed(rows) for rows in runs(self.f.n, self.most_rows)]
                )
        return np.maximum(self.f.n * self.constant - sums, 0)

    def _summed(self, rows: slice) -> Array:
        parts: dict[int, Array] = {}
        self.tiles.each_tile(
            self.all[rows], lambda run, tile: parts.update({run.start: tile.sum(1)})
        )
        return np.sum([parts[first] for first in sorted(parts)], axis=0)

    def row(self, a: int) -> Array:
        """s(a, v) for each v."""
        return self.constant - self.tiles.exact_row(a)

    def among(self, a: int, rows: Array) -> tuple[Array, Array]:
        """s(a, v) and s(v, a) for these rows v."""
        outward = self.constant - self.space.losses(a, rows)
        if self.space.symmetric:
            return outward, outward
        return outward, self.constant - self.tiles.losses(rows, slice(a, a + 1))[:, 0]

    def each_tile(self, rows: Array, use: Callable[[slice, Array, Array], None]) -> None:
        """use(columns, S[rows, columns], S[columns, rows] transposed), for runs of all the columns."""
        constant = self.constant

        def visit(columns: slice, losses: Array) -> None:
            inward = outward = np.subtract(constant, losses, out=losses)
            if isinstance(self.space, ExactSpace) and not self.space.symmetric:
                inward = constant - self.space.block(columns, rows).T
            use(columns, outward, inward)

        self.tiles.each_tile(rows, visit)

    def diagonal(self) -> Array:
        """s(a, a) for each a."""
        return self.constant - self.space.diagonal()

    def sums(self, rows: Array, columns: Array, caps: Array | None = None, axis: int = 1) -> Array:
        """Sums of min(s, its column's cap) along an axis of part of S."""
        return self.tiles.sums(rows, columns, self.constant, caps, axis)
