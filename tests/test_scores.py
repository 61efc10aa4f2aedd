"""Scores steer the picks, and never bring a copy back."""

import numpy as np
import pytest
from cases import blobs
from reference import Textbook
from scipy import sparse
from scipy.stats import rankdata

import handful
from handful import select

RNG = np.random.default_rng(0)
SOURCE = np.r_[np.arange(400), np.arange(40).repeat(5)]  # of each row; the best forty have copies
ORIGINALS = RNG.normal(size=(400, 64)) + RNG.normal(size=(20, 64))[np.arange(400) % 20]
SCORES = -SOURCE + RNG.random(600) / 2
WEIGHTS = [0.05, 0.5, 0.9, 0.999]


@pytest.mark.parametrize("similarity", ["euclidean", "cosine", "gaussian"])
@pytest.mark.parametrize("weight", WEIGHTS)
def test_no_copies_the_best_of_them_and_prefixes(force, similarity, weight):
    X, options = ORIGINALS[SOURCE], {"similarity": similarity, "score_weight": weight}
    order = select(X, 600, scores=SCORES, **options).indices
    assert len(set(SOURCE[order[:400]])) == 400
    assert all(SCORES[row] == SCORES[SOURCE[row] == SOURCE].max() for row in order[:400])
    assert (np.diff(SCORES[order[400:]]) < 0).all()
    force("live pairs")
    for k in (1, 7, 60):
        assert list(select(X, k, scores=np.exp(SCORES / 9), **options)) == list(order[:k])


@pytest.mark.parametrize("similarity", ["euclidean", "cosine"])
@pytest.mark.parametrize("weight", WEIGHTS[1:])
@pytest.mark.parametrize("refine", [False, True])
def test_near_copies_stay_out(similarity, weight, refine):
    X = ORIGINALS[SOURCE] + 0.15 * np.random.default_rng(1).normal(size=(600, 64))
    options = {"similarity": similarity, "scores": SCORES, "score_weight": weight}
    picks = select(X, 60, refine=refine, **options)
    assert len(set(SOURCE[picks])) == 60
    assert SOURCE[picks].mean() < {0.5: 70, 0.9: 36, 0.999: 31}[weight]
    Textbook(X, similarity).replay(picks, greedy=False)
    assert picks.value >= select(X, 60, **options).value


def test_each_pick_has_the_best_gain_times_preference(every_engine):
    X, scores = blobs(200), np.random.default_rng(2).integers(5, size=200)
    book, picks = Textbook(X), list(select(X, 25, scores=scores, score_weight=0.2))
    preference = np.exp(1.5 * rankdata(scores) / 200)
    for i in range(1, 25):
        merit = np.maximum(book.S - book.cover(picks[:i]), 0).sum(axis=1) * preference
        assert merit[picks[i]] == pytest.approx(merit.max())


@pytest.mark.parametrize("weight", WEIGHTS)
def test_a_query(weight):
    topics = np.random.default_rng(0).normal(size=(10, 384))
    topic, question = np.r_[0, 0, 0, 1:10], topics[0] + 0.5 * topics[1] + 0.4 * topics[2]
    options = {"similarity": "cosine", "query": question, "score_weight": weight}
    picks = topic[select(topics[topic], 4, **options)]
    assert picks[0] == 0 and len(set(picks)) == 4
    assert weight < 0.5 or list(picks[:3]) == [0, 1, 2]
    assert topic[select(topics[topic], 1, given=[1], **options)[0]] == 1


def test_a_budget_does_not_buy_short_rows_of_low_quality():
    rng = np.random.default_rng(3)
    quality = rng.integers(1, 6, 400)
    tokens = rng.lognormal(3 + 0.3 * quality, 0.8)
    picks = select(ORIGINALS, scores=quality, costs=tokens, budget=4000)
    assert quality[picks].mean() > 4.7 and 3900 < tokens[picks].sum() <= 4000


def test_short_lists():
    X, groups = ORIGINALS[:5], list("aaaab")
    assert len(select(X, 8, query=X[0])) == len(select(X, 8, at_most=True)) == 5
    assert len(select(X[:0], 8, query=X[0])) == len(select([], 8, at_most=True)) == 0
    picks = select(X, 8, groups=groups, floors={"b": 2, "c": 1}, given=[0], at_most=True)
    assert sorted(picks) == [1, 2, 3, 4]
    for options in ({}, {"query": X[0], "at_most": False}):
        with pytest.raises(ValueError, match="pass at_most=True"):
            select(X, 8, **options)


def test_caps_and_floors_as_shares():
    groups = np.minimum(np.arange(400) // 5, 3)
    picks = select(ORIGINALS, 10, groups=groups, caps=0.35, floors={0: 0.25})
    counts = np.bincount(groups[picks], minlength=4)
    assert counts.sum() == 10 and counts.max() == 3 == counts[0]
    with pytest.raises(ValueError, match="share of k"):
        handful.Partition(groups, 0.5)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("weight", [0.1, 0.25, 0.5])
def test_refining_takes_the_best_of_copies(form, weight):
    rng = np.random.default_rng(0)
    X, scores = np.repeat(rng.normal(size=(300, 8)), 3, axis=0), rng.random(900)
    plain, refined = (
        select(form(X), 40, scores=scores, score_weight=weight, refine=flag)
        for flag in (False, True)
    )
    assert refined.cost < plain.cost
    assert (scores[refined] == scores.reshape(300, 3).max(axis=1)[refined.indices // 3]).all()


@pytest.mark.parametrize("options", [{}, {"radius": 11.0}, {"given": [0]}])
@pytest.mark.parametrize("row", [5, 77, 300])
def test_refining_keeps_the_most_relevant_row_first(row, options):
    assert select(ORIGINALS, 8, query=ORIGINALS[row], refine=True, **options)[0] == row
