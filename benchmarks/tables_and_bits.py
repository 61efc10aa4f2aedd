"""Mixed tables beside the gower package, and fingerprints beside RDKit."""

import sys
from functools import partial

import numpy as np
import pandas as pd
from common import data_file, header, numpy_greedy, peak_gb, race, row, timed
from corpora import customers, fingerprints

import handful


def tables() -> None:
    import gower

    header("mixed rows × 15", "k", "handful s", "gower and NumPy s", "ratio (target: 10)")
    X = customers(20_000)
    plain = X.astype({name: object for name in X if name.startswith("kind")})
    ours = race(lambda: handful.select(X, 200, similarity="gower"), rounds=2)[0]
    theirs = timed(lambda: numpy_greedy(1 - gower.gower_matrix(plain), 200, "precomputed"))[1]
    row("20,000", 200, ours, theirs, theirs / ours)
    header("mixed rows × 15", "k", "seconds with the import", "peak GB (target: 2)")
    code = "handful.select(customers(100_000), 1000, similarity='gower')"
    row("100,000", 1000, *timed(lambda: peak_gb(code))[::-1])


def few_columns() -> None:
    """Real places, each with its country as a category."""
    places = pd.read_csv(data_file("tables/cities.csv"), keep_default_na=False)[
        ["lat", "lon", "cc"]
    ]
    times = race(
        lambda: handful.select(places, 1000, similarity="gower"),
        lambda: handful.select(places[["lat", "lon"]], 1000),
        rounds=2,
    )
    header("places", "k", "gower, with the country s", "euclidean, without s")
    row(f"{len(places):,}", 1000, *times)


def as_rdkit(packed: np.ndarray) -> list:
    from rdkit.DataStructs import CreateFromBinaryText

    return [CreateFromBinaryText(bits.tobytes()) for bits in packed]


def bits() -> None:
    from rdkit.SimDivFilters.rdSimDivPickers import LeaderPicker, MaxMinPicker

    def farthest(X: object) -> object:
        return handful.maximize(handful.Dispersion(X, similarity="tanimoto"), 1000)

    header("job", "from packed bits s", "from RDKit's vectors s", "peer s", "ratios")
    for n in (10_000, 1_000_000):
        vectors = as_rdkit(X := fingerprints(n))
        *ours, theirs = race(
            lambda: farthest(X),
            lambda: farthest(vectors),
            lambda: MaxMinPicker().LazyBitVectorPick(vectors, n, 1000, firstPicks=[0]),
            rounds=2,
        )
        report(f"1,000 of {n:,}, beside MaxMinPicker (target: 2)", ours, theirs)

    vectors = as_rdkit(X := fingerprints(100_000))
    for radius in (0.35, 0.5, 0.65):
        cover = partial(handful.select, radius=radius, similarity="tanimoto")
        (picks, first), (_, second) = timed(lambda: cover(X)), timed(lambda: cover(vectors))
        leaders, theirs = timed(
            lambda: LeaderPicker().LazyBitVectorPick(vectors, len(X), radius, numThreads=0)
        )
        counts = f"{len(picks):,} picks to LeaderPicker's {len(leaders):,}"
        report(f"100,000 within {radius}: {counts} (target: 1)", [first, second], theirs)

    def on_blas() -> list[int]:
        B = np.unpackbits(X, axis=1).astype(np.float32)
        S, counts = B @ B.T, B.sum(axis=1)
        for i in range(0, len(S), 64):
            S[i : i + 64] /= counts[i : i + 64, None] + counts - S[i : i + 64]
        return numpy_greedy(S, 500, "precomputed")

    vectors = as_rdkit(X := fingerprints(20_000))
    *ours, theirs = race(
        lambda: handful.select(X, 500, similarity="tanimoto"),
        lambda: handful.select(vectors, 500, similarity="tanimoto"),
        on_blas,
        rounds=1,
    )
    report("select, 500 of 20,000, beside NumPy (target: 5)", ours, theirs)


def report(job: str, ours: list[float], theirs: float) -> None:
    row(job, *ours, theirs, ", ".join(f"{theirs / own:.2g}" for own in ours))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["tables", "few_columns", "bits"]:
        globals()[part]()
