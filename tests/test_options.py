"""Budgets, owned rows, weights, targets, scores and sparse input, alone and together."""

import datetime
import pickle
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import OF_VECTORS, blobs, cauchy, label
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import Textbook, distances
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

import handful

seeds = st.integers(0, 10**6)
# With no α given, the reference would take another scale for outside rows than for X.
FIXED = [s for s in [*OF_VECTORS, cauchy] if s != "gaussian" and getattr(s, "alpha", 1)]


def draw_options(rng, n, d):
    options = {}
    if rng.random() < 0.4:
        options["targets"] = blobs(rng.integers(1, 50), d, rng.integers(99))
    if rng.random() < 0.5:
        options["sample_weight"] = rng.integers(
            0, 4, len(options.get("targets", range(n)))
        ) * rng.choice([1, 0.37])
        options["sample_weight"][0] = 1
    if rng.random() < 0.5:
        options["given"] = (
            rng.choice(n, 3, replace=False) if rng.random() < 0.5 else rng.normal(size=(2, d)) * 9
        )
    if rng.random() < 0.4:
        options["candidates"] = rng.choice(n, n // 2 + 3, replace=False)
    return options


@settings(max_examples=150)
@given(seed=seeds, similarity=st.sampled_from(FIXED), d=st.sampled_from([2, 18]))
def test_random_combinations(every_engine, seed, similarity, d):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(16, 60))
    X, options = blobs(n, d, seed), draw_options(rng, n, d)
    book, groups = Textbook(X, similarity, **options), rng.integers(3, size=n)
    sizes = np.bincount(groups[book.eligible], minlength=3)
    floors = {g: int(rng.integers(min(sizes[g], 2) + 1)) for g in range(3)}
    k, cap = int(rng.integers(6, sizes.sum() + 1)), int(rng.integers(2, 9))

    def allows(chosen, row):
        counts = np.bincount(groups[[*chosen, row]], minlength=3)
        return counts.max() <= cap and np.maximum(counts, list(floors.values())).sum() <= k

    picks = handful.select(
        X, k, similarity=similarity, groups=groups, caps=cap, floors=floors, **options
    )
    book.replay(picks, allows)
    assert len(picks) == min(k, np.minimum(sizes, cap).sum())
    assert all(np.sum(groups[picks] == g) >= floors[g] for g in floors)

    scores, f = rng.normal(size=n), handful.FacilityLocation(X, similarity=similarity, **options)
    book.replay(
        handful.maximize(0.5 * f + 2 * handful.Modular(scores), k), factor=0.5, scores=2 * scores
    )
    book.replay(
        f.evaluate(picks.indices[:3]), lambda chosen, row: row == picks.indices[len(chosen)]
    )


@settings(max_examples=60)
@given(seed=seeds, similarity=st.sampled_from(FIXED))
def test_within_groups_is_each_groups_own_greedy(seed, similarity):
    rng = np.random.default_rng(seed)
    X = blobs(60, 2, seed)
    groups = rng.permutation(np.arange(60) % 4)
    weight = rng.integers(1, 4, 60)
    owned, caps = [0, 1] if seed % 2 else [], ["proportional", "equal", 5, None][seed % 4]
    picks = handful.select(
        X,
        13,
        similarity=similarity,
        groups=groups,
        caps=caps,
        within_groups=True,
        sample_weight=weight,
        given=owned,
    )
    assert len(picks) == 13
    total = 0
    for group in range(4):
        rows, mine = np.flatnonzero(groups == group), picks.by_group()[group]
        options = {"sample_weight": weight[rows], "given": np.flatnonzero(np.isin(rows, owned))}
        alone = handful.select(X[rows], len(mine), similarity=similarity, **options)
        Textbook(X[rows], similarity, **options).replay(alone)
        assert mine.tolist() == rows[alone].tolist()
        assert (np.append(picks, -1)[picks.labels[rows]] == np.append(mine, -1)[alone.labels]).all()
        assert np.allclose(picks.similarities[rows], alone.similarities)
        total += alone.value
    assert picks.value == pytest.approx(total)
    assert picks.weights.sum() == weight[picks.labels >= 0].sum()
    assert owned or picks.weights.sum() == weight.sum()


