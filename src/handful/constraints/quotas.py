"""Floors and caps on the picks from each group: the one statement of them that every solver reads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from handful.constraints.base import Allowance, Constraint, Rule, Size
from handful.inputs.arrays import Array, split_by
from handful.runtime.compiled.jit import kernel


@register_jitable
def has_room(count: Any, floor: Any, cap: Any, spare: int) -> Any:
    """Whether a group may take a pick, while `spare` of the picks to come are owed to no floor."""
    return (count < floor) | ((spare > 0) & (count < cap))


class Quotas(NamedTuple):
    """A full set has `size` rows, and from each group between its floor and its cap."""

    group: Array  # of each row
    floors: Array
    caps: Array
    size: int

    def first_full_set(self, order: Array) -> Array:
        """The full set that comes first in this order of the rows."""
        chosen = np.empty(self.size, np.int64)
        return chosen[: _take_in_order(self, order, np.zeros(len(self.caps), np.int64), chosen)]

    def margins(self, rows: Array, profits: Array) -> Array:
        """By how much each row's profit passes what its group needs for a place in the best set."""
        chosen = self.first_full_set(rows[np.argsort(-profits[rows], kind="stable")])
        counts = np.bincount(self.group[chosen], minlength=len(self.caps))
        needed = np.full(len(self.caps), np.inf)
        np.minimum.at(needed, self.group[chosen], profits[chosen])
        common = needed[counts > self.floors].min(initial=needed.max(where=counts > 0, initial=0))
        needed = np.where(counts < self.caps, np.minimum(needed, common), needed)
        return profits[rows] - needed[self.group[rows]]


@kernel
def _take_in_order(quotas: Quotas, order: Array, counts: Array, chosen: Array) -> int:
    taken, spare = 0, quotas.size
    for floor in quotas.floors:
        spare -= floor
    for row in order:
        if taken == quotas.size:
            break
        group = quotas.group[row]
        if has_room(counts[group], quotas.floors[group], quotas.caps[group], spare):
            spare -= counts[group] >= quotas.floors[group]
            counts[group] += 1
            chosen[taken] = row
            taken += 1
    return taken


class GroupLimits(Constraint):
    """Quotas as a constraint. `required` has the floors that hold even if a run stops early."""

    def __init__(self, quotas: Quotas, required: Array, k: int | None) -> None:
        self.quotas, self.required, self.k = quotas, required, k

    def start(self, allowed: Array) -> Rule:
        return _Counts(self, allowed)

    def among(self, rows: Array) -> "GroupLimits":
        quotas = self.quotas._replace(group=self.quotas.group[rows])
        return GroupLimits(quotas, self.required, self.k)

    def up_to(self, size: int) -> Quotas:
        """The quotas for sets of at most this size. Only a full set has to meet a split's floors."""
        if size >= self.quotas.size:
            return self.quotas
        return self.quotas._replace(floors=self.required, size=size)


class _Counts(Rule):
    def __init__(self, limits: GroupLimits, allowed: Array) -> None:
        self.group, self.floors, self.caps, self.left = limits.quotas
        self.required, self.members = limits.required, split_by(self.group, len(self.caps))
        self.counts, self.spare = np.zeros_like(self.caps), self.left - int(self.floors.sum())
        self._close_full_groups(allowed)

    def _close_full_groups(self, allowed: Array) -> None:
        allowed &= has_room(self.counts, self.floors, self.caps, self.spare)[self.group]

    def owed_rows(self) -> Array:
        return (self.counts < self.required)[self.group]

    def take(self, row: int, allowed: Array) -> None:
        group = self.group.item(row)
        self.counts[group] = count = self.counts.item(group) + 1
        floor, cap = self.floors.item(group), self.caps.item(group)
        self.left -= 1
        self.spare -= count > floor
        if count > floor and not self.spare:
            self._close_full_groups(allowed)
        elif not has_room(count, floor, cap, self.spare):
            allowed[self.members[group]] = False


def split(total: float, shares: Array, least: Array, most: Array) -> Array:
    """Amounts between the bounds that add up to the total, as nearly in these shares as can be."""
    shares = np.maximum(shares / shares.max(), 1e-15) if shares.any() else np.ones(len(shares))
    low, high = 0.0, float((most / shares).max())
    for _ in range(120):  # halvings: enough for 15 orders of magnitude, and then float64's digits
        level = (low + high) / 2
        if np.clip(level * shares, least, most).sum() < total:
            low = level
        else:
            high = level
    return np.clip(high * shares, least, most)


def as_quotas(constraints: Sequence[Constraint], eligible: Array) -> Quotas:
    """The quotas of size limits and at most one partition."""
    size = Allowance(eligible, constraints).left
    others = [limit.settled(eligible) for limit in constraints if not isinstance(limit, Size)]
    if not others:
        one_group = np.zeros(len(eligible), np.int64)
        return Quotas(one_group, np.zeros(1, np.int64), np.array([size]), size)
    if len(others) > 1 or not isinstance(others[0], GroupLimits):
        raise ValueError(
            "refine and certify take a size limit and one Partition, and no other constraint."
        )
    return others[0].up_to(size)
