"""How `scores=` and `query=` are mixed with coverage."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from handful.engines.queue import Ranking
from handful.inputs.arrays import Array, scattered
from handful.inputs.data import Data
from handful.problem.options import Options
from handful.problem.problem import Problem
from handful.runtime.resources import Resources
from handful.similarities.measure import Measure
from handful.solvers.evaluation import evaluate

_OPEN_ENDED_SHARE = 0.1  # when k is unknown, scores are scaled as for this share of the rows


def with_query_scores(problem: Problem, query: Data, options: Options) -> Problem:
    """The problem in which each row's score is its similarity to the query."""
    measure, eligible = problem.measure, problem.eligible()
    to_query = partial(_separations, measure, query.load())
    separations = np.concatenate(problem.sides.X.each_block(to_query, eligible))
    if options.score_weight == 1:  # only the order counts, and similarities may underflow to ties
        return replace(problem, scores=-separations)
    nearest = separations.min(where=eligible, initial=separations.max())
    return replace(problem, scores=measure.scores(np.maximum(separations, nearest)))


def _separations(measure: Measure, query: Any, block: Any, _: Array) -> Array:
    return measure.separations_to(block, query)


def with_standard_scores(problem: Problem, options: Options) -> Problem:
    """With scores from 0 in standard deviations, or as places at weight 1, or none if they cannot count."""
    if (scores := problem.scores) is None:
        return problem
    usable = scores[eligible := problem.eligible()]
    if options.score_weight == 0 or not len(usable) or np.ptp(usable) == 0:
        return replace(problem, scores=None)
    if options.score_weight == 1:  # places, so that no two are rounded together
        return replace(problem, scores=1.0 + np.unique(scores, return_inverse=True)[1])
    shifted = np.where(eligible, scores - usable.min(), 0) / np.ptp(usable)
    return replace(problem, scores=shifted / shifted[eligible].std())


def with_ranking(problem: Problem, k: int, options: Options, resources: Resources) -> Problem:
    """Rank by (1 - weight) · gain + weight · score, with standard scores put in the gains' units.

    Two standard deviations become what a row taken at random adds to about k others. At weight 0.5
    that kept about 80% of what coverage alone gains over the top k, and 70% of the reverse, on
    sentence embeddings with random and with query scores.
    """
    scores, weight = problem.scores, options.score_weight
    if scores is None or k == 0:
        return problem
    if weight < 1:
        eligible = np.flatnonzero(problem.eligible())
        k = min(k, max(1, round(_OPEN_ENDED_SHARE * problem.n))) if options.coverage else k
        rows = eligible[scattered(min(k + 16, len(eligible)), len(eligible))]
        gains = evaluate(problem.without_constant(), rows, resources).gains
        later = gains[max(1, min(k // 2, len(gains) - 1)) :]
        scores = scores * (weight * ((later.mean() if len(later) else 0) or 1.0) / 2)
    return replace(problem, ranking=Ranking(1 - weight, scores, np.ones(len(scores))))
