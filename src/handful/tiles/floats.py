"""Tiles of dense vectors in float32 or float64: from BLAS's products, or coordinate by coordinate."""

from typing import Any

import numpy as np

from handful.inputs.arrays import Array, Rows, chunks, count, numbers, runs, scattered
from handful.runtime.compiled.jit import kernel
from handful.runtime.compiled.lanes import (
    WIDTH,
    aligned,
    fma,
    like,
    load,
    one_for_each,
    padded,
    store,
    total,
    widen,
)
from handful.runtime.compiled.numba_internals import tuple_setitem
from handful.runtime.resources import Resources
from handful.similarities import formula as formulas
from handful.similarities.dense import Dense, native
from handful.similarities.formula import Formula, accumulate, loss, losses_at, shrinkage
from handful.tiles.blocks import BLUR, BlockTiles, buffers
from handful.tiles.protocol import Neighbours

_GROUPS = (0, 1, 2, 3)  # of sixteen targets, whose sums are kept in registers at once
_PANEL = len(_GROUPS) * WIDTH

Centred = tuple[Array, Array]
"""Centred rows, and each one's term in `_from_products`."""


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
    """Turn a tile of ⟨a, v⟩ into losses. `FloatTiles._centred` put the rounding margin in the terms."""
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
    for first in range(0, len(V), _PANEL):
        width = min(_PANEL, len(V) - first)
        for lane in range(width):
            for j in range(V.shape[1]):
                turned[j, lane] = V[first + lane, j]
        for i in range(len(A)):
            sums = one_for_each(_GROUPS, like(tile, 0.0))
            for j in range(A.shape[1]):
                a = like(tile, A[i, j])
                error = abs(a) * (2 * epsilon)
                for group in range(len(_GROUPS)):
                    size = max(abs(load(turned, (j, group * WIDTH)) - a) - error, 0.0)
                    sums = tuple_setitem(sums, group, accumulate(formula, sums[group], size, j))
            for at in range(0, width, WIDTH):
                store(tile, (i, first + at), loss(formula, sums[at // WIDTH] * shrink))


class FloatTiles(BlockTiles):
    """Rows are centred, once if a third of the memory holds them, and otherwise for each tile."""

    space: Dense

    def __init__(self, space: Dense, resources: Resources, spare: int, dtype: Any = None) -> None:
        self.centre = space.centre()
        if dtype is None and space.dtype != np.float64 and self._needs_float64(space):
            space = space.in_precision(np.float64)
        held, self._sides = space.cells * space.dtype.itemsize, None
        holds_rows = held <= spare // 3 and not space.is_mapped
        if (
            holds_rows
            and space.vectors is None
            and held + space.cells * space.lossless.itemsize <= spare // 3
        ):
            space = space.with_vectors()
        super().__init__(space, resources, spare)
        # A sum of d products is off by at most d ε ‖a‖ ‖v‖ / 2 (Higham, Accuracy and Stability of
        # Numerical Algorithms, §3.1). Centring and the profile add a few more roundings.
        self.epsilon = float(np.finfo(self.dtype).eps)
        self.margin = (space.dimensions / 2 + 8) * self.epsilon
        if holds_rows:
            candidates = self._centre_all(space.A, space.a_scale)
            targets = candidates if space.symmetric else self._centre_all(space.V, space.v_scale)
            self._sides, self.wide_tiles = {"A": candidates, "V": targets}, True
            self.nbytes += held + space.nbytes

    @staticmethod
    def most_bytes(space: Dense, resources: Resources, spare: int) -> int:
        """The most that `nbytes` can be, for a space that has its vectors."""
        held = space.cells * space.dtype.itemsize
        return held * (held <= spare // 3) + buffers(space, resources.threads, spare)[1]

    def _needs_float64(self, space: Dense) -> bool:
        return False

    def _centred(self, X: Array, scale: Array, out: Array) -> Array:
        """Write the centred rows, and return their terms, which give the margin away."""
        squares, tiny = np.empty(len(scale)), float(np.finfo(self.dtype).tiny)
        _shift(native(X, self.space.lossless), scale, self.centre, out, squares)
        if self.space.geometry.of_differences:
            return ((squares + (scale == 0)) * (1 - self.margin) - tiny).astype(self.dtype)
        return (np.maximum(np.sqrt(self.margin * squares), 2 * tiny**0.25) * (scale > 0)).astype(
            self.dtype
        )

    def _centre_all(self, X: Array, scale: Array) -> Centred:
        out = np.empty(X.shape, self.dtype)
        parts = runs(len(X), 1 + (1 << 21) // X.shape[1]) if self.space.vectors else chunks(X)
        terms = self.resources.run(
            self._centred, [(X[rows], scale[rows], out[rows]) for rows in parts]
        )
        return out, np.concatenate(terms)

    def rows(self, side: str, rows: Rows) -> Centred:
        """Some of the candidates ("A") or of the targets ("V")."""
        if self._sides and isinstance(rows, slice):
            return self._sides[side][0][rows], self._sides[side][1][rows]
        space, height = self.space, count(rows)
        out = self.buffer(side, height * space.dimensions, self.dtype).reshape(height, -1)
        if self._sides:
            X, terms = self._sides[side]
            return X.take(numbers(rows), axis=0, out=out, mode="clip"), terms[
                rows
            ]  # "raise" makes a copy
        X, scale = (space.A, space.a_scale) if side == "A" else (space.V, space.v_scale)
        return out, self._centred(X[rows], scale[rows], out)

    def nearest(self, candidates: slice, targets: Rows, names: Array, found: Neighbours) -> None:
        self.space = self.space.with_vectors()  # for the pairs that the tiles blur
        super().nearest(candidates, targets, names, found)

    def least_bound(self, loss: float, candidates: Rows, targets: slice) -> float:
        """Twice float32's margin, for rows that are each within three diameters of the centre."""
        is_arc = self.space.formula.profile == formulas.ARC  # which is steep at the antipodes
        return loss * (0.99 if is_arc else 1 - 2e-6 * (self.space.dimensions + 16))

    def farthest_among(self, candidates: Array, targets: Array) -> float:
        return farthest_in_float64(self.space, self.resources, candidates, targets)


def farthest_in_float64(
    space: Dense, resources: Resources, candidates: Array, targets: Array
) -> float:
    """The largest exact loss between these rows. A float64 tile is right to 13 digits about which it is."""
    if len(candidates) > 4:
        kind = ProductTiles if space.back_end == "products" else DifferenceTiles
        losses = kind(space.in_precision(np.float64), resources, 0).tile(candidates, targets)
        candidates = candidates[[losses.max(axis=1).argmax()]]
    return max(float(space.losses(row, targets).max()) for row in candidates.tolist())


class ProductTiles(FloatTiles):
    """‖a - v‖² = ‖a‖² + ‖v‖² - 2⟨a, v⟩, with the products from BLAS."""

    def _needs_float64(self, space: Dense) -> bool:
        """Whether many rows are so much nearer to each other than to the centre that float32 is blind."""
        if not space.geometry.of_differences or min(space.shape) < 1000:
            return False
        rows = scattered(128, space.shape[1])
        X = space.V[rows] * space.v_scale[rows, None] - self.centre
        squares = np.einsum("ij,ij->i", X, X)
        u = squares[:, None] + squares - 2 * X @ X.T
        is_copy = (X[:, :1] == X[:, 0]) & (squares[:, None] == squares)
        nearest = np.where(is_copy, np.inf, u).min(axis=1)
        return bool(np.mean(nearest < 1e-5 * (space.dimensions + 16) * squares) > 0.2)

    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        (A, a_terms), (V, v_terms) = self.rows("A", candidates), self.rows("V", targets)
        np.matmul(A, V.T, out=tile[:, : len(V)])
        tile[:, len(V) :] = 0
        whole_lanes = np.zeros(padded(len(V)), self.dtype)
        whole_lanes[: len(V)] = v_terms
        _from_products(self.space.formula, tile, a_terms, whole_lanes)

    def blur(self, candidates: Rows, times: float = BLUR) -> Array:
        if not self.space.geometry.of_differences:
            return super().blur(candidates)
        squares = np.maximum(self.rows("A", candidates)[1], 0, dtype=float)
        return losses_at(self.space.formula, times * self.margin * squares)


class DifferenceTiles(FloatTiles):
    """For the geometries that BLAS cannot do."""

    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        A, V = self.rows("A", candidates)[0], self.rows("V", targets)[0]
        formula, dimensions = self.space.formula, self.space.dimensions
        shrink, turned = (
            shrinkage(formula, dimensions, self.epsilon),
            aligned((dimensions, _PANEL), self.dtype),
        )
        turned[:] = 0
        _from_differences(formula, A, V, self.epsilon, shrink, turned, tile)

    def blur(self, candidates: Rows, times: float = BLUR) -> Array:
        formula, sizes = self.space.formula, np.abs(self.rows("A", candidates)[0], dtype=float)
        if formula.geometry == formulas.CAPPED:  # cells past their cap are equal, or far apart
            sizes = np.minimum(sizes, formula.caps[: sizes.shape[1]])
        return losses_at(formula, ((times * self.epsilon * sizes) ** formula.degree).sum(axis=1))
