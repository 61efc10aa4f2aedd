"""The greedy algorithm."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from handful.constraints.base import Allowance, Constraint
from handful.engines.queue import BY_GAIN, Ranking, best_of
from handful.inputs import checks
from handful.objectives.base import Objective, State
from handful.runtime.resources import Resources
from handful.selection import Selection

SIZE_REACHED = "the size limit was reached"
NONE_ALLOWED = "the constraint allows no more rows"
COVERED = "the coverage was reached"
NO_GAIN = "no row gains anything"

Choice = Callable[[Allowance, int], int]
"""The next pick after so many, or -1 if no row is allowed."""


@dataclass(frozen=True)
class Tactics:
    """When to stop early, and whether to look only at a sample of the rows."""

    coverage: float | None = None
    stop_at_zero: bool = False
    optimizer: str = "lazy"
    epsilon: float = 0.01
    seed: int = 0

    def __post_init__(self) -> None:
        if self.coverage is not None and not 0 < checks.real(self.coverage, "coverage") <= 1:
            raise ValueError(
                f"coverage is {self.coverage}. It must be a share in (0, 1], such as 0.95."
            )
        if self.optimizer not in ("lazy", "stochastic"):
            raise ValueError(
                f'optimizer is {self.optimizer!r}. Give "lazy", which is exact, or "stochastic".'
            )
        if not 0 < checks.real(self.epsilon, "epsilon") < 1:
            raise ValueError(f"epsilon is {self.epsilon}. It must be between 0 and 1.")
        checks.whole(self.seed, "seed")


PLAIN = Tactics()


def greedy(
    f: Objective,
    constraints: Sequence[Constraint],
    resources: Resources,
    tactics: Tactics = PLAIN,
    ranking: Ranking = BY_GAIN,
    opening: Sequence[int] = (),
) -> Selection:
    """While the constraints allow some row, add the best one, after any `opening` rows."""
    allowance = Allowance(f.eligible(), constraints)
    state = f.start(ranking, resources)
    best = (
        state.best
        if tactics.optimizer == "lazy"
        else _best_of_a_sample(state, ranking, allowance, tactics)
    )
    best = _after(opening, best) if opening else best
    picks: list[int] = []
    gains: list[float] = []
    early = None
    for later_round in allowance.rounds():
        if later_round:
            state.restart_search()
        while allowance.left and (row := best(allowance, len(picks))) >= 0:
            if (
                tactics.stop_at_zero
                and not early
                and _nothing_gains(state, row, allowance, tactics)
            ):
                early = NO_GAIN
                allowance.wind_up()
            elif allowance.admits(row):
                picks.append(row)
                gains.append(state.add(row))
                allowance.take(row)
                resources.report("picking", len(picks), len(picks) + allowance.left)
                if tactics.coverage and state.share_covered() >= tactics.coverage - 1e-10:
                    early = COVERED
                if early:
                    allowance.wind_up()
    full = any(constraint.k == len(picks) for constraint in constraints)
    result = state.selection(np.array(picks, np.int64), np.array(gains, float))
    return replace(
        result,
        stop_reason=early or (SIZE_REACHED if full else NONE_ALLOWED),
        exact=tactics.optimizer == "lazy",
    )


def _after(opening: Sequence[int], best: Choice) -> Choice:
    def choose(allowance: Allowance, step: int) -> int:
        if step < len(opening) and allowance.allowed[opening[step]]:
            return opening[step]
        return best(allowance, step) if allowance.allowed.any() else -1

    return choose


def _nothing_gains(state: State, best_row: int, allowance: Allowance, tactics: Tactics) -> bool:
    if state.gains(np.array([best_row]))[0] > 0:
        return False
    return tactics.optimizer == "lazy" or state.gains(np.flatnonzero(allowance.allowed)).max() <= 0


def _best_of_a_sample(
    state: State, ranking: Ranking, allowance: Allowance, tactics: Tactics
) -> Choice:
    """The stochastic greedy's choice: the best of (n / k) ln(1 / ε) rows (Mirzasoleiman et al., 2015)."""
    rng = np.random.default_rng(tactics.seed)
    size = math.ceil(allowance.allowed.sum() / max(allowance.left, 1) * -math.log(tactics.epsilon))

    def best(allowance: Allowance, step: int) -> int:
        rows = np.flatnonzero(allowance.allowed)
        rows = np.sort(rng.choice(rows, min(size, len(rows)), replace=False, shuffle=False))
        return best_of(ranking, rows, state.gains(rows))

    return best
