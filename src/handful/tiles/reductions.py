"""What is taken from a tile of losses: gains, live pairs, and each target's nearest candidates."""

import math
from typing import NamedTuple

import numpy as np

from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import inline, int64, kernel
from handful.runtime.compiled.lanes import (
    WIDTH,
    bits,
    fma,
    largest,
    like,
    load,
    lowest_bit,
    store,
    total,
    where,
    widen,
)
from handful.similarities.dense import Vectors, exact_loss
from handful.similarities.space import PairLists
from handful.tiles.protocol import Neighbours


class Request(NamedTuple):
    """What to take from a tile. See `Sweep`."""

    weight: Array
    thresholds: Array
    first_candidate: int  # in a mirrored tile, which has whole lanes both ways
    first_target: int
    uncovered: bool
    sums_gains: bool
    marks_live: bool
    finds_largest: bool
    mirrored: bool  # whether the transpose is reduced too


class Summary(NamedTuple):
    """What was taken. Bit j of live[i, g] says that the pair (i, 16 g + j) is live at the last level."""

    gains: Array  # (levels, rows)
    live: Array  # (rows, columns / 16)
    largest: Array  # (rows,)
    mirrored_gains: Array  # (levels, columns)
    mirrored_live: Array  # (rows / 16, columns)


@inline
def _sum_gains(tile: Array, top: int, bottom: int, request: Request, gains: Array) -> None:
    """gains[r, i] = Σⱼ weight[j] max(0, thresholds[r, j] - tile[i, j]), or -Σⱼ weight[j] tile[i, j]."""
    zero, first = like(tile, 0.0), request.first_target
    for a in range(top, bottom, 4):  # four rows at once share their loads and hide latency
        b, c, d = min(a + 1, bottom - 1), min(a + 2, bottom - 1), min(a + 3, bottom - 1)
        for r in range(len(request.thresholds)):
            plain = request.uncovered and r == 0
            lowest = like(tile, -math.inf) if plain else zero
            sum_a = sum_b = sum_c = sum_d = zero
            for j in range(0, tile.shape[1], WIDTH):
                now = zero if plain else load(request.thresholds, (r, first + j))
                weight = load(request.weight, first + j)
                sum_a = fma(max(now - load(tile, (a, j)), lowest), weight, sum_a)
                sum_b = fma(max(now - load(tile, (b, j)), lowest), weight, sum_b)
                sum_c = fma(max(now - load(tile, (c, j)), lowest), weight, sum_c)
                sum_d = fma(max(now - load(tile, (d, j)), lowest), weight, sum_d)
            gains[r, a], gains[r, b] = total(sum_a), total(sum_b)
            gains[r, c], gains[r, d] = total(sum_c), total(sum_d)


@inline
def _add_mirrored_gains(tile: Array, top: int, bottom: int, request: Request, gains: Array) -> None:
    """The same for the tile's transpose."""
    zero, weight = like(tile, 0.0), request.weight
    for i in range(top, bottom, 4):
        v = request.first_candidate + i
        w0, w1, w2, w3 = weight[v], weight[v + 1], weight[v + 2], weight[v + 3]
        for r in range(len(request.thresholds)):
            now, lowest = request.thresholds, zero
            t0, t1, t2, t3 = now[r, v], now[r, v + 1], now[r, v + 2], now[r, v + 3]
            if request.uncovered and r == 0:
                t0 = t1 = t2 = t3 = now.dtype.type(0)
                lowest = like(tile, -math.inf)
            for j in range(0, tile.shape[1], WIDTH):
                sums = fma(max(t0 - load(tile, (i, j)), lowest), w0, load(gains, (r, j)))
                sums = fma(max(t1 - load(tile, (i + 1, j)), lowest), w1, sums)
                sums = fma(max(t2 - load(tile, (i + 2, j)), lowest), w2, sums)
                store(gains, (r, j), fma(max(t3 - load(tile, (i + 3, j)), lowest), w3, sums))


