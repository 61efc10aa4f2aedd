"""Awkward inputs, beside the NumPy lazy greedy. Target: never slower than it."""

import numpy as np
from common import banking, clusters, header, numpy_greedy, row, seconds

import handful
from handful import Exponential


def cases(n: int):
    rng = np.random.default_rng(1)
    plane, embeddings = clusters(n, 2, seed=1), banking()[rng.permutation(10_003)[:n]]
    side = int(n**0.5)
    yield "uniform", rng.random((n, 2)), 100, "euclidean"
    yield "grid", np.indices((side, side)).reshape(2, -1).T.astype(float), 100, "euclidean"
    yield "line", np.linspace(0, 1, n)[:, None] * [1, 2], 100, "euclidean"
    yield "isotropic", rng.normal(size=(n, 384)), 100, "euclidean"
    yield "isotropic", rng.normal(size=(n, 384)), 100, "cosine"
    yield "one-hot", np.eye(8)[rng.integers(8, size=(n, 6))].reshape(n, -1), 100, "euclidean"
    yield "sorted by cluster", banking()[:n], 100, "cosine"
    for d in (3, 4, 6, 8, 12, 16):
        yield "clusters", clusters(n, d, seed=1), 100, "euclidean"
    for name, X in (("clusters", plane), ("embeddings", embeddings)):
        yield (
            f"{name}, half identical",
            np.where(rng.random((n, 1)) < 0.5, X[0], X),
            100,
            "euclidean",
        )
        yield f"{name}, one outlier", np.vstack([X, X[:1] + 1e6]), 100, "euclidean"
        yield name, X, 1, "euclidean"
        yield name, X, n, "euclidean"
        yield name, X, 100, Exponential(1e-4)
        yield name, X, 100, Exponential(1e6)
        yield name, X, 100, "squared-cosine"
    for X in (plane, clusters(n, 16, seed=1)):
        for p in (0.5, 1, 3, np.inf):
            yield "clusters", X, 100, Exponential(None, p)


if __name__ == "__main__":
    header("data", "shape", "k", "similarity", "handful s", "NumPy s", "ratio")
    for n in (500, 8000):
        for name, X, k, similarity in cases(n):
            ours = seconds(lambda: handful.select(X, k, similarity=similarity), 0.2)
            theirs = seconds(lambda: numpy_greedy(X, k, similarity), 0.2, warm_up=False)
            row(name, X.shape, k, similarity, ours, theirs, theirs / ours)
