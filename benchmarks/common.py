"""Data, peers and timing that the benchmarks share."""

import heapq
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

import handful

warnings.simplefilter("ignore", handful.ZeroGainWarning)


def data_file(name: str) -> Path:
    """A file in the folder that HANDFUL_DATA names; docs/performance.md lists them."""
    if "HANDFUL_DATA" not in os.environ:
        raise SystemExit(f"Set HANDFUL_DATA to a folder that holds {name}.")
    return Path(os.environ["HANDFUL_DATA"]) / name


def clusters(n: int, d: int, seed: int = 0) -> np.ndarray:
    """Twenty Gaussian clusters of different sizes and spreads."""
    rng = np.random.default_rng(seed)
    member = rng.choice(20, n, p=rng.dirichlet(np.full(20, 3.0)))
    centres, spreads = rng.uniform(-10, 10, (20, d)), rng.uniform(0.5, 2, (20, 1))
    return centres[member] + spreads[member] * rng.normal(size=(n, d))


def cities() -> tuple[np.ndarray, np.ndarray]:
    """(latitude, longitude) of 144,563 places, and their countries."""
    import pandas as pd

    table = pd.read_csv(data_file("tables/cities.csv"), keep_default_na=False)
    return table[["lat", "lon"]].to_numpy(), table["cc"].to_numpy()


def banking() -> np.ndarray:
    """10,003 real sentence embeddings."""
    return np.load(data_file("banking77_minilm.npy")).astype(np.float32)


def seconds(call: Callable[[], object], budget: float = 1.5, warm_up: bool = True) -> float:
    """The best time of repeated calls, which go on for about `budget` seconds."""
    if warm_up:
        call()
    times: list[float] = []
    while sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def timed(call: Callable[[], object]) -> tuple:
    """One call's result, and its seconds."""
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def race(*calls: Callable[[], object], rounds: int) -> list[float]:
    """Each call's best warm time. They take turns, so that a busy moment slows them all alike."""
    batch = max(1, rounds // 10)
    times = np.full((len(calls), rounds + batch), np.inf)
    for first in range(0, rounds + 1, batch):
        for i, call in enumerate(calls):
            for turn in range(first, first + batch):
                times[i, turn] = seconds(call, 1e-9, warm_up=False)
    return times.min(axis=1).tolist()


def peak_gb(code: str) -> float:
    """The peak resident memory of a fresh process that runs this code, data and all."""
    report = "print(next(x.split()[1] for x in open('/proc/self/status') if 'VmHWM' in x))"
    script = f"import handful\nfrom common import *\nfrom corpora import *\n{code}\n{report}"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
    return int(output) * 1024 / 1e9


def one_pass(X: np.ndarray) -> float:
    """The seconds that one tiled float32 X·Xᵀ takes, without symmetry."""
    X, other, tile = X.astype(np.float32), X.astype(np.float32), np.empty((4096, 4096), np.float32)
    start = time.perf_counter()
    for i in range(0, len(X), 4096):
        for j in range(0, len(X), 4096):
            A, V = X[i : i + 4096], other[j : j + 4096]
            np.matmul(A, V.T, out=tile[: len(A), : len(V)])
    return time.perf_counter() - start


def row(*cells: object) -> None:
    """Print a line of a Markdown table."""
    print(
        "|",
        " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def header(*names: str) -> None:
    """Start a Markdown table."""
    print()
    row(*names)
    row(*["---"] * len(names))


def dense_matrix(X: np.ndarray, similarity: object) -> np.ndarray:
    """The float32 similarity matrix, as a careful NumPy user would build it."""
    X = np.asarray(X, np.float32)
    if similarity in ("cosine", "squared-cosine", "weighted-squared-cosine"):
        lengths = np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-30)
        X = X / (np.sqrt(lengths) if similarity == "weighted-squared-cosine" else lengths)
        S = X @ X.T
        return np.add(S, 1, out=S) if similarity == "cosine" else np.square(S, out=S)
    p = 1 if similarity == "manhattan" else getattr(similarity, "p", 2)
    X = X - X.mean(axis=0)
    if p == 2:
        squares = (X * X).sum(axis=1)
        S = (-2 * X) @ X.T
        S += squares
        S += squares[:, None]
        np.maximum(S, 0, out=S)
    else:
        S = np.zeros((len(X), len(X)), np.float32)
        for column in X.T:
            size = np.abs(column[:, None] - column)
            np.maximum(S, size, out=S) if p == np.inf else np.add(
                S, size if p == 1 else size**p, out=S
            )
    if similarity in ("euclidean", "distance"):
        np.sqrt(S, out=S)
    if similarity == "distance":
        return S
    if similarity in ("euclidean", "sqeuclidean", "manhattan"):
        return np.subtract(S.max(), S, out=S)
    spread = np.abs(X).max(axis=1) if p == np.inf else (np.abs(X) ** p).sum(axis=1)
    S *= np.float32(-1 / (getattr(similarity, "alpha", None) or spread.mean()))
    return np.exp(S, out=S)


def numpy_greedy(X: np.ndarray, k: int, similarity: object = "euclidean") -> list[int]:
    """The lazy greedy over a dense float32 matrix: the fastest thing that a user has without handful."""
    S = X if similarity == "precomputed" else dense_matrix(X, similarity)
    heap = [(-gain, a, 0) for a, gain in enumerate(S.sum(axis=1).tolist())]
    heapq.heapify(heap)
    coverage, picks = np.zeros(S.shape[1], S.dtype), []
    while len(picks) < k:
        _, a, step = heapq.heappop(heap)
        if step == len(picks):
            picks.append(a)
            np.maximum(coverage, S[a], out=coverage)
        else:
            heapq.heappush(heap, (-float(np.maximum(S[a] - coverage, 0).sum()), a, len(picks)))
    return picks


def apricot_greedy(X: np.ndarray, k: int, similarity: str) -> object:
    """apricot, with its nearest metric."""
    from apricot import FacilityLocationSelection

    metric = "cosine" if similarity == "cosine" else "euclidean"
    return FacilityLocationSelection(k, metric=metric, optimizer="lazy").fit(X).ranking


def submodlib_greedy(X: np.ndarray, k: int, similarity: str) -> object:
    """submodlib, with its nearest metric."""
    from submodlib import FacilityLocationFunction

    metric = "cosine" if similarity == "cosine" else "euclidean"
    f = FacilityLocationFunction(n=len(X), mode="dense", data=X, metric=metric)
    return f.maximize(k, optimizer="LazyGreedy", show_progress=False)


def peers(
    X: np.ndarray, k: int, similarity: str = "euclidean", only: tuple[str, ...] = ()
) -> dict[str, float]:
    """Each peer's seconds. submodlib is left out past 10,003 rows, where it takes minutes."""
    runs = {"NumPy": numpy_greedy, "apricot": apricot_greedy, "submodlib": submodlib_greedy}
    names = only or list(runs)[: 3 if len(X) <= 10_003 else 2]
    return {
        name: seconds(lambda: runs[name](X, k, similarity), 4.0, warm_up=False) for name in names
    }
