"""Which back end serves a space."""

import os
from collections.abc import Callable
from typing import Any

from handful.runtime.resources import Resources
from handful.similarities.dense import Dense
from handful.similarities.space import Space
from handful.tiles import cuda, int8
from handful.tiles.blocks import ONE_TASK, ExactTiles, thread_bytes
from handful.tiles.floats import DifferenceTiles, ProductTiles
from handful.tiles.protocol import Tiles

_CORES = os.cpu_count() or 1  # as many as BLAS may use

BACK_ENDS: dict[str, Callable[[Any, Resources, int], Tiles]] = {
    "exact": ExactTiles,
    "products": ProductTiles,
    "int8": int8.Int8Tiles,
    "cuda": cuda.open_tiles,
    "differences": DifferenceTiles,
}


def least_memory(space: Space) -> int:
    """The bytes that a space and its tiles need on one thread."""
    return space.nbytes + thread_bytes(space)


def _quickest(space: Space, resources: Resources, spare: int) -> str:
    if resources.device and cuda.suits(space):
        return "cuda"
    if isinstance(space, Dense) and space.back_end == "products":
        copy = (
            space.cells * space.lossless.itemsize * (space.vectors is None and not space.is_mapped)
        )
        if (
            (space.vectors or copy)
            and int8.held_bytes(space) + copy <= spare // 4
            and int8.suits(space)
        ):
            return "int8"
    return space.back_end


def open_tiles(space: Space, resources: Resources) -> Tiles:
    """The space's tiles. They take what speeds them up, and leave over a third of the memory."""
    n, m = space.shape
    resources = resources.fitting(space.nbytes, thread_bytes(space))
    if resources.threads < _CORES or n * m > ONE_TASK:
        resources.keep_blas_serial()
    least = space.nbytes + resources.threads * thread_bytes(space)
    spare = resources.memory.left(least + 24 * n * m + (n + m) * space.row_bytes)
    tiles = BACK_ENDS[_quickest(space, resources, spare - least)](space, resources, spare - least)
    tiles.nbytes += space.nbytes
    return tiles
