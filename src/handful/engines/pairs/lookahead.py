"""Guess the next picks from a sample of the targets, so that one sweep can check them all.

Nothing here needs to be right. The search takes a checkpoint's bounds only once its real coverage is
everywhere at least as good as the checkpoint's.
"""

from dataclasses import dataclass, field

import numpy as np

from handful.constraints.base import Allowance
from handful.engines.coverage import Coverage, deciding_gain
from handful.engines.queue import Ranking, best_of, ranks
from handful.inputs.arrays import Array, runs
from handful.tiles.protocol import Tiles
from handful.tiles.reductions import matrix_gains

# Tuned on 10,000 to 100,000 sentence embeddings and Gaussian clusters, with benchmarks/scale.py.
_SAMPLE_SHARE, _SAMPLE_LIMITS = 1 / 12, (256, 2048)
_GOOD_SHARE, _GOOD_COUNT = 0.05, 1500  # stop guessing once so few of a candidate's pairs are live
_WORST_SHARE = 0.27  # storing more than this is slower than sweeping again
_STANDARD_ERRORS = 2.7  # how far under the leader an estimate must be for its row to go unmeasured
_STORED_NANOS = 10  # what a stored pair costs in all
_MEASURED_SHARE = 0.25  # give up on a guess that needs more of the candidates measured
_CHECKPOINT_RATIO = 1.4  # between the steps of one checkpoint and the next
_CLOSE = 0.003  # estimated gains that are closer than this share are measured again, tightly
_MOST_GUESSES = 256
_CELLS_PER_TASK = 1 << 21


@dataclass
class Plan:
    """The thresholds at some steps along the guess, starting with the present."""

    steps: list[int]  # counted from now
    thresholds: list[Array]
    picks: list[int] = field(default_factory=list)
    slots: Array | None = None  # for each candidate, room for the pairs that outlive the last step


