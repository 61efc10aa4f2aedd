"""A file is read right, or refused with the option that settles it."""

import json
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from cases import blobs
from pyarrow import parquet

import handful
from handful.command.tables.embedding import DEFAULT_MODEL, Embedder

MATRIX = ("--similarity", "precomputed-distance")


def save(name, text):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def column(result, name):
    return [
        record[name] for record in sorted(result.records, key=lambda one: int(one["handful_row"]))
    ]


@pytest.mark.parametrize(
    "texts",
    [
        ['"Best ever', "plain", 'is 15"', "ok"],
        ['"Open', "a", "b", "c"],
        ['"Hi" she said', '"Hi"', "a", "b"],
    ],
)
@pytest.mark.parametrize("quoted", [False, True])
def test_tsv_with_and_without_quoting(command, texts, quoted):
    texts = [*texts, "two\nlines\tand a tab" if quoted else "last"]
    frame = pd.DataFrame({"text": texts, "x": [1, 5, 2, 9, 4]})
    plain = "text\tx\n" + "".join(f"{text}\t{x}\n" for text, x in frame.to_numpy())
    save("q.tsv", frame.to_csv(sep="\t", index=False) if quoted else plain)
    assert column(command("select", "q.tsv", "-k", 5), "text") == texts


def test_options_for_quotes_and_encodings_are_obeyed(command):
    save("q.csv", 'a,x\n"Best,1\nb,7\n15",3\n')
    assert len(command("select", "q.csv", "-k", "100%", "--no-quotes").rows) == 3
    assert len(command("select", "q.csv", "-k", "100%", "--quotes").rows) == 1
    save("ru.csv", "a;x\nМосква;1\nТверь;7\n".encode("cp1251"))
    words = ("select", "ru.csv", "-k", 1, "--delimiter", ";", "--encoding")
    assert "line 2: the byte 0xcc" in command(*words, "utf-8", status=2).err
    command(*words, "cp1251", "-o", "first.csv")
    assert column(command(*words, "cp1251", "--given", "first.csv"), "a") == ["Тверь"]


def test_numbers_as_names_in_a_matrix(command):
    D = np.abs(np.subtract.outer(at := np.array([0, 4, 9, 30, 33]), at))
    zones = pd.Index([101, 205, 310, 412, 550], name="zone")
    for name, frame, options in [
        ("square", pd.DataFrame(D, zones, zones), ()),
        ("wide", pd.DataFrame(D, zones, zones + 0.01)[:4], ["--header"]),
        ("words", pd.DataFrame(D, zones, list("ABCDE")), ["--labels"]),
    ]:
        frame.to_csv(name)
        (record,) = command("select", name, "-k", 1, *MATRIX, *options).records
        assert (record["zone"], record["handful_weight"]) == ("310", "5")
    assert "--labels or --no-labels" in command("select", "words", "-k", 1, *MATRIX, status=2).err
    save("tracts", "depot,20.01,13.02,40.01\nNorth,12.5,14.2,40.1\nMid,25.3,24.9,23.7\n")
    assert "--header or --no-header" in command("select", "tracts", "-k", 1, *MATRIX, status=2).err


@pytest.mark.parametrize("names", [list("ABC"), [7, 12, 30]])
def test_a_list_of_pairs_is_no_matrix(command, names):
    pairs = [(a, b, i + 0.5) for i, a in enumerate(names) for b in names]
    pd.DataFrame(pairs, columns=["origin", "destination", "minutes"]).to_csv("od.csv", index=False)
    assert (
        "each pair of origin, destination"
        in command("select", "od.csv", "-k", 1, *MATRIX, status=2).err
    )


@pytest.mark.parametrize(
    ("last", "kept"),
    [
        ("Sum,172,66", 4),
        ("Summit,510,207", 4),
        (",510,207", 4),
        ("Total,510,207", 3),
        ("TOTAL:,510,69", 3),
    ],
)
def test_a_total_says_so_and_adds_up(command, last, kept):
    save("t.csv", f"name,height,weight\nAnn,160,55\nBob,180,82\nCy,170,70\n{last}\n")
    result = command("select", "t.csv", "-k", "100%", "-q")
    assert len(result.rows) == kept
    assert result.err == "Left out the totals of other rows, at line 5.\n" * (kept == 3)


