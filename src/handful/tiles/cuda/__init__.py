"""Tiles on a GPU, from float16 products on its tensor cores.

`rows` rounds the rows and says how far that can move a product. `kernels` has the Triton code, and
`tiles` answers the protocol with it. The device only bounds gains and lists live pairs, so the picks
are the CPU's. This module imports neither torch nor Triton.
"""

import numpy as np

from handful.inputs.arrays import Array
from handful.runtime.resources import Resources
from handful.similarities import formula as formulas
from handful.similarities.dense import Dense
from handful.similarities.space import Space
from handful.tiles.protocol import Tiles
from handful.tiles.rounding import mean_centre, rounds_well, typical_length

TYPICAL_ERROR = 2.0**-12  # of a row in float16, relative to its length
_LEAST_PAIRS = 1 << 26  # fewer take the CPU about as long as opening the device does
_FARTHEST = 1e6  # times the typical length: a farther row's losses may overflow float32


def serves(space: Space) -> bool:
    """Whether the space's losses are made from dot products."""
    return (
        isinstance(space, Dense)
        and space.back_end == "products"
        and space.formula.profile != formulas.ARC
    )


def rounding_error(X: Array) -> Array:
    """About how far float16 moves each row."""
    return TYPICAL_ERROR * np.linalg.norm(X, axis=1)


def suits(space: Space) -> bool:
    """Whether the device is the quicker: the pairs are many, and float16 tells near ones from far."""
    if not (isinstance(space, Dense) and serves(space)) or np.prod(space.shape) < _LEAST_PAIRS:
        return False
    if space.dtype != np.float32:  # else no row is so far
        centre, no_offset = mean_centre(space), np.zeros(space.dimensions)
        sides = ((space.A, space.a_scale), (space.V, space.v_scale))
        squares = max(
            space.squares_from(centre, no_offset, X, scale).max(where=scale > 0, initial=0)
            for X, scale in sides
        )
        if squares**0.5 > _FARTHEST * typical_length(space, centre):
            return False
    return rounds_well(space, rounding_error)


def open_tiles(space: Dense, resources: Resources, spare: int) -> Tiles:
    """The tiles on the run's device, once a sample of their bounds has been checked."""
    from handful.tiles.cuda.tiles import CudaTiles

    tiles = CudaTiles(space, resources, spare)
    tiles.check()
    return tiles
