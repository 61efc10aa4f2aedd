"""Dense vectors: quick lower bounds on a tile of losses, and exact losses of chosen pairs."""

import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from handful.inputs.arrays import Array, Rows
from handful.inputs.checks import CHUNK_BYTES, chunks
from handful.runtime.compiled.jit import inline, kernel
from handful.runtime.compiled.lanes import WIDTH, fma, like, load, padded, store, total, widen
from handful.similarities import formula as formulas
from handful.similarities.formula import Formula, accumulate, loss, separation, shrinkage
from handful.similarities.rows import Measure, RowSpace
from handful.similarities.space import Scale, scattered

_DIMENSIONS_PER_NANO = {
    formulas.SQUARES: 90,
    formulas.PRODUCT: 90,
    formulas.SIZES: 15,
    formulas.LARGEST: 15,
    formulas.POWERS: 2,
}


class Vectors(NamedTuple):
    """What a kernel needs to compute an exact loss."""

    formula: Formula
    A: Array
    a_scale: Array
    V: Array
    v_scale: Array


@inline
def exact_losses(vectors: Vectors, candidate: int, targets: Array, out: Array) -> None:
    """The float64 losses from one candidate. Every engine's deciding gain is made of these."""
    formula, a, a_scale = vectors.formula, vectors.A[candidate], vectors.a_scale[candidate]
    for i in range(len(targets)):
        v_scale = vectors.v_scale[targets[i]]
        u = separation(formula, a, a_scale, vectors.V[targets[i]], v_scale)
        if formula.profile == formulas.ANGLE and a_scale * v_scale == 0:
            u = 2.0  # a zero row is at right angles to every row
        out[i] = loss(formula, u)


@kernel
def _exact_losses(vectors: Vectors, candidate: int, targets: Array, out: Array) -> None:
    exact_losses(vectors, candidate, targets, out)


@kernel
def _squared_lengths(X: Array, out: Array) -> None:
    squares = Formula(formulas.SQUARES, formulas.LINEAR, 2.0, 1.0, 0.0)
    for i in range(len(X)):
        out[i] = separation(squares, X[i], 1.0, X[i], 0.0)


@kernel
def _shift(X: Array, scale: Array, centre: Array, out: Array, squares: Array) -> None:
    """out = X · scale - centre, with each row's Σ x²."""
    body = X.shape[1] - X.shape[1] % WIDTH
    for i in range(len(X)):
        lanes = widen(0.0)
        for j in range(0, body, WIDTH):
            x = widen(load(X, (i, j))) * scale[i] - load(centre, j)
            store(out, (i, j), x)
            lanes = fma(x, x, lanes)
        squares[i] = total(lanes)
        for j in range(body, X.shape[1]):
            y = X[i, j] * scale[i] - centre[j]
            out[i, j] = y
            squares[i] += y * y


@kernel
def _from_products(formula: Formula, tile: Array, a_terms: Array, v_terms: Array) -> None:
    """Turn a tile of ⟨a, v⟩ into losses. `Dense._prepare` put the rounding margin in the terms."""
    for i in range(len(tile)):
        for j in range(0, len(v_terms), WIDTH):
            product, v_term = load(tile, (i, j)), load(v_terms, j)
            if formula.geometry == formulas.PRODUCT:
                size = fma(v_term, a_terms[i], abs(product))
                u = -size * size
            else:
                u = max(fma(product, -2.0, v_term + a_terms[i]), 0.0)
            store(tile, (i, j), loss(formula, u))


@kernel
def _from_differences(
    formula: Formula, A: Array, V: Array, epsilon: float, shrink: float, turned: Array, tile: Array
) -> None:
    """Fill a tile coordinate by coordinate, for the geometries that BLAS cannot do."""
    for first in range(0, len(V), WIDTH):
        for lane in range(min(WIDTH, len(V) - first)):
            for j in range(V.shape[1]):
                turned[j, lane] = V[first + lane, j]
        for i in range(len(A)):
            u = like(tile, 0.0)
            for j in range(A.shape[1]):
                a = like(tile, A[i, j])
                size = fma(abs(a), -2 * epsilon, abs(load(turned, (j, 0)) - a))
                u = accumulate(formula, u, max(size, 0.0))
            store(tile, (i, first), loss(formula, u * shrink))


def native(X: Array, dtype: Any) -> Array:
    """X in the one form that kernels are compiled for; a copy only if it has to be."""
    view = np.ascontiguousarray(X, dtype).view()
    view.flags.writeable = False
    return view


_scratch = threading.local()
_MOST_SCRATCH = 2 << 20


def _borrowed(side: str, shape: tuple[int, int], dtype: np.dtype[Any]) -> Array:
    """Room for one side's rows during one tile. A new array would be paged in afresh each time."""
    size = shape[0] * shape[1] * dtype.itemsize
    if not 1 << 16 < size <= _MOST_SCRATCH:
        return np.empty(shape, dtype)
    if len(getattr(_scratch, side, ())) < size:
        setattr(_scratch, side, np.empty(size, np.uint8))
    return getattr(_scratch, side)[:size].view(dtype).reshape(shape)


