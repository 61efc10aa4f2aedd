"""The report, in a real browser."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import blobs
from playwright.sync_api import expect, sync_playwright

from handful.command import report_cells

HOSTILE = '</script><img src=x onerror="window.hit=1">'
X = blobs(300).round(3)
FRAME = pd.DataFrame(
    {
        "x": X[:, 0],
        "y": X[:, 1],
        "name": [f"n{i}" for i in range(300)],
        "kind": [HOSTILE, "b", "c"] * 100,
    }
)
PLAIN = ("rows.csv", "-k", 6, "--id", "name", "--group", "kind")


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium or pytest.skip("no Chromium"))


@pytest.fixture
def opened(browser, command):
    """Selects, and opens the report. It must raise no error, run no user's text and fetch nothing."""
    FRAME.to_csv("rows.csv", index=False)
    pages, trouble = [], []

    def open_report(*words, **window):
        command(
            "select", *words, "--report", "page.html", "--assignments", "all.csv", "-o", "picks.csv"
        )
        pages.append(page := browser.new_page(**window))
        page.on("pageerror", trouble.append)
        page.goto(Path("page.html").resolve().as_uri())
        page.on("request", lambda request: trouble.append(request.url))
        page.evaluate("report.then((own) => void Object.assign(window, { view: own.map }))")
        return page

    yield open_report
    for page in pages:
        assert page.evaluate("window.hit") is None
        page.close()
    assert not trouble


def column(page, table, name):
    return page.locator(f'#{table} td[data-name="{name}"]').all_text_contents()


def place(page, side, i):
    return page.evaluate(f"({{ x: view.x(view.{side}, {i}), y: view.y(view.{side}, {i}) }})")


def colour(page, at):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return bytes(
        page.evaluate("(at) => [...view.pen.getImageData(at.x, at.y, 1, 1).data]", at)[:3]
    ).hex()


def test_every_row_of_a_pick_can_be_read_from_the_map_or_the_keyboard(opened):
    page, every, picks = opened(*PLAIN), pd.read_csv("all.csv"), pd.read_csv("picks.csv")
    page.click("#map", position=place(page, "picks", 2))
    page.hover("#map", position={"x": 70, "y": 2})
    own = every[every["handful_pick"] == picks["handful_row"][2]]
    expect(page.locator("#detail h2")).to_have_text(f"Pick 3 stands for {len(own)} rows")
    while (more := page.locator("#members > button")).is_visible():
        more.click()
    assert column(page, "members", "name") == own.sort_values("handful_distance")["name"].tolist()

    page.locator("#picks td button").nth(4).press("Enter")
    expect(page.locator("#detail h2:focus")).to_contain_text("Pick 5 ")
    page.click("#back")
    expect(page.locator("#picks button:focus")).to_have_text("Pick 5")


def test_tables_sort_search_and_filter(opened):
    page, picks = opened(*PLAIN), pd.read_csv("picks.csv")
    page.locator("#picks th").get_by_text("x", exact=True).click()
    assert list(map(float, column(page, "picks", "x"))) == sorted(picks["x"])
    page.fill("#rows input", "N299")
    assert column(page, "rows", "name") == ["n299"]
    page.select_option("#group", label=HOSTILE)
    assert column(page, "picks", "kind") == [HOSTILE] * 2
    assert column(page, "groups", "picks") == ["2"] * 3


def test_the_worst_rows_and_given_rows_are_drawn_even_in_a_sample(opened, monkeypatch):
    monkeypatch.setattr(report_cells.Cells, "capacity", lambda _: 3)
    monkeypatch.setattr("handful.command.report._DOTS", 5)
    monkeypatch.setattr("handful.command.report._WORST", 20)
    page, every = opened(*PLAIN, "--given", "7"), pd.read_csv("all.csv")
    assert column(page, "rows", "name") == every.nlargest(20, "handful_distance")["name"].tolist()
    assert set(column(page, "rows", "pick")) <= {*column(page, "picks", "pick"), "a given row"}
    assert column(page, "given", "name") == ["n7"]
    assert colour(page, place(page, "rows", 0)) == "a3196f"
    assert colour(page, place(page, "given", 0)) == "009e73"


