"""The one loop over tiles on the CPU. A back end only has to fill a tile."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from handful.inputs.arrays import Array, Rows, count, numbers, runs, subset
from handful.runtime.compiled.lanes import WIDTH, aligned, padded
from handful.runtime.memory import THREAD_BYTES, TILE_ROW_BYTES
from handful.runtime.resources import Resources
from handful.similarities.dense import NO_VECTORS
from handful.similarities.space import ExactSpace, Space
from handful.tiles import reductions
from handful.tiles.protocol import Neighbours, Pairs, Sweep, Tiles

SIDE = 1024  # of a tile; BLAS is within 5% of its peak here, and the tile stays in L3
ONE_TASK = 1 << 16  # so few pairs are not worth sharing between threads
_LEAST_SIDE, _LONGEST = 64, 16 * SIDE
_NEIGHBOUR_SIDE = 512  # the heaps' thresholds fall faster with smaller tiles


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
    return _tile_bytes(space, _LEAST_SIDE) + THREAD_BYTES


class BlockTiles(Tiles):
    """Tiles of up to side² pairs, one for each thread. They take up to a quarter of the memory."""

    wide_tiles = False  # whether a slice of targets borrows nothing
    far_share = 1.0  # in a tile, the farthest pair's bound is at least this share of any other's

    def __init__(self, space: Space, resources: Resources, spare: int) -> None:
        super().__init__(space, resources)
        self.side, self._buffers = SIDE, threading.local()
        while (
            self.side > _LEAST_SIDE
            and resources.threads * _tile_bytes(space, self.side) > spare // 4
        ):
            self.side //= 2
        self.nbytes = resources.threads * (_tile_bytes(space, self.side) + THREAD_BYTES)

    @abstractmethod
    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        """Write the bounds into the first columns of `tile`, whose rows are whole lanes long."""

    def blur(self, candidates: slice) -> Array:
        """For each candidate, a loss above which its bounds are right to 2%."""
        return np.full(count(candidates), -np.inf)

    def farthest_among(self, candidates: Array, targets: Array) -> float:
        """The largest exact loss between these rows."""
        return max(float(self.space.losses(row, targets).max()) for row in candidates.tolist())

    def weighted(self, weight: Array, min_loss: Array | None = None) -> Self:
        return super().weighted(self._in_lanes(weight, 0), min_loss)

    def _in_lanes(self, values: Array, padding: float) -> Array:
        """Values for each target in the tiles' precision, padded to whole lanes."""
        targets = self.space.shape[1]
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
        """The bounds in this thread's buffer. The lanes past the last target are never under a threshold."""
        height, width = count(candidates), count(targets)
        tile = self.buffer("tile", height * padded(width), self.dtype).reshape(height, -1)
        self.fill(candidates, targets, tile)
        tile[:, width:] = np.finfo(self.dtype).max
        if self.min_loss is not None:
            np.maximum(tile[:, :width], self.min_loss[targets], out=tile[:, :width])
        return tile

    def _rounds(self, n: int, m: int, sliced: bool, symmetric: bool) -> Iterator[list[Place]]:
        """The tiles of n candidates and m targets. No two in a round share a candidate."""
        threads = self.resources.threads
        if symmetric and n > self.side // 2:
            blocks = runs(n, min(self.side, max(padded(n // (8 * threads)), self.side // 4)))
            for turn in range(len(blocks)):
                pairs = [(i, (turn - i) % len(blocks)) for i in range(len(blocks))]
                pairs.sort(key=lambda pair: pair[0] == pair[1])
                yield [Place(blocks[i], blocks[j], i != j) for i, j in pairs if i <= j]
        elif n and m:
            is_small = n * m <= ONE_TASK and n <= self.side
            height = n if is_small else -(-n // (threads * -(-n // (self.side * threads))))
            width = self.side * self.side // height if self.wide_tiles and sliced else self.side
            for columns in runs(m, min(max(width // WIDTH * WIDTH, WIDTH), _LONGEST)):
                yield [Place(rows, columns) for rows in runs(n, height)]

    def _walk(
        self,
        candidates: Rows,
        targets: Rows,
        visit: Callable[[Place], None],
        symmetric: bool = False,
        announce: bool = False,
    ) -> None:
        """Visit every tile, on the threads."""
        n, m, done = count(candidates), count(targets), 0
        for places in self._rounds(n, m, isinstance(targets, slice), symmetric):
            self.resources.run(visit, [(place,) for place in places])
            if announce:
                done += sum(count(at.rows) * count(at.columns) * (1 + at.mirrored) for at in places)
                self.resources.report("comparing rows", done, n * m)

    def sweep(self, candidates: Array, sweep: Sweep) -> Array:
        n, m = self.space.shape
        everyone = len(candidates) == n and bool((np.diff(candidates) == 1).all())
        asked = slice(0, n) if everyone else candidates
        thresholds = self._in_lanes(sweep.thresholds, -np.inf)
        np.minimum(thresholds, np.finfo(self.dtype).max, out=thresholds)  # see `tile`
        gains = np.zeros((len(thresholds), len(candidates)))

        def visit(place: Place) -> None:
            self._reduce(subset(asked, place.rows), place, thresholds, sweep, gains)

        symmetric = everyone and self.space.symmetric and self.min_loss is None
        self._walk(asked, slice(0, m), visit, symmetric, sweep.announce)
        # No sum above has more than SIDE + 8 roundings, each of half an epsilon.
        return gains + np.abs(gains) * ((SIDE // 2 + 16) * float(np.finfo(self.dtype).eps))

    def _reduce(
        self, candidates: Rows, place: Place, thresholds: Array, sweep: Sweep, gains: Array
    ) -> None:
        """Take all that the sweep asks for from one tile."""
        rows, columns, mirrored = place
        tile, levels = self.tile(candidates, columns), len(thresholds)
        losses = tile[:, : count(columns)]
        if sweep.sums_gains:
            sums = np.zeros((levels, len(tile)))
            reductions.add_gains(
                tile, self.weight, thresholds, columns.start, sweep.uncovered, sums
            )
            gains[:, rows] += sums
        if sweep.sums_gains and mirrored:
            sums = np.zeros((levels, tile.shape[1]), self.dtype)
            reductions.add_mirrored_gains(
                tile, self.weight, thresholds, rows.start, sweep.uncovered, sums
            )
            gains[:, columns] += sums[:, : count(columns)]
        if sweep.keep:
            self._hand_over_pairs(tile, place, thresholds[-1], sweep.keep)
        if sweep.matrix is not None:
            sweep.matrix[rows, columns] = losses
            if mirrored:
                sweep.matrix[columns, rows] = losses.T
        if sweep.farthest is not None:
            self._record_farthest(losses, numbers(candidates), columns, sweep.farthest)

    def _hand_over_pairs(
        self, tile: Array, place: Place, threshold: Array, keep: Callable[[Pairs], None]
    ) -> None:
        room = max(tile.shape[1], reductions.STRIP * len(tile), tile.size // 8)
        kinds = zip(Pairs._fields, (np.int32, np.int32, self.dtype), strict=True)
        out = Pairs(*(self.buffer(name, room, dtype) for name, dtype in kinds))
        rows, columns = place.rows.start, place.columns.start
        sides: list[tuple[Any, int, int, int]] = [(reductions.list_pairs, len(tile), rows, columns)]
        if place.mirrored:
            sides.append((reductions.list_mirrored_pairs, tile.shape[1], columns, rows))
        for listing, end, first_candidate, first_target in sides:
            at = 0
            while at < end:
                at, found = listing(tile, at, first_candidate, first_target, threshold, out)
                keep(Pairs(out.candidates[:found], out.targets[:found], out.losses[:found]))

    def _record_farthest(
        self, losses: Array, candidates: Array, targets: slice, records: list[float]
    ) -> None:
        """Add the tile's largest exact loss to the records, unless it cannot beat them."""
        farthest = losses.max(axis=1)
        enough = max(farthest.max(), *records) * self.far_share
        if (far := farthest >= enough).any():
            columns = targets.start + np.flatnonzero(losses[far].max(axis=0) >= enough)
            record = (
                float(farthest.max())
                if self.exact
                else self.farthest_among(candidates[far], columns)
            )
            if record > max(records):
                records.append(record)

    def losses(self, candidates: Rows, targets: Rows) -> Array:
        matrix = aligned((count(candidates), padded(count(targets))), self.dtype)

        def visit(place: Place) -> None:
            tile = self.tile(subset(candidates, place.rows), subset(targets, place.columns))
            matrix[place.rows, place.columns.start : place.columns.start + tile.shape[1]] = tile

        self._walk(candidates, targets, visit)
        return matrix

    def sums(
        self, candidates: Array, targets: Array, constant: float, caps: Array | None, axis: int
    ) -> Array:
        sums = np.zeros(len(candidates if axis else targets))
        lock = threading.Lock()

        def visit(place: Place) -> None:
            tile = self.tile(candidates[place.rows], targets[place.columns])[
                :, : count(place.columns)
            ]
            np.subtract(constant, tile, out=tile)
            if caps is not None:
                np.minimum(tile, caps[place.columns], out=tile)
            part = tile.sum(axis)
            with lock:
                sums[place.rows if axis else place.columns] += part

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
                reductions.offer_neighbours(
                    tile, rows.start, columns, names, blur, vectors, threshold, found
                )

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
