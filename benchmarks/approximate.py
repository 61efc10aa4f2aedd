"""approximate=True beside the exact greedy and one pass, on one machine and on a Dask cluster."""

import logging
import sys
import tempfile
import time
import tracemalloc
from functools import cache
from pathlib import Path

import numpy as np
from common import header, one_pass, peak_gb, row, seconds
from corpora import CACHE, glosses

import handful
from handful.command.tables.shards import Shards

SIZES = (100, 1000, 10_000)


@cache
def standards() -> tuple[float, handful.Selection, dict[int, tuple[float, float]]]:
    """One pass's seconds, the exact picks, and for each k the exact and the random cost."""
    X, rng = glosses(), np.random.default_rng(0)
    handful.select(X[:12_000], 100, approximate=True)
    f, exact = handful.FacilityLocation(X).without_constant(), handful.select(X, max(SIZES))
    costs = {
        k: (
            f.evaluate(exact.indices[:k]).cost,
            np.mean([f.evaluate(rng.permutation(len(X))[:k]).cost for _ in range(1 + 3000 // k)]),
        )
        for k in SIZES
    }
    return one_pass(X), exact, costs


def lift(picks: handful.Selection) -> float:
    exact, random = standards()[2][len(picks)]
    return (random - picks.cost) / (random - exact)


def timed(call) -> tuple[handful.Selection, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def model(n: int, k: int) -> float:
    """The cost model of docs/approximate.md, in seconds on two cores at 384 columns."""
    listed = n if 20 * k > n else max(6 * k, 1500)
    return n * (11_000 + 30 * listed**0.5 + 1.4 * k) * standards()[0] / 1e10


def one_machine() -> None:
    X, unit = glosses(), standards()[0]
    print(f"One pass takes {unit:.1f} s.")
    header("100,000 × 384", "lift kept (target: 97%)", "s", "passes (target: 0.4)", "model s")
    for k in SIZES:
        runs = [timed(lambda: handful.select(X, k, approximate=True, seed=s)) for s in range(3)]
        lifts, best = [lift(picks) for picks, _ in runs], min(taken for _, taken in runs)
        row(
            f"k = {k:,}",
            f"{min(lifts):.1%} to {max(lifts):.1%}",
            best,
            best / unit,
            model(len(X), k),
        )
    for k, memory in ((1000, "100MB"), (10_000, "200MB")):
        picks, taken = timed(lambda: handful.select(X, k, approximate=True, memory=memory))
        row(f"k = {k:,}, `memory={memory!r}`", f"{lift(picks):.1%}", taken, taken / unit, "–")


def blends() -> Path:
    """A file of 1,000,000 unit vectors, each a gloss with 0.6 of another added."""
    path, X, rng = CACHE / "blends.npy", glosses(), np.random.default_rng(0)
    if not path.exists():
        rows = np.vstack([X + np.float32(0.6) * X[rng.permutation(len(X))] for _ in range(10)])
        np.save(path, rows / np.linalg.norm(rows, axis=1, keepdims=True))
    return path


def million() -> None:
    unit, path = 100 * standards()[0], blends()
    header(
        "1,000,000 × 384, k = 10,000",
        "s",
        "passes (target: 0.15)",
        "model s",
        "peak GB (target: 6)",
    )
    for label, load, memory in (("in memory", "", None), ("mapped, `memory='1GB'`", "'r'", "1GB")):
        call = f"handful.select(np.load({str(path)!r}, {load}), 10_000, approximate=True, memory={memory!r})"
        peak, taken = timed(lambda: peak_gb(call))
        row(label, taken, taken / unit, model(10**6, 10_000), peak)


def on_cluster(X: np.ndarray, k: int, workers: int, memory: str = "auto"):
    """From .npy shards of 12,500 rows: the picks, seconds, traffic over the data's size, and driver MB."""
    from distributed import Client

    options = {"threads_per_worker": 1, "memory_limit": memory, "silence_logs": logging.ERROR}
    with (
        tempfile.TemporaryDirectory() as folder,
        Client(
            n_workers=workers, host="127.0.0.1", dashboard_address="127.0.0.1:0", **options
        ) as client,
    ):
        for first in range(0, len(X), 12_500):
            np.save(Path(folder, f"{first}.npy"), X[first : first + 12_500])
        rows = Shards(Path(folder)).features(list(range(X.shape[1])))[0]

        def sent() -> int:
            return sum(
                client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
            )

        handful.select(rows[:25_000], 100, approximate=True)
        before = sent()
        picks, taken = timed(lambda: handful.select(rows, k, approximate=True))
        traffic = (sent() - before) / X.nbytes
        if len(X) > 100_000 or workers == 1:
            return picks, taken, traffic, "–"
        tracemalloc.start()
        handful.select(rows, k, approximate=True)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return picks, taken, traffic, peak / 1e6


def cluster() -> None:
    X, (_, exact, _) = glosses(), standards()
    by_topic = np.argsort(
        handful.FacilityLocation(X, similarity="cosine").evaluate(exact.indices[:50]).labels
    )
    header(
        "100,000 × 384 in 8 shards",
        "lift kept, shuffled (target: 95%)",
        "sorted by topic",
        "1 worker s",
        "2 workers s",
        "speed-up (target: 1.6)",
        "traffic / data",
        "driver MB",
    )
    for k in SIZES:
        (picks, two, *costs), one = on_cluster(X, k, 2), on_cluster(X, k, 1)[1]
        sorted_lift = lift(on_cluster(X[by_topic], k, 2)[0])
        row(f"k = {k:,}", f"{lift(picks):.1%}", f"{sorted_lift:.1%}", one, two, one / two, *costs)


def million_on_cluster() -> None:
    header("1,000,000 × 384 (1.5 GB) in 80 shards, k = 10,000", "s", "model s", "traffic / data")
    _, taken, traffic, _ = on_cluster(np.load(blends(), "r"), 10_000, 2, "1.2GB")
    row("2 workers of 1.2 GB", taken, model(10**6, 10_000), traffic)


def neighbour_library() -> None:
    """The search step alone, beside FAISS's inverted file with the same cells and probes."""
    import faiss
    from handful.solvers.approximate.sharded import Sharded

    from handful.runtime.progress import running
    from handful.solvers.approximate import sketch

    X, listed = glosses(), np.arange(30_000)
    f, rng = Sharded(X), np.random.default_rng(0)

    def ours() -> None:
        with running() as resources:
            sketch.sketch(f, listed, [(listed, 16)], len(X), f.workers(resources), rng)

    def theirs() -> None:
        index = faiss.index_factory(384, f"IVF{round(0.8 * len(listed) ** 0.5)},Flat")
        index.train(X[listed])
        index.add(X[listed])
        index.nprobe = 8
        index.search(X, 16)

    header("16 nearest of 30,000, for 100,000 rows", "BLAS tiles s", "FAISS IVF-Flat s")
    row("", seconds(ours), seconds(theirs, warm_up=False))


if __name__ == "__main__":
    for part in sys.argv[1:] or [
        "one_machine",
        "million",
        "cluster",
        "million_on_cluster",
        "neighbour_library",
    ]:
        globals()[part]()
