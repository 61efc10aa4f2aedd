"""Radii, travel times, mixed tables and fingerprints through the command, with answers found by hand."""

from pathlib import Path

import pandas as pd
import pytest

DISTANCES = ("--similarity", "precomputed-distance")
FILES = {
    "line.csv": "name,v\na,4.5\nb,0.5\nc,10.5\nd,7.5\ne,2.5\n",
    "gaps.csv": "depot,Ash,Birch,Cedar,Dale\nNorth,2,3,40,\nMid,20,21,19,22\nSouth,inf,44,3,2\n",
    "areas.csv": "area,A,B\nAsh,4,20\nBirch,30,3\nCedar,40,9\n",
    "clinics.csv": "clinic,Ash,Birch,Cedar\nA,4,30,40\nB,20,3,9\n",
    "people.csv": "Area;People\ncedar;1\nASH;100\nBirch;1\n",
    "pairs.csv": "clinic,area,minutes,people\nA,Ash,4,100\nA,Birch,30,1\nB,Ash,20,100\nB,Birch,3,1\n",
    "survey.csv": "age,job\n30,nurse\n20,farmer\n32,nurse\n33,farmer\n54,nurse\n61,farmer\n,shop\n,shop\n",
    "bits.csv": f"name,print\nm1,{15:016b}\nm2,{7:016b}\nm3,{31:016b}\nm4,{7 << 13:016b}\n",
}


@pytest.fixture(autouse=True)
def files(command):
    for name, text in FILES.items():
        Path(name).write_text(text)


@pytest.mark.parametrize(
    ("words", "column", "picked", "told"),
    [
        ("line.csv -k 1 --radius 2", "name", "e", "3 of 5 rows are within 2 of a pick"),
        ("line.csv --radius 3 --certify", "name", "a c b", "5 of 5 rows"),
        ("line.csv --radius 3 --refine --certify", "name", "b d", "No fewer than 2"),
        ("line.csv -k 1 --radius smallest", "name", "a", "within 6 of a pick"),
        ("line.csv -k 2 --min-distance 5", "name", "a c", "at least 5 apart"),
        ("line.csv -k 2 --objective dispersion --given 2", "name", "b a", "spacing is 4"),
        (
            "line.csv -k 2 --objective dispersion --start farthest-pair",
            "name",
            "b c",
            "spacing is 10",
        ),
        ("gaps.csv -k 1 D", "depot", "Mid", "3 sites, 4 places"),
        ("gaps.csv -k 2 --refine D", "depot", "South North", "4 of 4 places are reached"),
        ("gaps.csv -k 1 --candidates North D", "depot", "North", "Out of reach: Dale."),
        ("areas.csv -k 1 --transpose D", "site", "B", "2 sites, 3 places"),
        (
            "clinics.csv -k 1 --targets people.csv --weight people D",
            "clinic",
            "A",
            "summed 'people'",
        ),
        ("pairs.csv -k 1 --pairs clinic,area,minutes", "clinic", "B", "2 sites, 2 places"),
        (
            "pairs.csv -k 1 --pairs clinic,area,minutes --weight people",
            "clinic",
            "A",
            "Picked 1 site",
        ),
        ("survey.csv -k 3", "age", "32 33 -", "as numbers: age; as categories: job"),
        ("survey.csv -k 1 --column-weights age=0", "age", "30", "gower distance"),
        ("bits.csv -k 2", "name", "m1 m4", "tanimoto distance"),
    ],
)
def test_picks_and_what_is_told(command, words, column, picked, told):
    words = [part for word in words.split() for part in (DISTANCES if word == "D" else [word])]
    result = command("select", *words)
    assert sorted(record[column] or "-" for record in result.records) == sorted(picked.split())
    assert told in result.err


def test_columns_of_booleans_are_bits(command):
    bits = [list(map(int, line.split(",")[1])) for line in FILES["bits.csv"].split()[1:]]
    pd.DataFrame(bits).astype(bool).add_prefix("bit").to_parquet("bits.parquet")
    result = command("select", "bits.parquet", "-k", 2, "--similarity", "tanimoto")
    assert result.rows == [0, 3] and result.records[0]["bit15"] == "True"


@pytest.mark.parametrize(
    ("name", "foot", "words"),
    [
        ("areas.csv", "Total,74,32\n", ["--transpose", *DISTANCES]),
        ("pairs.csv", "Total,,57,202\n", ["--pairs", "clinic,area,minutes"]),
    ],
)
def test_a_total_is_neither_a_site_nor_a_place(command, name, foot, words):
    clean = command("select", name, "-k", 2, *words)
    Path(name).write_text(FILES[name] + foot)
    result = command("select", name, "-k", 2, *words)
    assert result.out == clean.out and "Left out the totals" in result.err


