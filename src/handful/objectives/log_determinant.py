"""f(A) = log det(I + S_A / λ): picks that span the most volume.

With L the Cholesky factor of λI + S_A, a row's gain is log(1 + residual / λ), where its residual is
s(a, a) - ‖L⁻¹ S_{A,a}‖². Each pick adds one entry to every L⁻¹ S_{A,a} (Chen, Zhang and Zhou, 2018).
"""

import copy
import math
from typing import Any

import numpy as np

from handful.engines.queue import Ranking
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.objectives.base import Objective, State
from handful.objectives.pairwise import Pairwise, Similarities
from handful.objectives.pooled import POOL_LIMITS, Pooled
from handful.problem.options import Options
from handful.runtime.resources import Resources
from handful.similarities.catalogue import Similarity

_MOST_PENDING = 128  # more would not make the products quicker


class LogDeterminant(Pairwise):
    """f(A) = log det(I + S_A / λ). It holds 8 bytes for each pair of a pick and a row.

    Args:
        X: The rows, or a square precomputed matrix.
        similarity: As in `select`. It must be symmetric and positive semi-definite, as the
            cosines and the exponentials with p ≤ 2 are.
        regularization: λ. The smaller it is, the more a pick near another is held against it.
    """

    def __init__(
        self, X: Any, *, similarity: Similarity = "gaussian", regularization: float = 1.0
    ) -> None:
        self.regularization = checks.positive(regularization, "regularization")
        self.name = getattr(similarity, "__name__", similarity)
        self.planned_bytes = 0  # for the factor
        super().__init__(X, similarity)

    def prepared(self, picks: int | None, options: Options) -> Objective:
        f = copy.copy(self)
        f.planned_bytes = _factor_bytes(self.n, picks or 0)
        return f

    def least_memory(self) -> int:
        pool = min(self.n, POOL_LIMITS[1]) * (self.planned_bytes // self.n + 8 * _MOST_PENDING)
        return super().least_memory() + self.planned_bytes + 2 * pool

    def start(self, ranking: Ranking, resources: Resources) -> State:
        own = self.least_memory() - super().least_memory()
        return _Volume(ranking, self, Similarities(self, resources.reserve(own)))


def _factor_bytes(rows: int, picks: int) -> int:
    return 8 * rows * picks


class _Volume(Pooled):
    """A row's value is its residual. The factor has a line for each pick, with an entry for each row."""

    def __init__(self, ranking: Ranking, f: LogDeterminant, S: Similarities) -> None:
        super().__init__(ranking, S.diagonal())
        self.f, self.S, self.most_pending = f, S, min(S.most_rows, _MOST_PENDING)
        self.factor, self.lines = np.empty((f.planned_bytes // (8 * f.n), f.n)), 0
        self.pivots, self.places = list[float](), list[int]()  # of the pending picks

    def gains_of(self, values: Array) -> Array:
        ratios = values / self.f.regularization
        if len(ratios) and ratios.min() <= -1:
            raise ValueError(
                f"The similarity {self.f.name!r} is not positive semi-definite on these rows: a "
                'pivot is not positive. Use "gaussian" or "cosine", or raise regularization.'
            )
        return np.log1p(ratios)

    def open_pool(self, rows: Array, outside: float) -> None:
        super().open_pool(rows, outside)
        self.pool_factor = np.empty((self.lines + self.most_pending, len(rows)))
        self.factor[: self.lines].take(
            rows, axis=1, out=self.pool_factor[: self.lines], mode="clip"
        )

    def _check_symmetry(self, outward: Array, inward: Array) -> None:
        if inward is not outward and not np.allclose(inward, outward, 1e-5, 1e-7 * outward.max()):
            raise ValueError(
                f"The similarity {self.f.name!r} is not symmetric on these rows, as LogDeterminant needs."
            )

    def lower_pool(self, place: int) -> float:
        residual, lines = self.pool_values[place : place + 1], self.lines + len(self.pending)
        gain = self.gains_of(residual).item()
        self.pivots.append(math.sqrt(residual.item() + self.f.regularization))
        entries, inward = self.S.among(self.pool.item(place), self.pool)
        self._check_symmetry(entries, inward)
        entries -= self.pool_factor[:lines, place] @ self.pool_factor[:lines]
        self.pool_factor[lines] = entries = entries / self.pivots[-1]
        self.pool_values -= entries * entries
        self.places.append(place)
        return gain

    def lower_all(self, picks: Array) -> None:
        old, new = self.lines, self.lines + len(picks)
        if new > len(self.factor):  # the constraints did not say how many picks there would be
            lines = min(2 * new, self.f.n)
            self.S.memory.require(_factor_bytes(self.f.n, lines + old) - self.f.planned_bytes)
            self.factor = np.resize(self.factor, (lines, self.f.n))
        own = self.pool_factor[:new, self.places].T  # the picks' lines of the Cholesky factor
        inverse = np.linalg.inv(np.tril(own[:, old:], -1) + np.diag(self.pivots))
        explaining = inverse @ own[:, :old]

        def lower(columns: slice, outward: Array, inward: Array) -> None:
            self._check_symmetry(outward, inward)
            entries = np.matmul(inverse, outward, out=self.factor[old:new, columns])
            entries -= explaining @ self.factor[:old, columns]
            self.values[columns] -= np.einsum("ij,ij->j", entries, entries)

        self.S.each_tile(picks, lower)
        self.lines, self.pivots, self.places = new, [], []
