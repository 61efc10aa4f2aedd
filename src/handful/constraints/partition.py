"""The partition matroid: at most kᵢ picks from block Vᵢ, and optionally at least some."""

import copy
from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np

from handful import checks
from handful.aliases import Array
from handful.constraints.base import Constraint, Rule

PerGroup: TypeAlias = int | Mapping[Any, int]
SPLITS = ("proportional", "equal")


class Partition(Constraint):
    """Limits on the number of picks from each group.

    Args:
        groups: A label for each row: text, integers or categoricals.
        caps: The most picks from a group: one integer for all, or a mapping with every label. A cap
            may exceed its group's size. "proportional" and "equal" split `k` exactly, handing on
            what a small group cannot use. None sets no cap.
        floors: The fewest picks from a group: one integer for all, or a mapping with some labels.
        k: The most picks in all: a count, or a share of the rows.
        sample_weight: What each row counts for in a proportional split; 1 by default.
    """

    def __init__(
        self,
        groups: Any,
        caps: PerGroup | str | None = "proportional",
        *,
        floors: PerGroup | None = None,
        k: float | None = None,
        sample_weight: Any = None,
    ) -> None:
        self.labels, self.codes = checks.labels(groups, "groups")
        self.k = None if k is None else checks.size(k, len(self.codes))
        self.floors = self._per_group(0 if floors is None else floors, "floors", default=0)
        self.caps = np.full(len(self.labels), len(self.codes))
        self.shares: Array | None = None
        if isinstance(caps, str):
            if caps not in SPLITS:
                raise ValueError(
                    f"caps is {caps!r}. "
                    'Give "proportional", "equal", an integer or a mapping by label.'
                )
            if k is None:
                raise ValueError(
                    f"caps={caps!r} splits k between the groups. Give k, or give caps as numbers."
                )
            if sample_weight is not None:
                sample_weight = checks.vector(
                    sample_weight, "sample_weight", len(self.codes), non_negative=True
                )
            self.shares = (
                np.ones(len(self.labels))
                if caps == "equal"
                else np.bincount(self.codes, sample_weight)
            )
        elif caps is not None:
            self.caps = self._per_group(caps, "caps", default=None)

    def _per_group(self, numbers: Any, name: str, default: int | None) -> Array:
        if not hasattr(numbers, "items"):
            return np.full(len(self.labels), min(checks.whole(numbers, name), checks.MOST_ROWS))
        by_label: dict[Hashable, Any] = dict(numbers.items())
        if default is None and (
            missing := [label for label in self.labels if label not in by_label]
        ):
            more = f" (and {len(missing) - 1:,} more)" if len(missing) > 1 else ""
            raise ValueError(
                f"{name} has no entry for the group {missing[0]!r}{more}. "
                "Give it one; 0 leaves it out."
            )
        known = set(self.labels)
        if default == 0 and (
            unknown := [label for label in by_label if label not in known and by_label[label]]
        ):
            raise ValueError(
                f"{name} asks for picks from the group {unknown[0]!r}, and no row has that label."
            )
        given = (
            checks.whole(by_label.get(label, default), f"{name}[{label!r}]")
            for label in self.labels
        )
        return np.array([min(number, checks.MOST_ROWS) for number in given], np.int64)

    def members(self) -> list[Array]:
        """The rows of each group."""
        return np.split(
            np.argsort(self.codes, kind="stable"), np.cumsum(np.bincount(self.codes))[:-1]
        )

    def limits(self, eligible: Array) -> Array:
        """The most picks that each group can get from the eligible rows."""
        if len(eligible) != len(self.codes):
            raise ValueError(
                f"groups has {len(self.codes):,} labels, and there are {len(eligible):,} rows. "
                "Give one for each."
            )
        sizes = np.bincount(self.codes[eligible], minlength=len(self.labels))
        for limit, what in ((sizes, "only {} rows to pick from"), (self.caps, "a cap of {}")):
            if len(short := np.flatnonzero(self.floors > limit)):
                group = short[0]
                raise ValueError(
                    f"floors asks for {self.floors[group]} picks from the group "
                    f"{self.labels[group]!r}, which has "
                    f"{what.format(limit[group])}. "
                    "Lower its floor; a mapping gives each group its own."
                )
        most: Array = np.minimum(sizes, self.caps)
        if self.k is None:
            return most
        if (needed := int(self.floors.sum())) > self.k:
            raise ValueError(
                f"The floors of {np.count_nonzero(self.floors):,} groups add up to {needed:,} "
                "picks, "
                f"and k is {self.k:,}. Raise k to at least {needed:,}, or lower the floors."
            )
        if self.k > sizes.sum():
            raise ValueError(
                f"k is {self.k}, and there are only {sizes.sum():,} rows to pick from."
            )
        if self.shares is None:
            return np.minimum(most, self.k - needed + self.floors)
        return _apportion(self.k, self.shares, self.floors, most)

    def start(self, allowed: Array) -> Rule:
        return _Tally(self, allowed)

    def settled(self, eligible: Array) -> "Partition":
        """The same limits as plain caps, which stay as they are if fewer rows are eligible."""
        other = copy.copy(self)
        other.caps, other.shares = self.limits(eligible), None
        return other

    def among(self, rows: Array) -> "Partition":
        other = copy.copy(self)
        other.codes = self.codes[rows]
        return other


def _apportion(k: int, shares: Array, least: Array, most: Array) -> Array:
    """Whole numbers between the bounds that sum to k, as near to proportional as can be.

    Finds the level at which the clipped quotas sum to k, then rounds by largest remainder.
    """
    shares = np.maximum(shares / shares.max(), 1e-15) if shares.any() else np.ones(len(shares))
    low, high = 0.0, float((most / shares).max())
    for _ in range(120):
        level = (low + high) / 2
        low, high = (
            (level, high) if np.clip(level * shares, least, most).sum() < k else (low, level)
        )
    quotas = np.clip(high * shares, least, most).round(9)
    counts: Array = quotas.astype(np.int64)
    counts[np.argsort((counts - quotas).round(9), kind="stable")[: k - counts.sum()]] += 1
    return counts


class _Tally(Rule):
    """A group is open while it is under its cap, and either under its floor or picks are to spare."""

    counts_rows = True

    def __init__(self, partition: Partition, allowed: Array) -> None:
        room = partition.limits(allowed)
        self.codes, self.members = partition.codes, partition.members()
        self.room, self.owed = room.tolist(), partition.floors.tolist()
        self.left = int(room.sum()) if partition.k is None else min(partition.k, int(room.sum()))
        self.spare = self.left - sum(self.owed)
        allowed &= ((room > 0) & ((partition.floors > 0) | (self.spare > 0)))[self.codes]

    def owed_rows(self) -> Array:
        return np.array(self.owed, bool)[self.codes]

    def take(self, row: int, allowed: Array) -> None:
        group = int(self.codes[row])
        self.left -= 1
        self.room[group] -= 1
        if self.owed[group]:
            self.owed[group] -= 1
        else:
            self.spare -= 1
            if not self.spare:
                allowed &= self.owed_rows()
        if not self.room[group] or not (self.owed[group] or self.spare):
            allowed[self.members[group]] = False
