"""How the memory limit is shared out."""

from typing import NamedTuple

from handful.engines.pairs.sweep import LEAST_SIDE, SIDE
from handful.runtime.resources import Resources
from handful.similarities.space import Space

_MOST_RUNGS = 18


def _tile_bytes(space: Space, side: int) -> int:
    side = min(side, max(space.shape))
    return side**2 * (space.dtype.itemsize + 1 + space.pair_bytes) + 2 * side * (
        space.row_bytes + 300
    )


def _rung_bytes(space: Space) -> int:
    return 40 * space.shape[0] + 16 * space.shape[1]


def least_memory(space: Space, threads: int) -> int:
    """The bytes that a run needs if it keeps no pairs at all."""
    rows = 140 * space.shape[0] + 200 * space.shape[1] + 2 * _rung_bytes(space)
    return rows + space.nbytes + threads * (_tile_bytes(space, LEAST_SIDE) + (1 << 19))


class Shares(NamedTuple):
    """What the limit affords."""

    space: Space  # made quicker, if there is room
    side: int  # of a tile
    rungs: int
    room: int  # the bytes left over


def divide_memory(space: Space, resources: Resources) -> Shares:
    """Of the spare bytes, up to a third speed the space up, a quarter hold tiles, an eighth rungs."""
    threads, (n, m) = resources.threads, space.shape
    least = least_memory(space, threads)
    resources.require(least)
    spare = resources.limit(least + 24 * n * m + (n + m) * space.row_bytes) - least
    quick, side = space.cached(spare // 3), SIDE
    while side > LEAST_SIDE and threads * _tile_bytes(quick, side) > spare // 4:
        side //= 2
    rungs = min(_MOST_RUNGS, 1 + spare // 8 // _rung_bytes(quick))
    taken = (
        quick.nbytes
        - space.nbytes
        + rungs * _rung_bytes(quick)
        + threads * _tile_bytes(quick, side)
    )
    return Shares(quick, side, rungs, max(0, spare - taken))
