"""What every back end offers."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from handful.inputs.arrays import Array, Rows, runs
from handful.runtime.compiled.jit import kernel
from handful.runtime.resources import Resources
from handful.similarities.space import PairLists, Space

_CELLS_PER_TASK = 1 << 21  # of exact losses: about a millisecond, which is worth another thread


class Pairs(NamedTuple):
    """Some pairs. Each candidate is given by its position among the ones that were asked about."""

    candidates: Array
    targets: Array
    losses: Array


class Neighbours(NamedTuple):
    """For each target, a heap with the farthest on top. A place that is not filled has row -1."""

    losses: Array
    rows: Array

    @classmethod
    def none_yet(cls, targets: int, few: int) -> "Neighbours":
        """Empty heaps."""
        return cls(np.full((targets, few), np.inf), np.full((targets, few), -1, np.int32))


@dataclass
class Sweep:
    """What to take from one visit to every pair of some candidates."""

    # (levels, targets). At each level, a candidate gains Σ weight · max(0, threshold - loss).
    thresholds: Array
    # Whether nothing is covered at the first level, where the gain is then -Σ weight · loss.
    uncovered: bool = False
    sums_gains: bool = True
    # Is given the pairs under the last level. Calls that overlap in time share no candidate.
    keep: Callable[[Pairs], None] | None = None
    # (candidates, at least the targets): is filled with every loss.
    matrix: Array | None = None
    # Has exact losses appended, the largest of which is the largest of any pair.
    farthest: list[float] | None = None
    announce: bool = False  # whether to report progress


class Tiles(ABC):
    """Lower bounds on the losses of a space, and what can be summed or listed from them."""

    exact = False  # whether the bounds are the losses themselves
    dtype: np.dtype[Any]
    weight: Array
    nbytes = 0  # what it holds, with its threads' buffers

    def __init__(self, space: Space, resources: Resources) -> None:
        self.space, self.resources, self.dtype = space, resources, space.dtype
        self.min_loss: Array | None = None

    def weighted(self, weight: Array, min_loss: Array | None = None) -> Self:
        """The tiles with these weights for the targets, where no loss counts as under its minimum."""
        other = copy.copy(self)
        other.weight, other.min_loss = weight, min_loss
        return other

    @abstractmethod
    def sweep(self, candidates: Array, sweep: Sweep) -> Array:
        """Upper bounds on the candidates' gains, of shape (levels, candidates)."""

    @abstractmethod
    def losses(self, candidates: Rows, targets: Rows) -> Array:
        """Every bound, in a new array whose rows are padded to whole lanes."""

    @abstractmethod
    def sums(
        self, candidates: Array, targets: Array, constant: float, caps: Array | None, axis: int
    ) -> Array:
        """The sums of min(constant - loss, its target's cap) along an axis, to within the tiles' rounding."""

    @abstractmethod
    def nearest(self, candidates: slice, targets: Rows, names: Array, found: Neighbours) -> None:
        """Offer the candidates, under their names, to each target's heap. Losses are right to 2%."""

    def bound_gains(self, candidates: Array, threshold: Array, uncovered: bool = False) -> Array:
        """Upper bounds on the candidates' gains at one set of thresholds."""
        return self.sweep(candidates, Sweep(threshold[None], uncovered))[0]

    def live_pairs(self, candidates: Array, threshold: Array) -> PairLists:
        """For each candidate, at least the targets to which its loss is under the threshold."""
        found: list[Pairs] = []
        listing = Sweep(
            threshold[None], sums_gains=False, keep=lambda new: found.append(_copy(new))
        )
        self.sweep(candidates, listing)
        start = np.zeros(len(candidates) + 1, np.int64)
        for pairs in found:
            start[1:] += np.bincount(pairs.candidates, minlength=len(candidates))
        start = start.cumsum()
        lists = PairLists(start, np.empty(start[-1], np.int32), np.empty(start[-1], self.dtype))
        rows, used = np.arange(len(candidates)), np.zeros(len(candidates), np.int32)
        for pairs in found:
            append_pairs(lists, used, rows, pairs)
        return lists

    def farthest(self, candidates: Array) -> float:
        """The largest exact loss from any of the candidates."""
        records, no_levels = [0.0], np.empty((0, self.space.shape[1]))
        self.sweep(candidates, Sweep(no_levels, sums_gains=False, farthest=records, announce=True))
        return max(records)

    def exact_row(self, candidate: int) -> Array:
        """The exact losses to all targets."""
        targets = np.arange(self.space.shape[1], dtype=np.int32)
        if self.exact:
            row = self.losses(slice(candidate, candidate + 1), slice(0, len(targets)))
            return row[0, : len(targets)].astype(float)
        parts = runs(len(targets), max(1, _CELLS_PER_TASK // self.space.A.shape[1]))
        tasks = [(candidate, targets[part]) for part in parts]
        return np.concatenate(self.resources.run(self.space.losses, tasks))


def _copy(pairs: Pairs) -> Pairs:
    return Pairs(*(array.copy() for array in pairs))


@kernel
def append_pairs(lists: PairLists, used: Array, rows: Array, pairs: Pairs) -> None:
    """Add pairs to the lists of their `rows`. A count that passes its list's room marks an overflow."""
    for i in range(len(pairs.targets)):
        row = rows[pairs.candidates[i]]
        at = lists.start[row] + used[row]
        if at < lists.start[row + 1]:
            lists.targets[at], lists.losses[at] = pairs.targets[i], pairs.losses[i]
        used[row] += 1
