"""`maximize`: the greedy on any objective."""

from collections.abc import Sequence
from typing import Any

from handful.api.limits import as_constraints, finished, with_spacing
from handful.constraints.base import Constraint, Size, expected_picks
from handful.objectives.base import Objective, as_objective
from handful.problem.options import Options, check_combination
from handful.runtime.memory import OPTIONS
from handful.runtime.progress import running
from handful.selection import Selection
from handful.solvers.budget import best_greedy
from handful.solvers.spacing import MinDistance


def maximize(
    f: Objective,
    constraint: float | Constraint | Sequence[float | Constraint],
    *,
    min_distance: float | None = None,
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
    """The exact greedy picks for an objective under a constraint.

    Args:
        f: The objective, such as `FacilityLocation(X)` or `f + 0.2 * Modular(scores)`.
        constraint: A number of picks, a share of the rows, a `Partition`, a `Knapsack`, a
            `Matroid`, a `MinDistance`, or a list, which means all of them.
        min_distance: The least distance between two picks, as in `select`, by the objective's own
            rows and similarity. For `FeatureBased` and `SetCover` it is Euclidean.
        stop_at_zero: Whether to stop when no gain is positive.
        optimizer: "lazy", which is exact, or "stochastic", which takes the best of a sample.
        epsilon: The share of the optimum that the stochastic optimizer may give up, on average.
        seed: Random seed for the stochastic optimizer.
        memory: The most working memory, in bytes or as text such as "2GB". By default half of
            what is free.
        threads: How many threads to use. By default one for each core.
        progress: Whether to show a bar. By default one appears on a terminal or in a notebook
            after two seconds.
        device: As in `select`.
        device_memory: As in `select`.
    """
    constraints = as_constraints(constraint, as_objective(f))
    if min_distance is not None:
        constraints = as_constraints([*constraints, MinDistance.of(f.rows(), min_distance)], f)
    check_combination({"optimizer": optimizer, "epsilon": epsilon})
    options = Options(stop_at_zero=stop_at_zero, optimizer=optimizer, epsilon=epsilon, seed=seed)
    with running(memory, threads, progress, device, device_memory) as resources:
        if resources.device:
            f.check_device()
        constraints, resources = with_spacing(constraints, f, resources)
        f = f.prepared(expected_picks(f.eligible(), constraints), options)
        if not all(isinstance(limit, Size) for limit in constraints):
            resources = resources.reserve(OPTIONS.of(f.n, f.n))
        resources.memory.require(f.least_memory())
        return finished(
            best_greedy(f, constraints, options, resources), f, constraints, f.submodular
        )