def test_a_name_that_is_spelled_in_two_ways(command):
    Path("pairs.csv").write_text(FILES["pairs.csv"].replace("B,Ash", "B,ASH"))
    refusal = command("select", "pairs.csv", "-k", 1, "--pairs", "clinic,area,minutes", status=2)
    assert "line 4: 'ASH' is nearly 'Ash' of line 2" in refusal.err

    text = (
        FILES["survey.csv"]
        .replace("shop", "caf\u00e9", 1)
        .replace("shop", "Cafe\u0301")
        .replace("nurse", "nurse.", 1)
    )
    Path("accents.csv").write_text(text, "utf-8")
    results = (command("select", name, "-k", 3).records for name in ("survey.csv", "accents.csv"))
    clean, mixed = ([own["handful_gain"] for own in records] for records in results)
    assert mixed == clean


def test_a_place_with_no_route_has_no_pick(command):
    command(
        "select", "gaps.csv", "-k", 1, "--candidates", 0, *DISTANCES, "--assignments", "all.csv"
    )
    every = pd.read_csv("all.csv").set_index("place")
    assert every["handful_distance"].fillna(-1).to_dict() == {
        "Ash": 2,
        "Birch": 3,
        "Cedar": 40,
        "Dale": -1,
    }
    assert every["handful_pick_depot"].isna().tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    "words", [["survey.csv"], ["bits.csv"], ["pairs.csv", "--pairs", "clinic,area,minutes"]]
)
def test_an_earlier_output_is_given(command, words):
    command("select", *words, "-k", 1, "-o", "first.csv")
    assert (
        command("select", *words, "-k", 1, "--given", "first.csv").rows
        == command("select", *words, "-k", 2).rows[1:]
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("survey.csv --radius 5", "at most 1"),
        ("line.csv -k 1 --transpose", "needs a matrix"),
        ("line.csv -k 1 --column-weights v=2 --similarity euclidean", "only goes with"),
        ("pairs.csv -k 1 --pairs clinic,area", "three different columns"),
        (
            "pairs.csv -k 1 --pairs clinic,area,minutes --plot a.png",
            "--plot does not go with --pairs",
        ),
        ("pairs.csv -k 1 --pairs clinic,area,people --weight minutes", "is not as on"),
    ],
)
def test_refusals(command, words, message):
    assert message in command("select", *words.split(), status=2).err


def visits(name, days):
    Path(name).write_text(
        "day,clinic\n" + "".join(f"{day},{'AB'[i % 2]}\n" for i, day in enumerate(days))
    )


@pytest.mark.parametrize("extension", ["csv", "parquet", "jsonl", "xlsx"])
@pytest.mark.parametrize("spelling", ["2024-01-{}", "{}/01/2024", "2024-01-{}T08:30:00.25+02:00"])
def test_earlier_picks_are_known_by_their_dates(command, extension, spelling):
    days = [13, 14, 15, 16, 17, 28, 29, 30]
    visits("this.csv", map(spelling.format, days))
    visits("other.csv", map(spelling.format, days[::-1]))
    same = ("--similarity", "gower", "-k")
    command("select", "this.csv", *same, 2, "-o", f"first.{extension}")
    own = command("select", "this.csv", *same, 6, "--given", f"first.{extension}")
    assert own.rows == command("select", "this.csv", *same, 8).rows[2:]
    # In the other file those row numbers have other dates, so they can still be picked.
    other = command("select", "other.csv", *same, 8, "--given", f"first.{extension}")
    assert sorted(other.rows) == list(range(8))


def test_numbers_with_the_other_decimal_mark_do_not_vanish(command):
    Path("v.csv").write_text("plan;age;spend\na;20.5;1,5\nb;30.5;2,5\na;70.5;3,5\nb;40.5;9,5\n")
    refusal = command("select", "v.csv", "-k", 2, "--decimal", ".", status=2)
    assert "line 2: '1,5' in the column 'spend' is not a number" in refusal.err


NUMBERED = {
    "--pairs site,place,min": "site,place,min\n1,x,1\n1,y,50\n2,x,50\n2,y,1\n30,x,40\n30,y,40\n",
    "--similarity precomputed-distance --labels": "site,x,y\n1,1,50\n2,50,1\n30,40,40\n",
}


@pytest.mark.parametrize("words", NUMBERED)
def test_sites_whose_names_are_numbers(command, words):
    Path("sites.csv").write_text(NUMBERED[words])

    def run(*more, status=0):
        return command("select", "sites.csv", *words.split(), "-k", 1, *more, status=status)

    assert "Write names:1 or rows:1" in run("--given", 1, status=2).err
    assert run("--given", "names:1").records[0]["site"] == "2"
    assert run("--given", "rows:1").records[0]["site"] == "1"
    assert run("--candidates", 30).records[0]["site"] == "30"
    assert "no site named '7'" in run("--given", "30,7", status=2).err


