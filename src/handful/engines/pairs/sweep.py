"""One visit to every pair of some candidates, a tile at a time, each reduced while it is in cache."""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from handful.engines.coverage import Coverage
from handful.engines.pairs.store import ABSENT, Store
from handful.inputs.arrays import Array, Rows
from handful.runtime.compiled.jit import kernel
from handful.runtime.compiled.lanes import (
    WIDTH,
    aligned,
    bits,
    fma,
    like,
    load,
    lowest_bit,
    padded,
    store,
    total,
)
from handful.runtime.resources import Resources
from handful.similarities.space import Space, count

SIDE = 1024  # of a tile; BLAS is within 5% of its peak here, and the tile stays in L3
LEAST_SIDE = 64
ONE_TASK = 1 << 16  # so few pairs are not worth sharing between threads
_LONGEST = 16 * SIDE


@kernel
def add_gains(
    tile: Array, weight: Array, bars: Array, first: int, empty: bool, gains: Array
) -> None:
    """gains[r, i] += Σⱼ weight[j] max(0, bars[r, j] - tile[i, j]), for the targets from `first` on.

    `empty`: nothing is covered at the first set of bars, so that sum is -Σⱼ weight[j] tile[i, j].
    """
    zero = like(tile, 0.0)
    for i in range(0, len(tile), 2):
        twin = min(i + 1, len(tile) - 1)  # two rows at once share their loads and hide latency
        for r in range(len(bars)):
            plain = empty and r == 0
            lowest = like(tile, -math.inf) if plain else zero
            one = other = zero
            for j in range(0, tile.shape[1], WIDTH):
                bar, w = zero if plain else load(bars, (r, first + j)), load(weight, first + j)
                one = fma(max(bar - load(tile, (i, j)), lowest), w, one)
                other = fma(max(bar - load(tile, (twin, j)), lowest), w, other)
            gains[r, i] += total(one)
            gains[r, twin] += total(other) if twin != i else 0.0


@kernel
def _add_mirrored_gains(
    tile: Array, weight: Array, bars: Array, first: int, empty: bool, gains: Array
) -> None:
    """`add_gains` of the tile's transpose, for a tile of whole lanes both ways."""
    zero = like(tile, 0.0)
    for i in range(0, len(tile), 4):
        v = first + i
        for r in range(len(bars)):
            plain = empty and r == 0
            lowest = like(tile, -math.inf) if plain else zero
            b0, b1, b2, b3 = bars[r, v], bars[r, v + 1], bars[r, v + 2], bars[r, v + 3]
            if plain:
                b0 = b1 = b2 = b3 = bars.dtype.type(0)
            w0, w1, w2, w3 = weight[v], weight[v + 1], weight[v + 2], weight[v + 3]
            for j in range(0, tile.shape[1], WIDTH):
                sums = fma(max(b0 - load(tile, (i, j)), lowest), w0, load(gains, (r, j)))
                sums = fma(max(b1 - load(tile, (i + 1, j)), lowest), w1, sums)
                sums = fma(max(b2 - load(tile, (i + 2, j)), lowest), w2, sums)
                store(gains, (r, j), fma(max(b3 - load(tile, (i + 3, j)), lowest), w3, sums))


