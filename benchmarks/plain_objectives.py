"""Each objective in a few lines of NumPy, with no matrix where none is needed."""

import heapq

import numpy as np


def unit(X: np.ndarray) -> np.ndarray:
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def graph_cut(X: np.ndarray, k: int) -> list[int]:
    """On (1 + cos) / 2, with a redundancy of 0.5."""
    X, picks = unit(X), []
    gains = X @ X.sum(axis=0)
    for _ in range(k):
        picks.append(a := int(gains.argmax()))
        gains -= X @ X[a]
        gains[a] = -np.inf
    return picks


def log_determinant(X: np.ndarray, k: int) -> list[int]:
    """On the Gaussian similarity, with a regularization of 1."""
    squares, picks = np.einsum("ij,ij->i", X, X), []
    alpha = squares.mean() - np.square(X.mean(axis=0)).sum()
    factor, residual = np.empty((k, len(X)), X.dtype), np.ones(len(X), X.dtype)
    for t in range(k):
        picks.append(a := int(residual.argmax()))
        row = np.exp((2 * (X @ X[a]) - squares - squares[a]) / alpha)
        factor[t] = (row - factor[:t, a] @ factor[:t]) / np.sqrt(residual[a] + 1)
        residual -= factor[t] ** 2
        residual[a] = -np.inf
    return picks


def dispersion(X: np.ndarray, k: int) -> list[int]:
    squares, nearest, picks = np.einsum("ij,ij->i", X, X), np.full(len(X), np.inf, X.dtype), [0]
    for _ in range(k - 1):
        np.minimum(nearest, squares + squares[picks[-1]] - 2 * (X @ X[picks[-1]]), out=nearest)
        picks.append(int(nearest.argmax()))
    return picks


def _lazily(first_gains: np.ndarray, gain, take, k: int) -> list[int]:
    heap, picks = [(-own, a, 0) for a, own in enumerate(first_gains.tolist())], []
    heapq.heapify(heap)
    while len(picks) < k:
        _, a, step = heapq.heappop(heap)
        if step == len(picks):
            picks.append(a)
            take(a)
        else:
            heapq.heappush(heap, (-float(gain(a)), a, len(picks)))
    return picks


def saturated_coverage(X: np.ndarray, k: int, saturation: float) -> list[int]:
    """On cos², with the matrix."""
    S = np.square((X := unit(X)) @ X.T)
    room = saturation * S.sum(axis=0)

    def take(a: int) -> None:
        np.maximum(room - S[a], 0, out=room)

    return _lazily(S.sum(axis=1), lambda a: np.minimum(S[a], room).sum(), take, k)


def of_columns(X, k: int, rise) -> list[int]:
    """For a sparse X, where rise(totals, amounts) is what the amounts add to each of their columns."""
    totals = np.zeros(X.shape[1])
    first = np.add.reduceat(rise(0.0, X.data), X.indptr[:-1])

    def entries(a: int):
        return X.indices[X.indptr[a] : X.indptr[a + 1]], X.data[X.indptr[a] : X.indptr[a + 1]]

    def gain(a: int) -> float:
        columns, amounts = entries(a)
        return rise(totals[columns], amounts).sum()

    return _lazily(first, gain, lambda a: np.add.at(totals, *entries(a)), k)


def root_rise(totals, amounts):
    return np.sqrt(totals + amounts) - np.sqrt(totals)


def cover_rise(totals, amounts):
    return amounts * (totals == 0)


def dense_features(X: np.ndarray, k: int) -> list[int]:
    totals = np.zeros(X.shape[1])

    def take(a: int) -> None:
        totals[:] += X[a]

    return _lazily(np.sqrt(X).sum(axis=1), lambda a: root_rise(totals, X[a]).sum(), take, k)
