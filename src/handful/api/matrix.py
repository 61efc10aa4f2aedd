"""All pairs at once, for small inputs."""

from typing import Any

import numpy as np

from handful.inputs.arrays import Array
from handful.runtime.progress import running
from handful.similarities.catalogue import Binding, Similarity
from handful.similarities.space import Space


def similarity_matrix(
    X: Any, *, similarity: Similarity = "euclidean", targets: Any = None
) -> Array:
    """s(a, v) for every pair, in float64, with a row for each candidate. For small X.

    The arguments are `select`'s.
    """
    space = Binding(X, similarity, targets).space
    losses = loss_matrix(space)
    return np.maximum((losses.max() if space.scale.top is None else space.scale.top) - losses, 0)


def loss_matrix(space: Space) -> Array:
    """Every exact loss."""
    n, m = space.shape
    with running() as resources:
        if resources.room(16 * n * m) < 16 * n * m:
            raise ValueError(
                f"The {n:,} × {m:,} matrix would take {8 * n * m / 1e9:,.1f} GB. "
                "select needs no matrix."
            )
        if space.exact:
            return space.in_precision(np.float64).tile(slice(0, n), slice(0, m))
        space, columns = space.cached(resources.room(1 << 26)), np.arange(m, dtype=np.int32)
        return np.stack(resources.run(space.losses, [(row, columns) for row in range(n)]))
