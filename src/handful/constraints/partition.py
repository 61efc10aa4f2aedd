"""The partition matroid: at most kᵢ picks from block Vᵢ, and optionally at least some."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from handful.constraints.base import Constraint, Rule
from handful.constraints.quotas import GroupLimits, Quotas, split
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.inputs.labels import check_order, group_codes, index_of, plain_label

PerGroup: TypeAlias = float | Mapping[Any, float]
SPLITS = ("proportional", "equal")


class Partition(Constraint):
    """Limits on the number of picks from each group.

    Args:
        groups: A label for each row: text, integers or categoricals.
        caps: The most picks from a group: one integer for all, or a mapping with every label. A cap
            may exceed its group's size. "proportional" and "equal" split `k`: each group gets its
            share rounded down or up, as gain decides, and hands on what it cannot use. None sets
            no cap. A float is a share of `k`, rounded down but not to 0.
        floors: The fewest picks from a group: one integer for all, or a mapping with some labels.
            A float is a share of `k`, rounded up.
        k: The most picks in all: a count, or a share of the rows.
        sample_weight: What each row counts for in a proportional split; 1 by default.
        at_most: Whether `k` and the floors shrink to the rows that there are, in place of an error.
    """

    def __init__(
        self,
        groups: Any,
        caps: PerGroup | str | None = "proportional",
        *,
        floors: PerGroup | None = None,
        k: float | None = None,
        sample_weight: Any = None,
        at_most: bool = False,
    ) -> None:
        self.labels, self.codes = group_codes(groups, "groups")
        self.index, self.at_most = index_of(groups), at_most
        self.k = None if k is None else checks.size(k, len(self.codes), at_most)
        self.floors = self._per_group(0 if floors is None else floors, "floors", default=0)
        self.caps = np.full(len(self.labels), len(self.codes))
        self.shares: Array | None = None
        if isinstance(caps, str):
            self.shares = self.shares_of(caps, sample_weight)
            if k is None:
                raise ValueError(
                    f"caps={caps!r} splits k between the groups. Give k, or give caps as numbers."
                )
        elif caps is not None:
            self.caps = self._per_group(caps, "caps", default=None)

    def shares_of(self, caps: str, sample_weight: Any) -> Array:
        """Each group's share of what is split."""
        if caps not in SPLITS:
            raise ValueError(
                f'caps is {caps!r}. Give "proportional", "equal", an integer or a mapping by label.'
            )
        if sample_weight is not None:
            check_order(index_of(sample_weight), "sample_weight", self.index, "groups.index")
            sample_weight = checks.vector(
                sample_weight, "sample_weight", len(self.codes), non_negative=True
            )
        if caps == "equal":
            return np.ones(len(self.labels))
        return np.bincount(self.codes, sample_weight)

    def _per_group(self, numbers: Any, name: str, default: int | None) -> Array:
        if not hasattr(numbers, "items"):
            return np.full(len(self.labels), self._count(numbers, name))
        by_label = {plain_label(label): plain_label(number) for label, number in numbers.items()}
        if default is None and (
            missing := [label for label in self.labels if label not in by_label]
        ):
            more = f" (and {len(missing) - 1:,} more)" if len(missing) > 1 else ""
            raise ValueError(
                f"{name} has no entry for the group {missing[0]!r}{more}. "
                "Give it one; 0 leaves it out."
            )
        known = set(self.labels)
        if (
            default == 0
            and not self.at_most
            and (unknown := [label for label in by_label if label not in known and by_label[label]])
        ):
            raise ValueError(
                f"{name} asks for picks from the group {unknown[0]!r}, and no row has that label."
            )
        counts = [
            self._count(by_label.get(label, default), f"{name}[{label!r}]") for label in self.labels
        ]
        return np.array(counts, np.int64)

    def _count(self, number: Any, name: str) -> int:
        """A number of picks, from a whole number or a share of k."""
        if not isinstance(number, float | np.floating) or not 0 <= number <= 1:
            return min(checks.whole(number, name), checks.MOST_ROWS)
        if self.k is None:
            raise ValueError(
                f"{name} is {number}, which is a share of k. Give k, or a whole number."
            )
        picks = round(float(number) * self.k, 6)
        return (
            math.ceil(picks)
            if name.startswith("floors")
            else max(math.floor(picks), int(number > 0))
        )

    def settled(self, eligible: Array, at_least_one: bool = False) -> GroupLimits:
        """The limits in numbers. `at_least_one` gives a floor of 1 to each group that has a row."""
        if len(eligible) != len(self.codes):
            raise ValueError(
                f"groups has {len(self.codes):,} labels, and there are {len(eligible):,} rows. "
                "Give one for each."
            )
        sizes = np.bincount(self.codes[eligible], minlength=len(self.labels))
        asked = np.minimum(self.floors, sizes) if self.at_most else self.floors
        for limit, what in ((sizes, "only {} rows to pick from"), (self.caps, "a cap of {}")):
            if len(short := np.flatnonzero(asked > limit)):
                group = short[0]
                raise ValueError(
                    f"floors asks for {self.floors[group]} picks from the group "
                    f"{self.labels[group]!r}, which has "
                    f"{what.format(limit[group])}. "
                    "Lower its floor; a mapping gives each group its own."
                    + f" {checks.AT_MOST}"
                    * (limit is sizes)
                )
        required = np.maximum(asked, at_least_one & (sizes > 0))
        floors, caps = required, np.minimum(sizes, self.caps)
        if self.k is None:
            return GroupLimits(Quotas(self.codes, floors, caps, int(caps.sum())), required, None)
        if (needed := int(floors.sum())) > self.k:
            raise ValueError(
                f"The floors of {np.count_nonzero(floors):,} groups add up to {needed:,} "
                "picks, "
                f"and k is {self.k:,}. Raise k to at least {needed:,}, or lower the floors."
            )
        if self.k > sizes.sum() and not self.at_most:
            raise ValueError(
                f"k is {self.k}, and there are only {sizes.sum():,} rows to pick from. {checks.AT_MOST}"
            )
        if self.shares is None:
            caps = np.minimum(caps, self.k - needed + floors)
        else:
            shares = split(self.k, self.shares, floors, caps).round(9)
            floors, caps = np.floor(shares).astype(np.int64), np.ceil(shares).astype(np.int64)
        size = min(self.k, int(caps.sum()))
        return GroupLimits(Quotas(self.codes, floors, caps, size), required, self.k)

    def start(self, allowed: Array) -> Rule:
        return self.settled(allowed).start(allowed)
