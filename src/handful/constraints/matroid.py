"""A user's own matroid, given by its test of independence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from handful.constraints.base import Allowance, Constraint, Rule
from handful.inputs.arrays import Array


@dataclass(frozen=True)
class Matroid(Constraint):
    """The picks must pass a test. It is asked only about rows that are about to be picked.

    Args:
        is_independent: Takes a list of row numbers, and returns whether they may be picked
            together. Every subset of a list that passes must pass.
    """

    is_independent: Callable[[list[int]], bool]

    def __post_init__(self) -> None:
        if not callable(self.is_independent):
            raise TypeError(
                f"is_independent must be a function of a list of rows, not {self.is_independent!r}."
            )

    def __deepcopy__(self, memo: Any) -> "Matroid":
        return self  # whatever the user's function holds stays uncopied

    def expected_picks(self, allowance: Allowance) -> None:
        return None

    def start(self, allowed: Array) -> Rule:
        return _Tested(self, len(allowed))


class _Tested(Rule):
    def __init__(self, matroid: Matroid, left: int) -> None:
        self.matroid, self.left, self.picks = matroid, left, list[int]()

    def admits(self, row: int) -> bool:
        return bool(self.matroid.is_independent([*self.picks, row]))

    def take(self, row: int, allowed: Array) -> None:
        self.picks.append(row)
        self.left -= 1
