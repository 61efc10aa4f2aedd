"""Gower's distance (1971), for tables of numbers, dates, categories and missing cells.

Each column becomes floats between which min(|a - v|, its weight) is its part of the distance. A number's
range is stretched to the weight, and categories and missing cells are farther apart than that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import geometric_mean
from typing import Any, NamedTuple, Self

import numpy as np

from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.inputs.data import Data
from handful.similarities.dense import Dense
from handful.similarities.formula import CAPPED, GEOMETRIES, SHARE, Formula
from handful.similarities.space import Scale
from handful.similarities.vectors import ByFormula

# In ranges of the column. Categories are 0, 2, 4 and so on, so that no rounding brings two within 1.
_MISSING, _UNSEEN, _CATEGORY_STEP = -1e12, -1.0, 2
_FORMULA = Formula(CAPPED, SHARE)
# Dividing by a range rounds, so equal steps between whole numbers differ in their last digits.
_SCALE = Scale(1.0, np.inf, is_distance=True, relative_noise=2.0**-40)


class Column(NamedTuple):
    """How a column's cells become floats."""

    name: Any
    kind: str  # "numbers", "times" or "categories"
    middle: float = 0.0  # measuring from here keeps the usual values' digits beside an outlier
    span: float = 1.0
    categories: Any = None  # as an Arrow array of their texts
    category_kind: str | None = None


@dataclass(frozen=True)
class Gower:
    """The mean over columns of |difference| / range for numbers and dates, and of 0 or 1 for categories.

    Text, booleans and categorical columns are categories. A missing cell is a value of its own: 1 from
    every other value, and 0 from another missing cell. Ranges are over X, the targets and the given rows.

    Args:
        weights: What each column counts for: a mapping by name, in which a column left out has 1, or a
            number for each column.
    """

    weights: Mapping[Any, float] | Sequence[float] | None = None
    _columns: tuple[Column, ...] = field(
        default=(), repr=False, compare=False
    )  # once it has seen rows


@dataclass(frozen=True)
class OfTables(ByFormula):
    """`Gower`, as a measure."""

    similarity: Gower
    formula: Formula = _FORMULA
    scale: Scale = _SCALE
    needs_form_of_x = rescales = True

    def settled_on(self, tables: dict[str, Any]) -> Self:
        similarity = self.similarity
        if not similarity._columns:
            similarity = replace(similarity, _columns=_fit_all(tables))
        weight = _weights(similarity)
        weight = np.ldexp(weight, -np.frexp(weight.max())[1])  # under 1, with no rounding
        # The total is summed as a separation is, so that no distance is over 1. The spare cap is for
        # the column that `Dense.points` may add.
        formula = self.formula._replace(rate=weight.cumsum().item(-1), caps=np.append(weight, 0))
        return replace(self, similarity=similarity, formula=formula)

    def as_table(self, row: Any, name: str) -> Any:
        return [row if isinstance(row, Mapping) else list(row)]

    def read_bytes(self, X: Any) -> int:
        rows, columns = checks.table_shape(X)
        return 8 * rows * (2 * columns + 4)

    def read(self, rows: Any, name: str, first: int = 0) -> Data:
        columns = self.similarity._columns
        cells = _like_x(rows, name, [column.name for column in columns])
        array = np.empty((len(cells[0]), len(columns)))
        for j, (column, own) in enumerate(zip(columns, cells, strict=True)):
            values = _encoded(column, own, name)
            array[:, j] = np.where(np.isnan(values), _MISSING, values) * self.formula.caps[j]
        return Data(array, extent=checks.extremes(array))

    def space(self, A: Any, V: Any) -> "Mixed":
        space = Mixed(self.formula, self.scale, 0.0, A, V)
        space.tree_growth = self._tree_growth
        return space

    @cached_property
    def _tree_growth(self) -> float:
        """The mean over the columns. A category's growth was fitted on 26 tables of 40,000 rows."""
        growths = [
            max(len(column.categories), 1) ** 0.5
            if column.kind == "categories"
            else GEOMETRIES[CAPPED].tree_growth
            for column in self.similarity._columns
        ]
        return geometric_mean(growths)  # type: ignore[arg-type]


