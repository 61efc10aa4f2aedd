"""Rows of bits, such as fingerprints: Tanimoto's and Hamming's distances, counted on packed words."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from handful.inputs import checks
from handful.inputs.arrays import Array, Rows, chunks, is_sparse, numbers, runs
from handful.inputs.data import Data
from handful.runtime.compiled.jit import inline, kernel
from handful.runtime.compiled.lanes import (
    WIDTH,
    Real,
    add_common_bits,
    aligned,
    count_bits,
    like,
    load,
    store,
    to_floats,
    where,
    widen,
)
from handful.similarities.dense import native
from handful.similarities.measure import Measure
from handful.similarities.rdkit import from_rdkit
from handful.similarities.space import IN_REACH, ExactSpace, Scale, Space

_CELLS_AT_ONCE = 1 << 22
_SHARES = Scale(1.0, np.inf, is_distance=True)


@dataclass(frozen=True)
class OfBits(Measure):
    """Tanimoto's distance is 1 - |a ∩ v| / |a ∪ v|, and 0 for two empty rows. Hamming's is |a △ v|."""

    similarity: str
    scale: Scale = _SHARES
    width: int = 0  # in bytes
    is_packed: bool = False  # whether unsigned integers hold many bits each

    def settled_on(self, tables: dict[str, Any]) -> Self:
        if self.width:
            return self
        for name, table in tables.items():
            checks.refuse_dask(table, name, self.similarity)
        measure = replace(
            self, is_packed=self.is_packed or any(map(_has_top_bits, tables.values()))
        )
        first = measure._packed(_first_row(tables["X"]), "X")
        constant = 8.0 * first.shape[1] if self.similarity == "hamming" else 1.0
        return replace(measure, width=first.shape[1], scale=replace(self.scale, constant=constant))

    def as_table(self, row: Any, name: str) -> Any:
        return [row] if _is_one_object(row) else checks.to_numpy(row, name)[None]

    def read_bytes(self, X: Any) -> int:
        rows, columns = checks.table_shape(X)
        is_unsigned = getattr(getattr(X, "dtype", None), "kind", "") == "u"
        return rows * (8 + (columns * X.dtype.itemsize if is_unsigned else columns // 4))

    def space_bytes(self, X: Any) -> int:
        return 0

    def read(self, rows: Any, name: str, first: int = 0) -> Data:
        octets = self._packed(rows, name)
        if octets.shape[1] != self.width:
            raise ValueError(
                f"{name} has rows of about {8 * octets.shape[1]:,} bits, and X's have {8 * self.width:,}. "
                "They must be the same."
            )
        if padding := -self.width % 4:
            octets = np.pad(octets, ((0, 0), (0, padding)))
        return Data(np.ascontiguousarray(octets).view(np.uint32))

    def _packed(self, rows: Any, name: str) -> Array:
        """The rows as `numpy.packbits` would give them."""
        if (objects := _objects(rows)) is not None:
            return from_objects(objects, name)
        array, low, high = checks.matrix(rows, name)
        if self.is_packed and array.dtype.kind == "u" and not is_sparse(array):
            return np.ascontiguousarray(array).view(np.uint8)
        is_whole = array.dtype.kind != "f"
        parts = []
        for run in runs(array.shape[0], max(1, _CELLS_AT_ONCE // array.shape[1])):
            cells = array[run].toarray() if is_sparse(array) else array[run]
            if low < 0 or high > 1 or not (is_whole or (cells == (cells > 0)).all()):
                place, value, more = checks.locate(rows, array, lambda own: (own != 0) & (own != 1))
                raise ValueError(
                    f"{name} has {value:g} in {place}{more}, and {self.similarity} takes bits. For counts, "
                    f"pass {name} > 0. Packed bits are unsigned integers, some with their top bit set."
                )
            parts.append(np.packbits(cells != 0, axis=1))
        return np.concatenate(parts)

    def space(self, A: Any, V: Any) -> Space:
        return Bits(self.similarity == "hamming", self.scale, A, V)


def _is_one_object(row: Any) -> bool:
    return isinstance(row, str) or hasattr(row, "ToBitString")


def _objects(rows: Any) -> list[Any] | None:
    """The rows, if they are strings of bits or RDKit's bit vectors."""
    if isinstance(rows, list | tuple) or getattr(rows, "ndim", 2) == 1:
        return list(rows) if len(rows) and _is_one_object(next(iter(rows))) else None
    return None


def _first_row(rows: Any) -> Any:
    if (objects := _objects(rows)) is not None:
        return objects[:1]
    return (
        rows.tocsr()[:1]
        if is_sparse(rows)
        else checks.to_numpy(rows[:1], "X")
        if checks.is_table(rows)
        else rows
    )


def _has_top_bits(table: Any) -> bool:
    """Whether a table is of packed bits. Some word of those has its top bit set, and a count never does."""
    if (
        not isinstance(table, np.ndarray)
        or table.dtype.kind != "u"
        or table.ndim != 2
        or not table.size
    ):
        return False
    return any(int(table[run].max()) >> (8 * table.itemsize - 1) for run in chunks(table))


