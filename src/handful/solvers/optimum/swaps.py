"""Swap a pick for another candidate while that lowers the summed loss.

One pass over a candidate's pairs prices its swap with every pick at once (Whitaker, 1983), and the
best is made at once if it helps, as in Schubert and Rousseeuw's FasterPAM (2021).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from handful.constraints.quotas import has_room
from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import inline, kernel
from handful.runtime.compiled.random import uniform
from handful.solvers.optimum.core import Core

# A target's nearest pick, as a seat, and its losses to the nearest two. The extra seat, numbered k,
# is "none in its list".
_NEAREST = np.dtype(
    [("first", "i4"), ("first_loss", "f4"), ("second_loss", "f4"), ("weight", "f4")]
)
_SIDEWAYS_SHARE = 1 / 25  # of the sweeps
_WORK_PER_CALL = 20_000_000  # in pairs; then Python gets a turn, to notice Ctrl-C and the deadline
_LAST_HEAT = 0.1  # as a share of the first
_MOVES = 1e4  # times the least saving that counts: a gain that is more than near-copies' noise


class Seats(NamedTuple):
    """A full set, and what it would cost to lose each pick."""

    picks: Array  # by seat
    seat: Array  # by candidate, or -1
    nearest: Array  # by target
    removal: Array  # by seat: the loss that its going would add
    relief: Array  # by seat: how much of that the candidate at hand would undo
    touched: Array  # the seats with any relief
    counts: Array  # by group
    cheapest: Array  # by group, the seat of least removal; last, of the groups above their floor


@inline
def _account(seats: Seats, target: int, sign: float) -> None:
    near = seats.nearest[target]
    seats.removal[near["first"]] += (
        sign * near["weight"] * (np.float64(near["second_loss"]) - near["first_loss"])
    )


@inline
def _find_nearest(core: Core, seats: Seats, target: int) -> None:
    near, none = seats.nearest[target], len(seats.picks)
    beyond = core.beyond[target]
    near["first"], near["first_loss"] = none, beyond
    near["second_loss"] = beyond
    for i in range(core.target_start[target], core.target_start[target + 1]):
        pair = core.by_target[i]
        seat = seats.seat[pair["other"]]
        if seat >= 0:
            if near["first"] != none:
                near["second_loss"] = pair["loss"]
                break
            near["first"], near["first_loss"] = seat, pair["loss"]


@inline
def _find_cheapest(core: Core, seats: Seats) -> None:
    quotas, cheapest = core.quotas, seats.cheapest
    cheapest[:] = -1
    for seat, pick in enumerate(seats.picks):
        group = quotas.group[pick]
        for pool in (
            group,
            len(cheapest) - 1 if seats.counts[group] > quotas.floors[group] else group,
        ):
            if cheapest[pool] < 0 or seats.removal[seat] < seats.removal[cheapest[pool]]:
                cheapest[pool] = seat


@kernel
def _sit(core: Core, seats: Seats) -> None:
    for seat, pick in enumerate(seats.picks):
        seats.seat[pick] = seat
        seats.counts[core.quotas.group[pick]] += 1
    for target in range(len(core.weight)):
        seats.nearest[target]["weight"] = core.weight[target]
        _find_nearest(core, seats, target)
        _account(seats, target, 1.0)


@inline
def _best_swap(core: Core, seats: Seats, candidate: int) -> tuple[int, float, float]:
    """The seat that the candidate should take, what that saves, and what adding it alone would."""
    gain, touched = 0.0, 0
    for i in range(core.candidate_start[candidate], core.candidate_start[candidate + 1]):
        loss, near = core.by_candidate[i]["loss"], seats.nearest[core.by_candidate[i]["other"]]
        gain += near["weight"] * max(np.float64(near["first_loss"]) - loss, 0.0)
        relief = near["weight"] * max(
            np.float64(near["second_loss"]) - max(loss, near["first_loss"]), 0.0
        )
        seats.touched[touched] = near["first"]
        touched += (seats.relief[near["first"]] == 0) & (relief > 0)
        seats.relief[near["first"]] += relief
    quotas, group = core.quotas, core.quotas.group[candidate]
    seats.touched[touched], seats.touched[touched + 1] = seats.cheapest[group], seats.cheapest[-1]
    best, least = -1, math.inf
    for seat in seats.touched[: touched + 2]:
        if 0 <= seat < len(seats.picks) and seats.removal[seat] - seats.relief[seat] < least:
            leaving = quotas.group[seats.picks[seat]]
            freed = seats.counts[leaving] - quotas.floors[leaving]
            if leaving == group or has_room(
                seats.counts[group], quotas.floors[group], quotas.caps[group], freed
            ):
                best, least = seat, seats.removal[seat] - seats.relief[seat]
    for seat in seats.touched[:touched]:
        seats.relief[seat] = 0.0
    return best, gain - least, gain


@inline
def _swap(core: Core, seats: Seats, seat: int, candidate: int) -> None:
    leaving = seats.picks[seat]
    seats.counts[core.quotas.group[leaving]] -= 1
    seats.counts[core.quotas.group[candidate]] += 1
    seats.picks[seat], seats.seat[leaving], seats.seat[candidate] = candidate, -1, seat
    for row in (leaving, candidate):
        for i in range(core.candidate_start[row], core.candidate_start[row + 1]):
            target = core.by_candidate[i]["other"]
            if core.by_candidate[i]["loss"] <= seats.nearest[target]["second_loss"]:
                _account(seats, target, -1.0)
                _find_nearest(core, seats, target)
                _account(seats, target, 1.0)


@kernel
def _swap_on(
    core: Core, seats: Seats, candidate: int, failures: int, enough: float, turns: int
) -> tuple[int, int, int]:
    """Try candidates for a while. Returns the next, the failures in a row, and the turns left."""
    work = 0
    stale = len(seats.picks)
    while failures < len(seats.seat) and work < _WORK_PER_CALL and turns:
        turns -= 1
        if stale * 256 >= len(seats.picks) and stale:
            _find_cheapest(core, seats)
            stale = 0
        failures += 1
        if seats.seat[candidate] < 0:
            seat, saving, gain = _best_swap(core, seats, candidate)
            pairs = core.candidate_start[candidate + 1] - core.candidate_start[candidate] + 20
            work += pairs
            # A swap that saves nothing must at least move some targets, unlike one between copies.
            if saving > (enough if gain > _MOVES * abs(enough) else abs(enough)):
                _swap(core, seats, seat, candidate)
                failures, stale, work = 0, stale + 1, work + 30 * pairs
        candidate = (candidate + 1) % len(seats.seat)
    return candidate, failures, turns


@kernel
def _anneal_on(core: Core, seats: Seats, heat: float, turn: int, turns: int, seed: Array) -> int:
    """Try so many candidates from this one, by Metropolis's rule, and count the swaps."""
    swaps = 0
    _find_cheapest(core, seats)
    for i in range(turn, turn + turns):
        candidate = i % len(seats.seat)
        if seats.seat[candidate] < 0:
            seat, saving, gain = _best_swap(core, seats, candidate)
            if gain > 0 and (
                saving > 0 or (saving > -20 * heat and saving > heat * math.log(uniform(seed)))
            ):
                _swap(core, seats, seat, candidate)
                swaps += 1
    return swaps


