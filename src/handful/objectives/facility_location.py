"""f(A) = Σ_v w(v) max_{a∈A} s(a, v): how well the picks stand for every row."""

import copy
import math
from functools import cached_property
from typing import Any

import numpy as np

from handful.constraints.base import Allowance
from handful.engines.base import Engine, Problem
from handful.engines.choice import start_engine
from handful.engines.queue import Ranking
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.objectives.base import Objective, State
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.similarities.catalogue import Binding, Similarity
from handful.similarities.formula import DECAY
from handful.similarities.matrices import Graph
from handful.similarities.rows import RowSpace
from handful.similarities.space import Space, scattered, shuffled


class Roles:
    """Which of n rows are owned already, and which are candidates."""

    n: int

    def take_roles(self, given: Any, candidates: Any) -> None:
        """From the user's arguments. The owned rows are candidates too: they count toward the constant."""
        listed = given is not None and not checks.is_table(given)
        self.owned = checks.subset(given, "given", self.n) if listed else np.empty(0, np.int64)
        self.candidates = np.arange(self.n)
        if candidates is not None:
            chosen = checks.subset(candidates, "candidates", self.n)
            self.candidates = np.union1d(chosen, self.owned)
            if not len(self.candidates):
                raise ValueError("candidates has no rows.")

    def narrow_roles(self, rows: Array) -> None:
        """Keep only these rows, and number them afresh."""
        if len(self.candidates) == self.n:  # a search would cost n each time
            self.candidates = np.arange(len(rows))
        else:
            self.candidates = np.flatnonzero(np.isin(rows, self.candidates))
        self.n, self.owned = len(rows), np.flatnonzero(np.isin(rows, self.owned))

    def eligible(self) -> Array:
        """A mask of the rows that may be picked."""
        mask = np.zeros(self.n, bool)
        mask[self.candidates], mask[self.owned] = True, False
        return mask


