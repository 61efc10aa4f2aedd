"""What every back end offers."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from handful.inputs.arrays import Array, Rows, runs
from handful.runtime.compiled.jit import kernel
from handful.runtime.compiled.lanes import prefetch
from handful.runtime.resources import Resources
from handful.similarities.space import PairLists, Space

_CELLS_PER_TASK = (
    1 << 20
)  # of exact losses: about a quarter of a millisecond, which is worth another thread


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
    # Is given lists of pairs under the last level, for a run of the candidates from some position.
    # The arrays are used again afterwards. Calls that overlap in time share no candidate.
    keep: Callable[[int, PairLists], None] | None = None
    # (candidates, at least the targets): is filled with every loss.
    matrix: Array | None = None
    # Has exact losses appended, the largest of which is the largest of any pair.
    farthest: list[float] | None = None
    announce: bool = False  # whether to report progress


class PairCollector:
    """Holds on to what a sweep lists."""

    def __init__(self) -> None:
        self.found: list[tuple[int, PairLists]] = []

    def keep(self, first: int, new: PairLists) -> None:
        """See `Sweep.keep`."""
        self.found.append((first, PairLists(*(array.copy() for array in new))))

    def joined(self, candidates: int) -> PairLists:
        """One list for each of the candidates."""
        if len(self.found) == 1:
            return self.found[0][1]
        start = np.zeros(candidates + 1, np.int64)
        for first, new in self.found:
            start[first + 1 : first + len(new.start)] += new.start[1:] - new.start[:-1]
        start, dtype = start.cumsum(), self.found[0][1].losses.dtype
        lists = PairLists(start, np.empty(start[-1], np.int32), np.empty(start[-1], dtype))
        rows, used = np.arange(candidates), np.zeros(candidates, np.int32)
        for first, new in self.found:
            append_pairs(lists, used, rows, first, new)
        return lists


class Tiles(ABC):
    """Lower bounds on the losses of a space, and what can be summed or listed from them."""

    exact = False  # whether the bounds are the losses themselves
    dtype: np.dtype[Any]
    is_tight = True  # see `tight`
    screens = False  # whether listing one candidate's live pairs is much quicker than its exact row
    is_remote = False  # whether a call is slow to start and quick for each pair, as on a GPU
    side = 64  # so many candidates fit in a tile
    nbytes = 0  # what it holds, with its threads' buffers

    def __init__(self, space: Space, resources: Resources) -> None:
        self.space, self.resources, self.dtype = space, resources, space.dtype
        self.pair_nanos = space.pair_nanos
        self.weight = np.empty(0, self.dtype)  # see `weighted`
        self.min_loss: Array | None = None

    @property
    def tight(self) -> "Tiles":
        """Tiles whose bounds are the losses to within float32's rounding. They may be slower than these."""
        return self

    @property
    def estimates(self) -> "Tiles":
        """Tiles whose losses are close, but may err either way. They are as quick as these."""
        return self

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
        """Offer the candidates, under their names, to each target's heap. Separations are right to 2%."""

    def each_tile(self, candidates: Array, use: Callable[[slice, Array], None]) -> None:
        """Hand over a few candidates' losses in float64, right to ten digits, by runs of the targets."""
        use(
            slice(0, self.space.shape[1]),
            np.stack([self.exact_row(a) for a in candidates.tolist()]),
        )

    def bound_gains(self, candidates: Array, threshold: Array, uncovered: bool = False) -> Array:
        """Upper bounds on the candidates' gains at one set of thresholds."""
        return self.sweep(candidates, Sweep(threshold[None], uncovered))[0]

    def list_pairs(
        self, candidates: Array, threshold: Array, keep: Callable[[int, PairLists], None]
    ) -> None:
        """Hand the candidates' live pairs to `keep`, as a `Sweep` does."""
        self.sweep(candidates, Sweep(threshold[None], sums_gains=False, keep=keep))

    def live_pairs(self, candidates: Array, threshold: Array) -> PairLists:
        """For each candidate, at least the targets to which its loss is under the threshold."""
        listed = PairCollector()
        self.list_pairs(candidates, threshold, listed.keep)
        return listed.joined(len(candidates))

    def farthest(self, candidates: Array) -> float:
        """The largest exact loss from any of the candidates."""
        records, no_levels = [0.0], np.empty((0, self.space.shape[1]))
        self.sweep(candidates, Sweep(no_levels, sums_gains=False, farthest=records, announce=True))
        return max(records)

    def exact_row(self, candidate: int, targets: Array | None = None) -> Array:
        """The exact losses to these targets, or to all."""
        m, most = self.space.shape[1], max(1, _CELLS_PER_TASK // self.space.A.shape[1])
        if targets is None and self.exact:
            return self.losses(slice(candidate, candidate + 1), slice(0, m))[0, :m].astype(float)
        targets = np.arange(m, dtype=np.int32) if targets is None else targets
        if len(targets) <= most:
            return self.space.losses(candidate, targets)
        tasks = [(candidate, targets[part]) for part in runs(len(targets), most)]
        return np.concatenate(self.resources.run(self.space.losses, tasks))

    def exact_pairs(self, candidate: int, threshold: Array) -> tuple[Array, Array]:
        """At least the targets to which a candidate's loss is under the threshold, and those losses."""
        if not self.screens or threshold[0] == np.inf:
            return np.arange(self.space.shape[1], dtype=np.int32), self.exact_row(candidate)
        targets = self.live_pairs(np.array([candidate]), threshold).targets
        return targets, self.exact_row(candidate, targets)


def append_pairs(lists: PairLists, used: Array, rows: Array, first: int, new: PairLists) -> None:
    """Add pairs to the lists of rows[first:]. A count that passes its list's room marks an overflow."""
    _append(lists, used, rows[first:], new)


@kernel
def _append(lists: PairLists, used: Array, rows: Array, new: PairLists) -> None:
    for i in range(len(new.start) - 1):
        ahead = rows[min(i + 8, len(new.start) - 2)]  # the lists are far apart in memory
        prefetch(lists.targets, lists.start[ahead] + used[ahead])
        prefetch(lists.losses, lists.start[ahead] + used[ahead])
        row, first, count = rows[i], new.start[i], new.start[i + 1] - new.start[i]
        at = lists.start[row] + used[row]
        used[row] += count
        if at + count <= lists.start[row + 1]:
            for j in range(count):
                source, place = np.uint64(first + j), np.uint64(at + j)
                lists.targets[place], lists.losses[place] = new.targets[source], new.losses[source]
