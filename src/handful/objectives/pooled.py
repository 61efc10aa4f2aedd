"""The greedy for an objective in which every pick lowers a value for every row.

Going over all the rows for each pick is limited by memory's speed. So picks are made in a *pool* of
the leading rows, for as long as its best still beats what the best outside it had. Then all rows
catch up with those picks at once, which BLAS does many times as fast.
"""

from abc import abstractmethod

import numpy as np

from handful.constraints.base import Allowance
from handful.engines.queue import Ranking, ranks
from handful.inputs.arrays import Array
from handful.objectives.base import State

# On sentence embeddings, a larger pool costs more for each pick than its longer life saves.
_POOL_SHARE, POOL_LIMITS = 1 / 48, (128, 1024)


class Pooled(State):
    """`values` are all the rows' as of the last catching up, and `pool_values` are up to date."""

    lazy = False
    most_pending = 1 << 30

    def __init__(self, ranking: Ranking, values: Array) -> None:
        super().__init__(ranking)
        self.values, self.pending = values, list[int]()
        self.pool, self.pool_values, self.outside = np.empty(0, np.int64), values[:0], np.inf

    @abstractmethod
    def lower_pool(self, place: int) -> float:
        """Update `pool_values` for the pick of the pool's row at this place, and return its gain."""

    @abstractmethod
    def lower_all(self, picks: Array) -> None:
        """Update `values` for these picks."""

    def gains_of(self, values: Array) -> Array:
        """The gains of rows that have these values."""
        return values

    def merits_of(self, values: Array) -> Array:
        """What rows with these values are ranked by. It must never rise as picks are added."""
        return self.gains_of(values)

    def open_pool(self, rows: Array, outside: float) -> None:
        """Start a pool, with nothing pending. No other allowed row has a rank above `outside`."""
        self.pool, self.pool_values, self.outside = rows, self.values[rows], outside

    def catch_up(self) -> Array:
        """Every row's present value."""
        if self.pending:
            self.lower_all(np.array(self.pending))
            self.pending = []
            self.restart_search()
        return self.values

    def restart_search(self) -> None:
        self.pool = self.pool[:0]

    def gains(self, rows: Array) -> Array:
        if len(rows) == 1 and len(place := np.flatnonzero(self.pool == rows[0])):
            return self.gains_of(self.pool_values[place])
        return self.gains_of(self.catch_up()[rows])

    def best(self, allowance: Allowance, step: int) -> int:
        if len(self.pool) and len(self.pending) < self.most_pending:
            found = ranks(self.ranking, self.pool, self.merits_of(self.pool_values))
            found[~allowance.allowed[self.pool]] = -np.inf
            if found[place := found.argmax()] > self.outside:
                return int(self.pool[place])
        if not len(rows := np.flatnonzero(allowance.allowed)):
            return -1
        found = ranks(self.ranking, rows, self.merits_of(self.catch_up()[rows]))
        size, best = int(np.clip(len(rows) * _POOL_SHARE, *POOL_LIMITS)), found.argmax()
        outside = np.partition(found, -size)[-size] if size < len(rows) else -np.inf
        found[best] = np.inf
        self.open_pool(rows[found > outside], outside)
        return int(rows[best])

    def add(self, row: int) -> float:
        place = int(self.pool.searchsorted(row))
        if (
            place == len(self.pool)
            or self.pool[place] != row
            or len(self.pending) >= self.most_pending
        ):
            self.catch_up()
            self.open_pool(np.array([row]), np.inf)
            place = 0
        gain = self.lower_pool(place)
        self.pending.append(row)
        return gain

    def add_all(self, rows: Array) -> list[float]:
        gains = []
        for first in range(0, len(rows), POOL_LIMITS[0]):
            self.catch_up()
            self.open_pool(np.sort(some := rows[first : first + POOL_LIMITS[0]]), np.inf)
            gains += super().add_all(some)
        return gains
