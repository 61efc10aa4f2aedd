"""Inputs that several test files share."""

import math

import numpy as np

from handful import Exponential


def cauchy(A, V):
    return 1 / (1 + ((A[:, None] - V) ** 2).sum(axis=2))


OF_VECTORS = [
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "gaussian",
    "cosine",
    "squared-cosine",
    "weighted-squared-cosine",
    Exponential(1e-3, 2),
    Exponential(1e7, 2),
    Exponential(0.5, 1),
    Exponential(None, 0.5),
    Exponential(2.0, 3),
    Exponential(1.0, math.inf),
]
SIMILARITIES = [*OF_VECTORS, "haversine", "precomputed", "precomputed-distance", cauchy]


def blobs(n, d=2, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(6, d))[rng.integers(6, size=n)] * 3 + rng.normal(size=(n, d))


def rows_for(similarity, n, seed, d=2, whole_numbers=False):
    """Valid input for the similarity. Whole numbers make repeats, zero rows and ties."""
    rng = np.random.default_rng(seed)
    if similarity == "haversine":
        X = rng.uniform([-90, -180], [90, 180], (n, 2))
        return (X / 29).round() * 29 if whole_numbers else X
    if similarity in ("precomputed", "precomputed-distance"):
        X = rng.random((n, n + seed % 3)) * 4
    else:
        X = blobs(n, d, seed) / (2 if whole_numbers else 1)
    return X.round() if whole_numbers else X


def label(similarity):
    return getattr(similarity, "__name__", str(similarity))
