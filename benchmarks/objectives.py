"""The other objectives, from raw rows, beside NumPy, apricot and submodlib, all warm."""

import multiprocessing
import sys
import warnings

import apricot
import numpy as np
import plain_objectives as plain
import submodlib
from common import banking, header, race, row, seconds
from corpora import code_lines
from scipy import sparse
from submodlib_cpp import FeatureBased

import handful

PATIENCE = 25  # seconds; a peer that takes longer is stopped
warnings.simplefilter("ignore")


def time_peer(k: int, name: str, peer: int, pipe) -> None:
    small, call = (
        next(peers[peer] for own, _, _, *peers in workloads(*size) if own == name)
        for size in ((5, 300), (k,))
    )
    small()
    pipe.send("ready")
    pipe.send(seconds(call, 3, warm_up=False))


def patiently(k: int, name: str, peer: int) -> float:
    """A peer's seconds, in a process that can be stopped; inf if it had to be. A crash is an error."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=time_peer, args=(k, name, peer, theirs))
    process.start()
    theirs.close()
    ours.recv()
    result = ours.recv() if ours.poll(PATIENCE) else np.inf
    process.kill()
    return result


def lazily(f, k: int, optimizer: str = "LazyGreedy") -> object:
    return f.maximize(k, optimizer=optimizer, show_progress=False)


def documents(n: int, words: int, each: int) -> sparse.csr_matrix:
    """Bags of words whose frequencies follow Zipf's law."""
    rng = np.random.default_rng(0)
    columns = (words ** rng.random(n * each)).astype(np.int32)
    X = sparse.csr_matrix(
        (rng.random(n * each), columns, np.arange(0, n * each + 1, each)), (n, words)
    )
    X.sum_duplicates()
    return X


def workloads(k: int, most: int = 10**9):
    """(name, handful's objective, and the runs of NumPy, apricot and submodlib), on up to so many rows."""
    X, cosine = banking()[:most], {"metric": "cosine"}
    dense = {"n": len(X), "mode": "dense", "data": X}
    lazy = {"n_samples": k, "optimizer": "lazy"}
    yield (
        "graph cut",
        lambda: handful.GraphCut(X, similarity="cosine"),
        lambda: plain.graph_cut(X, k),
        lambda: apricot.GraphCutSelection(k, alpha=2, **cosine).fit(X),
        lambda: lazily(submodlib.GraphCutFunction(lambdaVal=0.5, **dense, **cosine), k),
    )
    yield (
        "log determinant",
        lambda: handful.LogDeterminant(X),
        lambda: plain.log_determinant(X, k),
        None,
        lambda: lazily(
            submodlib.LogDeterminantFunction(lambdaVal=1, metric="euclidean", **dense), k
        ),
    )
    saturation = k / len(X) / 2  # most rows saturate before the last pick
    yield (
        "saturated coverage",
        lambda: handful.SaturatedCoverage(X, similarity="squared-cosine", saturation=saturation),
        lambda: plain.saturated_coverage(X, k, saturation),
        lambda: apricot.SaturatedCoverageSelection(**lazy, **cosine, alpha=saturation).fit(X),
        None,
    )
    yield (
        "dispersion",
        lambda: handful.Dispersion(X),
        lambda: plain.dispersion(X, k),
        None,
        lambda: lazily(
            submodlib.DisparityMinFunction(metric="euclidean", **dense), k, "NaiveGreedy"
        ),
    )
    amounts = np.maximum(X, 0).astype(float)
    yield (
        "feature-based, dense",
        lambda: handful.FeatureBased(amounts),
        lambda: plain.dense_features(amounts, k),
        lambda: apricot.FeatureBasedSelection(**lazy).fit(amounts),
        lambda: lazily(
            submodlib.FeatureBasedFunction(
                len(X), amounts.tolist(), 384, False, mode=FeatureBased.Type.squareRoot
            ),
            k,
        ),
    )
    for n in (10_000, 500_000):
        bags = documents(min(n, most), 50_000, 30)
        present = (bags > 0).astype(float)
        sets = [set(row.tolist()) for row in np.split(bags.indices, bags.indptr[1:-1])]
        yield (
            f"feature-based, {n:,} sparse",
            lambda: handful.FeatureBased(bags),
            lambda: plain.of_columns(bags, k, plain.root_rise),
            lambda: apricot.FeatureBasedSelection(**lazy).fit(bags),
            None,
        )
        yield (
            f"set cover, {n:,} sparse",
            lambda: handful.SetCover(present),
            lambda: plain.of_columns(present, k, plain.cover_rise),
            lambda: apricot.MaxCoverageSelection(**lazy).fit(present),
            lambda: lazily(submodlib.SetCoverFunction(len(sets), sets, 50_000), k),
        )


def against_peers() -> None:
    header("objective", "k", "handful s", "NumPy s", "apricot s", "submodlib s", "ratio")
    for k in (100, 1000):
        for name, make, numpy, *peers in workloads(k):
            ours, *theirs = race(lambda: handful.maximize(make(), k), numpy, rounds=3)
            theirs += [peer and patiently(k, name, i) for i, peer in enumerate(peers)]
            shown = [f"over {PATIENCE}" if time == np.inf else time or "–" for time in theirs]
            row(name, k, ours, *shown, min(filter(None, theirs)) / ours)


def against_numpy() -> None:
    header("objective", "rows", "k", "handful s", "NumPy s", "ratio (target: 2)")
    for name, make, numpy in [
        ("graph cut", lambda X: handful.GraphCut(X, similarity="cosine"), plain.graph_cut),
        ("log determinant", handful.LogDeterminant, plain.log_determinant),
        ("dispersion", handful.Dispersion, plain.dispersion),
    ]:
        for X in (banking(), code_lines()):
            for k in (100, 1000):
                calls = (lambda: handful.maximize(make(X), k), lambda: numpy(X, k))
                ours, theirs = (seconds(call, 1) for call in calls)
                row(name, f"{len(X):,}", k, ours, theirs, theirs / ours)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["against_numpy", "against_peers"]:
        globals()[part]()
