"""What a constraint is to the greedy: something that rules rows out, and never back in."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from handful.inputs.arrays import Array


class Rule(ABC):
    """A constraint's state in one run."""

    left: int  # it admits at most this many more picks

    @abstractmethod
    def take(self, row: int, allowed: Array) -> None:
        """Count a pick, and clear the rows that it rules out."""

    def admits(self, row: int) -> bool:
        """A last word on a row that is still allowed, for a rule that cannot afford to check all."""
        return True

    def owed_rows(self) -> Array | None:
        """A mask of the rows that would count toward a minimum that is not met yet."""
        return None

    def next_round(self, allowed: Array) -> bool:
        """Allow rows that were only waiting their turn, and say whether there were any."""
        return False


class Constraint(ABC):
    """A limit on the set of picks."""

    k: int | None = None  # the most picks, if it states that
    index: Any = None  # the pandas labels of the rows, if it was given any

    @abstractmethod
    def start(self, allowed: Array) -> Rule:
        """Begin a run, clearing the rows that are ruled out from the start."""

    def expected_picks(self, allowance: "Allowance") -> int | None:
        """About how many rows it admits from the start of this run, or None if only the run can tell."""
        return allowance.left

    def settled(self, eligible: Array) -> "Constraint":
        """The same limit with any shares worked out, so that they stay put when rows are left out."""
        return self

    def among(self, rows: Array) -> "Constraint":
        """A settled limit on only these rows, numbered afresh."""
        return self


class Size(Constraint):
    """At most k picks."""

    k: int

    def __init__(self, k: int) -> None:
        self.k = k

    def start(self, allowed: Array) -> Rule:
        return _Countdown(self.k)


class _Countdown(Rule):
    def __init__(self, left: int) -> None:
        self.left = left

    def take(self, row: int, allowed: Array) -> None:
        self.left -= 1


class Allowance:
    """What all the constraints together still allow."""

    def __init__(self, eligible: Array, constraints: Sequence[Constraint]) -> None:
        self.allowed = eligible.copy()
        self.rules = [constraint.start(self.allowed) for constraint in constraints]
        self.left = min([int(np.count_nonzero(self.allowed)), *(rule.left for rule in self.rules)])

    def rounds(self) -> Iterator[int]:
        """Numbers the rounds of a run. Rows come back only between rounds, and most runs have one."""
        self._next_round()
        yield (number := 0)
        while self.left and self._next_round():
            yield (number := number + 1)

    def _next_round(self) -> bool:
        return any(rule.next_round(self.allowed) for rule in self.rules)

    def take(self, row: int) -> None:
        """Count a pick."""
        self.allowed[row] = False
        self.left -= 1
        for rule in self.rules:
            rule.take(row, self.allowed)
            self.left = min(self.left, rule.left)

    def admits(self, row: int) -> bool:
        """Whether the row may be picked after all. If not, it is no longer allowed."""
        for rule in self.rules:
            if not rule.admits(row):
                self.allowed[row] = False
                return False
        return True

    def wind_up(self) -> None:
        """Allow only what a minimum still calls for."""
        owed = [mask for rule in self.rules if (mask := rule.owed_rows()) is not None]
        self.allowed &= np.any(owed, axis=0)
        self.left = min(self.left, int(np.count_nonzero(self.allowed)))

    def copy(self) -> "Allowance":
        """An allowance that can move on without this one."""
        return copy.deepcopy(self)


def expected_picks(eligible: Array, constraints: Sequence[Constraint]) -> int | None:
    """About how many rows all the constraints admit, or None if only a run can tell."""
    allowance = Allowance(eligible, constraints)
    counts = [constraint.expected_picks(allowance) for constraint in constraints]
    known = [count for count in counts if count is not None]
    return min(known, default=None if constraints else allowance.left)
