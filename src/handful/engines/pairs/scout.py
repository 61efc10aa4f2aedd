"""Guess the next picks from a sample of the targets, so that one sweep can check them all.

Nothing here needs to be right. The search takes a rung's bounds only once its real coverage is
everywhere at least as good as the rung's.
"""

from dataclasses import dataclass

import numpy as np

from handful.constraints.base import Allowance
from handful.engines.coverage import deciding_gain
from handful.engines.pairs.sweep import Sweep, Sweeper, add_gains
from handful.engines.queue import Ranking, ranks
from handful.inputs.arrays import Array
from handful.runtime.compiled.lanes import padded

# Tuned on 10,000 to 100,000 sentence embeddings and Gaussian clusters, with benchmarks/scale.py.
_SAMPLE_SHARE, _SAMPLE_LIMITS = 1 / 12, (256, 2048)
_GOOD_SHARE, _GOOD_COUNT = 0.05, 1500  # stop guessing once so few of a candidate's pairs are live
_WORST_SHARE = 0.27  # storing more than this is slower than sweeping again
_STANDARD_ERRORS = 2.7
_STORED_NANOS = 10  # what a stored pair costs in all
_SHORTLIST_SHARE = 0.25  # give up on a guess that needs more of the candidates looked at
_RUNG_RATIO = 1.4
_MOST_GUESSES = 256


@dataclass
class Plan:
    """Coverage at some steps along the guess, starting with the present."""

    steps: list[int]  # counted from now
    bars: list[Array]
    slots: Array | None  # for each candidate, room for the pairs that outlive the last rung


