"""What every engine is given, and what it offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from handful.constraints.base import Allowance
from handful.engines.queue import BY_GAIN, Ranking
from handful.inputs.arrays import Array
from handful.similarities.space import Space
from handful.tiles.protocol import Tiles


@dataclass(frozen=True)
class EngineInput:
    """Facility location as an engine sees it: in losses, with the rows in memory."""

    space: Space
    candidates: Array  # increasing row numbers
    loss: Array  # of each target, before any pick
    weight: Array
    min_loss: Array  # see `Coverage`
    ranking: Ranking = BY_GAIN
    tiles: Tiles | None = None  # if they are open already


class Chooser(ABC):
    """The state of one run of the greedy."""

    @abstractmethod
    def best(self, allowance: Allowance) -> int:
        """The allowed row of highest rank, or -1. A row once not allowed never is again."""

    @abstractmethod
    def restart_search(self) -> None:
        """Forget every bound, and which rows were not allowed."""

    @abstractmethod
    def reconsider(self) -> None:
        """Note that the ranking now thinks less of the row that `best` has just returned."""

    @abstractmethod
    def loss_of(self, target: int) -> float:
        """One target's present loss."""

    @abstractmethod
    def gains(self, rows: Array) -> Array:
        """The deciding gain of each of these rows."""

    @abstractmethod
    def add(self, row: int) -> float:
        """Pick a row, and return its deciding gain."""

    def add_all(self, rows: Array) -> list[float]:
        """Pick these rows in order."""
        return [self.add(row) for row in rows.tolist()]

    @abstractmethod
    def outcome(self) -> tuple[Array, Array]:
        """Each target's loss, and the position among the picks of the one that gives it."""

    @abstractmethod
    def farthest(self) -> float:
        """The largest loss from any candidate to any target."""


class Engine(Chooser):
    """A chooser that can also look at many candidates without picking any."""

    @abstractmethod
    def bounds(self) -> Array:
        """An upper bound on every candidate's gain, once something is covered."""

    def store_live_pairs(self) -> None:
        """Get ready to be asked for every candidate's live pairs."""

    @abstractmethod
    def live_pairs(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """For each row, the targets that it might improve, and its losses as the tiles have them."""

    def exact_pairs(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """`live_pairs`, with exact losses."""
        return self.live_pairs(rows)
