"""Engine, threads and memory change nothing but the time."""

import _thread
import multiprocessing
import re
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from cases import SIMILARITIES, blobs, label, rows_for
from reference import Textbook, under_caps
from scipy import sparse
from threadpoolctl import threadpool_info

import handful
from handful.engines.pairs.lookahead import Lookahead


def least_memory(X, **options):
    with pytest.raises(ValueError, match="memory is 1 bytes") as refusal:
        handful.select(X, 5, memory=1, **options)
    return int(re.search(r"needs ([\d,]+)", str(refusal.value))[1].replace(",", ""))


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("similarity", SIMILARITIES, ids=label)
def test_every_route_gives_the_same_picks(force, similarity, ties):
    X, groups = rows_for(similarity, 700, 3, 3, ties), np.arange(700) % 7
    book, results = Textbook(X, similarity), []
    for route, threads, spare in [
        ("tree", 1, 1),
        ("whole", 2, 100),
        ("live pairs", 1, 100),
        ("live pairs", 3, 1),
        ("live pairs", 2, 1.4),
    ]:
        force(route)
        options = {"similarity": similarity, "threads": threads}
        options["memory"] = least_memory(X, groups=groups, **options) * spare
        results.append(
            [handful.select(X, 40, **options), handful.select(X, groups=groups, caps=3, **options)]
        )
    book.replay(results[0][0])
    book.replay(results[0][1], under_caps(groups, 3))
    for result in results[1:]:
        for picks, first in zip(result, results[0], strict=True):
            assert list(picks) == list(first)
            assert (picks.labels == first.labels).all()
            assert picks.value == pytest.approx(first.value, rel=1e-12)


@pytest.mark.parametrize(
    "similarity", ["euclidean", "gaussian", "haversine", "manhattan", "cosine"]
)
def test_the_tree_on_threads_agrees_with_the_tiles(force, similarity):
    X = rows_for(similarity, 17_000, 0)
    force("tree")
    on_threads, alone = (handful.select(X, 12, similarity=similarity, threads=t) for t in (3, 1))
    force("live pairs")
    by_tiles = handful.select(X, 12, similarity=similarity)
    assert list(on_threads) == list(alone) == list(by_tiles)
    assert on_threads.value == pytest.approx(by_tiles.value, rel=1e-12)


def test_wrong_guesses_cost_only_time(monkeypatch):
    X = blobs(2500, 24)
    expected = handful.select(X, 300)
    monkeypatch.setattr(
        Lookahead, "_guess", lambda self, allowed, budget: int(np.flatnonzero(allowed)[-1])
    )
    assert list(handful.select(X, 300)) == list(expected)
    Textbook(X).replay(handful.select(X, 30))


def test_real_embeddings(data):
    X = np.load(data / "banking77_minilm.npy")[::4]
    Textbook(X, "cosine").replay(handful.select(X, 60, similarity="cosine"))


def peak_bytes(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("spare", [1, 2, 8])
@pytest.mark.parametrize(
    ("make", "similarity"),
    [
        (lambda: blobs(30_000), "euclidean"),
        (lambda: blobs(30_000) * 5, "haversine"),
        (lambda: blobs(30_000), handful.Exponential(1e-3)),
        (lambda: blobs(3000, 64), "euclidean"),
        (lambda: blobs(3000, 64).astype(np.float16), "cosine"),
        (lambda: np.asfortranarray(blobs(3000, 64)), "manhattan"),
        (lambda: rows_for("precomputed", 2000, 0), "precomputed"),
        (lambda: sparse.random_array((2000, 500), density=0.02, rng=0).tocsr(), "cosine"),
    ],
)
def test_working_memory_stays_under_the_limit(make, similarity, spare):
    X = make()
    limit = least_memory(X, similarity=similarity) * spare
    assert peak_bytes(lambda: handful.select(X, 30, similarity=similarity, memory=limit)) <= limit


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_mapped_array_is_not_copied(tmp_path, dtype):
    X = blobs(3000, 2048).astype(dtype)
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    limit = X.nbytes * 0.95
    assert peak_bytes(lambda: handful.select(mapped, 3, memory=limit, threads=1)) <= limit
    assert list(handful.select(mapped, 40)) == list(handful.select(X, 40))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("workers", ["threads", "fork", "spawn"])
def test_concurrent_callers(workers):
    inputs, select = [blobs(2500, d) for d in (2, 20, 2, 20)], partial(handful.select, k=10)
    expected = [list(select(X)) for X in inputs]
    pool = (
        ThreadPoolExecutor(4)
        if workers == "threads"
        else multiprocessing.get_context(workers).Pool(2)
    )
    with pool:
        assert [list(picks) for picks in pool.map(select, inputs)] == expected


def test_ctrl_c_leaves_no_threads_and_no_changed_settings():
    X, before, threads = blobs(60_000, 64), threadpool_info(), set(threading.enumerate())
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts out deaf
    timer = threading.Timer(0.5, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        handful.select(X, len(X))
    timer.join()
    assert set(threading.enumerate()) <= threads
    assert threadpool_info() == before
