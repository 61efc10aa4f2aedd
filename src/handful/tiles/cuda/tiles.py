"""The tile protocol, answered by the kernels."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch

from handful.inputs.arrays import Array, Rows, count, numbers, runs, scattered
from handful.runtime.compiled.lanes import aligned, padded
from handful.runtime.extras import DeviceError
from handful.runtime.resources import Resources
from handful.similarities.dense import Dense
from handful.similarities.space import PairLists
from handful.tiles.blocks import thread_bytes
from handful.tiles.cuda import kernels
from handful.tiles.cuda.rows import CONVERSION_BYTES, TINY, Block, DeviceRows, Units, whole
from handful.tiles.floats import ProductTiles, farthest_in_float64
from handful.tiles.protocol import Neighbours, Sweep, Tiles

# On an H100, these gave 510 TFLOP/s at 384 columns, where cuBLAS gave 577.
TILING = {"SPAN": 4096, "HEIGHT": 128, "WIDTH": 128, "DEPTH": 64, "num_warps": 4, "num_stages": 3}
_STRIP = 8192  # candidates: enough to fill the device, and few enough to notice Ctrl-C
_PAIRS_AT_ONCE = 16
_WORD_BYTES = 32 * 64  # what listing takes for a word whose pairs are all live
_LEAST_WEIGHT = 2.0**-40  # of the largest


class CudaTiles(Tiles):
    """Half the device's memory is for rows, and targets that do not fit stream through it."""

    space: Dense
    screens = is_remote = True

    def __init__(self, space: Dense, resources: Resources, spare: int) -> None:
        assert resources.device is not None
        fits = space.cells * space.lossless.itemsize <= spare // 3 and not space.is_mapped
        super().__init__(space := space.with_vectors() if fits else space, resources)
        self.device, self.units, self.room = (
            resources.device,
            Units.of(space),
            resources.device.memory // 8,
        )
        self.host_room = max(spare // 8, _WORD_BYTES)
        self.nbytes = space.nbytes + thread_bytes(space) + min(self.host_room, self.room)
        span, height, (n, m) = TILING["SPAN"], TILING["HEIGHT"], space.shape
        with self.device.current():
            sides = [
                DeviceRows(space, i, self.units, self.device.place, TILING["DEPTH"], self.room)
                for i in (0, 1)
            ]
            self.A, self.V = sides[space.symmetric], sides[1]
            least = (
                8 * max(span * self.V.row_bytes, 4 * span * height, CONVERSION_BYTES * self.V.width)
                + 160 * m
            )
            if self.device.memory < least:
                raise ValueError(
                    f"The GPU memory for this run is {self.device.memory:,} bytes, and it needs {least:,}. "
                    "Raise device_memory, free some of the GPU's, or use fewer threads."
                )
            self.most_targets = 4 * self.room // self.V.row_bytes // span * span
            if m <= self.most_targets:
                self.V.hold(span)
                if (
                    not space.symmetric
                    and whole(n, height) * self.A.row_bytes + whole(m, span) * self.V.row_bytes
                    <= 4 * self.room
                ):
                    self.A.hold(height)
            else:
                self.most_targets = (
                    max(self.most_targets // 2 // span, 1) * span
                )  # two are there at a changeover
        self.heaviest, self._weight = 1.0, torch.zeros(m, device=self.device.place)
        self._min_loss: Any = None
        self._known: tuple[Array, Any] = (np.empty(0), None)  # the last thresholds, here and there

    def weighted(self, weight: Array, min_loss: Array | None = None) -> Self:
        other, m = super().weighted(weight, min_loss), self.space.shape[1]
        other.heaviest = float(weight.max()) or 1.0
        shares = weight[:m].astype(float) / other.heaviest
        other._weight = self._sent(np.where(shares > 0, np.maximum(shares, _LEAST_WEIGHT), 0))
        other._min_loss = None if min_loss is None else -self._rounded_up(-min_loss[:m])
        return other

    def _sent(self, values: Array) -> Any:
        return torch.tensor(values, device=self.device.place)

    def _rounded_up(self, losses: Array) -> Any:
        """Losses in the device's units, in float32."""
        x = (self._sent(losses).double() / self.units.loss).clamp(-1e38, 1e38)
        return torch.where(
            (x == 0) | ((x == 1) & self.space.scale.is_binary), x, x + x.abs() * 2.0**-22 + TINY
        ).float()

    def _for_targets(self, values: Any, rows: Rows, padding: float) -> Any:
        """Values for these targets, in float32 and padded to whole spans."""
        out = torch.full((whole(count(rows), TILING["SPAN"]),), padding, device=self.device.place)
        out[: count(rows)] = values[rows if isinstance(rows, slice) else self._sent(rows).long()]
        return out

    def _threshold(self, threshold: Array) -> Any:
        """Thresholds on the device. Those of one step are asked about many times, and sent once."""
        if not np.array_equal(self._known[0], threshold):
            self._known = threshold.copy(), self._rounded_up(threshold[: self.space.shape[1]])
        return self._known[1]

    def _pieces(
        self, candidates: Rows, targets: Rows, pair_bytes: float
    ) -> Iterator[tuple[slice, Block, slice, Block]]:
        """Strips of the candidates against blocks of the targets, with room for so much for each pair."""
        span, height = TILING["SPAN"], TILING["HEIGHT"]
        is_whole = isinstance(targets, slice) and count(targets) == self.space.shape[1]
        most = self.most_targets if is_whole else self.room // self.V.row_bytes
        most = max(min(most, int(self.room / pair_bytes) // height) // span, 1) * span
        with self.device.current():
            for columns, V in self.V.blocks(targets, most, span):
                fitting = int(self.room / (pair_bytes * len(V.facts) + self.A.row_bytes))
                for rows, A in self.A.blocks(
                    candidates, min(max(fitting // height, 1) * height, _STRIP), height
                ):
                    yield rows, A, columns, V

    @cached_property
    def _formula(self) -> dict[str, Any]:
        return {
            "PROFILE": self.space.formula.profile,
            "PRODUCT": not self.space.geometry.of_differences,
        }

    def _launch(self, kernel: Any, A: Block, V: Block, targets: Rows, *arguments: Any) -> None:
        grid = (len(A.facts) // TILING["HEIGHT"], len(V.facts) // TILING["SPAN"])
        is_clipped = self._min_loss is not None
        min_loss = self._for_targets(self._min_loss, targets, 0.0) if is_clipped else V.facts
        fixed = (
            A.halves,
            A.facts,
            V.halves,
            V.facts,
            min_loss,
            self.units.rate,
            self.units.horizon,
        )
        kernel[grid](
            *fixed, *arguments, D=self.V.width, CLIPPED=is_clipped, **self._formula, **TILING
        )

    def _gains(
        self, A: Block, V: Block, columns: slice, threshold: Array | None
    ) -> tuple[Array, Array]:
        """Upper bounds on the gains and, if there are no thresholds, about each row's largest loss."""
        size, shape = len(A.places), (2, len(V.facts) // TILING["SPAN"], len(A.facts))
        sums, largest = torch.empty(shape, dtype=torch.float32, device=self.device.place)
        weight = self._for_targets(self._weight, columns, 0.0)
        now = (
            weight
            if threshold is None
            else self._for_targets(self._threshold(threshold), columns, -1e38)
        )
        self._launch(
            kernels.gains, A, V, columns, now, weight, sums, largest, shape[2], threshold is None
        )
        found = torch.stack([sums.sum(0, dtype=torch.float64), largest.amax(0).double()])
        gains, farthest = found[:, :size].cpu().numpy()
        roundings = TILING["SPAN"] // TILING["WIDTH"] + TILING["WIDTH"] + 8
        gains = gains + np.abs(gains) * roundings * 2.0**-23
        if threshold is None:  # weights that were raised to the least took too much away
            gains += count(columns) * _LEAST_WEIGHT * farthest
        return gains * (self.units.loss * self.heaviest), farthest

    def _tight_losses(self, A: Block, V: Block, rows: Any, columns: Any) -> Any:
        """The losses of these pairs of the blocks' rows, to within float32's rounding."""
        out, units = (
            torch.empty(len(rows), dtype=torch.float32, device=self.device.place),
            self.units,
        )
        if len(out):
            kernels.pair_losses[(-(-len(out) // _PAIRS_AT_ONCE),)](
                A.original, A.scale, V.original, V.scale, A.places[rows], V.places[columns],
                self._sent(np.array([units.length, units.noise])), units.rate, units.horizon, out, len(out),
                D=self.space.dimensions, BLOCK=_PAIRS_AT_ONCE, **self._formula,
            )  # fmt: skip
        return out

    def _to_host(self, losses: Any) -> Array:
        return (losses.double() * self.units.loss).to(getattr(torch, self.dtype.name)).cpu().numpy()

    def _list(
        self, A: Block, V: Block, columns: slice, threshold: Array
    ) -> Iterator[tuple[int, PairLists]]:
        """The strip's live pairs, in runs of its rows that fit in memory."""
        place, now = (
            self.device.place,
            self._for_targets(self._threshold(threshold), columns, -np.inf),
        )
        words = torch.empty((len(A.facts), len(V.facts) // 32), dtype=torch.int32, device=place)
        self._launch(kernels.live_bits, A, V, columns, now, words, words.shape[1])
        ends = words[: len(A.places)].count_nonzero(1).cumsum(0).cpu().numpy()
        turns = ends // max(min(self.room, 8 * self.host_room) // _WORD_BYTES, 1)
        lanes = torch.arange(32, dtype=torch.int32, device=place)
        cuts = [0, *(1 + np.flatnonzero(np.diff(turns))).tolist(), len(ends)]
        for first, end in pairwise(cuts):
            rows, word = words[first:end].nonzero().T
            which, bit = ((words[first + rows, word, None] >> lanes) & 1).nonzero().T
            rows, targets = rows[which], word[which] * 32 + bit
            losses = self._tight_losses(A, V, first + rows, targets)
            if self._min_loss is not None:
                losses = torch.maximum(losses, self._min_loss[columns.start + targets])
            live = (losses < now[targets]).nonzero()[:, 0]
            start = np.append(0, rows[live].bincount(minlength=end - first).cumsum(0).cpu().numpy())
            targets = (columns.start + targets[live]).int().cpu().numpy()
            yield first, PairLists(start, targets, self._to_host(losses[live]))

    def sweep(self, candidates: Array, sweep: Sweep) -> Array:
        gains, largest = (
            np.zeros((len(sweep.thresholds), len(candidates))),
            np.zeros(len(candidates)),
        )
        everyone, done = slice(0, self.space.shape[1]), 0
        for rows, A, columns, V in self._pieces(candidates, everyone, 0.5 if sweep.keep else 0.01):
            farthest = None
            for level, threshold in enumerate(sweep.thresholds if sweep.sums_gains else ()):
                is_plain = sweep.uncovered and not level
                found = self._gains(A, V, columns, None if is_plain else threshold)
                gains[level, rows] += found[0]
                farthest = found[1] if is_plain else farthest
            if sweep.farthest is not None:
                farthest = self._gains(A, V, columns, None)[1] if farthest is None else farthest
                largest[rows] = np.maximum(largest[rows], farthest)
            for first, pairs in (
                self._list(A, V, columns, sweep.thresholds[-1]) if sweep.keep else ()
            ):
                sweep.keep(rows.start + first, pairs)  # type: ignore[misc]
            if sweep.announce:
                done += count(rows) * count(columns)
                self.resources.report("comparing rows", done, len(candidates) * everyone.stop)
        if sweep.matrix is not None:
            sweep.matrix[:, everyone] = self.losses(candidates, everyone)[:, everyone]
        if sweep.farthest is not None:
            sweep.farthest.append(self._farthest(candidates, largest))
        return gains

    def _matrices(
        self, candidates: Rows, targets: Rows
    ) -> Iterator[tuple[slice, Block, slice, Block, Any]]:
        """`_pieces`, each with its losses."""
        for rows, A, columns, V in self._pieces(candidates, targets, 32):
            out = torch.empty(
                (len(A.facts), len(V.facts)), dtype=torch.float32, device=self.device.place
            )
            self._launch(kernels.matrix, A, V, numbers(targets)[columns], out, out.shape[1])
            yield rows, A, columns, V, out[: count(rows), : count(columns)]

    def _farthest(self, candidates: Array, largest: Array) -> float:
        """The largest exact loss. Each row is within the largest distance of the centre, or nearly."""
        enough = largest.max() * (1 - 2.0**-7 - self.space.dimensions * 2.0**-19)
        far, record = candidates[largest >= enough], 0.0
        for rows, _, columns, _, losses in self._matrices(far, slice(0, self.space.shape[1])):
            own, targets = ((losses.amax(axis) >= enough).cpu().numpy() for axis in (1, 0))
            own, targets = far[rows][own], columns.start + np.flatnonzero(targets)
            for i in runs(len(own), 64):
                for j in runs(len(targets), 64):
                    record = max(
                        record, farthest_in_float64(self.space, self.resources, own[i], targets[j])
                    )
        return record

    def losses(self, candidates: Rows, targets: Rows) -> Array:
        matrix = aligned((count(candidates), padded(count(targets))), self.dtype)
        for rows, _, columns, _, losses in self._matrices(candidates, targets):
            matrix[rows, columns] = self._to_host(losses)
        matrix[:, count(targets) :] = matrix[:, :1]
        return matrix

    def sums(
        self, candidates: Array, targets: Array, constant: float, caps: Array | None, axis: int
    ) -> Array:
        """On the CPU, since float16 is too coarse for sums that are not bounds."""
        return ProductTiles(self.space, self.resources, 0).sums(
            candidates, targets, constant, caps, axis
        )

    def nearest(self, candidates: slice, targets: Rows, names: Array, found: Neighbours) -> None:
        few = found.losses.shape[1]
        for rows, A, columns, V, bounds in self._matrices(candidates, targets):
            near, losses = self._nearest(A, V, bounds, min(few, len(bounds)))
            own, offered = numbers(targets)[columns], names[candidates][rows][near]
            losses, offered = (
                np.hstack([found.losses[own], losses]),
                np.hstack([found.rows[own], offered]),
            )
            order = np.argsort(losses, axis=1, kind="stable")[
                :, few - 1 :: -1
            ]  # falling, as a heap may be
            found.losses[own] = np.take_along_axis(losses, order, 1)
            found.rows[own] = np.take_along_axis(offered, order, 1)

    def _nearest(self, A: Block, V: Block, bounds: Any, few: int) -> tuple[Array, Array]:
        """For each target, some candidates among which are its nearest few, and their losses."""
        size = few + 4
        while True:  # among near-copies, the bounds tie, so more are looked at
            least, near = bounds.T.topk(min(size, len(bounds)), largest=False)
            each = torch.arange(len(near), device=self.device.place).repeat_interleave(
                near.shape[1]
            )
            losses = self._tight_losses(A, V, near.reshape(-1), each).view(near.shape)
            enough = losses.kthvalue(few).values
            if size >= len(bounds) or (least[:, -1] >= enough - 0.02 * enough.abs()).all():
                return near.cpu().numpy(), self._to_host(losses)
            size *= 4

    def check(self) -> None:
        """Hold a sample of each kernel's bounds to the exact losses, in case the card rounds differently."""
        n, m = self.space.shape
        rows, targets = np.unique(scattered(32, n)), np.unique(scattered(512, m))
        exact = np.array([self.space.losses(row, targets) for row in rows.tolist()])
        threshold, is_sampled = np.full(m, -np.inf), np.isin(np.arange(m), targets)
        threshold[targets] = np.median(exact, axis=0) + 1e-6 * np.abs(exact).max(axis=0)
        tiles, gaps = self.weighted(is_sampled * 1.0), np.maximum(threshold[targets] - exact, 0)
        listed = np.full(exact.shape, np.inf)
        for own, (live, losses) in zip(
            listed, tiles.live_pairs(rows, threshold).each(), strict=True
        ):
            own[np.searchsorted(targets, live)] = losses
        if not (
            (tiles.losses(rows, targets)[:, : len(targets)] <= exact).all()
            and (tiles.bound_gains(rows, threshold) >= gaps.sum(axis=1)).all()
            and (listed <= exact)[gaps > 0].all()
        ):
            raise DeviceError(
                "This GPU rounds more than handful allows for, so its picks could be wrong. "
                "Leave out device to use the CPU."
            )
