"""What is to be picked from, and what is to be covered."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from handful.engines.queue import BY_GAIN, Ranking
from handful.inputs.arrays import Array, Rows, is_sparse, lossless_float, numbers
from handful.inputs.data import Data
from handful.runtime.memory import SPARSE_ENTRY_BYTES
from handful.similarities.measure import Measure
from handful.similarities.space import Space
from handful.similarities.within import Within, check_distance
from handful.tiles import cuda


@dataclass(frozen=True, eq=False)
class Sides:
    """The rows on each side of a pair, and the measure between them."""

    measure: Measure
    X: Data
    V: Data | None = None  # the targets; None if they are X's rows, or a precomputed X's columns
    outside: Data | None = None  # given rows that are not among X's
    _spaces: dict[str, Space] = field(default_factory=dict, init=False)

    @property
    def targets(self) -> Data:
        """The rows to cover."""
        return self.X if self.V is None else self.V

    @property
    def space(self) -> Space:
        """The pairs of X's rows and the targets. The first use loads them."""
        if "X" not in self._spaces:
            A = self.X.load()
            self._spaces["X"] = self.measure.space(A, A if self.V is None else self.V.load())
            self._spaces["X"].tensors = self.X.tensor, self.targets.tensor
        return self._spaces["X"]

    @property
    def outside_space(self) -> Space | None:
        """The pairs of the given rows from outside X, if there are any, and the targets."""
        if self.outside is not None and "outside" not in self._spaces:
            self._spaces["outside"] = self.measure.space(self.outside.load(), self.targets.load())
        return self._spaces.get("outside")

    def copy_bytes(self, rows: Array) -> int:
        """The most that is copied for the part in which these rows cover themselves."""
        array = self.X.array
        if is_sparse(array):
            return 2 * SPARSE_ENTRY_BYTES * int((array.indptr[rows + 1] - array.indptr[rows]).sum())
        if self.measure.is_precomputed:
            return len(rows) * (len(rows) + len(self.outside or ())) * array.itemsize
        is_converted = array.dtype != lossless_float(array)
        return len(rows) * (self.X.row_bytes + array.shape[1] * array.dtype.itemsize * is_converted)

    def all(self) -> list[Data]:
        """The sides that there are."""
        return [side for side in (self.X, self.V, self.outside) if side is not None]

    def extent(self) -> tuple[float, float] | None:
        """The least and largest entries on any side, if they are known."""
        extents = [side.extent for side in self.all() if side.extent]
        if len(extents) < len(self.all()):
            return None
        return min(low for low, _ in extents), max(high for _, high in extents)

    def map(self, change: Callable[[Data], Any]) -> "Sides":
        """With each side changed."""
        X, V, outside = (
            None if side is None else change(side) for side in (self.X, self.V, self.outside)
        )
        return Sides(self.measure, X, V, outside)  # type: ignore[arg-type]

    def part(self, rows: Array | None, targets: Rows | None) -> "Sides":
        """Some rows and some targets; None keeps a side whole."""
        X = self.X if rows is None else self.X[rows]
        if self.measure.is_precomputed:
            part = Sides(self.measure, X, None, self.outside)
            return (
                part if targets is None else part.map(lambda side: _columns(side, numbers(targets)))
            )
        if self.V is None and targets is rows:
            return Sides(self.measure, X, None, self.outside)
        V = self.targets if targets is None else self.targets[targets]
        return Sides(self.measure, X, V, self.outside)


def _columns(matrix: Data, columns: Array) -> Data:
    if is_sparse(matrix.array) or matrix.numbers is None:
        return Data(matrix.load()[:, columns])
    return Data(matrix.array[matrix.numbers[:, None], columns])


