"""Gower's distance on tables that strain the tree's boxes and float32's digits."""

import numpy as np
import pandas as pd
import pytest
from reference import Textbook

import handful
from handful import Gower, select
from handful.engines import choice
from handful.engines.tree.layout import arrange
from handful.runtime.resources import Resources
from handful.sklearn import Exemplars

N = 400


def by_definition(A, V, weights=None, ranges_from=None):
    layers = []
    for name in A:
        a, v = A[name].to_numpy()[:, None], V[name].to_numpy()
        if A[name].dtype.kind == "f":
            known = pd.concat([A, V])[name] if ranges_from is None else ranges_from[name]
            apart = np.minimum(np.abs(a - v) / (known.max() - known.min() or 1), 1)
        else:
            apart = a != v
        gap_a, gap_v = pd.isna(a), pd.isna(v)
        layers.append(np.where(gap_a | gap_v, gap_a != gap_v, apart).astype(float))
    return np.average(layers, axis=0, weights=weights)


def hard_table(kind, n=N, seed=0):
    """Three columns, so that one compiled tree serves them all."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, n))

    def words(count):
        return rng.integers(count, size=n).astype(str).astype(object)

    def gappy(values, share):
        return np.where(rng.random(n) < share, np.nan, values)

    columns = {
        "usual": lambda: (gappy(x, 0.1), y, words(4)),
        "mostly missing": lambda: (gappy(x, 0.8), gappy(y, 0.8), gappy(x * y, 0.8)),
        "all categories": lambda: (words(3), words(9), words(30)),
        "a category for each row": lambda: (x, y, np.arange(n).astype(str).astype(object)),
        "tight clusters": lambda: (np.sign(x) + 1e-4 * x, np.sign(y) + 1e-4 * y, words(2)),
        "near-copies": lambda: (np.sign(x) + 1e-9 * x, np.sign(y) + 1e-9 * y, words(2)),
        "an outlier": lambda: (np.append(x[1:], 1e12), np.append(y[1:], -1e9), words(2)),
        "a grid": lambda: (x.round(), gappy(y.round(), 0.2), words(3)),
    }[kind]()
    return pd.DataFrame(dict(zip("abc", columns, strict=True)))


KINDS = [
    "usual",
    "mostly missing",
    "all categories",
    "a category for each row",
    "tight clusters",
    "an outlier",
    "a grid",
]


def replay(picks, distances):
    book = Textbook(distances, "precomputed-distance")
    book.constant = 1
    book.replay(picks)


@pytest.mark.parametrize("weights", [None, [0.1, 3, 0.7], [1e-9, 0, 1e9]])
@pytest.mark.parametrize("kind", KINDS)
def test_every_engine_follows_the_textbook(every_engine, kind, weights):
    X, others, similarity = hard_table(kind), hard_table(kind, 150, 1), Gower(weights)
    replay(select(X, 40, similarity=similarity), by_definition(X, X, weights))
    replay(select(X, 15, similarity=similarity, targets=others), by_definition(X, others, weights))


@pytest.mark.parametrize("kind", [*KINDS, "near-copies"])
def test_the_engines_agree_on_every_pick(force, kind):
    """Dividing by the range leaves near-copies' distances fewer digits than the textbook asks for."""
    X, found = hard_table(kind, 1500), []
    for engine in ("tree", "whole", "live pairs"):
        force(engine)
        found.append(select(X, 200, similarity="gower").indices.tolist())
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize("column", "ac")
def test_one_column(every_engine, column):
    X = hard_table("usual")[[column]]
    replay(select(X, 4, similarity="gower"), by_definition(X, X))


@pytest.mark.parametrize("kind", KINDS)
def test_farthest_points(kind):
    distances = by_definition(X := hard_table(kind), X)
    picks = handful.maximize(handful.Dispersion(X, similarity="gower", start=0), 60)
    for step in range(1, 60):
        nearest = distances[picks.indices[:step]].min(axis=0)
        assert nearest[picks[step]] == pytest.approx(nearest.max(), rel=1e-5)


@pytest.mark.parametrize("beyond", [3, 1e12, 1e60])
def test_new_rows_beyond_the_fitted_ranges(every_engine, beyond):
    X, new = hard_table("usual"), hard_table("usual", 100, 1)
    new.loc[::3, "a"] *= beyond
    new.loc[::4, "c"] = "unseen"
    model = Exemplars(20, similarity="gower").fit(X)
    distances = by_definition(new, X.iloc[model.indices_], ranges_from=X)
    assert np.allclose(model.transform(new), distances)
    assert np.allclose(distances[np.arange(100), model.predict(new)], distances.min(axis=1))


def test_a_radius_of_three_columns_in_ten_is_inclusive():
    X = pd.DataFrame([list("aaaaaaaaaa"), list("bbbaaaaaaa"), list("zzzzzzzzzz")])
    picks = select(X, 1, similarity="gower", radius=0.3)
    assert picks.distances.tolist() == [0, 0.3, 1] and picks.labels.tolist() == [0, 0, -1]


def test_few_columns_go_to_the_tree_and_many_categories_do_not():
    def on_tree(X):
        space = handful.FacilityLocation(X, similarity="gower").space
        return choice.uses_tree(space, 30_000, 30_000)

    assert on_tree(hard_table("usual")) and on_tree(hard_table("mostly missing"))
    assert not on_tree(hard_table("a category for each row", 5000))


def test_rows_with_the_same_categories_and_gaps_stay_together():
    X = hard_table("usual", 3000)
    space = handful.FacilityLocation(X, similarity="gower").space
    points = space.points(np.arange(len(X)))[0]
    order = arrange(points, space.strata(points), Resources(None, 1))
    pattern = (X["c"] + X["a"].isna().astype(str)).to_numpy()[order]
    assert np.count_nonzero(pattern[1:] != pattern[:-1]) == len(set(pattern)) - 1 == 7


@pytest.mark.parametrize("top", [10, 100, 1000])
def test_whole_numbers_at_the_edge_of_a_radius_count_as_under_manhattan(every_engine, top):
    X = np.random.default_rng(0).integers(top + 1, size=(500, 2)) * 1.0
    X[:2], step = [[0, 0], [top, top]], top // 10
    for k, option in [(None, "radius"), (30, "min_distance"), (30, None)]:
        ours, plain = (
            select(X, k, similarity=name, **({option: size} if option else {}))
            for name, size in [("gower", 0.05), ("manhattan", step)]
        )
        assert list(ours) == list(plain) and ours.labels.tolist() == plain.labels.tolist()
        assert option != "radius" or ours.distances.max() <= 0.05
