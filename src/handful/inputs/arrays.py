"""Arrays and row numbers: the type names and small helpers that the whole package shares."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Rows: TypeAlias = Array | slice
"""Which rows: their numbers, or a range of them."""


def split_by(labels: Array, count: int) -> list[Array]:
    """The positions of each label from 0 to count - 1. Higher labels go with the last."""
    # NumPy sorts integers of up to 16 bits by radix, which is several times quicker.
    labels = np.minimum(labels, count - 1).astype(np.min_scalar_type(-count))
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.searchsorted(labels[order], np.arange(1, count)))