@kernel
def summarise(tile: Array, start: int, stop: int, request: Request, summary: Summary) -> None:
    """Reduce these rows of a tile, sixteen at a time, so that they are read from memory only once."""
    last = len(request.thresholds) - 1
    for top in range(start, stop, WIDTH):
        bottom = min(top + WIDTH, stop)
        if request.sums_gains:
            _sum_gains(tile, top, bottom, request, summary.gains)
        if request.sums_gains and request.mirrored:
            _add_mirrored_gains(tile, top, bottom, request, summary.mirrored_gains)
        for j in range(0, tile.shape[1] if request.marks_live else 0, WIDTH):
            now = load(request.thresholds, (last, request.first_target + j))
            for i in range(top, bottom):
                summary.live[i, j // WIDTH] = bits(load(tile, (i, j)) < now)
            if request.mirrored:
                word, bit = like(summary.mirrored_live, 0.0), like(summary.mirrored_live, 1.0)
                for i in range(WIDTH):  # sums of distinct powers of two are exact
                    own = request.thresholds[last, request.first_candidate + top + i]
                    word, bit = where(load(tile, (top + i, j)) < own, word + bit, word), bit + bit
                store(summary.mirrored_live, (top // WIDTH, j), word)
        for i in range(top, bottom if request.finds_largest else top):
            most = load(tile, (i, 0))
            for j in range(WIDTH, tile.shape[1], WIDTH):
                most = max(most, load(tile, (i, j)))
            summary.largest[i] = largest(most)


@kernel
def list_marked(tile: Array, live: Array, first_target: int, row: int, out: PairLists) -> int:
    """List the marked pairs from this row on, while they are sure to fit, and count the rows listed."""
    count, first, groups = 0, row, live.shape[1]
    while row < len(live) and count + tile.shape[1] <= len(out.targets):
        for group in range(0, groups, 4):  # longer words mean fewer mispredicted loop ends
            word = 0
            for part in range(4):
                marks = int64(live[row, min(group + part, groups - 1)])
                word |= (marks if group + part < groups else 0) << (WIDTH * part)
            while word:
                column = WIDTH * group + lowest_bit(word)
                out.targets[count], out.losses[count] = first_target + column, tile[row, column]
                count += 1
                word &= word - 1
        row += 1
        out.start[row - first] = count
    return row - first


@inline
def _replace_farthest(losses: Array, rows: Array, loss: float, row: int) -> None:
    at, last = 0, len(rows) - 1
    while 2 * at < last:
        child = 2 * at + 1
        child += losses[min(child + 1, last)] > losses[child]
        if losses[child] <= loss:
            break
        losses[at], rows[at] = losses[child], rows[child]
        at = child
    losses[at], rows[at] = loss, row


@kernel
def offer_neighbours(
    tile: Array,
    first: int,
    targets: Array,
    names: Array,
    blur: Array,
    vectors: Vectors,
    threshold: Array,
    found: Neighbours,
) -> None:
    """Put each pair that is under its target's threshold in place of that target's farthest.

    A loss under its candidate's `blur` may be mostly rounding error, so it is computed exactly.
    """
    for i in range(len(tile)):
        for j in range(0, tile.shape[1], WIDTH):
            live = bits(load(tile, (i, j)) < load(threshold, j))
            while live:
                column = j + lowest_bit(live)
                target, loss = targets[column], float(tile[i, column])
                if loss < blur[i]:
                    loss = exact_loss(vectors, first + i, target)
                heap = found.losses[target]
                if loss < heap[0]:
                    _replace_farthest(heap, found.rows[target], loss, names[first + i])
                    threshold[column] = heap[0]
                live &= live - 1


def matrix_gains(matrix: Array, weight: Array, threshold: Array, uncovered: bool) -> Array:
    """The gain of each row of a matrix of losses, whose rows are whole lanes long."""
    request = Request(weight, threshold[None], 0, 0, uncovered, True, False, False, False)
    summarise(matrix, 0, len(matrix), request, summary := new_summary(matrix, request))
    return summary.gains[0]


@kernel
def _sum_capped(tile: Array, constant: float, caps: Array, by_row: Array, by_column: Array) -> None:
    for i in range(len(tile)):
        sums = widen(0.0)
        for j in range(0, len(caps), WIDTH):
            terms = min(constant - widen(load(tile, (i, j))), load(caps, j))
            sums += terms
            store(by_column, j, load(by_column, j) + terms)
        by_row[i] = total(sums)


def capped_sums(tile: Array, constant: float, caps: Array, axis: int) -> Array:
    """The sums of min(constant - loss, its column's cap) along an axis. No loss is over the constant."""
    by_row, (by_column, whole_lanes) = np.empty(len(tile)), np.zeros((2, tile.shape[1]))
    whole_lanes[: len(caps)] = caps
    _sum_capped(tile, float(constant), whole_lanes, by_row, by_column)
    return by_row if axis else by_column[: len(caps)]


def new_summary(tile: Array, request: Request) -> Summary:
    """Room for what the request takes from the tile."""
    (rows, columns), levels = tile.shape, len(request.thresholds)
    marked = rows * request.marks_live
    return Summary(
        np.zeros((levels, rows)),
        np.empty((marked, columns // WIDTH), np.uint16),
        np.empty(rows),
        np.zeros((levels * request.mirrored, columns), tile.dtype),
        np.empty((marked * request.mirrored // WIDTH, columns), np.float32),
    )
