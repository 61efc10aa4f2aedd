"""Swap picks so that less is left uncovered.

Each move takes an uncovered target, and swaps in the best of some candidates that reach it. To cover
everything, every move is made, and a target that stays uncovered counts for more and more (the
weighting of Gao, Yao, Weise and Li, 2015). To cover the most weight, moves are annealed.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from handful.constraints.quotas import Quotas, has_room
from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import inline, int64, kernel
from handful.runtime.compiled.random import below, uniform
from handful.solvers.reach.graph import Graph

# Tuned on airports, and on other countries' places than benchmarks/reach.py uses.
_TRIED, _ANNEALED = 24, 3  # candidates for a move, when weighting and when annealing
_LEAVERS = 24  # picks from anywhere that a move considers giving up
_HEAT = (0.08, 0.006)  # the first and last temperature, as shares of what a pick alone covers
_WORK_PER_CALL = 5_000_000  # in pairs; then Python gets a turn, to notice Ctrl-C and the deadline
_SIZE, _UNCOVERED, _MOVES = range(3)
_LEFT, _LEAST_LEFT = range(2)


class Cover(NamedTuple):
    """A set of picks, by seat."""

    graph: Graph
    quotas: Quotas
    picks: Array
    best: Array  # the picks when the least weight was left uncovered
    counts: Array  # of picks, by group
    moved: Array  # by candidate: the move at which it last came or went
    covers: Array  # by target: how many picks reach it,
    seats: Array  # and the exclusive or of their seats
    penalty: Array  # by target: what leaving it uncovered counts for
    uncovered: Array  # those targets,
    place: Array  # and where each is among them
    removal: Array  # by seat: the penalties of the targets that only it covers
    relief: Array  # by seat: how much of that the candidate at hand covers
    touched: Array
    counters: Array
    weights: Array  # left uncovered now, and at best
    seed: Array


@kernel
def _seat(cover: Cover, seat: int, candidate: int, change: int) -> None:
    """Put a candidate in a seat (1), or take it out (-1)."""
    graph, counters = cover.graph, cover.counters
    for v in graph.targets[graph.candidate_start[candidate] : graph.candidate_start[candidate + 1]]:
        others = cover.covers[v] - (change < 0)
        if others == 1:
            cover.removal[cover.seats[v] ^ (seat if change < 0 else 0)] -= change * cover.penalty[v]
        elif others == 0:
            cover.removal[seat] += change * cover.penalty[v]
            cover.weights[_LEFT] -= change * graph.weight[v]
            counters[_UNCOVERED] -= change
            if change < 0:
                cover.uncovered[counters[_UNCOVERED] - 1], cover.place[v] = (
                    v,
                    counters[_UNCOVERED] - 1,
                )
            else:
                last = cover.uncovered[counters[_UNCOVERED]]
                cover.uncovered[cover.place[v]], cover.place[last] = last, cover.place[v]
        cover.covers[v] += change
        cover.seats[v] ^= seat
    cover.picks[seat], cover.moved[candidate] = candidate, counters[_MOVES]
    cover.counts[cover.quotas.group[candidate]] += change


@inline
def _may_leave(cover: Cover, seat: int, group: int, waiting: int) -> bool:
    quotas, leaving = cover.quotas, cover.quotas.group[cover.picks[seat]]
    freed = cover.counts[leaving] - quotas.floors[leaving]
    return cover.moved[cover.picks[seat]] + waiting < cover.counters[_MOVES] and (
        leaving == group
        or has_room(cover.counts[group], quotas.floors[group], quotas.caps[group], freed)
    )


@inline
def _best_swap(cover: Cover, candidate: int, spare: int, waiting: int) -> tuple[int, float]:
    """The seat that a candidate should take, of those near it and the spare one, and what that saves."""
    graph, gain, touched = cover.graph, 0.0, 0
    for v in graph.targets[graph.candidate_start[candidate] : graph.candidate_start[candidate + 1]]:
        if cover.covers[v] == 0:
            gain += cover.penalty[v]
        elif cover.covers[v] == 1:
            cover.touched[touched] = near = cover.seats[v]
            touched += cover.relief[near] == 0
            cover.relief[near] += cover.penalty[v]
    cover.touched[touched], best, least = spare, -1, math.inf
    for seat in cover.touched[: touched + 1]:
        loss = cover.removal[seat] - cover.relief[seat]
        if loss < least and _may_leave(cover, seat, cover.quotas.group[candidate], waiting):
            best, least = seat, loss
    for seat in cover.touched[:touched]:
        cover.relief[seat] = 0.0
    return best, gain - least


@kernel
def _move_on(cover: Cover, heat: float, goal: float, most_work: int) -> int:
    """Make moves until at most `goal` is uncovered, and count the work. No heat means weighting."""
    graph, counters, size, work = cover.graph, cover.counters, cover.counters[_SIZE], 0
    while work < most_work and counters[_UNCOVERED] and cover.weights[_LEAST_LEFT] > goal:
        counters[_MOVES] += 1
        waiting, spare = 0 if heat else 1 + below(cover.seed, 2), below(cover.seed, size)
        for _ in range(min(_LEAVERS, size) // (4 if heat else 1)):
            other = below(cover.seed, size)
            spare = other if cover.removal[other] < cover.removal[spare] else spare
        v = cover.uncovered[below(cover.seed, counters[_UNCOVERED])]
        first, rivals = graph.target_start[v], graph.target_start[v + 1] - graph.target_start[v]
        best, seat, most, tried = -1, -1, -math.inf, _ANNEALED if heat else _TRIED
        for i in range(min(rivals, tried)):
            at = first + (i if rivals <= tried else below(cover.seed, rivals))
            candidate = int64(graph.candidates[at])
            work += graph.candidate_start[candidate + 1] - graph.candidate_start[candidate] + 10
            if cover.moved[candidate] + waiting < counters[_MOVES]:
                own, saving = _best_swap(cover, candidate, spare, waiting)
                if own >= 0 and (
                    saving > most or (saving == most and cover.moved[candidate] < cover.moved[best])
                ):
                    best, seat, most = candidate, own, saving
        work += 40
        if best >= 0 and (not heat or most >= heat * math.log(uniform(cover.seed))):
            _seat(cover, seat, cover.picks[seat], int64(-1))
            _seat(cover, seat, best, int64(1))
            if not counters[_UNCOVERED]:
                cover.weights[_LEFT] = 0.0
            if cover.weights[_LEFT] < cover.weights[_LEAST_LEFT] * (1 - 1e-12):
                cover.weights[_LEAST_LEFT] = cover.weights[_LEFT]
                for own in range(size):
                    cover.best[own] = cover.picks[own]
                work += size // 8
        if not heat and most <= 0 and counters[_UNCOVERED]:
            cover.penalty[cover.uncovered[below(cover.seed, counters[_UNCOVERED])]] += 1.0
    return work


class CoverSearch:
    """Moves from some rows. `left` is the least weight that a set of the present size left uncovered."""

    def __init__(
        self, graph: Graph, quotas: Quotas, rows: Array, seed: int, goes_on: Callable[[], bool]
    ) -> None:
        self.graph, self.goes_on, self.seed = graph, goes_on, np.array([2 * seed + 1], np.uint64)
        self.quotas = quotas._replace(group=quotas.group[graph.rows], floors=quotas.floors.copy())
        self._sit(graph.rows.searchsorted(rows), np.ones(len(graph.weight)))

    def _sit(self, picks: Array, penalty: Array) -> None:
        graph, k, m = self.graph, len(picks), len(self.graph.weight)
        self.cover = cover = Cover(
            graph,
            self.quotas,
            picks.copy(),
            picks.copy(),
            np.zeros(len(self.quotas.caps), np.int64),
            np.zeros(len(graph.rows), np.int64),
            np.zeros(m, np.int32),
            np.zeros(m, np.uint32),
            penalty,
            np.arange(m),
            np.arange(m),
            np.zeros(k),
            np.zeros(k),
            np.empty(k + 2, np.int64),
            np.array([k, m, 0]),
            np.zeros(2),
            self.seed,
        )
        for seat, candidate in enumerate(picks.tolist()):
            _seat(cover, seat, candidate, 1)
        self._start_anew()

    def _start_anew(self) -> None:
        cover = self.cover
        cover.weights[:] = self.graph.weight[cover.uncovered[: cover.counters[_UNCOVERED]]].sum()
        cover.best[:] = cover.picks

    @property
    def left(self) -> float:
        return float(self.cover.weights[_LEAST_LEFT])

    def rows(self) -> Array:
        """That set."""
        return self.graph.rows[self.cover.best[: self.cover.counters[_SIZE]]]

    def drop_a_pick(self) -> bool:
        """Give up the pick that would be missed least, if the floors let any go."""
        cover, last = self.cover, int(self.cover.counters[_SIZE]) - 1
        may_go = (cover.counts > self.quotas.floors)[self.quotas.group[cover.picks[: last + 1]]]
        if last < 1 or not may_go.any():
            return False
        seat, moved = (
            int(np.where(may_go, cover.removal[: last + 1], np.inf).argmin()),
            cover.picks[last],
        )
        _seat(cover, seat, cover.picks[seat], -1)
        if seat != last:
            _seat(cover, last, moved, -1)
            _seat(cover, seat, moved, 1)
        cover.counters[_SIZE] = last
        self._start_anew()
        return True

    def _run(self, heats: Array, goal: float, work: float) -> float:
        spent = 0.0
        for heat in heats.tolist():
            if self.left <= goal or not self.goes_on():
                break
            spent += _move_on(self.cover, heat, goal, int(work / len(heats)))
        return spent

    def reweight(self, goal: float, work: float) -> float:
        """Try for so much work to leave at most `goal` uncovered, by weighting. Returns the work done."""
        if self.cover.penalty is self.graph.weight:
            self._sit(
                self.cover.best[: self.cover.counters[_SIZE]], np.ones(len(self.graph.weight))
            )
        return self._run(np.zeros(math.ceil(work / _WORK_PER_CALL)), goal, work)

    def anneal(self, goal: float, work: float, heat: float = 1.0) -> float:
        """The same by annealing, from the best set, at this share of the usual first temperature."""
        size = self.cover.counters[_SIZE]
        if self.cover.penalty is not self.graph.weight:
            self._sit(self.cover.best[:size], self.graph.weight)
        unit = float(self.cover.removal[:size].mean()) or float(self.graph.weight.mean())
        steps = max(30, math.ceil(work / _WORK_PER_CALL))
        return self._run(unit * np.geomspace(_HEAT[0] * heat, _HEAT[1], steps), goal, work)

    def leave_at_most(self, goal: float, work: float) -> float:
        """Try for so much work to reach the goal, in whichever way suits it. Returns the work done."""
        if goal < self.graph.weight.min(initial=np.inf):
            return self.reweight(goal, work)
        spent = self.anneal(goal, work / 8, 0.15)
        return spent + self.anneal(goal, work)
