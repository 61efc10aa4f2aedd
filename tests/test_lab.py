import json
import math
import re

import numpy as np
import pandas as pd
import pytest
from cases import blobs
from reference import Textbook, distances, under_caps

import handful
from handful.command import main


def test_the_similarities_span_what_the_lab_asks():
    exponentials = [s for s in handful.lab.SIMILARITIES if isinstance(s, handful.Exponential)]
    alphas, powers = {s.alpha for s in exponentials}, {s.p for s in exponentials}
    assert len(alphas) >= 10
    assert max(alphas) / min(alphas) > 1e4
    assert len(powers) >= 10
    assert {1, 2, math.inf} <= powers


def test_the_whole_lab(tmp_path):
    assert (
        main(
            ["lab", "--out", str(tmp_path), "--seed", "3", "-n", "200", "-k", "12", "--blocks", "3"]
        )
        == 0
    )
    results = json.loads((tmp_path / "results.json").read_text())
    table = pd.read_csv(tmp_path / "points.csv", converters={"x": float, "y": float})
    X, page = table[["x", "y"]].to_numpy(), (tmp_path / "index.html").read_text()
    assert (handful.lab.points(200, seed=3) == X).all()
    caps = (table["block"].value_counts() // 10).to_dict()
    for half, allows, count in (
        ("size_limit", under_caps([0] * 200, 12), 12),
        ("matroid", under_caps(table["block"], caps), sum(caps.values())),
    ):
        for similarity, run in zip(handful.lab.SIMILARITIES, results[half], strict=True):
            Textbook(X, similarity).replay(
                handful.FacilityLocation(X, similarity=similarity).evaluate(run["indices"]), allows
            )
            assert len(run["indices"]) == count
            assert run["mean_distance"] == pytest.approx(
                distances(X[run["indices"]], X, "euclidean").min(axis=0).mean()
            )
            assert (
                run["outlier_picks"]
                == (np.flatnonzero(table["cluster"][run["indices"]] == "outliers") + 1).tolist()
            )
            assert f'src="{run["plot"]}"' in page
    assert all(
        (tmp_path / link).exists() for link in re.findall(r'(?:src|href)="(?!#|data:)(.*?)"', page)
    )

    assert set(re.findall(r'href="#(.*?)"', page)) <= set(re.findall(r'id="(.*?)"', page))
    narrow, wide = (results["size_limit"][i] for i in (1, 6))
    cluster, *counts = re.search(
        rf'densest cluster is the (.*?),.*? gets (\d+) picks under <a href="{narrow["plot"]}">.*?, and '
        rf'(\d+) under <a href="{wide["plot"]}">',
        page,
    ).groups()
    assert cluster == "dense knot"
    assert list(map(int, counts)) == [
        (table["cluster"][run["indices"]] == cluster).sum() for run in (narrow, wide)
    ]


def test_ones_own_points_and_similarities(tmp_path):
    X = np.vstack([blobs(60), [[90, 90]]])
    results = handful.lab.run(X, ["gaussian", lambda A, V: (A @ V.T) ** 2], out=tmp_path, k=5)
    assert results["clusters"]["outliers"] == 1
    assert len(list(tmp_path.glob("*.png"))) == 4


def test_the_lab_keeps_its_input(tmp_path, capsys):
    np.savetxt(tmp_path / "points.csv", blobs(50), delimiter=",")
    assert main(["lab", "--out", str(tmp_path), "--file", str(tmp_path / "points.csv")]) == 2
    assert "never overwritten" in capsys.readouterr().err
