"""Radii, least distances and missing routes, against the matrix and against every set."""

import itertools

import numpy as np
import pytest
from cases import blobs, rows_for
from reference import Textbook, similarities, under_caps
from scipy import sparse

import handful
from handful import FacilityLocation, certify, select

DISTANCES = ["euclidean", "sqeuclidean", "manhattan", "chebyshev", "haversine", "cosine"]
DISTANCES += ["precomputed-distance"]


def distances(X, similarity, targets=None):
    S = similarities(X, similarity, targets)
    return 2 - 2 * S if similarity == "cosine" else -S


def between(D, share):
    """A radius that holds about this share of the pairs, and is not close to any distance."""
    values = np.unique(D.round(7))
    at = max(np.searchsorted(values, np.quantile(D, share)), 1)
    return (values[at - 1] + values[at]) / 2


def check_cover(
    picks, D, radius, weight=None, given=(), allows=lambda chosen, row: True, **options
):
    book = Textbook(
        (radius >= D) * 1.0, "precomputed", sample_weight=weight, given=given, **options
    )
    book.replay(picks, allows)
    nearest = D[[*given, *picks]].min(axis=0)
    assert np.allclose(picks.distances, nearest, atol=1e-7)
    assert (picks.labels[nearest > radius] == -1).all()
    own = np.flatnonzero(picks.labels >= 0)
    assert np.allclose(D[picks[picks.labels[own]], own], nearest[own], atol=1e-7)
    assert picks.covered == pytest.approx(np.average(nearest <= radius, weights=weight))
    assert picks.radius == radius


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("similarity", DISTANCES)
def test_the_greedy_cover(every_engine, similarity, ties):
    X, rng = rows_for(similarity, 150, 0, 3, ties), np.random.default_rng(0)
    D, weight, groups = distances(X, similarity), rng.integers(0, 5, 150), np.arange(150) % 4
    options = {"similarity": similarity, "radius": (radius := between(D, 0.06))}
    check_cover(select(X, 9, **options), D, radius)
    check_cover(picks := select(X, **options), D, radius)
    assert picks.gains.min() > 0 and picks.covered == pytest.approx(
        (radius >= D).any(axis=0).mean()
    )
    check_cover(
        picks := select(X, coverage=0.8, sample_weight=weight, given=[5, 6], **options),
        D,
        radius,
        weight,
        [5, 6],
    )
    assert picks.covered >= 0.8 > picks.covered - picks.gains[-1] / weight.sum()
    picks = select(X, groups=groups, caps=2, candidates=range(40, 150), **options)
    check_cover(picks, D, radius, allows=under_caps(groups, 2), candidates=range(40, 150))
    if similarity != "precomputed-distance":
        targets = rows_for(similarity, 90, 1, 3)
        check_cover(
            select(X, targets=targets, **options), distances(X, similarity, targets), radius
        )
        tiny = between(D, 0.008)
        check_cover(select(X, similarity=similarity, radius=tiny), D, tiny)


def test_the_radius_is_inclusive(every_engine):
    X = np.array([[0, 0], [3, 4], [6, 8]]) + 1000.0
    for rows in (X, X.astype(np.float32), sparse.csr_array(X)):
        assert list(select(rows, radius=5)) == [1]
        assert len(select(rows, radius=np.nextafter(5, 0))) == 3
    assert len(select(np.repeat(X, 3, axis=0), radius=0)) == 3


def test_near_copies_among_many_wide_rows(gpu):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 128)).astype(np.float32)
    X = np.vstack([X, X[:1000] + rng.uniform(0.2, 0.4, (1000, 1)).astype(np.float32) * X[1000:]])
    near = FacilityLocation(X, similarity="cosine").evaluate(range(2000)).similarities[2000:]
    picks = select(X, radius=0.04, similarity="cosine")
    assert len(picks) == 3000 - np.count_nonzero(2 - 2 * near <= 0.04)
    rows = X[np.r_[:100, 2000:2100]]
    on_gpu = select(rows, radius=0.04, similarity="cosine", device="cuda")
    check_cover(on_gpu, distances(rows, "cosine"), 0.04)


