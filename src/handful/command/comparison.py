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
    problem: Problem, picks: Selection, is_coverage: bool, resources: Resources
) -> Comparison:
    """Set the picks beside random samples. `is_coverage`: their gains are already the problem's."""
    is_distance, total = picks.distances is not None, problem.weight.sum()
    problem = problem.without_constant()

    def curve(result: Selection) -> Array:
        to_come = np.append(np.cumsum(result.gains[:0:-1])[::-1], 0)
        return (result.value - to_come if result.cost is None else result.cost + to_come) / total

    samples = random_picks(
        problem.eligible(), len(picks), 5 if len(picks) * len(problem.weight) < _QUICK_PAIRS else 1
    )
    unit = " in km" if problem.measure.similarity == "haversine" else ""
    return Comparison(
        f"mean {'distance' if is_distance else 'similarity'}{unit} to the nearest pick",
        is_distance,
        curve(picks if is_coverage else evaluate(problem, picks.indices, resources)),
        np.array([curve(evaluate(problem, rows, resources)) for rows in samples]),
    )