def test_what_is_left_out_is_told_under_quiet(command):
    save("t.csv", "Survey\nzip,x,y\n10115,1,2\n80331,,3\n50667,4,9\n")
    told = command("select", "t.csv", "-k", 1, "-q").err
    assert all(words in told for words in ("the title", "codes: zip", "1 of 3 rows"))


def test_coordinates_beside_other_numbers(command):
    X = blobs(30) * [5, 15]
    frame = pd.DataFrame({"people": X[:, 0] ** 2, "lon": X[:, 1], "lat": X[:, 0]})
    frame.to_csv("my towns.csv", index=False)
    told = command("select", "my towns.csv", "-k", 4, status=2).err
    on_globe, as_numbers = (
        shlex.split(line.split(" ;")[0]) for line in told.split("run: handful ")[1:]
    )
    expected = list(handful.select(X, 4, similarity="haversine"))
    assert command(*on_globe).rows == expected
    assert command(*as_numbers).rows == list(handful.select(frame / frame.std(), 4))
    points = [{"type": "Point", "coordinates": [lon, lat]} for lat, lon in X]
    features = [
        {"type": "Feature", "properties": {"name": "A"}, "geometry": point} for point in points
    ]
    save("t.geojson", json.dumps({"type": "FeatureCollection", "features": features}, indent=1))
    assert command("select", "t.geojson", "-k", 4).rows == expected


@pytest.mark.parametrize("extension", ["csv", "xlsx", "jsonl", "parquet"])
def test_given_rows_add_up(command, extension):
    X = blobs(20).round(3)
    pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "s": np.arange(20) ** 2}).to_csv("t.csv", index=False)
    words = ("select", "t.csv", "-k", 2, "--score", "s", "--score-weight", 1)
    one, two = f"1.{extension}", f"2.{extension}"
    command(*words, "-o", one)
    command(*words, "--given", one, "-o", two)
    assert command(*words, "--given", one, "--given", two, "--given", "15").rows == [14, 13]
    save("more.csv", "x,y\n50,50\n")
    assert command(*words, "--given", one, "--given", "more.csv", "--given", 17).rows == [16, 15]


def test_a_version_1_picks_file_is_read_back(command):
    save("t.csv", "name,plan\na,5G\nb,4G\nc,5G\n")
    np.save("v.npy", np.array([[0.0, 0], [1, 0], [9, 9]]))
    # That version wrote 5G as 5 in the typed formats.
    save(
        "1.jsonl",
        '{"handful_row": 2, "handful_gain": 1.5, "handful_weight": 3, "name": "c", "plan": 5}',
    )
    save("1.csv", "handful_row,handful_gain,handful_weight,name,plan\n2,1.5,3,c,5G\n")
    for name in ("1.csv", "1.jsonl"):
        assert command("select", "t.csv", "--vectors", "v.npy", "-k", 2, "--given", name).rows == [
            0,
            1,
        ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-k 2", "given twice"),
        ("--header --no-header", "given twice"),
        ("--group a --cap u=1,u=2", "names a group twice"),
        ("--sheet one", "--sheet does not apply"),
        ("--labels", "only go with a precomputed"),
        ("--epsilon 0.5", "--epsilon needs --optimizer stochastic"),
        ("--approximate --stop-at-zero", "--approximate does not go with --stop-at-zero"),
    ],
)
def test_no_option_is_ignored(command, words, message):
    save("t.csv", "a,x\nu,1\nv,5\n")
    assert message in command("select", "t.csv", "-k", 1, *words.split(), status=2).err


def test_repeated_lists_of_columns_add_up(command):
    pd.DataFrame(X := blobs(30, 4), columns=list("abcd")).to_csv("t.csv", index=False)
    for option, names in (("--columns", "ab"), ("--exclude", "cd")):
        result = command("select", "t.csv", "-k", 4, option, names[0], option, names[1])
        assert result.rows == list(handful.select(X[:, :2], 4))


