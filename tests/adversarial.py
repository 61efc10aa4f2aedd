"""Rows that are made to break bounds."""

import numpy as np


def _spike(rng, X):
    X[np.arange(len(X)), rng.integers(X.shape[1], size=len(X))] *= 1000
    return X


def _steady(rng, X):
    """Equal terms, so that every rounding of a long sum goes the same way."""
    return np.ones_like(X) * rng.random((len(X), 1)) * (np.arange(len(X)) % 3 == 1)[:, None]


CHANGES = {
    "plain": lambda rng, X: X,
    "one huge coordinate": _spike,
    "sparse": lambda rng, X: X * (rng.random(X.shape) < 0.05),
    "shifted": lambda rng, X: X + 3000,
    "far clusters": lambda rng, X: X + 1000 * X[rng.integers(3, size=len(X))],
    "near-copies": lambda rng, X: X[rng.integers(9, size=len(X))] + 1e-4 * X,
    "heavy-tailed norms": lambda rng, X: X * rng.lognormal(0, 2, (len(X), 1)),
    "steady sums": _steady,
    "whole numbers": lambda rng, X: X.round(),
    "tiny": lambda rng, X: X * 1e-7,
    "huge": lambda rng, X: X * 1e6,
}


def adversarial(change, n, d, seed=0):
    rng = np.random.default_rng(seed)
    return CHANGES[change](rng, rng.normal(size=(n, d)))
