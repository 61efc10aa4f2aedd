"""Storing pairs without guessing, for tiles that are so quick that the search can run on them alone."""

import numpy as np

from handful.engines.pairs.store import ABSENT, Store
from handful.inputs.arrays import Array, runs
from handful.runtime.memory import LISTED_PAIR_BYTES
from handful.tiles.protocol import Tiles

FEW_LIVE = 200  # for each candidate. On an H100, storing at 600 made a run no quicker.
_PROBES, _STRIP = 256, 8192


def mean_live(tiles: Tiles, rows: Array, threshold: Array) -> float:
    """About how many live pairs each of these candidates has."""
    counted: list[int] = []
    probes = rows[:: max(1, len(rows) // _PROBES)]
    tiles.list_pairs(probes, threshold, lambda _, pairs: counted.append(len(pairs.targets)))
    return sum(counted) / len(probes)


def harvest(tiles: Tiles, rows: Array, threshold: Array, live: float, room: int) -> Store:
    """A store of these increasing rows' live pairs, about `live` for each, or of as many rows' as fit."""
    size = min(
        int(1.5 * live * len(rows)) + 16 * len(rows), room // 2 // (4 + tiles.dtype.itemsize)
    )
    targets, losses = np.empty(size, np.int32), np.empty(size, tiles.dtype)
    used, filled = np.full(tiles.space.shape[0], ABSENT, np.int32), 0
    for run in runs(len(rows), max(1, min(_STRIP, int(room / 4 / LISTED_PAIR_BYTES / (live + 1))))):
        lists = tiles.live_pairs(rows[run], threshold)
        if (end := filled + len(lists.targets)) > size:
            break
        targets[filled:end], losses[filled:end] = lists.targets, lists.losses
        used[rows[run]], filled = np.diff(lists.start), end
        tiles.resources.report("storing pairs", run.stop, len(rows))
    return Store(np.append(0, np.cumsum(used.clip(0), dtype=np.int64)), used, targets, losses)