@pytest.mark.parametrize(
    ("marker", "folder", "message"),
    [
        ("t/_delta_log/0.json", "t", "Delta Lake"),
        ("t/metadata/v1.metadata.json", "t/data", "Iceberg"),
        ("pictures/cats/1.JPG", "pictures", "holds images"),
    ],
)
def test_folders_that_are_refused(command, marker, folder, message):
    for path in (Path(marker), Path("t/data/part.parquet")):
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"x": [1.0]}).to_parquet(path)
    assert message in command("select", folder, "-k", 1, status=2).err


def test_hive_partitions_and_nested_fields_are_columns(command):
    X, scores = blobs(40), np.random.default_rng(0).random(40)
    areas = np.repeat(["007", "a/b"], 20)
    table = pa.table({"v": X.tolist(), "meta": [{"score": s} for s in scores], "area": areas})
    parquet.write_to_dataset(table, "hive", ["area"])
    save("t.jsonl", "\n".join(map(json.dumps, table.to_pylist())))
    expected = handful.select(X, 6, groups=areas, scores=scores)
    for name in ("hive", "t.jsonl"):
        result = command("select", name, "-k", 6, "--group", "area", "--score", "meta.score")
        assert result.rows == list(expected)
        assert [record["area"] for record in result.records] == expected.groups
        assert list(result.records[0])[3:] == ["v", "meta", "area"]


def test_nanoseconds_without_pandas(command):
    times = pa.array([1, 10**9], pa.timestamp("ns"))
    parquet.write_table(
        pa.table({"x": [1.0, 5.0], "t": times, "r": pa.StructArray.from_arrays([times], ["t"])}),
        "t.parquet",
    )
    save("pandas.py", "raise ModuleNotFoundError")  # the working folder comes first on the path
    code = "import sys; from handful.command import main; sys.exit(main())"
    words = [
        sys.executable,
        "-c",
        code,
        "select",
        "t.parquet",
        "-k",
        "2",
        "--assignments",
        "a.xlsx",
        "--id",
        "t",
    ]
    assert subprocess.check_output(words, text=True).count("00:00:00.000000001") == 2


def test_a_long_run_of_spaces(command):
    save("s.csv", f"t,x\na{' ' * 200_000}z,1\n1{' ' * 200_000}2,3\nc,9\n")
    start = time.process_time()
    assert "rows" in command("select", "s.csv", "-k", 61, status=2).err
    assert time.process_time() - start < 20  # a pattern that backtracks takes many minutes


def test_memory_covers_reading(command):
    pd.DataFrame(blobs(30_000, 4)).to_csv("t.csv.gz", index=False)
    told = command("select", "t.csv.gz", "-k", 3, "--memory", "10MB", status=2).err
    assert "Reading alone" in told
    enough = told.split("Pass --memory ")[1].split()[0]
    assert len(command("select", "t.csv.gz", "-k", 3, "--memory", enough).rows) == 3


def test_whole_texts_and_chats_are_embedded(command):
    pytest.importorskip("sentence_transformers")
    prompt = "You are a careful assistant who follows the house rules. " * 60
    topics = ["My card was stolen."] * 3 + ["How do I bake rye bread?"] * 2
    chats = [
        [{"role": "system", "content": prompt}, {"role": "user", "content": topic}]
        for topic in topics
    ]
    chats[4][1]["content"] = [{"type": "text", "text": topics[4]}]
    save("chats.jsonl", "\n".join(json.dumps({"messages": chat}) for chat in chats))
    result = command("select", "chats.jsonl", "-k", 2, "--text", "messages")
    assert (result.rows, column(result, "handful_weight")) == ([0, 3], ["3", "2"])
    assert "English" in result.err


def test_the_cache_goes_by_the_models_revision(monkeypatch):
    hub, files = pytest.importorskip("huggingface_hub"), set()
    for commit in ("abc", "def", "abc"):
        config = f"snapshots/{commit}/config.json"
        monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_, config=config: config)
        files.add(Embedder(DEFAULT_MODEL, False)._cache_file(["text"]))
    assert len(files) == 2