@kernel
def _harvest(
    tile: Array, candidates: Array, first: int, bar: Array, mirrored: bool, pairs: Store
) -> None:
    """Append the live pairs to their slots. A count that passes its slot's size marks an overflow."""
    width = tile.shape[1]
    for i, row in enumerate(candidates):
        at, end = pairs.start[row] + pairs.used[row], pairs.start[row + 1]
        for j in range(0, width, 4 * WIDTH):
            live = 0
            for lane in range(0, min(4 * WIDTH, width - j), WIDTH):
                live |= bits(load(tile, (i, j + lane)) < load(bar, first + j + lane)) << lane
            while live:
                if at < end:
                    column = j + lowest_bit(live)
                    pairs.targets[at], pairs.losses[at] = first + column, tile[i, column]
                at += 1
                live &= live - 1
        pairs.used[row] = at - pairs.start[row]
    # The transpose goes by narrow strips, so that the slots being written stay in cache.
    for j in range(0, width if mirrored else 0, 4 * WIDTH):
        real = (
            (1 << min(len(pairs.used) - first - j, 63)) - 1
            if first + j + 63 >= len(pairs.used)
            else -1
        )
        for i, target in enumerate(candidates):
            live = 0
            for lane in range(0, min(4 * WIDTH, width - j), WIDTH):
                live |= bits(load(tile, (i, j + lane)) < bar[target]) << lane
            live &= real
            while live:
                row = first + j + lowest_bit(live)
                at = pairs.start[row] + pairs.used[row]
                if at < pairs.start[row + 1]:
                    pairs.targets[at], pairs.losses[at] = target, tile[i, row - first]
                pairs.used[row] += 1
                live &= live - 1


@dataclass
class Sweep:
    """What to take from each tile."""

    bars: Array  # (rungs, targets): bound each candidate's gain at each of these
    empty: bool = False  # nothing is covered at the first rung
    harvest: Store | None = None  # for the pairs that are live at the last rung
    farthest: list[float] | None = None  # records, of which the largest is the largest loss


