"""The one loop over tiles on the CPU. A back end only has to fill a tile."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from handful.inputs.arrays import Array, Rows, count, numbers, runs, subset
from handful.runtime.compiled.lanes import WIDTH, aligned, padded
from handful.runtime.memory import THREAD_BYTES, TILE_ROW_BYTES
from handful.runtime.resources import Resources
from handful.similarities.dense import NO_VECTORS
from handful.similarities.space import ExactSpace, PairLists, Space
from handful.tiles.protocol import Neighbours, PairCollector, Sweep, Tiles
from handful.tiles.reductions import (
    Request,
    Summary,
    capped_sums,
    list_marked,
    new_summary,
    offer_neighbours,
    summarise,
)

# At the first side BLAS is within 5% of its peak, and a tile stays in L3. Odd multiples of 64 keep a
# tile's columns from all falling in the same few sets of the cache.
SIDES = (960, 448, 192, 64)
BLUR = 200  # a separation this many times its margin is right to 2%, with errors on both sides
_SHARP = 1e10  # and one this many times is right to ten digits at worst
ONE_TASK = 1 << 16  # so few pairs are not worth sharing between threads
_FEW = 256  # so few candidates share the targets between threads, so that each reads only its own
_LONGEST = 16 * SIDES[0]
_NEIGHBOUR_SIDE = 448  # the heaps' thresholds fall faster with smaller tiles


class Place(NamedTuple):
    """Where a tile lies among the candidates and targets that were asked about."""

    rows: slice
    columns: slice
    mirrored: bool = False  # whether its transpose is a tile too, which is never made


def _tile_bytes(space: Space, side: int) -> int:
    side = min(side, max(space.shape))
    return side**2 * (9 + space.pair_bytes) + 2 * side * (space.row_bytes + TILE_ROW_BYTES)


def thread_bytes(space: Space) -> int:
    """The least that each thread needs."""
    return _tile_bytes(space, SIDES[-1]) + THREAD_BYTES


def buffers(space: Space, threads: int, spare: int) -> tuple[int, int]:
    """The side of the tiles that fit in a quarter of the spare bytes, and what all threads then hold."""
    side = next(
        (side for side in SIDES if threads * _tile_bytes(space, side) <= spare // 4), SIDES[-1]
    )
    return side, threads * (_tile_bytes(space, side) + THREAD_BYTES)


class BlockTiles(Tiles):
    """Tiles of up to side² pairs, one for each thread. They take up to a quarter of the memory."""

    wide_tiles = False  # whether a slice of targets borrows nothing

    def __init__(self, space: Space, resources: Resources, spare: int) -> None:
        super().__init__(space, resources)
        self.side, self.nbytes = buffers(space, resources.threads, spare)
        self._buffers = threading.local()

    @abstractmethod
    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        """Write the bounds into the first columns of `tile`, whose rows are whole lanes long."""

    def blur(self, candidates: Rows, times: float = BLUR) -> Array:
        """For each candidate, the loss at a separation of so many times its rounding margin."""
        return np.full(count(candidates), -np.inf)

    def least_bound(self, loss: float, candidates: Rows, targets: slice) -> float:
        """The least that a tile can show for one of these pairs whose loss is at least so large."""
        return loss

    def farthest_among(self, candidates: Array, targets: Array) -> float:
        """The largest exact loss between these rows."""
        return max(float(self.space.losses(row, targets).max()) for row in candidates.tolist())

    def weighted(self, weight: Array, min_loss: Array | None = None) -> Self:
        return super().weighted(self._in_lanes(weight, 0), min_loss)

    def _in_lanes(self, values: Array, padding: float) -> Array:
        """Values for each target in the tiles' precision, padded to whole lanes."""
        targets = self.space.shape[1]
        if values.dtype == self.dtype and values.shape[-1] == padded(targets):
            return values  # an engine's own
        lanes = aligned((*values.shape[:-1], padded(targets)), self.dtype)
        lanes[..., :targets], lanes[..., targets:] = values[..., :targets], padding
        return lanes

    def buffer(self, name: str, size: int, dtype: Any) -> Array:
        """This thread's working array of that name. A new one would be paged in afresh each time."""
        if len(getattr(self._buffers, name, ())) < size or not size:
            setattr(self._buffers, name, ())
            setattr(self._buffers, name, aligned(size, dtype))
        return getattr(self._buffers, name)[:size]

    def tile(self, candidates: Rows, targets: Rows) -> Array:
        """The bounds in this thread's buffer. The lanes past the last target repeat the first."""
        height, width = count(candidates), count(targets)
        tile = self.buffer("tile", height * padded(width), self.dtype).reshape(height, -1)
        self.fill(candidates, targets, tile)
        if self.min_loss is not None:
            np.maximum(tile[:, :width], self.min_loss[targets], out=tile[:, :width])
        if width % WIDTH:
            tile[:, width:] = tile[:, :1]
        return tile

    def _rounds(self, n: int, m: int, sliced: bool, symmetric: bool) -> Iterator[list[Place]]:
        """The tiles of n candidates and m targets. No two in a round share a candidate, unless n is few."""
        threads = self.resources.threads
        if symmetric and n > self.side // 2:
            blocks = runs(n, min(self.side, max(n // (5 * threads), 256) // 64 * 64 | 64))
            for turn in range(len(blocks)):
                pairs = [(i, (turn - i) % len(blocks)) for i in range(len(blocks))]
                pairs.sort(key=lambda pair: pair[0] == pair[1])
                yield [Place(blocks[i], blocks[j], i != j) for i, j in pairs if i <= j]
        elif n and m:
            parts = 1 if n <= min(_FEW, self.side) else threads * -(-n // (self.side * threads))
            height, abreast = -(-n // parts), threads if parts == 1 and n * m > ONE_TASK else 1
            widest = min(
                self.side**2 // height if self.wide_tiles and sliced else self.side, _LONGEST
            )
            spans = runs(m, -(-m // (abreast * -(-m // (abreast * widest)) * 64)) * 64)
            for some in runs(len(spans), abreast):
                yield [Place(rows, columns) for columns in spans[some] for rows in runs(n, height)]

    def _walk(
        self,
        candidates: Rows,
        targets: Rows,
        visit: Callable[[Place], Callable[[], None] | None],
        symmetric: bool = False,
        announce: bool = False,
    ) -> None:
        """Visit every tile, on the threads. What the visits return is then called, in order."""
        n, m, done = count(candidates), count(targets), 0
        for places in self._rounds(n, m, isinstance(targets, slice), symmetric):
            for finish in filter(None, self.resources.run(visit, [(place,) for place in places])):
                finish()
            if announce:
                done += sum(count(at.rows) * count(at.columns) * (1 + at.mirrored) for at in places)
                self.resources.report("comparing rows", done, n * m)

    def sweep(self, candidates: Array, sweep: Sweep) -> Array:
        n, m = self.space.shape
        everyone = len(candidates) == n and bool((candidates[1:] > candidates[:-1]).all())
        asked = slice(0, n) if everyone else candidates
        thresholds = self._in_lanes(sweep.thresholds, -np.inf)
        gains = np.zeros((len(thresholds), len(candidates)))

        def visit(place: Place) -> Callable[[], None] | None:
            if len(candidates) > _FEW or count(place.columns) == m:
                self._reduce(subset(asked, place.rows), place, thresholds, sweep, gains)
                return None
            # Tiles in this round share candidates, so their results wait their turn.
            own, listed = np.zeros_like(gains), PairCollector()
            held_back = replace(sweep, keep=sweep.keep and listed.keep)
            self._reduce(subset(asked, place.rows), place, thresholds, held_back, own)

            def finish() -> None:
                gains[:] += own
                for first, pairs in listed.found:
                    sweep.keep(first, pairs)  # type: ignore[misc]

            return finish

        symmetric = everyone and self.space.symmetric and self.min_loss is None
        self._walk(asked, slice(0, m), visit, symmetric, sweep.announce)
        # No sum above has more than SIDES[0] + 8 roundings, each of half an epsilon.
        return gains + np.abs(gains) * ((SIDES[0] // 2 + 16) * float(np.finfo(self.dtype).eps))

    def summarised(
        self, candidates: Rows, targets: slice, request: Request
    ) -> tuple[Array, Summary]:
        """A tile, and what the request takes from it. A back end may do both in one step."""
        summary = new_summary(tile := self.tile(candidates, targets), request)
        summarise(tile, 0, len(tile), request, summary)
        return tile, summary

    def _reduce(
        self, candidates: Rows, place: Place, thresholds: Array, sweep: Sweep, gains: Array
    ) -> None:
        """Take all that the sweep asks for from one tile."""
        (rows, columns, mirrored), width = place, count(place.columns)
        wanted = (sweep.sums_gains, sweep.keep is not None, sweep.farthest is not None, mirrored)
        request = Request(
            self.weight, thresholds, rows.start, columns.start, sweep.uncovered, *wanted
        )
        tile, summary = self.summarised(candidates, columns, request)
        gains[:, rows] += summary.gains
        if mirrored:
            gains[:, columns] += summary.mirrored_gains[:, :width]
        if sweep.keep:
            self._hand_over(tile, summary.live, rows.start, columns.start, sweep.keep)
        if sweep.keep and mirrored:
            turned = np.ascontiguousarray(summary.mirrored_live.T[:width], np.uint16)
            self._hand_over(tile.T, turned, columns.start, rows.start, sweep.keep)
        if sweep.matrix is not None:
            sweep.matrix[rows, columns] = tile[:, :width]
            if mirrored:
                sweep.matrix[columns, rows] = tile[:, :width].T
        if sweep.farthest is not None:
            self._record_farthest(tile, summary.largest, candidates, columns, sweep.farthest)

    def _hand_over(
        self,
        tile: Array,
        live: Array,
        first: int,
        first_target: int,
        keep: Callable[[int, PairLists], None],
    ) -> None:
        room, start, done = (
            max(tile.shape[1], tile.size // 4, min(tile.size, 1 << 14)),
            np.zeros(len(tile) + 1, np.int64),
            0,
        )
        out = PairLists(
            start, self.buffer("targets", room, np.int32), self.buffer("losses", room, self.dtype)
        )
        while done < len(live):
            rows = list_marked(tile, live, first_target, done, out)
            keep(
                first + done,
                PairLists(start[: rows + 1], out.targets[: start[rows]], out.losses[: start[rows]]),
            )
            done += rows

    def _record_farthest(
        self, tile: Array, largest: Array, candidates: Rows, targets: slice, records: list[float]
    ) -> None:
        """Add the tile's largest exact loss to the records, unless it cannot beat them."""
        record = float(largest.max())
        if record < (enough := self.least_bound(max(record, *records), candidates, targets)):
            return
        if not self.exact:
            far = largest >= enough
            columns = np.flatnonzero(tile[far, : count(targets)].max(axis=0) >= enough)
            record = self.farthest_among(numbers(candidates)[far], targets.start + columns)
        if record > max(records):
            records.append(record)

    def losses(self, candidates: Rows, targets: Rows) -> Array:
        matrix = aligned((count(candidates), padded(count(targets))), self.dtype)

        def visit(place: Place) -> None:
            tile = self.tile(subset(candidates, place.rows), subset(targets, place.columns))
            matrix[place.rows, place.columns.start : place.columns.start + tile.shape[1]] = tile

        self._walk(candidates, targets, visit)
        return matrix

    def each_tile(self, candidates: Array, use: Callable[[slice, Array], None]) -> None:
        blur, m = self.blur(candidates, _SHARP)[:, None], self.space.shape[1]

        def visit(columns: slice) -> None:
            tile = self.tile(candidates, columns)[:, : count(columns)]
            for i in np.flatnonzero(tile.min(axis=1) < blur[:, 0]).tolist():
                near = np.flatnonzero(tile[i] < blur[i])
                tile[i, near] = self.space.losses(int(candidates[i]), columns.start + near)
            use(columns, tile)

        widest = self.side**2 // len(candidates) if self.wide_tiles else self.side
        width = max(min(widest, 2048, -(-m // self.resources.threads)), 64)
        self.resources.run(visit, [(columns,) for columns in runs(m, width)])

    def sums(
        self, candidates: Array, targets: Array, constant: float, caps: Array | None, axis: int
    ) -> Array:
        sums = np.zeros(len(candidates if axis else targets))
        caps = np.full(len(targets), np.inf) if caps is None else caps

        def visit(place: Place) -> Callable[[], Any]:
            tile = self.tile(candidates[place.rows], targets[place.columns])
            own = sums[place.rows if axis else place.columns]
            found = capped_sums(tile, constant, caps[place.columns], axis)
            return partial(np.add, own, found, out=own)

        self._walk(candidates, targets, visit)
        return sums

    def nearest(self, candidates: slice, targets: Rows, names: Array, found: Neighbours) -> None:
        side, vectors = min(self.side, _NEIGHBOUR_SIDE), self.space.vectors or NO_VECTORS
        blocks = [(rows, self.blur(rows)) for rows in runs(candidates.stop, side, candidates.start)]

        def visit(some: Rows) -> None:
            columns = numbers(some)
            threshold = np.full(padded(len(columns)), -np.inf, self.dtype)
            threshold[: len(columns)] = found.losses[columns, 0]
            for rows, blur in blocks:
                tile = self.tile(rows, some)
                offer_neighbours(tile, rows.start, columns, names, blur, vectors, threshold, found)

        self.resources.run(visit, [(subset(targets, run),) for run in runs(count(targets), side)])


class ExactTiles(BlockTiles):
    """The tiles of a space that makes its own."""

    exact = True
    space: ExactSpace

    def __init__(self, space: ExactSpace, resources: Resources, spare: int) -> None:
        super().__init__(space, resources, spare)
        self.wide_tiles = space.wide_tiles

    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        self.space.fill(candidates, targets, tile)
