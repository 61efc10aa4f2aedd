import numpy as np
import pandas as pd
import pytest
from cases import blobs
from imblearn.pipeline import make_pipeline
from reference import distances
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.estimator_checks import check_estimator

import handful
from handful.sklearn import Exemplars, ExemplarSampler

X = blobs(200, 5)


def test_scikit_learns_own_checks():
    check_estimator(Exemplars(), on_skip=None)
    check_estimator(Exemplars(3), on_skip=None)


@pytest.mark.parametrize("similarity", ["euclidean", "cosine", "gaussian", "precomputed-distance"])
def test_the_estimator_agrees_with_the_function(similarity):
    rows = distances(X, X, "manhattan") if similarity == "precomputed-distance" else X
    model = Exemplars(9, similarity=similarity).fit(rows)
    picks = handful.select(rows, 9, similarity=similarity)
    assert model.indices_.tolist() == list(picks)
    assert (model.cluster_centers_ == rows[picks]).all()
    assert (model.labels_ == picks.labels).all()
    assert (model.predict(rows[:50]) == picks.labels[:50]).all()
    nearest = 1 - picks.similarities if picks.distances is None else picks.distances
    assert np.allclose(model.transform(rows[:50]).min(axis=1), nearest[:50])


def test_refining_and_approximating():
    refined = Exemplars(9, refine=True).fit(X)
    assert refined.indices_.tolist() == list(handful.select(X, 9, refine=True))
    assert refined.selection_.cost < Exemplars(9).fit(X).selection_.cost
    assert "9 approximate picks" in repr(Exemplars(9, approximate=True).fit(X).selection_)


def test_resampling():
    frame = pd.DataFrame(X, columns=list("abcde"))
    y = pd.Series(X[:, 0] > np.quantile(X[:, 0], 0.8))
    kept, labels = Exemplars(20).fit_resample(frame, y)
    assert labels.value_counts().tolist() == [16, 4]
    assert kept.index.equals(labels.index)
    pipeline = make_pipeline(ExemplarSampler(40, caps="equal"), LogisticRegression()).fit(frame, y)
    assert y[pipeline[0].sample_indices_].sum() == 20
    assert pipeline.score(frame, y) > 0.8


def test_a_sparse_graph_predicts_alike_in_any_batch():
    train = np.array([[0], [0.1], [0.2], [10], [10.1], [10.2]])
    search = NearestNeighbors(n_neighbors=2).fit(train)
    model = Exemplars(2, similarity="precomputed-distance")
    model.fit(search.kneighbors_graph(mode="distance"))
    new = search.kneighbors_graph([[10.12], [0.12]], mode="distance")
    assert model.indices_[model.predict(new)].tolist() == [4, 1]
    assert np.allclose(np.sort(model.transform(new)), [[0.02, 0.4], [0.02, 0.4]])
    assert (model.transform(new[:1]) == model.transform(new)[:1]).all()


@pytest.mark.parametrize("dtype", [float, int])
def test_whole_number_targets_of_a_regression_are_not_classes(dtype):
    rows, y = load_diabetes(return_X_y=True)
    for k in (20, 300):
        sampler = ExemplarSampler(k)
        sampler.fit_resample(rows, y.astype(dtype))
        assert sampler.indices_.tolist() == list(handful.select(rows, k))


def test_what_counts_as_classes():
    def is_stratified(y, **options):
        sampler = ExemplarSampler(60, **options)
        sampler.fit_resample(X, y)
        return sampler.selection_.groups is not None

    codes = np.arange(200) % 50
    assert all(
        map(
            is_stratified,
            [codes, codes % 3 * 10.0, codes.astype(str), pd.Series(codes * 7, dtype="category")],
        )
    )
    assert not any(map(is_stratified, [codes * 7.0, codes + 0.5, np.arange(200)]))
    with pytest.raises(ValueError, match="stratify=True"):
        is_stratified(codes * 7)
    assert is_stratified(codes * 7, stratify=True) and not is_stratified(codes, stratify=False)


@pytest.mark.parametrize("options", [{"caps": "equal"}, {"stratify": True}])
def test_fit_follows_caps_and_stratify(options):
    y = np.arange(200) // 150
    model = Exemplars(8, **options).fit(X, y)
    assert np.bincount(y[model.indices_]).tolist() == ([4, 4] if "caps" in options else [6, 2])
    with pytest.raises(ValueError, match="Pass them as y"):
        Exemplars(8, **options).fit(X)


@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_missing_class_is_named(gap):
    y = pd.Series(["a", "b", "a", gap] * 50, dtype=object)
    with pytest.raises(ValueError, match="y has no label in row 3"):
        Exemplars(8).fit_resample(X, y)
