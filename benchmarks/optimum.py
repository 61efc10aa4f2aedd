"""Refinement and certificates, against published optima and FasterPAM."""

import csv
import sys
import time

import numpy as np
from common import banking, cities, clusters, data_file, dense_matrix, header, race, row, timed
from corpora import glosses
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

import handful


def optima(prefix: str) -> list[tuple[str, int, int]]:
    with data_file("optima.csv").open() as file:
        table = [(r["instance"], int(r["k"]), int(r["optimal_cost"])) for r in csv.DictReader(file)]
    return [line for line in table if line[0].startswith(prefix) and line[1] <= 3000]


def graph_distances(name: str) -> np.ndarray:
    (n, _, _), *edges = np.loadtxt(data_file(f"orlib/{name}.txt"), int)
    lengths = np.zeros((n, n))
    for i, j, length in edges:  # an edge may repeat, and the last one counts
        lengths[i - 1, j - 1] = lengths[j - 1, i - 1] = length
    return shortest_path(lengths)


def plane(name: str) -> np.ndarray:
    lines = data_file(f"tsplib/{name}.tsp").read_text().splitlines()
    return np.array([line.split()[1:] for line in lines if line.strip()[:1].isdigit()], float)


def solve(X: np.ndarray, k: int, **options: object):
    """The greedy's cost, the refined picks, their certificate, and the seconds of the last two."""
    greedy, start = handful.select(X, k, **options), time.perf_counter()
    picks, middle = handful.select(X, k, refine=True, **options), time.perf_counter()
    running = {name: options.pop(name) for name in ("memory", "time_limit") if name in options}
    proof = handful.certify(handful.FacilityLocation(X, **options), picks, k, **running)
    return greedy.cost, picks, proof, middle - start, time.perf_counter() - middle


def published(prefixes: tuple[str, ...] = ("pmed", "fl1400", "usa13509")) -> None:
    header(
        "instance", "k", "optimum", "greedy", "refined", "certified gap", "refine s", "certify s"
    )
    for prefix in prefixes:
        gaps = []
        for name, k, optimum in optima(prefix):
            X = graph_distances(name) if prefix == "pmed" else plane(name)
            X = np.floor(cdist(X, X)) if prefix == "fl1400" else X
            options = {} if prefix == "usa13509" else {"similarity": "precomputed-distance"}
            if not gaps:
                solve(X[:300, :300], 9, **options)
            greedy, picks, proof, *times = solve(X, k, **options)
            assert proof.cost_lower_bound <= optimum + len(X) * (prefix == "usa13509")
            gaps.append(proof.gap)
            row(
                name,
                k,
                f"{optimum:,}",
                f"{greedy / optimum - 1:+.2%}",
                f"{picks.cost / optimum - 1:+.3%}",
                f"{proof.gap:.3%}",
                *times,
            )
        row(f"**{prefix}, mean**", "", "", "", "", f"**{np.mean(gaps):.3%}**", "", "")


def fasterpam() -> None:
    import kmedoids

    header(
        "rows", "k", "our cost over FasterPAM's", "handful s", "FasterPAM s", "ratio (target: 2)"
    )
    for label, X in (("10,000 × 2", clusters(10_000, 2)), ("10,003 embeddings", banking())):
        for k in (10, 100, 1000):

            def theirs() -> np.ndarray:
                S = dense_matrix(X, "distance")
                return kmedoids.fasterpam(S, k, random_state=0).medoids.astype(int)

            cost = (
                handful.select(X, k, refine=True).cost
                / handful.FacilityLocation(X).evaluate(theirs()).cost
            )
            ours, pam = race(lambda: handful.select(X, k, refine=True), theirs, rounds=1)
            row(label, k, f"{cost - 1:+.3%}", ours, pam, pam / ours)


def against_the_paper() -> None:
    """Duran-Mateluna, Ales and Elloumi (EJOR 308, 2023), who round distances down."""
    X = plane("pla85900")
    header("pla85900, k", "their best", "refined", "seconds")
    for k, theirs in ((10_000, 166_853_134), (20_000, 109_007_210)):
        picks, taken = timed(lambda: handful.select(X, k, refine=True))
        ours = np.floor(np.hypot(*(X - X[picks.indices[picks.labels]]).T)).sum()
        row(f"{k:,}", f"{theirs:,}", f"{ours:,.0f}", taken)


def large() -> None:
    header("rows", "refined over greedy", "certified gap", "refine s", "certify s")
    places, embeddings, rng = cities()[0], glosses(), np.random.default_rng(0)
    for label, X, k, options in [
        ("cities, k = 200, 1 GB", places, 200, {"similarity": "haversine", "memory": "1GB"}),
        (
            "the same, with weights, 20 given rows and half as targets, 200 MB",
            places,
            200,
            {
                "similarity": "haversine",
                "memory": "200MB",
                "targets": places[::2],
                "sample_weight": rng.lognormal(size=len(places[::2])),
                "given": rng.choice(len(places), 20),
            },
        ),
        (
            "100,000 embeddings, k = 1,000, with weights and 100 given rows, 2 GB",
            embeddings,
            1000,
            {
                "memory": "2GB",
                "sample_weight": rng.uniform(1, 3, len(embeddings)),
                "given": np.arange(100),
            },
        ),
    ]:
        greedy, picks, proof, *times = solve(X, k, **options)
        row(label, f"{picks.cost / greedy - 1:+.2%}", f"{proof.gap:.3%}", *times)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["published", "against_the_paper", "fasterpam", "large"]:
        published((part,)) if part in ("pmed", "fl1400", "usa13509") else globals()[part]()