class Optimum(NamedTuple):
    """A full set that no swap improves."""

    picks: Array
    served_by: Array  # each target's pick, or the number of candidates if it has none
    losses: Array
    total: float  # the summed loss


def _seated(core: Core, picks: Array) -> Seats:
    k, candidates, groups = len(picks), core.candidates, len(core.quotas.caps)
    seats = Seats(
        picks.copy(),
        np.full(candidates, -1, np.int32),
        np.empty(len(core.weight), _NEAREST),
        np.zeros(k + 1),
        np.zeros(k + 1),
        np.empty(k + 4, np.int64),
        np.zeros(groups, np.int64),
        np.empty(groups + 1, np.int64),
    )
    _sit(core, seats)
    return seats


def anneal(
    core: Core,
    picks: Array,
    sweeps: int,
    heat: float,
    rng: np.random.Generator,
    in_time: Callable[[], bool],
) -> Optimum:
    """The set that swaps reach if at first they may lose about `heat` times what a pick is worth."""
    seats, seed = _seated(core, picks), rng.integers(1 << 62, size=1, dtype=np.uint64)
    unit, turn = heat * float(np.median(seats.removal[:-1])), 0
    turns = max(
        1, min(core.candidates, _WORK_PER_CALL // 4 * core.candidates // (len(core.by_target) + 1))
    )
    for cooling in np.geomspace(1, _LAST_HEAT, sweeps * core.candidates // turns).tolist():
        if not in_time():
            break
        _anneal_on(core, seats, unit * cooling, turn, turns, seed)
        turn = (turn + turns) % core.candidates
    return improve(core, seats.picks, in_time)


def improve(
    core: Core, picks: Array, in_time: Callable[[], bool], most_sweeps: int = 200
) -> Optimum:
    """The set that swaps reach from a full one. Without a most, rounding could make them circle."""
    k, candidates, seats = len(picks), core.candidates, _seated(core, picks)
    turn, failures, enough = 0, 0, 1e-9 * len(core.weight) / k
    # Swaps that change nothing are made too for a while: with many ties, they lead to ones that help.
    for least, sweeps in ((-enough, int(_SIDEWAYS_SHARE * most_sweeps)), (enough, most_sweeps)):
        turns = sweeps * candidates
        while failures < candidates and turns and in_time():
            turn, failures, turns = _swap_on(core, seats, turn, failures, least, turns)
    losses = seats.nearest["first_loss"].astype(float)
    total = float((core.weight * losses).sum())
    return Optimum(
        seats.picks, np.append(seats.picks, candidates)[seats.nearest["first"]], losses, total
    )
