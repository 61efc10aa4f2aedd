"""The rows, with the picks numbered."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from handful.figures import INK, PICK_COLOUR, ROW_COLOUR
from handful.figures.projection import Projection, shown_rows
from handful.inputs import checks
from handful.inputs.arrays import Array, is_dask
from handful.inputs.labels import check_order, group_codes, index_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHAPES = "os^DvP*X<>ph"
_MOST_ROWS, _MOST_NUMBERS = 200_000, 200
_IDLE_INK = "#555555"


def plot(X: Any, picks: Any, groups: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Draw the rows, and the picks with their order numbers, from 1.

    Rows of more than two columns are projected on their two principal components. Picks that
    gained nothing are hollow. The first 200 picks are numbered, as far as there is room.

    Args:
        X: The rows, shape (n, d).
        picks: A `Selection`, or row numbers.
        groups: A label for each row. The twelve largest groups get a marker shape each.
        ax: The matplotlib Axes to draw on; by default, a new figure's.
    """
    from matplotlib.markers import MarkerStyle

    rows = X if is_dask(X) else checks.matrix(X, "X")[0]
    picked = checks.row_numbers(picks, "picks", rows.shape[0])
    idle = getattr(picks, "gains", np.ones(len(picked))) == 0
    check_order(index_of(groups), "groups", index_of(X))
    names, shape_of = _shapes(groups, rows.shape[0])
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(9, 9.4))[1]
    project, shown = Projection(rows), shown_rows(rows.shape[0], _MOST_ROWS)
    points, marks = project(rows, shown), project(rows, picked)

    dot = float(np.clip(14_000 / len(shown), 0.6, 14))
    mark = float(np.clip(9000 / max(len(picked), 1), 6, 30))
    for i in range(max(len(names), 1)):
        scatter = partial(ax.scatter, marker=MarkerStyle(f"{_SHAPES}d"[i]))
        x, y = points[shape_of[shown] == i].T
        scatter(x, y, s=dot, c=ROW_COLOUR, lw=0, alpha=0.55, rasterized=len(shown) > 5000)
        x, y = marks[(shape_of[picked] == i) & ~idle].T
        scatter(x, y, s=mark, c=PICK_COLOUR, ec=INK, lw=0.5, zorder=3)
        x, y = marks[(shape_of[picked] == i) & idle].T
        scatter(x, y, s=mark, c="white", ec=PICK_COLOUR, lw=1.1, zorder=3)
    ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.05)
    ax.spines[["top", "right"]].set_visible(False)
    titles = checks.column_names(X) if project.axes is None else ["component 1", "component 2"]
    name_axes(ax, titles)

    numbered = _number(ax, marks, idle)
    rows_key = "rows" if len(shown) == rows.shape[0] else f"{len(shown):,} of the rows"
    picks_key = (
        "picks, numbered in order"
        if numbered == len(picked)
        else f"{len(picked):,} picks ({numbered} numbered)"
    )
    keys = [(rows_key, "o", ROW_COLOUR, ROW_COLOUR), (picks_key, "o", PICK_COLOUR, INK)]
    keys += [("picks that gained nothing", "o", "white", PICK_COLOUR)] * bool(idle.any())
    _legend(ax, keys + [(name, f"{_SHAPES}d"[i], "#999999", INK) for i, name in enumerate(names)])
    return ax


def name_axes(ax: "Axes", names: list[str]) -> None:
    """Label the axes with a user's column names, as plain text."""
    for axis, name in zip((ax.xaxis, ax.yaxis), names, strict=False):
        axis.set_label_text(str(name), parse_math=False)


def _shapes(groups: Any, n: int) -> tuple[list[str], Array]:
    """The name of each marker shape in use, and each row's shape."""
    if groups is None:
        return [], np.zeros(n, int)
    labels, codes = group_codes(groups, "groups")
    if len(codes) != n:
        raise ValueError(
            f"groups has {len(codes):,} labels, and X has {n:,} rows. Give one for each."
        )
    largest = np.argsort(-np.bincount(codes), kind="stable")[: len(_SHAPES)].tolist()
    largest.sort(key=lambda code: (len(str(labels[code])), str(labels[code])))
    shape_of = np.full(len(labels), len(largest))
    shape_of[largest] = range(len(largest))
    names = [f"{labels[code]!s:.24}" for code in largest]
    return names + ["other groups"] * (len(labels) > len(largest)), shape_of[codes]


def _number(ax: "Axes", marks: Array, idle: Array) -> int:
    """Write order numbers beside the marks, none over another, and count those that found room."""
    import textalloc
    from matplotlib.patheffects import withStroke

    if not len(marks):
        return 0
    first = marks[:_MOST_NUMBERS]
    ax.apply_aspect()
    ax.autoscale_view()
    ax.apply_aspect()
    pixels, point = ax.transData.transform(first), ax.figure.dpi / 72
    # Picks with room around them choose first, so that only those deep in a crowd need long
    # leaders.
    crowding = (np.linalg.norm(pixels[:, None] - pixels, axis=2) < 30 * point).sum(axis=1)
    order = np.argsort(crowding, kind="stable")
    _, _, texts, lines = textalloc.allocate(
        ax,
        *first[order].T,
        [str(i + 1) for i in order],
        x_scatter=first[:, 0],
        y_scatter=first[:, 1],
        scatter_sizes=np.full(len(first), 3.4 * point),
        textsize=8.5,
        textcolor=[_IDLE_INK if idle[i] else INK for i in order],
        margin=0.003,
        min_distance=0.008,
        max_distance=0.16,
        nbr_candidates=900,
        linecolor="#555555",
        linewidth=0.5,
        plot_kwargs={"zorder": 2, "scalex": False, "scaley": False},
        zorder=4,
        path_effects=[withStroke(linewidth=1.8, foreground="white")],
    )
    boxes: list[Any] = []
    for text, line in zip(texts, lines, strict=True):
        box = text and text.get_window_extent()
        if box and not box.count_overlaps(boxes):
            boxes.append(box)
        else:
            for artist in filter(None, (text, line)):
                artist.remove()
    return len(boxes)


def _legend(ax: "Axes", keys: list[tuple[str, str, str, str]]) -> None:
    from matplotlib.lines import Line2D
    from matplotlib.transforms import ScaledTranslation

    handles = [
        Line2D([], [], ls="", marker=marker, mfc=face, mec=edge, mew=0.7)
        for _, marker, face, edge in keys
    ]
    below = ax.transAxes + ScaledTranslation(0, -0.42, ax.figure.dpi_scale_trans)
    legend = ax.legend(
        handles,
        ["key"] * len(keys),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=4 if len(keys) <= 8 else 6,
        frameon=False,
        fontsize=9 if len(keys) <= 8 else 7,
        columnspacing=1.0,
        handletextpad=0.2,
    )
    for text, (name, *_) in zip(legend.get_texts(), keys, strict=True):
        text.set(
            text=name, parse_math=False
        )  # a user's label is plain text, even with $ or _ in it
