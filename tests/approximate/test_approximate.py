import io
import tracemalloc
import warnings

import numpy as np
import pytest
from cases import OF_VECTORS, blobs, cauchy, label, rows_for
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import Textbook
from scipy import sparse

import handful
from handful.api import select as front
from handful.runtime import progress


def lift(book, picks, exact):
    rng, eligible = np.random.default_rng(0), np.flatnonzero(book.eligible)
    random = np.mean(
        [book.value(rng.choice(eligible, len(exact), replace=False)) for _ in range(5)]
    )
    return (book.value(picks) - random) / (book.value(exact) - random)


@pytest.mark.usefixtures("miniature")
class TestInMiniature:
    @pytest.mark.parametrize("k", [20, 300])
    @pytest.mark.parametrize("similarity", [*OF_VECTORS, "haversine", cauchy], ids=label)
    def test_every_similarity(self, similarity, k):
        X = rows_for(similarity, 1500, 0, d=8)
        picks = handful.select(X, k, similarity=similarity, approximate=True)
        book = Textbook(X, similarity)
        book.audit(picks)
        assert len(picks) == k and not picks.exact
        exact = handful.select(X, k, similarity=similarity)
        assert (
            book.value(picks) >= book.value(exact) * (1 - 1e-9) or lift(book, picks, exact) > 0.85
        )

    def test_targets_so_far_that_every_gain_is_tiny(self):
        X = np.random.default_rng(0).normal(size=(900, 16))
        options = {"similarity": handful.Exponential(1.0), "targets": X + 7}
        picks = handful.select(X, 5, approximate=True, **options)
        assert picks.value >= 0.9 * handful.select(X, 5, **options).value > 0

    @settings(max_examples=60)
    @given(st.data())
    def test_random_combinations(self, data):
        rng = np.random.default_rng(data.draw(st.integers(0, 10**6)))
        n, k = data.draw(st.sampled_from([1, 7, 900])), data.draw(st.sampled_from([0, 1, 5, 60]))
        similarity = data.draw(st.sampled_from(["euclidean", "cosine", "gaussian"]))
        X, problem = rows_for(similarity, n, 1, 5, data.draw(st.booleans())), {}
        if data.draw(st.booleans()):
            problem["targets"] = blobs(800, 5, 2)
        if data.draw(st.booleans()):
            m = len(problem.get("targets", X))
            problem["sample_weight"] = rng.lognormal(size=m) * (np.arange(m) >= m // 2)
        if data.draw(st.booleans()):
            problem["given"] = data.draw(
                st.sampled_from([blobs(9, 5, 3), rng.permutation(n)[: n // 9]])
            )
        if data.draw(st.booleans()):
            problem["candidates"] = rng.permutation(n)[: 1 + n // 3]
        book = Textbook(X, similarity, **problem)
        k, groups = min(k, book.eligible.sum()), {}
        if data.draw(st.booleans()):
            groups = {
                "groups": rng.geometric(0.4, n),
                "caps": data.draw(st.sampled_from(["equal", "proportional", 3])),
            }
        picks, exact = (
            handful.select(X, k, similarity=similarity, approximate=choice, **problem, **groups)
            for choice in (True, False)
        )
        book.audit(picks)
        assert len(picks) == len(exact) and picks.stop_reason == exact.stop_reason
        if groups.get("caps") == 3:
            assert all(len(rows) <= 3 for rows in picks.by_group().values())
        elif groups:
            assert all(abs(picks.groups.count(g) - exact.groups.count(g)) <= 1 for g in range(30))

    @pytest.mark.parametrize("option", ["weights", "given", "targets", "rare groups", "copies"])
    def test_what_matters_is_found_where_few_rows_are(self, option):
        X = blobs(4000, 12)
        X[:200] += 40
        few, problem, limits = np.arange(4000) < 200, {}, {}
        if option == "weights":
            problem["sample_weight"] = np.where(few, 1000.0, 1.0)
        elif option == "given":
            problem["given"] = X[~few] + 1e-3
        elif option == "targets":
            problem["targets"] = X[few] + 0.01
        elif option == "copies":
            X[~few] = X[-1]
        else:
            limits = {"groups": np.minimum(np.arange(4000) % 200, 9), "caps": "equal"}
        picks, exact = (
            handful.select(X, 40, approximate=a, **problem, **limits) for a in (True, False)
        )
        assert lift(Textbook(X, **problem), picks, exact) > 0.9

    @pytest.mark.parametrize(("k", "spread"), [(40, 0), (40, 1e-3), (400, 0), (400, 1e-3)])
    def test_clumps_of_near_copies_get_one_pick_each(self, k, spread):
        rng, X = np.random.default_rng(0), blobs(4000, 12)
        clump = np.repeat(np.arange(10), [1200, 400, *[100] * 8])
        X[:2400] = rng.normal(size=(10, 12))[clump] * 20 + spread * rng.normal(size=(2400, 12))
        picks = handful.select(X, k, approximate=True)
        assert sorted(clump[picks.indices[picks.indices < 2400]]) == list(range(10))

    def test_a_budget(self):
        X, costs = blobs(3000, 12), np.random.default_rng(0).lognormal(size=3000)
        picks, exact = (
            handful.select(X, costs=costs, budget=12, approximate=a) for a in (True, False)
        )
        Textbook(X).audit(picks)
        assert costs[picks].sum() <= 12
        assert picks.cost < 1.01 * exact.cost

    def test_scores_and_a_query(self):
        X = blobs(3000, 12)
        apart = np.linalg.norm(X - X[5], axis=1)
        top = handful.select(X, 30, query=X[5], score_weight=1, approximate=True)
        assert list(top) == list(np.argsort(apart)[:30])
        picks, exact = (handful.select(X, 30, scores=-apart, approximate=a) for a in (True, False))
        assert picks.cost == pytest.approx(-Textbook(X).cover(picks).sum())
        assert picks.cost == pytest.approx(exact.cost, rel=0.03)
        assert apart[picks].mean() == pytest.approx(apart[exact].mean(), rel=0.1)

    def test_within_groups_small_and_large(self):
        X, groups = blobs(3000, 12), np.minimum(np.arange(3000) % 10, 3)
        picks, exact = (
            handful.select(X, 100, groups=groups, within_groups=True, approximate=a)
            for a in (True, False)
        )
        assert (groups[picks.indices[picks.labels]] == groups).all()
        assert picks.weights.sum() == 3000 and picks.weights.dtype.kind == "i"
        assert picks.cost == pytest.approx(
            np.linalg.norm(X - X[picks.indices[picks.labels]], axis=1).sum()
        )
        assert all(list(picks.by_group()[g]) == list(exact.by_group()[g]) for g in range(3))
        assert picks.cost < 1.02 * exact.cost and not picks.exact

    @pytest.mark.parametrize("similarity", ["cosine", "euclidean", "gaussian"])
    def test_sparse_rows(self, similarity):
        X = np.maximum(blobs(2000, 60) - 3, 0)
        picks = handful.select(sparse.csr_array(X), 200, similarity=similarity, approximate=True)
        book = Textbook(X, similarity)
        book.audit(picks)
        assert lift(book, picks, handful.select(X, 200, similarity=similarity)) > 0.9

    def test_the_seed_decides_and_the_threads_do_not(self):
        X = blobs(3000, 12)
        one, again, other = (
            list(handful.select(X, 50, approximate=True, seed=seed, threads=threads))
            for seed, threads in [(1, 1), (1, 3), (2, 1)]
        )
        assert one == again != other


def test_real_embeddings(data):
    X = np.load(data / "banking77_minilm.npy")
    f, exact = handful.FacilityLocation(X), handful.select(X, 1000)
    for k in (100, 1000):
        picks = handful.select(X, k, approximate=True)
        random = f.evaluate(np.random.default_rng(0).permutation(len(X))[:k]).cost
        assert set(picks) != set(exact.indices[:k])
        assert (random - picks.cost) / (random - f.evaluate(exact.indices[:k]).cost) > 0.97


@pytest.mark.parametrize(("dtype", "k"), [(np.float32, 20), (np.float16, 1600)])
def test_a_mapped_file_larger_than_the_limit(tmp_path, dtype, k):
    rows = blobs(30_000, 16).astype(np.float32) @ np.random.default_rng(0).random(
        (16, 1400), np.float32
    )
    np.save(tmp_path / "rows.npy", rows.astype(dtype))
    X = np.load(tmp_path / "rows.npy", mmap_mode="r")
    with pytest.raises(ValueError, match="memory is") as refusal:
        handful.select(X, k, approximate=True, memory="1MB", threads=2)
    limit = int(str(refusal.value).split('"')[1][:-2]) * 10**6
    handful.select(X[:11_000, :100], k, approximate=True)  # compiles
    tracemalloc.start()
    picks = handful.select(X, k, approximate=True, memory=limit, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= limit < X.nbytes
    some = slice(None, None, 1000)
    apart = [np.linalg.norm(X[picks].astype(float) - row, axis=1).min() for row in X[some]]
    assert picks.distances[some] == pytest.approx(apart)


def test_where_exact_is_quicker_it_is_used_and_still_marked():
    picks = handful.select(X := blobs(20_000), 10, approximate=True)
    assert list(picks) == list(handful.select(X, 10)) and not picks.exact


@pytest.mark.parametrize(
    "option",
    [{"refine": True}, {"coverage": 0.9}, {"stop_at_zero": True}, {"optimizer": "stochastic"}],
)
def test_what_it_does_not_go_with(option):
    with pytest.raises(ValueError, match="approximate does not go with"):
        handful.select(blobs(50), 5, approximate=True, **option)


@pytest.mark.parametrize(
    ("long", "approximate", "shown"), [(0, False, True), (1e9, False, False), (0, True, False)]
)
def test_a_long_exact_run_mentions_the_option(monkeypatch, long, approximate, shown):
    monkeypatch.setattr(progress, "_LONG", long)
    monkeypatch.setattr(front, "approximating_pays", lambda problem: True)
    monkeypatch.setattr("sys.stderr", screen := io.StringIO())
    with warnings.catch_warnings(action="error"):
        handful.select(blobs(3000, 30), 10, approximate=approximate, progress=True)
    assert "%" in screen.getvalue()
    assert ("approximate=True" in screen.getvalue()) == shown
