"""A user's own objective, and a search for evidence that it is not submodular."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Protocol

import numpy as np

from handful.engines.queue import Ranking
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.objectives.base import Objective, State, as_objective
from handful.problem.options import DEFAULT_OPTIONS
from handful.runtime.resources import Resources
from handful.selection import Selection


class Tracker(Protocol):
    """An objective's running state, which starts with no picks."""

    def gains(self, rows: Array) -> Any:
        """What each of these rows, none of them picked, would add."""

    def add(self, row: int) -> object:
        """Note that a row is picked."""


class Incremental(Objective):
    """An objective given by its gains. Its value at no picks is 0.

    Args:
        start: Makes a new state for each run. A state has `gains(rows)`, which takes an array of
            row numbers and returns what each would add, and `add(row)`, which is told each pick.
        n: The number of rows.
        submodular: Whether gains never rise as picks are added. If so, few are asked for again.
    """

    def __init__(self, start: Callable[[], Tracker], n: int, *, submodular: bool = True) -> None:
        if not callable(start):
            raise TypeError(
                f"{type(self).__name__} takes a function or a class first, not {type(start).__name__}."
            )
        self.new_tracker, self.n, self.submodular = start, checks.whole(n, "n", least=1), submodular

    def start(self, ranking: Ranking, resources: Resources) -> State:
        return _Checked(ranking, self.new_tracker(), self.submodular)


class SetFunction(Incremental):
    """An objective given by its values.

    Args:
        function: Takes a list of row numbers, which may be empty, and returns a number.
        n: The number of rows.
        submodular: Whether gains never rise as picks are added. If so, few are asked for again.
    """

    def __init__(
        self, function: Callable[[list[int]], float], n: int, *, submodular: bool = True
    ) -> None:
        super().__init__(
            (lambda: _Differences(function)) if callable(function) else function,
            n,
            submodular=submodular,
        )


class _Differences:
    def __init__(self, function: Callable[[list[int]], float]) -> None:
        self.function, self.picks = function, list[int]()
        self.value = float(function([]))

    def gains(self, rows: Array) -> list[float]:
        return [float(self.function([*self.picks, row])) - self.value for row in rows.tolist()]

    def add(self, row: int) -> None:
        self.picks.append(row)
        self.value = float(self.function(self.picks.copy()))


class _Checked(State):
    def __init__(self, ranking: Ranking, tracker: Tracker, lazy: bool) -> None:
        super().__init__(ranking)
        self.tracker, self.lazy = tracker, lazy

    def gains(self, rows: Array) -> Array:
        gains = np.array(self.tracker.gains(rows.copy()), float)
        if gains.shape != rows.shape:
            raise ValueError(
                f"gains returned shape {gains.shape} for {len(rows)} rows. "
                "It must return one number for each."
            )
        if len(bad := np.flatnonzero(~(np.abs(gains) < 1e300))):
            value = "NaN" if np.isnan(gains[bad[0]]) else gains[bad[0]]
            raise ValueError(
                f"The objective's gain for row {rows[bad[0]]} is {value}. "
                "It must be finite for every set, the empty one too."
            )
        return gains

    def add(self, row: int) -> float:
        gain = float(self.gains(np.array([row]))[0])
        self.tracker.add(row)
        return gain

    def selection(self, indices: Array, gains: Array) -> Selection:
        picks = super().selection(indices, gains)
        return (
            replace(picks, value=self.tracker.value)
            if isinstance(self.tracker, _Differences)
            else picks
        )


@dataclass(frozen=True)
class Counterexample:
    """`row` adds `gain` to `smaller`, and more, `later_gain`, to its superset `larger`."""

    smaller: list[int]
    larger: list[int]
    row: int
    gain: float
    later_gain: float


def _trials(rows: list[int], count: int, seed: int) -> Iterator[tuple[tuple[int, ...], int, int]]:
    """(a set, two rows outside it): all there are if that is no more than `count`, else random ones."""
    n = len(rows)
    if n < 2 or (n < 20 and math.comb(n, 2) * 2 ** (n - 2) <= count):
        for a, b in itertools.combinations(rows, 2):
            rest = [row for row in rows if row not in (a, b)]
            yield from (
                (some, a, b) for size in range(n - 1) for some in itertools.combinations(rest, size)
            )
        return
    rng = np.random.default_rng(seed)
    for _ in range(count):
        scale = min(n - 1, 200) ** rng.random() * rng.choice([0.5, 1])  # small sets most often
        size = int(scale + 0.5) - int(rng.integers(2))
        a, b, *some = (rows[i] for i in rng.choice(n, 2 + min(size, n - 2), replace=False))
        yield tuple(some), a, b


def check_submodular(f: Objective, *, trials: int = 700, seed: int = 0) -> Counterexample | None:
    """A row whose gain rises as the set grows, or None if no trial finds one.

    With few enough rows (seven, by default) every case is tried, so None is a proof. Otherwise it
    is evidence.

    Args:
        f: The objective. Wrap a plain function as `SetFunction(function, n)`.
        trials: How many cases to try.
        seed: Random seed for the cases.
    """
    f = as_objective(f).prepared(3, DEFAULT_OPTIONS)  # one function, whatever the size of the set
    value = cache(lambda rows: f(list(rows)))
    for some, a, b in _trials(
        np.flatnonzero(f.eligible()).tolist(), checks.whole(trials, "trials", 1), seed
    ):
        values = [value(frozenset((*some, *more))) for more in ((), (a,), (b,), (a, b))]
        gain, later = values[1] - values[0], values[3] - values[2]
        if later > gain + 1e-9 * np.abs(values).max():
            return Counterexample(list(some), [*some, b], a, gain, later)
    return None