@pytest.mark.parametrize("more", [[], ["--transpose"]])
def test_a_site_that_is_also_a_column(command, more):
    Path("square.csv").write_text("from,A,B,C\nA,0,1,9\nB,1,0,3\nC,9,3,0\n")
    words = ["--given", "A", "--assignments", "every.csv", *more]
    assert command("select", "square.csv", *DISTANCES, "-k", 1, *words).rows == [2]
    every = pd.read_csv("every.csv")
    assert every["from"].tolist() == list("ABC") and every.iloc[2, -1] == "C"


@pytest.mark.parametrize("more", [[], ["--radius", 2]])
def test_the_comparison_keeps_to_the_groups(command, more):
    # Each row's neighbour is of the other group, and its own group's rows are 10 apart.
    Path("two.csv").write_text(
        "v,g\n" + "".join(f"{10 * (i // 2) + i % 2},{i % 2}\n" for i in range(6))
    )
    words = ["--group", "g", "--within-groups", "--report", "r.html", *more]
    told = command("select", "two.csv", "-k", 4, *words).err
    assert ("is 66.7%, against 66.7%" if more else "is 3.333, against 3.333") in told


@pytest.mark.parametrize("bad", ["2021-02-30", "unknown", "0000-00-00", "13/01/2024"])
@pytest.mark.parametrize("row", [0, 17])
def test_a_bad_date_is_named(command, bad, row):
    visits("v.csv", [bad if i == row else f"2024-01-{1 + i:02}" for i in range(20)])
    refusal = command("select", "v.csv", "-k", 2, status=2).err
    assert f"line {row + 2}: {bad!r} in the column 'day' is not a date" in refusal


@pytest.mark.parametrize("spelling", ["2022-{:02}", "{}:30", "{:02}:30:15"])
def test_months_and_times_of_day(command, spelling):
    visits("v.csv", map(spelling.format, [1, 2, 3, 4, 5, 9, 10, 11]))
    result = command("select", "v.csv", "-k", 2, "--columns", "day")
    assert "as dates: day" in result.err and result.rows[1] == 6


def test_seasons_are_not_months(command):
    visits("v.csv", [f"{year}-{(year + 1) % 100:02}" for year in range(2006, 2014)] * 2)
    assert "as categories: day" in command("select", "v.csv", "-k", 2).err


def test_the_first_file_settles_the_order_of_day_and_month(command):
    visits("v.csv", ["01/02/2024", "02/01/2024", "25/01/2024"])
    visits("t.csv", ["02/01/2024"])
    assert command("select", "v.csv", "-k", 1, "--columns", "day", "--targets", "t.csv").rows == [1]


@pytest.mark.parametrize("yes", ["1", "Yes", "y", "TRUE"])
def test_yes_and_no_match_across_files(command, yes):
    Path("v.csv").write_text("age,active\n30,False\n31,True\n60,False\n61,True\n")
    Path("t.csv").write_text(f"age,active\n30,{yes}\n")
    assert command("select", "v.csv", "-k", 1, "--targets", "t.csv").rows == [1]


def test_categories_that_no_row_of_the_first_file_has_are_reported(command):
    Path("t.csv").write_text("age,job\n30,N\n40,F\n")
    told = command("select", "survey.csv", "-k", 1, "--targets", "t.csv", "-q").err
    assert "No value of 'job' in t.csv" in told


def test_a_named_column_may_have_many_categories(command):
    Path("v.csv").write_text("city,spend\n" + "".join(f"c{i % 90}x,{i % 7}\n" for i in range(300)))
    assert (
        "as categories: city" in command("select", "v.csv", "-k", 2, "--columns", "city,spend").err
    )
    Path("v.csv").write_text("city,plan\n" + "".join(f"c{i}x,{'ab'[i % 2]}\n" for i in range(300)))
    refusal = command("select", "v.csv", "-k", 2, "--column-weights", "city=2", status=2)
    assert "'city', which is not one of the features: plan" in refusal.err


@pytest.mark.parametrize("extension", ["csv", "jsonl", "xlsx"])
def test_earlier_picks_with_durations(command, extension):
    waits = pd.to_timedelta([1, 50, None, 9000, 3.5, 70], "h")
    pd.DataFrame({"wait": waits, "plan": list("ababab")}).to_parquet("v.parquet")
    command("select", "v.parquet", "-k", 5, "-o", f"first.{extension}")
    last = command("select", "v.parquet", "-k", 1, "--given", f"first.{extension}")
    assert last.rows == command("select", "v.parquet", "-k", 6).rows[5:]


def test_a_long_file_with_one_string_of_bits(command):
    Path("v.csv").write_text(f"name,print\nm,{'01' * 1024}\n" + "gap,\n" * 9000)
    assert command("select", "v.csv", "-k", 1).rows == [0]
