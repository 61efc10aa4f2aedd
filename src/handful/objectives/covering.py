"""Facility location at the picks so far, and the result that it gives."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from handful.constraints.base import Allowance
from handful.engines.copies import start_merged
from handful.engines.pairs.engine import PairsEngine
from handful.engines.queue import Ranking, best_of, ranks
from handful.inputs.arrays import Array, runs, shuffled
from handful.objectives.base import State
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.similarities.within import Within

if TYPE_CHECKING:
    from handful.objectives.facility_location import FacilityLocation

_FEW_PAIRS = 1 << 17  # so few exact losses take less time than starting an engine


class Covering(State):
    """An engine does the work, in losses."""

    def __init__(self, f: "FacilityLocation", ranking: Ranking, resources: Resources) -> None:
        super().__init__(ranking)
        self.f, self.problem, self.resources = f, f.problem, resources
        self.start = f.engine_input(ranking, resources)
        if outside := f.problem.sides.outside_space:
            resources = resources.reserve(outside.nbytes)
        self.best_losses = f.best_losses(self.start, resources)
        self.engine = start_merged(self.start, resources)
        self.engine.add_all(shuffled(f.problem.given))
        self.opens_uncovered = bool(self.start.loss[0] == np.inf and not len(f.problem.given))
        self.added, self.lift, self.most_lift = 0, 0.0, 0.0  # both lifts are over the first pick
        self.gained = 0.0
        if f.space.scale.is_binary:
            self.total = float(f.problem.weight.sum())
            self.covered_at_start = float(f.problem.weight @ (1 - self.engine.outcome()[0]))

    def constant(self) -> float:
        """The constant in s = constant - loss."""
        return self.f.constant(self.resources, self.engine)

    def best(self, allowance: Allowance, step: int) -> int:
        return self.engine.best(allowance)

    def restart_search(self) -> None:
        self.engine.restart_search()

    def gains(self, rows: Array) -> Array:
        is_first = self.opens_uncovered and not self.added
        return self.engine.gains(rows) + (
            self.constant() * self.problem.weight.sum() if is_first else 0
        )

    def add(self, row: int) -> float:
        """The first gain lacks its constant until `selection`, since it may take a pass to find."""
        gain = self.engine.add(row)
        self.gained += gain
        if self.added:
            self.lift += gain
        elif self.best_losses is not None:
            gaps = np.maximum(self.engine.outcome()[0] - self.best_losses, 0)
            self.most_lift = float((self.problem.weight * gaps).sum())
        self.added += 1
        return gain

    def add_all(self, rows: Array) -> list[float]:
        self.added += len(rows)
        return self.engine.add_all(rows)

    def share_covered(self) -> float:
        if self.f.space.scale.is_binary:
            return (self.covered_at_start + self.gained) / self.total
        if not self.added:
            return 0.0
        return self.lift / self.most_lift if self.most_lift else 1.0

    def outcome(self) -> tuple[Array, Array]:
        """Each target's loss, and the position of its pick; -1 for none, or for a given row."""
        loss, owner = self.engine.outcome()
        return loss, np.maximum(owner - len(self.problem.given), -1)

    def selection(self, indices: Array, gains: Array) -> Selection:
        problem, (loss, labels), measure = self.problem, self.outcome(), self.problem.measure
        is_covered = loss[0] < np.inf
        similarities = np.maximum(self.constant() - loss, 0) if is_covered else np.zeros(len(loss))
        if self.opens_uncovered and len(gains):
            gains = np.append(max(gains[0] + self.constant() * problem.weight.sum(), 0), gains[1:])
        picks = Selection(
            indices, gains, float((problem.weight * similarities).sum()), similarities=similarities
        )
        del self.engine  # its memory may be needed for the next step
        if isinstance(measure, Within):
            return self._with_distances(picks, measure)
        if len(indices) and not problem.is_clipped:
            self._label_underflows(
                labels, np.flatnonzero((labels < 0) & (similarities == 0)), indices
            )
        if problem.is_clipped or not self.f.space.scale.is_distance:
            return self._described(picks, labels, None)
        labels[self.f.space.scale.shares_nothing(loss)] = -1
        if measure.has_gaps:
            loss = np.where(similarities > 0, loss, np.inf)
            picks = replace(
                picks, covered=float(problem.weight @ (loss < np.inf) / problem.weight.sum())
            )
        return self._described(picks, labels, loss)

    def _described(self, picks: Selection, labels: Array, distances: Array | None) -> Selection:
        """The result with these labels and distances. The cost leaves out rows that have no route."""
        weight, counted = self.problem.weight, labels >= 0
        weights = np.bincount(
            labels[counted], weight[counted] if self.problem.weighted else None, len(picks)
        )
        cost = None
        if distances is not None:
            is_reached = distances < np.inf
            cost = (
                float((weight * np.where(is_reached, distances, 0)).sum())
                if is_reached.any()
                else math.inf
            )
        return replace(picks, labels=labels, weights=weights, distances=distances, cost=cost)

    def _label_underflows(self, labels: Array, targets: Array, indices: Array) -> None:
        """A row of similarity 0 to every pick has no label, unless it is an exponential that underflowed."""
        problem, space = self.problem, self.f.space
        if not len(targets) or (distance := problem.measure.without_underflow()) is None:
            return
        if len(indices) * len(targets) < _FEW_PAIRS and not problem.has_given:
            plain = space.separations()
            for some in (
                targets[run] for run in runs(len(targets), 1 + _FEW_PAIRS // 8 // len(indices))
            ):
                labels[some] = np.argmin(
                    [plain.losses(row, some) for row in indices.tolist()], axis=0
                )
            return
        by_distance = problem.under(distance).without_constant()
        rows = np.union1d(indices, problem.given)
        step = max(256, self.resources.memory.spare(1 << 26) // 8 // (space.row_bytes + 100))
        for some in (targets[run] for run in runs(len(targets), step)):
            part = self.f.of(by_distance.part(rows, some))
            labels[some] = part.evaluate_within(
                np.searchsorted(rows, indices), self.resources
            ).labels

    def _with_distances(self, picks: Selection, within: Within) -> Selection:
        """Under a radius, give each row its true distance, and its nearest pick if that is in reach."""
        assert picks.similarities is not None
        plain, indices = self.problem.plain().without_constant(), picks.indices
        plain = replace(
            plain, candidates=np.union1d(indices, plain.given) if len(indices) else plain.candidates
        )
        distances, labels = np.zeros(len(plain.weight)), np.full(len(plain.weight), -1)
        others = None
        if self.f.space.own_loss == 0 and 2 * np.count_nonzero(picks.gains) > plain.n:
            # Most rows are picks. One that gained is no copy of an earlier one, so it stands for itself.
            labels[indices[picks.gains > 0]] = np.flatnonzero(picks.gains > 0)
            others = np.flatnonzero(labels < 0)
            copied = len(others) * plain.sides.X.row_bytes
            others = others if self.resources.memory.spare(8 * copied) == 8 * copied else None
        if others is None or len(others):
            nearest = self.f.of(plain.part(None, others)).start(Ranking(), self.resources)
            nearest.add_all(indices)
            own = slice(None) if others is None else others
            distances[own], labels[own] = nearest.outcome()
        distances[distances >= within.distance.scale.uncovered] = np.inf
        labels[picks.similarities == 0] = -1
        distances *= within.distance.distance_per_loss or 1
        np.minimum(
            distances, within.radius, out=distances, where=picks.similarities > 0
        )  # at the edge
        picks = self._described(picks, labels, distances)
        return replace(picks, covered=picks.value / plain.weight.sum(), radius=within.radius)


class Reaching(Covering):
    """Where some pairs have no route: the best row reaches the most new weight, and then gains the most."""

    def __init__(self, f: "FacilityLocation", ranking: Ranking, resources: Resources) -> None:
        half = resources.with_memory(resources.memory.split(2))
        super().__init__(f, ranking, half)
        self.by_reach = ranking._replace(factor=1.0, score=np.zeros_like(ranking.score))
        unclipped = replace(f.problem, baseline=None, ceiling=None)
        self.reach = f.of(unclipped.within(math.inf)).start(self.by_reach, half)

    def best(self, allowance: Allowance, step: int) -> int:
        if (row := self.reach.best(allowance, step)) >= 0:
            engine = self.reach.engine
            assert isinstance(engine, PairsEngine)
            if (most := engine.best_rank()) > 0:
                rows = np.sort(engine.contenders()).astype(np.int64)
                rows = rows[allowance.allowed[rows]]
                rows = rows[ranks(self.by_reach, rows, engine.gains(rows)) >= most]
                return best_of(self.ranking, rows, self.gains(rows)) if len(rows) > 1 else row
        return super().best(allowance, step)

    def restart_search(self) -> None:
        super().restart_search()
        self.reach.restart_search()

    def add(self, row: int) -> float:
        self.reach.add(row)
        return super().add(row)
