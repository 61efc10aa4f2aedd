"""The answer to the lab's question, put together from a run's measurements.

Each finding is what the formula implies, which holds for any points, and then what was measured.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from handful.lab.measures import Run, shared
from handful.lab.setup import OUTLIER


class Finding(NamedTuple):
    """The answer to one question."""

    question: str
    answer: str  # in a sentence
    theory: str  # what the formula implies
    measured: str  # which names the runs that it rests on


def with_runs(text: str, runs: list[Run]) -> list[tuple[str, Run | None]]:
    """The text in pieces, each with the run that it names, if it names one."""
    named = {run.name: run for run in runs}
    names = "|".join(map(re.escape, sorted(named, key=len, reverse=True)))
    return [(piece, named.get(piece)) for piece in re.split(rf"(?<!\w)({names})(?!\w)", text)]


def _outliers(run: Run, total: int) -> str:
    if not run.outlier_picks:
        return f"none of the {total} outliers"
    return f"{len(run.outlier_picks)} of the {total} outliers (the first at pick {run.outlier_picks[0]})"


def _spread(run: Run) -> str:
    return f"a mean distance to a pick of {run.mean_distance:.3g} and a worst of {run.worst_distance:.3g}"


def _densest(narrow: Run, wide: Run, sizes: dict[str, int], cluster: str) -> str:
    place = cluster if cluster.startswith("region") else f"the {cluster}"
    return (
        f"The densest cluster is {place}, with {sizes[cluster] / sum(sizes.values()):.0%} of the "
        f"points. It gets {narrow.picks_per_cluster[cluster]} picks under {narrow.name}, and "
        f"{wide.picks_per_cluster[cluster]} under {wide.name}."
    )


def _alpha(runs: list[Run], sizes: dict[str, int], densest: str) -> Iterator[Finding]:
    counts = Counter(run.p for run in runs if run.p is not None)
    if not counts or counts.most_common(1)[0][1] < 2:
        return
    p = counts.most_common(1)[0][0]
    sweep = sorted((run for run in runs if run.p == p), key=lambda run: run.alpha or 0)
    narrow, wide, strays = sweep[0], sweep[-1], sizes.get(OUTLIER, 0)
    yield Finding(
        "What does α do?",
        "It sets how far a pick reaches: a small α seeks density, and a large one far points.",
        "With a small α a pick covers only its close neighbours, so the greedy seeks density, and "
        "a lone point is worth at most 1. "
        "With a large α, exp(−u/α) is nearly 1 − u/α, so the greedy minimises the summed ‖a − v‖ₚᵖ "
        "and far points count most.",
        f"{_densest(narrow, wide, sizes, densest)} The first takes "
        f"{_outliers(narrow, strays)}, with {_spread(narrow)}. "
        "The second takes "
        f"{_outliers(wide, strays)}, with {_spread(wide)}. "
        f"The two share {shared(narrow, wide)} of their {len(wide.indices)} picks.",
    )


def _p(runs: list[Run], sizes: dict[str, int]) -> Iterator[Finding]:
    def reach(run: Run) -> float:
        return round(math.log(run.alpha or 1) / (1 if run.p in (None, math.inf) else run.p or 1), 1)

    exponentials = [run for run in runs if run.p is not None]
    if not exponentials:
        return
    usual = Counter(map(reach, exponentials)).most_common(1)[0][0]
    sweep = sorted(
        (run for run in exponentials if reach(run) == usual and run.p != math.inf),
        key=lambda run: run.p or 0,
    )
    if len({run.p for run in sweep}) < 2:
        return
    low, high, strays = sweep[0], sweep[-1], sizes.get(OUTLIER, 0)
    yield Finding(
        "What does p do?",
        "It sets the shape of that reach, from a sharp peak with a long tail to a flat top.",
        "With the reach α^(1/p) held still, a small p gives a sharp peak with a long tail, drawn "
        "out along the axes, so every extra pick still helps a little. "
        "A large p gives a flat-topped square, so once the squares tile the clusters only "
        "uncovered points are left to gain from.",
        f"Here {low.name} takes {_outliers(low, strays)} and needs {low.picks_for_99_percent} "
        "picks for 99% of its gains after the first; "
        f"{high.name} takes {_outliers(high, strays)} and needs {high.picks_for_99_percent}. "
        f"They share {shared(low, high)} picks.",
    )


_IN_THEORY = {
    "euclidean": (
        "What does the Euclidean similarity do?",
        "It keeps the mean distance to a pick low, and has no scale to tune.",
        "The Euclidean similarity minimises the summed distance to a pick, so it takes an outlier "
        "just when that one long distance outweighs many short ones.",
    ),
    "squared-cosine": (
        "What does the squared cosine do?",
        "It sees only lines through the origin.",
        "It spreads its picks over directions. It cannot tell near from far, or a point from its "
        "mirror image, so a pick may stand for points on the other side of the plot.",
    ),
    "weighted-squared-cosine": (
        "What does the lab's cosine do?",
        "It prefers long vectors, and soon has nothing left to gain.",
        "It is cos² ‖a‖ ‖v‖, so a long vector serves the points in its direction better than they "
        "serve themselves. Once the longest are taken, no pick gains anything.",
    ),
}


def _named(runs: list[Run], sizes: dict[str, int]) -> Iterator[Finding]:
    for run in runs:
        if run.name in _IN_THEORY:
            idle = (
                "Every pick gains something."
                if run.first_idle_pick is None
                else f"Its gains run out at pick {run.first_idle_pick}; from there only row order chooses."
            )
            yield Finding(
                *_IN_THEORY[run.name],
                f"Here {run.name} takes {_outliers(run, sizes.get(OUTLIER, 0))}, with {_spread(run)}. "
                f"{idle}",
            )


def _overall(runs: list[Run]) -> Iterator[Finding]:
    if len(runs) < 2:
        return
    by_mean = sorted(runs, key=lambda run: run.mean_distance)
    safest = min(runs, key=lambda run: run.worst_distance)
    pairs = sorted(itertools.combinations(runs, 2), key=lambda pair: shared(*pair))
    yield Finding(
        "How much does the similarity matter?",
        f"Two selections typically share {shared(*pairs[len(pairs) // 2])} of their "
        f"{len(runs[0].indices)} picks.",
        "",
        f"The mean distance to a pick runs from {by_mean[0].mean_distance:.3g} ({by_mean[0].name}) "
        f"to {by_mean[-1].mean_distance:.3g} ({by_mean[-1].name}). "
        f"The worst-served point does best under {safest.name}, at {safest.worst_distance:.3g}. "
        f"The most alike are {pairs[-1][0].name} and {pairs[-1][1].name}, with "
        f"{shared(*pairs[-1])} picks in common.",
    )


def about_similarities(runs: list[Run], sizes: dict[str, int], densest: str) -> list[Finding]:
    """What difference the similarities make to these selections."""
    return [*_overall(runs), *_alpha(runs, sizes, densest), *_p(runs, sizes), *_named(runs, sizes)]


def value_lost(run: Run) -> float:
    """The share of the free picks' value that the matroid gives up."""
    return 1 - run.value / run.free_value if run.free_value else 0.0


def about_the_matroid(runs: list[Run]) -> Finding:
    """What the caps cost."""
    by_loss, kept = sorted(runs, key=value_lost), sorted(run.shared_with_free or 0 for run in runs)
    longer = sorted(
        run.mean_distance / run.free_mean_distance - 1 if run.free_mean_distance else 0.0
        for run in runs
    )
    return Finding(
        "What do the caps cost?",
        f"They cost at most {max(value_lost(by_loss[-1]), 0):.2%} of the value.",
        "The blocks are random, so each is spread over all the clusters, and when one is full a "
        "neighbour from another can usually stand in.",
        f"Against the same number of free picks ({len(runs[0].indices)}), the value falls by "
        f"{value_lost(by_loss[len(runs) // 2]):.3%} for the median similarity "
        f"and by at most {value_lost(by_loss[-1]):.3%} ({by_loss[-1].name}). "
        f"The mean distance to a pick changes by {longer[0]:+.1%} to {longer[-1]:+.1%}, "
        f"and {kept[0]} to {kept[-1]} picks stay the same. "
        "Greedy is not optimal, so a capped run can come out slightly ahead.",
    )
