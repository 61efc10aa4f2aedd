"""Rows of any width, laid flat."""

from typing import Any

import numpy as np

from handful.inputs.arrays import Array, is_dask, is_sparse, scattered

_FITTED_ROWS = 2000


def _principal_axes(sample: Any, mean: Array) -> Array:
    """The first two, as columns. The centring is kept apart, so that sparse rows stay sparse."""
    from scipy.sparse.linalg import aslinearoperator as operator
    from scipy.sparse.linalg import svds

    if sample.shape[0] < 3 or (sample[1:] != sample[:-1]).sum() == 0:  # ARPACK refuses these
        dense = sample[:2].toarray() if is_sparse(sample) else sample[:2]
        return np.linalg.svd((dense - mean)[[0, -1]], full_matrices=False)[2].T
    centred = operator(sample) - operator(np.ones((sample.shape[0], 1))) @ operator(mean[None])
    return svds(centred, 2, rng=0)[2][::-1].T


class Projection:
    """The rows themselves if they have one or two columns, else their two principal components."""

    def __init__(self, X: Any) -> None:
        self.axes: Array | None = None
        if X.shape[1] <= 2:
            return
        sample = X[np.sort(scattered(min(_FITTED_ROWS, X.shape[0]), X.shape[0]))].astype(float)
        sample = sample.compute() if is_dask(sample) else sample
        self.mean = np.asarray(sample.mean(axis=0)).ravel()
        self.axes = _principal_axes(sample, self.mean)

    def __call__(self, X: Any, rows: Array) -> Array:
        """Where these rows lie, shape (rows, 2)."""
        flat = np.zeros((len(rows), 2))
        step = max(len(rows), 1) if is_dask(X) else 4096  # Dask goes block by block itself
        for part in (slice(i, i + step) for i in range(0, len(rows), step)):
            block = X[rows[part]]
            if self.axes is None:
                flat[part, : X.shape[1]] = block.toarray() if is_sparse(block) else block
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
