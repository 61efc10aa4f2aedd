"""From the command's options to calls of the library."""

from argparse import Namespace
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

import handful
from handful.api.limits import constraints_for
from handful.command.arguments import OBJECTIVES
from handful.command.comparison import Comparison, compare
from handful.command.given import given_and_candidates
from handful.command.loading import Loaded, Loader
from handful.problem.options import check_combination
from handful.problem.problem import Problem
from handful.problem.reading import read_problem
from handful.runtime.memory import Ledger
from handful.runtime.progress import running
from handful.selection import Selection
from handful.similarities.catalogue import Similarity
from handful.solvers.approximate.solving import approximating_pays, in_blocks
from handful.solvers.evaluation import evaluate

_ONLY_FACILITY_LOCATION = (
    "coverage",
    "within_groups",
    "weight",
    "given",
    "candidates",
    "targets",
    "score",
    "query",
    "refine",
    "certify",
    "approximate",
)


_KEYWORDS = {
    "group": "groups",
    "cap": "caps",
    "floor": "floors",
    "cost": "costs",
    "score": "scores",
}


def _flag(keyword: str) -> str:
    """The command's name for one of `select`'s options."""
    name = next((own for own, theirs in _KEYWORDS.items() if theirs == keyword), keyword)
    return {"k": "-k", "optimizer": "--optimizer stochastic"}.get(
        name, "--" + name.replace("_", "-")
    )


def check_choices(arguments: Namespace) -> None:
    """Refuse options that are missing or do not go together."""
    options = {_KEYWORDS.get(name, name): value for name, value in vars(arguments).items()}
    check_combination(options, _flag)
    for objective, parameters in OBJECTIVES.items():
        for name in parameters if objective != arguments.objective else ():
            if getattr(arguments, name) is not None:
                raise ValueError(f"--{name} only goes with --objective {objective}.")
    for name in _ONLY_FACILITY_LOCATION if arguments.objective != "facility-location" else ():
        if getattr(arguments, name):
            raise ValueError(
                f"--{name.replace('_', '-')} only goes with --objective facility-location."
            )


def _similarity(arguments: Namespace, kind: str) -> Similarity:
    name, tuned = arguments.similarity, arguments.alpha is not None or arguments.p is not None
    if tuned and name not in (None, "exponential", "gaussian"):
        raise ValueError(f"--alpha and --p belong to the exponential similarity, not to {name}.")
    if tuned or name == "exponential":
        return handful.Exponential(arguments.alpha, 2.0 if arguments.p is None else arguments.p)
    if not name and arguments.objective == "log-determinant" and kind != "text":
        return "gaussian"
    return name or {"degrees": "haversine", "text": "cosine"}.get(kind, "euclidean")


class Job:
    """One selection, as the options describe it."""

    def __init__(self, arguments: Namespace, loader: Loader, data: Loaded, covered: Loaded) -> None:
        self.arguments, self.loader, self.data = arguments, loader, data
        (given, candidates), self.groups = given_and_candidates(loader, data), None
        loader.check_options_were_used()
        if arguments.group:
            self.groups = np.array(data.table.texts(data.table.find(arguments.group)), object)[
                data.rows
            ]
        self.problem: dict[str, Any] = {
            "similarity": _similarity(arguments, loader.features.kind),
            "targets": None if covered is data else covered.X,
            "sample_weight": covered.values(arguments.weight),
            "given": given,
            "candidates": candidates,
        }
        self.limits = {
            "groups": self.groups,
            "caps": arguments.cap,
            "floors": arguments.floor,
            "costs": data.values(arguments.cost),
            "budget": arguments.budget,
        }
        self.running: dict[str, Any] = self._options(
            "threads", "progress", "device", "device_memory"
        ) | {"memory": loader.memory}
        if loader.memory.limit is None:  # half of what is free now, with the files read
            self.running["memory"] = Ledger(None, spelling=loader.memory.spelling)

    def _options(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self.arguments, name) for name in names}

    @cached_property
    def coverage(self) -> Problem:
        """What says which rows a pick stands for, whatever the objective."""
        problem = read_problem(self.data.X, takes_dask=self.arguments.approximate, **self.problem)
        return (
            in_blocks(problem)
            if self.arguments.approximate and approximating_pays(problem)
            else problem
        )

    def select(self) -> tuple[Selection, str]:
        """The picks, and a sentence on how they came about."""
        arguments, similarity = self.arguments, self.problem["similarity"]
        tactics = self._options("stop_at_zero", "optimizer", "epsilon", "seed") | self.running
        how = f"{similarity if isinstance(similarity, str) else 'exponential'} similarity"
        if arguments.objective == "facility-location":
            picks = handful.select(
                self.data.X,
                scores=self.data.values(arguments.score),
                query=self.loader.query(arguments.query) if arguments.query else None,
                time_limit=arguments.time_limit if arguments.refine else None,
                **self._options(
                    "k", "coverage", "within_groups", "score_weight", "refine", "approximate"
                ),
                **self.problem | self.limits | tactics,
            )
        else:
            kind = getattr(handful, arguments.objective.title().replace("-", ""))
            parameters = self._options(*OBJECTIVES[arguments.objective])
            parameters |= {} if self.loader.is_amounts else {"similarity": similarity}
            f = kind(self.data.X, **{name: x for name, x in parameters.items() if x is not None})
            picks = handful.maximize(f, constraints_for(f, arguments.k, **self.limits), **tactics)
            with running(**self.running) as resources:
                nearest = evaluate(self.coverage, picks.indices, resources)
            picks = replace(
                nearest, gains=picks.gains, groups=picks.groups, stop_reason=picks.stop_reason
            )
            how = arguments.objective + ("" if self.loader.is_amounts else f" on {how}")
        how += ", approximately" * arguments.approximate + ", and refined them" * arguments.refine
        return (
            picks,
            f"Picked {len(picks):,} row{'s' * (len(picks) != 1)} by {how}: {picks.stop_reason}.",
        )

    def compare(self, picks: Selection) -> Comparison:
        """The picks beside random rows, by coverage alone."""
        arguments = self.arguments
        mixed = arguments.score or arguments.query or arguments.within_groups
        is_coverage = arguments.objective == "facility-location" and not mixed
        with running(**self.running) as resources:
            return compare(self.coverage, picks, is_coverage, resources)

    def certify(self, picks: Selection) -> handful.Certificate:
        """The proof for sets of as many rows, under the same limits on groups."""
        f = handful.FacilityLocation.of(self.coverage)
        limits = constraints_for(f, self.arguments.k, **self.limits, shares=f.problem.shares)
        return handful.certify(
            f, picks, [*limits, len(picks)], time_limit=self.arguments.time_limit, **self.running
        )
