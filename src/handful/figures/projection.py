"""Rows of any width, laid flat."""

from typing import Any

import numpy as np

from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.similarities.space import scattered

_FITTED_ROWS = 2000


class Projection:
    """The rows themselves if they have one or two columns, else their two principal components."""

    def __init__(self, X: Any) -> None:
        self.axes: Array | None = None
        if X.shape[1] <= 2:
            return
        sample = X[np.sort(scattered(min(_FITTED_ROWS, X.shape[0]), X.shape[0]))].astype(float)
        sample = sample.compute() if checks.is_dask(sample) else sample
        self.mean = np.asarray(sample.mean(axis=0)).ravel()
        # Subspace iteration, with the centring kept apart so that sparse rows stay sparse.
        axes = np.random.default_rng(0).normal(size=(X.shape[1], min(8, X.shape[1])))
        for _ in range(12):
            flat = sample @ axes - self.mean @ axes
            axes = np.linalg.qr(sample.T @ flat - np.outer(self.mean, flat.sum(axis=0)))[0]
        flat = sample @ axes - self.mean @ axes
        self.axes = axes @ np.linalg.eigh(flat.T @ flat)[1][:, :-3:-1]

    def __call__(self, X: Any, rows: Array) -> Array:
        """Where these rows lie, shape (rows, 2)."""
        flat = np.zeros((len(rows), 2))
        step = max(len(rows), 1) if checks.is_dask(X) else 4096  # Dask goes block by block itself
        for part in (slice(i, i + step) for i in range(0, len(rows), step)):
            block = X[rows[part]]
            if self.axes is None:
                flat[part, : X.shape[1]] = block.toarray() if checks.is_sparse(block) else block
            else:
                flat[part] = block @ self.axes - self.mean @ self.axes
        return flat


def shown_rows(total: int, most: int) -> Array:
    """All the rows, or as many as a picture can tell apart."""
    return (
        np.arange(total)
        if total <= most
        else np.sort(np.random.default_rng(0).choice(total, most, replace=False))
    )