class Scout:
    """Runs the greedy ahead on estimates, for the candidates in `rows`."""

    def __init__(
        self, sweeper: Sweeper, ranking: Ranking, rows: Array, ceilings: Array, room: int
    ) -> None:
        self.sweeper, self.ranking, self.rows, self.ceilings = sweeper, ranking, rows, ceilings
        self.space, self.coverage = sweeper.space, sweeper.coverage.copy()
        self.most_pairs = room // (4 + self.space.dtype.itemsize)
        targets, weight = self.space.shape[1], self.coverage.weight
        size = np.clip(targets * _SAMPLE_SHARE, *_SAMPLE_LIMITS)
        size = min(size, room * 0.6 / (len(rows) * self.space.dtype.itemsize) - 16)
        chance = np.minimum(size * (0.5 / targets + 0.5 * weight / (weight.sum() or 1)), 1)
        passed = np.floor(np.cumsum(chance[order := np.random.default_rng(0).permutation(targets)]))
        self.sample = np.sort(order[np.diff(passed, prepend=0) > 0]) if size >= 16 else order[:0]
        self.stands_for = 1 / chance[self.sample]
        self.blocks = [slice(i, i + sweeper.side) for i in range(0, len(rows), sweeper.side)]
        self.losses = np.zeros((len(rows), padded(len(self.sample))), self.space.dtype)
        spans = [slice(j, j + sweeper.side) for j in range(0, len(self.sample), sweeper.side)]
        sweeper.resources.run(
            self._fill, [(block, span) for block in self.blocks for span in spans]
        )

    def _fill(self, block: slice, span: slice) -> None:
        self.losses[block, span] = self.sweeper.tile(self.rows[block], self.sample[span])

    def plan(self, allowance: Allowance, most_rungs: int) -> Plan:
        """Guess until few pairs are live, or guessing stops paying."""
        plan = Plan([0], [self.coverage.bar.copy()], None)
        targets, allowance = self.space.shape[1], allowance.copy()
        if not len(self.sample):
            plan.slots = np.full(len(self.rows), min(targets, self.most_pairs // len(self.rows)))
            return plan
        fits = min(_WORST_SHARE / 1.4 * targets, _GOOD_COUNT, self.most_pairs / len(self.rows) / 2)
        good = min(_GOOD_SHARE * targets, fits)
        probe = slice(None, None, max(1, len(self.rows) // 256))
        step = 0
        while allowance.left > 1 and step < _MOST_GUESSES and len(plan.steps) < most_rungs:
            if (live := self._live(probe).mean()) <= good:
                break
            # A guess is worth the pairs that it kills, about a third; or a sweep, if they are too
            # many.
            worth = live / targets / 3 * _STORED_NANOS / self.space.pair_nanos
            worth = min(worth, _SHORTLIST_SHARE) if live <= 1.4 * fits else _SHORTLIST_SHARE
            if (row := self._guess(allowance.allowed, max(256, worth * len(self.rows)))) < 0:
                break
            step += 1
            allowance.take(row)
            if self.coverage.empty:
                self.ceilings[:] = np.inf
            everyone, losses = self.sweeper.exact_row(row)
            deciding_gain(self.coverage, everyone, losses, step)
            if step >= plan.steps[-1] * _RUNG_RATIO:
                plan.steps.append(step)
                plan.bars.append(self.coverage.bar.copy())
        if plan.steps[-1] != step:
            plan.steps.append(step)
            plan.bars.append(self.coverage.bar.copy())
        if allowance.left > 1 and self._live(probe).mean() <= _WORST_SHARE * targets:
            live = np.concatenate(
                self.sweeper.resources.run(self._live, [(b,) for b in self.blocks])
            )
            unit = targets / len(self.sample)
            slots = np.minimum(live + 2.5 * np.sqrt(live * unit) + 3 * unit, targets)
            plan.slots = (slots * min(1, self.most_pairs / slots.sum())).astype(np.int64)
        return plan

    def _live(self, block: slice) -> Array:
        """About how many live pairs each of these candidates has."""
        live = self.losses[block, : len(self.sample)] < self.coverage.bar[self.sample]
        return np.count_nonzero(live, axis=1) * self.stands_for.mean()

    def _estimates(self, weight: Array, bar: Array) -> Array:
        """Each candidate's gain, from the sample."""
        coverage, gains = self.coverage, np.zeros((1, len(self.rows)))
        share = max(1, (1 << 21) // self.losses.shape[1])
        parts = [slice(i, i + share) for i in range(0, len(self.rows), share)]
        tasks = [
            (self.losses[p], weight, bar[None], 0, coverage.empty, gains[0, p][None]) for p in parts
        ]
        self.sweeper.resources.run(add_gains, tasks)
        if (own := self.space.own_loss) is not None and not coverage.empty:
            missing = (
                coverage.weight.copy()
            )  # a row's gain from itself is known, and may be most of it
            missing[self.sample] -= weight[: len(self.sample)]
            gains += (missing * np.maximum(coverage.loss - np.maximum(own, coverage.least), 0))[
                self.rows
            ]
        return gains[0]

    def _error(self, leaders: Array, weight: Array, bar: Array) -> float:
        """The standard error of a leading candidate's estimate, or of its lead over another's."""
        terms = self.losses[leaders].astype(float)
        terms = terms - terms.mean(axis=0) if self.coverage.empty else np.maximum(bar - terms, 0)
        if (own := self.space.own_loss) is not None:
            terms[self.losses[leaders] <= own] = 0
        return float(np.median((terms * weight).std(axis=1)) * np.sqrt(len(weight)))

    def _guess(self, allowed: Array, budget: float) -> int:
        """The likely next pick, or -1 if telling means measuring over `budget` rows.

        Goes down the estimates, measuring in full, until the rest would have to be far off to win.
        """
        weight, bar = np.zeros((2, self.losses.shape[1]), self.space.dtype)
        weight[: len(self.sample)] = self.coverage.weight[self.sample] * self.stands_for
        bar[: len(self.sample)] = self.coverage.bar[self.sample]
        estimates = self._estimates(weight, bar)
        hopes = np.minimum(ranks(self.ranking, self.rows, estimates), self.ceilings)
        waiting, width = np.flatnonzero(allowed[self.rows]), 24 * self.sweeper.resources.threads
        best, best_row, measured = -np.inf, -1, 0
        while len(waiting):
            if len(waiting) > width:
                waiting = waiting[np.argpartition(-hopes[waiting], width)]
            batch, waiting = np.sort(waiting[:width]), waiting[width:]
            gains = self.sweeper.run(
                self.rows[batch], Sweep(self.coverage.bar[None], self.coverage.empty)
            )[0]
            self.ceilings[batch] = found = ranks(self.ranking, self.rows[batch], gains)
            if found.max() > best:
                best, best_row = found.max(), int(self.rows[batch[found.argmax()]])
            if not measured:
                shared = np.mean(gains - estimates[batch]) if self.coverage.empty else 0.0
                estimates += shared + _STANDARD_ERRORS * self._error(batch, weight, bar)
                hopes = np.minimum(ranks(self.ranking, self.rows, estimates), self.ceilings)
            measured += len(batch)
            waiting = waiting[hopes[waiting] > best + 1e-4 * abs(best)]
            if measured > width and measured + len(waiting) > budget:
                return -1
            width = min(4 * width, 256 * self.sweeper.resources.threads)
        return best_row
