"""Σ_{a∈A} cost(a) ≤ budget."""

from typing import Any

import numpy as np

from handful import checks
from handful.aliases import Array
from handful.constraints.base import Constraint, Rule


class Knapsack(Constraint):
    """The picks' costs add up to at most a budget.

    The greedy runs twice, by gain per cost and by gain, and the better result is returned. Either
    alone can be arbitrarily bad; the better has (1 - 1/e) / 2 of the optimum (Leskovec et al., 2007).

    Args:
        costs: What each row costs, in tokens, money or anything else that is not negative.
        budget: The most that the picks may cost together.
    """

    def __init__(self, costs: Any, budget: float) -> None:
        self.costs = checks.vector(costs, "costs", non_negative=True)
        self.budget = checks.positive(budget, "budget", or_zero=True)
        self.order = np.argsort(self.costs, kind="stable")

    def start(self, allowed: Array) -> Rule:
        if len(self.costs) != len(allowed):
            raise ValueError(
                f"costs has {len(self.costs):,} numbers, and there are {len(allowed):,} rows. "
                "Give one for each."
            )
        return _Purse(self, allowed)

    def among(self, rows: Array) -> "Knapsack":
        return Knapsack(self.costs[rows], self.budget)

    def shares(self) -> Array:
        """Each row's cost as a share of the budget, and never quite zero."""
        return np.maximum(self.costs / (self.budget or 1), 1e-15)


class _Purse(Rule):
    def __init__(self, knapsack: Knapsack, allowed: Array) -> None:
        self.costs = knapsack.costs
        self.order = knapsack.order
        self.sorted = knapsack.costs[knapsack.order]
        self.money = knapsack.budget * (1 + 1e-12)  # so that 0.1 + 0.2 is within 0.3
        self.left = int(np.searchsorted(np.cumsum(self.sorted), self.money, "right"))
        self.affordable = len(allowed)
        self._rule_out(allowed)

    def _rule_out(self, allowed: Array) -> None:
        affordable = int(self.sorted.searchsorted(self.money, "right"))
        allowed[self.order[affordable : self.affordable]] = False
        self.affordable = affordable

    def take(self, row: int, allowed: Array) -> None:
        self.money -= self.costs[row]
        self.left -= 1
        self._rule_out(allowed)
