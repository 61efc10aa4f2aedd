"""A similarity with its parameters settled: how it reads rows, and the space that it makes of them."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from handful.inputs import checks
from handful.inputs.arrays import Array, is_sparse, runs
from handful.inputs.data import Data
from handful.runtime.memory import SPARSE_ENTRY_BYTES
from handful.similarities.space import ExactSpace, Scale, Space


class Measure(ABC):
    """One kind of similarity. It holds no rows, so it can be sent to wherever they are."""

    similarity: Any  # as a user would pass it
    scale: Scale
    is_precomputed = False  # whether X's columns are the targets
    has_gaps = False  # whether some pairs have no route, so that reaching a target comes first
    needs_form_of_x = True  # whether it matters if rows are dense or sparse
    rescales = False  # whether it divides the rows by something, which rounds their distances

    def settled_on(self, tables: dict[str, Any]) -> Self:
        """The measure with whatever it must know of a user's tables, by name, before it can read them."""
        return self

    def as_table(self, row: Any, name: str) -> Any:
        """A user's single row, as a table that `read` takes."""
        return checks.vector(row, name)[None]

    def read(self, rows: Any, name: str, first: int = 0) -> Data:
        """A user's rows, checked and in the form that `space` takes. Errors count rows from `first`."""
        array, low, high = checks.matrix(rows, name, first, or_gower=True)
        return Data(array, extent=(low, high), tensor=rows if checks.is_on_gpu(rows) else None)

    def fitted(self, sides: list[Data], targets: Data, weight: Array) -> Self:
        """The measure with any parameter that comes from the data filled in."""
        return self

    @abstractmethod
    def space(self, A: Any, V: Any) -> Space:
        """The pairs of A's rows, as candidates, and V's, as targets. V may be A itself."""

    def read_bytes(self, X: Any) -> int:
        """What `read` allocates for a user's rows."""
        return checks.copy_bytes(X)

    def space_bytes(self, X: Any) -> int:
        """The least that a space holds for a user's rows, on top of their checked form."""
        return SPARSE_ENTRY_BYTES * X.nnz if is_sparse(X) else 0

    def constant_bound(self, sides: list[Data], targets: Data, weight: Array) -> float:
        """A constant for s = constant - loss that is found without visiting the pairs."""
        assert self.scale.constant is not None
        return self.scale.constant

    @property
    def distance_per_loss(self) -> float | None:
        """What turns a loss into a distance, for a measure that has one."""
        return 1.0 if self.scale.is_distance else None

    def without_underflow(self) -> "Measure | None":
        """A distance that ranks pairs alike, if a similarity of 0 only means that it underflowed."""
        return None

    def separations_to(self, A: Any, row: Any) -> Array:
        """The losses of `Space.separations()` from each of A's rows to one target."""
        space = self.space(A, row)
        assert isinstance(space, ExactSpace)
        blocks = runs(A.shape[0], 4096)
        return np.concatenate([space.block(rows, slice(0, 1))[:, 0] for rows in blocks])

    def losses(self, separations: Array) -> Array:
        """The true losses at these losses of `Space.separations()`."""
        return separations
