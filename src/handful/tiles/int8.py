"""Tiles from 8-bit products, which take a quarter of float32's time and give looser bounds.

Each centred row x is scaled and rounded to x̂, whose entries are whole multiples of a step, from -127
to 127 of them. With e = ‖x - x̂‖, Cauchy and Schwarz give |⟨a, v⟩ - ⟨â, v̂⟩| ≤ e_a ‖v‖ + ‖â‖ e_v, and
the integer product is exact. On sentence embeddings that raises gains by about 30%, so these tiles
screen all pairs, and the float32 ones in `tight` go over the few candidates that survive.
"""

import copy
import math
from typing import NamedTuple, Self

import numpy as np

from handful.inputs.arrays import Array, Rows, count, numbers, runs
from handful.runtime.compiled.bytes import (
    INSTRUCTION,
    IS_QUICK,
    PANEL,
    ROWS,
    multiply_panel,
    store_bytes,
)
from handful.runtime.compiled.jit import inline, kernel
from handful.runtime.compiled.lanes import (
    WIDTH,
    aligned,
    fma,
    largest,
    load,
    padded,
    prefetch,
    rint,
    store,
    total,
    widen,
)
from handful.runtime.resources import Resources
from handful.similarities import formula as formulas
from handful.similarities.dense import Dense
from handful.similarities.formula import Formula, loss, losses_at
from handful.tiles.blocks import BLUR, BlockTiles
from handful.tiles.floats import ProductTiles, farthest_in_float64
from handful.tiles.protocol import Neighbours, Tiles
from handful.tiles.reductions import Request, Summary, new_summary, summarise
from handful.tiles.rounding import is_featureless, mean_centre, rounds_well

# What a row has beside its bytes. `TERM` is its part of the separation, less float32's rounding.
STEP, TERM, ERROR, LENGTH, BYTE_SUM = range(5)

_BAND = 48  # rows that are multiplied and then reduced together: a multiple of ROWS and of WIDTH
_OFFSET = INSTRUCTION.offset
_ROUNDING = 32 * 2.0**-23  # for the dozen float32 operations from a product to a separation
# Where they overtook float32 on embeddings cut to fewer rows and columns, with benchmarks/scale.py.
_LEAST_PAIRS, _LEAST_COLUMNS, _MOST_COLUMNS = 1 << 23, 96, 1 << 16  # past the most, sums overflow
# Rounding errors point every way, so a product is off by about 0.7 / √d of its bound. Neighbours need
# no proof, and get four times that.
_LIKELY_MARGIN = 2.8


class Side(NamedTuple):
    """Rounded rows: as 32-bit words for candidates, and as panels for targets."""

    words: Array
    facts: Array  # (5, rows)


@kernel
def _round_rows(
    X: Array, scale: Array, centre: Array, row: Array, octets: Array, facts: Array, first: int
) -> None:
    """Write each row's bytes, and its facts from this position on. `row` is zeros, in whole lanes."""
    for i in range(len(X)):
        for j in range(X.shape[1]):
            row[j] = X[i, j] * scale[i] - centre[j]
        most = squares = errors = sums = widen(0.0)
        for j in range(0, len(row), WIDTH):
            most = max(most, abs(load(row, j)))
        step = max(largest(most) / 127, 1e-30)
        for j in range(0, len(row), WIDTH):
            x = load(row, j)
            steps = rint(x * (1 / step))
            store_bytes(octets, (i, j), steps)
            sums += steps
            error = fma(steps, -step, x)
            squares, errors = fma(x, x, squares), fma(error, error, errors)
        square, at = total(squares), first + i
        facts[STEP, at], facts[ERROR, at] = (
            step,
            math.sqrt(total(errors)) + _ROUNDING * math.sqrt(square),
        )
        facts[BYTE_SUM, at] = total(sums)  # under 2²⁴, so float32 holds it
        facts[TERM, at] = (square + (scale[i] == 0)) * (1 - _ROUNDING) - 1e-37
        facts[LENGTH, at] = math.sqrt(square) + facts[ERROR, at]  # at least ‖x‖, and ‖x̂‖


