"""One grid for every objective: values by formula, gains by differences, picks by the naive greedy."""

import itertools
import math

import numpy as np
import pytest
from cases import blobs
from hypothesis import given
from hypothesis import strategies as st
from reference import Textbook, distances, optimum, under_caps
from scipy import sparse

import handful
from handful import Knapsack, Matroid, Partition, maximize
from handful.objectives import saturated_coverage

N = 36
RNG = np.random.default_rng(0)
X, WIDE, SCORES = blobs(N), blobs(N, 18), RNG.normal(size=N)
WITH_ZEROS = blobs(N, 5) * (np.arange(N) % 20 > 0)[:, None]
LOPSIDED = RNG.random((N, N)) * (RNG.random((N, N)) < 0.6)
AMOUNTS, WEIGHTS = RNG.random((N, 25)) * (RNG.random((N, 25)) < 0.2), RNG.random(25)
GROUPS, SOURCES, COSTS = np.arange(N) % 3, RNG.integers(4, size=N), RNG.uniform(0.2, 3, N)


def matrix(rows, similarity):
    book = Textbook(rows, similarity)
    return book.S + book.constant


def cut(S, price):
    return lambda A: S[A].sum() - price * S[np.ix_(A, A)].sum()


def volume(S, scale):
    return lambda A: np.linalg.slogdet(np.eye(len(A)) + S[np.ix_(A, A)] / scale)[1]


def saturated(S, share):
    return lambda A: np.minimum(S[A].sum(axis=0), share * S.sum(axis=0)).sum()


def features(concave):
    return lambda A: WEIGHTS @ concave(AMOUNTS[A].sum(axis=0))


def covered(P):
    return lambda A: WEIGHTS @ (1 - (1 - P[A]).prod(axis=0))


class Rooted:
    total = 0.0

    def gains(self, rows):
        return np.sqrt(self.total + COSTS[rows]) - np.sqrt(self.total)

    def add(self, row):
        self.total += COSTS[row]


EUCLIDEAN, COSINE, APART = Textbook(X), Textbook(WIDE, "cosine"), distances(X, X, "euclidean")
SETS = [set(np.flatnonzero(row).tolist()) for row in AMOUNTS]
GRID = {
    "facility location": (
        lambda: handful.FacilityLocation(WIDE, similarity="cosine"),
        COSINE.value,
    ),
    "graph cut": (lambda: handful.GraphCut(X), cut(matrix(X, "euclidean"), 0.5)),
    "graph cut, cosine": (
        lambda: handful.GraphCut(WITH_ZEROS, similarity="cosine"),
        cut(matrix(WITH_ZEROS, "cosine"), 0.5),
    ),
    "graph cut, shifted": (
        lambda: handful.GraphCut(X + 1e8, similarity="sqeuclidean"),
        cut(matrix(X + 1e8, "sqeuclidean"), 0.5),
    ),
    "graph cut, falling": (
        lambda: handful.GraphCut(LOPSIDED, similarity="precomputed", redundancy=3),
        cut(LOPSIDED, 3),
    ),
    "graph cut, sparse": (
        lambda: handful.GraphCut(sparse.csr_array(LOPSIDED), similarity="precomputed"),
        cut(LOPSIDED, 0.5),
    ),
    "log determinant": (lambda: handful.LogDeterminant(X), volume(matrix(X, "gaussian"), 1)),
    "log determinant, weighted": (
        lambda: handful.LogDeterminant(
            WIDE, similarity="weighted-squared-cosine", regularization=0.1
        ),
        volume(matrix(WIDE, "weighted-squared-cosine"), 0.1),
    ),
    "saturated": (
        lambda: handful.SaturatedCoverage(X, saturation=0.1),
        saturated(matrix(X, "euclidean"), 0.1),
    ),
    "saturated, squared cosine": (
        lambda: handful.SaturatedCoverage(WITH_ZEROS, similarity="squared-cosine", saturation=0.1),
        saturated(matrix(WITH_ZEROS, "squared-cosine"), 0.1),
    ),
    "saturated, lopsided": (
        lambda: handful.SaturatedCoverage(LOPSIDED, similarity="precomputed", saturation=0.2),
        saturated(LOPSIDED, 0.2),
    ),
    "sqrt": (lambda: handful.FeatureBased(AMOUNTS, weights=WEIGHTS), features(np.sqrt)),
    "sqrt, dense": (
        lambda: handful.FeatureBased(np.maximum(AMOUNTS, 0.01), weights=WEIGHTS),
        lambda A: WEIGHTS @ np.sqrt(np.maximum(AMOUNTS, 0.01)[A].sum(axis=0)),
    ),
    "log1p": (
        lambda: handful.FeatureBased(sparse.coo_array(AMOUNTS), concave="log1p", weights=WEIGHTS),
        features(np.log1p),
    ),
    "cap": (
        lambda: handful.FeatureBased(AMOUNTS, concave=0.7, weights=WEIGHTS),
        features(lambda t: np.minimum(t, 0.7)),
    ),
    "sets": (
        lambda: handful.SetCover(SETS, weights=dict(enumerate(WEIGHTS))),
        covered(AMOUNTS > 0),
    ),
    "chances": (
        lambda: handful.SetCover(sparse.csr_array(AMOUNTS), weights=WEIGHTS),
        covered(AMOUNTS),
    ),
    "dispersion": (
        lambda: handful.Dispersion(X),
        lambda A: min((APART[pair] for pair in itertools.combinations(A, 2)), default=0),
    ),
    "modular": (lambda: handful.Modular(SCORES), lambda A: SCORES[A].sum()),
    "function": (
        lambda: handful.SetFunction(lambda A: 5 + features(np.sqrt)(A), N),
        lambda A: 5 + features(np.sqrt)(A),
    ),
    "incremental": (lambda: handful.Incremental(Rooted, N), lambda A: math.sqrt(COSTS[A].sum())),
    "sum": (
        lambda: (
            sum(
                [
                    handful.FacilityLocation(X),
                    0.02 * handful.GraphCut(X),
                    handful.Modular(SCORES) * 3,
                ]
            )
            + np.float64(2) * handful.FacilityLocation(WIDE, similarity="cosine")
        ),
        lambda A: (
            EUCLIDEAN.value(A)
            + 0.02 * cut(matrix(X, "euclidean"), 0.5)(A)
            + 3 * SCORES[A].sum()
            + 2 * COSINE.value(A)
        ),
    ),
}


