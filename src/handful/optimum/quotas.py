"""A size limit or a partition matroid, as numbers that kernels can read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from handful.aliases import Array
from handful.compiled.jit import kernel
from handful.constraints.base import Allowance, Constraint, Size
from handful.constraints.partition import Partition


class Quotas(NamedTuple):
    """A full set has `size` rows, and from each group between its floor and its cap."""

    group: Array
    floors: Array
    caps: Array
    size: int

    def best(self, order: Array) -> Array:
        """The full set that comes first in this order of the rows."""
        chosen = np.empty(self.size, np.int64)
        return chosen[: _take_in_order(self, order, np.zeros(len(self.caps), np.int64), chosen)]

    def margins(self, rows: Array, profits: Array) -> Array:
        """By how much each row's profit passes what its group needs for a place in the best set."""
        chosen = self.best(rows[np.argsort(-profits[rows], kind="stable")])
        counts, needed = (
            np.bincount(self.group[chosen], minlength=len(self.caps)),
            np.full(len(self.caps), np.inf),
        )
        np.minimum.at(needed, self.group[chosen], profits[chosen])
        common = needed[counts > self.floors].min(initial=needed.max(where=counts > 0, initial=0))
        needed = np.where(counts < self.caps, np.minimum(needed, common), needed)
        return profits[rows] - needed[self.group[rows]]


def as_quotas(constraints: Sequence[Constraint], eligible: Array) -> Quotas:
    """The quotas of size limits and at most one partition."""
    partitions = [constraint for constraint in constraints if not isinstance(constraint, Size)]
    size = Allowance(eligible, constraints).left
    if not partitions:
        return Quotas(
            np.zeros(len(eligible), np.int64), np.zeros(1, np.int64), np.array([size]), size
        )
    if len(partitions) > 1 or not isinstance(partition := partitions[0], Partition):
        raise ValueError(
            "refine and certify take a size limit and one Partition, and no other constraint."
        )
    return Quotas(partition.codes, partition.floors, partition.limits(eligible), size)


@kernel
def _take_in_order(quotas: Quotas, order: Array, counts: Array, chosen: Array) -> int:
    taken, spare = 0, quotas.size
    for floor in quotas.floors:
        spare -= floor
    for row in order:
        if taken == quotas.size:
            break
        group = quotas.group[row]
        owed = counts[group] < quotas.floors[group]
        if owed or (spare > 0 and counts[group] < quotas.caps[group]):
            spare -= not owed
            counts[group] += 1
            chosen[taken] = row
            taken += 1
    return taken
