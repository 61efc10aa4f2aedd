"""What an objective is to the greedy, and how objectives add up."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from handful.constraints.base import Allowance
from handful.engines.lazy import LazySearch
from handful.engines.queue import Ranking, best_of
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.inputs.labels import check_order, check_rows, index_of
from handful.problem.options import DEFAULT_OPTIONS, Options
from handful.problem.problem import Problem
from handful.runtime.memory import LAZY_SEARCH
from handful.runtime.progress import running
from handful.runtime.resources import Resources
from handful.selection import Selection


class State(ABC):
    """An objective at the picks so far."""

    lazy = True  # whether to search by old gains, which needs them never to rise

    def __init__(self, ranking: Ranking) -> None:
        self.ranking = ranking
        self._search: LazySearch | None = None

    @abstractmethod
    def gains(self, rows: Array) -> Array:
        """What each of these rows would add."""

    @abstractmethod
    def add(self, row: int) -> float:
        """Pick a row, and return its gain."""

    def bounds(self) -> Array | None:
        """An upper bound on every row's gain, if one is quick to find."""
        return None

    def add_all(self, rows: Array) -> list[float]:
        """Pick these rows in order."""
        return [self.add(row) for row in rows.tolist()]

    def best(self, allowance: Allowance, step: int) -> int:
        """The allowed row of highest rank after `step` picks, or -1 if none is allowed."""
        if not self.lazy:
            rows = np.flatnonzero(allowance.allowed)
            return best_of(self.ranking, rows, self.gains(rows))
        self._search = self._search or LazySearch(np.flatnonzero(allowance.allowed), self.ranking)
        if (bounds := self.bounds()) is not None:
            self._search.lower(bounds)
        return self._search.best(self.gains, allowance.allowed, step)

    def add_best(self, allowed: Array, most: int) -> tuple[list[int], list[float]]:
        """Pick the best allowed row and clear it, up to so many times, if that is quicker all at once."""
        return [], []

    def restart_search(self) -> None:
        """Forget which rows were ruled out, since some are allowed again."""
        self._search = None

    def selection(self, indices: Array, gains: Array) -> Selection:
        """The result, given what `add` returned for each pick."""
        return Selection(indices, gains, math.fsum(gains))

    def share_covered(self) -> float:
        """How much of the gap between the first pick and all rows is closed."""
        raise TypeError("coverage only applies to facility location.")


