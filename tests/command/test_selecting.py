"""The command's options and outputs."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from cases import blobs

import handful
from handful.command.arguments import SIMILARITIES
from handful.command.tables import writing
from handful.similarities.catalogue import MEASURES

X = blobs(60).round(3)
RNG = np.random.default_rng(0)
COUNTRIES = np.array(["NA", "US", "007"] * 20)
WEIGHTS = RNG.integers(1, 9, 60)
SCORES = RNG.random(60).round(3)
HOSTILE = ["=1+1", '</script><img src=x onerror="window.hit=1">', "a\rb", "$x^$"]
FRAME = pd.DataFrame(
    {
        "x": X[:, 0],
        "y": X[:, 1],
        "cc": COUNTRIES,
        "zip": "00501",
        "tag": "0E8",
        "note": HOSTILE * 15,
        "owned": ["yes"] * 3 + [""] * 57,
    }
)
FRAME.loc[::2, "tag"], FRAME.loc[1::6, "tag"] = "ABC", "A1"


@pytest.fixture(autouse=True)
def rows_csv(command):
    FRAME.to_csv("rows.csv", index=False, quoting=1)
    FRAME.assign(w=WEIGHTS, s=SCORES).to_csv("more.csv", index=False, quoting=1)
    pd.DataFrame({"Y": X[:9, 1] + 1, "X": X[:9, 0] + 1, "w": WEIGHTS[:9]}).to_csv(
        "other.csv", index=False
    )
    np.save("vectors.npy", blobs(60, 20))


OPTIONS = {
    "rows.csv -k 10%": {"k": 6},
    "rows.csv --coverage 80%": {"coverage": 0.8},
    "rows.csv -k 5 --similarity Cosine": {"k": 5, "similarity": "cosine"},
    "rows.csv -k 5 --alpha 2 --p inf": {"k": 5, "similarity": handful.Exponential(2, np.inf)},
    "rows.csv --group cc --cap 2": {"groups": COUNTRIES, "caps": 2},
    "rows.csv --group cc --cap NA=3,US=0,007=1": {
        "groups": COUNTRIES,
        "caps": {"NA": 3, "US": 0, "007": 1},
    },
    "rows.csv -k 7 --group cc --cap none --floor NA=5": {
        "k": 7,
        "groups": COUNTRIES,
        "caps": None,
        "floors": {"NA": 5},
    },
    "rows.csv -k 6 --group cc --within-groups": {
        "k": 6,
        "groups": COUNTRIES,
        "within_groups": True,
    },
    "rows.csv -k 5 --given owned": {"k": 5, "given": [0, 1, 2]},
    "rows.csv -k 5 --given 4,9 --candidates 1,2,3,5,8,13": {
        "k": 5,
        "given": [4, 9],
        "candidates": [1, 2, 3, 5, 8, 13],
    },
    "rows.csv -k 5 --given other.csv": {"k": 5, "given": X[:9] + 1},
    "rows.csv -k 3 --targets other.csv --weight w": {
        "k": 3,
        "targets": X[:9] + 1,
        "sample_weight": WEIGHTS[:9],
    },
    "more.csv -k 5 --weight w --score s --score-weight 0.7": {
        "k": 5,
        "sample_weight": WEIGHTS,
        "scores": SCORES,
        "score_weight": 0.7,
    },
    "rows.csv -k 5 --query 1,2 --memory 50MB --threads 1": {"k": 5, "query": [1, 2]},
    "rows.csv -k 9 --refine --certify --group cc": {"k": 9, "refine": True, "groups": COUNTRIES},
    "more.csv --cost w --budget 20 --exclude s": {"costs": WEIGHTS, "budget": 20},
    "rows.csv -k 5 --optimizer stochastic --epsilon 0.5 --seed 4": {
        "k": 5,
        "optimizer": "stochastic",
        "epsilon": 0.5,
        "seed": 4,
    },
    "rows.csv -k 5 --vectors vectors.npy": {"X": blobs(60, 20), "k": 5},
}


@pytest.mark.parametrize("line", OPTIONS)
def test_the_command_agrees_with_the_function(command, line):
    result = command("select", *line.split(), "--report", "page.html")
    picks = handful.select(**{"X": X} | OPTIONS[line])
    assert result.rows == list(picks)
    assert [float(record["handful_gain"]) for record in result.records] == pytest.approx(
        picks.gains
    )
    assert [float(record["handful_weight"]) for record in result.records] == picks.weights.tolist()


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("graph-cut", handful.GraphCut),
        ("log-determinant", handful.LogDeterminant),
        ("saturated-coverage", handful.SaturatedCoverage),
        ("feature-based", handful.FeatureBased),
        ("set-cover", handful.SetCover),
        ("dispersion", handful.Dispersion),
    ],
)
def test_other_objectives(command, name, kind):
    np.save("amounts.npy", amounts := RNG.random((60, 5)))
    result = command("select", "amounts.npy", "-k", 5, "--objective", name, "--report", "page.html")
    assert result.rows == list(handful.maximize(kind(amounts), 5))


def test_the_certified_gap_is_told_and_reported(command):
    proof = str(handful.certify(handful.FacilityLocation(X), handful.select(X, 7), 7))
    assert (
        command("select", "rows.csv", "-k", 7, "--certify", "-q", "--report", "page.html").err
        == "Columns skipped (codes: cc, zip; not numbers: tag, note, owned).\n" + proof + "\n"
    )
    assert proof in Path("page.html").read_text()


def test_help_lists_every_similarity_and_loads_nothing_heavy():
    assert set(SIMILARITIES.split(", ")) == {*MEASURES, "exponential"}
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "handful", "select", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "--within-groups" in run.stdout
    assert "numpy" not in run.stderr


READERS = {
    "csv": lambda path: pd.read_csv(path, dtype=str, keep_default_na=False),
    "tsv": lambda path: pd.read_csv(path, dtype=str, keep_default_na=False, sep="\t"),
    "parquet": pd.read_parquet,
    "jsonl": lambda path: pd.DataFrame(map(json.loads, Path(path).read_text().splitlines())),
    "xlsx": lambda path: pd.read_excel(
        path, dtype=object, keep_default_na=False, engine="calamine"
    ),
}


@pytest.mark.parametrize("extension", READERS)
def test_cells_come_out_as_typed(command, extension):
    command("select", "rows.csv", "-k", 60, "-o", f"out.{extension}")
    out = READERS[extension](f"out.{extension}")
    assert list(out.columns) == ["handful_row", "handful_gain", "handful_weight", *FRAME.columns]
    original = FRAME.iloc[out["handful_row"].astype(int)]
    for column in ("cc", "zip", "tag", "note"):
        assert out[column].tolist() == original[column].tolist()
    assert [float(x) if extension.endswith("sv") else x for x in out["x"]] == original["x"].tolist()
    if extension == "xlsx":
        assert {cell.data_type for cell in openpyxl.load_workbook("out.xlsx").active["I"]} == {"s"}


def test_assignments(command):
    FRAME.assign(x=FRAME["x"].mask(FRAME.index == 4), key=[f"r{i}" for i in range(60)]).to_csv(
        "gap.csv", index=False, quoting=1
    )
    picked = command("select", "gap.csv", "-k", 5, "--assignments", "all.csv", "--id", "key").rows
    table, apart = pd.read_csv("all.csv"), np.linalg.norm(X[:, None] - X[picked], axis=2)
    assert table["handful_row"].tolist() == list(range(60))
    assert table.loc[4, ["handful_pick", "handful_distance"]].isna().all()
    table = table.drop(4)
    assert (
        table["handful_pick"].tolist()
        == np.array(picked)[apart.argmin(axis=1)][table.index].tolist()
    )
    assert np.allclose(table["handful_distance"], apart.min(axis=1)[table.index])
    assert table["handful_pick_key"].tolist() == [f"r{row:.0f}" for row in table["handful_pick"]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rows.csv -k 3 -o rows.csv", "never overwritten"),
        ("rows.csv -k 3 --report link.csv", "never overwritten"),
        ("absent.csv -k 3 -o nowhere/out.csv", "Cannot write nowhere/out.csv"),
        ("rows.csv -k 3 -o out.doc", "format"),
        ("rows.csv -k 3 -o a.csv --assignments ./a.csv", "same name"),
        ("absent.csv -k 3", "absent.csv: No such file"),
        ("rows.csv", "how many rows"),
        ("rows.csv -k lots", "not a count"),
        ("rows.csv -k 61", "only 60 rows"),
        ("rows.csv -k 3 --alpha 0", "alpha is 0"),
        ("rows.csv -k 3 --similarity cosin", "Did you mean"),
        ("rows.csv -k 3 --group country", "no column 'country'"),
        ("rows.csv -k 3 --given note", "not yes or no"),
    ],
)
def test_refusals_take_one_line(command, line, message):
    Path("link.csv").symlink_to("rows.csv")
    before = Path("rows.csv").read_bytes()
    assert message in command("select", *line.split(), status=2).err
    assert Path("rows.csv").read_bytes() == before


def test_a_failed_write_leaves_the_old_file(command, monkeypatch):
    def fail(columns, file, delimiter):
        file.write("half")
        if len(columns[0][1]) == 1:  # the trial before the run
            return
        raise OSError(28, "No space left on device")

    Path("out.csv").write_text("old")
    before = sorted(Path().iterdir())
    monkeypatch.setattr(writing, "write_text", fail)
    command("select", "rows.csv", "-k", 3, "-q", "-o", "out.csv", status=2)
    assert Path("out.csv").read_text() == "old"
    assert sorted(Path().iterdir()) == before


@pytest.mark.parametrize("ending", ["closed pipe", "Ctrl-C"])
def test_an_early_end_prints_no_traceback(ending):
    np.save("many.npy", blobs(20_000))
    words = [sys.executable, "-m", "handful", "select", "many.npy", "-k", "100%", "-q"]
    with subprocess.Popen(
        words,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        if ending == "Ctrl-C":
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait() == {"closed pipe": 141, "Ctrl-C": 130}[ending]


def test_a_ctrl_c_that_python_drops_still_stops_the_command(tmp_path):
    script = """
import signal, sys, time
from handful.command import main, selecting

class Callback:
    def __del__(self):
        raise KeyboardInterrupt

def run(arguments):
    Callback()
    for _ in range(1000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
selecting.run = run
sys.exit(main(["select", "rows.csv"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (130, b"")


@pytest.mark.parametrize(
    ("objective", "name", "value"),
    [
        ("graph-cut", "redundancy", 9.0),
        ("log-determinant", "regularization", 0.001),
        ("saturated-coverage", "saturation", 0.9),
        ("feature-based", "concave", "log1p"),
        ("feature-based", "concave", 9.0),
    ],
)
def test_an_objectives_parameters(command, objective, name, value):
    np.save("rows.npy", X := np.abs(blobs(80, 4)))
    f = getattr(handful, objective.title().replace("-", ""))(X, **{name: value})
    result = command("select", "rows.npy", "-k", 6, "--objective", objective, f"--{name}", value)
    gains = [float(record["handful_gain"]) for record in result.records]
    assert gains == pytest.approx(handful.maximize(f, 6).gains)
    assert (
        "only goes with" in command("select", "rows.npy", "-k", 6, f"--{name}", value, status=2).err
    )
