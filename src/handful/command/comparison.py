"""How the picks compare with random rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from handful.aliases import Array
from handful.engines.queue import Ranking
from handful.figures.gains import random_picks
from handful.objectives.facility_location import FacilityLocation
from handful.progress import running
from handful.selection import Selection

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


def compare(f: FacilityLocation, picks: Selection, options: dict[str, Any]) -> Comparison:
    """Set the picks beside random samples. It works in losses, so it needs no pass for the constant."""
    scale, total = f.space.scale, f.weight.sum()

    def curve(gains: Array, final_loss: float) -> Array:
        loss = (final_loss + np.append(np.cumsum(gains[:0:-1])[::-1], 0)) / total
        return loss if scale.is_distance else (scale.top or 0) - loss

    def measured(rows: Array) -> Array:
        with running(**options) as resources:
            state = f.start(Ranking(), resources)
            gains = np.array(state.add_all(rows))
            return curve(gains, float(f.weight @ state.engine.outcome()[0]))

    samples = random_picks(f, len(picks), 5 if len(picks) * len(f.weight) < _QUICK_PAIRS else 1)
    unit = " in km" if f.similarity == "haversine" else ""
    quantity = f"mean {'distance' if scale.is_distance else 'similarity'}{unit} to the nearest pick"
    return Comparison(
        quantity,
        scale.is_distance,
        measured(picks.indices),
        np.array([measured(rows) for rows in samples]),
    )
