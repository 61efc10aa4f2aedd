"""The greedy algorithm."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from handful.constraints.base import Allowance, Constraint, Size
from handful.engines.queue import BY_GAIN, Ranking, best_of
from handful.objectives.base import Objective, State
from handful.problem.options import Options
from handful.runtime.resources import Resources
from handful.selection import Selection

SIZE_REACHED = "the size limit was reached"
NONE_ALLOWED = "the constraint allows no more rows"
COVERED = "the coverage was reached"
NO_GAIN = "no row gains anything"

_AT_ONCE = 4096  # picks; then Python gets a turn, to notice Ctrl-C

Choice = Callable[[Allowance, int], int]
"""The next pick after so many, or -1 if no row is allowed."""


def greedy(
    f: Objective,
    constraints: Sequence[Constraint],
    options: Options,
    resources: Resources,
    ranking: Ranking = BY_GAIN,
    opening: Sequence[int] = (),
) -> Selection:
    """While the constraints allow some row, add the best one, after any `opening` rows."""
    allowance = Allowance(f.eligible(), constraints)
    opening = opening or f.opening(allowance.allowed, resources)
    state = f.start(ranking, resources)
    best = (
        state.best
        if options.optimizer == "lazy"
        else _best_of_a_sample(state, ranking, allowance, options)
    )
    best = _after(opening, best) if opening else best
    picks: list[int] = []
    gains: list[float] = []
    early = None
    only_counts = options.stops_by_count and all(isinstance(limit, Size) for limit in constraints)
    if options.coverage and state.share_covered() >= options.coverage - 1e-10:  # by the given rows
        early = COVERED
        allowance.wind_up()
    for later_round in allowance.rounds():
        if later_round:
            state.restart_search()
        while allowance.left and (row := best(allowance, len(picks))) >= 0:
            if (
                options.stop_at_zero
                and not early
                and _nothing_gains(state, row, allowance, options)
            ):
                early = NO_GAIN
                allowance.wind_up()
            elif allowance.admits(row):
                picks.append(row)
                gains.append(state.add(row))
                allowance.take(row)
                resources.report("picking", len(picks), len(picks) + allowance.left)
                if options.coverage and state.share_covered() >= options.coverage - 1e-10:
                    early = COVERED
                if early:
                    allowance.wind_up()
                elif only_counts and len(picks) == max(len(opening), 1):
                    _add_at_once(state, allowance, picks, gains, resources)
    full = any(constraint.k == len(picks) for constraint in constraints)
    result = state.selection(np.array(picks, np.int64), np.array(gains, float))
    return replace(
        result,
        stop_reason=early or (SIZE_REACHED if full else NONE_ALLOWED),
        exact=options.optimizer == "lazy",
    )


def _add_at_once(
    state: State, allowance: Allowance, picks: list[int], gains: list[float], resources: Resources
) -> None:
    """Let a state that can make the remaining picks by itself do so."""
    while (new := state.add_best(allowance.allowed, min(allowance.left, _AT_ONCE)))[0]:
        picks += new[0]
        gains += new[1]
        allowance.left -= len(new[0])
        resources.report("picking", len(picks), len(picks) + allowance.left)


def _after(opening: Sequence[int], best: Choice) -> Choice:
    def choose(allowance: Allowance, step: int) -> int:
        if step < len(opening) and allowance.allowed[opening[step]]:
            return opening[step]
        return best(allowance, step) if allowance.allowed.any() else -1

    return choose


def _nothing_gains(state: State, best_row: int, allowance: Allowance, options: Options) -> bool:
    if state.gains(np.array([best_row]))[0] > 0:
        return False
    return options.optimizer == "lazy" or state.gains(np.flatnonzero(allowance.allowed)).max() <= 0


def _best_of_a_sample(
    state: State, ranking: Ranking, allowance: Allowance, options: Options
) -> Choice:
    """The stochastic greedy's choice: the best of (n / k) ln(1 / ε) rows (Mirzasoleiman et al., 2015)."""
    rng = np.random.default_rng(options.seed)
    size = math.ceil(allowance.allowed.sum() / max(allowance.left, 1) * -math.log(options.epsilon))

    def best(allowance: Allowance, step: int) -> int:
        rows = np.flatnonzero(allowance.allowed)
        rows = np.sort(rng.choice(rows, min(size, len(rows)), replace=False, shuffle=False))
        return best_of(ranking, rows, state.gains(rows))

    return best
