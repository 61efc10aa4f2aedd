"""How the picks compare with random rows."""

from dataclasses import dataclass

import numpy as np

from handful.figures.gains import random_picks
from handful.inputs.arrays import Array
from handful.problem.problem import Problem
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.solvers.evaluation import evaluate

_QUICK_PAIRS = 2e6  # with more pairs of picks and rows than this, one random sample has to do


def share(part: float) -> str:
    """A share in per cent, which is only 100% if nothing is lacking."""
    return "100%" if part > 1 - 1e-12 else "over 99.9%" if part > 0.999 else f"{part:.1%}"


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
        if self.quantity.startswith("share"):
            return f"The {self.quantity} is {share(ours)}, against {share(random)} for as many random picks."
        change = (
            f" ({abs(ours / random - 1):.0%} {'less' if ours <= random else 'more'})"
            if self.is_distance and random
            else ""
        )
        return f"The {self.quantity} is {ours:.4g}, against {random:.4g} for as many random rows{change}."


def compare(
    problem: Problem, picks: Selection, is_coverage: bool, resources: Resources
) -> Comparison:
    """Set the picks beside random samples. `is_coverage`: their gains are already the problem's."""
    is_reach, total = problem.measure.scale.is_binary, problem.weight.sum()
    is_distance = picks.distances is not None and not is_reach
    problem = problem.without_constant()

    def curve(result: Selection) -> Array:
        to_come = np.append(np.cumsum(result.gains[:0:-1])[::-1], 0)
        return (
            result.value - to_come if result.cost is None or is_reach else result.cost + to_come
        ) / total

    samples = random_picks(
        problem.eligible(), len(picks), 5 if len(picks) * len(problem.weight) < _QUICK_PAIRS else 1
    )
    things = "places" if problem.measure.is_precomputed else "rows"
    unit = " in km" if problem.measure.similarity == "haversine" else ""
    quantity = f"mean {'distance' if is_distance else 'similarity'}{unit} to the nearest pick"
    return Comparison(
        f"share of the {'weight' if problem.weighted else things} in reach"
        if is_reach
        else quantity,
        is_distance,
        curve(picks if is_coverage else evaluate(problem, picks.indices, resources)),
        np.array([curve(evaluate(problem, rows, resources)) for rows in samples]),
    )
