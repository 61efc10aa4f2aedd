import base64
import gzip
import json
import re

import numpy as np
import pandas as pd
import pytest
from cases import blobs

import handful

X = blobs(1200, 6)
TABLE = pd.DataFrame(
    {
        "id": [f"{i:05}" for i in range(1200)],
        "kind": list("abc") * 400,
        "w": np.arange(1200) % 5,
        "embedding": list(X),
    }
)


@pytest.fixture
def folder(tmp_path):
    """Twelve shards, so that part 10 sorts after part 2, with an empty one and a marker file."""
    (tmp_path / "shards").mkdir()
    for i in range(13):
        TABLE[100 * i : 100 * i + 100].to_parquet(
            tmp_path / f"shards/part.{i}.parquet", index=False
        )
    (tmp_path / "shards/_SUCCESS").touch()
    return tmp_path / "shards"


@pytest.mark.parametrize("approximate", [[], ["--approximate"]])
def test_a_folder_reads_as_one_file(folder, command, miniature, tmp_path, approximate):
    TABLE.to_parquet("whole.parquet")
    options = ["-k", 30, "--id", "id", "--group", "kind", "--weight", "w", *approximate]
    whole = command("select", "whole.parquet", *options, "--assignments", "a.csv")
    extras = ["--assignments", "b.csv", "--report", "r.html", "--plot", "p.png"]
    sharded = command("select", folder, *options, *extras)
    expected = handful.select(
        X, 30, groups=TABLE.kind, sample_weight=TABLE.w, approximate=bool(approximate)
    )
    assert sharded.rows == list(expected) and sharded.out == whole.out
    assert sharded.err.splitlines()[1:] == whole.err.splitlines()[1:]
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()
    packed = re.search(r'id="data">(.*?)<', (tmp_path / "r.html").read_text("utf-8"))[1]
    shown = json.loads(gzip.decompress(base64.b64decode(packed)))["picks"]["columns"][0]
    assert shown == TABLE.id[expected.indices].tolist()


def test_missing_values_and_scaling_span_the_shards(command, miniature, tmp_path):
    table = pd.DataFrame(X * [1, 1, 1, 1, 1, 500], columns=list("uvwxyz"))
    table.loc[700, "v"] = np.nan
    table.to_parquet("whole.parquet")
    (tmp_path / "shards").mkdir()
    table[:600].to_parquet("shards/a.parquet", index=False)
    table[600:].iloc[:, ::-1].to_parquet("shards/b.parquet", index=False)
    for options in ([], ["--similarity", "euclidean"]):
        whole, sharded = (
            command("select", name, "-k", 20, "--approximate", *options)
            for name in ("whole.parquet", "shards")
        )
        assert sharded.rows == whole.rows
        assert ("gower" in sharded.err) == (not options)
    assert "Left out 1 of 1,200 rows" in sharded.err and "Standardised" in sharded.err


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: np.save(folder / "x.npy", X), "both Parquet and .npy"),
        (lambda folder: [path.unlink() for path in folder.iterdir()], "no Parquet or .npy"),
        (lambda folder: (folder / "z.parquet").write_text("PAR1"), "z.parquet cannot be read"),
        (
            lambda folder: TABLE[["id"]].to_parquet(folder / "z.parquet"),
            "z.parquet does not have the same columns",
        ),
        (
            lambda folder: TABLE.assign(embedding=list(X[:, :3])).to_parquet(folder / "z.parquet"),
            "vectors of 3 numbers",
        ),
    ],
)
def test_a_bad_folder(folder, command, spoil, message):
    spoil(folder)
    assert message in command("select", folder, "-k", 3, "--approximate", status=2).err


def test_refusals(folder, command):
    assert (
        "one of the shards"
        in command("select", folder, "-k", 3, "-o", folder / "part.1.parquet", status=2).err
    )
    assert (
        "needs --approximate"
        in command("select", folder, "-k", 3, "--scheduler", "tcp://127.0.0.1:1", status=2).err
    )
    assert (
        "does not go with"
        in command("select", folder, "-k", 3, "--approximate", "--certify", status=2).err
    )
