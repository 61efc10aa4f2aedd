"""How `scores=` and `query=` are mixed with coverage."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from handful.engines.queue import Ranking
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.objectives.base import Modular, Objective
from handful.runtime.resources import Resources
from handful.similarities.catalogue import PRECOMPUTED, Binding
from handful.similarities.space import Space, scattered

_OPEN_ENDED_SHARE = 0.1  # when k is unknown, scores are scaled as for this share of the rows


def query_scores(binding: Binding, space: Space, query: Any) -> Array:
    """Each row's similarity to the query, less a constant."""
    if binding.similarity in PRECOMPUTED:
        raise ValueError(
            "query needs rows of features. With a precomputed matrix, pass scores instead."
        )
    row = binding.read(
        query if checks.is_table(query) else checks.vector(query, "query")[None], "query"
    )
    if row.shape[0] != 1:
        raise ValueError(
            f"query has {row.shape[0]} rows, and must be one. "
            "To serve many queries, pass them as targets."
        )
    return -space.losses_to(row)


@dataclass(frozen=True)
class Scoring:
    """The rows' scores, if there are any, and how much they count."""

    scores: Array | None  # from 0, in standard deviations; at weight 1, places
    weight: float
    open_ended: bool  # whether the run may stop long before its size limit

    @classmethod
    def of(cls, f: Objective, scores: Array | None, weight: float, open_ended: bool) -> "Scoring":
        """From scores in any units, which are put on one scale for all groups."""
        if scores is None or weight == 0 or not len(usable := scores[f.eligible()]):
            return cls(None, weight, open_ended)
        if np.ptp(usable) == 0:
            return cls(None, weight, open_ended)
        if weight == 1:  # so that no two are rounded together
            return cls(1 + np.unique(scores, return_inverse=True)[1], weight, open_ended)
        shifted = (scores - usable.min()) / np.ptp(usable)
        return cls(shifted / shifted[f.eligible()].std(), weight, open_ended)

    def among(self, rows: Array) -> "Scoring":
        """For only these rows."""
        return self if self.scores is None else replace(self, scores=self.scores[rows])

    def mixed(self, f: Objective, k: int, resources: Resources) -> Objective:
        """(1 - weight) · f + weight · scores, with the scores in f's units.

        The least score becomes 0, and two standard deviations become what a row taken at random
        adds to about k others. At weight 0.5 that kept about 80% of what coverage alone gains over
        the top k, and 70% of the reverse, on sentence embeddings with random and with query scores.
        """
        scores, weight = self.scores, self.weight
        if scores is None or k == 0:
            return f
        if weight == 1:
            return 0 * f + Modular(scores)
        eligible = np.flatnonzero(f.eligible())
        k = min(k, max(1, round(_OPEN_ENDED_SHARE * f.n))) if self.open_ended else k
        rows = eligible[scattered(min(k + 16, len(eligible)), len(eligible))]
        gains = f.start(Ranking(), resources).add_all(rows)
        typical = float(np.mean(gains[max(1, min(k // 2, len(gains) - 1)) :])) or 1.0
        return (1 - weight) * f + Modular(scores * (weight * typical / 2))