@dataclass
class Sweeper:
    """Sweeps a space in tiles of up to side² pairs, one for each thread."""

    space: Space
    coverage: Coverage
    resources: Resources
    side: int
    _buffers: threading.local = field(default_factory=threading.local)

    def __post_init__(self) -> None:
        self.weight, least = self.coverage.rounded()
        self.least = least if self.coverage.least.max() > -np.inf else None

    def tile(self, candidates: Rows, targets: Rows) -> Array:
        """The losses, in whole lanes, in this thread's buffer."""
        height, width = count(candidates), padded(count(targets))
        if len(getattr(self._buffers, "cells", ())) < height * width:
            self._buffers.cells = ()
            self._buffers.cells = aligned(height * width, self.space.dtype)
        tile: Array = self._buffers.cells[: height * width].reshape(height, width)
        self.space.fill(candidates, targets, tile)
        tile[:, count(targets) :] = tile[:, :1]
        if self.least is not None:
            np.maximum(
                tile[:, : count(targets)], self.least[targets], out=tile[:, : count(targets)]
            )
        return tile

    def strip(self, candidates: Array) -> Array:
        """The tiles of a few candidates with all targets, side by side and in whole lanes."""
        strip = aligned((len(candidates), len(self.coverage.bar)), self.space.dtype)

        def fill(span: slice) -> None:
            strip[:, span.start : padded(span.stop)] = self.tile(candidates, span)

        self.resources.run(fill, [(span,) for span in self.spans(len(candidates))])
        return strip

    def exact_row(self, candidate: int) -> tuple[Array, Array]:
        """All targets, and the exact losses to them."""
        targets = np.arange(self.space.shape[1], dtype=np.int32)
        if self.space.exact:
            return targets, self.strip(np.array([candidate]))[0, : len(targets)].astype(float)
        step = max(1, (1 << 21) // self.space.A.shape[1])
        tasks = [(candidate, targets[j : j + step]) for j in range(0, len(targets), step)]
        return targets, np.concatenate(self.resources.run(self.space.losses, tasks))

    def spans(self, height: int) -> list[slice]:
        """All targets, in runs that make full tiles of this height."""
        targets = self.space.shape[1]
        width = self.side * self.side // height if self.space.wide_tiles else self.side
        width = min(max(width // WIDTH * WIDTH, WIDTH), _LONGEST)
        return [slice(j, min(j + width, targets)) for j in range(0, targets, width)]

    def _rounds(self, n: int, everyone: bool) -> Iterator[list[tuple[slice, slice, bool]]]:
        """(part of `rows`, targets, mirrored?) for each tile. No two in a round share a candidate."""
        threads = self.resources.threads
        if self.space.symmetric and everyone and n > self.side // 2 and self.least is None:
            side = min(self.side, max(padded(n // (8 * threads)), self.side // 4))
            blocks = [slice(i, min(i + side, n)) for i in range(0, n, side)]
            for turn in range(len(blocks)):
                pairs = [(i, (turn - i) % len(blocks)) for i in range(len(blocks))]
                pairs.sort(key=lambda pair: pair[0] == pair[1])
                yield [(blocks[i], blocks[j], i != j) for i, j in pairs if i <= j]
            return
        small = n * self.space.shape[1] <= ONE_TASK
        parts = 1 if small and n <= self.side else threads * -(-n // (self.side * threads))
        height = -(-n // parts)
        for span in self.spans(height):
            yield [(slice(i, min(i + height, n)), span, False) for i in range(0, n, height)]

    def run(self, rows: Array, sweep: Sweep, announce: bool = False) -> Array:
        """Upper bounds on the gains of these rows, of shape (rungs, rows)."""
        gains = np.zeros((len(sweep.bars), len(rows)))
        everyone = len(rows) == self.space.shape[0] and (
            len(rows) < 2 or (np.diff(rows) == 1).all()
        )
        if sweep.harvest:
            sweep.harvest.used[rows] = self.space.shape[1] if sweep.harvest.whole else 0

        def visit(part: slice, targets: slice, mirrored: bool) -> None:
            candidates = part if everyone else rows[part]
            tile = self.tile(candidates, targets)
            sums = np.zeros((len(sweep.bars), len(tile)))
            add_gains(tile, self.weight, sweep.bars, targets.start, sweep.empty, sums)
            gains[:, part] += sums
            if mirrored:
                sums = aligned((len(sweep.bars), tile.shape[1]), tile.dtype)
                sums[:] = 0
                _add_mirrored_gains(tile, self.weight, sweep.bars, part.start, sweep.empty, sums)
                gains[:, targets] += sums[:, : count(targets)]
            if sweep.harvest and sweep.harvest.whole:
                matrix = sweep.harvest.losses.reshape(len(sweep.harvest.used), -1)
                matrix[candidates, targets.start : targets.start + tile.shape[1]] = tile
                if mirrored:
                    matrix[targets, part] = tile[:, : count(targets)].T
            elif sweep.harvest:
                _harvest(tile, rows[part], targets.start, sweep.bars[-1], mirrored, sweep.harvest)
            if sweep.farthest is not None:
                self._stretch(sweep.farthest, tile[:, : count(targets)], rows[part], targets)

        done = 0
        for tiles in self._rounds(len(rows), everyone):
            self.resources.run(visit, tiles)
            done += sum(
                count(part) * count(span) * (1 + mirrored) for part, span, mirrored in tiles
            )
            if announce:
                self.resources.report("comparing rows", done, len(rows) * self.space.shape[1])
        if sweep.harvest:
            sizes = sweep.harvest.start[rows + 1] - sweep.harvest.start[rows]
            sweep.harvest.used[rows[sweep.harvest.used[rows] > sizes]] = ABSENT
        # No sum above has more than SIDE + 8 roundings, each of half an epsilon.
        return gains + np.abs(gains) * ((SIDE // 2 + 16) * float(np.finfo(self.space.dtype).eps))

    def _stretch(
        self, records: list[float], tile: Array, candidates: Array, targets: slice
    ) -> None:
        """Add the tile's largest exact loss to the records, unless it cannot beat them."""
        farthest = tile.max(axis=1)
        enough = max(farthest.max(), *records) * self.space.far_share
        if (far := farthest >= enough).any():
            columns = targets.start + np.flatnonzero(tile[far].max(axis=0) >= enough)
            record = self.space.farthest_among(candidates[far], columns)
            if record > max(records):
                records.append(record)
