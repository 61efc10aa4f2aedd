"""Redraw the manual's pictures, but for the scaling plot, which the benchmarks draw."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from matplotlib import pyplot

import handful

IMAGES = Path(__file__).parent / "images"
X = handful.lab.points()

with tempfile.TemporaryDirectory() as folder:
    chosen = [
        "euclidean",
        handful.Exponential(0.004),
        handful.Exponential(4000),
        "weighted-squared-cosine",
    ]
    results = handful.lab.run(similarities=chosen, out=folder)
    for name, run in zip(
        ("euclidean", "narrow", "wide", "cosine"), results["size_limit"], strict=True
    ):
        shutil.copy(Path(folder, run["plot"]), IMAGES / f"lab-{name}.png")
    shutil.copy(Path(folder, results["matroid"][0]["plot"]), IMAGES / "lab-matroid.png")

squares = np.unique(np.floor(X / 4), axis=0, return_inverse=True)[1]
reach = handful.similarity_matrix(X, similarity=handful.Exponential(2.0))
objectives = {
    "FacilityLocation": handful.FacilityLocation(X),
    "GraphCut (Gaussian, α = 8; λ = 20)": handful.GraphCut(
        X, similarity=handful.Exponential(8), redundancy=20
    ),
    "SaturatedCoverage (Gaussian; α = 0.02)": handful.SaturatedCoverage(
        X, similarity="gaussian", saturation=0.02
    ),
    "LogDeterminant": handful.LogDeterminant(X),
    "Dispersion": handful.Dispersion(X),
    "FeatureBased (nearness to each row)": handful.FeatureBased(reach),
    "SetCover (4 × 4 squares, by their rows)": handful.SetCover(
        np.eye(squares.max() + 1)[squares], weights=np.bincount(squares)
    ),
    "FacilityLocation + Modular (x)": handful.FacilityLocation(X) + 15 * handful.Modular(X[:, 0]),
}
figure, axes = pyplot.subplots(2, 4, figsize=(16, 8.4))
figure.subplots_adjust(0.01, 0.01, 0.99, 0.96, 0.04, 0.1)
for ax, (title, f) in zip(axes.flat, objectives.items(), strict=True):
    handful.plot(X, handful.maximize(f, 20), ax=ax).get_legend().remove()
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig(IMAGES / "objectives.png", dpi=90)
