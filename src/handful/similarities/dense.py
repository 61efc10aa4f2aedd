"""Dense vectors: the exact losses of chosen pairs, and the precision that bounds on them need."""

import copy
from typing import Any, NamedTuple, Self

import numpy as np

from handful.inputs import checks
from handful.inputs.arrays import CHUNK_BYTES, Array, chunks, lossless_float, runs, scattered
from handful.runtime.compiled.jit import inline, kernel
from handful.similarities import formula as formulas
from handful.similarities.formula import Formula, loss, separation
from handful.similarities.rows import RowSpace
from handful.similarities.space import Scale, weights_fit_float32


class Vectors(NamedTuple):
    """What a kernel needs to compute an exact loss."""

    formula: Formula
    A: Array
    a_scale: Array
    V: Array
    v_scale: Array


@inline
def exact_loss(vectors: Vectors, candidate: int, target: int) -> float:
    """The float64 loss of one pair. Every engine's deciding gain is made of these."""
    formula, a_scale, v_scale = vectors.formula, vectors.a_scale[candidate], vectors.v_scale[target]
    u = separation(formula, vectors.A[candidate], a_scale, vectors.V[target], v_scale)
    if formula.geometry == formulas.SQUARES and (a_scale == 0 or v_scale == 0):
        u = 2.0  # a zero row is at right angles to every row
    return loss(formula, u)


@inline
def exact_losses(vectors: Vectors, candidate: int, targets: Array, out: Array) -> None:
    """`exact_loss` from one candidate to each target."""
    for i in range(len(targets)):
        out[i] = exact_loss(vectors, candidate, targets[i])


@kernel
def _exact_losses(vectors: Vectors, candidate: int, targets: Array, out: Array) -> None:
    exact_losses(vectors, candidate, targets, out)


@kernel
def _squared_lengths(X: Array, out: Array) -> None:
    squares = Formula(formulas.SQUARES, formulas.LINEAR, 2.0, 1.0, 0.0, out)  # no cap is read
    for i in range(len(X)):
        out[i] = separation(squares, X[i], 1.0, X[i], 0.0)


@kernel
def _squares_from(
    centre: Array, offset: Array, X: Array, scale: Array, row: Array, out: Array
) -> None:
    squares = Formula(formulas.SQUARES, formulas.LINEAR, 2.0, 1.0, 0.0, out)  # no cap is read
    for i in range(len(X)):
        for j in range(len(row)):
            row[j] = X[i, j] * scale[i] - centre[j]
        out[i] = separation(squares, row, 1.0, offset, 1.0)


@kernel
def _add_offsets(X: Array, scale: Array, centre: Array, sums: Array) -> None:
    for i in range(len(X)):
        for j in range(len(sums)):
            sums[j] += X[i, j] * scale[i] - centre[j]


def native(X: Array, dtype: Any) -> Array:
    """X in the one form that kernels are compiled for; a copy only if it has to be."""
    view = np.ascontiguousarray(X, dtype).view()
    view.flags.writeable = False
    return view


# Of the same type as float32 rows' vectors, so that no kernel is compiled again for it.
_NO_ROWS = native(np.empty((0, 0)), np.float32)
NO_VECTORS = Vectors(Formula(0, 0), _NO_ROWS, np.empty(0), _NO_ROWS, np.empty(0))


def _is_mapped(X: Any) -> bool:
    while isinstance(X, np.ndarray) and not isinstance(X, np.memmap):
        X = X.base
    return X is not None and type(X).__name__ in ("memmap", "mmap")