@kernel
def _pack(side: Side, rows: Array, panels: Array) -> None:
    """Turn these rows on their side. Places past the last repeat it."""
    for at in range(len(panels) * PANEL):
        row, own, lane = rows[min(at, len(rows) - 1)], panels[at // PANEL], at % PANEL
        words, ahead = side.words[row], rows[min(at + 4, len(rows) - 1)] * side.words.shape[1]
        for j in range(0, len(words), 16):
            prefetch(side.words, ahead + j)
        own[0, lane] = -_OFFSET * int(side.facts[BYTE_SUM, row])
        for j in range(len(words)):
            own[1 + j, lane] = words[j]


@inline
def _store_losses(
    formula: Formula, A: Side, V: Side, margin: float, sums: Array, top: int, left: int, tile: Array
) -> None:
    """Turn a block of integer products, still in L1, into losses. A margin of 0 gives estimates."""
    for j in range(left, min(left + PANEL, tile.shape[1]), WIDTH):
        step, term = load(V.facts, (STEP, j)), load(V.facts, (TERM, j))
        error, length = load(V.facts, (ERROR, j)) * margin, load(V.facts, (LENGTH, j)) * margin
        for i in range(top, min(top + ROWS, len(tile))):
            product = load(sums, (i - top, j - left)) * step
            slack = fma(error, A.facts[LENGTH, i], length * A.facts[ERROR, i])
            if formula.geometry == formulas.PRODUCT:
                size = fma(abs(product), A.facts[STEP, i], slack)
                u = -size * size
            else:
                u = max(
                    fma(fma(product, A.facts[STEP, i], slack), -2.0, term + A.facts[TERM, i]), 0.0
                )
            store(tile, (i, j), loss(formula, u))


@kernel
def _fill(
    formula: Formula,
    A: Side,
    V: Side,
    margin: float,
    sums: Array,
    tile: Array,
    request: Request,
    summary: Summary,
) -> None:
    for band in range(0, len(tile), _BAND):
        end = min(band + _BAND, len(tile))
        for left in range(0, tile.shape[1], PANEL):
            for top in range(band, end, ROWS):
                multiply_panel(A.words, top, V.words, left // PANEL, sums)
                _store_losses(formula, A, V, margin, sums, top, left, tile)
        summarise(tile, band, end, request, summary)


def held_bytes(space: Dense) -> int:
    """The bytes that the rounded rows take."""
    return (space.shape[0] + 2 * space.shape[1] + PANEL) * (padded(space.dimensions) + 28)


def rounding_error(X: Array) -> Array:
    """About how far rounding moves each row: every entry is off by up to half a step, evenly."""
    return np.abs(X).max(axis=1) / 127 * (X.shape[1] / 12) ** 0.5


def suits(space: Dense) -> bool:
    """Whether the processor, the size and the rows themselves make these tiles the quicker."""
    n, m = space.shape
    is_wide = _LEAST_COLUMNS <= space.dimensions <= _MOST_COLUMNS
    is_large = n * m >= _LEAST_PAIRS and min(n, m) >= 96
    return (
        IS_QUICK
        and is_wide
        and is_large
        and space.dtype == np.float32
        and rounds_well(space, rounding_error)
        and not is_featureless(space)
    )


class Int8Tiles(BlockTiles):
    """Both sides are rounded once. The tiles in `tight` are opened when they are first needed."""

    space: Dense
    wide_tiles, screens, is_tight = True, True, False

    def __init__(self, space: Dense, resources: Resources, spare: int) -> None:
        super().__init__(space := space.with_vectors(), resources, spare // 2)
        self.pair_nanos, self.margin = 0.6 + space.dimensions / 400, 1.0
        self._tight: list[ProductTiles] = []
        self._tight_spare = (spare - held_bytes(space) - space.nbytes) // 2
        self.nbytes += (
            space.nbytes
            + held_bytes(space)
            + ProductTiles.most_bytes(space, resources, self._tight_spare)
        )
        centre = mean_centre(space)
        self.A = self._rounded(space.A, space.a_scale, centre)
        self.signed = self.A if space.symmetric else self._rounded(space.V, space.v_scale, centre)
        self.V = self._packed(np.arange(space.shape[1]), resources)

    def _rounded(self, X: Array, scale: Array, centre: Array) -> Side:
        octets, facts = (
            aligned((len(X), padded(X.shape[1])), np.int8),
            np.empty((5, len(X)), np.float32),
        )

        def work(rows: slice) -> None:
            _round_rows(
                X[rows],
                scale[rows],
                centre,
                np.zeros(octets.shape[1]),
                octets[rows],
                facts,
                rows.start,
            )

        self.resources.run(work, [(rows,) for rows in runs(len(X), 4096)])
        return Side(octets.view(np.int32), facts)

    def _packed(self, targets: Array, resources: Resources | None = None) -> Side:
        words, panels = self.signed.words, -(-len(targets) // PANEL)
        shape = (panels, 1 + words.shape[1], PANEL)
        if resources:
            packed = aligned(shape, np.int32)
            parts = runs(panels, 4096 // PANEL)
            resources.run(
                _pack,
                [
                    (self.signed, targets[own.start * PANEL : own.stop * PANEL], packed[own])
                    for own in parts
                ],
            )
        else:
            _pack(
                self.signed,
                targets,
                packed := self.buffer("panels", math.prod(shape), np.int32).reshape(shape),
            )
        return Side(
            packed,
            self.signed.facts.take(targets.take(np.arange(panels * PANEL), mode="clip"), axis=1),
        )

    @property
    def tight(self) -> Tiles:
        if not self._tight:
            self._tight.append(
                ProductTiles(self.space, self.resources, self._tight_spare, self.dtype)
            )
        self._tight[0].nbytes = self.nbytes  # both are held
        return (
            self._tight[0].weighted(self.weight, self.min_loss)
            if len(self.weight)
            else self._tight[0]
        )

    @property
    def estimates(self) -> Self:
        other = copy.copy(self)
        other.margin = 0.0
        return other

    def _sides(self, candidates: Rows, targets: Rows) -> tuple[Side, Side]:
        words = self.buffer("rows", count(candidates) * self.A.words.shape[1], np.int32).reshape(
            count(candidates), -1
        )
        np.bitwise_xor(self.A.words[candidates], np.int32(-0x7F7F7F80 * (_OFFSET > 0)), out=words)
        A = Side(words, np.ascontiguousarray(self.A.facts[:, candidates]))
        is_whole = isinstance(targets, slice) and (
            targets.stop % WIDTH == 0 or targets.stop == self.space.shape[1]
        )
        if not (is_whole and isinstance(targets, slice) and targets.start % PANEL == 0):
            return A, self._packed(numbers(targets).astype(np.int64))
        facts = self.V.facts[:, targets.start : padded(targets.stop)]
        return A, Side(self.V.words[targets.start // PANEL :], np.ascontiguousarray(facts))

    def _compute(self, candidates: Rows, targets: Rows, tile: Array, request: Request) -> Summary:
        sums, summary = (
            self.buffer("sums", ROWS * PANEL, np.float32).reshape(ROWS, PANEL),
            new_summary(tile, request),
        )
        _fill(
            self.space.formula,
            *self._sides(candidates, targets),
            self.margin,
            sums,
            tile,
            request,
            summary,
        )
        return summary

    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        self._compute(candidates, targets, tile, Request(tile[0], tile[:0], 0, 0, *[False] * 5))

    def summarised(
        self, candidates: Rows, targets: slice, request: Request
    ) -> tuple[Array, Summary]:
        if self.min_loss is not None:
            return super().summarised(candidates, targets, request)
        tile = self.buffer("tile", count(candidates) * padded(count(targets)), self.dtype).reshape(
            count(candidates), -1
        )
        return tile, self._compute(candidates, targets, tile, request)

    def least_bound(self, loss: float, candidates: Rows, targets: slice) -> float:
        a, v = self.A.facts[:, candidates].max(axis=1), self.V.facts[:, targets].max(axis=1)
        slack = 4.1 * float(a[ERROR] * v[LENGTH] + a[LENGTH] * v[ERROR]) + 2 * _ROUNDING * float(
            a[TERM] + v[TERM]
        )
        power = 2 if self.space.formula.profile == formulas.ROOT else 1
        return max(loss**power * (1 - _ROUNDING) - slack, 0) ** (1 / power)

    def farthest_among(self, candidates: Array, targets: Array) -> float:
        return farthest_in_float64(self.space, self.resources, candidates, targets)

    def sums(
        self, candidates: Array, targets: Array, constant: float, caps: Array | None, axis: int
    ) -> Array:
        return self.tight.sums(candidates, targets, constant, caps, axis)

    def nearest(self, candidates: slice, targets: Rows, names: Array, found: Neighbours) -> None:
        if not self.space.geometry.of_differences:
            return self.tight.nearest(candidates, targets, names, found)
        likely = copy.copy(self)
        likely.margin = _LIKELY_MARGIN / self.space.dimensions**0.5
        return BlockTiles.nearest(likely, candidates, targets, names, found)

    def blur(self, candidates: Rows, times: float = BLUR) -> Array:
        facts = self.A.facts[:, candidates].astype(float)
        error = self.margin * facts[ERROR] + _ROUNDING * facts[LENGTH]
        return losses_at(self.space.formula, times * facts[LENGTH] * error)
