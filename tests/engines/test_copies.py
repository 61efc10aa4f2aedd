"""Merging exact copies changes nothing but the time."""

import numpy as np
import pytest
from cases import blobs
from reference import Textbook

import handful
from handful.engines import copies

N = 400
RNG = np.random.default_rng(0)
GROUPS, NUMBERS = RNG.integers(5, size=N), RNG.integers(1, 4, size=N).astype(float)
OPTIONS = {
    "plain": {"k": 25},
    "past the distinct rows": {"k": 150},
    "caps": {"groups": GROUPS, "caps": {0: 1, 1: 2, 2: 0, 3: 40, 4: 9}},
    "floors": {"k": 90, "groups": GROUPS, "caps": None, "floors": {2: 60}},
    "weights": {"k": 30, "sample_weight": NUMBERS - 1},
    "given": {"k": 30, "given": np.arange(0, 60, 3)},
    "candidates": {"k": 30, "candidates": np.arange(100, N, 2)},
    "scores": {"k": 30, "scores": NUMBERS},
    "budget": {"costs": NUMBERS, "budget": 40, "groups": GROUPS},
    "coverage": {"coverage": 0.9},
    "stop at zero": {"stop_at_zero": True},
    "stochastic": {"k": 30, "optimizer": "stochastic"},
}


def repeated(kind):
    """Lattice points tie at nearly every step."""
    rng = np.random.default_rng(1)
    if kind == "lattice":
        return rng.integers(4, size=(N, 3)).astype(np.int8)
    return np.asfortranarray(blobs(70, 2 if kind == "plane" else 20)[rng.integers(70, size=N)])


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("kind", ["lattice", "plane", "wide"])
def test_same_result(monkeypatch, kind, name):
    X, merged = repeated(kind), []
    plain = handful.select(X, **OPTIONS[name])
    monkeypatch.setattr(copies, "_LEAST_PAIRS", 0)
    monkeypatch.setattr(copies, "_FEW_KINDS", 0 if name in ("weights", "caps") else N)
    sort = copies.find_copies
    monkeypatch.setattr(copies, "find_copies", lambda *rows: merged.append(1) or sort(*rows))
    picks = handful.select(X, **OPTIONS[name])
    assert merged
    assert list(picks) == list(plain)
    assert (picks.labels == plain.labels).all()
    assert np.allclose(picks.gains, plain.gains, rtol=1e-12)
    assert np.array_equal(picks.distances, plain.distances)


def test_targets_that_start_differently_stay_apart(monkeypatch):
    X = repeated("wide")
    f = handful.FacilityLocation(X, baseline=NUMBERS * 5, ceiling=20.0 + GROUPS % 2)
    X = np.repeat(X[:20], 20, axis=0)
    g = handful.FacilityLocation(X, baseline=NUMBERS * 5, ceiling=20.0 + GROUPS % 2)
    expected = [handful.maximize(each, 15) for each in (f, g)]
    monkeypatch.setattr(copies, "_LEAST_PAIRS", 0)
    for each, plain in zip((f, g), expected, strict=True):
        picks = handful.maximize(each, 15)
        assert list(picks) == list(plain)
        assert np.array_equal(picks.similarities, plain.similarities)


def test_many_copies_follow_the_textbook():
    X = blobs(40, 30)[np.random.default_rng(0).integers(40, size=2100)]
    Textbook(X, "cosine").replay(handful.select(X, 12, similarity="cosine"))
