"""Move the prices up the bound, by subgradient steps with momentum."""

from itertools import pairwise

import numpy as np

from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import kernel
from handful.runtime.resources import Resources
from handful.solvers.optimum.core import Core

_MOMENTUM = 0.7
_MEMORY = 0.95  # of the running means of prices and choices


@kernel
def _add_profits(core: Core, prices: Array, first: int, last: int, profits: Array) -> None:
    for target in range(first, last):
        price, weight = prices[target], core.weight[target]
        for i in range(core.target_start[target], core.target_start[target + 1]):
            pair = core.by_target[i]
            if pair["loss"] >= price:
                break
            profits[np.uint32(pair["other"])] += weight * (price - pair["loss"])


@kernel
def _discount_served(core: Core, prices: Array, chosen: Array, heading: Array) -> None:
    for candidate in chosen:
        for i in range(core.candidate_start[candidate], core.candidate_start[candidate + 1]):
            pair = core.by_candidate[i]
            heading[pair["other"]] -= (1 - _MOMENTUM) * (pair["loss"] < prices[pair["other"]])


class Ascent:
    """Prices on one core. A target that is not served gets dearer, and one served twice cheaper."""

    def __init__(
        self, core: Core, prices: Array, highest: Array, reach: Array, resources: Resources
    ) -> None:
        self.core, self.highest, self.reach = core, highest, reach
        self.resources, self.prices = resources, np.minimum(prices, highest)
        # The parts depend on the core alone, so that the threads cannot change a sum.
        parts = 1 if len(core.by_target) < 1 << 20 else 2 if len(core.by_target) < 1 << 23 else 8
        self.spans = list(pairwise(np.linspace(0, len(prices), parts + 1).astype(int).tolist()))
        self.heading, self.mean_prices = np.zeros(len(prices)), self.prices.copy()
        self.popularity = np.zeros(core.candidates)  # how often each was chosen lately
        self.bound, self.best_prices = -np.inf, self.prices
        self.profits = np.zeros(core.candidates)

    def _choose(self, prices: Array) -> Array:
        """The most profitable full set at these prices, whose bound is kept if it is the best yet."""
        parts = np.zeros((len(self.spans), self.core.candidates))
        self.resources.run(
            _add_profits,
            [
                (self.core, prices, *span, part)
                for span, part in zip(self.spans, parts, strict=True)
            ],
        )
        profits = parts.sum(axis=0)
        chosen = self.core.quotas.first_full_set(np.argsort(-profits))
        if (bound := (self.core.weight * prices).sum() - profits[chosen].sum()) > self.bound:
            self.bound, self.best_prices, self.profits = bound, prices.copy(), profits
        return chosen

    def step(self, length: float) -> Array:
        """Move each price by about `length` times its reach. Returns the set that was chosen."""
        chosen = self._choose(self.prices)
        self.heading += (1 - _MOMENTUM) * (1 - self.heading)
        _discount_served(self.core, self.prices, chosen, self.heading)
        self.prices = np.minimum(
            self.prices + length * self.reach * np.maximum(self.heading, -3), self.highest
        )
        self.mean_prices += (1 - _MEMORY) * (self.prices - self.mean_prices)
        self.popularity *= _MEMORY
        self.popularity[chosen] += 1 - _MEMORY
        return chosen

    def try_the_mean(self) -> Array:
        """Steps zigzag across the ridges of the bound, and their mean lies along them."""
        return self._choose(self.mean_prices)
