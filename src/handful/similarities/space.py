"""What an engine may ask of a similarity."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from handful.inputs.arrays import Array, Rows
from handful.runtime.compiled.lanes import padded


@dataclass(frozen=True)
class Scale:
    """How a similarity's losses read: s = top - loss."""

    top: float | None = 0.0  # None: the largest loss of any pair
    uncovered: float = 0.0  # the loss of a row that has no pick; inf stands for `top`
    is_distance: bool = False
    # Two losses that are closer than relative_noise · |loss| + angle_noise · √|loss| are equal.
    relative_noise: float = 0.0
    angle_noise: float = 0.0


DISTANCE = Scale(top=None, uncovered=np.inf, is_distance=True)


class Space(ABC):
    """The losses between n candidates and the m targets that they may cover."""

    A: Any  # the candidates' rows
    shape: tuple[int, int]
    scale: Scale
    dtype: np.dtype[Any] = np.dtype(np.float64)  # of tiles
    symmetric: bool = False
    exact: bool = True  # if not, a tile only bounds the losses from below
    nbytes: int = 0  # held on top of the caller's own arrays
    row_bytes: int = 0  # borrowed during `fill` for each row that it is asked about
    pair_bytes: int = 0  # and for each pair
    pair_nanos: float = 2.0  # about how long a pair takes in a tile
    wide_tiles: bool = False  # whether a slice of targets borrows nothing
    own_loss: float | None = None  # from any row to itself, if that is known and the least it gets
    far_share: float = 1.0  # in a tile, the farthest pair has at least this share of any entry

    @abstractmethod
    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        """Write the losses into the first columns of `tile`, whose rows are whole lanes long."""

    @abstractmethod
    def part(self, candidates: Array, targets: Array) -> "Space":
        """The same similarity between some of the rows."""

    @abstractmethod
    def against(self, rows: Any) -> "Space":
        """The same similarity, from other candidates to the same targets."""

    def losses_to(self, row: Any) -> Array:
        """The exact losses from every candidate to one more target."""
        raise NotImplementedError

    def part_bytes(self, rows: int) -> int:
        """About how much is copied for the part between that many rows."""
        stored = self.A.nbytes if isinstance(self.A, np.ndarray) else 12 * self.A.nnz
        return stored * rows // self.shape[0] + 64 * rows

    def cached(self, room: int) -> Self:
        """This space, made quicker with up to `room` bytes."""
        return self

    def in_precision(self, dtype: Any) -> Self:
        """The same space with tiles of this float type."""
        other = copy.copy(self)
        other.dtype = np.dtype(dtype)
        return other

    def alike(self, one: int, other: int) -> bool:
        """Whether two candidates are known to have the same losses."""
        if isinstance(self.A, np.ndarray) and one != other:
            return bool(np.array_equal(self.A[one], self.A[other]))
        return one == other

    def farthest_among(self, candidates: Array, targets: Array) -> float:
        """The largest exact loss between these rows."""
        return float(self.tile(candidates, targets).max())

    def summed_losses(self) -> Array | None:
        """Each candidate's summed loss, if a closed form gives that without visiting the pairs."""
        return None

    def tile(self, candidates: Rows, targets: Rows) -> Array:
        """The losses, in a new array."""
        width = count(targets)
        tile = np.empty((count(candidates), padded(width)), self.dtype)
        self.fill(candidates, targets, tile)
        return tile[:, :width]

    def losses(self, candidate: int, targets: Array) -> Array:
        """The exact losses from one candidate."""
        return np.ascontiguousarray(self.tile(slice(candidate, candidate + 1), targets)[0])


def count(rows: Rows) -> int:
    """How many rows these are."""
    return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)


def numbers(rows: Rows) -> Array:
    """The numbers of these rows."""
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def scattered(how_many: int, total: int) -> Array:
    """Row numbers from all over an array, the same every time, and distinct if there are enough."""
    return np.arange(how_many) * 2_654_435_761 % total  # a prime


def shuffled(rows: Array) -> Array:
    """Added in a sorted order, each row might improve every target. In this order, few do."""
    return rows[scattered(len(rows), max(len(rows), 1))]
