"""The GPU's picks are the CPU's: with stand-in kernels, with the real ones interpreted, and on a card."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from adversarial import adversarial
from cases import blobs, label
from reference import Textbook
from scipy import sparse

import handful
from handful import Exponential
from handful.engines.pairs import harvest
from handful.inputs import checks
from handful.sklearn import Exemplars

torch = pytest.importorskip("torch")
pytest.importorskip("triton")
stand_in = pytest.importorskip("stand_in")

N = 300
X, RNG = blobs(N, 24), np.random.default_rng(0)
X[::50] = 0
SERVED = [
    "euclidean",
    "sqeuclidean",
    "cosine",
    "squared-cosine",
    "weighted-squared-cosine",
    "gaussian",
]
SERVED += [Exponential(1e7), Exponential(0.5)]
OPTIONS = {
    "plain": {},
    "groups": {"groups": np.arange(N) % 7},
    "within groups": {"groups": np.arange(N) % 2, "within_groups": True},
    "weights": {"sample_weight": RNG.lognormal(0, 6, N) * (np.arange(N) % 9 > 0)},
    "given": {"given": [3, 77]},
    "outside given": {"given": X[:9] + 1},
    "targets": {"targets": blobs(170, 24, 1), "candidates": np.arange(10, 250)},
    "scores": {"scores": RNG.random(N)},
    "budget": {"costs": RNG.integers(1, 9, N), "budget": 70},
    "streamed": {"device_memory": 200_000},
}
on_a_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def assert_same(rows, k, **options):
    picks = handful.select(rows, k, device="cuda", **options)
    options.pop("device_memory", None)
    expected = handful.select(rows, k, **options)
    assert list(picks) == list(expected)
    assert np.array_equal(picks.gains, expected.gains)
    assert np.array_equal(picks.labels, expected.labels)
    assert picks.value == expected.value


@pytest.fixture(autouse=True)
def store_late(monkeypatch, force):
    force("live pairs")
    monkeypatch.setattr(harvest, "FEW_LIVE", 25)


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("similarity", SERVED, ids=label)
def test_the_grid_under_the_worst_rounding(gpu, similarity, name):
    assert_same(X, 40, similarity=similarity, **OPTIONS[name])
    assert gpu.launches


@pytest.mark.parametrize("scale", [1e-40, 1e-7, 1e6, 1e40])
@pytest.mark.parametrize("similarity", ["euclidean", "weighted-squared-cosine", "gaussian"])
def test_any_scale(gpu, similarity, scale):
    assert_same(X * scale, 30, similarity=similarity)
    assert gpu.launches


@pytest.mark.parametrize("change", ["near-copies", "far clusters", "heavy-tailed norms", "shifted"])
def test_hard_rows(gpu, change):
    assert_same(adversarial(change, N, 24), 30)


def test_ceilings_sums_and_dispersion(gpu):
    f = handful.FacilityLocation(
        X, similarity="cosine", baseline=0.5, ceiling=RNG.uniform(0.6, 1, N)
    )
    for each in (f, f + handful.Modular(X[:, 0] / 9), handful.Dispersion(X)):
        before = gpu.launches
        assert list(handful.maximize(each, 20, device="cuda")) == list(handful.maximize(each, 20))
        assert gpu.launches > before


def test_refining_and_certifying(gpu):
    picks, best = (handful.select(X, 12, refine=True, device=device) for device in ("cuda", None))
    Textbook(X).audit(picks)
    proof = handful.certify(handful.FacilityLocation(X), picks, 12, device="cuda")
    assert 0.99 * best.cost <= proof.cost_lower_bound <= best.cost <= 1.001 * picks.cost
    assert picks.cost <= 1.001 * best.cost


def test_the_approximate_search(gpu, monkeypatch):
    monkeypatch.setattr("handful.solvers.approximate.solving._EXACT_PAIRS", 0)
    monkeypatch.setattr("handful.solvers.approximate.solving._EXACT_SIDE", 0)
    picks = handful.select(X, 12, approximate=True, device="cuda")
    Textbook(X).audit(picks)
    assert gpu.launches and picks.cost <= 1.01 * handful.select(X, 12).cost


def test_the_estimator_and_the_command(gpu, command):
    model, expected = Exemplars(9, device="cuda").fit(X), handful.select(X, 9)
    assert list(model.indices_) == list(expected) and (fitted := gpu.launches)
    assert np.array_equal(model.predict(X), expected.labels) and gpu.launches > fitted
    np.save("rows.npy", X)
    assert command("select", "rows.npy", "-k", 9, "--device", "cuda").rows == list(expected)


@pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16, torch.float64])
def test_a_tensor_is_used_where_it_lies(gpu, monkeypatch, kind):
    monkeypatch.setattr(checks, "is_on_gpu", torch.is_tensor)
    tensor, read = torch.tensor(X).to(kind), set()

    class Spy:
        def __getitem__(self, grid):
            return lambda A, *rest, **more: (read.add(A.data_ptr()), real[grid](A, *rest, **more))

    real = gpu.pair_losses
    gpu.pair_losses = Spy()
    assert_same(tensor, 20)
    assert read == {tensor.data_ptr()}


def test_a_card_that_rounds_too_much_is_stopped(gpu):
    gpu.error = 1000
    with pytest.raises(RuntimeError, match="rounds more than handful allows"):
        handful.select(X, 5, device="cuda")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: handful.select(X, 3, similarity="manhattan", device="cuda"), "'manhattan'"),
        (lambda: handful.select(sparse.csr_array(X), 3, device="cuda"), "sparse rows"),
        (lambda: handful.maximize(handful.GraphCut(X), 3, device="cuda"), "GraphCut"),
        (lambda: handful.select(X, 3, device="cuda", device_memory=999), "Raise device_memory"),
        (lambda: handful.select(X, 3, device_memory="1GB"), "device_memory needs device"),
    ],
)
def test_what_is_not_served_is_named(gpu, call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_no_gpu_is_said_before_any_reading(command):
    with pytest.raises(ValueError, match="Leave it out to use the CPU"):
        handful.select(None, 3, device="cuda")
    with pytest.raises(ValueError, match='Give "cpu", "cuda"'):
        handful.select(X, 3, device="mps")
    assert "torch" in command("select", "absent.csv", "-k", 3, "--device", "cuda", status=2).err


def test_the_cpu_loads_no_torch():
    code = "import sys, handful; handful.select([[1], [2]], 1); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif("TRITON_INTERPRET" not in os.environ, reason="the card runs them")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("similarity", [*SERVED[::2], "squared-cosine", "gaussian"], ids=label)
def test_the_real_kernels_in_the_interpreter(monkeypatch, similarity):
    stand_in.install(monkeypatch, span=128)
    monkeypatch.setattr("handful.tiles.cuda.tiles._PAIRS_AT_ONCE", 2048)
    rows, options = X[:140].astype(np.float32), {"similarity": similarity}
    assert_same(rows, 14, sample_weight=1 + np.arange(140) % 3, **options)
    f = handful.FacilityLocation(
        rows, ceiling=np.quantile(handful.similarity_matrix(rows, **options), 0.9), **options
    )
    assert list(handful.maximize(f, 3, device="cuda")) == list(handful.maximize(f, 3))


def test_the_kernels_compile_and_fit_in_shared_memory(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = Path(__file__).with_name("compile_kernels.py")
    subprocess.run(
        [sys.executable, script], check=True, env=environment | {"TRITON_CACHE_DIR": str(tmp_path)}
    )


@on_a_card
@pytest.mark.parametrize("memory", [None, "150MB"])
@pytest.mark.parametrize("similarity", SERVED, ids=label)
def test_on_a_card(similarity, memory):
    rows, held = blobs(40_000, 384).astype(np.float32), torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    assert_same(rows, 300, similarity=similarity, device_memory=memory)
    assert torch.cuda.memory_allocated() == held < torch.cuda.max_memory_allocated()
    assert memory is None or torch.cuda.max_memory_allocated() <= held + 150e6
    assert_same(torch.tensor(rows, device="cuda").bfloat16(), 50, similarity=similarity)
