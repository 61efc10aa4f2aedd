"""Rows on the device: centred, scaled into float16's range, rounded, and held or streamed.

With e = ‖x - x̂‖ and L = ‖x‖ + e, twice a product's error is at most 2 (e_a L_v + L_a e_v), which is at
most (ρ L² + e² / ρ) summed over the two rows, for any ρ. So each row's margin is its own.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from handful.inputs.arrays import Array, Rows, count, numbers, runs, subset
from handful.similarities import formula as formulas
from handful.similarities.dense import Dense
from handful.tiles.cuda import TYPICAL_ERROR
from handful.tiles.rounding import mean_centre, typical_length

TINY = 2.0**-60  # in the device's units; products of two such numbers are still normal in float32
_WORST_ERROR = 2.0**-11 + 2.0**-20
_LARGEST_ENTRY = 10  # each row is scaled so that its largest entry is just under 2 to this power
CONVERSION_BYTES = 48  # for each entry, while it is rounded


class Units(NamedTuple):
    """The device measures lengths in a typical row's, so that float32 holds data of any scale."""

    centre: Array
    length: float  # a power of two
    loss: float  # what a loss of 1 on the device is
    noise: float  # a separation under this, on the device, may be none
    rate: float  # the formula's, rounded down
    horizon: float  # as a separation, rounded up

    @classmethod
    def of(cls, space: Dense) -> "Units":
        """The units for a space."""
        formula, centre = space.formula, mean_centre(space)
        length = 2.0 ** round(math.log2(typical_length(space, centre)))
        separation = length ** (2 if space.geometry.of_differences else 4)
        rate = formula.rate * separation
        loss = {
            formulas.ROOT: length,
            formulas.ANGLE: separation / 4,
            formulas.DECAY: 1,
            formulas.STEP: 1,
        }
        noise = TINY + space.scale.angle_noise**2 / separation
        horizon = formula.horizon / rate * (1 + 1e-6)
        rate_bound, horizon = min(rate * (1 - 1e-6), 1e20), min(horizon + TINY * TINY, 1e38)
        return cls(centre, length, loss.get(formula.profile, rate), noise, rate_bound, horizon)


class Block(NamedTuple):
    """Some rows on the device. `halves` and `facts` are padded, and are as the kernels describe."""

    halves: Any
    facts: Any
    original: Any  # the rows as they came, and perhaps others
    scale: Any  # of each of those
    places: Any  # of the block's rows among those


def whole(size: int, unit: int) -> int:
    """The least multiple of the unit that is at least the size."""
    return -(-size // unit) * unit


class DeviceRows:
    """One side of the pairs. Unless `hold` is called, each use copies its rows to the device."""

    def __init__(
        self, space: Dense, side: int, units: Units, place: Any, depth: int, room: int
    ) -> None:
        self.X, self.scale = ((space.A, space.a_scale), (space.V, space.v_scale))[side]
        self.space, self.units, self.place = space, units, place
        self.width = whole(space.dimensions, depth)
        self.at_once = max(1, room // (CONVERSION_BYTES * self.width))
        self.centre = torch.tensor(units.centre, device=place)
        tensor = space.tensors[side]
        lies_here = tensor is not None and tensor.device == place and tensor.is_contiguous()
        self.tensor = tensor.detach() if lies_here else None
        self.row_bytes = (
            2 * self.width + 24 + space.dimensions * space.lossless.itemsize * (not lies_here)
        )
        self.held: Block | None = None

    def hold(self, multiple: int) -> None:
        """Keep all the rows on the device."""
        self.held = self.block(slice(0, len(self.X)), multiple)

    def block(self, rows: Rows, multiple: int) -> Block:
        """These rows, padded to a multiple with copies of some of them."""
        size, length = count(rows), whole(count(rows), multiple)
        if (
            self.held
            and isinstance(rows, slice)
            and size == len(self.X)
            and length <= len(self.held.facts)
        ):
            return self.held._replace(
                halves=self.held.halves[:length], facts=self.held.facts[:length]
            )
        if self.held:
            at = torch.tensor(np.resize(numbers(rows), length), device=self.place).long()
            halves, facts = self.held.halves[at], self.held.facts[at]
            return self.held._replace(halves=halves, facts=facts, places=at[:size])
        block = Block(
            torch.zeros((length, self.width), dtype=torch.float16, device=self.place),
            torch.zeros((length, 2), dtype=torch.float32, device=self.place),
            *self._originals(rows),
        )
        for run in runs(size, self.at_once):
            self._round(block, run)
        block.halves[size:], block.facts[size:] = block.halves[0], block.facts[0]
        return block

    def blocks(self, rows: Rows, most: int, multiple: int) -> Iterator[tuple[slice, Block]]:
        """These rows in blocks of at most so many, each with its positions among them."""
        for run in runs(count(rows), most):
            yield run, self.block(subset(rows, run), multiple)

    def _originals(self, rows: Rows) -> tuple[Any, Any, Any]:
        if self.tensor is not None:
            places = torch.tensor(numbers(rows), device=self.place).long()
            return self.tensor, torch.tensor(self.scale, device=self.place), places
        shape, kind = (count(rows), self.space.dimensions), self.space.lossless
        original = torch.empty(shape, dtype=getattr(torch, kind.name), device=self.place)
        for run in runs(shape[0], min(self.at_once, 1 + (1 << 22) // shape[1])):
            part = np.ascontiguousarray(self.X[subset(rows, run)], kind)
            original[run] = torch.tensor(part, device=self.place)
        places = torch.arange(shape[0], device=self.place)
        return original, torch.tensor(self.scale[rows], device=self.place), places

    def _round(self, block: Block, run: slice) -> None:
        at, units = block.places[run], self.units
        x = (block.original[at].double() * block.scale[at, None] - self.centre) / units.length
        step = torch.exp2(x.abs().amax(1).clamp(min=TINY).log2().ceil() - _LARGEST_ENTRY).float()
        block.halves[run, : x.shape[1]] = halves = (x / step[:, None]).half()
        squares = x.square().sum(1)
        errors = (x - halves.double() * step[:, None]).square().sum(1)
        length = squares.sqrt() + errors.sqrt()
        # On an H100, a tensor core's sum of d products erred by at most 0.2 d 2⁻²³ ‖a‖ ‖v‖.
        summing = (self.space.dimensions + 16) * 2.0**-23
        if self.space.geometry.of_differences:
            margin = (TYPICAL_ERROR + summing) * length.square() + errors / TYPICAL_ERROR
            right_angle = (
                (block.scale[at] == 0).double() * (1 - summing) / units.length**2
            )  # a zero row's
            term = squares + right_angle - margin - units.noise
        else:
            term = length * math.sqrt(2 * _WORST_ERROR + summing) + TINY**0.5
        block.facts[run] = torch.stack([step, term.float()], dim=1)
