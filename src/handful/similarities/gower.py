"""Gower's distance (1971), for tables of numbers, dates, categories and missing cells.

Each column becomes floats between which min(|a - v|, 1) is that column's distance: a number is divided
by its column's range, a category is a whole number, and a missing cell is far from every value.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from handful.inputs import checks
from handful.inputs.arrays import Array, Rows, numbers
from handful.inputs.data import Data
from handful.runtime.compiled.jit import kernel
from handful.runtime.compiled.lanes import WIDTH, aligned, fma, load, store, widen
from handful.similarities.dense import native
from handful.similarities.measure import Measure
from handful.similarities.space import ExactSpace, Scale, Space

MISSING, _UNSEEN = -1e30, -1.0
_SCALE = Scale(1.0, np.inf, is_distance=True)


class Column(NamedTuple):
    """How a column's cells become floats."""

    name: Any
    kind: str  # "numbers", "times" or "categories"
    low: float = 0.0
    span: float = 1.0
    categories: Any = None  # as an Arrow array of their texts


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
class OfTables(Measure):
    """`Gower`, as a measure."""

    similarity: Gower
    scale = _SCALE

    def settled_on(self, tables: dict[str, Any]) -> Self:
        from handful.inputs.cells import cell_kind, columns_of

        if self.similarity._columns:
            return self
        for name, table in tables.items():
            checks.refuse_dask(table, name, "gower")
        names, own = columns_of(tables["X"], "X")
        sides = {
            side: own if side == "X" else _like_x(table, side, names)
            for side, table in tables.items()
        }
        columns = tuple(
            _fit(
                name,
                cell_kind(own[j], name, "X"),
                {side: cells[j] for side, cells in sides.items()},
            )
            for j, name in enumerate(names)
        )
        return replace(self, similarity=replace(self.similarity, _columns=columns))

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
            array[:, j] = np.where(np.isnan(values), MISSING, values)
        return Data(array)

    def space(self, A: Any, V: Any) -> Space:
        return Mixed(self._weights(), A, V)

    def _weights(self) -> Array:
        names, weights = (
            [column.name for column in self.similarity._columns],
            self.similarity.weights,
        )
        if hasattr(weights, "items"):
            by_name = dict(weights.items())  # type: ignore[union-attr]
            if unknown := [name for name in by_name if name not in names]:
                raise ValueError(
                    f"Gower's weights name the column {unknown[0]!r}, which X does not have."
                )
            weights = [by_name.get(name, 1) for name in names]
        if weights is None:
            return np.ones(len(names))
        weight = checks.vector(weights, "weights", len(names), non_negative=True, each="columns")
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


def _fit(name: Any, kind: str, sides: dict[str, Any]) -> Column:
    from handful.inputs.cells import distinct_texts

    if kind == "categories":
        return Column(name, kind, categories=distinct_texts(list(sides.values())))
    values = np.concatenate(
        [_encoded(Column(name, kind), cells, side) for side, cells in sides.items()]
    )
    if not len(values := values[~np.isnan(values)]):
        return Column(name, kind)
    return Column(name, kind, values.min(), np.ptp(values) or 1.0)


def _encoded(column: Column, cells: Any, side: str) -> Array:
    """A column's floats, with NaN for a missing cell."""
    from handful.inputs.cells import as_numbers, places_among

    if column.kind == "categories":
        return places_among(cells, column.categories, _UNSEEN)
    return (as_numbers(cells, column.kind, column.name, side) - column.low) / column.span


@kernel
def _fill(
    weight: Array, A: Array, candidates: Array, V: Array, targets: Array, panel: Array, tile: Array
) -> None:
    """Sixteen targets at a time are turned on their side, and two candidates share each load."""
    total = 0.0
    for own in weight:
        total += own
    for first in range(0, len(targets), WIDTH):
        for lane in range(min(WIDTH, len(targets) - first)):
            for j in range(len(weight)):
                panel[j, lane] = V[targets[first + lane], j]
        for i in range(0, len(candidates), 2):
            other = min(i + 1, len(candidates) - 1)
            a, b, to_a, to_b = A[candidates[i]], A[candidates[other]], widen(0.0), widen(0.0)
            for j in range(len(weight)):
                cells = load(panel, (j, 0))
                to_a = fma(min(abs(cells - a[j]), 1.0), weight[j], to_a)
                to_b = fma(min(abs(cells - b[j]), 1.0), weight[j], to_b)
            store(tile, (i, first), to_a / total)
            store(tile, (other, first), to_b / total)


class Mixed(ExactSpace):
    """Rows of the floats that a table's cells became."""

    scale = _SCALE

    def __init__(self, weight: Array, A: Array, V: Array) -> None:
        self.weight, self.symmetric, self.shape = weight, A is V, (len(A), len(V))
        self.A, self.V = native(A, float), native(V, float)
        self.own_loss, self.pair_nanos = 0.0 if self.symmetric else None, 1 + len(weight) / 12

    def of_rows(self, A: Any, V: Any) -> "Mixed":
        return Mixed(self.weight, A, V)

    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        rows, columns = (numbers(side).astype(np.int64) for side in (candidates, targets))
        (panel := aligned((len(self.weight), WIDTH), float))[:] = 0
        _fill(self.weight, self.A, rows, self.V, columns, panel, tile)
