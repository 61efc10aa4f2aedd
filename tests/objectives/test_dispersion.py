"""Farthest-first traversal, in buckets and in a pool, against a plain loop over the matrix."""

import numpy as np
import pytest
from cases import blobs, rows_for
from reference import DISTANCES, similarities, under_caps

import handful
from handful import Dispersion, maximize


def apart(X, similarity, V=None):
    return (similarity not in DISTANCES) - similarities(X, similarity, V)


def traverse(D, k, nearest=None, allowed=None, first=None, allows=lambda picks, row: True):
    nearest = np.full(len(D), np.inf) if nearest is None else nearest
    allowed, picks, spacing = np.ones(len(D), bool) if allowed is None else allowed.copy(), [], []
    while len(picks) < k and allowed.any():
        most = nearest[allowed].max()
        row = int(np.argmax(allowed & (nearest >= most * (1 - 1e-11))))
        row = row if picks or first is None else first
        allowed[row] = False
        if allows(picks, row):
            picks.append(row)
            spacing.append(nearest[row])
            nearest = np.minimum(nearest, D[row])
    return picks, spacing, nearest


SHAPES = [
    ("euclidean", 1),
    ("euclidean", 3),
    ("euclidean", 20),
    ("manhattan", 2),
    ("chebyshev", 5),
    ("haversine", 2),
    ("cosine", 12),
]


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(("similarity", "d"), SHAPES)
def test_every_option(similarity, d, ties):
    X = rows_for(similarity, 1300, 1, d, ties and similarity not in ("haversine", "cosine"))
    D, rng = apart(X, similarity), np.random.default_rng(0)
    given, chosen, groups = np.array([900, 4]), rng.random(1300) < 0.6, rng.integers(4, size=1300)
    free, caps = ~np.isin(range(1300), given), {0: 2, 1: 0, 2: 30, 3: 300}
    outside = apart(X[:3] / 2, similarity, X).min(axis=0)
    for options, limit, expected in [
        ({}, 400, traverse(D, 400)),
        ({"start": 77}, 20, traverse(D, 20, first=77)),
        ({"given": given}, 50, traverse(D, 50, D[given].min(axis=0), free)),
        ({"given": X[:3] / 2, "candidates": chosen}, 50, traverse(D, 50, outside, chosen)),
        ({}, handful.Partition(groups, caps), traverse(D, 332, allows=under_caps(groups, caps))),
    ]:
        f = Dispersion(X, similarity=similarity, **options)
        picks = maximize(f, limit)
        assert list(picks) == expected[0]
        for result in (picks, f.evaluate(picks)):
            assert np.allclose(result.spacing, expected[1], atol=1e-9)
            assert np.allclose(result.distances, expected[2], atol=1e-9)
            assert result.value == pytest.approx(min(expected[1]), abs=1e-9)
            assert result.gains.sum() == pytest.approx(result.value, abs=1e-9)
            own = np.flatnonzero(result.labels >= 0)
            assert np.allclose(D[picks[result.labels[own]], own], expected[2][own], atol=1e-9)


@pytest.mark.parametrize(("similarity", "d"), [*SHAPES, ("gaussian", 4)])
def test_kennard_stone_starts_with_the_farthest_pair(similarity, d):
    X, chosen = rows_for(similarity, 300, 2, d), np.arange(40, 300)
    D = apart(X, similarity)[np.ix_(chosen, chosen)]
    f = Dispersion(X, similarity=similarity, candidates=chosen, start="farthest-pair")
    picks = maximize(f, 6)
    assert sorted(picks[:2] - 40) == sorted(np.unravel_index(D.argmax(), D.shape))
    assert picks.spacing[1] == pytest.approx(D.max())


def test_a_budget_split_between_groups_lets_rows_come_back():
    X, costs = blobs(200), np.random.default_rng(0).integers(1, 9, 200)
    limit = handful.api.limits.constraints_for(
        Dispersion(X), None, np.arange(200) % 7, "equal", None, costs, 30
    )
    wide = np.hstack([X, np.zeros((200, 10))])
    assert list(maximize(Dispersion(X), limit)) == list(maximize(Dispersion(wide), limit))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "far"}, "Give a row number"),
        ({"start": 50}, "rows go from 0 to 49"),
        ({"start": 3, "given": [3]}, "is given or is not a candidate"),
        ({"start": "farthest-pair", "given": [3]}, "not a pair"),
    ],
)
def test_a_start_that_cannot_be(options, message):
    with pytest.raises(ValueError, match=message):
        Dispersion(blobs(50), **options)
