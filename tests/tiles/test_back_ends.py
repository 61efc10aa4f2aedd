"""One suite for every back end: its bounds really are bounds, and they are not idle ones."""

import math

import numpy as np
import pytest
from adversarial import CHANGES, adversarial
from cases import cauchy, label
from reference import similarities
from scipy import sparse

import handful
from handful import Exponential
from handful.engines.coverage import start_coverage
from handful.problem.reading import read_problem
from handful.runtime import progress
from handful.runtime.resources import Resources
from handful.tiles import choice, cuda, int8
from handful.tiles.protocol import Neighbours, Sweep
from handful.tiles.rounding import rounds_well

SERVED = {
    "products": ["euclidean", "sqeuclidean", "cosine", "squared-cosine", "gaussian"],
    "differences": [
        "manhattan",
        Exponential(None, 0.5),
        Exponential(None, 3),
        Exponential(None, math.inf),
    ],
    "int8": ["euclidean", "sqeuclidean", "cosine", "squared-cosine", "gaussian"],
    "cuda": ["euclidean", "cosine", "squared-cosine", "gaussian"],
    "exact": ["sparse", cauchy],
}
CASES = [(back_end, similarity) for back_end, served in SERVED.items() for similarity in served]
cases = pytest.mark.parametrize(("back_end", "similarity"), CASES, ids=label)


def test_every_back_end_is_tested():
    assert set(SERVED) == set(choice.BACK_ENDS)


@pytest.fixture
def opened(request):
    """Tiles in float32, however hard the rows are, with the space's exact losses."""
    with Resources(None, 2) as resources:

        def open_tiles(back_end, similarity, X, targets=None, spare=1 << 30, plain=False):
            if back_end == "cuda":  # with no room to spare, the rows stream
                request.getfixturevalue("gpu")
                memory = 1 << 30 if spare else 300_000
                resources.device = progress.open_device("cuda", memory)
            if similarity == "sparse":
                X, targets = (x if x is None else sparse.csr_array(x) for x in (X, targets))
                similarity = "euclidean"
            space = read_problem(X, similarity, targets=targets).sides.space
            space = space if back_end == "exact" else space.in_precision(np.float32)
            space = space.separations() if plain else space
            everyone = np.arange(space.shape[1])
            exact = np.array([space.losses(a, everyone) for a in range(space.shape[0])])
            return choice.BACK_ENDS[back_end](space, resources, spare), exact

        yield open_tiles


def thresholds_at(tiles, losses):
    """The thresholds that an engine gives targets with these losses."""
    ones, scale = np.ones(len(losses)), tiles.space.scale
    return start_coverage(losses, ones, -np.inf * ones, scale, tiles.dtype, tiles.exact).threshold


