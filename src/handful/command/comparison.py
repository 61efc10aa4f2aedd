"""How the picks compare with random rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from handful.figures.gains import random_picks
from handful.inputs.arrays import Array
from handful.objectives.facility_location import FacilityLocation
from handful.selection import Selection
from handful.solvers.approximate.sharded import Sharded

_QUICK_PAIRS = 2e6  # with more pairs of picks and rows than this, one random sample has to do


@dataclass
class Comparison:
    """The mean distance or similarity to the nearest pick, after each pick."""

    quantity: str
    is_distance: bool
    ours: Array
    random: Array  # a row for each sample

    def sentence(self) -> str:
        """The comparison in words."""
        ours, random = self.ours[-1], self.random[:, -1].mean()
        change = (
            f" ({abs(ours / random - 1):.0%} {'less' if ours <= random else 'more'})"
            if self.is_distance and random
            else ""
        )
        return f"The {self.quantity} is {ours:.4g}, against {random:.4g} for as many random rows{change}."


def compare(
    f: FacilityLocation | Sharded, picks: Selection, is_coverage: bool, options: dict[str, Any]
) -> Comparison:
    """Set the picks beside random samples. `is_coverage`: their gains are already those of f."""
    is_distance, total = picks.distances is not None, f.weight.sum()
    if isinstance(f, FacilityLocation):
        f = f.without_constant()

    def curve(result: Selection) -> Array:
        to_come = np.append(np.cumsum(result.gains[:0:-1])[::-1], 0)
        return (result.value - to_come if result.cost is None else result.cost + to_come) / total

    samples = random_picks(f, len(picks), 5 if len(picks) * len(f.weight) < _QUICK_PAIRS else 1)
    unit = " in km" if f.similarity == "haversine" else ""
    return Comparison(
        f"mean {'distance' if is_distance else 'similarity'}{unit} to the nearest pick",
        is_distance,
        curve(picks if is_coverage else f.evaluate(picks, **options)),
        np.array([curve(f.evaluate(rows, **options)) for rows in samples]),
    )
