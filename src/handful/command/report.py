"""One page that explores a selection. Its size does not grow with the number of rows."""

import base64
import io
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from handful.command.comparison import Comparison
from handful.command.loading import Loaded
from handful.command.tables.arrow import as_python
from handful.command.tables.table import Table
from handful.figures import new_axes
from handful.figures.gains import draw_curves
from handful.figures.projection import Projection, shown_rows
from handful.inputs.arrays import Array
from handful.runtime.files import render
from handful.selection import Selection

_DOTS, _PICKS, _GROUPS, _WORST = 60_000, 2000, 300, 20
_MEMBERS, _COLUMNS, _CHARACTERS = 8, 16, 240


def _cells(table: Table, rows: Array) -> list[list[str]]:
    """Each row's number and first cells, cut short."""
    columns = [as_python(table.column(j, rows)) for j in range(min(len(table.names), _COLUMNS))]
    return [[str(row), *map(_short, cells)] for row, *cells in zip(rows, *columns, strict=True)]


def _short(cell: Any) -> str:
    text = (
        f"[{len(cell)} values]"
        if isinstance(cell, list)
        else f"{cell:.7g}"
        if isinstance(cell, float)
        else ""
        if cell is None
        else str(cell)
    )
    return text if len(text) <= _CHARACTERS else text[:_CHARACTERS] + "…"


def _packed(values: Array, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _members(
    covered: Loaded, labels: Array, similarities: Array, picks: int
) -> list[list[list[str]]]:
    """For each pick, some rows that it stands for, evenly spaced from the most similar to the least."""
    order = np.lexsort((-similarities, labels))
    ends = np.searchsorted(labels[order], np.arange(picks + 1))
    chosen = [
        order[np.linspace(a, b - 1, min(b - a, _MEMBERS)).round().astype(int)]
        for a, b in pairwise(ends)
    ]
    cells = iter(_cells(covered.table, covered.rows[np.concatenate([order[:0], *chosen])]))
    return [[next(cells) for _ in some] for some in chosen]


def _curve(comparison: Comparison) -> str:
    from matplotlib.ticker import LogLocator

    ax = draw_curves(new_axes(7, 4.6), comparison.ours, comparison.random, comparison.quantity)
    if comparison.is_distance and comparison.ours[0] > 20 * comparison.ours[-1] > 0:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set(major_formatter="{x:g}", minor_formatter="")
    ax.figure.savefig(picture := io.BytesIO(), format="png", bbox_inches="tight")  # type: ignore[union-attr]
    return base64.b64encode(picture.getvalue()).decode()


def write_report(
    path: Path,
    data: Loaded,
    covered: Loaded,
    picks: Selection,
    groups: Array | None,
    comparison: Comparison | None,
    summary: list[str],
    degrees: bool,
) -> None:
    """Write the page."""
    labels = picks.labels
    similarities = picks.similarities if picks.distances is None else -picks.distances
    assert labels is not None and similarities is not None and picks.weights is not None
    if len(labels) != len(covered.rows):  # a precomputed matrix covers columns, which have no cells
        labels, similarities = np.full(len(covered.rows), -1), np.full(len(covered.rows), np.nan)
    first, dots = picks.indices[:_PICKS], shown_rows(len(covered.rows), _DOTS)
    project, across = Projection(covered.X), slice(None, None, -1 if degrees else 1)
    places = np.vstack([project(data.X, first), project(covered.X, dots)])[:, across]
    places = (places - (places.min(axis=0) + places.max(axis=0)) / 2) / (
        np.ptp(places, axis=0).max() or 1
    )
    worst = np.argsort(similarities, kind="stable")[
        : _WORST * bool(np.isfinite(similarities).any())
    ]
    picked = Counter(picks.groups or [])
    sizes = Counter([] if groups is None else groups.tolist())
    page = render(
        "report.html",
        source=Path(data.table.source).name,
        summary=summary,
        closeness="similarity" if picks.distances is None else "distance",
        total_picks=len(picks),
        total_rows=len(covered.rows),
        dots=len(dots),
        projected=project.axes is not None,
        curve=comparison and _curve(comparison),
        groups=[(name, size, picked[name]) for name, size in sizes.most_common(_GROUPS)],
        more_groups=max(0, len(sizes) - _GROUPS),
        worst=zip(
            _cells(covered.table, covered.rows[worst]),
            labels[worst] + 1,
            np.abs(similarities[worst]),
            strict=True,
        ),
        data={
            "pickNames": ["row", *data.table.names[:_COLUMNS]],
            "rowNames": ["row", *covered.table.names[:_COLUMNS]],
            "picks": _cells(data.table, data.rows[first]),
            "weights": picks.weights[:_PICKS].tolist(),
            "counts": np.bincount(labels + 1, minlength=len(first) + 1)[
                1 : len(first) + 1
            ].tolist(),
            "members": _members(covered, labels, similarities, len(first)),
            "places": _packed(places, "<f4"),
            "labels": _packed(labels[dots], "<i4"),
        },
    )
    path.write_text(page, encoding="utf-8")
