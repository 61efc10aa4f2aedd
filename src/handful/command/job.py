"""From the command's options to calls of the library."""

import math
from argparse import Namespace
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

import handful
from handful.api.limits import constraints_for
from handful.command.arguments import OBJECTIVES
from handful.command.columns import OF_BITS
from handful.command.comparison import Comparison, compare
from handful.command.given import given_and_candidates
from handful.command.loading import Loaded, Loader
from handful.command.tables.table import listed
from handful.inputs.labels import group_codes
from handful.problem.options import check_combination, is_set
from handful.problem.problem import Problem
from handful.problem.reading import read_problem
from handful.runtime.memory import Ledger
from handful.runtime.progress import running
from handful.selection import Selection
from handful.similarities.bits import OfBits
from handful.similarities.catalogue import ROUTES, as_measure
from handful.solvers.approximate.solving import approximating_pays, in_blocks
from handful.solvers.evaluation import evaluate
from handful.solvers.greedy import COVERED, NONE_ALLOWED

_ONLY_FACILITY_LOCATION = (
    "coverage",
    "radius",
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
    return {
        "k": "-k",
        "radius smallest": "--radius smallest",
        "optimizer": "--optimizer stochastic",
    }.get(name, "--" + name.replace("_", "-"))


def check_choices(arguments: Namespace) -> None:
    """Refuse options that are missing or do not go together."""
    options = {_KEYWORDS.get(name, name): value for name, value in vars(arguments).items()}
    check_combination(options, _flag)
    for objective, parameters in OBJECTIVES.items():
        for name in parameters if objective != arguments.objective else ():
            if getattr(arguments, name) is not None:
                raise ValueError(f"--{name} only goes with --objective {objective}.")
    for name in _ONLY_FACILITY_LOCATION if arguments.objective != "facility-location" else ():
        is_shared = arguments.objective == "dispersion" and name in ("given", "candidates")
        if is_set(name, getattr(arguments, name)) and not is_shared:
            raise ValueError(
                f"--{name.replace('_', '-')} only goes with --objective facility-location."
            )


def _similarity(arguments: Namespace, loader: Loader) -> Any:
    kind = loader.features.kind
    if arguments.pairs:
        return ROUTES
    if kind == "bits":
        if arguments.similarity not in (None, *OF_BITS) or arguments.alpha or arguments.p:
            raise ValueError(
                f"The column {loader.names[0]!r} holds bits. Compare them by tanimoto or hamming, or "
                "leave it out with --exclude."
            )
        return OfBits(arguments.similarity or "tanimoto", is_packed=True)
    if arguments.column_weights and kind != "mixed":
        raise ValueError("--column-weights only goes with a table that is compared by gower.")
    if kind == "mixed":
        names = {name.strip().casefold(): name for name in loader.names}
        weights = arguments.column_weights or {}
        if unused := [name for name in weights if name.casefold() not in names]:
            raise ValueError(
                f"--column-weights names {unused[0]!r}, which is not one of the features: "
                f"{listed(loader.names)}. --columns chooses those."
            )
        distance = max(
            x for x in (0, arguments.radius, arguments.min_distance) if isinstance(x, float | int)
        )
        if distance >= 1 and not arguments.similarity:
            raise ValueError(
                "This table has categories or gaps, and Gower's distance between its rows is at most 1. "
                "For a distance in its own units, pass --similarity euclidean."
            )
        return handful.Gower({names[name.casefold()]: x for name, x in weights.items()} or None)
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
        self.arguments, self.loader, self.data, self.covered = arguments, loader, data, covered
        (given, candidates), self.groups = given_and_candidates(loader, data), None
        loader.check_options_were_used()
        if arguments.group:
            self.groups = np.array(data.table.texts(data.table.find(arguments.group)), object)[
                data.rows
            ]
        self.problem: dict[str, Any] = {
            "similarity": _similarity(arguments, loader),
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
            "at_most": bool(arguments.query) if arguments.at_most is None else arguments.at_most,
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
        tactics["min_distance"], how = arguments.min_distance, self.measured_by
        if arguments.objective == "facility-location":
            picks = handful.select(
                self.data.X,
                scores=self.data.values(arguments.score),
                query=self.loader.query(arguments.query) if arguments.query else None,
                time_limit=arguments.time_limit if arguments.refine else None,
                **self._options(
                    "k",
                    "coverage",
                    "radius",
                    "within_groups",
                    "score_weight",
                    "refine",
                    "approximate",
                ),
                **self.problem | self.limits | tactics,
            )
        else:
            kind = getattr(handful, arguments.objective.title().replace("-", ""))
            parameters = self._options(*OBJECTIVES[arguments.objective])
            parameters |= {} if self.loader.is_amounts else {"similarity": similarity}
            if kind is handful.Dispersion:
                parameters |= {name: self.problem[name] for name in ("given", "candidates")}
                parameters["start"] = self._start()
            f = kind(self.data.X, **{name: x for name, x in parameters.items() if x is not None})
            picks = handful.maximize(f, constraints_for(f, arguments.k, **self.limits), **tactics)
            with running(**self.running) as resources:
                nearest = evaluate(self.coverage, picks.indices, resources)
            picks = replace(
                nearest,
                gains=picks.gains,
                spacing=picks.spacing,
                groups=picks.groups,
                stop_reason=picks.stop_reason,
            )
            how = arguments.objective + ("" if self.loader.is_amounts else f" on {how}")
        how += ", approximately" * arguments.approximate + ", and refined them" * arguments.refine
        things = ("site" if self.covered.X is None else "row") + "s" * (len(picks) != 1)
        return picks, f"Picked {len(picks):,} {things} by {how}: {picks.stop_reason}."

    def _start(self) -> int | str | None:
        """Dispersion's start, with a row of the file as one of X."""
        if not isinstance(start := self.arguments.start, float):
            return start
        if start % 1 or start < 0 or not len(rows := np.flatnonzero(self.data.rows == start)):
            raise ValueError(f"--start is {start:g}, which is not one of the rows in use.")
        return int(rows[0])

    @cached_property
    def measured_by(self) -> str:
        """The similarity in words."""
        measure = as_measure(self.problem["similarity"])
        name = (
            measure.similarity
            if isinstance(measure.similarity, str)
            else type(measure.similarity).__name__.lower()
        )
        name = (
            "gaussian"
            if self.problem["similarity"] == "gaussian"
            else name.removesuffix("-distance")
        )
        return f"{name} {'distance' if measure.scale.is_distance else 'similarity'}"

    def compare(self, picks: Selection) -> Comparison:
        """The picks beside random rows, by coverage alone."""
        arguments = self.arguments
        problem, is_coverage = self.coverage, arguments.objective == "facility-location"
        if picks.covered is not None:
            problem = problem.within(math.inf if picks.radius is None else picks.radius)
            is_coverage = is_coverage and picks.radius is not None
        codes = group_codes(self.groups, "--group")[1] if arguments.within_groups else None
        with running(**self.running) as resources:
            return compare(problem, picks, is_coverage, codes, resources)

    def certify(self, picks: Selection) -> handful.Certificate:
        """The proof for sets of as many rows, under the same limits on groups."""
        f = handful.FacilityLocation.of(self.coverage)
        arguments, options = self.arguments, self._options("radius", "time_limit") | self.running
        is_fewest = (
            arguments.k is None
            and isinstance(arguments.radius, float)
            and picks.stop_reason != NONE_ALLOWED
        )
        if is_fewest:
            return handful.certify(
                f,
                picks,
                coverage=arguments.coverage if picks.stop_reason == COVERED else None,
                **options,
            )
        limits = constraints_for(f, arguments.k, **self.limits, shares=f.problem.shares)
        coverage = arguments.coverage if arguments.radius == "smallest" else None
        return handful.certify(f, picks, [*limits, len(picks)], coverage=coverage, **options)