def from_objects(rows: list[Any], name: str) -> Array:
    """Strings of 0s and 1s, or RDKit's vectors, as `numpy.packbits` would give them."""
    try:
        lengths = np.array(list(map(len, rows)))
    except TypeError:
        row = next(i for i, own in enumerate(rows) if not _is_one_object(own))
        raise ValueError(
            f"{name} has {rows[row]!r:.40} in row {row}, in place of its bits."
        ) from None
    if len(odd := np.flatnonzero(lengths != lengths[0])) or not lengths[0]:
        row = odd[0] if len(odd) else 0
        raise ValueError(
            f"{name} has {lengths[row]:,} bits in row {row}, and {lengths[0]:,} in row 0."
        )
    if (octets := from_rdkit(rows, lengths[0])) is not None:
        return octets
    parts = []
    for run in runs(len(rows), max(1, _CELLS_AT_ONCE // lengths[0])):
        text = "".join(row if isinstance(row, str) else row.ToBitString() for row in rows[run])
        digits = np.frombuffer(text.encode("ascii", "replace"), np.uint8).reshape(
            -1, lengths[0]
        ) - ord("0")
        if digits.max() > 1:
            row = run.start + int((digits > 1).any(axis=1).argmax())
            raise ValueError(
                f"{name} has {rows[row]!r:.40} in row {row}, which is not only 0s and 1s."
            )
        parts.append(np.packbits(digits, axis=1))
    return np.concatenate(parts)


@inline
def _losses(is_hamming: bool, reach: float, common: Real, sizes: Real) -> Real:
    """The distances or, if `reach` is not negative, 1 for those beyond it and 0 for the others."""
    both = to_floats(common)
    either = sizes - both
    distances = either - both if is_hamming else (either - both) / max(either, 1.0)
    return distances if reach < 0 else where(widen(reach) < distances, widen(1.0), widen(0.0))


@kernel
def _fill(
    is_hamming: bool,
    reach: float,
    A: Array,
    sizes: Array,
    candidates: Array,
    V: Array,
    targets: Array,
    panel: Array,
    tile: Array,
) -> None:
    """Sixteen targets at a time are turned on their side, and four candidates share each load."""
    zero, last = like(panel, 0), len(candidates) - 1
    for first in range(0, len(targets), WIDTH):
        for lane in range(min(WIDTH, len(targets) - first)):
            row = V[targets[first + lane]]
            for j in range(len(row)):
                panel[j, lane] = row[j]
        own = zero
        for j in range(len(panel)):
            own = add_common_bits(own, load(panel, (j, 0)), np.uint32(0xFFFFFFFF))
        for i in range(0, len(candidates), 4):
            places = (i, min(i + 1, last), min(i + 2, last), min(i + 3, last))
            a, b = A[candidates[places[0]]], A[candidates[places[1]]]
            c, d = A[candidates[places[2]]], A[candidates[places[3]]]
            with_a = with_b = with_c = with_d = zero
            for j in range(len(panel)):
                words = load(panel, (j, 0))
                with_a, with_b = (
                    add_common_bits(with_a, words, a[j]),
                    add_common_bits(with_b, words, b[j]),
                )
                with_c, with_d = (
                    add_common_bits(with_c, words, c[j]),
                    add_common_bits(with_d, words, d[j]),
                )
            commons = (with_a, with_b, with_c, with_d)
            for n in range(4):
                together = to_floats(own) + sizes[places[n]]
                store(tile, (places[n], first), _losses(is_hamming, reach, commons[n], together))


@kernel
def _count_bits(A: Array, rows: Array, sizes: Array) -> None:
    for i, row in enumerate(rows):
        size = 0
        for word in A[row]:
            size += count_bits(word)
        sizes[i] = size


class Bits(ExactSpace):
    """Rows of 32-bit words."""

    reach = -1.0

    def __init__(self, is_hamming: bool, scale: Scale, A: Array, V: Array) -> None:
        self.is_hamming, self.scale, self.symmetric = is_hamming, scale, A is V
        self.A, self.V, self.shape = native(A, np.uint32), native(V, np.uint32), (len(A), len(V))
        self.own_loss = 0.0 if self.symmetric else None
        self.pair_nanos, self.row_bytes = 1 + A.shape[1] / 50, 8 * A.shape[1]

    def of_rows(self, A: Any, V: Any) -> "Bits":
        other = Bits(self.is_hamming, self.scale, A, V)
        other.reach, other.dtype = self.reach, self.dtype
        return other

    def within(self, reach: float) -> Space:
        other = self.in_precision(np.float32)  # which holds 0 and 1 exactly
        other.reach, other.scale = reach, IN_REACH
        return other

    def fill(self, candidates: Rows, targets: Rows, tile: Array) -> None:
        rows, columns = (numbers(side).astype(np.int64) for side in (candidates, targets))
        _count_bits(self.A, rows, sizes := np.empty(len(rows)))
        panel = aligned((self.A.shape[1], WIDTH), np.uint32)
        _fill(self.is_hamming, self.reach, self.A, sizes, rows, self.V, columns, panel, tile)
