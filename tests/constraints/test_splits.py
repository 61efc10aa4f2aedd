"""k, or a budget, split between groups."""

from collections import Counter

import numpy as np
import pytest
from cases import blobs
from hypothesis import given
from hypothesis import strategies as st
from reference import Textbook

import handful

seeds = st.integers(0, 10**6)


@pytest.mark.parametrize("caps", ["proportional", "equal"])
def test_with_more_groups_than_picks_gain_decides(caps):
    X = np.random.default_rng(0).random((2000, 2))
    X, groups = X[np.argsort(X[:, 0])], np.arange(2000) // 10
    picks = handful.select(X, 20, groups=groups, caps=caps)
    assert list(picks) == list(handful.select(X, 20, groups=groups, caps=1))


@given(seed=seeds)
def test_each_pick_is_the_best_that_can_still_end_in_rounded_shares(every_engine, seed):
    rng = np.random.default_rng(seed)
    X, groups, k = blobs(50, 2, seed), rng.geometric(0.25, 50) - 1, int(rng.integers(1, 30))
    shares = k * np.bincount(groups) / 50

    def allows(chosen, row):
        counts = np.bincount(groups[[*chosen, row]], minlength=len(shares))
        return (counts <= np.ceil(shares)).all() and np.maximum(counts, shares // 1).sum() <= k

    Textbook(X).replay(picks := handful.select(X, k, groups=groups), allows)
    refined = handful.select(X, k, groups=groups, refine=True)
    assert len(picks) == len(refined) == k
    assert all(allows(refined.indices[:i], row) for i, row in enumerate(refined))


def test_a_split_sets_no_floor_for_a_run_that_stops_early():
    X, groups = blobs(200), np.arange(200) % 2
    for refine in (False, True):
        picks = handful.select(X, 100, groups=groups, coverage=0.5, refine=refine)
        assert len(picks) == len(handful.select(X, coverage=0.5))


@pytest.mark.parametrize(
    ("sizes", "prices", "budget", "caps", "spent"),
    [
        ([100, 100], [1, 20], 80, "proportional", [40, 40]),
        ([150, 50], [1, 2], 80, "proportional", [60, 20]),
        ([150, 50], [1, 2], 80, "equal", [40, 40]),
        ([100, 100], [1, 20], 70, "equal", [50, 20]),  # 15 is no use to the second
        ([100, 100, 4], [1, 1, 1], 60, "equal", [28, 28, 4]),
        ([90, 30, 80], [1, 1, 500], 80, "proportional", [60, 20, 0]),
    ],
)
def test_a_budget_is_split_and_handed_on(every_engine, sizes, prices, budget, caps, spent):
    groups, costs = np.repeat(range(len(sizes)), sizes), np.repeat(prices, sizes)
    X = blobs(len(groups))
    picks = handful.select(X, costs=costs, budget=budget, groups=groups, caps=caps)
    assert np.bincount(picks.groups, costs[picks], len(sizes)).tolist() == spent
    Textbook(X).replay(picks, greedy=False)


def test_when_no_groups_share_buys_a_row_gain_decides_who_gets_one():
    X, groups = blobs(300), np.arange(300) // 10
    picks = handful.select(X, costs=np.ones(300), budget=12, groups=groups)
    assert max(Counter(picks.groups).values()) == 1
    assert len(picks) == 12
    assert picks.cost <= handful.select(X, 12, groups=groups, caps=1).cost


@given(seed=seeds)
def test_a_split_budget_is_kept_and_used(every_engine, seed):
    rng = np.random.default_rng(seed)
    groups, costs = rng.integers(4, size=120), rng.uniform(0.5, 3, 120) * (rng.random(120) < 0.95)
    budget = rng.uniform(0, 60)
    picks = handful.select(blobs(120, 3, seed), costs=costs, budget=budget, groups=groups)
    assert 0 <= budget - costs[picks].sum() < np.delete(costs, picks.indices).min()
    spent = np.bincount(groups[picks], costs[picks], 4)
    assert (spent > budget * np.bincount(groups) / 120 - 3).all()
