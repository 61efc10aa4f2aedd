"""Large inputs, beside the peers and one pass, with sampled steps replayed in float64."""

import sys

import numpy as np
from common import banking, cities, clusters, header, one_pass, peak_gb, peers, row, seconds, timed
from corpora import code_lines, glosses, wide_glosses
from scipy.spatial.distance import cdist

import handful


def replay(X: np.ndarray, picks: handful.Selection, steps: list[int], rivals: int) -> float:
    """The most by which any rival beats the Euclidean pick at these steps, relative to its gain.

    The rivals are the pick's nearest rows, the next picks and random rows, `rivals` of each.
    """
    X, rng, worst = X.astype(float), np.random.default_rng(0), -np.inf
    squares = (X * X).sum(axis=1)

    def distances(rows: np.ndarray):
        for block in np.array_split(rows, -(-len(rows) * len(X) // 10**7)):
            if X.shape[1] < 16:
                yield cdist(X[block], X)
            else:
                u = squares[block, None] + squares - 2 * X[block] @ X.T
                yield np.sqrt(np.where(u < 1e-13, 0, u))

    loss, done = np.full(len(X), np.inf), 0
    for step in steps:
        for block in distances(picks.indices[done:step]) if step > done else ():
            loss = np.minimum(loss, block.min(axis=0))
        done, near = step, np.argsort(next(distances(picks.indices[step : step + 1]))[0])[:rivals]
        rows = np.r_[picks.indices[step : step + rivals], near, rng.integers(len(X), size=rivals)]
        gains = np.concatenate(
            [(np.maximum(loss - D, 0) if step else -D).sum(axis=1) for D in distances(rows)]
        )
        assert not step or abs(gains[0] - picks.gains[step]) <= 1e-9 * gains[0]
        worst = max(worst, (gains.max() - gains[0]) / abs(gains[0]))
    assert worst <= 1e-9, worst
    return worst


def against_peers() -> None:
    header("workload", "handful s", "NumPy s", "apricot s", "submodlib s", "ratio", "target")
    workloads = [("10,000 × 2", clusters(10_000, 2), 100, "euclidean", 25)]
    for label, X, target in (
        ("10,003 embeddings", banking(), 2),
        ("20,000 × 384 embeddings", code_lines()[:20_000], 7),
        ("20,000 × 768 embeddings", wide_glosses(), 7),
    ):
        workloads += [
            (label, X, k, s, target) for s in ("cosine", "euclidean") for k in (100, len(X) // 10)
        ]
    workloads += [(f"20,000 × {d}", clusters(20_000, d), 2000, "euclidean", 3) for d in (10, 50)]
    for label, X, k, similarity, target in workloads:
        ours = seconds(lambda: handful.select(X, k, similarity=similarity), 3)
        # apricot and submodlib are timed once for each set of rows, since they are far behind.
        is_first = k == 100 and similarity == "euclidean"
        theirs = peers(X, k, similarity, () if is_first else ("NumPy",))
        row(
            f"{label}, k = {k:,}, {similarity}",
            ours,
            theirs["NumPy"],
            theirs.get("apricot", "–"),
            theirs.get("submodlib", "–"),
            min(theirs.values()) / ours,
            target,
        )


def few_dimensions() -> None:
    header("workload", "measured", "target")
    (places, countries), limit = cities(), peers(clusters(10_000, 2), 100, only=("NumPy",))["NumPy"]
    for label, options in [
        *((s, {"similarity": s}) for s in ("euclidean", "gaussian", "haversine")),
        ("haversine, 10 a country", {"similarity": "haversine", "groups": countries, "caps": 10}),
    ]:
        row(
            f"144,563 cities, k = 1,000, {label}, s",
            seconds(lambda: handful.select(places, 1000, **options), 3),
            limit,
        )
    tenth, X = clusters(100_000, 2), clusters(1_000_000, 2)
    small, large = (seconds(lambda: handful.select(rows, 1000), 8) for rows in (tenth, X))
    row("1,000,000 × 2, k = 1,000, s", large, 5)
    row("the same over its time at 100,000", large / small, 12)
    row("the same, peak GB", peak_gb("handful.select(clusters(10**6, 2), 1000)"), 1)
    row(
        "the same, a rival's largest lead in the replay",
        replay(X, handful.select(X, 1000), [0, 1, 5, 60, 999], 100),
        1e-9,
    )
    for d in (10, 50):
        row(
            f"50,000 × {d}, k = 5,000, s",
            seconds(lambda: handful.select(clusters(50_000, d), 5000), 1),
            "–",
        )
        row("the same, peak GB", peak_gb(f"handful.select(clusters(50_000, {d}), 5000)"), 2)


def many_dimensions() -> None:
    X = code_lines()
    handful.select(X, 100)
    header("100,000 × 384 embeddings", "measured", "target")
    row("one pass, s", unit := one_pass(X), "–")
    for k, similarity, target in (
        (10_000, "cosine", 0.5),
        (10_000, "euclidean", 0.5),
        (len(X), "euclidean", 2.5),
    ):
        picks, taken = timed(lambda: handful.select(X, k, similarity=similarity))
        row(f"k = {k:,}, {similarity}: {taken:.1f} s, in passes", taken / unit, target)
    row("k = 10,000, peak GB", peak_gb("handful.select(code_lines(), 10_000)"), 4)
    row(
        "a rival's largest lead in the replay",
        replay(X, picks, [0, 1, 7, 19, 300, 9999], 300),
        1e-9,
    )


def folds() -> None:
    header("rows, k = 10%", "exact cost", "50 folds", "random", "lift kept by folds")
    for X in (banking(), glosses(20_000)):
        rng = np.random.default_rng(0)
        f = handful.FacilityLocation(X)
        exact = handful.select(X, 0.1)
        parts = np.array_split(rng.permutation(len(X)), 50)
        folded = f.evaluate(
            np.concatenate([part[handful.select(X[part], 0.1)] for part in parts])
        ).cost
        random = np.mean(
            [f.evaluate(rng.choice(len(X), len(exact), replace=False)).cost for _ in range(5)]
        )
        row(
            f"{len(X):,}",
            *(f"{c:,.0f}" for c in (exact.cost, folded, random)),
            f"{(random - folded) / (random - exact.cost):.0%}",
        )


def plot() -> None:
    from matplotlib import pyplot

    panels = [
        ("2 dimensions, k = 100", lambda n: clusters(n, 2), 1e6),
        ("384-dimensional embeddings, k = 100", glosses, 1e5),
    ]
    figure, axes = pyplot.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
    for ax, (title, make, most) in zip(axes, panels, strict=True):
        sizes = [n for n in (1000, 3000, 10_000, 20_000, 100_000, 300_000, 10**6) if n <= most]
        inputs = [make(n) for n in sizes]
        ax.loglog(
            sizes,
            [seconds(lambda: handful.select(X, 100), 0.5, len(X) < 10**5) for X in inputs],
            "o-",
            c="#D55E00",
            label="handful",
        )
        ax.loglog(
            sizes[:4],
            [peers(X, 100, only=("NumPy",))["NumPy"] for X in inputs[:4]],
            "s--",
            c="#0072B2",
            label="NumPy lazy greedy (n × n matrix)",
        )
        ax.set(title=title, xlabel="rows")
        ax.grid(alpha=0.3)
    axes[0].set_ylabel("seconds")
    axes[1].legend(frameon=False, loc="lower right")
    figure.savefig("docs/images/scaling.png", dpi=110)


if __name__ == "__main__":
    for part in sys.argv[1:] or [
        "few_dimensions",
        "many_dimensions",
        "folds",
        "against_peers",
        "plot",
    ]:
        globals()[part]()
