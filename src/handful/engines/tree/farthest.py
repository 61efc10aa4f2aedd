"""The largest separation between a candidate and a target, by branch and bound."""

from handful.engines.tree.bounds import Scratch
from handful.engines.tree.layout import Index, list_roots
from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import kernel
from handful.runtime.compiled.lanes import WIDTH, bits, largest, load, lowest_bit, widen
from handful.similarities.formula import Formula, accumulate, loss

_STRIDE = 2_654_435_761  # a prime: visits the cells in a scrambled order, so records come early


@kernel
def farthest_loss(
    formula: Formula, index: Index, points: Array, scratch: Scratch, best: float
) -> tuple[float, float]:
    """The largest separation from these points, or `best` if that is larger, and its loss."""
    low, high, stack = scratch.low, scratch.high, scratch.groups
    cells = (len(points) + WIDTH - 1) // WIDTH
    for turn in range(cells):
        start = turn * _STRIDE % cells * WIDTH
        stop = min(start + WIDTH, len(points))
        for j in range(len(index.axes)):
            low[j] = high[j] = points[start, j]
            for i in range(start, stop):
                low[j], high[j] = min(low[j], points[i, j]), max(high[j], points[i, j])
        depth = list_roots(index, stack)
        while depth:
            depth -= 1
            group = stack[depth]
            u = widen(0.0)
            for j in range(len(index.axes)):
                lows = load(index.low, (j, group))
                highs = (
                    load(index.high, (j, group - index.leaves)) if group >= index.leaves else lows
                )
                u = accumulate(formula, u, max(highs - low[j], high[j] - lows), j)
            beyond = bits(best < u)
            while beyond and group >= index.leaves:
                stack[depth] = index.below[group - index.leaves + lowest_bit(beyond)]
                depth += 1
                beyond &= beyond - 1
            for i in range(start, stop if beyond else start):
                u = widen(0.0)
                for j in range(len(index.axes)):
                    u = accumulate(formula, u, abs(load(index.low, (j, group)) - points[i, j]), j)
                best = max(best, largest(u))
    return best, loss(formula, best)
