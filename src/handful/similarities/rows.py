"""What dense and sparse vectors share: rows, the scaling of each, and a formula."""

import copy
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from handful.inputs.arrays import Array
from handful.similarities.formula import DECAY, LINEAR, PRODUCT, Formula
from handful.similarities.space import DISTANCE, Scale, Space


@dataclass(frozen=True)
class Measure:
    """A similarity of vectors, with every parameter settled."""

    formula: Formula
    scale: Scale
    norm_power: float = 0.0  # each row is first divided by its length to this power


class RowSpace(Space):
    """A measure between the rows of A and the rows of V."""

    def __init__(self, measure: Measure, A: Any, V: Any) -> None:
        self.measure, self.formula, self.scale = measure, measure.formula, measure.scale
        self.A, self.V = A, V
        self.shape = (A.shape[0], V.shape[0])
        self.symmetric = A is V
        self.a_scale = self._scaling(A)
        self.v_scale = self.a_scale if self.symmetric else self._scaling(V)

    @property
    def own_loss(self) -> float | None:  # type: ignore[override]
        if not self.symmetric or self.formula.geometry == PRODUCT or not self.a_scale.all():
            return None
        return -1.0 if self.formula.profile == DECAY else 0.0

    @staticmethod
    @abstractmethod
    def squared_lengths(X: Any) -> Array:
        """Σ x² of each row, in float64."""

    def _scaling(self, X: Any) -> Array:
        """The factor for each row. A zero row, which has no direction, gets 0."""
        if not self.measure.norm_power:
            return np.ones(X.shape[0])
        squares = self.squared_lengths(X)
        factors = np.zeros(len(squares))
        np.power(squares, -self.measure.norm_power / 2, out=factors, where=squares > 0)
        return factors

    def with_formula(self, formula: Formula, scale: Scale) -> Self:
        """The same rows, scaled alike, under another formula."""
        other = copy.copy(self)
        other.measure = Measure(formula, scale, self.measure.norm_power)
        other.formula, other.scale = formula, scale
        return other

    def separations(self) -> Self:
        """The same rows, with their separation as the loss."""
        return self.with_formula(Formula(self.formula.geometry, LINEAR, self.formula.p), DISTANCE)

    def _over(self, A: Any, V: Any) -> Self:
        other = type(self)(self.measure, A, V)
        other.dtype = self.dtype
        return other

    def part(self, candidates: Array, targets: Array) -> Self:
        A = self.A[candidates]
        same = self.symmetric and np.array_equal(candidates, targets)
        return self._over(A, A if same else self.V[targets])

    def losses_to(self, row: Any) -> Array:
        return self._over(row, self.A).losses(0, np.arange(self.shape[0]))

    def against(self, rows: Any) -> Self:
        return self._over(rows, self.V)