class Objective(ABC):
    """A set function of n rows. Objectives can be added, and multiplied by numbers that are not negative."""

    n: int
    index: Any = None  # the pandas labels of the rows, if it was given any
    submodular = True
    __array_ufunc__ = None  # so that a NumPy number times an objective is an objective

    @abstractmethod
    def start(self, ranking: Ranking, resources: Resources) -> State:
        """The state at no picks."""

    def eligible(self) -> Array:
        """A mask of the rows that may be picked."""
        return np.ones(self.n, bool)

    def least_memory(self) -> int:
        """The bytes that a run needs."""
        return LAZY_SEARCH.of(self.n, 0)

    def prepared(self, picks: int | None, options: Options) -> "Objective":
        """The objective for a run of about so many picks, if that is known, with these options."""
        return self

    def rows(self) -> Problem | None:
        """The rows that it is a function of, with their measure, if it has any."""
        return None

    def check_device(self) -> None:
        """Refuse to run on a GPU, unless it can serve the objective."""
        raise ValueError(
            f"A GPU does not serve {type(self).__name__}. Leave out device to use the CPU."
        )

    def opening(self, allowed: Array, resources: Resources) -> list[int]:
        """The rows that any run must start with."""
        return []

    def upper_limit(self) -> float:
        """A value that no set exceeds."""
        return math.inf

    def from_baseline(self) -> "Objective":
        """This objective without any constant that every first pick gains, to rank by gain per cost."""
        return self

    def evaluate(
        self,
        rows: Any,
        *,
        memory: int | str | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Selection:
        """The full `Selection` for any rows, taken in the order given. The options are `select`'s."""
        check_rows(rows, "rows", self.index)
        indices = checks.row_numbers(rows, "rows", self.n)
        f = self.prepared(len(indices), DEFAULT_OPTIONS)
        with running(memory, threads, progress) as resources:
            resources.memory.require(f.least_memory())
            return f.evaluate_within(indices, resources)._with_index(self.index)

    def evaluate_within(self, indices: Array, resources: Resources) -> Selection:
        """`evaluate`, for checked rows."""
        state = self.start(Ranking(), resources)
        return state.selection(indices, np.array(state.add_all(indices), float))

    def __call__(self, rows: Any) -> float:
        """The value of a set of rows."""
        return self.evaluate(rows).value

    def terms(self) -> list[tuple[float, "Objective"]]:
        """This objective as a weighted sum."""
        return [(1.0, self)]

    def __add__(self, other: "Objective") -> "Objective":
        if not isinstance(other, Objective):
            return NotImplemented
        if other.n != self.n:
            raise ValueError(
                f"Objectives of {self.n:,} and {other.n:,} rows cannot be added. "
                "Build both on the same rows."
            )
        check_order(other.index, "the second term's input", self.index)
        return Sum(self.terms() + other.terms())

    def __radd__(self, other: int) -> "Objective":
        return self if other == 0 else NotImplemented  # the start of sum()

    def __mul__(self, factor: float) -> "Objective":
        checks.positive(factor, "An objective's factor", or_zero=True)
        return Sum([(float(factor) * weight, term) for weight, term in self.terms()])

    __rmul__ = __mul__


def as_objective(f: object) -> Objective:
    """f, if it is an objective."""
    if not isinstance(f, Objective):
        hint = " Wrap a function of a set as SetFunction(function, n)." if callable(f) else ""
        raise TypeError(
            f"f must be an objective, such as FacilityLocation(X), not {type(f).__name__}.{hint}"
        )
    return f


class Modular(Objective):
    """f(A) = Σ_{a∈A} score(a). Added to another objective, it does not slow it.

    Args:
        scores: A number for each row, of either sign.
    """

    def __init__(self, scores: Any) -> None:
        self.scores = checks.vector(scores, "scores")
        self.n, self.index = len(self.scores), index_of(scores)

    def start(self, ranking: Ranking, resources: Resources) -> State:
        return _Scored(_Together([], ranking.plus(1.0, self.scores)), 1.0, self.scores)


class Sum(Objective):
    """f(A) = Σᵢ cᵢ fᵢ(A). The modular terms become the ranking's scores."""

    def __init__(self, terms: list[tuple[float, Objective]]) -> None:
        self._terms, self.n = terms, terms[0][1].n
        self.submodular = all(term.submodular for _, term in terms)
        self.index = next((term.index for _, term in terms if term.index is not None), None)

    def terms(self) -> list[tuple[float, Objective]]:
        return self._terms

    def least_memory(self) -> int:
        needs = [term.least_memory() for _, term in self._apart()[0]]
        return needs[0] if len(needs) == 1 else super().least_memory() + sum(needs)

    def prepared(self, picks: int | None, options: Options) -> Objective:
        return Sum([(factor, term.prepared(picks, options)) for factor, term in self._terms])

    def _apart(self) -> tuple[list[tuple[float, Objective]], Array]:
        """The terms that are not modular, and each row's score from those that are."""
        scores, others = np.zeros(self.n), []
        for factor, term in self._terms:
            if isinstance(term, Modular):
                scores += factor * term.scores
            else:
                others.append((factor, term))
        return others, scores

    def rows(self) -> Problem | None:
        return next(filter(None, (term.rows() for _, term in self._terms)), None)

    def check_device(self) -> None:
        for _, term in self._apart()[0] or self._terms:
            term.check_device()

    def opening(self, allowed: Array, resources: Resources) -> list[int]:
        return [row for _, term in self._terms for row in term.opening(allowed, resources)]

    def upper_limit(self) -> float:
        return sum(factor * term.upper_limit() for factor, term in self._terms if factor)

    def from_baseline(self) -> Objective:
        terms = [(factor, term.from_baseline()) for factor, term in self._terms]
        return self if terms == self._terms else Sum(terms)

    def eligible(self) -> Array:
        return np.logical_and.reduce([term.eligible() for _, term in self._terms])

    def start(self, ranking: Ranking, resources: Resources) -> State:
        others, scores = self._apart()
        if len(others) == 1:
            factor, term = others[0]
            return _Scored(term.start(ranking.plus(factor, scores), resources), factor, scores)
        # Each term gets what it needs, and an equal part of the rest.
        spare, states = resources.memory.reserve(self.least_memory()).split(len(others) or 1), []
        for factor, term in others:
            own = resources.with_memory(spare.reserve(-term.least_memory()))
            own.device = own.device and own.device.shared_by(len(others))
            states.append((factor, term.start(Ranking(), own)))
        together = _Together(states, ranking.plus(1.0, scores))
        together.lazy = self.submodular
        return _Scored(together, 1.0, scores)


class _Together(State):
    """A weighted sum of states."""

    def __init__(self, states: list[tuple[float, State]], ranking: Ranking) -> None:
        super().__init__(ranking)
        self.states = states
        self.parts: list[list[float]] = []

    def gains(self, rows: Array) -> Array:
        return sum(
            (factor * state.gains(rows) for factor, state in self.states), np.zeros(len(rows))
        )

    def add(self, row: int) -> float:
        self.parts.append([state.add(row) for _, state in self.states])
        return sum(
            factor * gain for (factor, _), gain in zip(self.states, self.parts[-1], strict=True)
        )

    def selection(self, indices: Array, gains: Array) -> Selection:
        columns = np.reshape(self.parts, (len(indices), len(self.states))).T
        results = [
            state.selection(indices, column)
            for (_, state), column in zip(self.states, columns, strict=True)
        ]
        factors = [factor for factor, _ in self.states]
        labelled = next(
            (result for result in results if result.labels is not None),
            Selection(indices, gains, 0.0),
        )
        return replace(
            labelled,
            spacing=next(
                (result.spacing for result in results if result.spacing is not None), None
            ),
            gains=sum(
                (c * result.gains for c, result in zip(factors, results, strict=True)),
                np.zeros(len(indices)),
            ),
            value=math.fsum(c * result.value for c, result in zip(factors, results, strict=True)),
        )


class _Scored(State):
    """factor · state + scores, where the state's own ranking already has both."""

    def __init__(self, state: State, factor: float, scores: Array) -> None:
        super().__init__(state.ranking)
        self.state, self.factor, self.scores = state, factor, scores
        self.own_gains: list[float] = []

    def gains(self, rows: Array) -> Array:
        return self.factor * self.state.gains(rows) + self.scores[rows]

    def add(self, row: int) -> float:
        self.own_gains.append(self.state.add(row))
        return self.factor * self.own_gains[-1] + float(self.scores[row])

    def add_all(self, rows: Array) -> list[float]:
        self.own_gains += (gains := self.state.add_all(rows))
        return (self.factor * np.array(gains) + self.scores[rows]).tolist()

    def best(self, allowance: Allowance, step: int) -> int:
        return self.state.best(allowance, step)

    def restart_search(self) -> None:
        self.state.restart_search()

    def selection(self, indices: Array, gains: Array) -> Selection:
        own = self.state.selection(indices, np.array(self.own_gains, float))
        scores = self.scores[indices]
        value = self.factor * own.value + math.fsum(scores)
        return replace(own, gains=self.factor * own.gains + scores, value=value)

    def share_covered(self) -> float:
        return self.state.share_covered()
