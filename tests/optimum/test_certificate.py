"""bound ≥ optimum ≥ refined ≥ greedy."""

import tracemalloc

import numpy as np
import pytest
from cases import SIMILARITIES, blobs, label, rows_for
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import Textbook, optimum, under_caps
from scipy.sparse.csgraph import shortest_path
from sklearn.neighbors import kneighbors_graph

import handful
from handful.constraints.quotas import Quotas
from handful.solvers.optimum import search, swaps


@pytest.mark.parametrize("similarity", SIMILARITIES, ids=label)
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), k=st.integers(0, 4), ties=st.booleans(), extras=st.booleans())
def test_the_chain_of_values(similarity, seed, k, ties, extras):
    X, groups = rows_for(similarity, 10, seed, [2, 18][seed % 2], ties), np.arange(10) % 3
    options = {"similarity": similarity}
    if extras:
        options |= {
            "given": [9],
            "sample_weight": np.arange(len(Textbook(X, similarity).weight)) % 3,
        }
    f = handful.FacilityLocation(X, **options)
    book = Textbook(X, **options | {"similarity": f.similarity})
    caps = {0: 2, 1: 1, 2: 1}
    for limit, keywords, size, allows in [
        (k, {"k": k}, k, lambda chosen, row: True),
        (
            handful.Partition(groups, caps),
            {"groups": groups, "caps": caps},
            4,
            under_caps(groups, caps),
        ),
    ]:
        greedy, refined = (
            handful.select(X, refine=refine, **keywords, **options) for refine in (False, True)
        )
        best, noise = optimum(book.value, 9 if extras else 10, size, allows), 1e-12 * greedy.value
        book.replay(refined, lambda chosen, row, rows=set(refined): row in rows)
        assert len(refined) == size
        assert all(allows(refined.indices[:i], row) for i, row in enumerate(refined))
        assert best + noise >= refined.value >= greedy.value - noise
        for picks in (greedy, list(refined)[:2]):
            proof = handful.certify(f, picks, limit)
            assert proof.upper_bound >= best - noise
            assert proof.value == pytest.approx(book.value(picks))
            assert proof.ratio <= 1
            if book.is_distance and (size or extras):
                assert proof.cost_lower_bound <= book.constant * book.weight.sum() - best + noise


