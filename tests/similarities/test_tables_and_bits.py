"""Gower's, Tanimoto's and Hamming's distances, against the definitions, SciPy, RDKit and `gower`."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reference import Textbook
from scipy import sparse
from scipy.spatial.distance import cdist

import handful
from handful import Gower, select, similarity_matrix
from handful.sklearn import Exemplars

N = 130


def customers(n=N, seed=0, gaps=True):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n).astype(float),
            "spend": rng.lognormal(size=n),
            "job": rng.choice(["nurse", "farmer", "clerk"], n),
            "branch": pd.Categorical(rng.choice([1, 2, 90], n)),
            "online": rng.random(n) < 0.4,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "constant": 7,
        }
    )
    for name in ("age", "job", "branch", "joined") if gaps else ():
        table[name] = table[name].mask(rng.random(n) < 0.2)
    return table


def gower(A, V, weights=None):
    """By the definition, a column at a time."""
    layers = []
    for name in A:
        both = pd.concat([A[name], V[name]], ignore_index=True)
        if name in ("job", "branch", "online"):
            values = both.astype(str).to_numpy(str)
            apart = values[: len(A), None] != values[len(A) :]
        else:
            values = ((both - both.min()) / (both.max() - both.min() or 1)).to_numpy(float)
            apart = np.abs(values[: len(A), None] - values[len(A) :])
        gap = both.isna().to_numpy()
        a, v = gap[: len(A), None], gap[len(A) :]
        layers.append(np.where(a | v, a != v, apart))
    return np.average(layers, axis=0, weights=weights)


def prints(n=N, seed=0, bits=77):
    rng = np.random.default_rng(seed)
    X = (rng.random((6, bits)) < 0.3)[rng.integers(6, size=n)] ^ (rng.random((n, bits)) < 0.08)
    X[[3, 9]] = False
    return X


KINDS = {
    "gower": (customers, gower, 1),
    "tanimoto": (prints, lambda A, V: cdist(A, V, "jaccard"), 1),
    "hamming": (prints, lambda A, V: (A[:, None] != V).sum(axis=2) * 1.0, 80),
}


def rows_of(X, rows):
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


@pytest.mark.parametrize("name", KINDS)
def test_every_option_follows_the_textbook(every_engine, name):
    make, apart, constant = KINDS[name]
    X, others, rng = make(), make(40, 1), np.random.default_rng(0)
    D, weight, groups = apart(X, X), rng.integers(1, 5, N), np.arange(N) % 3
    for options, matrix in [
        ({}, D),
        ({"sample_weight": weight, "given": [4, 5], "candidates": np.arange(20, N)}, D),
        ({"targets": others}, apart(X, others)),
    ]:
        picks = select(X, 12, similarity=name, **options)
        options.pop("targets", None)
        book = Textbook(matrix, "precomputed-distance", **options)
        book.constant = constant
        book.replay(picks)
    radius = np.quantile(D, 0.1) + 1e-9
    for options in [
        {"radius": radius, "refine": True},
        {"radius": "smallest", "k": 5},
        {"min_distance": radius},
        {"k": 9, "groups": groups, "within_groups": True},
        {"k": 9, "scores": weight},
    ]:
        assert sorted(select(X, similarity=name, **options)) == sorted(
            select(D, similarity="precomputed-distance", **options)
        )
    refined = select(X, 6, similarity=name, refine=True)
    proof = handful.certify(handful.FacilityLocation(X, similarity=name), refined, 6)
    assert 0.98 * refined.cost <= proof.cost_lower_bound <= refined.cost
    assert select(X, 3, similarity=name, query=rows_of(X, 17), score_weight=1)[0] == 17
    assert select(X, 2, similarity=name, given=rows_of(X, slice(0, 9))).distances[:9].max() == 0


@pytest.mark.parametrize("name", KINDS)
def test_every_objective_and_the_estimator(name):
    make, apart, constant = KINDS[name]
    D = apart(X := make(), X)
    for kind in (handful.GraphCut, handful.LogDeterminant, handful.SaturatedCoverage):
        picks = handful.maximize(kind(X, similarity=name), 8)
        assert picks.value == pytest.approx(
            handful.maximize(kind(constant - D, similarity="precomputed"), 8).value
        )
    spread = handful.maximize(handful.Dispersion(X, similarity=name), 8)
    assert list(spread) == list(
        handful.maximize(handful.Dispersion(D, similarity="precomputed-distance"), 8)
    )
    model = Exemplars(5, similarity=name).fit(X)
    assert np.allclose(model.transform(rows_of(X, slice(20, 30))), D[model.indices_, 20:30].T)
    assert np.array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("name", KINDS)
def test_the_approximate_search(name):
    X = KINDS[name][0](11_000)
    exact, rough = (select(X, 40, similarity=name, approximate=flag) for flag in (False, True))
    assert rough.cost <= 1.02 * exact.cost


def test_tables_of_any_library_agree():
    table = customers()
    expected = 1 - gower(table, table)
    as_text = table.assign(branch=table["branch"].astype(str).mask(table["branch"].isna()))
    dates = as_text.assign(joined=table["joined"].dt.date)
    forms = [
        table,
        pa.table(table),
        pl.from_pandas(as_text),
        pl.from_pandas(as_text.astype({"job": "category"})),
        dates,
    ]
    for form in [*forms, table.convert_dtypes(), as_text.astype(object).to_dict("records")]:
        assert np.allclose(similarity_matrix(form, similarity="gower"), expected)
    weighted = similarity_matrix(table, similarity=Gower({"age": 3, "job": 0}))
    assert np.allclose(weighted, 1 - gower(table, table, [3, 1, 0, 1, 1, 1, 1]))


def test_complete_rows_match_the_gower_package():
    package = pytest.importorskip("gower")
    table = customers(gaps=False)[["age", "spend", "job", "online"]]
    theirs = package.gower_matrix(table.to_numpy(object), cat_features=np.array([0, 0, 1, 1], bool))
    assert np.allclose(1 - similarity_matrix(table, similarity="gower"), theirs, atol=1e-6)


def test_an_empty_row_is_far_from_every_other():
    table = customers(gaps=False).astype({"online": "boolean"}).reindex(range(N + 1))
    assert similarity_matrix(table, similarity="gower")[N, :N].max() == 0
    assert N not in select(table, 3, similarity="gower").indices


def test_odd_columns():
    table = pd.DataFrame(
        {
            "ticket": [31044, "QX 1207", None],
            "bin": pd.cut([1, 1, 9], 2),
            "at": [datetime.time(0), datetime.time(6), datetime.time(12)],
        }
    )
    assert np.allclose(similarity_matrix(table, similarity="gower")[0], [1, 0.5, 0])


def test_bits_in_any_form_agree():
    X = prints(bits=128)
    expected = 1 - cdist(X, X, "jaccard")
    assert expected[3, 9] == 1 and expected[3, 0] == 0
    packed, texts = np.packbits(X, axis=1), ["".join(map(str, row * 1)) for row in X]
    forms = [
        X * 1.0,
        X.astype(np.uint8),
        sparse.coo_array(X),
        packed,
        packed.view(np.uint64),
        texts,
        pd.DataFrame(X),
    ]
    for form in forms:
        assert np.allclose(similarity_matrix(form, similarity="jaccard", targets=X), expected)


def test_rdkit_vectors_with_long_runs_of_zeros():
    structures = pytest.importorskip("rdkit.DataStructs")
    from handful.similarities.rdkit import from_rdkit

    gaps = [0, 127, 128, 16511, 16512, 2113663, 2113664]  # the ends of each size of number
    ones = np.cumsum(np.add(gaps, 1)) - 1
    vectors = [structures.ExplicitBitVect(int(ones[-1]) + 1) for _ in range(2)]
    vectors[1].SetBitsFromList(ones.tolist())
    bits = np.unpackbits(from_rdkit(vectors, ones[-1] + 1), axis=1)
    assert not bits[0].any() and np.flatnonzero(bits[1]).tolist() == ones.tolist()


def test_rdkit_vectors_match_rdkit():
    structures = pytest.importorskip("rdkit.DataStructs")
    X = prints(bits=166)[10:]
    vectors = [structures.CreateFromBitString("".join(map(str, row * 1))) for row in X]
    theirs = [structures.BulkTanimotoSimilarity(vector, vectors) for vector in vectors]
    for form in (vectors, pd.Series(vectors)):
        assert np.allclose(similarity_matrix(form, similarity="tanimoto", targets=X), theirs)
    picks = select(
        vectors, 2, similarity="tanimoto", given=vectors[:3], query=vectors[50], score_weight=1
    )
    assert picks[0] == 50 and picks.distances[:3].max() == 0


@pytest.mark.parametrize(
    ("X", "similarity", "message"),
    [
        (np.array([[0, 3], [1, 0]], np.uint8), "tanimoto", "For counts, pass X > 0"),
        ([[0, 0.5], [1, 0]], "hamming", "0.5 in row 0, column 1"),
        (["0101", "011"], "hamming", "3 bits in row 1"),
        (["0101", "01x1"], "hamming", "not only 0s and 1s"),
        (customers(), Gower({"height": 2}), "'height', which X does not have"),
        (pd.DataFrame({"a": [1, np.inf]}), "gower", "inf in row 1"),
        (pd.DataFrame({"a": [[1], [2]]}), "gower", "lists or records"),
        (customers()[["age", "job"]], "euclidean", 'similarity="gower"'),
        (customers()[["age", "spend"]], "cosine", 'similarity="gower"'),
        (customers()[["joined"]], "euclidean", 'similarity="gower"'),
    ],
)
def test_refusals(X, similarity, message):
    with pytest.raises((TypeError, ValueError), match=message):
        select(X, 1, similarity=similarity)


def test_a_cosine_at_the_edge_of_a_radius():
    X = np.array([[1, 1, 0], [3, 0, 3], [0, 7, 7], [0.1, 0, 0.1]])  # at 60° or at 0°
    assert select(X, 1, similarity="cosine", radius=0.5).covered == 1
    assert len(select(X, similarity="cosine", min_distance=0.5)) == 3


@pytest.mark.parametrize(
    ("X", "similarity"),
    [(pd.DataFrame({"a": list("aabbcd")}), "gower"), (np.eye(4)[[0, 0, 1, 1, 2, 3]], "tanimoto")],
)
def test_a_row_that_shares_nothing_with_any_pick_has_no_label(X, similarity):
    spread = handful.maximize(handful.Dispersion(X, similarity=similarity), 2)
    for picks in (select(X, 2, similarity=similarity), spread):
        assert picks.labels.tolist() == [0, 0, 1, 1, -1, -1] and picks.weights.tolist() == [2, 2]
        assert picks.cost == 2


@pytest.mark.parametrize("form", [pd.DataFrame, pa.table])
def test_periods_are_dates(form):
    months = pd.DataFrame({"month": pd.period_range("2020-01", periods=36, freq="M")}).reindex(
        range(37)
    )
    dates = pd.DataFrame({"month": months["month"].dt.to_timestamp()})
    ours, expected = (similarity_matrix(own, similarity="gower") for own in (form(months), dates))
    assert np.array_equal(ours, expected)


DAYS = pd.to_datetime(["2020-01-01", "2021-06-01"])


@pytest.mark.parametrize(
    ("own", "others"),
    [
        (pd.Categorical([10**9, 10**17]), [1e9, 1e17]),
        (["10000000000", "2.5"], np.array([1e10, 2.5], np.float32)),
        (pd.Categorical(DAYS.as_unit("ns")), DAYS.as_unit("s")),
        (pd.Categorical(DAYS), DAYS.date),
        ([b"\xff", b"\xfe"], [b"\xff", b"\xfe"]),
    ],
)
def test_equal_categories_match_in_any_type(own, others):
    X, targets = (pd.DataFrame({"a": cells}) for cells in (own, others))
    assert similarity_matrix(X, similarity="gower", targets=targets).tolist() == [[1, 0], [0, 1]]


def test_records_may_be_given_rows():
    X = customers()
    records = X[:3].astype(object).to_dict("records")
    assert select(X, 2, similarity="gower", given=records).distances[:3].max() == 0


FLAGS = pd.DataFrame({"a": [True, False, True]})


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (FLAGS, {"targets": FLAGS * 1}, "text or codes in the column 'a', where X has booleans"),
        (FLAGS, {"similarity": Gower({"a": -1})}, "the column 'a' is negative"),
        (FLAGS, {"candidates": pl.Series([True, None, False])}, "neither True nor False in row 1"),
        (pl.LazyFrame({"a": [1, 2]}), {}, r"Pass X.collect\(\)"),
    ],
)
def test_a_refusal_names_its_cause(X, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        select(X, 1, **{"similarity": "gower"} | options)


def test_gower_is_not_advised_where_there_is_no_similarity():
    for call in (lambda X: handful.plot(X, [0]), handful.FeatureBased):
        with pytest.raises((TypeError, ValueError)) as refusal:
            call(customers())
        assert "gower" not in str(refusal.value)
