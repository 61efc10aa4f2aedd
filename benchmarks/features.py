"""Every feature through the function, the estimator and the command, at a size and ten times that.

Nothing was tuned on these rows: curves with heavy-tailed noise, in a Parquet file.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import header, row, seconds

import handful
from handful.sklearn import Exemplars

SIZES = {2: 10_000, 24: 4000}  # the usual rows, by columns


def table(n: int, d: int) -> pd.DataFrame:
    rng = np.random.default_rng(7)
    curve = rng.zipf(1.6, n) % 30
    angles = (
        rng.random((n, 1)) * rng.normal(size=(30, d))[curve] * 3 + rng.random((30, d))[curve] * 6
    )
    X = np.abs(2 + np.sin(angles) + 0.03 * rng.standard_t(3, (n, d)))
    extras = {"g": curve, "w": rng.lognormal(size=n), "own": rng.random(n) < 0.005}
    return pd.DataFrame(X).add_prefix("x").assign(**extras)


def features(frame: pd.DataFrame, k: int, folder: Path):
    """(name, the function's call, the estimator's or None, the command's options)."""
    X = np.ascontiguousarray(frame.filter(like="x"))
    g, w, own = (frame[name].to_numpy() for name in ("g", "w", "own"))

    def select(k=k, **options):
        return lambda: handful.select(X, k, **options)

    def fit(**options):
        return lambda: Exemplars(k, **options).fit(X).predict(X)

    yield "plain", select(), fit(), ""
    for name in ("cosine", "gaussian", "manhattan"):
        yield name, select(similarity=name), fit(similarity=name), f"--similarity {name}"
    yield "groups", select(groups=g, floors=1), None, "--group g --floor 1"
    yield (
        "within groups",
        select(groups=g, within_groups=True),
        lambda: Exemplars(k).fit_resample(X, g),
        "--group g --within-groups",
    )
    yield "weights", select(sample_weight=w), lambda: Exemplars(k).fit(X, None, w), "--weight w"
    yield "given", select(given=own), None, "--given own"
    yield "targets", select(targets=X.copy()), None, "--targets rows.parquet"
    yield "scores", select(scores=w), None, "--score w"
    yield "budget", select(None, costs=w, budget=k), None, f"--cost w --budget {k}"
    yield "coverage", select(None, coverage=0.8), None, "--coverage 80%"
    yield "approximate", select(approximate=True), fit(approximate=True), "--approximate"
    yield "stochastic", select(optimizer="stochastic"), None, "--optimizer stochastic"
    yield "refine", select(refine=True), fit(refine=True), "--refine"
    yield (
        "certify",
        lambda: handful.certify(handful.FacilityLocation(X), select()(), k),
        None,
        "--certify",
    )
    for name in (
        "graph-cut",
        "log-determinant",
        "saturated-coverage",
        "dispersion",
        "feature-based",
    ):
        kind = getattr(handful, name.title().replace("-", ""))
        yield name, lambda: handful.maximize(kind(X), k), None, f"--objective {name}"
    radius = 0.02 * X.shape[1]
    yield "radius", select(radius=radius), None, f"--radius {radius}"
    yield "fewest picks", select(None, radius=radius), None, f"--radius {radius}"
    yield "smallest radius", select(radius="smallest"), None, "--radius smallest"
    yield "min distance", select(min_distance=radius / 4), None, f"--min-distance {radius / 4}"
    yield "gower", select(similarity="gower"), fit(similarity="gower"), "--similarity gower"
    bits = np.tile(X, 32)[:, :64] > np.linspace(1.1, 2.9, 64)
    np.save(folder / "bits.npy", bits)
    yield (
        "tanimoto",
        lambda: handful.select(bits, k, similarity="tanimoto"),
        lambda: Exemplars(k, similarity="tanimoto").fit(bits).predict(bits),
        "--vectors bits.npy --similarity tanimoto",
    )
    yield "all outputs", None, None, "--report r.html --plot p.png --assignments a.csv"


def timings(n: int, d: int, wanted: list[str]) -> dict[str, list[str]]:
    frame, k, found = table(n, d), n // 100, {}
    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(Path(folder, "rows.parquet"))
        for name, function, estimator, options in features(frame, k, Path(folder)):
            if wanted and name not in wanted:
                continue
            size = "" if name in ("budget", "coverage", "fewest picks") else f"-k {k}"
            others = "" if "--vectors" in options else "--exclude g,w,own"
            words = f"-m handful select rows.parquet {others} {size} {options}".split()

            def command() -> None:
                subprocess.run(
                    [sys.executable, *words], cwd=folder, check=True, capture_output=True
                )

            times = [
                call and seconds(call, 0.3, n == SIZES[d])
                for call in (function, estimator, command)
            ]
            found[name] = ["–" if t is None else f"{float(f'{t:.2g}'):g}" for t in times]
            print(n, name, found[name], file=sys.stderr, flush=True)
    return found


if __name__ == "__main__":
    for d, n in SIZES.items():
        usual, large = (timings(size, d, sys.argv[1:]) for size in (n, 10 * n))
        header(f"{n:,} → {10 * n:,} rows × {d}", "function s", "estimator s", "command s")
        for name in usual:
            pairs = zip(usual[name], large[name], strict=True)
            row(name, *(a if a == "–" else f"{a} → {b}" for a, b in pairs))
