"""Σ_{a∈A} cost(a) ≤ budget."""

from typing import Any

import numpy as np

from handful.constraints.base import Allowance, Constraint, Rule
from handful.constraints.quotas import split
from handful.inputs import checks
from handful.inputs.arrays import Array, split_by
from handful.inputs.labels import index_of

_ROUNDING = 1 + 1e-12  # so that 0.1 + 0.2 is within 0.3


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
        self.index = index_of(costs)

    def start(self, allowed: Array) -> Rule:
        if len(self.costs) != len(allowed):
            raise ValueError(
                f"costs has {len(self.costs):,} numbers, and there are {len(allowed):,} rows. "
                "Give one for each."
            )
        return _Purse(np.argsort(self.costs, kind="stable"), self.costs, self.budget, allowed)

    def expected_picks(self, allowance: Allowance) -> int:
        costs = self.costs[allowance.allowed]
        at_mean_cost = max(1, round(self.budget / costs.mean())) if costs.any() else len(costs)
        return min(allowance.left, at_mean_cost)

    def among(self, rows: Array) -> "Knapsack":
        return Knapsack(self.costs[rows], self.budget)

    def part(self, rows: Array, share: float) -> "Knapsack":
        """A share of the budget, to be spent on these rows alone."""
        return Knapsack(self.costs[rows], self.budget * share)

    def shares(self) -> Array:
        """Each row's cost as a share of the budget, and never quite zero."""
        return np.maximum(self.costs / (self.budget or 1), 1e-15)


class _Purse(Rule):
    """Money for some rows, which are listed from the cheapest."""

    def __init__(self, rows: Array, costs: Array, money: float, allowed: Array) -> None:
        self.rows, self.costs, self.sorted, self.money = rows, costs, costs[rows], money * _ROUNDING
        self.left = int(np.searchsorted(np.cumsum(self.sorted), self.money, "right"))
        self.affordable = len(rows)
        self._rule_out(allowed)

    def _rule_out(self, allowed: Array) -> None:
        affordable = int(self.sorted.searchsorted(max(self.money, 0), "right"))
        allowed[self.rows[affordable : self.affordable]] = False
        self.affordable = affordable

    def take(self, row: int, allowed: Array) -> None:
        self.money -= self.costs[row]
        self.left -= 1
        self._rule_out(allowed)


class SplitBudget(Knapsack):
    """A budget that groups share. Each spends its own part, and hands on what it cannot spend."""

    def __init__(self, costs: Any, budget: float, group: Array, group_shares: Array) -> None:
        super().__init__(costs, budget)
        self.group, self.group_shares = group, group_shares

    def start(self, allowed: Array) -> Rule:
        return _Purses(self, super().start(allowed), allowed)

    def among(self, rows: Array) -> "SplitBudget":
        return SplitBudget(self.costs[rows], self.budget, self.group[rows], self.group_shares)

    def part(self, rows: Array, share: float) -> "SplitBudget":
        sizes, here = (
            np.bincount(group, minlength=len(self.group_shares))
            for group in (self.group, self.group[rows])
        )
        shares = self.group_shares * here / np.maximum(sizes, 1)
        return SplitBudget(self.costs[rows], self.budget * share, self.group[rows], shares)


class _Purses(Rule):
    """Each round splits what is left between the groups that can still buy a row with it.

    If no group's part is enough for a row, each may overdraw by one row, and gain decides which do.
    """

    def __init__(self, budget: SplitBudget, whole: Rule, allowed: Array) -> None:
        self.budget, self.whole, self.left = budget, whole, whole.left
        self.unsold = allowed.copy()  # the rows that the money left in all could buy
        self.spent = np.zeros(len(budget.group_shares))
        by_cost = np.argsort(budget.costs, kind="stable")
        self.members = [by_cost[own] for own in split_by(budget.group[by_cost], len(self.spent))]
        self.purses: dict[int, _Purse] = {}

    def next_round(self, allowed: Array) -> bool:
        group, costs, spent = self.budget.group, self.budget.costs, self.spent
        most = spent + np.bincount(group[self.unsold], costs[self.unsold], len(spent))
        parts = split(self.budget.budget, self.budget.group_shares, spent, most) - spent
        allowed[:] = self.unsold
        self.purses = {
            g: _Purse(self.members[g], costs, parts[g], allowed)
            for g in np.unique(group[self.unsold]).tolist()
        }
        if not allowed.any():
            allowed[:] = self.unsold & (parts > 0)[group]
            self.purses = {}
        return bool(allowed.any())

    def take(self, row: int, allowed: Array) -> None:
        group = self.budget.group.item(row)
        self.spent[group] += self.budget.costs[row]
        self.left -= 1
        self.unsold[row] = False
        self.whole.take(row, self.unsold)
        if group in self.purses:
            self.purses[group].take(row, allowed)
        else:
            allowed[self.members[group]] = False
            allowed &= self.unsold