def test_given_rows_that_cover_enough_leave_nothing_to_pick():
    X = blobs(50)
    assert not len(select(X, radius=99, given=[0])) and not len(
        select(X, radius=99, given=[0], coverage=0.5)
    )


def test_within_groups_and_a_budget():
    X, groups = blobs(200), np.arange(200) % 3
    picks = select(X, radius=1.5, groups=groups, within_groups=True, refine=True)
    assert picks.covered == 1 and (groups[picks[picks.labels]] == groups).all()
    assert np.allclose(np.linalg.norm(X - X[picks[picks.labels]], axis=1), picks.distances)
    picks = select(X, radius=1.5, costs=1 + groups, budget=9)
    assert (1 + groups)[picks].sum() <= 9 and 0 < picks.covered < 1


@pytest.mark.parametrize("seed", range(8))
def test_refining_finds_the_optimum_and_no_bound_passes_it(seed):
    rng = np.random.default_rng(seed)
    X, targets, weight = rng.random((16, 2)), rng.random((40, 2)), rng.integers(1, 9, 40)
    groups, given = np.arange(16) % 2, [0] * (seed % 2)
    D, options = (
        distances(X, "euclidean", targets),
        {"targets": targets, "sample_weight": weight, "given": given},
    )
    f, rows = FacilityLocation(X, **options), range(len(given), 16)
    nearest = {
        A: D[[*A, *given]].min(axis=0) for k in range(1, 7) for A in itertools.combinations(rows, k)
    }
    covered = {A: weight @ (own <= 0.35) for A, own in nearest.items()}

    picks = select(X, 3, radius=0.35, refine=True, **options)
    assert picks.value == max(own for A, own in covered.items() if len(A) == 3)
    assert picks.value <= certify(f, picks, 3, radius=0.35).upper_bound <= 1.08 * picks.value
    picks = select(X, radius=0.35, groups=groups, caps={0: 0, 1: 2}, refine=True, **options)
    assert picks.value == max(
        own for A, own in covered.items() if len(A) == 2 and groups[list(A)].all()
    )
    for share in (None, 0.8):
        picks = select(X, radius=0.35, coverage=share, refine=True, **options)
        needed = share * weight.sum() if share else weight @ (D <= 0.35).any(axis=0)
        fewest = min(len(A) for A, own in covered.items() if own >= needed)
        assert len(picks) == fewest and picks.value >= needed
        assert (
            fewest - 1 <= certify(f, picks, radius=0.35, coverage=share).cost_lower_bound <= fewest
        )

        def radius(own, share=share):
            order = np.argsort(own)
            return own[order][weight[order].cumsum() >= (share or 1) * weight.sum()][0]

        least = min(radius(own) for A, own in nearest.items() if len(A) == 3)
        plain = select(X, 3, radius="smallest", coverage=share, **options)
        picks = select(X, 3, radius="smallest", coverage=share, refine=True, **options)
        for result in (plain, picks):
            assert result.radius == pytest.approx(radius(nearest[tuple(sorted(result))]))
            assert result.covered >= (share or 1)
        assert picks.radius <= min(1.002 * least, plain.radius)
        proof = certify(f, plain, 3, radius="smallest", coverage=share)
        assert 0.7 * least <= proof.cost_lower_bound <= least <= proof.cost * (1 + 1e-12)


def test_a_share_ignores_outliers():
    X = np.vstack([np.random.default_rng(0).random((98, 2)), [[50, 0], [0, 70]]])
    assert select(X, 2, radius="smallest").radius > 40
    assert select(X, 2, radius="smallest", coverage=0.98).radius < 0.7


