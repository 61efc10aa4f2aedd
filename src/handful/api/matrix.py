"""All pairs at once, for small inputs."""

from typing import Any

import numpy as np

from handful.inputs.arrays import Array
from handful.problem.reading import read_problem
from handful.runtime.progress import running
from handful.similarities.catalogue import Similarity
from handful.similarities.space import Space
from handful.tiles.choice import open_tiles


def similarity_matrix(
    X: Any, *, similarity: Similarity = "euclidean", targets: Any = None
) -> Array:
    """s(a, v) for every pair, in float64, with a row for each candidate. For small X.

    The arguments are `select`'s.
    """
    space = read_problem(X, similarity, targets=targets).sides.space
    losses, constant = loss_matrix(space), space.scale.constant
    return np.maximum((losses.max() if constant is None else constant) - losses, 0)


def loss_matrix(space: Space) -> Array:
    """Every exact loss."""
    n, m = space.shape
    with running() as resources:
        if resources.memory.spare(16 * n * m) < 16 * n * m:
            raise ValueError(
                f"The {n:,} × {m:,} matrix would take {8 * n * m / 1e9:,.1f} GB. select needs no matrix."
            )
        tiles, columns = open_tiles(space, resources), np.arange(m, dtype=np.int32)
        if tiles.exact:
            return tiles.losses(slice(0, n), slice(0, m))[:, :m]
        return np.stack(resources.run(tiles.space.losses, [(row, columns) for row in range(n)]))