def _taken(side: str, prepared: tuple[Array, Array], rows: Rows) -> tuple[Array, Array]:
    X, terms = prepared
    if isinstance(rows, slice):
        return X[rows], terms[rows]
    out = _borrowed(side, (len(rows), X.shape[1]), X.dtype)
    return X.take(rows, axis=0, out=out, mode="clip"), terms[rows]  # "raise" would make a copy


def _is_mapped(X: Any) -> bool:
    while isinstance(X, np.ndarray) and not isinstance(X, np.memmap):
        X = X.base
    return X is not None and type(X).__name__ in ("memmap", "mmap")


class Dense(RowSpace):
    """Rows of arrays of any real type, which are read where they lie."""

    exact = False
    pair_bytes = 20

    def __init__(self, measure: Measure, A: Array, V: Array) -> None:
        super().__init__(measure, A, V)
        self.dimensions = A.shape[1]
        self.pair_nanos = 0.6 + self.dimensions / _DIMENSIONS_PER_NANO[self.formula.geometry]
        self.row_bytes = 24 * self.dimensions + 32
        # Twice the margin of `_prepare`, for rows that are each within 3 diameters of the centre.
        self.far_share = (
            0.99 if self.formula.profile == formulas.ARC else 1 - 2e-6 * (self.dimensions + 16)
        )
        self._lossless = np.result_type(A.dtype, V.dtype, np.float32).newbyteorder("=")
        self._prepared: tuple[tuple[Array, Array], tuple[Array, Array]] | None = None
        self.vectors = self._vectors() if self._is_native(A) and self._is_native(V) else None

    @staticmethod
    def squared_lengths(X: Array) -> Array:
        squares = np.empty(len(X))
        lossless = np.result_type(X.dtype, np.float32).newbyteorder("=")
        for rows in chunks(X):
            _squared_lengths(native(X[rows], lossless), squares[rows])
        return squares

    def _is_native(self, X: Array) -> bool:
        return bool(X.dtype == self._lossless and X.flags.c_contiguous)

    def _vectors(self) -> Vectors:
        A = native(self.A, self._lossless)
        V = A if self.symmetric else native(self.V, self._lossless)
        return Vectors(self.formula, A, self.a_scale, V, self.v_scale)

    @cached_property
    def _centre(self) -> Array:
        """A point amid the rows. Rounding errors grow with the distance from it."""
        if self.formula.geometry == formulas.PRODUCT:
            return np.zeros(self.dimensions)
        rows = scattered(4, self.shape[1])[1:]
        a, b, c = np.asarray(self.V[rows] * self.v_scale[rows, None], np.float64)
        return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))  # their median

    def _prepare(self, X: Array, scale: Array, rows: Rows, side: str = "") -> tuple[Array, Array]:
        """Centred rows in the tiles' precision, and each row's term in `_from_products`.

        A sum of d products is off by at most d ε ‖a‖ ‖v‖ / 2 (Higham, Accuracy and Stability of
        Numerical Algorithms, §3.1). The terms give that much away, so a tile errs low.
        """
        scale = scale[rows]
        shape, squares = (len(scale), self.dimensions), np.empty(len(scale))
        out = _borrowed(side, shape, self.dtype) if side else np.empty(shape, self.dtype)
        _shift(native(X[rows], self._lossless), scale, self._centre, out, squares)
        precision = np.finfo(self.dtype)
        margin = (self.dimensions / 2 + 8) * float(precision.eps)
        if self.formula.geometry == formulas.PRODUCT:
            terms = np.maximum(np.sqrt(margin * squares), 2 * precision.tiny**0.25) * (scale > 0)
        else:
            terms = (squares + (scale == 0)) * (1 - margin) - float(precision.tiny)
        return out, terms.astype(self.dtype)

    def _prepare_all(self, X: Array, scale: Array) -> tuple[Array, Array]:
        if self._is_native(X):
            return self._prepare(X, scale, slice(0, len(X)))
        out, terms = np.empty(X.shape, self.dtype), np.empty(len(X), self.dtype)
        for rows in chunks(X):
            out[rows], terms[rows] = self._prepare(X, scale, rows)
        return out, terms

    def _products_cancel(self) -> bool:
        """Whether many rows are so much nearer to each other than to the centre that float32 is blind."""
        if self.formula.geometry != formulas.SQUARES or min(self.shape) < 1000:
            return False
        rows = scattered(128, self.shape[1])
        X = self.V[rows] * self.v_scale[rows, None] - self._centre
        squares = np.einsum("ij,ij->i", X, X)
        u = squares[:, None] + squares - 2 * X @ X.T
        nearest = np.where((X[:, :1] == X[:, 0]) & (squares[:, None] == squares), np.inf, u).min(
            axis=1
        )
        return bool(np.mean(nearest < 1e-5 * (self.dimensions + 16) * squares) > 0.2)

    def cached(self, room: int) -> Self:
        if self._prepared:
            return self
        quick = self.in_precision(np.float64 if self._products_cancel() else self.dtype)
        cells = self.A.size + (0 if self.symmetric else self.V.size)
        if cells * quick.dtype.itemsize > room or _is_mapped(self.A) or _is_mapped(self.V):
            return quick
        quick.nbytes = cells * quick.dtype.itemsize
        if self.vectors is None and quick.nbytes + cells * self._lossless.itemsize <= room:
            quick.vectors = self._vectors()
            quick.A, quick.V = quick.vectors.A, quick.vectors.V
            quick.nbytes += cells * self._lossless.itemsize
        candidates = quick._prepare_all(quick.A, self.a_scale)
        targets = candidates if self.symmetric else quick._prepare_all(quick.V, self.v_scale)
        quick._prepared, quick.wide_tiles = (candidates, targets), True
        return quick

    def with_formula(self, formula: Formula, scale: Scale) -> Self:
        other = super().with_formula(formula, scale)
        other.vectors = self.vectors and self.vectors._replace(formula=formula)
        return other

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
        if self.measure.norm_power and not (self.a_scale.all() and self.v_scale.all()):
            # Two more axes, one for each side's zero rows, put those at right angles to every row.
            points = np.column_stack([points, self.a_scale[candidates] == 0, np.zeros(len(points))])
            targets = np.column_stack([targets, np.zeros(len(targets)), self.v_scale == 0])
        if points.shape[1] == 1:  # kernels are compiled for each dimension: share the plane's
            points, targets = (np.column_stack([x, np.zeros(len(x))]) for x in (points, targets))
        return points, targets

    def in_precision(self, dtype: Any) -> Self:
        other = super().in_precision(dtype)
        other._prepared, other.wide_tiles = None, False
        return other

    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        if self._prepared:
            A, a_terms = _taken("A", self._prepared[0], candidates)
            V, v_terms = _taken("V", self._prepared[1], targets)
        else:
            A, a_terms = self._prepare(self.A, self.a_scale, candidates, "A")
            V, v_terms = self._prepare(self.V, self.v_scale, targets, "V")
        if self.formula.geometry in (formulas.SQUARES, formulas.PRODUCT):
            np.matmul(A, V.T, out=tile[:, : len(V)])
            tile[:, len(V) :] = 0
            whole_lanes = np.zeros(padded(len(V)), self.dtype)
            whole_lanes[: len(V)] = v_terms
            _from_products(self.formula, tile, a_terms, whole_lanes)
        else:
            epsilon = float(np.finfo(self.dtype).eps)
            shrink = shrinkage(self.formula, self.dimensions, epsilon)
            turned = np.zeros((self.dimensions, WIDTH), self.dtype)
            _from_differences(self.formula, A, V, epsilon, shrink, turned, tile)

    def losses(self, candidate: int, targets: Array) -> Array:
        out = np.empty(len(targets))
        if self.vectors is not None:
            _exact_losses(self.vectors, candidate, targets.astype(np.int32, copy=False), out)
            return out
        one = slice(candidate, candidate + 1)
        a = native(self.A[one], self._lossless)
        step = max(1, CHUNK_BYTES // (8 * self.dimensions))
        for i in range(0, len(targets), step):
            rows = targets[i : i + step]
            V = native(self.V[rows], self._lossless)
            chunk = Vectors(self.formula, a, self.a_scale[one], V, self.v_scale[rows])
            _exact_losses(chunk, 0, np.arange(len(rows), dtype=np.int32), out[i : i + step])
        return out

    def summed_losses(self) -> Array | None:
        """Where the loss is linear in u, from the targets' moments."""
        geometry, (_, m) = self.formula.geometry, self.shape
        if self.formula.profile not in (formulas.LINEAR, formulas.ANGLE):
            return None

        def blocks(X: Array, scale: Array) -> Iterator[Array]:
            return (X[rows] * scale[rows, None] - self._centre for rows in chunks(X))

        if geometry == formulas.SQUARES:  # Σ ‖a - v‖² = m ‖a - mean‖² + Σ ‖v - mean‖²
            mean = sum(V.sum(axis=0) for V in blocks(self.V, self.v_scale)) / m
            own, theirs = (  # a zero row is at right angles to every row
                np.concatenate([np.square(X - mean).sum(axis=1) for X in blocks(rows, scale)])
                + (scale == 0)
                for rows, scale in ((self.A, self.a_scale), (self.V, self.v_scale))
            )
            return formulas.losses_at(self.formula, m * own + theirs.sum())
        if geometry == formulas.PRODUCT and self.dimensions < min(m // 4, 1024):
            gram = sum(V.T @ V for V in blocks(self.V, self.v_scale))  # Σ ⟨a, v⟩² = aᵀ VᵀV a
            sums = [np.einsum("ij,ij->i", A @ gram, A) for A in blocks(self.A, self.a_scale)]
            return formulas.losses_at(self.formula, -np.concatenate(sums))
        return None

    def farthest_among(self, candidates: Array, targets: Array) -> float:
        if len(candidates) > 4:  # a float64 tile is right to 13 digits about which row it is
            tile = self.in_precision(np.float64).tile(candidates, targets)
            candidates = candidates[[tile.argmax() // len(targets)]]
        return max(float(self.losses(row, targets).max()) for row in candidates.tolist())