class FacilityLocation(Roles, Objective):
    """f(A) = Σ_v w(v) · min(ceiling(v), max(baseline(v), max_{a∈A} s(a, v))).

    It keeps a reference to X, not a copy, so do not change X while it is in use.

    Args:
        X: The rows to pick from, shape (n, d): an array, data frame, tensor or SciPy sparse matrix.
            With a precomputed similarity, the matrix of candidates by rows to cover.
        similarity: A name, an `Exponential`, or a function of two blocks of rows.
        targets: The rows to cover, shape (m, d), if they are not X's own.
        sample_weight: What each covered row counts for. An integer equals repeating the row.
        given: Rows already owned, as row numbers or as a 2-D array of outside vectors. They cover
            from the start and are never picked.
        candidates: The only rows that may be picked, as row numbers or a mask.
        baseline: The similarity that each covered row has before any pick.
        ceiling: The most similarity that counts for each covered row. With either of these, a result's
            `similarities` and `labels` go by what counts, and it has no `distances` or `cost`.
    """

    def __init__(
        self,
        X: Any,
        *,
        similarity: Similarity = "euclidean",
        targets: Any = None,
        sample_weight: Any = None,
        given: Any = None,
        candidates: Any = None,
        baseline: Any = None,
        ceiling: Any = None,
    ) -> None:
        self.binding = binding = Binding(X, similarity, targets, sample_weight)
        self.similarity = binding.similarity
        self.n, covered = binding.space.shape
        self.weight, self.weighted = binding.weight, sample_weight is not None
        self.covers_own_rows = targets is None and self.n == covered
        has_vectors = checks.is_table(given) and np.shape(given)[0]
        self.outside = binding.read(given, "given") if has_vectors else None
        self.take_roles(given, candidates)
        self.baseline, self.ceiling = (
            None
            if limit is None
            else checks.vector(
                np.full(covered, limit) if np.isscalar(limit) else limit,
                name,
                covered,
                non_negative=True,
            )
            for name, limit in (("baseline", baseline), ("ceiling", ceiling))
        )
        self.clipped = baseline is not None or ceiling is not None
        self.space = binding.tuned(covers_itself=targets is None and ceiling is None)
        if self.space.exact and (self.clipped or self.outside is not None):
            self.space = self.space.in_precision(np.float64)  # its bars have no slack for rounding
        self.top = self.space.scale.top
        self.start_loss: Array | float = self.space.scale.uncovered

    def evaluate_within(self, indices: Array, resources: Resources) -> Selection:
        if len(self.candidates) < self.n and len(outside := np.setdiff1d(indices, self.candidates)):
            raise ValueError(f"rows has row {outside[0]}, which is not one of the candidates.")
        return super().evaluate_within(indices, resources)

    def start(self, ranking: Ranking, resources: Resources) -> "Covering":
        return Covering(self, ranking, resources)

    def upper_limit(self) -> float:
        return self.top * float(self.weight.sum()) if self.top else math.inf

    def without_constant(self) -> "FacilityLocation":
        """A copy that skips the pass that "max" may take. It has the same picks, labels and cost."""
        other = copy.copy(self)
        other.top = self.top or 0.0
        return other

    def from_baseline(self) -> "FacilityLocation":
        """With each target covered from the start as well as a row at random would cover it."""
        if (
            self.space.scale.uncovered < np.inf
            or self.clipped
            or len(self.owned)
            or self.outside is not None
        ):
            return self
        rows = self.candidates[scattered(min(16, len(self.candidates)), len(self.candidates))]
        other, everyone = self.without_constant(), np.arange(len(self.weight))
        other.start_loss = sum(self.space.losses(row, everyone) for row in rows.tolist()) / len(
            rows
        )
        other.space = self.space.in_precision(np.float64) if self.space.exact else self.space
        return other

    def part(self, rows: Array, targets: Array, space: Space | None = None) -> "FacilityLocation":
        """The objective of some rows, in increasing order, covering some targets."""
        part = copy.copy(self)
        part.space = (space or self.space).part(rows, targets)
        part.top, part.weight = part.space.scale.top, self.weight[targets]
        part.narrow_roles(rows)
        if self.outside is not None and not hasattr(self.space, "V"):
            part.outside = self.outside[:, targets]
        part.baseline, part.ceiling = (
            None if x is None else x[targets] for x in (self.baseline, self.ceiling)
        )
        return part

    def plain_engine(self, space: Space, candidates: Array, resources: Resources) -> Engine:
        """An engine with nothing covered and no ceiling."""
        loss, least = (np.full(len(self.weight), x) for x in (space.scale.uncovered, -np.inf))
        return start_engine(Problem(space, candidates, loss, self.weight, least), resources)


