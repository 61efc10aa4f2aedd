"""The similarities of vectors: a formula, or one whose reach or coordinates need working out first."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from handful.inputs import checks
from handful.inputs.arrays import Array, chunks, is_dask, is_sparse
from handful.inputs.data import Data
from handful.similarities.dense import Dense
from handful.similarities.formula import ANGLE, Formula, losses_at
from handful.similarities.measure import Measure
from handful.similarities.rows import RowSpace
from handful.similarities.space import DISTANCE, Scale
from handful.similarities.sparse import Sparse


@dataclass(frozen=True)
class ByFormula(Measure):
    """A formula of two rows, each first divided by its length to the power `norm_power`."""

    similarity: Any
    formula: Formula
    scale: Scale
    norm_power: float = 0.0
    needs_form_of_x = False

    def space(self, A: Any, V: Any) -> RowSpace:
        kind = Sparse if is_sparse(A) else Dense
        return kind(self.formula, self.scale, self.norm_power, A, V)

    @property
    def rescales(self) -> bool:  # type: ignore[override]
        return bool(self.norm_power)

    @property
    def distance_per_loss(self) -> float | None:
        return 2.0 if self.formula.profile == ANGLE else super().distance_per_loss  # 1 - cos

    def separations_to(self, A: Any, row: Any) -> Array:
        return self.space(row, A).separations().losses(0, np.arange(A.shape[0]))

    def losses(self, separations: Array) -> Array:
        return losses_at(self.formula, separations)

    def constant_bound(self, sides: list[Data], targets: Data, weight: Array) -> float:
        """For a distance, the most that the triangle inequality allows around the targets' mean."""
        if self.scale.constant is not None:
            return self.scale.constant
        centre = _mean_row(targets, weight / weight.sum())
        radius = max(self._spread(side, centre, np.zeros(len(side)))[1] for side in sides)
        return float(losses_at(self.formula, np.array([radius * 2**self.formula.degree]))[0])

    def _spread(self, rows: Data, centre: Any, share: Array) -> tuple[float, float]:
        """The mean separation from the centre, by these shares, and the largest."""
        means, largest = zip(
            *rows.each_block(partial(self._block_spread, centre), share), strict=True
        )
        return math.fsum(means), max(largest)

    def _block_spread(self, centre: Any, block: Any, share: Array) -> tuple[float, float]:
        separations = self.separations_to(block, centre)
        return float((share * separations).sum()), float(separations.max())


def _mean_row(rows: Data, share: Array) -> Any:
    """The mean, as one row of the same kind, given shares that sum to 1."""
    (mean, total), *others = filter(None, rows.each_block(_block_mean, share))
    for own, weight in others:
        total += weight
        mean = mean + (own - mean) * (weight / total)
    return mean


def _block_mean(V: Any, share: Array) -> tuple[Any, float] | None:
    if not (total := float(share.sum())):
        return None
    if is_sparse(V):
        return type(V)((share @ V)[None] / total), total
    offset = sum(share[rows] @ (V[rows] - V[0].astype(float)) for rows in chunks(V))
    return V[:1] + offset / total, total


class Decaying(ByFormula):
    """An `Exponential`. Without an α, it takes the targets' mean separation from their mean."""

    def fitted(self, sides: list[Data], targets: Data, weight: Array) -> Self:
        alpha = self.similarity.alpha
        if alpha is None:
            share = weight / weight.sum()
            alpha = self._spread(targets, _mean_row(targets, share), share)[0] or 1.0
            if not 1e-300 < alpha < 1e300:
                raise ValueError(
                    f"With p = {self.formula.p:g}, these rows' distances leave the range of float64. "
                    "Rescale X."
                )
        formula = self.formula._replace(rate=1 / float(alpha))
        return replace(self, similarity=replace(self.similarity, alpha=alpha), formula=formula)

    def without_underflow(self) -> Measure:
        return ByFormula(None, self.formula.linear, DISTANCE)


class OnGlobe(ByFormula):
    """Great circles between (latitude, longitude) rows, which are read as unit vectors."""

    def read_bytes(self, X: Any) -> int:
        return 0 if is_dask(X) else super().read_bytes(X) + 24 * checks.table_shape(X)[0]

    def read(self, rows: Any, name: str, first: int = 0) -> Data:
        degrees, names = super().read(rows, name, first).array, checks.column_names(rows)
        if degrees.shape[1] != 2 or is_sparse(degrees):
            raise ValueError(
                f"haversine takes two dense columns, latitude then longitude, and {name} has "
                f"{degrees.shape[1]}."
            )
        if names and str(names[1]).strip().lower() in ("lat", "latitude"):
            raise ValueError(
                f"{name} has the columns {names}, and haversine takes latitude first. Swap them."
            )
        for column, (what, limit) in enumerate([("latitude", 90), ("longitude", 360)]):
            if len(bad := np.flatnonzero(np.abs(degrees[:, column].astype(float)) > limit)):
                raise ValueError(
                    f"{name} has the {what} {degrees[bad[0], column]:g} in row {first + bad[0]}. "
                    "haversine takes degrees, latitude first and then longitude."
                )
        latitude, longitude = np.radians(degrees.T, dtype=float, order="C")
        across = np.cos(latitude)
        axes = [across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)]
        return Data(np.column_stack(axes), extent=(-1.0, 1.0))