def test_the_map_leaves_scrolling_alone_and_zooms_pinches_and_resets(opened):
    page = opened(*PLAIN, has_touch=True)
    whole = page.evaluate("view.scale")
    page.hover("#map")
    before = page.evaluate("scrollY")
    page.mouse.wheel(0, 50)
    page.wait_for_function(f"scrollY > {before}")
    assert page.evaluate("view.scale") == whole
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.wait_for_function(f"view.scale > {whole}")
    page.click("#reset")
    assert page.evaluate("view.scale") == whole

    page.locator("#map").scroll_into_view_if_needed()
    y, touch = page.locator("#map").bounding_box()["y"] + 200, page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 50), ("touchMove", 100), ("touchMove", 150)):
        fingers = [{"x": 500 + side * apart, "y": y} for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_function(f"Math.abs(view.scale / {whole} - 3) < 0.01")


def test_places_across_longitude_180_stay_together_with_their_radius(opened):
    pd.DataFrame({"lat": [60, 60, 60, 61], "lon": [178, -179.5, -178, 179]}).to_csv(
        "isles.csv", index=False
    )
    page = opened("isles.csv", "-k", 1, "--radius", 100)
    across = dict(
        zip(
            column(page, "rows", "lon"),
            (place(page, "rows", i)["x"] for i in range(4)),
            strict=True,
        )
    )
    assert sorted(across, key=across.get) == ["178.0", "179.0", "-179.5", "-178.0"]
    ticks = {text: x for x, text in page.evaluate("view.ticks(0)")}
    assert ticks["-178°"] == pytest.approx(across["-178.0"], abs=0.1)
    degrees = page.evaluate("view.ring(view.picks, 0)[0][1] * view.data.map.axes[1].unit")
    assert degrees == pytest.approx(100 / 111.2, rel=0.01)
    assert column(page, "rows", "pick").count("out of reach") == 2


def test_cells_are_whole_and_readable_in_a_narrow_window(opened):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 20))).add_prefix("c")
    wide.assign(text="word " * 200 + "end", name=FRAME["name"]).to_parquet("wide.parquet")
    page = opened(
        "wide.parquet",
        "-k",
        3,
        "--id",
        "name",
        "--exclude",
        "text",
        viewport={"width": 360, "height": 700},
    )
    rows = list(map(int, column(page, "picks", "row")))
    assert list(map(float, column(page, "picks", "c19"))) == wide["c19"][rows].tolist()
    assert column(page, "picks", "name") == FRAME["name"][rows].tolist()
    page.locator("#chosen summary").click()
    expect(page.locator("#chosen details div")).to_be_visible()
    assert page.inner_text("#chosen details div").endswith("word end")
    assert page.evaluate(
        "[...document.querySelectorAll('html, .scroll')].every((own) => own.scrollWidth <= 360)"
    )


def test_a_rectangular_matrix_lists_its_places(opened):
    Path("minutes.csv").write_text("clinic,Ash,Birch,Cedar\nNorth,5,7,\nSouth,9,,\n")
    page = opened("minutes.csv", "-k", 1, "--similarity", "precomputed-distance")
    expect(page.locator("#detail h2")).to_have_text("Pick 1 stands for 2 places")
    assert column(page, "members", "place") == ["Ash", "Birch"]
    assert column(page, "rows", "distance") == ["no route", "7", "5"]


@pytest.mark.parametrize("kind", ["mixed", "bits", "no routes", "no picks"])
def test_every_kind_of_row_has_a_map_and_a_plot(opened, kind):
    rng, words = np.random.default_rng(0), ["-k", 0 if kind == "no picks" else 3]
    if kind == "bits":
        table = pd.DataFrame(
            {"bits": ["".join(map(str, row)) for row in rng.integers(2, size=(40, 64))]}
        )
    elif kind == "no routes":
        table = pd.DataFrame(
            np.where(rng.random((40, 40)) < 0.5, rng.random((40, 40)), np.inf)
        ).add_prefix("c")
        words += ["--similarity", "precomputed-distance"]
    else:
        days = pd.date_range("2020-01-01", periods=40).astype(str)
        table = FRAME[:40].assign(day=days, y=FRAME["y"].where(FRAME.index % 5 > 0))
        table = table.rename(columns={"x": "age", "y": "income"})
        table[30:].to_csv("owned.csv", index=False)
        words += ["--given", "owned.csv"] * (kind == "mixed")
    table.to_csv("own.csv", index=False)
    page = opened("own.csv", *words, "--plot", "picks.png")
    assert page.evaluate("[...view.rows].filter(Number.isFinite).length") == 80
    assert page.evaluate("view.given.length") == 20 * (kind == "mixed")
    assert Path("picks.png").read_bytes().startswith(b"\x89PNG")
