"""The output holds the user's cells as they were, and a failure leaves nothing behind."""

import datetime
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from cases import blobs
from pyarrow import parquet

from handful.command import job

posix = pytest.mark.skipif(os.name != "posix", reason="it uses signals, limits and modes")


def rows_of(name):
    if name.endswith("xlsx"):
        header, *rows = openpyxl.load_workbook(name).active.values
        records = [dict(zip(header, row, strict=True)) for row in rows]
    elif name.endswith("jsonl"):
        records = list(map(json.loads, Path(name).read_text().splitlines()))
    else:
        records = parquet.read_table(name).to_pylist()
    return [
        list(record.values())[3:] for record in sorted(records, key=lambda one: one["handful_row"])
    ]


def test_json_records_come_out_as_they_came(command):
    lines = [
        '{"x":1,"y":2.50,"tools":[]}',
        '{"x":3.5,"y":1}',
        '{"y":4e0,"x":9,"n":12345678901234567890123}',
    ]
    Path("in.jsonl").write_text("\n".join(lines))
    words = ("select", "in.jsonl", "-k", 3, "--columns", "x,y")
    result = command(*words, "--assignments", "a.jsonl")
    assert sorted((one["x"], one["y"]) for one in result.records) == [
        ("1", "2.50"),
        ("3.5", "1"),
        ("9", "4e0"),
    ]
    command(*words, "-o", "out.jsonl")
    for row, line in zip(result.rows, Path("out.jsonl").read_text().splitlines(), strict=True):
        assert line.endswith(", " + lines[row][1:]) and json.loads(line)["handful_row"] == row


@pytest.mark.parametrize("name", ["o.jsonl", "o.parquet", "o.xlsx"])
def test_text_becomes_numbers_only_where_nothing_is_lost(command, name):
    Path("v.csv").write_text("section,plan,n,size,x,y\n3.1,5G,7,2 kg,1.50,2\n3.10,4G,,3 kg,7,5\n")
    command("select", "v.csv", "-k", 2, "--columns", "x,y,size", "-o", name)
    assert rows_of(name) == [["3.1", "5G", 7, "2 kg", 1.5, 2], ["3.10", "4G", None, "3 kg", 7, 5]]


def test_a_sheets_cells_keep_their_types(command):
    day, book = datetime.datetime(2026, 3, 1), openpyxl.Workbook()
    rows = [
        ["3.10", day, True, datetime.time(9, 30), 1],
        ["7", day.replace(hour=5), False, "n/a", 2.5],
    ]
    for row in [["id", "day", "ok", "at", "x"], *rows]:
        book.active.append(row)
    book.save("in.xlsx")
    for name in ("o.xlsx", "o.parquet", "o.jsonl"):
        command("select", "in.xlsx", "-k", 2, "--columns", "x", "-o", name)
        assert [row[0] for row in rows_of(name)] == ["3.10", "7"]
    assert rows_of("o.xlsx") == rows
    pd.DataFrame({"day": [day, day], "x": [1, 5]}).to_parquet("in.parquet")
    command("select", "in.parquet", "-k", 2, "-o", "o.xlsx")
    assert rows_of("o.xlsx") == [[day, 1], [day, 5]]


def test_what_a_format_cannot_hold_is_refused_before_the_run(command, monkeypatch):
    monkeypatch.setattr(job.Job, "select", None)
    pd.DataFrame({"x": [1, 5], "essay": ["a", "b" * 40_000]}).to_csv("t.csv", index=False)
    assert "'essay'" in command("select", "t.csv", "-k", 1, "-o", "o.xlsx", status=2).err
    with pa.ipc.new_file(
        "t.arrow", (table := pa.table({"x": [1.0], "empty": [{}]})).schema
    ) as file:
        file.write(table)
    assert (
        "o.parquet cannot hold"
        in command("select", "t.arrow", "-k", 1, "-o", "o.parquet", status=2).err
    )


def test_damaged_files_are_named(command):
    pd.DataFrame(blobs(50), columns=["x", "y"]).to_excel("t.xlsx", index=False)
    with zipfile.ZipFile("t.xlsx") as good, zipfile.ZipFile("bad.xlsx", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read(name)[: 1501 if "sheet1" in name else None])
    np.save("bad.npy", blobs(50))
    Path("bad.npy").write_bytes(Path("bad.npy").read_bytes().replace(b"}", b"|", 1))
    for name in ("bad.xlsx", "bad.npy"):
        assert command("select", name, "-k", 3, status=2).err.startswith(f"handful: {name} ")


def run_with(setup, *words):
    code = f"import os, signal, sys\nfrom handful.command import main, selecting\n{setup}\nsys.exit(main())"
    Path("tmp").mkdir(exist_ok=True)
    variables = {**os.environ, "TMPDIR": str(Path("tmp").resolve())}
    words = [sys.executable, "-c", code, "select", "t.npy", "-k", "900", "-q", *words]
    result = subprocess.run(words, env=variables, capture_output=True, text=True)
    assert sorted(path.name for path in Path().rglob("*")) == ["t.npy", "tmp"]
    return result


@posix
@pytest.mark.parametrize("name", ["o.xlsx", "o.parquet", "o.csv"])
def test_a_full_disk(command, name):
    np.save("t.npy", blobs(1000))
    result = run_with(
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))", "-o", name
    )
    assert (result.returncode, result.stderr) == (2, f"handful: {name}: File too large.\n")


@posix
def test_sigterm_leaves_nothing(command):
    np.save("t.npy", blobs(1000))
    stop = "selecting.write_plot = lambda *_: os.kill(os.getpid(), signal.SIGTERM)"
    result = run_with(stop, "--assignments", "a.csv", "--plot", "p.png")
    assert (result.returncode, result.stderr) == (143, "")


@posix
def test_an_output_gets_the_usual_permissions_or_keeps_its_own(command):
    np.save("t.npy", blobs(20))
    Path("private.csv").touch(0o600)
    command("select", "t.npy", "-k", 2, "-o", "new.csv", "--assignments", "private.csv")
    assert Path("new.csv").stat().st_mode == Path("t.npy").stat().st_mode
    assert Path("private.csv").stat().st_mode & 0o777 == 0o600
