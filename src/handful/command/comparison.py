"""How the picks compare with random rows."""

from dataclasses import dataclass

import numpy as np

from handful.figures.gains import random_picks
from handful.inputs.arrays import Array, split_by
from handful.problem.problem import Problem
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.solvers.evaluation import evaluate
from handful.solvers.groups import evaluate_within_groups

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


def _random_in_groups(problem: Problem, codes: Array, picks: Array, samples: int) -> list[Array]:
    """Seeded samples in which each row is of the same group as the pick at its place."""
    rng, rows = np.random.default_rng(0), np.flatnonzero(problem.eligible())
    members, turns = (split_by(codes[own], codes.max() + 1) for own in (rows, picks))
    drawn = [np.empty_like(picks) for _ in range(samples)]
    for sample in drawn:
        luck = rng.random(len(rows))
        for own, places in zip(members, turns, strict=True):
            sample[places] = rows[own[np.argsort(luck[own])[: len(places)]]]
    return drawn


def compare(
    problem: Problem, picks: Selection, is_coverage: bool, codes: Array | None, resources: Resources
) -> Comparison:
    """Set the picks beside random samples.

    Args:
        problem: What the picks cover.
        picks: The picks.
        is_coverage: Whether their gains are already the problem's.
        codes: Each row's group, if only picks of its own group cover it.
        resources: What the comparison may use.
    """
    is_reach, total = problem.measure.scale.is_binary, problem.weight.sum()
    is_distance = picks.distances is not None and not is_reach
    problem = problem.without_constant()

    def curve(result: Selection) -> Array:
        to_come = np.append(np.cumsum(result.gains[:0:-1])[::-1], 0)
        if result.cost is None or is_reach:
            return (result.value - to_come) / total
        if codes is not None:  # there is no mean distance until every group has a pick
            to_come[: np.unique(codes[result.indices], return_index=True)[1].max()] = np.nan
        return (result.cost + to_come) / total

    def covered_by(rows: Array) -> Selection:
        if codes is None:
            return evaluate(problem, rows, resources)
        return evaluate_within_groups(problem, codes, rows, resources)

    count = 5 if len(picks) * len(problem.weight) < _QUICK_PAIRS else 1
    if codes is None:
        samples = random_picks(problem.eligible(), len(picks), count)
    else:
        samples = _random_in_groups(problem, codes, picks.indices, count)
    things = "places" if problem.measure.is_precomputed else "rows"
    unit = " in km" if problem.measure.similarity == "haversine" else ""
    quantity = f"mean {'distance' if is_distance else 'similarity'}{unit} to the nearest pick"
    return Comparison(
        f"share of the {'weight' if problem.weighted else things} in reach"
        if is_reach
        else quantity,
        is_distance,
        curve(picks if is_coverage else covered_by(picks.indices)),
        np.array([curve(covered_by(rows)) for rows in samples]),
    )