@pytest.mark.parametrize(("n", "d", "k"), [(400, 2, 25), (2100, 2, 6), (2100, 20, 40)])
def test_refining_helps_is_repeatable_and_is_proved(n, d, k):
    X, groups = blobs(n, d), np.arange(n) % 4
    options = {"groups": groups, "caps": None, "floors": {0: k // 2}}
    greedy, refined = (handful.select(X, k, refine=refine, **options) for refine in (False, True))
    assert refined.cost < greedy.cost
    assert np.sum(groups[refined] == 0) >= k // 2
    assert list(handful.select(X, k, refine=True, threads=1, **options)) == list(refined)
    proof = handful.certify(
        handful.FacilityLocation(X),
        greedy,
        handful.Partition(groups, None, floors={0: k // 2}, k=k),
    )
    assert 0.98 * refined.cost < proof.cost_lower_bound <= refined.cost
    assert proof.gap == pytest.approx(1 - proof.cost_lower_bound / greedy.cost)


def test_refining_with_other_options():
    X, groups, scores = blobs(300), np.arange(300) % 3, np.random.default_rng(0).random(300)
    graph = kneighbors_graph(X, 25, mode="distance")
    for rows, options in [
        (X, {"k": 20, "scores": scores}),
        (X, {"k": 20, "groups": groups, "within_groups": True}),
        (X, {"k": 20, "targets": blobs(200, 2, 1), "given": X[:3] + 1, "candidates": range(250)}),
        (X, {"coverage": 0.8}),
        (graph, {"k": 20, "similarity": "precomputed-distance"}),
    ]:
        greedy = handful.select(rows, **options)
        refined = handful.select(rows, refine=True, **options)
        assert len(refined) == len(greedy)
        assert refined.value > greedy.value


def test_no_time_gives_the_greedy_and_a_true_bound():
    X = blobs(300)
    picks = handful.select(X, 20, refine=True, time_limit=0)
    assert list(picks) == list(handful.select(X, 20))
    bound = handful.certify(handful.FacilityLocation(X), picks, 20, time_limit=0).cost_lower_bound
    assert 0 <= bound < handful.select(X, 20, refine=True).cost


@pytest.mark.parametrize("d", [2, 20])
def test_the_memory_limit_holds(d):
    X = blobs(6000, d)
    with pytest.raises(ValueError, match="this input needs"):
        handful.select(X, 30, refine=True, memory="5MB")
    greedy = handful.select(X, 30)
    handful.select(X[:2500], 30, refine=True, memory="16MB")
    tracemalloc.start()
    refined = handful.select(X, 30, refine=True, memory="16MB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6
    assert refined.cost < greedy.cost


def test_infeasible_picks_are_refused():
    f = handful.FacilityLocation(blobs(9))
    with pytest.raises(ValueError, match="does not allow row 2"):
        handful.certify(f, [0, 1, 2], 2)
    with pytest.raises(ValueError, match="does not allow row 3"):
        handful.certify(f, [0, 3], handful.Partition(np.arange(9) % 3, 1))


@pytest.mark.parametrize(("name", "least"), [("pmed3", 4250), ("pmed15", 1729)])
def test_published_optima(data, name, least):
    (n, _, k), *edges = np.loadtxt(data / f"orlib/{name}.txt", int)
    lengths = np.zeros((n, n))
    for i, j, length in edges:
        lengths[i - 1, j - 1] = lengths[j - 1, i - 1] = length
    D, options = shortest_path(lengths), {"similarity": "precomputed-distance"}
    picks = handful.select(D, k, refine=True, **options)
    assert picks.cost == least
    assert (
        0.995 * least
        < handful.certify(handful.FacilityLocation(D, **options), picks, k).cost_lower_bound
        <= least
    )


def test_rows_of_a_full_group_are_judged_against_that_group():
    quotas = Quotas(np.array([0, 0, 0, 1, 1, 2]), np.zeros(3, int), np.array([1, 5, 5]), 3)
    margins = quotas.margins(np.arange(6), np.array([100.0, 90, 80, 7, 5, 4]))
    assert margins.tolist() == [0, -10, -20, 2, 0, -1]


@pytest.mark.parametrize("similarity", ["precomputed-distance", "precomputed"])
def test_float32_matrices_with_a_large_offset(similarity):
    for seed in range(25):
        D = (1e6 + 20 * np.random.default_rng(seed).random((12, 12))).astype(np.float32)
        proof = handful.certify(handful.FacilityLocation(D, similarity=similarity), [0, 1, 2], 3)
        assert proof.upper_bound >= optimum(Textbook(D, similarity).value, 12, 3) - 1e-7


def test_a_certificate_says_what_it_is_about():
    X, groups = blobs(60), np.arange(60) % 3
    for options, limit, words in [
        ({}, 6, "No 6 rows cost less than"),
        ({}, handful.Partition(groups, 2), "No 6 rows under these caps cost less than"),
        ({}, handful.Partition(groups, k=6), "No 6 rows under these caps and floors cost"),
        (
            {"candidates": range(30), "given": [40]},
            6,
            "No 6 of the candidates, beside the given rows,",
        ),
        ({"similarity": "gaussian"}, 6, "No 6 rows are worth more than"),
    ]:
        assert words in str(
            handful.certify(handful.FacilityLocation(X, **options), range(6), limit)
        )


def test_refining_follows_its_seed():
    X = np.random.default_rng(0).random((2500, 2))
    one, again, *others = (set(handful.select(X, 60, refine=True, seed=s)) for s in (1, 1, 2, 3))
    assert one == again
    assert any(one != other for other in others)


def test_copies_are_not_swapped_for_each_other(monkeypatch):
    X, calls, swap_on = blobs(1200), [], swaps._swap_on
    X[:400] = X[0]
    monkeypatch.setattr(swaps, "_swap_on", lambda *state: calls.append(0) or swap_on(*state))
    monkeypatch.setattr(search, "_ROUNDS", 1)
    assert handful.select(X, 50, refine=True).cost < handful.select(X, 50).cost
    assert len(calls) < 60  # each does a fixed amount of work