class Lookahead:
    """Runs the greedy ahead on estimates, for the candidates in `rows`, whose ranks are under `ceilings`."""

    def __init__(
        self,
        tiles: Tiles,
        coverage: Coverage,
        ranking: Ranking,
        rows: Array,
        ceilings: Array,
        room: int,
    ) -> None:
        self.bounding, self.ranking, self.rows, self.ceilings = tiles, ranking, rows, ceilings
        self.tiles = tiles = tiles.estimates
        self.coverage, self.most_pairs = coverage.copy(), room // (4 + tiles.dtype.itemsize)
        targets, weight = len(coverage.weight), coverage.weight
        size = np.clip(targets * _SAMPLE_SHARE, *_SAMPLE_LIMITS)
        size = min(size, room * 0.6 / (len(rows) * tiles.dtype.itemsize) - 16)
        # A systematic sample, in which half of each target's chance goes by its weight.
        chance = np.minimum(size * (0.5 / targets + 0.5 * weight / (weight.sum() or 1)), 1)
        passed = np.floor(np.cumsum(chance[order := np.random.default_rng(0).permutation(targets)]))
        self.sample = np.sort(order[np.diff(passed, prepend=0) > 0]) if size >= 16 else order[:0]
        self.stands_for = 1 / chance[self.sample]
        self.losses = tiles.losses(rows, self.sample)
        self.parts = runs(len(rows), max(1, _CELLS_PER_TASK // max(self.losses.shape[1], 1)))

    def plan(self, allowance: Allowance, most_checkpoints: int) -> Plan:
        """Guess until few pairs are live, or guessing stops paying."""
        plan, targets = Plan([0], [self.coverage.threshold.copy()]), len(self.coverage.weight)
        if not len(self.sample):
            plan.slots = np.full(len(self.rows), min(targets, self.most_pairs // len(self.rows)))
            return plan
        fits = min(_WORST_SHARE / 1.4 * targets, _GOOD_COUNT, self.most_pairs / len(self.rows) / 2)
        probe, allowance, step = (
            slice(None, None, max(1, len(self.rows) // 256)),
            allowance.copy(),
            0,
        )
        while allowance.left > 1 and step < _MOST_GUESSES and len(plan.steps) < most_checkpoints:
            if (live := self._live(probe).mean()) <= min(_GOOD_SHARE * targets, fits):
                break
            # A guess is worth the third of the live pairs that it kills or, while they are too many
            # to store, a sweep.
            worth = live / targets / 3 * _STORED_NANOS / self.tiles.pair_nanos
            worth = min(worth, _MEASURED_SHARE) if live <= 1.4 * fits else _MEASURED_SHARE
            if (row := self._guess(allowance.allowed, max(256, worth * len(self.rows)))) < 0:
                break
            step += 1
            self.tiles.resources.report("looking ahead", int(targets - live), targets)
            plan.picks.append(row)
            allowance.take(row)
            self._cover(row, step)
            if step >= plan.steps[-1] * _CHECKPOINT_RATIO:
                plan.steps.append(step)
                plan.thresholds.append(self.coverage.threshold.copy())
        if plan.steps[-1] != step:
            plan.steps.append(step)
            plan.thresholds.append(self.coverage.threshold.copy())
        if allowance.left > 1 and self._live(probe).mean() <= _WORST_SHARE * targets:
            plan.slots = self._slots(probe)
        return plan

    def _cover(self, row: int, step: int) -> None:
        if self.coverage.uncovered:  # the first gains lack their constant, so they bound nothing
            self.ceilings[:] = np.inf
        deciding_gain(self.coverage, *self.bounding.exact_pairs(row, self.coverage.threshold), step)

    def _slots(self, probe: slice) -> Array:
        """Room for each candidate's live pairs, with 2.5 standard errors to spare."""
        live = np.concatenate(
            self.tiles.resources.run(self._live, [(part,) for part in self.parts])
        )
        if not self.bounding.is_tight:  # loose bounds let more pairs pass for live
            bounds = self.bounding.losses(self.rows[probe], self.sample)[:, : len(self.sample)]
            passing = np.mean(bounds < self.coverage.threshold[self.sample])
            live *= passing * len(self.coverage.weight) / (live[probe].mean() or 1)
        unit = len(self.coverage.weight) / len(self.sample)
        slots = np.minimum(live + 2.5 * np.sqrt(live * unit) + 3 * unit, len(self.coverage.weight))
        return (slots * min(1, self.most_pairs / slots.sum())).astype(np.int64)

    def _live(self, part: slice) -> Array:
        """About how many live pairs each of these candidates has."""
        live = self.losses[part, : len(self.sample)] < self.coverage.threshold[self.sample]
        return np.count_nonzero(live, axis=1) * self.stands_for.mean()

    def _estimates(self, weight: Array, threshold: Array) -> Array:
        """Each candidate's gain, from the sample."""
        coverage = self.coverage
        tasks = [(self.losses[part], weight, threshold, coverage.uncovered) for part in self.parts]
        gains = np.concatenate(self.tiles.resources.run(matrix_gains, tasks))
        if (own := self.tiles.space.own_loss) is not None and not coverage.uncovered:
            # A row's gain from itself is known, and may be most of it.
            unsampled = coverage.weight.copy()
            unsampled[self.sample] -= weight[: len(self.sample)]
            own_gains = np.maximum(coverage.loss - np.maximum(own, coverage.min_loss), 0)
            gains += (unsampled * own_gains)[self.rows]
        return gains

    def _error(self, leaders: Array, weight: Array, threshold: Array) -> float:
        """The standard error of a leading candidate's estimate, or of its lead over another's."""
        size = len(self.sample)
        losses = self.losses[leaders, :size].astype(float)
        uncovered = self.coverage.uncovered
        terms = (
            losses - losses.mean(axis=0) if uncovered else np.maximum(threshold[:size] - losses, 0)
        )
        if (own := self.tiles.space.own_loss) is not None:
            terms[losses <= own] = 0
        return float(np.median((terms * weight[:size]).std(axis=1)) * np.sqrt(size))

    def _guess(self, allowed: Array, budget: float) -> int:
        """The likely next pick, or -1 if telling means measuring over `budget` rows.

        Goes down the estimates, measuring in full, until the rest would have to be far off to win.
        """
        coverage, threads = self.coverage, self.tiles.resources.threads
        weight, threshold = np.zeros((2, self.losses.shape[1]), self.tiles.dtype)
        weight[: len(self.sample)] = coverage.weight[self.sample] * self.stands_for
        threshold[: len(self.sample)] = coverage.threshold[self.sample]
        estimates = self._estimates(weight, threshold)
        likely = np.minimum(ranks(self.ranking, self.rows, estimates), self.ceilings)
        waiting, width = np.flatnonzero(allowed[self.rows]), 24 * threads
        best, seen = -np.inf, waiting[:0]
        while len(waiting):
            if len(waiting) > width:
                waiting = waiting[np.argpartition(-likely[waiting], width)]
            batch, waiting = np.sort(waiting[:width]), waiting[width:]
            gains = self.tiles.bound_gains(self.rows[batch], coverage.threshold, coverage.uncovered)
            self.ceilings[batch] = found = ranks(self.ranking, self.rows[batch], gains)
            best = max(best, found.max())
            if not len(seen):
                shared = np.mean(gains - estimates[batch]) if coverage.uncovered else 0.0
                estimates += shared + _STANDARD_ERRORS * self._error(batch, weight, threshold)
                likely = np.minimum(ranks(self.ranking, self.rows, estimates), self.ceilings)
            seen = np.append(seen, batch)
            waiting = waiting[likely[waiting] > best + 1e-4 * abs(best)]
            if len(seen) > width and len(seen) + len(waiting) > budget:
                return -1
            width = min(4 * width, 256 * threads)
        return self._best_of(np.sort(seen)) if len(seen) else -1

    def _best_of(self, measured: Array) -> int:
        """The row of highest rank. Tight tiles part any leaders that the estimates cannot."""
        found = self.ceilings[measured]
        leaders = np.sort(np.argsort(-found, kind="stable")[:16])
        leaders = self.rows[
            measured[leaders[found[leaders] >= found.max() - _CLOSE * abs(found.max())]]
        ]
        if len(leaders) == 1 or self.bounding.is_tight:
            return int(self.rows[measured[found.argmax()]])
        gains = self.bounding.tight.bound_gains(
            leaders, self.coverage.threshold, self.coverage.uncovered
        )
        return best_of(self.ranking, leaders, gains)