@dataclass(frozen=True, eq=False)
class Problem:
    """Facility location, with every input checked. A part of it is another `Problem`."""

    sides: Sides
    weight: Array  # of each target
    candidates: Array  # increasing row numbers, which include the given rows
    given: (
        Array  # in increasing order, the rows of X that cover from the start, and are never picked
    )
    weighted: bool = False  # whether the weights came from the user
    baseline: Array | None = None  # each target's similarity before any pick
    ceiling: Array | None = None  # and the most that counts for it
    start_loss: Array | None = None  # a baseline that is in losses, and leaves results as distances
    scores: Array | None = None  # of each row; see `solvers.scoring`
    ranking: Ranking = BY_GAIN  # what the scores make of a row's gain
    best_comes_first: bool = False  # whether the first pick is the best-scored row, as for a query
    constant: float | None = None  # in s = constant - loss, if it is settled before any search
    in_blocks: bool = False  # whether the rows are only ever read a block at a time
    index: Any = None  # X's pandas labels

    @property
    def n(self) -> int:
        """The number of X's rows."""
        return len(self.sides.X)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of targets."""
        return self.n, len(self.weight)

    @property
    def measure(self) -> Measure:
        """The similarity."""
        return self.sides.measure

    @property
    def covers_own_rows(self) -> bool:
        """Whether target i is row i."""
        return self.sides.V is None and self.n == len(self.weight)

    @property
    def shares(self) -> Array | None:
        """What each row counts for in a proportional split, if not all alike."""
        return self.weight if self.weighted and self.covers_own_rows else None

    @property
    def has_given(self) -> bool:
        """Whether any row, of X or from outside it, covers from the start."""
        return bool(len(self.given)) or self.sides.outside is not None

    @property
    def is_clipped(self) -> bool:
        """Whether there is a baseline or a ceiling."""
        return self.baseline is not None or self.ceiling is not None

    def eligible(self) -> Array:
        """A mask of the rows that may be picked."""
        mask = np.zeros(self.n, bool)
        mask[self.candidates], mask[self.given] = True, False
        return mask

    def under(self, measure: Measure) -> "Problem":
        """The problem with the same rows under another measure."""
        return replace(self, sides=replace(self.sides, measure=measure), constant=None)

    def within(self, radius: float) -> "Problem":
        """The problem of covering the most weight within a radius, in place of any radius that it has."""
        check_distance(distance := self.plain().measure, "radius")
        if self.is_clipped:
            raise ValueError("radius does not go with baseline or ceiling.")
        return self.under(Within(distance, radius))

    def plain(self) -> "Problem":
        """The problem without any radius."""
        return self.under(self.measure.distance) if isinstance(self.measure, Within) else self

    def without_constant(self) -> "Problem":
        """The problem that skips the pass that the constant may take. It has the same picks and cost."""
        return replace(self, constant=self.constant or 0.0)

    def check_device(self) -> None:
        """Refuse a problem that a GPU cannot serve."""
        if any(side.on_cluster for side in self.sides.all()):
            raise ValueError("device does not go with a Dask cluster. Pass the rows as one array.")
        first = np.zeros(1, int)
        if not cuda.serves(self.sides.part(first, first).space):
            name = getattr(self.measure.similarity, "__name__", self.measure.similarity)
            what = "sparse rows" if is_sparse(self.sides.X.array) else f"the similarity {name!r}"
            raise ValueError(
                f"A GPU does not serve {what}. It takes dense rows under euclidean, sqeuclidean, the "
                "cosines and the exponentials with p = 2. Leave out device to use the CPU."
            )

    def tuned_space(self) -> Space:
        """The pairs, in the form that is quickest for an engine."""
        covers_itself = self.sides.V is None and self.ceiling is None
        return self.sides.space.tuned(self.weight, self.sides.extent(), covers_itself)

    def part(self, rows: Array | None, targets: Rows | None) -> "Problem":
        """Some rows covering some targets, all numbered afresh. None keeps a side whole."""
        changes: dict[str, Any] = {"sides": self.sides.part(rows, targets), "index": None}
        if targets is not None:
            for name in ("weight", "baseline", "ceiling", "start_loss"):
                changes[name] = None if (values := getattr(self, name)) is None else values[targets]
        if rows is not None:
            changes["candidates"] = _positions(self.candidates, rows)
            changes["given"] = _positions(self.given, rows)
            changes["scores"] = None if self.scores is None else self.scores[rows]
            changes["ranking"] = self.ranking.among(rows)
        return replace(self, **changes)


def _positions(increasing: Array, rows: Array) -> Array:
    """Where among `rows` these increasing row numbers are."""
    if not len(increasing):
        return increasing
    return np.flatnonzero(increasing.take(increasing.searchsorted(rows), mode="clip") == rows)
