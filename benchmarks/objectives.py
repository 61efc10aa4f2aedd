"""The other objectives, from raw rows, beside apricot and submodlib. Target: 3× the faster."""

import multiprocessing
import sys
import warnings

import apricot
import numpy as np
import submodlib
from common import banking, header, row, seconds
from scipy import sparse
from submodlib_cpp import FeatureBased

import handful

PATIENCE = 25  # seconds; a peer that takes longer is stopped
warnings.simplefilter("ignore")


def time_peer(k: int, name: str, peer: int, pipe) -> None:
    call = next(peers[peer] for own, _, *peers in workloads(k) if own == name)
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


def workloads(k: int):
    """(name, handful's objective, apricot's run, submodlib's run)."""
    X, cosine = banking(), {"metric": "cosine"}
    dense = {"n": len(X), "mode": "dense", "data": X}
    lazy = {"n_samples": k, "optimizer": "lazy"}
    yield (
        "graph cut",
        lambda: handful.GraphCut(X, similarity="cosine"),
        lambda: apricot.GraphCutSelection(k, alpha=2, **cosine).fit(X),
        lambda: lazily(submodlib.GraphCutFunction(lambdaVal=0.5, **dense, **cosine), k),
    )
    yield (
        "log determinant",
        lambda: handful.LogDeterminant(X),
        None,
        lambda: lazily(
            submodlib.LogDeterminantFunction(lambdaVal=1, metric="euclidean", **dense), k
        ),
    )
    yield (
        "saturated coverage",
        lambda: handful.SaturatedCoverage(X, similarity="squared-cosine"),
        lambda: apricot.SaturatedCoverageSelection(**lazy, **cosine).fit(X),
        None,
    )
    yield (
        "dispersion",
        lambda: handful.Dispersion(X),
        None,
        lambda: lazily(
            submodlib.DisparityMinFunction(metric="euclidean", **dense), k, "NaiveGreedy"
        ),
    )
    amounts = np.maximum(X, 0).astype(float)
    yield (
        "feature-based, dense",
        lambda: handful.FeatureBased(amounts),
        lambda: apricot.FeatureBasedSelection(**lazy).fit(amounts),
        lambda: lazily(
            submodlib.FeatureBasedFunction(
                len(X), amounts.tolist(), 384, False, mode=FeatureBased.Type.squareRoot
            ),
            k,
        ),
    )
    for n in (10_000, 500_000):
        bags = documents(n, 50_000, 30)
        present = (bags > 0).astype(float)
        sets = [set(row.tolist()) for row in np.split(bags.indices, bags.indptr[1:-1])]
        yield (
            f"feature-based, {n:,} sparse",
            lambda: handful.FeatureBased(bags),
            lambda: apricot.FeatureBasedSelection(**lazy).fit(bags),
            None,
        )
        yield (
            f"set cover, {n:,} sparse",
            lambda: handful.SetCover(present),
            lambda: apricot.MaxCoverageSelection(**lazy).fit(present),
            lambda: lazily(submodlib.SetCoverFunction(n, sets, 50_000), k),
        )


if __name__ == "__main__":
    header("objective", "k", "handful s", "apricot s", "submodlib s", "ratio")
    for k in [int(word) for word in sys.argv[1:]] or (100, 1000):
        for name, make, *peers in workloads(k):
            ours = seconds(lambda: handful.maximize(make(), k), 1)
            theirs = [peer and patiently(k, name, i) for i, peer in enumerate(peers)]
            best = min(time for time in theirs if time)
            shown = [
                "–" if time is None else f"over {PATIENCE}" if time == np.inf else time
                for time in theirs
            ]
            row(
                name,
                k,
                ours,
                *shown,
                best / ours if best < np.inf else f"over {PATIENCE / ours:.0f}",
            )
