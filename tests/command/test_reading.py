"""A file as people save it gives the clean file's picks, or a message that names the cause."""

import gzip
import io
import json
import lzma
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cases import blobs
from pyarrow import parquet
from scipy import sparse

import handful

X = blobs(40, 3).round(2)
EXPECTED = list(handful.select(X, 6))
MEASURES = [f"café {i}, no" for i in range(40)]
FRAME = pd.DataFrame(X, columns=["x", "y", "z"]).assign(name=MEASURES)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
EUROPEAN = FRAME.to_csv(index=False, sep=";", decimal=",")


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def workbook(file):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    for row in [
        [None, "Survey of 2026"],
        [],
        [None, *FRAME.columns],
        *([None, *r] for r in FRAME.values),
    ]:
        sheet.append(row)
    book.save(file)


EMBEDDED = pd.DataFrame({"id": range(40), "size": X[:, 0] * 99, "vector": X.tolist()})
FORMS = {
    "clean.csv": CLEAN,
    "d[1].csv": CLEAN,
    "tabs.tsv": FRAME.to_csv(index=False, sep="\t"),
    "pipes.txt": FRAME.to_csv(index=False, sep="|"),
    "european.csv": EUROPEAN,
    "european, no header.csv": EUROPEAN.split("\n", 1)[1],
    "quoted decimal commas.csv": FRAME.to_csv(index=False, decimal=","),
    "hint.csv": "sep=;\n" + EUROPEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "blank rows.csv": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title.csv": "Survey, 2026\n\n" + CLEAN,
    "padded title.csv": "Survey,,,\nExported,today,,\n" + CLEAN,
    "no header.csv": CLEAN.split("\n", 1)[1],
    "pandas index.csv": FRAME.to_csv(),
    "numbered columns.csv": pd.DataFrame(X).to_csv(index=False),
    "years.csv": FRAME.rename(columns={"x": 2019, "y": 2020, "z": 2021}).to_csv(index=False),
    "r.csv": FRAME.to_csv(index_label=False),
    "trailing commas.csv": CLEAN.replace('"\n', '",\n'),
    "spaces after commas.csv": CLEAN.replace(",", ", "),
    "thousands.csv": FRAME.assign(
        **{c: [f"${v * 1000:,.1f}" for v in FRAME[c]] for c in "xyz"}
    ).to_csv(index=False),
    "counters and codes.csv": FRAME.assign(
        trial=np.arange(40) % 8 + 1,
        UserID=X[:, 0].argsort(),
        area=[f"{i * 7:05}" for i in range(40)],
    ).to_csv(index=False),
    "accounts.csv": FRAME.assign(
        x=[f"({-v})" if v < 0 else v for v in FRAME.x], y=[f"{v} mm" for v in FRAME.y]
    ).to_csv(index=False),
    "total.csv": CLEAN + f"{X[:, 0].sum()},{X[:, 1].sum()},,Total\n",
    "sum and footer.csv": CLEAN + "{},{},{},Summe\n,,,Source: us\n".format(*X.sum(axis=0).round(2)),
    "sparse column.csv": FRAME.assign(rebate=[5, 9, 2] + [None] * 37).to_csv(index=False),
    "mixed.jsonl": "\n".join(
        json.dumps({"x": str(x) if i % 2 else x, "y": y, "z": z, "w": np.nan})
        for i, (x, y, z) in enumerate(X)
    ),
    "spaced.txt": written(lambda file: np.savetxt(file, X, "%8.2f", header="x y z")),
    "zipped.csv.gz": gzip.compress(CLEAN.encode()),
    "table.parquet": written(FRAME.to_parquet),
    "table.jsonl": FRAME.to_json(orient="records", lines=True),
    "embedded.parquet": written(EMBEDDED.to_parquet),
    "embedded.jsonl": EMBEDDED.to_json(orient="records", lines=True),
    "embedded.csv": EMBEDDED.to_csv(index=False),
    "book.xlsx": written(workbook),
    "utf16 with no mark.csv": CLEAN.encode("utf-16-le"),
    "packed.csv.xz": lzma.compress(CLEAN.encode()),
    "list.json": FRAME.to_json(orient="records", indent=2),
    "values.json": json.dumps(X.tolist()),
    "nested.jsonl": "\n".join(json.dumps({"at": {"x": x, "y": y}, "z": z}) for x, y, z in X),
    "table.feather": written(FRAME.to_feather),
    "stream.arrow": written(pl.from_pandas(FRAME).write_ipc_stream),
    "string views.arrow": written(
        lambda file: pl.from_pandas(FRAME).write_ipc(file, compat_level=pl.CompatLevel.newest())
    ),
    "tensors.parquet": written(
        lambda file: parquet.write_table(
            pa.table({"t": pa.FixedShapeTensorArray.from_numpy_ndarray(X[:, None].copy())}), file
        )
    ),
    "one.npz": written(lambda file: np.savez_compressed(file, X)),
    "labelled.npz": written(lambda file: np.savez(file, X=X, name=MEASURES)),
    "counts and ids.csv": FRAME.rename(columns={"x": "lines_of_code", "y": "phone_calls"})
    .assign(OBJECTID=np.arange(40) ** 2, STOREID=np.arange(40) * 3)
    .to_csv(index=False),
    "array.npy": written(lambda file: np.save(file, X)),
}