def split(sizes, k, **options):
    groups = np.repeat(list("abcd")[: len(sizes)], sizes)
    counts = Counter(handful.select(blobs(len(groups)), k, groups=groups, **options).groups)
    return [counts[label] for label in "abcd"[: len(sizes)]]


def test_group_budgets():
    assert split([60, 30, 10], 10) == [6, 3, 1]
    assert split([50, 33, 17], 10) == [5, 3, 2]
    assert split([60, 30, 2], 20, caps="equal") == [9, 9, 2]
    assert split([90, 7, 3], 10, floors=2) == [6, 2, 2]
    assert split([97, 2, 1], 3, within_groups=True) == [1, 1, 1]
    assert split([50, 50], 8, sample_weight=np.repeat([3, 1], 50)) == [6, 2]
    assert split([90, 7, 3], 10, caps=None, floors={"c": 3})[2] == 3


@given(sizes=st.lists(st.integers(1, 30), min_size=1, max_size=4), share=st.floats(0, 1))
def test_a_proportional_split_is_within_one_of_each_quota(sizes, share):
    k = round(share * sum(sizes))
    counts = split(sizes, k)
    assert sum(counts) == k
    assert np.abs(np.array(counts) - k * np.array(sizes) / sum(sizes)).max() < 1


@pytest.mark.parametrize("similarity", ["euclidean", "gaussian", "cosine"])
def test_an_integer_weight_repeats_the_row(similarity):
    X, weight = blobs(60), np.random.default_rng(0).integers(1, 5, 60)
    weighted = handful.select(X, 12, similarity=similarity, sample_weight=weight)
    repeated = handful.select(np.repeat(X, weight, axis=0), 12, similarity=similarity)
    assert np.repeat(np.arange(60), weight)[repeated].tolist() == list(weighted)
    assert weighted.value == pytest.approx(repeated.value)
    assert (weighted.weights == repeated.weights).all()


@pytest.mark.parametrize(
    ("n", "d", "k"), [(200, 64, 8), (3000, 2, 20), (3000, 2, 300), (1500, 30, 150)]
)
def test_scores_mix_with_coverage_in_any_units(n, d, k):
    X, scores = blobs(n, d), np.random.default_rng(1).normal(size=n)
    pure, mixed, top = (handful.select(X, k, scores=scores, score_weight=w) for w in (0, 0.5, 1))
    assert list(pure) == list(handful.select(X, k))
    assert list(top) == np.argsort(-scores)[:k].tolist()
    assert 0.3 < (mixed.cost - top.cost) / (pure.cost - top.cost) < 1
    assert (
        0.3
        < (scores[mixed].sum() - scores[pure].sum()) / (scores[top].sum() - scores[pure].sum())
        < 1
    )
    assert list(handful.select(X * 1e3, k, scores=scores * 1e-6 - 5)) == list(mixed)


@pytest.mark.parametrize("similarity", ["cosine", "euclidean", cauchy])
def test_a_query_scores_rows_by_similarity(similarity):
    X = blobs(90, 20)
    scores = Textbook(X, similarity, targets=X[:1] + 1).S[:, 0]
    by_query = handful.select(X, 6, similarity=similarity, query=X[0] + 1)
    assert by_query[0] == scores.argmax()
    book, preference = Textbook(X, similarity), np.exp(6 * scores.argsort().argsort() / 90)
    for i in range(1, 6):
        merit = np.maximum(book.S - book.cover(by_query[:i]), 0).sum(axis=1) * preference
        assert by_query[i] == merit.argmax()


@pytest.mark.parametrize(
    "options",
    [{}, {"targets": blobs(70, 2, 5)}, {"given": [3]}, {"similarity": "weighted-squared-cosine"}],
)
def test_coverage_stops_at_the_first_pick_that_reaches_it(every_engine, options):
    X = blobs(150)
    book, picks = Textbook(X, **options), handful.select(X, coverage=0.9, **options)
    first, everything = book.value(picks.indices[:1]), book.value(range(150))
    assert book.value(picks.indices[:-1]) < first + 0.9 * (everything - first) <= book.value(picks)
    assert "coverage" in picks.stop_reason


