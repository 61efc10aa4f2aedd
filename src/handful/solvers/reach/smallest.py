"""The smallest radius at which the picks cover all the weight, or a share of it: the k-center problem."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from handful.constraints.base import Constraint, Size
from handful.constraints.quotas import as_quotas
from handful.engines.queue import BY_GAIN
from handful.inputs.arrays import Array
from handful.objectives.dispersion import Dispersion
from handful.objectives.facility_location import FacilityLocation
from handful.problem.options import DEFAULT_OPTIONS, Options
from handful.problem.problem import Problem
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.similarities.within import check_distance
from handful.solvers.budget import best_greedy
from handful.solvers.greedy import greedy
from handful.solvers.optimum.refining import in_greedy_order
from handful.solvers.reach.refining import covering

_CLOSE = 0.002  # a search over radii stops within this share
_FIRST_STEP = 0.04  # by which refining tries to lower the radius
_MOST_TRIES = 60


def wanted_weight(problem: Problem, coverage: float | None) -> float:
    """The weight that has to be covered, less what rounding may take from a sum."""
    return (coverage or 1) * float(problem.weight.sum()) * (1 - 1e-12)


def radius_of(problem: Problem, rows: Array, coverage: float | None, resources: Resources) -> float:
    """The least radius within which these rows, and the given ones, cover that share of the weight."""
    state = FacilityLocation.of(problem.without_constant()).start(BY_GAIN, resources)
    state.add_all(rows)
    losses = state.outcome()[0]
    order = np.argsort(losses)
    enough = problem.weight[order].cumsum().searchsorted(wanted_weight(problem, coverage))
    loss = losses[order[enough]] if coverage and coverage < 1 else losses[problem.weight > 0].max()
    is_reached = loss < problem.measure.scale.uncovered
    return float(loss) * (problem.measure.distance_per_loss or 1) if is_reached else math.inf


class _Radii:
    """The best rows so far, and their radius."""

    def __init__(
        self,
        problem: Problem,
        constraints: Sequence[Constraint],
        options: Options,
        resources: Resources,
    ) -> None:
        self.problem, self.constraints, self.options, self.resources = (
            problem,
            constraints,
            options,
            resources,
        )
        self.rows, self.radius = problem.given[:0], math.inf

    def offer(self, rows: Array) -> float:
        """Keep these rows if they are the best yet, and return their radius."""
        radius = radius_of(self.problem, rows, self.options.coverage, self.resources)
        if radius < self.radius or not len(self.rows):
            self.rows, self.radius = rows, radius
        return radius

    def try_the_greedy(self, radius: float) -> bool:
        """Whether the greedy covers enough within this radius."""
        until_enough = replace(DEFAULT_OPTIONS, coverage=self.options.coverage, stop_at_zero=True)
        f = FacilityLocation.of(self.problem.within(radius))
        found = self.offer(best_greedy(f, self.constraints, until_enough, self.resources).indices)
        return found <= radius and found < math.inf

    def halve(self) -> None:
        """Close in on the least radius at which the greedy succeeds."""
        low = 0.0
        for _ in range(_MOST_TRIES):
            if low >= self.radius * (1 - _CLOSE):
                break
            radius = (low + self.radius) / 2 if low else 0.7 * self.radius
            low = low if self.try_the_greedy(radius) else radius

    def fill_up(self) -> Selection:
        """Spend any picks that are left on the summed distance."""
        f = FacilityLocation.of(self.problem.without_constant())
        picks = greedy(
            f, self.constraints, DEFAULT_OPTIONS, self.resources, opening=self.rows.tolist()
        )
        self.radius = math.inf
        self.offer(picks.indices)
        return picks

    def refine(self) -> None:
        """Lower the radius in steps, which halve whenever the swaps fail."""
        quotas = as_quotas([*self.constraints, Size(len(self.rows))], self.problem.eligible())
        step, weight = _FIRST_STEP, wanted_weight(self.problem, self.options.coverage)
        while step >= _CLOSE / 2 and self.radius and time.monotonic() < self.options.deadline:
            f, before = (
                FacilityLocation.of(self.problem.within(self.radius * (1 - step))),
                self.radius,
            )
            rows = covering(f, quotas, self.rows, weight, self.options, self.resources)
            if rows is None or self.offer(rows) >= before:
                step /= 3


def solve_smallest_radius(
    problem: Problem, constraints: Sequence[Constraint], options: Options, resources: Resources
) -> Selection:
    """Farthest points give at most twice the least radius. The greedy cover then tries smaller ones."""
    check_distance(problem.measure, "radius")
    radii = _Radii(problem, constraints, options, resources)
    if problem.covers_own_rows and not problem.measure.has_gaps:
        radii.offer(greedy(Dispersion.of(problem), constraints, DEFAULT_OPTIONS, resources).indices)
    else:
        radii.fill_up()
    if radii.radius == math.inf and not radii.try_the_greedy(math.inf):
        rows = radii.fill_up().indices
        if options.refine and len(rows):
            quotas = as_quotas([*constraints, Size(len(rows))], problem.eligible())
            f, weight = (
                FacilityLocation.of(problem.within(math.inf)),
                wanted_weight(problem, options.coverage),
            )
            found = covering(f, quotas, rows, weight, options, resources)
            radii.offer(rows if found is None else found)
    if radii.radius == math.inf:
        raise ValueError(
            f"No {len(radii.rows):,} picks were found that reach {100 * (options.coverage or 1):.4g}% of the "
            "weight at any radius. Allow more picks, or lower coverage."
        )
    radii.halve()
    picks = radii.fill_up()
    if options.refine and len(picks):
        radii.refine()
    f = FacilityLocation.of(problem.within(radii.radius))
    if not len(picks):
        return f.evaluate_within(picks.indices, resources)
    return in_greedy_order(f, radii.rows, picks, resources)