@pytest.mark.parametrize("similarity", DISTANCES)
def test_min_distance(every_engine, similarity):
    X = rows_for(similarity, 120, 0, 3)
    D = distances(X, similarity)
    least, both = between(D, 0.1), np.minimum(D, D.T)

    def allows(chosen, row):
        return D[7, row] >= least and (both[chosen, row] >= least).all()

    for k in (3, None):
        picks = select(X, k, similarity=similarity, min_distance=least, given=[7])
        Textbook(X, similarity, given=[7]).replay(picks, allows)
    assert not any(allows(list(picks), row) for row in set(range(120)) - {7, *picks})


def test_min_distance_under_any_objective():
    X = np.abs(blobs(80, 4))
    D, scores = distances(X, "euclidean"), handful.Modular(X[:, 0])
    kinds = (handful.GraphCut, handful.LogDeterminant, handful.FeatureBased, handful.Dispersion)
    results = [handful.maximize(kind(X) + scores, 80, min_distance=2) for kind in kinds]
    results.append(handful.maximize(scores, [80, handful.MinDistance(X, 2)]))
    for picks in results:
        assert (
            (D[np.ix_(picks, picks)] + 9 * np.eye(len(picks))).min()
            >= 2
            > D[picks].min(axis=0).max()
        )
    assert list(select([[0], [2], [4]], min_distance=2)) == [1, 0, 2]
    with pytest.raises(ValueError, match="MinDistance"):
        handful.maximize(scores, 3, min_distance=2)


@pytest.mark.parametrize("seed", range(10))
def test_reaching_more_weight_comes_first(seed):
    rng = np.random.default_rng(seed)
    D = np.where(rng.random((12, 30)) < 0.22, rng.random((12, 30)) * 60, np.inf).astype(
        "fd"[seed % 2]
    )
    weight = np.ones(30) if seed % 3 else 10.0 ** rng.integers(-3, 3, 30)
    options = {"similarity": "precomputed-distance", "sample_weight": weight}

    def merit(rows):
        nearest = D[list(rows)].min(axis=0)
        return round(weight @ (nearest < np.inf), 9), -weight[nearest < np.inf] @ nearest[
            nearest < np.inf
        ]

    picks = select(D, 7, **options)
    for i in range(7):
        assert merit(picks[: i + 1]) == max(merit([*picks[:i], row]) for row in range(12))
    assert np.array_equal(picks.distances, D[picks].min(axis=0))
    assert np.array_equal(picks.labels < 0, picks.distances == np.inf)
    assert (picks.covered * weight.sum(), -picks.cost) == pytest.approx(merit(picks))
    best = max(map(merit, itertools.combinations(range(12), 4)))
    refined = select(D, 4, refine=True, **options)
    assert merit(refined)[0] == best[0] and merit(refined) >= merit(picks[:4])
    assert certify(FacilityLocation(D, **options), refined, 4).cost_lower_bound <= -best[1] * (
        1 + 1e-9
    )
    check_cover(select(D, radius=30, **options), D, 30, weight)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": 1, "similarity": "gaussian"}, "radius needs a distance"),
        ({"radius": -1}, "not negative"),
        ({"radius": "least", "k": 2}, "Give a distance"),
        ({"radius": "smallest"}, "needs the number of picks"),
        ({"radius": 1, "approximate": True}, "does not go with radius"),
        ({"min_distance": 1, "refine": True}, "does not go with refine"),
        ({"min_distance": 1, "similarity": "squared-cosine"}, "min_distance needs a distance"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        select(blobs(20), **options)


def test_no_radius_reaches_an_island():
    D = [[1, np.inf, np.inf], [np.inf, 2, 3]]
    with pytest.raises(ValueError, match="at any radius"):
        select(D, 1, similarity="precomputed-distance", radius="smallest")
    assert (
        select(D, 1, similarity="precomputed-distance", radius="smallest", coverage=0.6).radius == 3
    )