def test_coverage_still_meets_floors():
    X, groups = blobs(150), np.arange(150) < 10
    picks = handful.select(X, coverage=0.3, groups=groups, floors={True: 6})
    assert groups[picks].sum() == 6
    assert len(picks) < 12
    within = handful.select(X, coverage=0.8, groups=groups, within_groups=True)
    assert within.by_group()[True].tolist() == list(handful.select(X[:10], coverage=0.8))


@pytest.mark.parametrize("similarity", OF_VECTORS, ids=label)
def test_sparse_features(every_engine, similarity):
    X = sparse.random_array((90, 40), density=0.08, rng=1).tocsr()
    X = sparse.vstack([X, X[:9], X[:3] * (1 + 1e-9), sparse.csr_array((2, 40))]).tocoo()
    Textbook(X.toarray(), similarity).replay(handful.select(X, 50, similarity=similarity))
    targets = sparse.random_array((30, 40), density=0.1, rng=2)
    picks = handful.select(X, 9, similarity=similarity, targets=targets, given=[4])
    Textbook(X.toarray(), similarity, targets.toarray(), given=[4]).replay(picks)


def test_sparse_features_are_not_made_dense():
    X = sparse.random_array((300, 2**30), density=1e-8, rng=0).tocsr()
    assert len(handful.select(X, 5, similarity="cosine", memory="50MB")) == 5


@given(seed=seeds)
def test_sparse_graphs(seed):
    S = sparse.random_array((40, 50), density=0.1, rng=seed).tocsr()
    before, weight = S.copy(), np.random.default_rng(seed).random(50)
    picks = handful.select(S, 30, similarity="precomputed", sample_weight=weight, given=[1])
    Textbook(S.toarray(), "precomputed", sample_weight=weight, given=[1]).replay(picks)
    assert (before != S).nnz == 0

    X = blobs(60, 2, seed)[np.r_[:50, :10]]
    graph = kneighbors_graph(X, 4, mode="distance")
    dense = np.where(
        kneighbors_graph(X, 4).toarray() + np.eye(60), distances(X, X, "euclidean"), 2 * graph.max()
    )
    picks = handful.select(graph, 12, similarity="precomputed-distance")
    Textbook(dense.max() - dense, "precomputed").replay(picks)
    assert picks.cost == pytest.approx(dense[picks].min(axis=0).sum())


@pytest.mark.parametrize("similarity", ["euclidean", "gaussian", "cosine", "precomputed"])
@given(seed=seeds)
def test_baseline_and_ceiling(every_engine, similarity, seed):
    rng = np.random.default_rng(seed)
    X = (
        rng.random((40, 45)).astype(np.float32)
        if similarity == "precomputed"
        else blobs(40, 2, seed)
    )
    book = Textbook(X, similarity)
    S = book.S + book.constant
    baseline, ceiling = (S.max() * rng.uniform(low, low + 0.7, S.shape[1]) for low in (0, 0.4))
    capped = Textbook(np.minimum(np.vstack([S, baseline]), ceiling), "precomputed", given=[40])
    f = handful.FacilityLocation(X, similarity=similarity, baseline=baseline, ceiling=ceiling)
    capped.replay(handful.maximize(f, 12))


def test_a_selection_is_small_and_handy():
    X, groups = blobs(500, 100), np.array(["x", "y"])[np.arange(500) % 2]
    picks = handful.select(X, 8, groups=groups)
    stored = pickle.dumps(picks)
    assert len(stored) < X.nbytes / 20
    assert list(pickle.loads(stored)) == list(picks)
    assert [picks[0], *picks[1:3]] == list(picks)[:3]
    assert len(repr(picks)) < 130
    assert repr(picks).startswith("Selection(8 picks [")
    frame = picks.to_frame()
    assert frame["group"].tolist() == groups[frame["row"]].tolist()
    assert frame["weight"].sum() == 500
    assert np.allclose(picks.distances, np.linalg.norm(X - X[picks][picks.labels], axis=1))


def test_within_groups_hands_on_what_given_rows_leave_unused():
    X, groups = blobs(60), np.arange(60) % 2
    picks = handful.select(X, 20, groups=groups, within_groups=True, given=np.arange(1, 55, 2))
    assert Counter(picks.groups) == {0: 17, 1: 3}
    with pytest.raises(ValueError, match="group 1 has no candidates"):
        handful.select(X, 4, groups=groups, within_groups=True, candidates=groups == 0)