def check_bounds(tiles, exact, rng):
    n, m = exact.shape
    weight, rows = rng.lognormal(size=m), np.arange(n)
    tiles = tiles.weighted(weight)
    # Each level is a hair above some pair's loss, so a bound that is a hair too high drops that pair.
    levels = np.sort(exact, axis=0)[[n // 2, n // 8, 1]]
    levels += np.abs(levels) * 1e-11
    thresholds, records = np.stack([thresholds_at(tiles, level) for level in levels]), [0.0]
    gains = np.maximum(levels[:, None] - exact, 0) @ weight
    bounds = tiles.sweep(rows, Sweep(thresholds, farthest=records))
    assert (bounds >= gains).all()
    assert (
        tiles.bound_gains(rows[::3], thresholds[0], uncovered=True)
        >= -exact[::3] @ weight - 1e-13 * np.abs(exact[::3]) @ weight
    ).all()
    if tiles.space.scale.is_distance:
        assert max(records) == pytest.approx(exact.max(), rel=1e-12)
    for some in (rows, rng.permutation(n)[: n // 2]):
        for level, threshold in zip(levels, thresholds, strict=True):
            for row, (targets, losses) in zip(
                some, tiles.live_pairs(some, threshold).each(), strict=True
            ):
                assert len(set(targets)) == len(targets)
                assert set(np.flatnonzero(exact[row] < level)) <= set(targets.tolist())
                assert (losses <= exact[row, targets] + 5e-7 * np.abs(losses) + 1e-30).all()
    return bounds, gains


@pytest.mark.parametrize("change", CHANGES)
@cases
def test_bounds_on_adversarial_rows(opened, back_end, similarity, change):
    for n, d in [(70, 5), (90, 100), (24, 4096)]:
        X = adversarial(change, n, d)
        check_bounds(*opened(back_end, similarity, X), np.random.default_rng(0))


@cases
@pytest.mark.parametrize("spare", [0, 1 << 30])
@pytest.mark.parametrize("own", [True, False])
def test_bounds_are_close_in_any_layout(opened, back_end, similarity, spare, own):
    X, targets = adversarial("plain", 603, 37), None if own else adversarial("plain", 131, 37, 1)
    tiles, exact = opened(back_end, similarity, X.astype(np.float32), targets, spare)
    bounds, gains = check_bounds(tiles, exact, np.random.default_rng(0))
    close = 1.02 if back_end == "cuda" else 1.001
    assert bounds[0].sum() <= (close if tiles.is_tight else 1.3) * gains[0].sum()
    assert (
        check_bounds(tiles.tight, exact, np.random.default_rng(0))[0][0].sum()
        <= close * gains[0].sum()
    )
    truth = similarities(
        X.astype(np.float32), "euclidean" if similarity == "sparse" else similarity, targets
    )
    assert np.allclose((tiles.space.scale.constant or 0) - exact, truth)


@cases
def test_sums(opened, back_end, similarity):
    tiles, exact = opened(back_end, similarity, adversarial("plain", 300, 20), spare=0)
    rows, columns, top = np.arange(3, 300, 2), np.arange(0, 300, 3), exact.max()
    caps = np.random.default_rng(0).random(len(columns)) * np.ptp(exact)
    capped = np.minimum(top - exact[rows][:, columns], caps)
    for axis in (0, 1):
        assert np.allclose(tiles.sums(rows, columns, top, caps, axis), capped.sum(axis), rtol=1e-3)


@pytest.mark.parametrize("change", CHANGES)
@cases
def test_nearest(opened, back_end, similarity, change):
    X = adversarial(change, 200, 200)
    tiles, exact = opened(back_end, similarity, X[:120], X[120:], plain=True)
    rounded = {"int8": int8, "cuda": cuda}.get(back_end)
    if rounded and not rounds_well(tiles.space, rounded.rounding_error):  # they would not be chosen
        tiles, _ = opened("products", similarity, X[:120], X[120:], plain=True)
    found, names = Neighbours.none_yet(80, 4), np.arange(1000, 1120, dtype=np.int32)
    for candidates in (slice(0, 50), slice(50, 120)):
        tiles.nearest(candidates, np.arange(80), names, found)
    close = {"rtol": 0.02, "atol": 1e-4 if similarity in ("squared-cosine", cauchy) else 1e-30}
    assert np.allclose(np.sort(found.losses), np.sort(exact.T)[:, :4], **close)
    assert np.allclose(found.losses, np.take_along_axis(exact.T, found.rows - 1000, 1), **close)


def test_noise_on_a_sphere_is_told_from_rows_with_structure():
    from handful.tiles.rounding import is_featureless

    def verdict(X, similarity):
        return is_featureless(handful.FacilityLocation(X, similarity=similarity).space)

    rng = np.random.default_rng(0)
    noise = rng.normal(size=(1000, 384))
    topics = noise + rng.normal(size=(30, 384))[rng.integers(30, size=1000)]
    assert verdict(noise, "cosine")
    assert not verdict(noise, "euclidean")
    assert not verdict(topics, "cosine")
