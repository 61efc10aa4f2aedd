"""The similarities by name, and how each becomes a `Space` over the user's rows."""

import difflib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.similarities import formula as f
from handful.similarities.dense import Dense
from handful.similarities.formula import Formula
from handful.similarities.matrices import Function, Graph, Matrix
from handful.similarities.rows import Measure, RowSpace
from handful.similarities.space import DISTANCE, Scale, Space, scattered
from handful.similarities.sparse import Sparse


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


Similarity: TypeAlias = str | Exponential | Callable[[Any, Any], Any]

_COSINE = Scale(top=1.0, uncovered=np.inf, angle_noise=f.ANGLE_NOISE)
_MEASURES = {
    "euclidean": Measure(Formula(f.SQUARES, f.ROOT), DISTANCE),
    "sqeuclidean": Measure(Formula(f.SQUARES, f.LINEAR), DISTANCE),
    "manhattan": Measure(Formula(f.SIZES, f.LINEAR), DISTANCE),
    "haversine": Measure(Formula(f.SQUARES, f.ARC), DISTANCE),
    "cosine": Measure(Formula(f.SQUARES, f.ANGLE), _COSINE, 1.0),
    "squared-cosine": Measure(Formula(f.PRODUCT, f.LINEAR), Scale(angle_noise=f.ANGLE_NOISE), 1.0),
    "weighted-squared-cosine": Measure(
        Formula(f.PRODUCT, f.LINEAR), Scale(relative_noise=f.ANGLE_NOISE), 0.5
    ),
}
PRECOMPUTED = ("precomputed", "precomputed-distance")
NAMES = (*_MEASURES, "gaussian", *PRECOMPUTED)


class Binding:
    """A similarity bound to checked rows. `space` holds the pairs, and `read` admits more rows."""

    def __init__(
        self, X: Any, similarity: Similarity, targets: Any = None, sample_weight: Any = None
    ) -> None:
        if isinstance(similarity, str) and similarity not in NAMES:
            close = difflib.get_close_matches(similarity.lower(), NAMES, 1)
            hint = f"Did you mean {close[0]!r}? " if close else ""
            raise ValueError(
                f"similarity {similarity!r} is unknown. {hint}Choose from {', '.join(NAMES)}."
            )
        if isinstance(similarity, type) or not (
            isinstance(similarity, str | Exponential) or callable(similarity)
        ):
            raise TypeError(
                "similarity must be a name, Exponential(...) or a function of two blocks of rows, "
                f"not {similarity!r}."
            )
        self.similarity = Exponential() if similarity == "gaussian" else similarity
        self.low, self.high = math.inf, -math.inf
        self._model: tuple[int, bool] | None = None
        self._names = checks.column_names(X)
        precomputed = similarity in PRECOMPUTED
        if precomputed and targets is not None:
            raise ValueError(
                "targets does not go with a precomputed matrix, whose columns are the targets."
            )
        A = self.read(X, "X")
        V = A if targets is None else self.read(targets, "targets")
        self.weight = checks.weights(sample_weight, A.shape[1] if precomputed else V.shape[0])
        self.space = self._precomputed(A) if precomputed else self._between(A, V)

    def read(self, rows: Any, name: str) -> Any:
        """Checked rows in the form that the space takes: the same as X's."""
        array, low, high = checks.matrix(rows, name)
        self._model = _, sparse = self._model or (array.shape[1], checks.is_sparse(array))
        self.check_columns(array, name)
        names = checks.column_names(rows)
        if names != self._names and set(names) == set(self._names):
            raise ValueError(
                f"{name} has X's columns in another order. Give it X's order: {self._names!r:.200}."
            )
        array = checks.in_form(array, sparse)
        if self.similarity in PRECOMPUTED and low < 0:
            place, value, more = checks.locate(rows, array, lambda cells: cells < 0)
            raise ValueError(
                f"{name} has the negative entry {value:g} in {place}{more}. "
                "A precomputed matrix cannot: shift or clip it first."
            )
        if self.similarity == "haversine":
            if len(names) == 2 and str(names[1]).strip().lower() in ("lat", "latitude"):
                raise ValueError(
                    f"{name} has the columns {names}, and haversine takes latitude first. Swap them."
                )
            array, low, high = on_sphere(array, name), -1.0, 1.0
        self.low, self.high = min(self.low, low), max(self.high, high)
        return array

    def check_columns(self, array: Any, name: str) -> None:
        """Refuse rows of another width than X's."""
        if self._model and array.shape[1] != self._model[0]:
            raise ValueError(
                f"{name} has {array.shape[1]} columns, and X has {self._model[0]}. "
                "They must be the same."
            )

    def _precomputed(self, A: Any) -> Space:
        is_distance = self.similarity == "precomputed-distance"
        if not checks.is_sparse(A):
            single = np.can_cast(A.dtype, np.float32) and 1e-20 < self.high < 1e20
            return Matrix(
                A, DISTANCE if is_distance else Scale(), np.float32 if single else np.float64
            )
        if not is_distance:
            return Graph(A, Scale())
        out_of_reach = 2 * self.high or 1.0
        return Graph(_with_diagonal(A), Scale(out_of_reach, out_of_reach, is_distance=True))

    def _between(self, A: Any, V: Any) -> Space:
        if isinstance(self.similarity, Exponential):
            p = float(self.similarity.p)
            geometry = {1.0: f.SIZES, 2.0: f.SQUARES, math.inf: f.LARGEST}.get(p, f.POWERS)
            formula = Formula(geometry, f.LINEAR, p)
            alpha = self.similarity.alpha or _spread(formula, V, self.weight)
            self.similarity = replace(self.similarity, alpha=alpha)
            measure = Measure(formula._replace(profile=f.DECAY, rate=1 / float(alpha)), Scale())
        elif isinstance(self.similarity, str):
            measure = _MEASURES[self.similarity]
        else:
            return Function(self.similarity, A, V)
        return _row_space(measure, A, V)

    def tuned(self, covers_itself: bool) -> Space:
        """The space in the form that is quickest for these rows and weights, and loses no digits.

        Args:
            covers_itself: Whether every candidate is a target that it can still improve.
        """
        space, heaviest, lightest = self.space, self.weight.max(), self.weight.min()
        ordinary = heaviest < 1e10 and self.weight.min(where=self.weight > 0, initial=1) > 1e-6
        if not isinstance(space, RowSpace):
            return space if ordinary else space.in_precision(np.float64)
        if space.measure.norm_power == 1:  # unit vectors are always in range
            return space.in_precision(np.float32) if ordinary and not space.exact else space
        formula, typical = space.formula, _typical_separation(space)
        if formula.profile == f.DECAY:
            if typical * formula.rate < 0.01:
                shallow = Scale(top=1.0, uncovered=np.inf)
                space = space.with_formula(formula._replace(profile=f.SHALLOW), shallow)
            elif covers_itself and lightest > 0:  # e⁻⁵⁰ is nothing beside a row's 1 with itself
                horizon = min(50 + math.log(heaviest / lightest), formula.horizon)
                space = space.with_formula(formula._replace(horizon=horizon), space.scale)
            else:
                ordinary &= typical * formula.rate < 20
        if isinstance(space, Sparse):
            return space
        span = (self.high - self.low) ** (1 - space.measure.norm_power)
        if formula.geometry == f.PRODUCT:
            span = max(self.high, -self.low) ** (2 - 2 * space.measure.norm_power)
        usual = (
            typical ** (1 / formula.p)
            if formula.geometry in (f.SQUARES, f.POWERS, f.PRODUCT)
            else typical
        )
        ordinary &= (
            min(typical, typical * formula.rate) > 1e-18 and max(typical, formula.rate) < 1e20
        )
        # One far row's loss must not dwarf the differences between sums over all the others.
        ordinary &= span * space.A.shape[1] ** 0.5 < min(
            max(1e4, 10 * space.shape[1]) * usual, 1e12
        )
        ordinary &= formula.rate > 1e-30
        return space.in_precision(np.float32 if ordinary else np.float64)