def is_forest(rows):
    """Each row is an edge between two of nine towns: the graphic matroid."""
    ends = np.zeros((len(rows), 9))
    for i, row in enumerate(rows):
        ends[i, row % 9], ends[i, (row + 1 + row // 9) % 9] = 1, -1
    return np.linalg.matrix_rank(ends) == len(rows)


def affordable(chosen, row):
    return COSTS[[*chosen, row]].sum() <= 9


LIMITS = {
    "size": (12, lambda chosen, row: len(chosen) < 12),
    "everything": (1.0, lambda chosen, row: True),
    "partition": (Partition(GROUPS, 3), under_caps(GROUPS, 3)),
    "matroid": (Matroid(is_forest), lambda chosen, row: is_forest([*chosen, row])),
    "knapsack": (Knapsack(COSTS, 9), affordable),
    "all at once": (
        [Partition(GROUPS, 3), Partition(SOURCES, 2), Knapsack(COSTS, 9)],
        lambda *both: (
            under_caps(GROUPS, 3)(*both) and under_caps(SOURCES, 2)(*both) and affordable(*both)
        ),
    ),
}


def naive(value, allows, cost):
    chosen = []
    while rows := [row for row in range(N) if row not in chosen and allows(chosen, row)]:
        chosen.append(
            max(rows, key=lambda row: round((value([*chosen, row]) - value(chosen)) / cost[row], 9))
        )
    return chosen


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("name", GRID)
def test_the_grid(name, limit):
    (make, value), (constraint, allows) = GRID[name], LIMITS[limit]
    picks, budgeted = maximize(make(), constraint), limit in ("knapsack", "all at once")
    rows = list(picks)
    for step, row in enumerate(rows):
        gains = {
            a: value([*rows[:step], a]) - value(rows[:step])
            for a in range(N)
            if a not in rows[:step] and allows(rows[:step], a)
        }
        assert picks.gains[step] == pytest.approx(gains[row], abs=1e-9)
        assert budgeted or gains[row] >= max(gains.values()) - 1e-9 * (1 + abs(gains[row]))
    assert not any(allows(rows, row) for row in set(range(N)) - set(rows))
    assert picks.value == pytest.approx(value(rows))
    if budgeted and name not in ("facility location", "sum", "dispersion"):
        assert picks.value == pytest.approx(
            max(value(naive(value, allows, cost)) for cost in (COSTS, np.ones(N)))
        )


@pytest.mark.parametrize("name", GRID)
def test_any_set_by_call_and_the_stochastic_optimizer(name):
    f, value = GRID[name][0](), GRID[name][1]
    for rows in ([], [7], [30, 2, 11, 19]):
        assert f(rows) == pytest.approx(value(rows))
    rough = maximize(f, 8, optimizer="stochastic", epsilon=0.3, seed=1)
    assert list(rough) == list(maximize(f, 8, optimizer="stochastic", epsilon=0.3, seed=1))
    assert rough.value == pytest.approx(value(list(rough)))
    assert not rough.exact
    assert len(set(maximize(f, N, optimizer="stochastic"))) == N
    assert (
        maximize(f, 4, optimizer="stochastic", epsilon=1e-9).value
        == pytest.approx(maximize(f, 4).value)
        or name == "dispersion"
    )


@pytest.mark.parametrize("name", GRID)
def test_the_search_for_counterexamples(name):
    found = handful.check_submodular(GRID[name][0](), trials=25)
    assert (found is not None) == (name == "dispersion")


def test_a_counterexample_is_real():
    def value(rows):
        return len(rows) + ({1, 3, 4} <= set(rows))

    found = handful.check_submodular(handful.SetFunction(value, 6))
    assert value([*found.larger, found.row]) - value(found.larger) == found.later_gain == 2
    assert value([*found.smaller, found.row]) - value(found.smaller) == found.gain == 1


def test_farthest_first():
    picks = maximize(handful.Dispersion(X), 9)
    assert picks.indices[0] == 0
    assert all(
        APART[picks.indices[:i]].min(axis=0).argmax() == picks.indices[i] for i in range(1, 9)
    )
    assert np.allclose(picks.distances, APART[picks].min(axis=0))


@given(
    seed=st.integers(0, 10**6),
    similarity=st.sampled_from(["euclidean", "cosine", handful.Exponential(0.5)]),
)
def test_the_knapsacks_guarantee(every_engine, seed, similarity):
    rng = np.random.default_rng(seed)
    rows, costs, weight = blobs(8, 2, seed), rng.lognormal(0, 1.5, 8), rng.lognormal(0, 2, 8)
    best = optimum(
        Textbook(rows, similarity, sample_weight=weight).value,
        8,
        8,
        lambda chosen, row: costs[[*chosen, row]].sum() <= 3,
    )
    picks = handful.select(rows, costs=costs, budget=3, similarity=similarity, sample_weight=weight)
    assert costs[picks].sum() <= 3
    assert picks.value >= (1 - 1 / math.e) / 2 * best


@pytest.mark.parametrize("d", [2, 20])
def test_a_knapsack_does_not_open_with_the_cheapest_row(every_engine, d):
    rows, costs = blobs(400, d), np.random.default_rng(0).uniform(1, 4, 400)
    rows[7], costs[7] = rows.max(axis=0) * 2, 0.3  # gains from nothing would make it the best buy
    picks, by_gain = handful.select(rows, costs=costs, budget=30), handful.select(rows, 30)
    assert picks.indices[0] != 7
    assert picks.value > Textbook(rows).value(by_gain.indices[np.cumsum(costs[by_gain]) <= 30])


def test_a_matroid_on_the_fast_engines(every_engine):
    picks = maximize(handful.FacilityLocation(X), Matroid(is_forest))
    EUCLIDEAN.replay(picks, LIMITS["matroid"][1])
    assert len(picks) == 8


@pytest.mark.parametrize("optimizer", ["lazy", "stochastic"])
def test_stop_at_zero(every_engine, optimizer):
    picks = handful.select(np.repeat(X[:5], 4, axis=0), 12, stop_at_zero=True, optimizer=optimizer)
    assert np.count_nonzero(picks.gains) == 5
    assert picks.gains[-1] > 0
    assert picks.stop_reason == "no row gains anything"
    assert set(maximize(handful.Modular(SCORES), N, stop_at_zero=True)) == set(
        np.flatnonzero(SCORES > 0)
    )


@pytest.mark.parametrize(
    ("message", "call"),
    [
        (
            "gain for row 3 is NaN",
            lambda: maximize(handful.SetFunction(lambda A: math.nan if 3 in A else len(A), 5), 2),
        ),
        (
            "'precomputed' is not positive semi-definite",
            lambda: maximize(handful.LogDeterminant([[0, 5], [5, 0]], similarity="precomputed"), 2),
        ),
        (
            "not symmetric",
            lambda: maximize(handful.LogDeterminant(LOPSIDED, similarity="precomputed"), 2),
        ),
        ("cannot be negative", lambda: handful.FeatureBased(X)),
        ("chances from 0 to 1", lambda: handful.SetCover([[0, 2]])),
        ("square", lambda: handful.GraphCut(AMOUNTS, similarity="precomputed")),
        ("SetFunction", lambda: maximize(len, 2)),
        ("costs has 3 numbers", lambda: handful.select(X, costs=[1, 2, 3], budget=2)),
        (
            "floors cannot be guaranteed",
            lambda: handful.select(X, 5, groups=GROUPS, floors=1, costs=COSTS, budget=2),
        ),
        ("cannot be added", lambda: handful.Modular([1]) + handful.Modular([1, 2])),
    ],
)
def test_refusals(message, call):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("least_columns", [0, 4, 1000])
def test_saturation_reaches_the_best_value_at_each_step(monkeypatch, least_columns):
    monkeypatch.setattr(saturated_coverage, "_LEAST_COLUMNS", least_columns)
    rows = blobs(150, 6)
    value = saturated(matrix(rows, "gaussian"), 0.15)
    picks = list(
        maximize(handful.SaturatedCoverage(rows, similarity="gaussian", saturation=0.15), 40)
    )
    for step in range(40):
        best = max(value([*picks[:step], a]) for a in range(150) if a not in picks[:step])
        assert value(picks[: step + 1]) == pytest.approx(best, rel=1e-10)


@pytest.mark.parametrize("least_columns", [0, 4, 1000])
@pytest.mark.parametrize("saturation", [1e-9, 0.03, 0.15])
@pytest.mark.parametrize("similarity", ["gaussian", "euclidean", "squared-cosine"])
def test_saturation_however_often_the_sums_are_renewed(
    monkeypatch, similarity, saturation, least_columns
):
    monkeypatch.setattr(saturated_coverage, "_LEAST_COLUMNS", least_columns)
    S = matrix(rows := blobs(300, 6), similarity)
    f = handful.SaturatedCoverage(rows, similarity=similarity, saturation=saturation)
    room, is_left = saturation * S.sum(axis=0), np.ones(300, bool)
    for pick in maximize(f, 80):
        gains = np.minimum(S, room).sum(axis=1)
        assert gains[pick] == pytest.approx(gains[is_left].max(), rel=1e-9, abs=1e-12 * saturation)
        room, is_left[pick] = room - np.minimum(S[pick], room), False


def test_a_factor_that_will_not_fit_is_refused_before_any_pick(monkeypatch):
    monkeypatch.setattr("handful.objectives.log_determinant._Volume.add", None)
    f = handful.LogDeterminant(np.random.default_rng(0).random((20_000, 2)))
    with pytest.raises(ValueError, match=r'Pass memory="1[6-9]\dMB"'):
        maximize(f, 992, memory="30MB")


def test_saturated_coverage_saturates_by_default():
    f, S = handful.SaturatedCoverage(X), matrix(X, "euclidean")
    for k in (3, 9):
        picks = maximize(f, k)
        assert list(picks) == list(maximize(handful.SaturatedCoverage(X, saturation=k / N), k))
        assert picks.value == pytest.approx(f(picks)) == saturated(S, k / N)(list(picks))
        assert picks.value < S[picks].sum()
    assert handful.check_submodular(f, trials=30) is None
    with pytest.raises(ValueError, match="Give SaturatedCoverage a saturation"):
        maximize(f, Matroid(lambda rows: len(rows) < 4))


def test_dispersion_refuses_to_stop_at_zero():
    for f in (handful.Dispersion(X), handful.Dispersion(X) + handful.Modular(SCORES)):
        with pytest.raises(ValueError, match="stop_at_zero does not go with Dispersion"):
            maximize(f, 5, stop_at_zero=True)


@pytest.mark.parametrize("similarity", ["cosine", "gaussian", "squared-cosine"])
@pytest.mark.parametrize("far", [0, 1e5])
def test_picks_made_in_a_pool_are_the_best_of_all_rows(similarity, far):
    rows = blobs(900, 24)
    rows = (
        np.vstack([rows, rows[:100] + 1e-7])
        + far * (np.arange(1000) % 2 * (similarity == "gaussian"))[:, None]
    )
    kernel = handful.Exponential(200.0) if similarity == "gaussian" else similarity
    S = matrix(rows, kernel)
    picks, gains = (
        maximize(handful.GraphCut(rows, similarity=kernel), 300),
        S.sum(axis=1) - S.diagonal() / 2,
    )
    for row, gain in zip(picks, picks.gains, strict=True):
        assert gain == pytest.approx(gains[row], rel=1e-10) == pytest.approx(gains.max(), rel=1e-9)
        gains -= S[row]
        gains[row] = -np.inf
    picks, left = maximize(handful.LogDeterminant(rows, similarity=kernel), 300), S.copy()
    for row, gain in zip(picks, picks.gains, strict=True):
        gains = np.log1p(left.diagonal())
        assert gain == pytest.approx(gains[row], rel=1e-9) == pytest.approx(gains.max(), rel=1e-8)
        left -= np.outer(left[row], left[row]) / (left[row, row] + 1)
        left[row, row] = -0.999
        left[row, :row] = left[:row, row] = left[row, row + 1 :] = left[row + 1 :, row] = 0