class Covering(State):
    """Facility location at the picks so far. An engine does the work, in losses."""

    def __init__(self, f: FacilityLocation, ranking: Ranking, resources: Resources) -> None:
        super().__init__(ranking)
        self.f, self.resources = f, resources
        loss = np.full(len(f.weight), f.start_loss)
        self.least = np.full(len(loss), -np.inf)
        self.farthest_outside = 0.0
        if f.outside is not None:
            rows = np.arange(f.outside.shape[0])
            engine = f.plain_engine(f.space.against(f.outside), rows, resources)
            engine.add_all(shuffled(rows))
            loss = engine.outcome()[0]
            self.farthest_outside = engine.farthest() if f.top is None else 0.0
        if f.clipped:
            top = self.top()
            self.least = self.least if f.ceiling is None else top - f.ceiling
            loss = np.maximum(
                np.minimum(loss, top - (0 if f.baseline is None else f.baseline)), self.least
            )
        self.problem = Problem(f.space, f.candidates, loss, f.weight, self.least, ranking)
        self.engine = start_engine(self.problem, resources)
        self.engine.add_all(shuffled(f.owned))
        self.opens_empty = bool(loss[0] == np.inf and not len(f.owned))
        self.added, self.lift = 0, 0.0

    def top(self, engine: Engine | None = None) -> float:
        """The constant in s = top - loss. An engine that has searched may know it already."""
        f = self.f
        if f.top is None:
            engine = engine or f.plain_engine(f.space, f.candidates, self.resources)
            f.top = max(engine.farthest(), self.farthest_outside)
        return f.top

    def best(self, allowance: Allowance, step: int) -> int:
        return self.engine.best(allowance)

    def restart_search(self) -> None:
        self.engine.restart_search()

    def gains(self, rows: Array) -> Array:
        constant = (
            self.top(self.engine) * self.f.weight.sum()
            if self.opens_empty and not self.added
            else 0
        )
        return self.engine.gains(rows) + constant

    def add(self, row: int) -> float:
        """The first gain lacks its constant until `selection`, since it may take a pass to find."""
        gain = self.engine.add(row)
        self.lift += gain if self.added else 0.0
        self.added += 1
        return gain

    def add_all(self, rows: Array) -> list[float]:
        self.added += len(rows)
        return self.engine.add_all(rows)

    @cached_property
    def _gap(self) -> float:
        """What all rows together would add to the first pick."""
        f, now = self.f, self.engine.outcome()[0]
        if f.space.own_loss is not None and len(f.candidates) == f.n:
            best = np.minimum(now, np.maximum(f.space.own_loss, self.least))
        else:
            engine = start_engine(
                Problem(f.space, f.candidates, now, f.weight, self.least), self.resources
            )
            engine.add_all(shuffled(f.candidates))
            best = engine.outcome()[0]
        return self.lift + float((f.weight * (now - best)).sum())

    def share_covered(self) -> float:
        return self.lift / self._gap if self._gap else 1.0

    def selection(self, indices: Array, gains: Array) -> Selection:
        f, (loss, owner) = self.f, self.engine.outcome()
        if loss[0] == np.inf:
            similarities = np.zeros(len(loss))
        else:
            similarities = np.maximum(self.top(self.engine) - loss, 0)
        value = float((f.weight * similarities).sum())
        if self.opens_empty and len(gains):
            gains = np.append(max(gains[0] + self.top() * f.weight.sum(), 0), gains[1:])
        labels = np.maximum(owner - len(f.owned), -1)
        if len(indices) and f.baseline is None and not isinstance(f.space, Graph):
            self._label_the_unreached(
                labels, np.flatnonzero((owner < 0) & (similarities == 0)), indices
            )
        counted = labels >= 0
        weights = np.bincount(
            labels[counted], f.weight[counted] if f.weighted else None, len(indices)
        )
        if f.clipped or not f.space.scale.is_distance:
            return Selection(indices, gains, value, labels, weights, similarities)
        cost = math.inf if loss[0] == np.inf else float((f.weight * loss).sum())
        return Selection(indices, gains, value, labels, weights, similarities, loss, cost)

    def _label_the_unreached(self, labels: Array, targets: Array, indices: Array) -> None:
        """Similarity 0 to every pick is a tie, but an exponential that underflowed has a nearest pick."""
        f = self.f
        if not len(targets):
            return
        if (
            not isinstance(f.space, RowSpace)
            or f.space.formula.profile != DECAY
            or f.ceiling is not None
        ):
            labels[targets] = -1 if len(f.owned) or f.outside is not None else 0
            return
        distances = f.space.separations()
        if len(indices) * len(targets) < 1 << 17 and not len(f.owned) and f.outside is None:
            labels[targets] = np.argmin(
                [distances.losses(row, targets) for row in indices.tolist()], axis=0
            )
            return
        rows = np.union1d(indices, f.owned)
        step = max(256, self.resources.room(1 << 26) // 8 // (f.space.row_bytes + 100))
        for some in (targets[i : i + step] for i in range(0, len(targets), step)):
            part = f.part(rows, some, distances).without_constant()
            labels[some] = part.evaluate_within(
                np.searchsorted(rows, indices), self.resources
            ).labels
