"""Small inputs: the lab's points, a retrieval request, and start-up."""

import os
import subprocess
import sys
import tempfile

from common import clusters, header, numpy_greedy, peers, race, row, seconds
from corpora import glosses

import handful
from handful.lab.setup import name

X, passages = handful.lab.points(), glosses(400).reshape(200, 768)

header("workload", "handful ms", "NumPy ms", "apricot ms", "submodlib ms", "ratio", "target")
for label, rows, k, similarity, target in [
    ("1,000 × 2, k = 50", X, 50, "euclidean", 10),
    ("1,000 × 2, k = 50", X, 50, "gaussian", 10),
    ("1,000 × 2 in other clusters, k = 50", clusters(1000, 2, 11), 50, "euclidean", 10),
    ("200 × 768, k = 8", passages, 8, "cosine", 2),
    ("200 × 768, k = 8", passages, 8, "euclidean", 2),
]:
    theirs = peers(rows, k, similarity)
    ours, theirs["NumPy"] = race(
        lambda: handful.select(rows, k, similarity=similarity),
        lambda: numpy_greedy(rows, k, similarity),
        rounds=1000,
    )
    row(
        f"{label}, {similarity}",
        1e3 * ours,
        *(1e3 * t for t in theirs.values()),
        min(theirs.values()) / ours,
        target,
    )

header("lab similarity (target: 2)", "handful ms", "NumPy ms", "ratio")
for similarity in handful.lab.SIMILARITIES:
    ours, theirs = race(
        lambda: handful.select(X, 50, similarity=similarity),
        lambda: numpy_greedy(X, 50, similarity),
        rounds=40,
    )
    row(name(similarity), 1e3 * ours, 1e3 * theirs, theirs / ours)

header("workload", "measured", "target")
with tempfile.TemporaryDirectory() as folder:
    code = "import handful, numpy; handful.select(numpy.random.rand(1000, 2), 50)"

    def process(*words: str) -> None:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        subprocess.run([sys.executable, *words], env=environment, check=True, capture_output=True)

    row("the first call ever, s", seconds(lambda: process("-c", code), 0.1, warm_up=False), 10)
    row("import and that call, later, s", seconds(lambda: process("-c", code), 3), 1.2)
    row("`handful --help`, s", seconds(lambda: process("-m", "handful", "--help")), 0.3)
    row(
        "`handful lab`, warm, s",
        seconds(lambda: process("-m", "handful", "lab", "--out", folder), 1),
        30,
    )