def _row_space(measure: Measure, A: Any, V: Any) -> RowSpace:
    return Sparse(measure, A, V) if checks.is_sparse(A) else Dense(measure, A, V)


def _typical_separation(space: RowSpace) -> float:
    """The median size of the separations that are not zero, among some scattered pairs."""
    plain = space.separations()
    candidates, targets = scattered(4, space.shape[0])[1:], scattered(16, space.shape[1])
    sizes = sorted(
        abs(u) for a in candidates.tolist() for u in plain.losses(a, targets).tolist() if u
    )
    return float(sizes[len(sizes) // 2]) if sizes else 1.0


def _spread(formula: Formula, V: Any, weight: Array) -> float:
    """The weighted mean separation of the rows from their mean, as an α."""
    share = weight / weight.sum()
    centre = mean_row(V, share)
    separations = _row_space(Measure(formula, DISTANCE), centre, V).losses(0, np.arange(V.shape[0]))
    return as_alpha(float((share * separations).sum()), formula.p)


def mean_row(V: Any, share: Array) -> Any:
    """The mean of the rows, as one row of their kind, given shares that sum to 1."""
    if checks.is_sparse(V):
        return type(V)((share @ V)[None])
    return V[:1] + sum(share[rows] @ (V[rows] - V[0].astype(float)) for rows in checks.chunks(V))


def as_alpha(spread: float, p: float) -> float:
    """The spread, or 1 if the rows are all the same."""
    if spread and not 1e-300 < spread < 1e300:
        raise ValueError(
            f"With p = {p:g}, these rows' distances leave the range of float64. Rescale X."
        )
    return spread or 1.0


def on_sphere(degrees: Any, name: str, first: int = 0) -> Array:
    """Unit vectors for (latitude, longitude) rows."""
    if degrees.shape[1] != 2 or checks.is_sparse(degrees):
        raise ValueError(
            f"haversine takes two dense columns, latitude then longitude, and {name} has "
            f"{degrees.shape[1]}."
        )
    for column, (what, limit) in enumerate([("latitude", 90), ("longitude", 360)]):
        if len(bad := np.flatnonzero(np.abs(degrees[:, column].astype(float)) > limit)):
            raise ValueError(
                f"{name} has the {what} {degrees[bad[0], column]:g} in row {first + bad[0]}. "
                "haversine takes degrees, latitude first and then longitude."
            )
    latitude, longitude = np.radians(degrees.T, dtype=float, order="C")
    across = np.cos(latitude)
    return np.column_stack(
        [across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)]
    )


def _with_diagonal(A: Any) -> Any:
    """A square graph with a stored zero wherever its diagonal has no entry."""
    if A.shape[0] != A.shape[1]:
        return A
    rows = np.repeat(np.arange(A.shape[0], dtype=A.indices.dtype), np.diff(A.indptr))
    missing = np.ones(A.shape[0], bool)
    missing[rows[rows == A.indices]] = False
    at, starts = A.indptr[:-1][missing], A.indptr + np.append(0, np.cumsum(missing))
    return type(A)(
        (np.insert(A.data, at, 0), np.insert(A.indices, at, np.flatnonzero(missing)), starts),
        A.shape,
    )
