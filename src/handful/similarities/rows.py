"""What dense and sparse vectors share: rows, the scaling of each, and a formula."""

import copy
import math
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from handful.inputs.arrays import Array, scattered
from handful.similarities.formula import (
    ANGLE,
    DECAY,
    GEOMETRIES,
    SHALLOW,
    STEP,
    Formula,
    losses_at,
)
from handful.similarities.space import DISTANCE, IN_REACH, Scale, Space

_SHALLOW_BELOW = (
    0.01  # at this rate · u, exp(-rate · u) has lost two digits of its difference from 1
)
_NEGLIGIBLE = 50  # e⁻⁵⁰ cannot show in a float64 sum beside a row's similarity of 1 to itself


class RowSpace(Space):
    """A formula between the rows of A and the rows of V, each divided by its length to a power."""

    def __init__(self, formula: Formula, scale: Scale, norm_power: float, A: Any, V: Any) -> None:
        self.formula, self.scale, self.norm_power = formula, scale, norm_power
        self.geometry = GEOMETRIES[formula.geometry]
        self.A, self.V, self.shape, self.symmetric = A, V, (A.shape[0], V.shape[0]), A is V
        self.a_scale = self._scaling(A)
        self.v_scale = self.a_scale if self.symmetric else self._scaling(V)

    @property
    def own_loss(self) -> float | None:  # type: ignore[override]
        if not (self.symmetric and self.geometry.of_differences and self.a_scale.all()):
            return None
        return -1.0 if self.formula.profile == DECAY else 0.0

    @staticmethod
    @abstractmethod
    def squared_lengths(X: Any) -> Array:
        """Σ x² of each row, in float64."""

    def _scaling(self, X: Any) -> Array:
        """The factor for each row. A zero row, which has no direction, gets 0."""
        if not self.norm_power:
            return np.ones(X.shape[0])
        squares = self.squared_lengths(X)
        return np.power(
            squares, -self.norm_power / 2, out=np.zeros(len(squares)), where=squares > 0
        )

    def with_formula(self, formula: Formula, scale: Scale) -> Self:
        """The same rows, scaled alike, under another formula."""
        other = copy.copy(self)
        other.formula, other.scale = formula, scale
        return other

    def tuned_like(self, other: Self) -> Self:
        return self.with_formula(other.formula, other.scale).in_precision(other.dtype)

    def least_losses(self) -> Array | float:
        """A zero row is at right angles to every row."""
        if self.formula.profile != ANGLE or self.v_scale.all():
            return -np.inf
        return np.where(self.v_scale == 0, 0.5, -np.inf)

    def within(self, reach: float) -> Self:
        """The horizon is the very last float64 whose loss is in reach, found by halving their bits."""
        low, high = 0, int(np.float64(1e300).view(np.int64))
        while low < high:
            middle = (low + high + 1) // 2
            is_near = losses_at(self.formula, np.array([middle]).view(float))[0] <= reach
            low, high = (middle, high) if is_near else (low, middle - 1)
        horizon = np.array([low]).view(float).item()
        return self.with_formula(self.formula._replace(profile=STEP, horizon=horizon), IN_REACH)

    def of_rows(self, A: Any, V: Any) -> Self:
        return type(self)(self.formula, self.scale, self.norm_power, A, V).in_precision(self.dtype)

    def separations(self) -> Self:
        return self.with_formula(self.formula.linear, DISTANCE)

    def typical_separation(self) -> float:
        """The median size of the separations that are not zero, among some scattered pairs."""
        plain, targets = self.separations(), scattered(16, self.shape[1])
        candidates = scattered(4, self.shape[0])[1:].tolist()
        sizes = sorted(abs(u) for a in candidates for u in plain.losses(a, targets).tolist() if u)
        return float(sizes[len(sizes) // 2]) if sizes else 1.0

    def with_decay_tuned(self, typical: float, weight: Array, covers_itself: bool) -> Self:
        """An exponential in the form that keeps its digits, or cut off where it no longer counts."""
        formula = self.formula
        if formula.profile == DECAY and typical * formula.rate < _SHALLOW_BELOW:
            return self.with_formula(formula._replace(profile=SHALLOW), Scale(1.0, np.inf))
        if formula.profile == DECAY and covers_itself and weight.min() > 0:
            horizon = min(_NEGLIGIBLE + math.log(weight.max() / weight.min()), formula.horizon)
            return self.with_formula(formula._replace(horizon=horizon), self.scale)
        return self
