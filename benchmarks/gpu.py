"""Exact selection on a GPU: checks the picks, and times it beside a torch lazy greedy on the matrix."""

import time

import numpy as np
import torch
from common import header, row, seconds
from corpora import dictionary_lines, glosses
from scale import replay

import handful

K = 10_000


def torch_greedy(X: np.ndarray, k: int, batch: int = 256) -> list[int]:
    """The lazy greedy on the float32 cosine matrix, which takes 40 GB at 100,000 rows."""
    rows = torch.nn.functional.normalize(torch.tensor(X, device="cuda"))
    S, picks = rows @ rows.T, []
    coverage = torch.full((len(S),), -1.0, device="cuda")
    bounds = S.sum(1) + len(S)
    while len(picks) < k:
        stale, top = bounds.topk(batch)
        bounds[top] = fresh = (S[top] - coverage).clamp_(min=0).sum(1)
        if fresh.max() >= stale[-1]:
            picks.append(a := int(top[fresh.argmax()]))
            coverage, bounds[a] = torch.maximum(coverage, S[a]), -1
    return picks


def on_gpu(X: np.ndarray, similarity: str = "cosine") -> handful.Selection:
    return handful.select(X, K, similarity=similarity, device="cuda")


print(torch.cuda.get_device_name(), "with torch", torch.__version__)
header("rows × 384, k = 10,000", "GPU s", "target on an H100", "CPU s", "torch s", "picks")
X = glosses()
picks, start = on_gpu(X), time.perf_counter()
expected = handful.select(X, K, similarity="cosine")
on_cpu = time.perf_counter() - start
assert list(picks) == list(expected) and np.array_equal(picks.gains, expected.gains)
fits = torch.cuda.mem_get_info()[0] > 4.4 * len(X) ** 2
theirs = seconds(lambda: torch_greedy(X, K)) if fits else "–"
torch.cuda.empty_cache()
row("100,000", seconds(lambda: on_gpu(X), 3), 1.1, on_cpu, theirs, "the CPU's, bit for bit")
X = dictionary_lines()
lead = replay(X, on_gpu(X, "euclidean"), [0, 1, 30, 1000, K - 1], 300)
row(
    "1,000,000",
    seconds(lambda: on_gpu(X), warm_up=False),
    20,
    "–",
    "–",
    f"no rival leads by over {lead:.0e}",
)
