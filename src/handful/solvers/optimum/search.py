"""The rounds that improve a set and its bound together."""

import math
import time
from dataclasses import replace
from itertools import islice

import numpy as np

from handful.constraints.quotas import Quotas
from handful.engines import choice
from handful.engines.base import Engine, EngineInput
from handful.engines.pairs import engine as pairs_engine
from handful.inputs.arrays import Array, shuffled
from handful.problem.options import Options
from handful.runtime.memory import CORE_PAIR_BYTES, OPTIMUM_SEARCH, Ledger
from handful.runtime.resources import Resources
from handful.similarities.space import Space
from handful.solvers.optimum.ascent import Ascent
from handful.solvers.optimum.core import PAIR, Core, list_by_target
from handful.solvers.optimum.crossing import cross
from handful.solvers.optimum.swaps import Optimum, anneal, improve
from handful.tiles import choice as tiles
from handful.tiles.protocol import Tiles

# Tuned on OR-Library's and TSPLIB's p-median instances, with benchmarks/optimum.py.
_PAIRS_PER_TARGET, _LEAST_PAIRS = 150, 1_000_000
_PAIRS_ON_A_TREE = 40  # for refining: in few dimensions, neighbouring candidates are nearly alike
_FEWEST_PER_TARGET, _MOST_PER_TARGET = 24, 600  # the most is spent to save passes over all pairs
_DEPTH = 5.5  # the picks that a target's list holds, on average
_STEPS, _STEPS_BETWEEN_SWAPS = 150, 50
_SMALL = 2000  # with so few targets, steps are cheap and the optimum itself is in reach
_LARGE = (
    50_000  # with more, a core on a tree has few of the candidates, and new cores beat more steps
)
_CLOSE = 5e-4  # refining stops within this share of the bound
_STRIDES = (0.06, 0.002)  # the first and last step of a round, as shares of each price's reach
_ROUNDS = 8
# A later round ends with annealing if each pick has at most so many targets, and the gap is over this.
_FEW_TARGETS, _WORTH_ANNEALING = 15, 8e-4
_ANNEALING_SWEEPS, _HEATS = 100, (0.05, 0.05)
_KEPT_MARGIN = 0.5  # of a row that violated a core's bound, from one round to the next


def _uses_tree(space: Space, shape: tuple[int, int]) -> bool:
    """Small inputs always get tiles, so that the command and the library search alike."""
    return shape[0] * shape[1] >= choice.FEW_PAIRS and choice.uses_tree(space, *shape)


def _engine_memory(space: Space, shape: tuple[int, int]) -> int:
    by_tiles = 0 if _uses_tree(space, shape) else pairs_engine.least_memory(space, shape)
    return max(choice.least_memory(space, shape), by_tiles)


def own_memory(space: Space, shape: tuple[int, int]) -> int:
    """The bytes that a search needs beyond the greedy's: its own arrays, and the smallest useful core."""
    engine = _engine_memory(space, shape) - choice.least_memory(space, shape)
    return engine + OPTIMUM_SEARCH.of(*shape) + CORE_PAIR_BYTES * _FEWEST_PER_TARGET * shape[1]


