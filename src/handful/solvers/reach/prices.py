"""How much any k picks can cover.

Give each target a price. The targets that k picks cover are together priced at most the k largest
profits, where a row's profit is the price of all that it reaches. So the weight covered is at most
what that sum buys, best value first. That holds for any prices. The best are the duals of the covering
linear program, which are found by coordinate ascent on its entropic smoothing.
"""

import math
from collections.abc import Callable

import numpy as np

from handful.constraints.quotas import Quotas
from handful.inputs.arrays import Array, runs
from handful.runtime.compiled.jit import kernel
from handful.solvers.reach.graph import Graph, Reach

_SHARPNESS = (
    4.0,
    1500.0,
)  # the first and last; the smoothing costs about 3 / sharpness of the bound
_WORK, _SWEEPS = 8e9, (150, 600)  # in pairs, and the fewest and most sweeps that it is spent on


@kernel
def _sweep(
    graph: Graph, sharpness: float, limit: float, order: Array, prices: Array, use: Array
) -> None:
    """Set each price so that its target is covered just once, where use = exp(sharpness (profit - 1))."""
    for v in order:
        rivals, covers = graph.candidates[graph.target_start[v] : graph.target_start[v + 1]], 1e-200
        for a in rivals:
            covers += use[a]
        price = min(max(prices[v] - math.log(covers) / sharpness, 0.0), limit * graph.weight[v])
        if price != prices[v]:
            factor, prices[v] = math.exp(sharpness * (price - prices[v])), price
            for a in rivals:
                use[a] *= factor


@kernel
def _use(graph: Graph, sharpness: float, prices: Array, use: Array) -> None:
    use[:] = -1.0
    for v in range(len(prices)):
        if prices[v]:
            for a in graph.candidates[graph.target_start[v] : graph.target_start[v + 1]]:
                use[a] += prices[v]
    for a in range(len(use)):
        use[a] = math.exp(min(max(sharpness * use[a], -400.0), 100.0))


def find_prices(graph: Graph, k: int | None, goes_on: Callable[[], bool]) -> Array:
    """Prices that show what k picks can cover or, with None, how many picks cover everything."""
    prices, use = np.zeros(len(graph.weight)), np.empty(len(graph.rows))
    order = np.argsort(np.diff(graph.target_start), kind="stable")  # hard targets get priced first
    limit = math.inf if k is None else k / graph.weight.sum()  # on a price, for each unit of weight
    sweeps = int(np.clip(_WORK / (len(graph.targets) + 1), *_SWEEPS))
    for sharpness in np.geomspace(*_SHARPNESS, sweeps).tolist():
        _use(graph, sharpness, prices, use)
        for run in runs(len(order), 1 << 16):
            _sweep(graph, sharpness, limit, order[run], prices, use)
        if k is not None:
            limit *= np.clip(k / use.sum(), 0.5, 2) ** min(1, 20 / sharpness)
        if not goes_on():
            break
    return prices


class CoverBound:
    """What some prices prove of all the candidates, in the graph or not."""

    def __init__(self, reach: Reach, graph: Graph, prices: Array) -> None:
        weight, price = reach.start.weight, np.zeros(len(reach.start.weight))
        price[graph.open] = np.where(prices > 1e-6 * prices.max(initial=0), prices, 0)
        price /= price.max() or 1
        self.profits, self.rows = reach.profits(price), np.flatnonzero(reach.eligible)
        self.rows = self.rows[np.argsort(-self.profits[self.rows], kind="stable")]
        targets = np.flatnonzero(reach.reachable)
        targets = targets[np.argsort(price[targets] / weight[targets], kind="stable")]
        self.spent = np.append(0, price[targets].cumsum())
        self.bought = reach.covered + np.append(0, weight[targets].cumsum())

    def _bought_by(self, money: Array | float) -> Array:
        return np.interp(money * (1 + 1e-9) + 1e-12, self.spent, self.bought) * (1 + 1e-12)

    def most_weight(self, quotas: Quotas) -> float:
        """No set under the quotas covers more, with the given rows."""
        return float(self._bought_by(self.profits[quotas.first_full_set(self.rows)].sum()))

    def fewest_picks(self, weight: float) -> int:
        """No fewer picks cover so much."""
        most = self._bought_by(np.append(0, self.profits[self.rows].cumsum()))
        return int(np.count_nonzero(most < weight * (1 - 1e-12)))
