"""What is taken from a tile of losses: gains, live pairs, and each target's nearest candidates."""

import math

from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import inline, kernel
from handful.runtime.compiled.lanes import WIDTH, bits, fma, like, load, lowest_bit, store, total
from handful.similarities.dense import Vectors, exact_loss
from handful.tiles.protocol import Neighbours, Pairs

STRIP = 4 * WIDTH  # columns whose tests fill one word of bits


@kernel
def add_gains(
    tile: Array, weight: Array, thresholds: Array, first: int, uncovered: bool, gains: Array
) -> None:
    """gains[r, i] += Σⱼ weight[j] max(0, thresholds[r, j] - tile[i, j]), for the targets from `first` on.

    `uncovered`: nothing is covered at the first set of thresholds, so that sum is -Σⱼ weight[j] tile[i, j].
    """
    zero = like(tile, 0.0)
    for i in range(0, len(tile), 2):
        twin = min(i + 1, len(tile) - 1)  # two rows at once share their loads and hide latency
        for r in range(len(thresholds)):
            plain = uncovered and r == 0
            lowest = like(tile, -math.inf) if plain else zero
            one = other = zero
            for j in range(0, tile.shape[1], WIDTH):
                threshold, w = (
                    zero if plain else load(thresholds, (r, first + j)),
                    load(weight, first + j),
                )
                one = fma(max(threshold - load(tile, (i, j)), lowest), w, one)
                other = fma(max(threshold - load(tile, (twin, j)), lowest), w, other)
            gains[r, i] += total(one)
            gains[r, twin] += total(other) if twin != i else 0.0


@kernel
def add_mirrored_gains(
    tile: Array, weight: Array, thresholds: Array, first: int, uncovered: bool, gains: Array
) -> None:
    """`add_gains` of the tile's transpose, for a tile of whole lanes both ways."""
    zero = like(tile, 0.0)
    for i in range(0, len(tile), 4):
        v = first + i
        for r in range(len(thresholds)):
            plain = uncovered and r == 0
            lowest = like(tile, -math.inf) if plain else zero
            b0, b1, b2, b3 = (
                thresholds[r, v],
                thresholds[r, v + 1],
                thresholds[r, v + 2],
                thresholds[r, v + 3],
            )
            if plain:
                b0 = b1 = b2 = b3 = thresholds.dtype.type(0)
            w0, w1, w2, w3 = weight[v], weight[v + 1], weight[v + 2], weight[v + 3]
            for j in range(0, tile.shape[1], WIDTH):
                sums = fma(max(b0 - load(tile, (i, j)), lowest), w0, load(gains, (r, j)))
                sums = fma(max(b1 - load(tile, (i + 1, j)), lowest), w1, sums)
                sums = fma(max(b2 - load(tile, (i + 2, j)), lowest), w2, sums)
                store(gains, (r, j), fma(max(b3 - load(tile, (i + 3, j)), lowest), w3, sums))


@kernel
def list_pairs(
    tile: Array, row: int, first_candidate: int, first_target: int, threshold: Array, out: Pairs
) -> tuple[int, int]:
    """List the pairs under their thresholds from this row on, while they are sure to fit.

    Returns the next row, and how many pairs were listed.
    """
    count, width = 0, tile.shape[1]
    while row < len(tile) and count + width <= len(out.targets):
        for j in range(0, width, STRIP):
            live = 0
            for lane in range(0, min(STRIP, width - j), WIDTH):
                under = load(tile, (row, j + lane)) < load(threshold, first_target + j + lane)
                live |= bits(under) << lane
            while live:
                column = j + lowest_bit(live)
                out.candidates[count], out.targets[count] = (
                    first_candidate + row,
                    first_target + column,
                )
                out.losses[count] = tile[row, column]
                count += 1
                live &= live - 1
        row += 1
    return row, count


@kernel
def list_mirrored_pairs(
    tile: Array, column: int, first_candidate: int, first_target: int, threshold: Array, out: Pairs
) -> tuple[int, int]:
    """`list_pairs` of the tile's transpose. It goes by strips, so that few candidates are in play."""
    count, width = 0, tile.shape[1]
    while column < width and count + STRIP * len(tile) <= len(out.targets):
        for i in range(len(tile)):
            live = 0
            for lane in range(0, min(STRIP, width - column), WIDTH):
                live |= bits(load(tile, (i, column + lane)) < threshold[first_target + i]) << lane
            while live:
                j = column + lowest_bit(live)
                out.candidates[count], out.targets[count] = first_candidate + j, first_target + i
                out.losses[count] = tile[i, j]
                count += 1
                live &= live - 1
        column += STRIP
    return column, count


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