class Mixed(Dense):
    """Rows of the floats that a table's cells became."""

    has_means = False

    def of_rows(self, A: Any, V: Any) -> Self:
        part = super().of_rows(A, V)
        part.tree_growth = self.tree_growth
        return part

    def centre(self) -> Array:
        """Numbers are near 0 already, and a missing cell is no place to measure from."""
        return np.zeros(self.dimensions)

    def strata(self, points: Array) -> Array:
        """Rows of a stratum have the same categories, and the same cells missing."""
        caps, stratum = self.formula.caps, np.zeros(len(points), np.int64)
        for j in np.argsort(-caps[: points.shape[1]], kind="stable"):
            cells = np.where(np.abs(points[:, j]) > caps[j], points[:, j], 0)
            kinds, kind = np.unique(cells, return_inverse=True)
            stratum = np.unique(stratum * len(kinds) + kind, return_inverse=True)[1]
        return stratum.astype(np.int32)

    def _has_no_far_row(self, typical: float, extent: tuple[float, float] | None) -> bool:
        """No loss is over 1, so it is enough that float32 holds the rows."""
        return max(map(abs, extent or self.extent())) <= -_MISSING


def _weights(similarity: Gower) -> Array:
    names, weights = [column.name for column in similarity._columns], similarity.weights
    if hasattr(weights, "items"):
        by_name = dict(weights.items())  # type: ignore[union-attr]
        if unknown := [name for name in by_name if name not in names]:
            raise ValueError(
                f"Gower's weights name the column {unknown[0]!r}, which X does not have."
            )
        weights = [by_name.get(name, 1) for name in names]
    if weights is None:
        return np.ones(len(names))
    weight = checks.vector(weights, "weights", len(names), each="columns")
    if weight.min() < 0:
        raise ValueError(f"Gower's weight for the column {names[weight.argmin()]!r} is negative.")
    if not weight.any():
        raise ValueError("Gower's weights are all zero. At least one column must count.")
    return weight


def _like_x(table: Any, side: str, names: list[Any]) -> list[Any]:
    """A table's columns in X's order."""
    from handful.inputs.cells import columns_of

    own, cells = columns_of(table, side)
    is_numbered = list(range(len(own))) in (own, names)
    if own == names or (is_numbered and len(own) == len(names)):
        return cells
    if sorted(map(str, own)) != sorted(map(str, names)):
        raise ValueError(
            f"{side} has the columns {own!r:.200}, and X has {names!r:.200}. They must be the same."
        )
    return [cells[own.index(name)] for name in names]


def _fit_all(tables: dict[str, Any]) -> tuple[Column, ...]:
    from handful.inputs.cells import cell_kind, columns_of

    for name, table in tables.items():
        checks.refuse_dask(table, name, "gower")
    names, own = columns_of(tables["X"], "X")
    sides = {
        side: own if side == "X" else _like_x(table, side, names) for side, table in tables.items()
    }
    return tuple(
        _fit(name, cell_kind(own[j], name, "X"), {side: cells[j] for side, cells in sides.items()})
        for j, name in enumerate(names)
    )


def _fit(name: Any, kind: str, sides: dict[str, Any]) -> Column:
    from handful.inputs.cells import category_kind, distinct_texts

    if kind == "categories":
        texts = distinct_texts(list(sides.values()))
        return Column(name, kind, categories=texts, category_kind=category_kind(sides["X"]))
    values = np.concatenate(
        [_encoded(Column(name, kind), cells, side) for side, cells in sides.items()]
    )
    if not len(values := values[~np.isnan(values)]):
        return Column(name, kind)
    return Column(name, kind, np.median(values), np.ptp(values) or 1.0)


def _encoded(column: Column, cells: Any, side: str) -> Array:
    """A column's floats, with NaN for a missing cell."""
    from handful.inputs.cells import as_numbers, category_kind, places_among

    if column.kind == "categories":
        if column.category_kind and (own := category_kind(cells)) not in (
            None,
            column.category_kind,
        ):
            raise TypeError(
                f"{side} has {own} in the column {column.name!r}, where X has {column.category_kind}."
            )
        return places_among(cells, column.categories, _UNSEEN) * _CATEGORY_STEP
    return (as_numbers(cells, column.kind, column.name, side) - column.middle) / column.span
