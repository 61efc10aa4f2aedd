"""`select`, which needs no objective or constraint objects, and its warm-up."""

from dataclasses import replace
from typing import Any

import numpy as np

from handful.api.limits import constraints_for, finished, with_spacing
from handful.constraints.partition import PerGroup
from handful.problem.options import Options, check_combination, deadline
from handful.problem.reading import check_square, read_problem, read_query, reserve_copies
from handful.runtime.progress import running
from handful.selection import Selection
from handful.similarities.catalogue import Similarity
from handful.similarities.within import SMALLEST, checked_radius
from handful.solvers.approximate.solving import approximating_pays, in_blocks
from handful.solvers.greedy import NONE_ALLOWED
from handful.solvers.scoring import with_query_scores
from handful.solvers.solve import solve
from handful.solvers.spacing import MinDistance

_HINT = "approximate=True, or --approximate, is much quicker"


def select(
    X: Any,
    k: float | None = None,
    *,
    similarity: Similarity = "euclidean",
    at_most: bool | None = None,
    coverage: float | None = None,
    radius: float | str | None = None,
    min_distance: float | None = None,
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
    device: Any = None,
    device_memory: int | str | None = None,
) -> Selection:
    """The k rows that best stand for X: exact greedy facility location.

    Args:
        X: The rows, shape (n, d): an array, data frame, tensor or SciPy sparse matrix. With a
            precomputed similarity, the matrix of candidates by rows to cover.
        k: How many rows to pick. A float in (0, 1] is a share of the rows, to the nearest row.
        similarity: A name, an `Exponential`, or a function of two blocks of rows.
        at_most: Whether k and the floors shrink to the rows that there are, in place of an error. By
            default they do so only with a `query`.
        coverage: Stop once this share of the gap between the first pick and all rows is closed.
            With a radius, it is the share of the weight to have in reach.
        radius: Cover the most weight within this distance of a pick, inclusive. Without k, cover all
            that can be reached. "smallest" looks for the least radius at which k picks cover all the
            weight, or the share in `coverage`. Under "cosine" the distance is 1 - cos.
        min_distance: The least distance between two picks, and from a pick to a given row.
        groups: A label for each row.
        caps: The most picks from a group: "proportional" or "equal" to split k or the budget,
            one integer or share of k, a mapping by label, or None for no cap.
        floors: The fewest picks from a group: one integer or share of k, or a mapping by label.
        within_groups: Whether a row is covered only by picks of its own group.
        given: Rows already owned, as row numbers or as a 2-D array of outside vectors.
        targets: The rows to cover, shape (m, d), if they are not X's own.
        candidates: The only rows that may be picked, as row numbers or a mask.
        sample_weight: What each covered row counts for. An integer equals repeating the row,
            but a row of weight 0 can still be picked.
        scores: Each row's quality or relevance, where higher is better. Only their order counts.
            `gains` and `value` stay those of coverage.
        query: A vector. Each row's similarity to it is that row's score, and the most similar comes first.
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
        seed: Random seed for approximate, refine and the stochastic optimizer.
        memory: The most working memory, in bytes or as text such as "2GB". By default half of
            what is free.
        threads: How many threads to use. By default one for each core.
        progress: Whether to show a bar. By default one appears on a terminal or in a notebook
            after two seconds.
        device: "cuda", or one such as "cuda:1", to compare rows on that GPU. The picks are the same.
        device_memory: The most of its memory to use, as for `memory`. By default 80% of what is free.
    """
    check_combination(locals())
    options = Options(
        coverage=coverage,
        stop_at_zero=stop_at_zero or (radius is not None and (k is None or coverage is not None)),
        smallest_radius=radius == SMALLEST,
        optimizer=optimizer,
        epsilon=epsilon,
        seed=seed,
        score_weight=score_weight,
        within_groups=within_groups,
        refine=refine,
        deadline=deadline(time_limit),
    )
    if at_most not in (None, True, False):
        raise TypeError(
            f"at_most must be True, False or None, not {at_most!r}. The limit itself is k."
        )
    at_most = query is not None if at_most is None else at_most
    if (
        at_most and targets is None and getattr(X, "shape", X)[:1] in ((0,), [], ())
    ):  # nothing was found
        nothing = np.empty(0, np.int64)
        return Selection(
            nothing, np.empty(0), 0.0, nothing, nothing, np.empty(0), stop_reason=NONE_ALLOWED
        )
    with running(memory, threads, progress, device, device_memory) as resources:
        resources.memory = reserve_copies(resources.memory, similarity, X, targets, given)
        problem = read_problem(
            X,
            similarity,
            targets=targets,
            sample_weight=sample_weight,
            given=given,
            candidates=candidates,
            scores=scores,
            takes_dask=approximate,
        )
        if resources.device:
            problem.check_device()
        if within_groups:
            check_square(X, problem, "within_groups")
        constraints = constraints_for(
            problem, k, groups, caps, floors, costs, budget, problem.shares, at_most
        )
        if query is not None:
            problem = with_query_scores(problem, read_query(query, X, problem))
        if min_distance is not None:
            constraints = [*constraints, MinDistance.of(problem, min_distance)]
            constraints, resources = with_spacing(constraints, problem, resources)
        if radius is not None and not options.smallest_radius:
            problem = problem.within(checked_radius(radius))
        if radius is None and min_distance is None and approximating_pays(problem):
            problem = in_blocks(problem) if approximate else problem
            resources.suggest("" if approximate else _HINT)
        picks = solve(problem, constraints, options, resources)
        picks = replace(picks, exact=False) if approximate else picks
        return finished(
            picks, problem, constraints, warn=not options.smallest_radius and problem.scores is None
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
