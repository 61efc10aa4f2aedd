"""What each option costs beside a plain call, sparse graphs beside apricot, and each interface."""

import subprocess
import sys
import tempfile

import numpy as np
from common import banking, cities, clusters, data_file, header, race, row, seconds
from scipy.sparse import csr_matrix
from scipy.spatial import KDTree

import handful
from handful.sklearn import Exemplars


def options() -> None:
    rng, inputs = np.random.default_rng(0), [(clusters(60_000, 2, seed=3), 500), (banking(), 500)]
    header("time over a plain call's", "60,000 × 2", "10,003 × 384", "target")
    cases = {
        "`groups`, proportional": (1.5, lambda X: {"groups": np.arange(len(X)) * 20 // len(X)}),
        "`floors`": (1.5, lambda X: {"groups": np.arange(len(X)) % 20, "floors": 20, "caps": None}),
        "`sample_weight`": (1.5, lambda X: {"sample_weight": rng.lognormal(size=len(X))}),
        "`given`, 200 row numbers": (1.5, lambda X: {"given": rng.choice(len(X), 200)}),
        "`given`, 200 vectors": (1.5, lambda X: {"given": X[rng.choice(len(X), 200)] * 1.01}),
        "`scores`": (1.5, lambda X: {"scores": rng.random(len(X))}),
        "`query`": (1.5, lambda X: {"query": X[7]}),
        "`coverage`": (1.5, lambda X: {"coverage": 1.0}),
        "`targets`, as many": (2.5, lambda X: {"targets": X[::-1] * 1.01}),
        "`candidates`, 90%": (2.5, lambda X: {"candidates": rng.random(len(X)) < 0.9}),
    }
    for label, (target, make) in cases.items():
        times = [
            race(lambda: handful.select(X, k, **chosen), lambda: handful.select(X, k), rounds=4)
            for X, k in inputs
            for chosen in [make(X)]
        ]
        row(label, *(ours / plain for ours, plain in times), target)
    times = [
        race(
            lambda: handful.select(X, k, groups=groups, within_groups=True),
            lambda: [handful.select(X[groups == g], k // 10) for g in range(10)],
            rounds=4,
        )
        for X, k in inputs
        for groups in [np.arange(len(X)) % 10]
    ]
    row(
        "`within_groups`, over a plain call for each of 10",
        *(ours / plain for ours, plain in times),
        1.5,
    )


def graph() -> None:
    from apricot import FacilityLocationSelection

    X = np.random.default_rng(0).random((1_000_000, 3))
    apart, neighbours = KDTree(X).query(X, 20, workers=-1)
    S = csr_matrix(
        (
            np.exp(-apart.ravel() / apart.mean()),
            neighbours.ravel(),
            np.arange(0, apart.size + 1, 20),
        )
    )
    S.sort_indices()
    ours = seconds(lambda: handful.select(S, 100_000, similarity="precomputed"), 4)
    theirs = seconds(
        lambda: FacilityLocationSelection(100_000, metric="precomputed", optimizer="lazy").fit(S),
        1,
        warm_up=False,
    )
    header("workload", "handful s", "apricot s", "ratio", "target")
    row("graph of 1,000,000 × 20, k = 100,000", ours, theirs, theirs / ours, 5)


def interfaces() -> None:
    header("k = 1,000", "function s", "estimator s", "command s")
    for label, X, file, similarity in [
        ("cities", cities()[0], "tables/cities.csv", "haversine"),
        ("10,003 embeddings", banking(), "banking77_minilm.npy", "euclidean"),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            words = [
                sys.executable,
                "-m",
                "handful",
                "select",
                data_file(file),
                "-k",
                "1000",
                "-o",
                f"{folder}/out.csv",
            ]
            calls = (
                lambda: handful.select(X, 1000, similarity=similarity),
                lambda: Exemplars(1000, similarity=similarity).fit(X),
                lambda: subprocess.run(words, check=True, capture_output=True),
            )
            row(label, *race(*calls, rounds=3))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["options", "graph", "interfaces"]:
        globals()[part]()
