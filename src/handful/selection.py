"""The result of every selection."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from handful.inputs.arrays import Array

if TYPE_CHECKING:
    import pandas


class ZeroGainWarning(UserWarning):
    """Some picks added nothing to the objective, so only their row numbers chose them."""


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The picks, and what they stand for. It holds none of the data.

    It is a sequence of row numbers, and works as an index: `X[picks]`, or `frame.iloc[picks]`.
    `labels`, `weights`, `similarities`, `distances` and `cost` are None where the objective has no
    such thing.

    Attributes:
        indices: Row numbers, in the order picked. Shape (k,).
        gains: What each pick added to the value. Shape (k,).
        value: The objective's value, with the coverage of any given rows.
        labels: For each covered row, the position in `indices` of its most similar pick (the
            earliest, on a tie), or -1 if it has none or a given row stands for it.
        weights: How many rows, or how much sample weight, each pick stands for. Shape (k,).
        similarities: Each covered row's similarity to its pick.
        distances: For the distance similarities, each covered row's distance to its pick.
        cost: For the distance similarities, the (weighted) sum of those distances.
        groups: Each pick's group label, if there were groups.
        stop_reason: Why there are no more picks.
        exact: False if an option gave up the exact greedy for speed.
        spacing: For `Dispersion`, each pick's distance to the nearest earlier pick or given row, or
            inf if there is none. Shape (k,).
        covered: With a radius, or a matrix in which some pairs have no route, the share of the
            weight that is in reach of a pick or a given row.
        radius: The radius that was given or found.
    """

    indices: Array
    gains: Array
    value: float
    labels: Array | None = None
    weights: Array | None = None
    similarities: Array | None = None
    distances: Array | None = None
    cost: float | None = None
    groups: list[Hashable] | None = None
    stop_reason: str = "these rows were asked for"
    exact: bool = True
    spacing: Array | None = None
    covered: float | None = None
    radius: float | None = None
    _index: Any = None  # the picks' labels in X's pandas index

    def _with_index(self, index: Any) -> "Selection":
        """The result with the picks' labels from X's pandas index, if X has one."""
        return self if index is None else replace(self, _index=index[self.indices])

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[int]:
        return iter(self.indices.tolist())

    def __getitem__(self, position: Any) -> Any:
        return self.indices[position]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.indices.astype(self.indices.dtype if dtype is None else dtype, copy=bool(copy))

    def __repr__(self) -> str:
        first = ", ".join([*map(str, self.indices[:5]), *["..."] * (len(self) > 5)])
        cost = "" if self.cost is None else f", cost={self.cost:.6g}"
        picks = f"{len(self):,} {'' if self.exact else 'approximate '}picks [{first}]"
        return f"Selection({picks}, value={self.value:.6g}{cost}; {self.stop_reason})"

    def by_group(self) -> dict[Hashable, Array]:
        """The row numbers picked from each group that has any, in the order picked."""
        if self.groups is None:
            raise ValueError("This selection was made without groups. Pass groups= to select.")
        rows: dict[Hashable, list[int]] = {}
        for group, row in zip(self.groups, self, strict=True):
            rows.setdefault(group, []).append(row)
        return {group: np.array(picked) for group, picked in rows.items()}

    def to_frame(self) -> "pandas.DataFrame":
        """A pandas table with a line for each pick: row, gain, and any weight, group and spacing.

        If X was a pandas table, this one has X's index, so `X.join(frame, how="right")` lines up.
        """
        from handful.runtime.extras import require

        columns = {
            "row": self.indices,
            "gain": self.gains,
            "weight": self.weights,
            "group": self.groups,
            "spacing": self.spacing,
        }
        frame = require("pandas", "pandas").DataFrame(
            {name: v for name, v in columns.items() if v is not None}
        )
        return frame.rename_axis("pick") if self._index is None else frame.set_axis(self._index)
