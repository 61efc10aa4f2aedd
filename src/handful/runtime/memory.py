"""The memory ledger, and what each part of a run reserves from it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from handful.runtime.machine import free_memory

EVERYTHING = 1 << 62
_ALWAYS_FREE = 64 << 20  # a run that wants no more than this does not ask the system


class Footprint(NamedTuple):
    """The bytes that a part holds for each candidate, for each target, and once."""

    candidate: int
    target: int
    fixed: int = 0

    def of(self, candidates: int, targets: int) -> int:
        """The bytes in all."""
        return self.candidate * candidates + self.target * targets + self.fixed


# Each figure adds up the part's arrays and their largest temporaries, rounded up.
# tests/runtime/test_memory.py holds whole runs to them.
TREE_ENGINE = Footprint(112, 182, 1 << 16)
TREE_COORDINATE = Footprint(16, 16)  # for each column
PAIRS_ENGINE = Footprint(140, 200, 1 << 17)
COPIES = Footprint(90, 90)
CHECKPOINT = Footprint(40, 16)
LAZY_SEARCH = Footprint(120, 40, 1 << 19)  # here the targets are the columns
OPTIMUM_SEARCH = Footprint(100, 200)
OPTIONS = Footprint(100, 40)  # scores, costs and groups, and the results of runs that are compared
BLOCK_RESULTS = Footprint(60, 90)
SKETCH = Footprint(240, 240, 8 << 20)
REACH_PAIR_BYTES = 24
THREAD_BYTES, TILE_ROW_BYTES, PICK_BYTES = 1 << 19, 300, 300
LISTED_PAIR_BYTES, CORE_PAIR_BYTES, SKETCH_PAIR_BYTES, SPARSE_ENTRY_BYTES = 48, 26, 28, 12


@dataclass(slots=True)
class Ledger:
    """What is left of the memory limit, which by default is half of what is free.

    A part reserves what it holds and passes the new ledger on, so nothing has to be given back.
    """

    limit: int | None
    reserved: int = 0  # of the whole limit
    parts: int = 1  # this is one of so many equal parts of the rest
    spelling: str = 'memory="{}"'  # how the user sets the limit
    _default: list[int] = field(default_factory=list)  # asked for once, and shared by all parts

    def _limit(self) -> int:
        if self.limit is None and not self._default:
            self._default.append(max(free_memory() // 2, _ALWAYS_FREE))
        return self._default[0] if self.limit is None else self.limit

    def left(self, most_useful: int = EVERYTHING) -> int:
        """The bytes that are left, for a job that could use at most so many."""
        if self.limit is None and self.reserved + most_useful * self.parts <= _ALWAYS_FREE:
            return EVERYTHING
        return (self._limit() - self.reserved) // self.parts

    def spare(self, wanted: int) -> int:
        """As much of `wanted` bytes as is left."""
        return min(wanted, self.left(wanted))

    def require(self, least: int, advice: str = "") -> None:
        """Refuse a run that cannot keep to the limit."""
        if self.spare(least) < least:
            needed = self.reserved + least * self.parts
            raise ValueError(
                f"memory is {self._limit():,} bytes, and this input needs {needed:,}. "
                f"Pass {self.spelling.format(f'{-(-needed // 1_000_000)}MB')} or more.{advice}"
            )

    def reserve(self, size: int) -> "Ledger":
        """The ledger with so many bytes set aside."""
        return Ledger(
            self.limit, self.reserved + size * self.parts, self.parts, self.spelling, self._default
        )

    def split(self, parts: int) -> "Ledger":
        """One of so many equal parts of what is left."""
        return Ledger(self.limit, self.reserved, self.parts * parts, self.spelling, self._default)


def enough_for_any_run(rows: int, columns: int) -> int:
    """A figure to advise when the input is too large to convert, so that its real needs are unknown."""
    return 2000 * rows + 10_000 * columns + (40 << 20)