def test_within_groups_compares_groups_fairly():
    free = {"caps": None, "within_groups": True}
    tied = handful.select(np.eye(6), 4, similarity="precomputed", groups=list("ababab"), **free)
    assert list(tied) == [0, 1, 2, 3]
    X, late = blobs(60), np.arange(60) >= 40
    top = handful.select(X, 6, groups=late, scores=np.arange(60), score_weight=1, **free)
    assert list(top) == [59, 58, 57, 56, 55, 39]
    plain, scored = (
        handful.select(X, 12, groups=late, scores=late, score_weight=w, **free) for w in (0, 0.8)
    )
    assert late[scored].sum() > late[plain].sum()


def test_within_groups_names_a_memory_that_works():
    options = {"groups": np.arange(3000) < 400, "within_groups": True, "refine": True}
    with pytest.raises(ValueError, match="Pass memory") as refusal:
        handful.select(blobs(3000, 40), 9, memory="1MB", **options)
    least = str(refusal.value).split('"')[1]
    assert len(handful.select(blobs(3000, 40), 9, memory=least, **options)) == 9


@given(seed=seeds)
def test_a_budget_stops_early_by_the_true_objective(seed):
    X, costs = blobs(30, 2, seed), np.random.default_rng(seed).integers(1, 10, 30)
    book, picks = Textbook(X), handful.select(X, costs=costs, budget=1000, coverage=0.5)
    first, everything = book.value(picks.indices[:1]), book.value(range(30))
    assert book.value(picks.indices[:-1]) < (first + everything) / 2 <= book.value(picks)

    book = Textbook(X, targets=X[:3] + 1)
    picks = handful.select(X, costs=costs, budget=14, stop_at_zero=True, targets=X[:3] + 1)
    for row in np.flatnonzero(costs <= 14 - costs[picks].sum()):
        assert book.value([*picks, row]) == pytest.approx(book.value(picks))


def test_a_row_that_cannot_be_picked_does_not_change_the_mix():
    X, scores = blobs(200), np.random.default_rng(0).random(200)
    cheap, dear = (
        handful.select(
            X, scores=scores, costs=[first] + [1] * 199, budget=20, candidates=range(1, 200)
        )
        for first in (1, 1e7)
    )
    assert list(cheap) == list(dear)


def test_clipped_similarities_are_not_passed_off_as_distances():
    picks = handful.maximize(handful.FacilityLocation(blobs(40), ceiling=3.0), 4)
    assert picks.cost is None
    assert picks.distances is None


def test_sparse_features_keep_to_the_memory_that_they_ask_for():
    X = sparse.random_array((1000, 20_000), density=0.1, format="csr", rng=0)
    handful.select(X, 2, similarity="cosine", memory="40MB")  # compiling is not counted
    with pytest.raises(ValueError, match="Pass memory") as refusal:
        handful.select(X, 2, similarity="cosine", memory="1MB")
    least = str(refusal.value).split('"')[1]
    tracemalloc.start()
    handful.select(X, 2, similarity="cosine", memory=least)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= int(least[:-2]) * 1e6


def test_mistakes_that_would_pass_for_other_input():
    frame = pd.DataFrame(blobs(30), columns=["a", "b"])
    with pytest.raises(ValueError, match="another order"):
        handful.select(frame, 3, targets=frame[["b", "a"]])
    with pytest.raises(ValueError, match="For a mask"):
        handful.select(frame, 2, given=np.arange(30) % 2)
    with pytest.raises(ValueError, match="latitude first"):
        handful.select(frame.set_axis(["Longitude", "lat"], axis=1), 2, similarity="haversine")
    with pytest.raises(TypeError, match="times in the column 'b'"):
        handful.select(pl.DataFrame({"a": [1.0], "b": [datetime.date(2020, 1, 1)]}), 1)
    days = pd.Series(pd.to_datetime(["2020-01-01", "2020-01-02"] * 15).as_unit("ns"))
    picks = handful.select(frame, groups=days, caps={days[0]: 1, days[1]: 2})
    assert len(picks.by_group()[days[1]]) == 2
    with pytest.raises(ValueError, match="floor"):
        handful.certify(
            handful.FacilityLocation(frame), [0, 2], handful.Partition(days, 9, floors=1)
        )


