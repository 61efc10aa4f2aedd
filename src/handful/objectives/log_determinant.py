"""f(A) = log det(I + S_A / λ): picks that span the most volume.

With L the Cholesky factor of λI + S_A, a row's gain is log(1 + residual / λ), where its residual is
s(a, a) - ‖L⁻¹ S_{A,a}‖². Each pick adds one entry to every L⁻¹ S_{A,a} (Chen, Zhang and Zhou, 2018).
"""

import copy
from typing import Any

import numpy as np

from handful.engines.queue import Ranking
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.objectives.base import Objective, State
from handful.objectives.pairwise import Pairwise, Similarities
from handful.problem.options import Options
from handful.runtime.resources import Resources
from handful.similarities.catalogue import Similarity

_BLOCK = 32  # the factor grows by this many picks at a time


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
        return super().least_memory() + self.planned_bytes

    def start(self, ranking: Ranking, resources: Resources) -> State:
        return _Volume(ranking, self, Similarities(self, resources.reserve(self.planned_bytes)))


def _factor_bytes(rows: int, picks: int) -> int:
    return 8 * rows * -(-picks // _BLOCK) * _BLOCK


class _Volume(State):
    lazy = False

    def __init__(self, ranking: Ranking, f: LogDeterminant, S: Similarities) -> None:
        super().__init__(ranking)
        self.f, self.S, self.residual = f, S, S.diagonal()
        self.blocks: list[Array] = []
        self.picks = 0

    def gains(self, rows: Array) -> Array:
        ratios = self.residual[rows] / self.f.regularization
        if len(rows) and ratios.min() <= -1:
            raise ValueError(
                f"The similarity {self.f.name!r} is not positive semi-definite on these rows: row "
                f"{rows[ratios.argmin()]} "
                'has a pivot that is not positive. Use "gaussian" or "cosine", or raise regularization.'
            )
        return np.log1p(ratios)

    def add(self, row: int) -> float:
        gain, entries = float(self.gains(np.array([row]))[0]), self.S.row(row)
        if (column := self.S.column(row, entries)) is not entries and not np.allclose(
            column, entries, rtol=1e-5, atol=1e-7 * entries.max()
        ):
            raise ValueError(
                f"The similarity {self.f.name!r} is not symmetric in row {row}, as LogDeterminant needs."
            )
        if self.picks % _BLOCK == 0:
            self.S.memory.require(
                max(_factor_bytes(self.f.n, self.picks + 1) - self.f.planned_bytes, 0)
            )
            self.blocks.append(np.zeros((_BLOCK, self.f.n)))

        def explained(span: slice) -> None:
            for block in self.blocks:
                entries[span] -= np.ascontiguousarray(block[:, row]) @ block[:, span]

        width = max(4096, -(-self.f.n // self.S.resources.threads))
        self.S.resources.run(explained, [(slice(j, j + width),) for j in range(0, self.f.n, width)])
        entries /= np.sqrt(self.residual[row] + self.f.regularization)
        self.blocks[-1][self.picks % _BLOCK] = entries
        self.residual -= entries**2
        self.picks += 1
        return gain
