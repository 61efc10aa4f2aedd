"""`select`, which needs no objective or constraint objects, and its warm-up."""

from dataclasses import replace
from typing import Any

import numpy as np

from handful.api.maximize import as_constraints, expected_size, finished
from handful.constraints.base import Constraint
from handful.constraints.knapsack import Knapsack, SplitBudget
from handful.constraints.partition import Partition, PerGroup
from handful.engines.choice import tree_space
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.objectives.base import Objective
from handful.objectives.facility_location import FacilityLocation
from handful.runtime.progress import running
from handful.selection import Selection
from handful.similarities.catalogue import PRECOMPUTED, Similarity
from handful.solvers.approximate.sharded import Sharded, within_reach
from handful.solvers.approximate.solving import solve_either
from handful.solvers.greedy import Tactics
from handful.solvers.groups import select_within_groups
from handful.solvers.optimum.refining import deadline, refined, require_memory
from handful.solvers.scoring import Scoring, query_scores

_EXACT_PAIRS, _EXACT_SIDE = 10**8, 4096  # within either, the exact greedy is the quicker
_HINT = "approximate=True, or --approximate, is much quicker"


def select(
    X: Any,
    k: float | None = None,
    *,
    similarity: Similarity = "euclidean",
    coverage: float | None = None,
    groups: Any = None,
    caps: PerGroup | str | None = "proportional",
    floors: PerGroup | None = None,
    within_groups: bool = False,
    given: Any = None,
    targets: Any = None,
    candidates: Any = None,
    sample_weight: Any = None,
    scores: Any = None,
    query: Any = None,
    score_weight: float = 0.5,
    costs: Any = None,
    budget: float | None = None,
    approximate: bool = False,
    refine: bool = False,
    time_limit: float | None = None,
    stop_at_zero: bool = False,
    optimizer: str = "lazy",
    epsilon: float = 0.01,
    seed: int = 0,
    memory: int | str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Selection:
    """The k rows that best stand for X: exact greedy facility location.

    Args:
        X: The rows, shape (n, d): an array, data frame, tensor or SciPy sparse matrix. With a
            precomputed similarity, the matrix of candidates by rows to cover.
        k: How many rows to pick. A float in (0, 1] is a share of the rows, to the nearest row.
        similarity: A name, an `Exponential`, or a function of two blocks of rows.
        coverage: Stop once this share of the gap between the first pick and all rows is closed.
        groups: A label for each row.
        caps: The most picks from a group: "proportional" or "equal" to split k, one integer, a
            mapping by label, or None for no cap.
        floors: The fewest picks from a group: one integer, or a mapping by label.
        within_groups: Whether a row is covered only by picks of its own group.
        given: Rows already owned, as row numbers or as a 2-D array of outside vectors.
        targets: The rows to cover, shape (m, d), if they are not X's own.
        candidates: The only rows that may be picked, as row numbers or a mask.
        sample_weight: What each covered row counts for. An integer equals repeating the row,
            but a row of weight 0 can still be picked.
        scores: Each row's quality or relevance, in any units; higher is better. `gains` and `value`
            are then those of the mix.
        query: A vector. Each row's similarity to it is that row's score.
        score_weight: From 0, which is pure coverage, to 1, which is the top k by score.
        costs: What each row costs, with `budget`.
        budget: The most that the picks may cost together.
        approximate: Whether to give up the exact greedy, and with it the pass over all pairs. It
            is for millions of wide rows, and lets X and `targets` be Dask arrays.
        refine: Whether to improve the greedy's set by swaps. It is never worse.
        time_limit: Seconds from the call after which refining stops with the best set so far.
        stop_at_zero: Whether to stop when no gain is positive.
        optimizer: "lazy", which is exact, or "stochastic", as in `maximize`.
        epsilon: As in `maximize`.
        seed: Of whatever an option leaves to chance.
        memory: The most working memory, in bytes or as text such as "2GB". By default half of
            what is free.
        threads: How many threads to use. By default one for each core.
        progress: Whether to show a bar. By default one appears on a terminal or in a notebook
            after two seconds.
    """
    stop, tactics = deadline(time_limit), Tactics(coverage, stop_at_zero, optimizer, epsilon, seed)
    if approximate and (coverage or stop_at_zero or refine or optimizer != "lazy"):
        raise ValueError(
            "approximate does not go with coverage, stop_at_zero, refine or another optimizer."
        )
    f = facility_location(
        X,
        approximate,
        similarity=similarity,
        targets=targets,
        sample_weight=sample_weight,
        given=given,
        candidates=candidates,
    )
    if not 0 <= checks.real(score_weight, "score_weight") <= 1:
        raise ValueError(f"score_weight is {score_weight}. It must be from 0 to 1.")
    if scores is not None and query is not None:
        raise ValueError("query makes the scores, so give scores or query, not both.")
    scores = None if scores is None else checks.vector(scores, "scores", f.n)
    shares = f.weight if f.weighted and f.covers_own_rows else None
    constraints = constraints_for(f, k, groups, caps, floors, costs, budget, shares)
    unlimited = k is None and coverage is None and costs is None and not stop_at_zero
    if unlimited and (caps is None or isinstance(caps, str)):
        raise TypeError(
            "Say how many rows to pick: give k, coverage, a budget, or groups with caps."
        )
    if within_groups and groups is None:
        raise ValueError("within_groups needs groups: a label for each row.")
    if costs is not None and (within_groups or refine):
        raise ValueError("A budget does not go with within_groups or refine.")
    if time_limit is not None and not refine:
        raise ValueError(
            "time_limit only limits refine=True. The greedy itself always runs to its end."
        )

    hint = _HINT if isinstance(f, FacilityLocation) and _approximating_pays(f) else ""
    with running(memory, threads, progress, hint) as resources:
        if query is not None:
            scores = (
                f.query_scores(query, resources)
                if isinstance(f, Sharded)
                else query_scores(f.binding, f.space, query)
            )
        scoring = Scoring.of(f, scores, score_weight, open_ended=coverage is not None)
        if within_groups:
            until = stop if refine else None
            picks = select_within_groups(f, constraints[0], scoring, tactics, until, resources)
        else:
            if refine and isinstance(f, FacilityLocation):
                require_memory(f, resources)
            size = 0 if scores is None else expected_size(f, constraints)
            objective = scoring.mixed(f, size, resources)
            picks = solve_either(objective, constraints, resources, tactics)
            picks = refined(objective, constraints, picks, resources, stop) if refine else picks
        return finished(replace(picks, exact=False) if approximate else picks, constraints)


def facility_location(X: Any, approximate: bool, **problem: Any) -> FacilityLocation | Sharded:
    """The objective, in the form for the approximate search if that is allowed and is quicker."""
    if approximate:
        X = within_reach(X, "X")
        problem["targets"] = within_reach(problem["targets"], "targets")
    if not (approximate and (checks.is_dask(X) or checks.is_dask(problem["targets"]))):
        f = FacilityLocation(X, **problem)
        if not (approximate and _approximating_pays(f)):
            return f
        del f
    return Sharded(X, **problem)


def _approximating_pays(f: FacilityLocation) -> bool:
    candidates, targets = len(f.candidates), len(f.weight)
    if candidates * targets <= _EXACT_PAIRS or min(candidates, targets) <= _EXACT_SIDE:
        return False
    return f.similarity not in PRECOMPUTED and not tree_space(f.space, candidates)


def constraints_for(
    f: Objective,
    k: float | None,
    groups: Any,
    caps: Any,
    floors: Any,
    costs: Any,
    budget: float | None,
    shares: Array | None = None,
) -> list[Any]:
    """The constraints that `select`'s options ask for, with any partition first."""
    constraints: list[Constraint] = [] if k is None else as_constraints(k, f)
    by_default = isinstance(caps, str) and caps == "proportional"
    if groups is not None:
        if hasattr(groups, "__len__") and not isinstance(groups, str) and len(groups) != f.n:
            raise ValueError(
                f"groups has {len(groups):,} labels, and X has {f.n:,} rows. Give one for each."
            )
        if isinstance(caps, str) and k is None and costs is not None and budget is not None:
            partition = Partition(groups, None, floors=floors)
            split = SplitBudget(costs, budget, partition.codes, partition.shares_of(caps, shares))
            return as_constraints([partition, split], f)
        caps = None if by_default and k is None else caps
        constraints = [Partition(groups, caps, floors=floors, k=k, sample_weight=shares)]
    elif floors is not None or not by_default:
        raise ValueError("caps and floors need groups: a label for each row.")
    if (costs is None) != (budget is None):
        raise ValueError("costs and budget go together: give both.")
    return (
        constraints
        if budget is None
        else as_constraints([*constraints, Knapsack(costs, budget)], f)
    )


def warmup() -> None:
    """Compile, or load from the disk cache, what `select` uses on arrays, ahead of a first request."""
    rng = np.random.default_rng(0)
    for shape in [(40, 2), (40, 32), (1500, 32)]:
        for dtype in (np.float32, np.float64):
            X = rng.normal(size=shape).astype(dtype)
            select(X, 20, progress=False)
            select(X, 20, similarity="cosine", query=X[0], progress=False)
    select(X[:40], 4, similarity="manhattan", progress=False)