@settings(max_examples=150)
@given(seed=seeds)
def test_any_mix_of_options_is_refused_by_name_or_true_of_its_picks(every_engine, seed):
    rng = np.random.default_rng(seed)
    n, d, similarity = 48, rng.choice([2, 18]), FIXED[seed % len(FIXED)]
    X = blobs(n, d, seed).round(rng.choice([0, 6]))
    problem, costs, groups = draw_options(rng, n, d), rng.uniform(0.5, 2, n), rng.geometric(0.4, n)
    choices = [
        {"groups": groups, "caps": ["proportional", "equal", 2, None][rng.integers(4)]},
        {"costs": costs, "budget": 7.0},
        [{"scores": rng.lognormal(size=n)}, {"query": X[0] + 30}][rng.integers(2)],
        {"coverage": 0.8},
        {"stop_at_zero": True},
        {"refine": True, "seed": seed},
        {"optimizer": "stochastic"},
        {"approximate": True},
    ]
    options = {
        key: value for choice in choices if rng.random() < 0.3 for key, value in choice.items()
    }
    k = None if "budget" in options and rng.random() < 0.6 else 9
    try:
        picks = handful.select(X, k, similarity=similarity, **problem, **options)
    except ValueError as error:
        one, others = str(error).split(" does not go with ")
        assert one in options and any(name in others for name in options)
        return
    book = Textbook(X, similarity, **problem)
    assert len(set(picks)) == len(picks) <= (k or n) and book.eligible[picks].all()
    assert np.allclose(picks.similarities, book.cover(picks) + book.constant)
    assert costs[picks].sum() <= options.get("budget", np.inf)
    if not options.keys() & {"scores", "query"}:
        book.replay(picks, greedy=not options.keys() & {"groups", "budget", "refine", "optimizer"})
    if not options.keys() & {"groups", "budget", "coverage", "stop_at_zero"}:
        assert len(picks) == k
    if "groups" in options:
        assert picks.groups == groups[picks].tolist()
        assert options["caps"] != 2 or np.bincount(groups[picks], minlength=1).max() <= 2


def test_rows_that_no_pick_reaches_have_no_label():
    reach = np.array([[1.0, 1, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0]])
    by_function = {"similarity": lambda A, V: A @ V.T, "targets": reach.T}
    for X, options in [
        (reach, {"similarity": "precomputed"}),
        (sparse.csr_array(reach), {"similarity": "precomputed"}),
        (np.eye(2), by_function),
        (np.eye(2), by_function | {"similarity": "squared-cosine"}),
    ]:
        picks = handful.select(X, 2, **options)
        assert (picks.labels.tolist(), picks.weights.tolist()) == ([0, 0, 1, -1, -1, -1], [2, 1])


@pytest.mark.parametrize("alpha", [1e-4, 1.0, 1e20])
@pytest.mark.parametrize("distance", [14, 1e4])
def test_a_far_query_still_counts(alpha, distance):
    X, query = np.random.default_rng(0).normal(size=(200, 2)), np.array([distance, 0])
    nearest = np.argsort(((X - query) ** 2).sum(axis=1)).tolist()
    options = {"similarity": handful.Exponential(alpha), "query": query}
    assert list(handful.select(X, 9, score_weight=1, **options)) == nearest[:9]
    others = np.arange(200) != nearest[0]
    assert nearest[1] in list(handful.select(X, 9, score_weight=0.99, candidates=others, **options))


def test_a_group_of_one_row_with_scores():
    X, scores = blobs(50), np.random.default_rng(0).random(50)
    picks = handful.select(X, 5, groups=[0] * 49 + [1], within_groups=True, scores=scores)
    assert picks.by_group()[1].tolist() == [49] and np.isfinite(picks.gains).all()


def test_a_zero_row_is_at_right_angles_to_a_query():
    rows = np.array([[0, 0], [1, 3], [-1, 0.1]])
    picks = handful.select(rows, 3, similarity="cosine", query=[1, 0], score_weight=1)
    assert list(picks) == [1, 0, 2]