class Dense(RowSpace):
    """Rows of arrays of any real type, which are read where they lie."""

    pair_bytes = 20
    has_means = True  # whether the mean of some rows is a point amid them

    def __init__(
        self, formula: Formula, scale: Scale, norm_power: float, A: Array, V: Array
    ) -> None:
        super().__init__(formula, scale, norm_power, A, V)
        self.back_end, self.tree_growth = self.geometry.back_end, self.geometry.tree_growth
        self.dimensions, self.lossless = A.shape[1], lossless_float(A, V)
        self.pair_nanos = 0.6 + self.dimensions / self.geometry.columns_per_nano
        self.row_bytes = 24 * self.dimensions + 32
        self.cells = A.size + (0 if self.symmetric else V.size)
        self.is_mapped = _is_mapped(A) or _is_mapped(V)  # then no copy of all the rows is ever made
        if all(X.dtype == self.lossless and X.flags.c_contiguous for X in (A, V)):
            self._make_vectors()

    @staticmethod
    def squared_lengths(X: Array) -> Array:
        squares = np.empty(len(X))
        is_native = X.dtype == lossless_float(X) and X.flags.c_contiguous
        for rows in [slice(None)] if is_native else chunks(X):
            _squared_lengths(native(X[rows], lossless_float(X)), squares[rows])
        return squares

    def _make_vectors(self) -> None:
        self.A = native(self.A, self.lossless)
        self.V = self.A if self.symmetric else native(self.V, self.lossless)
        self.vectors = Vectors(self.formula, self.A, self.a_scale, self.V, self.v_scale)

    def with_vectors(self) -> Self:
        """The space with its rows in the form that kernels read, which may take a copy."""
        if self.vectors is not None:
            return self
        other = copy.copy(self)
        other._make_vectors()
        other.nbytes = self.cells * self.lossless.itemsize
        return other

    def with_formula(self, formula: Formula, scale: Scale) -> Self:
        other = super().with_formula(formula, scale)
        other.vectors = self.vectors and self.vectors._replace(formula=formula)
        return other

    def tuned(self, weight: Array, extent: tuple[float, float] | None, covers_itself: bool) -> Self:
        space, fits = self, weights_fit_float32(weight)
        if self.norm_power != 1:  # unit vectors are always in range
            typical = self.typical_separation()
            space = self.with_decay_tuned(typical, weight, covers_itself)
            fits = fits and space._is_in_range(typical) and self._has_no_far_row(typical, extent)
        return space.in_precision(np.float32) if fits else space

    def _is_in_range(self, typical: float) -> bool:
        """Whether float32 holds the usual separations and losses, with 18 digits' room either side."""
        rate, is_whole = self.formula.rate, self.formula.horizon == Formula(0, 0).horizon
        if self.formula.profile == formulas.DECAY and is_whole and typical * rate >= 20:
            return False  # the best gains may be too small for float32, and still decide the picks
        return min(typical, typical * rate) > 1e-18 and max(typical, rate) < 1e20 and rate > 1e-30

    def extent(self) -> tuple[float, float]:
        """The least and largest entries."""
        return checks.extremes(np.array([checks.extremes(X) for X in (self.A, self.V)]))

    def _has_no_far_row(self, typical: float, extent: tuple[float, float] | None) -> bool:
        """Whether no row's loss dwarfs, in float32, the differences between sums over the others."""
        extent = extent or self.extent()
        span = extent[1] - extent[0] if self.geometry.of_differences else max(extent[1], -extent[0])
        diameter = span * self.dimensions**0.5
        usual = typical ** (1 / self.formula.degree)
        return bool(diameter < min(max(1e4, 10 * self.shape[1]) * usual, 1e12))

    def centre(self) -> Array:
        """A point amid the rows. The rounding errors of products grow with the distance from it."""
        if not self.geometry.of_differences:
            return np.zeros(self.dimensions)
        rows = scattered(4, self.shape[1])[1:]
        a, b, c = np.asarray(self.V[rows] * self.v_scale[rows, None], np.float64)
        return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))  # their median

    def points(self, candidates: Array) -> tuple[Array, Array]:
        """New float64 arrays of these candidates and of all targets, scaled; one array if they are alike."""
        targets = np.multiply(self.V, self.v_scale[:, None], dtype=np.float64, order="C").view(
            np.ndarray
        )
        same = self.symmetric and len(candidates) == len(targets)
        points = (
            targets
            if same
            else np.ascontiguousarray(
                self.A[candidates] * self.a_scale[candidates, None], np.float64
            )
        )
        if self.norm_power and not (self.a_scale.all() and self.v_scale.all()):
            # Two more axes, one for each side's zero rows, put those at right angles to every row.
            points = np.column_stack([points, self.a_scale[candidates] == 0, np.zeros(len(points))])
            targets = np.column_stack([targets, np.zeros(len(targets)), self.v_scale == 0])
        if points.shape[1] == 1:  # kernels are compiled for each dimension: share the plane's
            points, targets = (np.column_stack([x, np.zeros(len(x))]) for x in (points, targets))
        return points, targets

    def strata(self, points: Array) -> Array:
        """A number for each of `points`' rows, such that rows with different numbers are far apart."""
        return np.zeros(len(points), np.int32)

    def losses(self, candidate: int, targets: Array) -> Array:
        out = np.empty(len(targets))
        if self.vectors is not None:
            _exact_losses(self.vectors, candidate, targets.astype(np.int32, copy=False), out)
            return out
        one = slice(candidate, candidate + 1)
        a = native(self.A[one], self.lossless)
        for run in runs(len(targets), max(1, CHUNK_BYTES // (8 * self.dimensions))):
            rows = targets[run]
            V = native(self.V[rows], self.lossless)
            chunk = Vectors(self.formula, a, self.a_scale[one], V, self.v_scale[rows])
            _exact_losses(chunk, 0, np.arange(len(rows), dtype=np.int32), out[run])
        return out

    def summed_losses(self, targets: Array | None = None) -> Array | None:
        """Where the loss is linear in u, from the targets' moments."""
        if self.formula.profile not in (formulas.LINEAR, formulas.ANGLE):
            return None
        V, v_scale = (
            (self.V, self.v_scale) if targets is None else (self.V[targets], self.v_scale[targets])
        )
        if self.formula.geometry == formulas.SQUARES:  # Σ ‖a - v‖² = m ‖a - mean‖² + Σ ‖v - mean‖²
            centre, offset = self.centre(), np.zeros(self.dimensions)
            for rows in self._readable(V):
                _add_offsets(native(V[rows], self.lossless), v_scale[rows], centre, offset)
            own = self.squares_from(centre, offset / len(V), self.A, self.a_scale)
            theirs = own if V is self.A else self.squares_from(centre, offset / len(V), V, v_scale)
            return formulas.losses_at(self.formula, len(V) * own + theirs.sum())
        if self.formula.geometry == formulas.PRODUCT and self.dimensions < min(len(V) // 4, 1024):
            blocks = (V[rows] * v_scale[rows, None] for rows in chunks(V))
            gram = sum(block.T @ block for block in blocks)  # Σ ⟨a, v⟩² = aᵀ VᵀV a
            blocks = (self.A[rows] * self.a_scale[rows, None] for rows in chunks(self.A))
            sums = [np.einsum("ij,ij->i", block @ gram, block) for block in blocks]
            return formulas.losses_at(self.formula, -np.concatenate(sums))
        return None

    def _readable(self, X: Array) -> list[slice]:
        """Runs of the rows that kernels can read, with at most a small copy."""
        return chunks(X) if self.vectors is None else [slice(None)]

    def squares_from(self, centre: Array, offset: Array, X: Array, scale: Array) -> Array:
        """Each row's squared distance from centre + offset. A zero row is at right angles to every row."""
        squares, row = np.empty(len(X)), np.empty(self.dimensions)
        for rows in self._readable(X):
            _squares_from(
                centre, offset, native(X[rows], self.lossless), scale[rows], row, squares[rows]
            )
        return squares + (scale == 0)
