"""The promises: exact, repeatable, exactly k."""

import math
import warnings

import numpy as np
import pytest
from cases import OF_VECTORS, SIMILARITIES, blobs, label, rows_for
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import Textbook, optimum, under_caps

import handful

seeds = st.integers(0, 10**6)


@pytest.mark.parametrize("similarity", SIMILARITIES, ids=label)
@settings(max_examples=15)
@given(
    seed=seeds,
    n=st.integers(1, 70),
    d=st.sampled_from([1, 2, 19]),
    ties=st.booleans(),
    share=st.floats(0, 1),
)
def test_picks_are_the_textbook_greedys(every_engine, similarity, seed, n, d, ties, share):
    X, k = rows_for(similarity, n, seed, d, ties), round(share * n)
    book = Textbook(X, similarity)
    picks = handful.select(X, k, similarity=similarity)
    assert len(picks) == k
    book.replay(picks)

    groups = np.random.default_rng(seed).integers(4, size=n)
    caps = {0: 0, 1: 2, 2: 5, 3: 100}
    picks = handful.select(X, similarity=similarity, groups=groups, caps=caps)
    assert len(picks) == sum(min(caps[g], np.sum(groups == g)) for g in caps)
    book.replay(picks, under_caps(groups, caps))


@pytest.mark.parametrize("similarity", SIMILARITIES, ids=label)
@settings(max_examples=8)
@given(seed=seeds, k=st.integers(1, 4))
def test_the_guarantees_hold_against_brute_force(similarity, seed, k):
    X, groups = rows_for(similarity, 8, seed), [0, 0, 0, 1, 1, 1, 2, 2]
    book = Textbook(X, similarity)
    by_size = handful.select(X, k, similarity=similarity).value
    assert by_size >= (1 - 1 / math.e) * optimum(book.value, 8, k)
    by_caps = handful.select(X, similarity=similarity, groups=groups, caps=1).value
    assert by_caps >= optimum(book.value, 8, 3, under_caps(groups, 1)) / 2


def _with_duplicates(X):
    return X[np.random.default_rng(0).permutation(np.r_[:70, :30])]


AWKWARD = {
    "one row": lambda X: X[:1],
    "identical": lambda X: np.tile(X[0], (30, 1)),
    "all zero": lambda X: X * 0,
    "duplicates": _with_duplicates,
    "zero rows": lambda X: X * (np.arange(len(X)) % 4 > 0)[:, None],
    "shifted": lambda X: X + 1e8,
    "tiny": lambda X: X * 1e-8,
    "tinier": lambda X: X * 1e-40,
    "large": lambda X: X * 1e4,
    "larger": lambda X: X * 1e40,
    "outlier": lambda X: np.vstack([X, X[:1] + 1e6]),
    "fill value": lambda X: np.vstack([X, X[:1] + 1e30]),
    "far clusters": lambda X: X + 1e6 * (np.arange(len(X)) % 2)[:, None],
}


@pytest.mark.parametrize("d", [2, 20])
@pytest.mark.parametrize("change", AWKWARD)
def test_awkward_data_is_ordinary(every_engine, change, d):
    X = AWKWARD[change](blobs(100, d))
    for similarity in OF_VECTORS:
        picks = handful.select(X, len(X), similarity=similarity)
        Textbook(X, similarity).replay(picks)
        assert (
            picks.weights.sum()
            == len(X) - ("squared-cosine" in label(similarity)) * (~X.any(axis=1)).sum()
        )


@pytest.mark.parametrize("similarity", ["precomputed", "precomputed-distance"])
def test_degenerate_matrices(every_engine, similarity):
    assert handful.select(np.ones((9, 9)), 4, similarity=similarity).indices.tolist() == [
        0,
        1,
        2,
        3,
    ]
    rng = np.random.default_rng(0)
    S = rng.random((50, 50)) * (rng.random((50, 50)) < 0.01) * (1 - np.eye(50))
    for matrix in (S, S.astype(np.float32)):
        picks = handful.select(matrix, 0.8, similarity=similarity)
        assert len(set(picks)) == 40
        Textbook(matrix, similarity).replay(picks)


def test_ties_go_to_the_lowest_row(every_engine):
    square = [[0, 0], [0, 1], [1, 1], [1, 0]]
    assert handful.select(square, 4).indices.tolist() == [0, 1, 2, 3]
    parallel = np.outer([3, 7, 0.1, 49, 11], [1.0, 3.0])
    assert handful.select(parallel, 5, similarity="cosine").indices.tolist() == [0, 1, 2, 3, 4]
    far_apart = np.random.default_rng(0).permutation(300)[:, None] * [1.0, 2.0]
    picks = handful.select(far_apart, 20, similarity=handful.Exponential(1e-3))
    assert picks.indices.tolist() == list(range(20))
    assert (picks.labels == np.abs(far_apart[:, :1] - far_apart[:20, 0]).argmin(axis=1)).all()


def test_a_smaller_k_is_a_prefix_and_scale_and_shift_do_not_matter():
    X = blobs(400)
    order = handful.select(X, 60).indices
    assert handful.select(X, 25).indices.tolist() == order[:25].tolist()
    for moved in (X * 1e-8, X * 1e4, X + 1e3):
        assert handful.select(moved, 60).indices.tolist() == order.tolist()


def test_nothing_of_the_callers_changes():
    from threadpoolctl import threadpool_info

    X = blobs(600, 20)
    before = (X.copy(), np.random.get_state()[1].copy(), threadpool_info())  # noqa: NPY002
    handful.select(X, 5, threads=1)
    assert (before[0] == X).all()
    assert (np.random.get_state()[1] == before[1]).all()  # noqa: NPY002
    assert threadpool_info() == before[2]


def test_the_result_says_why_it_stopped_and_warns_of_idle_picks():
    X = np.repeat(blobs(5), 2, axis=0)
    with warnings.catch_warnings(action="error"):
        assert "size limit" in handful.select(X, 5).stop_reason
        assert "allows no more" in handful.select(X, 5, groups=[0] * 10, caps=3).stop_reason
    with pytest.warns(handful.ZeroGainWarning, match="2 of the 7 picks gained nothing") as caught:
        handful.select(X, 7)
    assert caught[0].filename == __file__


def test_maximize_is_what_select_fronts():
    X, groups = blobs(80), np.arange(80) % 3
    f = handful.FacilityLocation(X, similarity="cosine")
    assert list(handful.maximize(f, 0.1)) == list(handful.select(X, 8, similarity="cosine"))
    picks = handful.maximize(f, [5, handful.Partition(groups, caps=2)])
    assert list(picks) == list(handful.select(X, 5, similarity="cosine", groups=groups, caps=2))
    assert f(picks) == pytest.approx(picks.value)
    assert f([]) == 0
    assert f([3, 17, 3]) == pytest.approx(Textbook(X, "cosine").value([3, 17]))
