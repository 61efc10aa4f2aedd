"""One offline page that explores a selection. Past a few megabytes, it holds a sample of the rows."""

import base64
import gzip
import io
import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from handful.command.comparison import Comparison
from handful.command.flat_map import Side, flat_map, outline
from handful.command.job import Job
from handful.command.report_cells import Cells
from handful.command.summary import unit_of
from handful.figures import new_axes
from handful.figures.gains import draw_curves
from handful.figures.projection import shown_rows
from handful.inputs.arrays import Array
from handful.runtime.files import render
from handful.selection import Selection
from handful.similarities.formula import EARTH_RADIUS

_DOTS, _WORST, _MARKED = 60_000, 200, 20  # the worst-covered rows are always listed
_GIVEN, _OUT_OF_REACH = -1, -2  # in place of a pick


def write_report(
    path: Path, job: Job, picks: Selection, comparison: Comparison | None, summary: list[str]
) -> None:
    """Write the page."""
    assert picks.labels is not None and picks.similarities is not None and picks.weights is not None
    sites = Cells(job.data, job.loader)
    places = sites if job.covered is job.data else Cells(job.covered, job.loader)
    most_sites = sites.capacity()
    most_places = most_sites if places is sites else places.capacity()
    closeness = picks.similarities if picks.distances is None else picks.distances
    worst_first = np.argsort(closeness if picks.distances is None else -closeness, kind="stable")
    has_given = job.coverage.has_given & ((picks.similarities > 0) | (picks.covered is None))
    labels = np.where(picks.labels >= 0, picks.labels, np.where(has_given, _GIVEN, _OUT_OF_REACH))

    # The last picks make way if there are too many, but never one that a worst-covered row has.
    cited = labels[worst_first[:_WORST]]
    shown = np.union1d(np.arange(min(len(picks), most_sites)), cited[cited >= 0])
    listed = _listed_rows(labels, worst_first, shown, most_places)
    drawn = np.append(listed, np.setdiff1d(shown_rows(len(labels), _DOTS), listed))

    given = job.problem["given"]
    given_rows = given if isinstance(given, np.ndarray) and given.ndim == 1 else np.empty(0, int)
    has_outside = given is not None and given is not given_rows
    sides = [(job.covered.X, drawn), (job.data.X, picks.indices[shown])]
    sides.append((given, np.arange(len(given))) if has_outside else (job.data.X, given_rows))

    sizes = Counter([] if job.groups is None else job.groups.tolist())
    picked, codes = Counter(picks.groups or []), {name: i for i, name in enumerate(sorted(sizes))}

    def groups_of(rows: Array) -> list[int] | None:
        return None if job.groups is None else [codes[name] for name in job.groups[rows]]

    data = {
        "thing": "place" if job.covered.X is None else "row",
        "closeness": "similarity" if picks.distances is None else "distance",
        "unit": unit_of(job).strip(),
        "marked": min(_MARKED, len(labels) // 5 + 1),
        "groups": [(name, sizes[name], picked[name]) for name in codes],
        "picks": sites.of(picks.indices[shown])
        | {
            "numbers": shown.tolist(),
            "weights": _numbers(picks.weights[shown], 12),
            "gains": _numbers(picks.gains[shown]),
            "counts": np.bincount(labels[labels >= 0], minlength=len(picks))[shown].tolist(),
            "groups": groups_of(picks.indices[shown]),
        },
        "rows": places.of(listed)
        | {
            "picks": labels[drawn].tolist(),
            "closeness": _numbers(closeness[listed]),
            "groups": groups_of(drawn) if job.covered is job.data else None,
        },
        "given": sites.of(given_rows[:most_sites]),
        "map": None if job.covered.X is None else _map(job, sides, picks.radius),
    }
    packed = gzip.compress(json.dumps(data, allow_nan=False).encode(), 4, mtime=0)
    page = render(
        "report.html",
        data=data,
        packed=base64.b64encode(packed).decode(),
        source=Path(job.data.table.source).name,
        summary=summary,
        total_picks=len(picks),
        total_rows=len(labels),
        given=len(sides[2][1]),
        has_unreached=bool((labels == _OUT_OF_REACH).any()),
        hidden_columns=max(sites.hidden, places.hidden),
        weight=job.arguments.weight,
        objective=job.arguments.objective.replace("-", " "),
        curve=comparison and _curve(comparison),
    )
    path.write_text(page, encoding="utf-8")


def _listed_rows(labels: Array, worst_first: Array, shown: Array, most: int) -> Array:
    """The rows that fit, worst first: the very worst, and as many for each pick, evenly spaced."""
    rows = worst_first[(labels[worst_first] < 0) | np.isin(labels[worst_first], shown)]
    if len(rows) <= most:
        return rows
    order = np.argsort(labels[rows], kind="stable")
    _, starts, counts = np.unique(labels[rows[order]], return_index=True, return_counts=True)
    place = np.empty(len(rows), np.int64)
    place[order] = np.arange(len(rows)) - np.repeat(starts, counts)
    strides = np.empty(len(rows), np.int64)
    strides[order] = np.repeat(-(-counts * len(counts) // most), counts)
    return rows[(place % strides == 0) | (np.arange(len(rows)) < _WORST)]


def _numbers(values: Array, digits: int = 6) -> list[float | None]:
    return [float(f"{x:.{digits}g}") if abs(x) < np.inf else None for x in values.tolist()]


def _map(job: Job, sides: list[Side], radius: float | None) -> dict[str, Any]:
    """Places are sent in float32, so they are taken from their middle, in units of their extent."""
    flat = flat_map(job, sides)
    everything = np.concatenate(flat.places)
    middle = (everything.min(axis=0) + everything.max(axis=0)) / 2
    extent = float(np.ptp(everything, axis=0).max()) or 1.0
    for axis, centre in zip(flat.axes, middle.tolist(), strict=True):
        axis.offset, axis.unit = axis.offset + axis.unit * centre, axis.unit * extent
    has_ring = radius is not None and 0 < radius < np.inf and not flat.is_projected
    ring = outline(job, radius) if has_ring and radius else None
    rows, picks, given = (
        base64.b64encode(((own - middle) / extent).astype("<f4").tobytes()).decode()
        for own in flat.places
    )
    return {
        "rows": rows,
        "picks": picks,
        "given": given,
        "axes": [asdict(axis) for axis in flat.axes],
        "isGlobe": flat.is_globe,
        "isProjected": flat.is_projected,
        "ring": None if ring is None else (ring / extent).tolist(),
        "arc": radius / EARTH_RADIUS if has_ring and radius and flat.is_globe else None,
    }


def _curve(comparison: Comparison) -> str:
    from matplotlib.ticker import LogLocator

    ax = draw_curves(new_axes(7, 4.6), comparison.ours, comparison.random, comparison.quantity)
    if comparison.is_distance and np.nanmax(comparison.ours) > 20 * comparison.ours[-1] > 0:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set(major_formatter="{x:g}", minor_formatter="")
    ax.figure.savefig(picture := io.BytesIO(), format="png", bbox_inches="tight")  # type: ignore[union-attr]
    return base64.b64encode(picture.getvalue()).decode()
