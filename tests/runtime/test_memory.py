"""The memory that a refusal advises is accepted, and is kept to."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from cases import blobs
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

import handful


def traced(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def advised(run, memory=1000):
    with pytest.raises(ValueError, match="Pass memory") as refusal:
        run(memory)
    return int(re.search(r"needs ([\d,]+)", str(refusal.value))[1].replace(",", ""))


def check(run, same_picks=True):
    expected, limit = run(None), advised(run)
    run(limit)  # compiling is not counted
    picks, peak = traced(lambda: run(limit))
    assert peak <= limit
    assert list(picks) == list(expected) or not same_picks


@pytest.mark.parametrize("seed", range(10))
def test_random_options(seed):
    rng = np.random.default_rng(seed)
    n, d = 1500, rng.choice([2, 24])
    X, options = blobs(n, d, seed), {"k": 12, "threads": int(rng.choice([1, 2, 64]))}
    options["similarity"] = ["euclidean", "cosine", handful.Exponential(1e-3)][seed % 3]
    choices = {
        "given": blobs(2 * n, d, 1) if rng.random() < 0.7 else [1, 2],
        "candidates": rng.random(n) < 0.5,
        "scores": rng.random(n),
        "coverage": 0.9,
        "groups": rng.geometric(0.6, n).clip(1, 4),
        "refine": True,
    }
    options |= {name: value for name, value in choices.items() if rng.random() < 0.3}
    if "groups" in options and rng.random() < 0.5:
        options["within_groups"] = True
    elif rng.random() < 0.3:
        options["targets"] = blobs(3000, d, 2)
    check(lambda memory: handful.select(X, memory=memory, **options), "refine" not in options)


def mixed_frame():
    frame = pd.DataFrame(blobs(4000, 60))
    return frame.assign(flag=frame[0] > 0, count=pd.array(np.arange(4000) % 3, "Int64"))


INPUTS = {
    "a mixed frame": lambda: (mixed_frame(), {}),
    "a list": lambda: (blobs(3000, 50).tolist(), {}),
    "a distance graph": lambda: (
        kneighbors_graph(blobs(4000), 150, mode="distance").astype(np.float32),
        {"similarity": "precomputed-distance"},
    ),
    "sparse targets": lambda: (
        np.random.default_rng(0).random((20, 5000)),
        {"targets": sparse.random_array((3000, 5000), density=1e-3, rng=0), "similarity": "cosine"},
    ),
}


@pytest.mark.parametrize("name", INPUTS)
def test_conversions_count(name):
    X, options = INPUTS[name]()

    def run(memory):
        return handful.select(X, 5, memory=memory, **options)

    check(run)
    assert traced(lambda: advised(run, 10**6))[1] < 10**6  # it is refused before it is converted
    accepted = []
    for limit in range(2 * 10**6, 40 * 10**6, 2 * 10**6):
        try:
            peak = traced(lambda limit=limit: run(limit))[1]
        except ValueError:
            continue
        accepted.append(peak <= limit)
    assert accepted and all(accepted)


OBJECTIVES = {
    "features": lambda X: handful.FeatureBased(X),
    "sparse features": lambda X: handful.FeatureBased(X, concave="log1p"),
    "cover": lambda X: handful.SetCover(X),
    "saturated": lambda X: handful.SaturatedCoverage(X[:900], similarity="cosine"),
    "a sum": lambda X: (
        handful.FacilityLocation(X[:700, :2])
        + handful.LogDeterminant(X[:700])
        + handful.GraphCut(X[:700])
    ),
}


@pytest.mark.parametrize("name", OBJECTIVES)
def test_other_objectives(name):
    X = np.random.default_rng(0).random((4000, 300), np.float32)
    X = sparse.csr_array(X) if "sparse" in name else X
    check(lambda memory: handful.maximize(OBJECTIVES[name](X), 6, memory=memory))


def test_too_many_threads_for_the_memory_means_fewer():
    X = blobs(3000, 40)
    limit = advised(lambda memory: handful.select(X, 5, memory=memory, threads=1))
    assert list(handful.select(X, 5, memory=limit, threads=256)) == list(handful.select(X, 5))


@pytest.mark.parametrize("numbers", [2, 12])
def test_mixed_tables_on_the_tree_and_on_tiles(numbers):
    n = 40_000 if numbers == 2 else 3000
    X = pd.DataFrame(blobs(n, numbers)).assign(kind=pd.Categorical(np.arange(n) % 5))
    check(lambda memory: handful.select(X, 5, similarity="gower", memory=memory))
