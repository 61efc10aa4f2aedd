"""approximate=True beside the exact greedy and one pass, on one machine and on a Dask cluster."""

import logging
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from common import header, peak_gb, row, timed
from corpora import CACHE, code_lines, dictionary_lines, fashion, wide_glosses
from usefulness import k_means

import handful
from handful.command.tables.shards import Shards

SIZES = (100, 1000, 10_000)


SETS = {
    "100,000 lines of code": code_lines,
    "60,000 images": lambda: fashion()[0].astype(np.float32),
    "20,000 glosses × 768": wide_glosses,
}


class Standard:
    """The exact greedy's picks and seconds, and what it gains over random rows."""

    def __init__(self, X: np.ndarray, sizes: tuple[int, ...]) -> None:
        handful.select(X[:12_000], 100, approximate=True)
        self.exact, self.seconds = timed(lambda: handful.select(X, max(sizes)))
        self.f, rng = handful.FacilityLocation(X), np.random.default_rng(0)
        self.ends = {
            k: (
                np.mean([self.cost(rng.permutation(len(X))[:k]) for _ in range(1 + 1000 // k)]),
                self.cost(self.exact.indices[:k]),
            )
            for k in sizes
        }

    def cost(self, rows: np.ndarray) -> float:
        return self.f.evaluate(rows).cost

    def lift(self, picks: handful.Selection) -> str:
        random, exact = self.ends[len(picks)]
        return f"{(random - picks.cost) / (random - exact):.1%}"


def one_machine() -> None:
    """On rows that the approximate search was not tuned on."""
    header("rows", "k", "lift kept (target: 98%)", "approximate s", "exact s")
    for name, load in SETS.items():
        sizes = (100, 1000, len(X := load()) // 10)
        standard = Standard(X, sizes)
        for k in sizes:
            picks, taken = timed(lambda: handful.select(X, k, approximate=True))
            row(name, k, standard.lift(picks), taken, standard.seconds if k == sizes[-1] else "–")


def against_peers() -> None:
    """What people run today where the matrix does not fit."""
    from apricot import FacilityLocationSelection
    from sklearn.neighbors import kneighbors_graph

    def sparse_apricot() -> np.ndarray:
        """Its own `n_neighbors=` does this, but fails on the 64-bit indices that it then gets."""
        S = kneighbors_graph(X, 100, mode="distance", include_self=True).power(2).astype(float)
        S.data = S.data.max() - S.data
        S.indices, S.indptr = S.indices.astype(np.int32), S.indptr.astype(np.int32)
        return FacilityLocationSelection(k, metric="precomputed", optimizer="lazy").fit(S).ranking

    X, k = code_lines(), 1000
    standard, rng = Standard(X, (k,)), np.random.default_rng(0)
    header("100,000 lines of code, k = 1,000", "lift kept", "seconds")
    row("handful, exact", "100.0%", standard.seconds)
    for name, call in {
        "handful, approximate": lambda: handful.select(X, k, approximate=True).indices,
        "scikit-learn's k-means and the nearest row": lambda: k_means(X, k, rng)[0],
        "apricot, with 100 neighbours": sparse_apricot,
    }.items():
        rows, taken = timed(call)
        row(name, standard.lift(standard.f.evaluate(rows)), taken)


def million() -> None:
    dictionary_lines()
    header("1,000,000 × 384, k = 10,000", "seconds with reading", "peak GB")
    for label, load, memory in (("in memory", "", None), ("mapped, `memory='1GB'`", "'r'", "1GB")):
        rows = f"np.load({str(CACHE / 'dictionary_lines.npy')!r}, {load})"
        call = f"handful.select({rows}, 10_000, approximate=True, memory={memory!r})"
        row(label, *timed(lambda: peak_gb(call))[::-1])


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
    standard = Standard(X := code_lines(), SIZES)
    topics = standard.f.evaluate(standard.exact.indices[:50]).labels
    header(
        "100,000 lines of code",
        "lift kept",
        "sorted by topic",
        "1 worker s",
        "2 workers s",
        "traffic / data",
        "driver MB",
    )
    for k in SIZES:
        (picks, two, *costs), one = on_cluster(X, k, 2), on_cluster(X, k, 1)[1]
        in_order = on_cluster(X[np.argsort(topics)], k, 2)[0]
        row(f"k = {k:,}", standard.lift(picks), standard.lift(in_order), one, two, *costs)


def million_on_cluster() -> None:
    header("1,000,000 × 384 in 80 shards, k = 10,000", "seconds", "traffic / data")
    row("2 workers of 1.2 GB", *on_cluster(dictionary_lines(), 10_000, 2, "1.2GB")[1:3])


if __name__ == "__main__":
    for part in sys.argv[1:] or [
        "one_machine",
        "against_peers",
        "million",
        "cluster",
        "million_on_cluster",
    ]:
        globals()[part]()