def save(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_picks(command, name):
    result = command("select", save(name, FORMS[name]), "-k", 6)
    assert result.rows == EXPECTED
    if "name" in result.records[0] and "spaces" not in name:
        assert [record["name"] for record in result.records] == [MEASURES[row] for row in EXPECTED]


@pytest.mark.parametrize("name", ["zipped.csv.gz", "table.parquet"])
def test_standard_input(name):
    words = [sys.executable, "-m", "handful", "select", "-", "-k", "15%"]
    output = subprocess.run(words, input=FORMS[name], capture_output=True, check=True).stdout
    assert pd.read_csv(io.BytesIO(output))["handful_row"].tolist() == EXPECTED


def with_line(number, text):
    lines = CLEAN.split("\n")
    return "\n".join([*lines[: number - 1], text, *lines[number:]])


REFUSED = {
    "line 9: '1.2.3' in the column 'y' is not a number": with_line(9, "1,1.2.3,3,a"),
    "line 10: 'inf'": with_line(8, '1,2,3,"a\nb"\n1,inf,3,c'),
    "line 30: 2 cells where the other rows have 4": with_line(30, "1,2"),
    "line 2: 5 cells": with_line(2, "1,2,3,a,b"),
    "line 40: a quoted cell does not end": with_line(40, '1,2,3,"a'),
    "line 3: '€7' in the column 'x'": "x\n$5\n€7\n$1\n",
    "as NumPy prints long ones": f"v\n{np.arange(2000.0)}\n".replace("\n ", " "),
    "--header or --no-header": "1.5,oops\n2.5,1\n4,7\n3,9\n",
    "--decimal": 'x,y\n"1,234",5\n"7,500",9\n"2,000",2\n',
    "one column with decimal commas": "x\n1,5\n2,25\n7,1\n",
    "is empty": "\n\n",
    "a header and no rows": "x,y\n",
    "--text": "a,b\nu,v\nw,z\n",
    "no usable rows": "x,y\n1.5,\n,2.5\n",
    "Choose one with --columns": json.dumps({"a": [1, 2], "b": [3, 4]}),
    "line 2: 3 numbers": '{"a": [1, 2]}\n{"a": [1, 2, 3]}\n{"a": [1, 5]}',
    "is one JSON object": FRAME.to_json(),
    "line 3: not valid JSON": '{"a": 1}\n{"a": 2}\n{"a": 3,}\n',
    "the array does not end": '[{"a": 1}, {"a": 2}',
    "a GeoJSON Polygon": json.dumps({"type": "Feature", "geometry": {"type": "Polygon"}}),
    "line 5: the byte 0xe8 is not utf-8": "a,x\nZürich,1\nb,2\nc,3\n".encode() + b"Gen\xe8ve,4\n",
    "line 3: the byte 0xcc": "a,x\nb,1\nМосква,2\n".encode("cp1251"),
    "and 3 if they are text": 'a,x\n"Best,1\nb,2\n15",3\n',
    "line 1: could be a header": "sample,1100.5,1102.7,1104.9\na,.1,.2,.1\nb,.2,.1,.3\nc,.5,.5,.6\n",
    "is HDF5": b"\x89HDF\r\n",
    "is a pickle": written(FRAME.to_pickle),
    "SciPy sparse matrix": written(lambda file: sparse.save_npz(file, sparse.eye_array(3).tocsr())),
    "has the arrays a, b": written(lambda file: np.savez(file, a=X, b=X[:5])),
    "rows cannot be read, and may be damaged": FORMS["table.parquet"][:-30],
    "never unpickled": written(lambda file: np.save(file, np.array([{}]))),
    "cannot be read": gzip.compress(CLEAN.encode())[:-20],
    "is not text": bytes([9, 9, 0, 7]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_is_named(command, message):
    assert message in command("select", save("rows", REFUSED[message]), "-k", 1, status=2).err


def test_options_settle_what_is_ambiguous(command):
    save("rows", REFUSED["--decimal"])
    assert command("select", "rows", "-k", 1, "--decimal", ",", "--scale", "none").rows == [0]
    assert command("select", "rows", "-k", 1, "--decimal", ".", "--scale", "none").rows == [2]
    save("rows", REFUSED["one column with decimal commas"])
    assert command("select", "rows", "-k", 1, "--delimiter", ";").records[0]["x"] == "2,25"


def test_missing_values_keep_the_files_row_numbers(command):
    frame = FRAME.astype(object)
    frame.loc[[0, 5], "y"], frame.loc[5, "z"] = "NA", ""
    result = command("select", save("gaps.csv", frame.to_csv(index=False)), "-k", 6)
    kept = np.delete(np.arange(40), [0, 5])
    assert result.rows == kept[handful.select(X[kept], 6)].tolist()
    assert "Left out 2 of 40 rows, for missing values in y (2), z (1)" in result.err


def test_subtotals_are_not_rows(command):
    parts = [FRAME[:25], FRAME[25:]]
    sums = [part[["x", "y", "z"]].sum().to_frame().T.assign(name="Area Total") for part in parts]
    frame = pd.concat([parts[0], sums[0], parts[1], sums[1]])
    frame.loc[3, "name"] = "Total Oil"
    result = command("select", save("areas.csv", frame.to_csv(index=False)), "-k", 6)
    assert result.rows == [row + (row >= 25) for row in EXPECTED]
    assert "totals of other rows, at line 27, line 43." in result.err


def test_a_grids_coordinates_are_not_counters(command):
    grid = np.indices((7, 7)).reshape(2, -1).T
    save("grid.csv", pd.DataFrame(grid, columns=["x", "y"]).to_csv())
    assert command("select", "grid.csv", "-k", 4).rows == list(handful.select(grid, 4))


def test_merged_and_blank_groups(command):
    frame = FRAME.assign(region=["east"] * 25 + ["west"] * 15)
    frame.set_index(["region", "name"]).to_excel("merged.xlsx")
    words = ("-k", 6, "--group", "region", "--within-groups")
    expected = handful.select(X, 6, groups=frame.region, within_groups=True)
    assert command("select", "merged.xlsx", *words).rows == list(expected)
    frame.loc[39, "region"] = ""
    result = command("select", save("one.csv", frame.to_csv()), *words)
    assert "Left out 1 of 40 rows, for missing values in region (1)" in result.err
    frame.loc[frame.region.duplicated(), "region"] = ""
    result = command("select", save("most.csv", frame.to_csv()), *words, status=2)
    assert "line 3: the group column 'region' is empty" in result.err


def test_earlier_picks_are_given_rows(command):
    np.save("vectors.npy", X)
    words = (save("names.csv", FRAME[["name"]].to_csv(index=False)), "--vectors", "vectors.npy")
    command("select", *words, "-k", 2, "-o", "first.xlsx")
    assert command("select", *words, "-k", 4, "--given", "first.xlsx").rows == EXPECTED[2:]
    save("names.csv", FRAME[["name"]][::-1].to_csv(index=False))
    assert "differs" in command("select", *words, "-k", 4, "--given", "first.xlsx", status=2).err


def test_scaling(command):
    grams = X * [1, 1000, 1]
    save("grams.csv", pd.DataFrame(grams, columns=list("abc")).to_csv(index=False))
    np.save("grams.npy", grams)
    raw, standard = list(handful.select(grams, 6)), list(handful.select(X / X.std(axis=0), 6))
    assert raw != standard
    assert command("select", "grams.csv", "-k", 6).rows == standard
    assert command("select", "grams.csv", "-k", 6, "--scale", "none").rows == raw
    assert command("select", "grams.npy", "-k", 6).rows == raw
    assert command("select", "grams.npy", "-k", 6, "--scale", "standard").rows == standard


def test_columns_and_degrees(command):
    degrees = X[:, :2] * [9, 19]
    save(
        "places.csv",
        pd.DataFrame({" Longitude": degrees[:, 1], "LAT": degrees[:, 0], "size": X[:, 2]}).to_csv(
            index=False
        ),
    )
    expected = list(handful.select(degrees, 6, similarity="haversine"))
    assert command("select", "places.csv", "-k", 6, "--exclude", "Size ").rows == expected
    assert command("select", "places.csv", "-k", 6, "--columns", "longitude, lat").rows == expected
    assert (
        "Did you mean 'size'"
        in command("select", "places.csv", "-k", 6, "--columns", "sise", status=2).err
    )


@pytest.mark.parametrize(
    "name",
    [
        "tables/airports.csv",
        "tables/cities.csv",
        "tables/penguins.csv",
        "tables/winequality-red.csv",
        "banking77_minilm.npy",
    ],
)
def test_public_data_needs_only_k(command, data, name):
    result = command("select", data / name, "-k", 20)
    assert len(set(result.rows)) == 20
    assert "% less)" in result.err


def test_text_is_embedded_once(command, data, monkeypatch):
    pytest.importorskip("sentence_transformers")
    questions = pd.read_csv(data / "tables/banking77_train.csv")[::50]
    questions = questions[questions["text"].str.len() < 120]  # the published vectors cut long ones
    questions.to_csv("questions.csv", index=False)
    result = command("select", "questions.csv", "-k", 5, "--text", "text")
    published = np.load(data / "banking77_minilm.npy")[questions.index]
    assert result.rows == list(handful.select(published, 5, similarity="cosine"))
    asked = command(
        "select",
        "questions.csv",
        "-k",
        1,
        "--text",
        "text",
        "--query",
        "my card was stolen",
        "--score-weight",
        1,
    )
    assert "stolen" in asked.records[0]["text"] or "lost" in asked.records[0]["text"]
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert command("select", "questions.csv", "-k", 5, "--text", "text").rows == result.rows
    assert (
        '".[text]"'
        in command("select", "questions.csv", "-k", 5, "--text", "category", status=2).err
    )
