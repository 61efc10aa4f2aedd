"""Shapes of data that are hard for the bounds, each over an easy one of the same size."""

import numpy as np
from common import clusters, header, race, row
from corpora import glosses

import handful


def globe(n: int, rng: np.random.Generator, lowest: float) -> np.ndarray:
    """Points spread evenly over the globe, from the latitude whose sine is `lowest` northwards."""
    return np.column_stack(
        [np.degrees(np.arcsin(rng.uniform(lowest, 1, n))), rng.uniform(-180, 180, n)]
    )


def pairs(rng: np.random.Generator):
    """(name, hard rows, easy rows, k, similarity, the most that their ratio should be)."""
    n = 100_000
    for d, target in ((3, 3), (4, 8)):
        yield (
            f"uniform, {d} columns over 2",
            rng.random((n, d)),
            rng.random((n, 2)),
            1000,
            "euclidean",
            target,
        )
    yield (
        "50,000 × 10 over × 50",
        clusters(50_000, 10, 5),
        clusters(50_000, 50, 5),
        5000,
        "euclidean",
        1,
    )
    yield "the globe over a hemisphere", globe(n, rng, -1), globe(n, rng, 0), 100, "haversine", 5
    angles = rng.uniform(0, 2 * np.pi, n)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    yield "a circle over a Gaussian cloud", circle, rng.normal(size=(n, 2)), 100, "euclidean", 5
    X = glosses(40_000)[20_000:]
    yield "a tenth of the rows zero", X * (rng.random((len(X), 1)) > 0.1), X, 2000, "cosine", 2
    norms = rng.lognormal(0, 1, (len(X), 1)).astype(np.float32)
    yield "heavy-tailed norms", X * norms, X, 2000, "euclidean", 2


if __name__ == "__main__":
    header("rows", "k", "hard s", "easy s", "ratio", "target")
    rng = np.random.default_rng(7)
    for name, hard, easy, k, similarity, target in pairs(rng):
        calls = (lambda X=X: handful.select(X, k, similarity=similarity) for X in (hard, easy))
        times = race(*calls, rounds=2)
        row(name, k, *times, times[0] / times[1], target)
    header("200,000 rows, 256 distinct", "select s", "a copy of the rows s", "np.unique s")
    for distinct in (glosses(256), rng.normal(size=(256, 8))):
        X = distinct[rng.integers(256, size=200_000)]
        rows = X.view(f"V{X[0].nbytes}")
        row(
            f"{X.shape[1]} columns, k = 100",
            *race(lambda: handful.select(X, 100), X.copy, lambda: np.unique(rows), rounds=2),
        )
