"""What a reader needs to know of a selection, beside the picks, in sentences."""

import numpy as np

from handful.command.comparison import share
from handful.command.job import Job
from handful.command.tables.table import listed
from handful.selection import Selection

_MEANINGS = {
    "cosine": "Cosine similarity here is (1 + cos) / 2, from 0 to 1.",
    "gower": "Gower's distance is from 0 to 1. A missing cell matches only another missing cell.",
    "tanimoto": "Tanimoto's distance is 1 - (bits set in both) / (bits set in either).",
    "hamming": "Hamming's distance is the number of bits that differ.",
}


def findings(job: Job, picks: Selection) -> list[str]:
    """The limits in force, what was spent and reached, and what the numbers mean."""
    sentences = [
        _limits(job),
        _budget(job, picks),
        *_reach(job, picks),
        _spacing(job, picks),
        _meaning(job),
        _weights(job),
        _cost(job, picks),
    ]
    return [sentence for sentence in sentences if sentence]


def unit_of(job: Job) -> str:
    """What a distance is measured in, to follow a number."""
    if job.loader.scale:
        return " standard deviations"
    return {"haversine": " km", "hamming": " bits"}.get(job.measured_by.split()[0], "")


def _meaning(job: Job) -> str:
    arguments, name = job.arguments, job.measured_by.split()[0].replace("jaccard", "tanimoto")
    if name == "cosine" and (arguments.radius is not None or arguments.min_distance):
        return "Under cosine, a distance is 1 - cos." + f" {_MEANINGS[name]}" * (
            arguments.radius is None
        )
    return "" if job.loader.is_amounts else _MEANINGS.get(name, "")


def _weights(job: Job) -> str:
    things, weight = "places" if job.covered.X is None else "rows", job.arguments.weight
    amount = f"the summed {weight!r} of the" if weight else "the number of"
    return f"A pick's weight is {amount} {things} that it stands for."


def _cost(job: Job, picks: Selection) -> str:
    """What a certificate is about."""
    if not job.arguments.certify or picks.radius is not None or picks.cost is None:
        return ""
    unit, weight = unit_of(job), job.arguments.weight
    distance = "distance" + f" in{unit}" * bool(unit) + " to the nearest pick"
    return f"Cost means the sum of every {distance}{f', times {weight!r}' if weight else ''}."


def _each(numbers: float | dict[str, float]) -> str:
    def spelled(number: float) -> str:
        return f"{100 * number:g}% of the picks" if isinstance(number, float) else f"{number:,}"

    if isinstance(numbers, dict):
        return listed([f"{spelled(number)} from {label}" for label, number in numbers.items()])
    return f"{spelled(numbers)} from each"


def _limits(job: Job) -> str:
    arguments, caps = job.arguments, job.arguments.cap
    if job.groups is None:
        return ""
    shared = (
        "The picks are" if arguments.k else "The budget is" if arguments.budget is not None else ""
    )
    size = "weight" if job.coverage.shares is not None else "size"
    if isinstance(caps, str):
        how = "equally" if caps == "equal" else f"in proportion to their {size}"
        rule = f"{shared} split {how} between them" if shared else "They have no caps"
    else:
        rule = "They have no caps" if caps is None else f"The caps are {_each(caps)}"
    floors = "" if arguments.floor is None else f", and the floors are {_each(arguments.floor)}"
    alone = " Each row is covered only within its own group." * arguments.within_groups
    count = len(set(job.groups.tolist()))
    return f"The column {arguments.group!r} has {count:,} groups. {rule}{floors}.{alone}"


def _budget(job: Job, picks: Selection) -> str:
    if (costs := job.limits["costs"]) is None:
        return ""
    spent = np.asarray(costs)[picks.indices].sum()
    name, budget = job.arguments.cost, job.arguments.budget
    return f"The picks' {name!r} adds up to {spent:,.10g}, of a budget of {budget:,.10g}."


def _reach(job: Job, picks: Selection) -> list[str]:
    if picks.covered is None or picks.similarities is None or picks.distances is None:
        return []
    things, covered, unit = "places" if job.loader.is_matrix else "rows", job.covered, unit_of(job)
    missed, weight = np.flatnonzero(picks.similarities == 0), job.coverage.weight
    within = "reached by" if picks.radius is None else f"within {picks.radius:.6g}{unit} of"
    sentence = f"{len(weight) - len(missed):,} of {len(weight):,} {things} are {within} a pick"
    sentence += " or a given row" * job.coverage.has_given
    if job.arguments.weight:
        sentence += f", with {share(picks.covered)} of the {job.arguments.weight!r}"
    sentences = [sentence + "."]
    if len(missed) and covered.names is not None:
        names = np.array(covered.table.texts(covered.names), object)[covered.rows[missed]]
        sentences.append(f"Out of reach: {listed(names.tolist(), 8)}.")
    if len(missed) and (farthest := picks.distances.max()) < np.inf:
        sentences.append(f"The farthest is {farthest:.4g}{unit} away.")
    if picks.radius is None and picks.covered and picks.cost is not None:
        mean = picks.cost / weight.sum() / picks.covered
        sentences.append(f"The mean distance from a {things[:-1]} that is reached is {mean:.4g}.")
    return sentences


def _spacing(job: Job, picks: Selection) -> str:
    if picks.spacing is None or not np.isfinite(picks.spacing).any():
        least = job.arguments.min_distance
        return f"The picks are at least {least:g}{unit_of(job)} apart." if least else ""
    others = "another pick" + " or a given row" * job.coverage.has_given
    return f"The spacing is {picks.spacing.min():.6g}{unit_of(job)}: no pick is nearer than that to {others}."
