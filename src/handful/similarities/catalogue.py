"""The similarities by name."""

import difflib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from handful.inputs import checks
from handful.similarities import formula as f
from handful.similarities.bits import OfBits
from handful.similarities.formula import Formula
from handful.similarities.function import ByFunction
from handful.similarities.gower import Gower, OfTables
from handful.similarities.matrices import Precomputed
from handful.similarities.measure import Measure
from handful.similarities.space import DISTANCE, Scale
from handful.similarities.vectors import ByFormula, Decaying, OnGlobe


@dataclass(frozen=True)
class Exponential:
    """s(a, v) = exp(-‖a - v‖ₚᵖ / α), and exp(-‖a - v‖∞ / α) for p = ∞.

    Args:
        alpha: How far a pick reaches. None takes the mean of ‖v - mean row‖ₚᵖ over the rows to be
            covered (weighted by `sample_weight`), which for p = 2 is their total variance.
        p: Any positive number, or `math.inf`.
    """

    alpha: float | None = None
    p: float = 2.0

    def __post_init__(self) -> None:
        if self.alpha is not None and not 1e-300 < checks.real(self.alpha, "alpha") < math.inf:
            raise ValueError(
                f"alpha is {self.alpha}. "
                "It must be positive and finite, or None to take it from the data."
            )
        if checks.real(self.p, "p") <= 0:
            raise ValueError(
                f"p is {self.p}. It must be positive; math.inf gives the largest difference."
            )


Similarity: TypeAlias = str | Exponential | Gower | Callable[[Any, Any], Any]


def _decaying(similarity: Exponential) -> Measure:
    p = float(similarity.p)
    geometry = {1.0: f.SIZES, 2.0: f.SQUARES, math.inf: f.LARGEST}.get(p, f.POWERS)
    return Decaying(similarity, Formula(geometry, f.DECAY, p), Scale())


_COSINE = Scale(constant=1.0, uncovered=np.inf, angle_noise=f.ANGLE_NOISE)
_SQUARED = Formula(f.PRODUCT, f.LINEAR)
MEASURES = {
    measure.similarity: measure
    for measure in [
        ByFormula("euclidean", Formula(f.SQUARES, f.ROOT), DISTANCE),
        ByFormula("sqeuclidean", Formula(f.SQUARES, f.LINEAR), DISTANCE),
        ByFormula("manhattan", Formula(f.SIZES, f.LINEAR), DISTANCE),
        ByFormula("chebyshev", Formula(f.LARGEST, f.LINEAR), DISTANCE),
        OnGlobe("haversine", Formula(f.SQUARES, f.ARC), DISTANCE),
        ByFormula("cosine", Formula(f.SQUARES, f.ANGLE), _COSINE, 1.0),
        ByFormula("squared-cosine", _SQUARED, Scale(angle_noise=f.ANGLE_NOISE), 1.0),
        ByFormula("weighted-squared-cosine", _SQUARED, Scale(relative_noise=f.ANGLE_NOISE), 0.5),
        *(OfBits(name) for name in ("tanimoto", "jaccard", "hamming")),
        Precomputed("precomputed", Scale()),
        Precomputed("precomputed-distance", DISTANCE),
    ]
} | {"gaussian": _decaying(Exponential()), "gower": OfTables(Gower())}


ROUTES = Precomputed("precomputed-distance", DISTANCE, has_gaps=True)
"""A sparse matrix of distances in which a pair with no entry has no route."""


def as_measure(similarity: Similarity | Measure) -> Measure:
    """The measure that a user's `similarity=` stands for."""
    if isinstance(similarity, str):
        if similarity not in MEASURES:
            close = difflib.get_close_matches(similarity.lower(), MEASURES, 1)
            hint = f"Did you mean {close[0]!r}? " if close else ""
            raise ValueError(
                f"similarity {similarity!r} is unknown. {hint}Choose from {', '.join(MEASURES)}."
            )
        return MEASURES[similarity]
    if isinstance(similarity, Measure):
        return similarity
    if isinstance(similarity, Gower):
        return OfTables(similarity)
    if isinstance(similarity, Exponential):
        return _decaying(similarity)
    if isinstance(similarity, type) or not callable(similarity):
        raise TypeError(
            "similarity must be a name, Exponential(...), Gower(...) or a function of two blocks of rows, "
            f"not {similarity!r}."
        )
    return ByFunction(similarity)
