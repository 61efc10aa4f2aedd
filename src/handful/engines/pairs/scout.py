"""Guess the next picks from a sample of the targets, so that one sweep can check them all.

Nothing here needs to be right. The search takes a rung's bounds only once its real coverage is
everywhere at least as good as the rung's.
"""

from dataclasses import dataclass

import numpy as np

from handful.aliases import Array
from handful.compiled.lanes import padded
from handful.constraints.base import Allowance
from handful.engines.coverage import Coverage, deciding_gain
from handful.engines.pairs.sweep import Sweep, Sweeper, add_gains
from handful.engines.queue import Ranking, ranks

# Tuned on 10,000 to 100,000 sentence embeddings and Gaussian clusters, with benchmarks/scale.py.
_SAMPLE_SHARE, _SAMPLE_LIMITS = 1 / 16, (256, 2048)
_GOOD_SHARE, _GOOD_COUNT = 0.05, 1500  # stop guessing once so few of a candidate's pairs are live
_WORST_SHARE = 0.27  # storing more than this is slower than sweeping again
_SHORTLIST_SHARE = 0.08  # give up on a guess that needs more of the candidates looked at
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
        chance = np.minimum(size * (0.5 / targets + 0.5 * weight / weight.sum()), 1)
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
        good = min(_GOOD_SHARE * targets, _GOOD_COUNT, self.most_pairs / len(self.rows) / 2)
        probe = slice(None, None, max(1, len(self.rows) // 256))
        step = 0
        while allowance.left > 1 and step < _MOST_GUESSES and len(plan.steps) < most_rungs:
            if self._live(probe).mean() <= good or (row := self._guess(allowance.allowed)) < 0:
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

    def _estimates(self) -> Array:
        coverage, dtype, size = self.coverage, self.space.dtype, len(self.sample)
        weight, bars = (
            np.zeros(self.losses.shape[1], dtype),
            np.zeros((1, self.losses.shape[1]), dtype),
        )
        weight[:size] = coverage.weight[self.sample] * self.stands_for
        bars[0, :size] = coverage.bar[self.sample]
        gains = np.zeros((1, len(self.rows)))
        share = max(1, (1 << 21) // self.losses.shape[1])
        parts = [slice(i, i + share) for i in range(0, len(self.rows), share)]
        tasks = [
            (self.losses[part], weight, bars, 0, coverage.empty, gains[:, part]) for part in parts
        ]
        self.sweeper.resources.run(add_gains, tasks)
        if (own := self.space.own_loss) is not None and not coverage.empty:
            missing = (
                coverage.weight.copy()
            )  # a row's gain from itself is known, and may be most of it
            missing[self.sample] -= weight[:size]
            gains += (missing * np.maximum(coverage.loss - np.maximum(own, coverage.least), 0))[
                self.rows
            ]
        return ranks(self.ranking, self.rows, gains[0])

    def _guess(self, allowed: Array) -> int:
        """The likely next pick, or -1 if the estimates are too rough to tell.

        Goes down the estimates, measuring in full, until one would have to be off by more than any
        so far, and then some, to beat the best.
        """
        estimates = self._estimates()
        waiting = np.flatnonzero(allowed[self.rows])
        width = 24 * self.sweeper.resources.threads
        budget = max(4 * width, int(_SHORTLIST_SHARE * len(self.rows)))
        best, best_row, errors = -np.inf, -1, np.empty(0)
        while len(waiting):
            if len(waiting) > width:
                waiting = waiting[np.argpartition(-estimates[waiting], width)]
            batch, waiting = np.sort(waiting[:width]), waiting[width:]
            bounds = self.sweeper.run(
                self.rows[batch], Sweep(self.coverage.bar[None], self.coverage.empty)
            )
            self.ceilings[batch] = measured = ranks(self.ranking, self.rows[batch], bounds[0])
            if measured.max() > best:
                best, best_row = measured.max(), int(self.rows[batch[measured.argmax()]])
            errors = np.append(errors, measured - estimates[batch])
            hope = np.minimum(
                estimates[waiting] + errors.max() + errors.std(), self.ceilings[waiting]
            )
            waiting = waiting[hope > best + 1e-4 * abs(best)]
            if (
                len(waiting)
                and len(errors) >= budget
                or len(waiting) > 8 * budget
                and len(errors) > width
            ):
                return -1
            width = max(width, min(len(errors), len(waiting), 256 * self.sweeper.resources.threads))
        return best_row
