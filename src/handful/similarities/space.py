"""What an engine may ask of a similarity."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from handful.inputs.arrays import Array, Rows, count, runs
from handful.runtime.compiled.jit import kernel
from handful.runtime.compiled.lanes import padded


@dataclass(frozen=True)
class Scale:
    """How a similarity's losses read: s = constant - loss."""

    constant: float | None = 0.0  # None: the largest loss of any pair
    uncovered: float = 0.0  # the loss of a row that has no pick; inf stands for the constant
    is_distance: bool = False
    is_binary: bool = False  # whether every loss, and every bound on one, is 0 or 1
    # Two losses that are closer than relative_noise · |loss| + angle_noise · √|loss| are equal.
    relative_noise: float = 0.0
    angle_noise: float = 0.0

    def shares_nothing(self, distances: Array) -> Array:
        """Which distances are the largest that the similarity allows, if it has such a limit."""
        return distances >= (np.inf if self.constant is None else self.constant)


DISTANCE = Scale(constant=None, uncovered=np.inf, is_distance=True)
IN_REACH = Scale(constant=1.0, uncovered=1.0, is_binary=True)


class PairLists(NamedTuple):
    """Candidate i has the pairs from start[i] to start[i + 1]."""

    start: Array
    targets: Array
    losses: Array

    def each(self) -> Iterator[tuple[Array, Array]]:
        """Each candidate's targets and losses."""
        for start, end in pairwise(self.start.tolist()):
            yield self.targets[start:end], self.losses[start:end]


class Space(ABC):
    """The losses between n candidates and the m targets that they may cover."""

    A: Any  # the candidates' rows
    V: Any = None  # and the targets', if it has `of_rows`
    shape: tuple[int, int]
    scale: Scale
    back_end = "exact"  # which tiles serve it; see `tiles.choice`
    dtype: np.dtype[Any] = np.dtype(np.float64)  # the precision that bounds need
    symmetric: bool = False
    nbytes: int = 0  # held on top of the caller's own arrays
    row_bytes: int = 0  # borrowed while a tile is made, for each of its rows and columns
    pair_bytes: int = 0  # and for each of its pairs
    pair_nanos: float = 2.0  # about how long a pair takes in a tile
    own_loss: float | None = None  # from any row to itself, if that is known and the least it gets
    tree_growth: float | None = None  # see `Geometry`
    tensors: tuple[Any, Any] = (None, None)  # the candidates and targets on a GPU, if they came so
    vectors: Any = None  # the `Vectors`, if kernels can compute exact losses by themselves
    is_listed = False  # whether `listed_pairs` has every pair that can gain

    @abstractmethod
    def losses(self, candidate: int, targets: Array) -> Array:
        """The exact losses from one candidate."""

    def tuned(self, weight: Array, extent: tuple[float, float] | None, covers_itself: bool) -> Self:
        """The space in the form that is quickest for these rows and weights, and loses no digits.

        Args:
            weight: What each target counts for.
            extent: The least and largest entries of the rows, if they are known.
            covers_itself: Whether every candidate is a target that it can still improve.
        """
        return self if weights_fit_float32(weight) else self.in_precision(np.float64)

    def in_precision(self, dtype: Any) -> Self:
        """The same space with bounds of this float type."""
        other = copy.copy(self)
        other.dtype = np.dtype(dtype)
        return other

    def tuned_like(self, other: Self) -> Self:
        """The space with losses that read as another's of the same measure do."""
        return self

    def of_rows(self, A: Any, V: Any) -> Self:
        """The same space, tuned alike, of some of its rows."""
        raise TypeError(f"{type(self).__name__} has no rows for its targets.")

    @abstractmethod
    def within(self, reach: float) -> "Space":
        """The space whose loss is 0 where this one's is at most `reach`, and elsewhere 1."""

    def separations(self) -> Self:
        """A space that ranks pairs as this one does, and in which no loss underflows."""
        return self

    def listed_pairs(self) -> PairLists:
        """New arrays of the pairs, for a space that `is_listed`."""
        raise TypeError(f"{type(self).__name__} has no list of its pairs.")

    def alike(self, one: int, other: int) -> bool:
        """Whether two candidates are known to have the same losses."""
        if isinstance(self.A, np.ndarray) and one != other:
            return bool(np.array_equal(self.A[one], self.A[other]))
        return one == other

    def least_losses(self) -> Array | float:
        """For each target, a loss that no candidate gets under. Once it has that, its pairs are dead."""
        return -np.inf

    def summed_losses(self, targets: Array | None = None) -> Array | None:
        """Each candidate's summed loss to these targets or all, if that takes no visit to every pair."""
        return None

    def diagonal(self) -> Array:
        """The loss from each row to itself."""
        if self.own_loss is not None:
            return np.full(self.shape[0], self.own_loss)
        return np.concatenate([self.losses(a, np.array([a])) for a in range(self.shape[0])])


class ExactSpace(Space):
    """A space that can give a whole block of exact losses at once."""

    wide_tiles = True  # whether a slice of targets borrows nothing

    @abstractmethod
    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        """Write the losses into the first columns of `tile`, whose rows are whole lanes long."""

    def block(self, candidates: Rows, targets: Rows) -> Array:
        """The losses, in a new array."""
        tile = np.empty((count(candidates), padded(count(targets))), self.dtype)
        self.fill(candidates, targets, tile)
        return tile[:, : count(targets)]

    def losses(self, candidate: int, targets: Array) -> Array:
        return self.block(slice(candidate, candidate + 1), targets)[0].astype(float)

    def within(self, reach: float) -> Space:
        return _Thresholded(self, reach)

    def diagonal(self) -> Array:
        blocks = runs(self.shape[0], 64)
        return np.concatenate([self.block(rows, rows).diagonal() for rows in blocks])


class _Thresholded(ExactSpace):
    scale = IN_REACH

    def __init__(self, distances: ExactSpace, reach: float) -> None:
        self.distances, self.reach = distances, reach
        for name in ("A", "shape", "symmetric", "own_loss", "wide_tiles", "nbytes"):
            setattr(self, name, getattr(distances, name))
        self.row_bytes, self.pair_bytes = distances.row_bytes, distances.pair_bytes
        self.pair_nanos = distances.pair_nanos

    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        self.distances.fill(candidates, targets, tile)
        _mark_beyond(self.reach, tile)


@kernel
def _mark_beyond(reach: float, tile: Array) -> None:
    for i in range(len(tile)):
        for j in range(tile.shape[1]):
            tile[i, j] = tile[i, j] > reach


def weights_fit_float32(weight: Array) -> bool:
    """Whether products of these weights and ordinary losses stay well inside float32's range."""
    return bool(weight.max() < 1e10 and weight.min(where=weight > 0, initial=1) > 1e-6)