class OptimumSearch:
    """`picks` is the best set so far, `loss` its summed loss, and `bound` the least that any can have.

    `start` has the losses before any pick.
    """

    def __init__(
        self,
        start: EngineInput,
        eligible: Array,
        quotas: Quotas,
        picks: Array,
        options: Options,
        resources: Resources,
    ) -> None:
        self.start, self.eligible, self.quotas = start, eligible, quotas
        self.resources = resources.reserve(OPTIMUM_SEARCH.of(*start.space.shape))
        self.deadline, self.rng = options.deadline, np.random.default_rng(options.seed)
        self.picks, self.is_small = picks, len(start.loss) <= _SMALL
        self._divide_memory()
        self.nearest, self.radius = self._survey(picks)
        self.loss, self.bound = self._total(self.nearest), -math.inf
        self._guess_prices()
        self.margins: Array | None = None  # by how much each row's profit earns it a place
        self.popular, self.violations = picks[:0], np.zeros(len(eligible))
        self.is_complete, self.core_bound = False, -math.inf  # whether the core had every candidate

    def _divide_memory(self) -> None:
        """A third of the spare memory is for the tiles, which all rounds share, and the rest for the core."""
        space, targets = self.start.space, len(self.start.loss)
        least = _engine_memory(space, space.shape) + CORE_PAIR_BYTES * _FEWEST_PER_TARGET * targets
        spare = max(self.resources.memory.left() - least, 0)
        on_tree = _uses_tree(space, (len(self.start.candidates), targets))
        if not on_tree:
            share = Ledger(tiles.least_memory(space) + spare // 3)
            self.start = replace(
                self.start, tiles=tiles.open_tiles(space, self.resources.with_memory(share))
            )
        affordable = _FEWEST_PER_TARGET * targets + spare * 2 // 3 // CORE_PAIR_BYTES
        everyone = int(_DEPTH * self.eligible.sum() * targets / len(self.picks))
        most = _PAIRS_PER_TARGET if on_tree else _MOST_PER_TARGET
        self.takes_everyone = everyone <= min(max(_LEAST_PAIRS, most * targets), affordable)
        wanted = 2 * everyone if self.takes_everyone else _PAIRS_PER_TARGET * targets
        self.most_pairs = min(max(_LEAST_PAIRS, wanted), affordable)

    def _guess_prices(self) -> None:
        """Each price starts a little above its target's loss, and moves in steps of its `reach`."""
        gap = self.radius - self.nearest
        self.unit = max(float(np.median(gap[gap > 0])), 1e-3 * gap.mean()) if gap.any() else 1.0
        self.reach = gap + 0.2 * self.unit
        self.prices = self.best_prices = self.nearest + 0.2 * gap

    def _engine(self, loss: Array, rows: Array, opened: Tiles | None, reserved: int = 0) -> Engine:
        start = replace(self.start, candidates=np.sort(rows), loss=loss, tiles=opened)
        return choice.start_engine(start, self.resources.reserve(reserved))

    def _total(self, losses: Array) -> float:
        return float((self.start.weight * losses).sum())

    def _survey(self, picks: Array) -> tuple[Array, Array]:
        """Each target's loss to its pick, and a loss within which it has at least three picks."""
        losses = []
        for part in np.array_split(shuffled(picks), min(3, len(picks))):
            engine = self._engine(self.start.loss, part, self.start.tiles)
            engine.add_all(part)
            losses.append(engine.outcome()[0])
            del engine  # before the next one starts
        return np.min(losses, axis=0), np.max(losses, axis=0)

    def _price(self, proving: bool = False) -> None:
        """Find every candidate's profit, and with that a bound. Unless proving, it may be an estimate."""
        rows, opened = np.flatnonzero(self.eligible), self.start.tiles
        opened = opened and (opened.tight if proving else opened.estimates)
        prices = np.clip(self.prices, self.start.min_loss, self.start.loss)
        profits = np.zeros(len(self.eligible))
        profits[self.start.candidates] += self._engine(
            prices, self.start.candidates, opened
        ).bounds()
        chosen = self.quotas.first_full_set(rows[np.argsort(-profits[rows], kind="stable")])
        terms = np.append(self.start.weight * prices, -profits[chosen])
        if (bound := math.fsum(terms) - 1e-14 * float(np.abs(terms).sum())) > self.bound:
            self.bound, self.best_prices = bound, prices
        margins = np.zeros(len(profits))
        margins[rows] = self.quotas.margins(rows, profits)
        # Prices drift back up wherever the core lacks rows, so a row that once violated a core's
        # bound keeps part of its claim to be in the next ones.
        np.maximum(margins, _KEPT_MARGIN * self.violations, out=margins, where=self.violations > 0)
        self.margins = margins
        if self.core_bound > -math.inf:
            self.violations = margins

    def _by_promise(self) -> Array:
        """The picks, then the prices' recent choices, then the rest by a lottery weighted by merit."""
        rows = self.rng.permutation(np.flatnonzero(self.eligible))
        merits = [] if self.margins is None else [-self.margins[rows]]
        if merits and (own := self.start.space.own_loss) is not None:  # nearness to a pick
            merits.append((self.nearest[rows] - own) / (self.radius[rows] - own + 1e-9 * self.unit))
        if merits:
            places = [
                (np.argsort(np.argsort(merit, kind="stable")) + 1) * (1 + i)
                for i, merit in enumerate(merits)
            ]
            rows = rows[
                np.argsort(np.min(places, axis=0) * self.rng.random(len(rows)), kind="stable")
            ]
        rows = np.concatenate([self.picks, self.popular, rows])
        return rows[np.sort(np.unique(rows, return_index=True)[1])]

    def _core(self) -> tuple[Array, Core, Array] | None:
        """The core's rows, the core, and the highest price that its lists can vouch for."""
        start, rows = self.start, self._by_promise()
        gap = self.radius - self.nearest
        radius = np.maximum(self.radius + 1e-6 * self.unit, self.prices + 0.2 * self.reach)
        if len(self.picks) < 8:
            radius = radius + 10 * self.reach
        radius = np.minimum(radius, start.loss)
        ends, pairs = self._list_pairs(rows, radius)
        if len(rows := rows[: len(ends) - 1]) <= len(self.picks) or not self.in_time():
            return None
        beyond = np.maximum(np.minimum(radius + 0.5 * gap, start.loss), radius)
        weight = start.weight.mean()
        core = Core(
            ends,
            pairs,
            *list_by_target(ends, pairs, len(radius)),
            start.weight / weight,
            np.minimum((beyond - self.nearest) / self.unit, 1e30).astype(np.float32),
            self.quotas._replace(group=self.quotas.group[rows]),
        )
        return rows, core, (radius - self.nearest) / self.unit

    def _list_pairs(self, rows: Array, radius: Array) -> tuple[Array, Array]:
        """The pairs within the radius, of as many of the rows as fit, and where each row's end."""
        pairs, ends = np.empty(self.most_pairs, PAIR), [0]
        tight = self.start.tiles and self.start.tiles.tight
        engine = self._engine(radius, self.start.candidates, tight, pairs.nbytes)
        if self.takes_everyone:
            engine.store_live_pairs()
        listed, at_once = (
            engine.live_pairs(rows),
            max(1, len(rows) // 64 if self.takes_everyone else 1),
        )
        while self.in_time() and (batch := list(islice(listed, at_once))):
            after = ends[-1] + np.cumsum([len(targets) for targets, _ in batch])
            if after[-1] > len(pairs):
                break
            targets, losses = map(np.concatenate, zip(*batch, strict=True))
            new = pairs[ends[-1] : after[-1]]
            new["other"] = targets
            # Losses are taken from each target's present one, so float32 holds the differences.
            new["loss"] = np.maximum((losses - self.nearest.take(targets)) / self.unit, -1e30)
            ends += after.tolist()
        return np.array(ends), pairs[: ends[-1]]

    def in_time(self) -> bool:
        """Whether the deadline is still ahead."""
        return time.monotonic() < self.deadline

    def _round(self, number: int, swaps: bool) -> bool:
        """Work on one core. Returns whether there was room and time for one."""
        if (made := self._core()) is None:
            return False
        rows, core, highest = made
        self.is_complete = len(rows) == self.eligible.sum()
        ascent = Ascent(
            core,
            (self.prices - self.nearest) / self.unit,
            highest,
            self.reach / self.unit,
            self.resources,
        )
        best = improve(core, np.arange(len(self.picks)), self.in_time) if swaps else None
        steps = _STEPS * (4 if self.is_small else 1)
        if swaps and len(highest) > _LARGE and not self.is_complete and not self.start.tiles:
            steps = _STEPS_BETWEEN_SWAPS
        scale, base = self.unit * self.start.weight.mean(), self.start.weight @ self.nearest
        strides = np.geomspace(_STRIDES[0] / (1 + number), _STRIDES[1] / (1 + number), steps)
        for step, stride in enumerate(strides, 1):
            if not self.in_time():
                break
            ascent.step(stride)
            self.resources.report(
                f"{'refining' if swaps else 'certifying'}, round {number + 1}", step, steps
            )
            if step % 10 == 0:
                ascent.try_the_mean()
            if best and step % _STEPS_BETWEEN_SWAPS == 0:
                start = core.quotas.first_full_set(
                    np.lexsort((-ascent.profits, -ascent.popularity))
                )
                best = self._combined(core, best, improve(core, start, self.in_time))
                if self._is_close(scale * (best.total - ascent.bound)):
                    break
        if best and number and self._share(scale * (best.total - ascent.bound)) > _WORTH_ANNEALING:
            best = self._annealed(core, best)
        self.core_bound = float(base + scale * ascent.bound)
        self.prices = self.nearest + ascent.best_prices * self.unit
        popular = min(len(rows) // 2, np.count_nonzero(ascent.popularity > 1e-4))
        self.popular = rows[np.argsort(-ascent.popularity, kind="stable")[:popular]]
        if best and set(picks := rows[best.picks]) != set(self.picks):
            nearest, radius = self._survey(picks)
            if (loss := self._total(nearest)) < self.loss:
                self.picks, self.loss, self.nearest, self.radius = picks, loss, nearest, radius
        return True

    def _combined(self, core: Core, one: Optimum, other: Optimum) -> Optimum:
        """The better set, with the regions in which the other is better."""
        best, other = sorted([one, other], key=lambda found: found.total)
        return (
            best
            if (child := cross(core, best, other)) is None
            else improve(core, child, self.in_time)
        )

    def _annealed(self, core: Core, best: Optimum) -> Optimum:
        """Where picks have few targets each, the prices cannot tell many good sets apart."""
        if len(core.weight) > _FEW_TARGETS * len(self.picks):
            return best
        for heat in _HEATS:
            other = anneal(core, best.picks, _ANNEALING_SWEEPS, heat, self.rng, self.in_time)
            best = self._combined(core, best, other)
        return best

    def _share(self, difference: float) -> float:
        return difference / (abs(float(self.start.weight @ self.nearest)) or 1.0)

    def _is_close(self, gap: float) -> bool:
        """Whether refining may stop. With few picks or few targets, it aims at the optimum."""
        return self._share(gap) <= (
            1e-6 if self.is_small else _CLOSE * min(1, len(self.picks) / 100)
        )

    def _price_for_first_core(self) -> None:
        if not self.takes_everyone and self.in_time():
            self._price()

    def refine(self) -> Array:
        """The best set found by the time that it is nearly proved best, or rounds stop helping."""
        if not self.takes_everyone and not self.start.tiles:
            enough = max(_LEAST_PAIRS, _PAIRS_ON_A_TREE * len(self.start.loss))
            self.most_pairs = min(self.most_pairs, enough)
        self._price_for_first_core()
        idle = 0
        for number in range(_ROUNDS):
            before = self.loss
            if not self._round(number, swaps=True) or not self.in_time():
                break
            if self.is_complete:
                self.bound = max(self.bound, self.core_bound)  # good enough to stop by
            else:
                self._price()
            idle = 0 if self.loss < before else idle + 1
            gap, progress = self._share(self.loss - self.bound), self._share(before - self.loss)
            stalled = idle > 1 or (gap < 12 * _CLOSE and progress < 0.15 * gap)
            if self._is_close(self.loss - self.bound) or (idle > 3 if self.is_small else stalled):
                break
        return self.picks

    def certify(self) -> float:
        """The best bound found by the time that it is close, or rounds stop raising it."""
        self._price_for_first_core()
        for number in range(_ROUNDS):
            before = self.bound
            if self._round(number, swaps=False) or self.bound == -math.inf:
                self._price()
            gap = self._share(self.loss - self.bound)
            stalled = self._share(self.bound - before) < max(0.03 * gap, 5e-5)
            # If much of the gap is owed to candidates outside the core, the next core takes them in.
            owed = self._share(self.core_bound - self.bound) > max(0.3 * gap, _CLOSE)
            if not self.in_time() or gap <= 1e-6 or (stalled and not owed):
                break
        if self.start.tiles and not self.start.tiles.is_tight:
            self.bound, self.prices = -math.inf, self.best_prices
            self._price(proving=True)
        return self.bound
