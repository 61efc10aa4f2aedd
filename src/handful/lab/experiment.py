"""Run the lab, and write its plots, data and page."""

import csv
import json
import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

from handful.api.certify import certify
from handful.api.maximize import maximize
from handful.constraints.partition import Partition
from handful.figures import new_axes
from handful.figures.picks import plot
from handful.inputs import checks
from handful.inputs.arrays import Array, is_sparse
from handful.lab import findings, setup
from handful.lab.labels import name_clusters
from handful.lab.measures import (
    Run,
    cluster_sizes,
    densest_cluster,
    distances,
    guess_clusters,
    measure,
    shared,
)
from handful.objectives.facility_location import FacilityLocation
from handful.runtime.files import render, whole_file
from handful.runtime.progress import running
from handful.selection import ZeroGainWarning
from handful.similarities.catalogue import Similarity


def run(
    points: Any = None,
    similarities: Sequence[Similarity] = setup.SIMILARITIES,
    *,
    out: str | PathLike[str] = "lab-output",
    n: int = 1000,
    k: float = 50,
    blocks: int = 5,
    seed: int = 0,
    progress: bool | None = None,
) -> dict[str, Any]:
    """Do the whole lab, and return what it writes to `results.json`.

    Args:
        points: One's own points, shape (n, 2), up to 20,000. By default, `points(n, seed)`.
        similarities: Anything that `select` takes as a similarity of vectors.
        out: The folder for `index.html`, the plots, `points.csv` and `results.json`.
        n: How many points to make, if none are given.
        k: How many picks the size limit allows.
        blocks: How many blocks the random partition has.
        seed: The seed of the points and the partition.
        progress: Whether to show a bar, as in `select`.
    """
    X, clusters = _points(points, n, seed)
    block, caps = setup.partition(len(X), blocks, seed)
    if (k := checks.size(k, len(X))) == 0 or not any(caps.values()):
        raise ValueError(
            "k is 0: there is nothing to compare."
            if k == 0
            else f"Every block has under 10 of the {len(X)} points, so every cap is 0. Use fewer blocks."
        )
    if isinstance(similarities, str) or not len(similarities):
        raise ValueError("similarities must be a list of at least one similarity.")
    objectives = [FacilityLocation(X, similarity=similarity) for similarity in similarities]
    folder = Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    free: list[Run] = []
    capped: list[Run] = []
    with (
        running(progress=progress) as resources,
        warnings.catch_warnings(action="ignore", category=ZeroGainWarning),
    ):
        for number, f in enumerate(objectives, 1):
            resources.report("running the lab", number - 1, len(objectives))
            stem = folder / f"size-{number:02}"
            free.append(_record(X, clusters, f, k, None, stem, names_clusters=number == 1))
            one = _record(
                X, clusters, f, Partition(block, caps), block, folder / f"matroid-{number:02}"
            )
            as_many = maximize(f, len(one.indices), progress=False)
            capped.append(
                replace(
                    one,
                    free_value=as_many.value,
                    free_mean_distance=float(distances(X, as_many).mean()),
                    shared_with_free=len(set(one.indices) & set(as_many)),
                )
            )

    sizes, densest = cluster_sizes(clusters), densest_cluster(X, clusters)
    results = {
        "seed": seed,
        "n": len(X),
        "k": k,
        "clusters": sizes,
        "blocks": [
            {"block": i, "size": int((block == i).sum()), "cap": cap} for i, cap in caps.items()
        ],
        "size_limit": [_as_json(one) for one in free],
        "matroid": [_as_json(one) for one in capped],
    }
    page = render(
        "lab.html",
        **results,
        own_points=points is not None,
        free=free,
        capped=capped,
        free_findings=findings.about_similarities(free, sizes, densest),
        capped_findings=[
            findings.about_the_matroid(capped),
            *findings.about_similarities(capped, sizes, densest),
        ],
        shared=shared,
        with_runs=findings.with_runs,
        value_lost=findings.value_lost,
    )
    for name, text in (
        ("index.html", page),
        ("results.json", json.dumps(results, indent=1, allow_nan=False)),
    ):
        with whole_file(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")
    with (
        whole_file(folder / "points.csv") as draft,
        draft.open("w", newline="", encoding="utf-8") as file,
    ):
        csv.writer(file).writerows(
            [("x", "y", "cluster", "block"), *zip(*X.T.tolist(), clusters, block, strict=True)]
        )
    return results


def _points(points: Any, n: int, seed: int) -> tuple[Array, Array]:
    X = None if points is None else checks.matrix(points, "points")[0]
    if (count := checks.whole(n, "n") if X is None else X.shape[0]) > setup.MOST_POINTS:
        raise ValueError(
            f"The lab draws every point, so it takes at most {setup.MOST_POINTS:,}, not {count:,}."
        )
    if X is None:
        return setup.labelled_points(n, seed)
    if X.shape[1] != 2 or is_sparse(X):
        raise ValueError(
            f"The lab takes points in the plane, in two dense columns, and these have {X.shape[1]}."
        )
    with warnings.catch_warnings(action="ignore", category=ZeroGainWarning):
        return X.astype(float), guess_clusters(X.astype(float))


def _record(
    X: Array,
    clusters: Array,
    f: FacilityLocation,
    limit: int | Partition,
    block: Array | None,
    stem: Path,
    names_clusters: bool = False,
) -> Run:
    """Select, then plot, certify and measure."""
    name, picks = setup.name(f.similarity), maximize(f, limit, progress=False)
    gap = certify(f, picks, limit, progress=False).gap
    words = re.findall(r"[\w.-]+", name.replace("α", "alpha").replace("∞", "inf"), re.ASCII)
    path = stem.with_name("-".join([stem.name, *words]) + ".png")
    size = f"k = {len(picks)}" if block is None else f"partition matroid, {len(picks)} picks"
    ax = plot(X, picks, None if block is None else [f"block {i}" for i in block], new_axes())
    ax.set_title(f"{name}; {size}\n{setup.formula(f.similarity)}", fontsize=13)
    if names_clusters:
        name_clusters(ax, X, clusters)
    with whole_file(path) as draft:
        ax.figure.savefig(draft)  # type: ignore[union-attr]
    alpha, p = (getattr(f.similarity, parameter, None) for parameter in ("alpha", "p"))
    return measure(X, clusters, picks, name, alpha and float(alpha), p and float(p), path.name, gap)


def _as_json(one: Run) -> dict[str, Any]:
    return asdict(one) | {"p": "inf" if one.p == math.inf else one.p}
