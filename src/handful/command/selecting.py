"""`handful select`."""

import io
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from handful.command import say
from handful.command.comparison import compare
from handful.command.loading import Loaded, Loader
from handful.command.report import write_report
from handful.figures import new_axes
from handful.figures.picks import name_axes, plot
from handful.files import check_writable, whole_file
from handful.front import select
from handful.objectives.facility_location import FacilityLocation
from handful.selection import Selection
from handful.similarities.catalogue import Exponential, Similarity
from handful.tables import writing

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def run(arguments: Namespace) -> None:
    """Read, select, write."""
    _check_options(arguments)
    loader = Loader(arguments)
    own_weight = None if arguments.targets else arguments.weight
    data = loader.load(arguments.file, (own_weight, arguments.score), arguments.vectors)
    covered = loader.load(arguments.targets, (arguments.weight,)) if arguments.targets else data
    if arguments.assignments:
        writing.check_format(arguments.assignments, len(covered.table))
    problem = _problem(arguments, loader, data, covered)
    running = {
        "memory": arguments.memory,
        "threads": arguments.threads,
        "progress": arguments.progress,
    }
    groups = (
        None
        if arguments.group is None
        else np.array(data.table.texts(data.table.find(arguments.group)), object)[data.rows]
    )
    picks = select(
        data.X,
        arguments.k,
        coverage=arguments.coverage,
        groups=groups,
        caps=arguments.cap,
        floors=arguments.floor,
        within_groups=arguments.within_groups,
        scores=data.values(arguments.score),
        query=arguments.query and loader.query(arguments.query),
        score_weight=arguments.score_weight,
        **problem,
        **running,
    )

    name = problem["similarity"] if isinstance(problem["similarity"], str) else "exponential"
    summary = [
        *loader.notes,
        f"Picked {len(picks):,} rows by {name} similarity: {picks.stop_reason}.",
    ]
    degrees = name == "haversine"
    comparison = None
    if len(picks) and (arguments.report or not arguments.quiet):
        comparison = compare(FacilityLocation(data.X, **problem), picks, running)
        summary.append(comparison.sentence())
    if arguments.assignments:
        writing.write(_assignments(data, covered, picks, arguments.id), arguments.assignments)
    if arguments.plot:
        _draw(data, picks, groups, loader, degrees, arguments.plot)
    if arguments.report:
        write_report(arguments.report, data, covered, picks, groups, comparison, summary, degrees)
    for line in () if arguments.quiet else summary:
        say(line)
    _write_picks(data, picks, arguments.output)


def _check_options(arguments: Namespace) -> None:
    """Refuse what is bound to fail, before any work."""
    if (
        arguments.k is None
        and arguments.coverage is None
        and not isinstance(arguments.cap, int | dict)
    ):
        raise ValueError(
            "Say how many rows to pick: -k 50, -k 10%, --coverage 95%, or --group with --cap."
        )
    if not arguments.group and (
        arguments.cap != "proportional" or arguments.floor is not None or arguments.within_groups
    ):
        raise ValueError("--cap, --floor and --within-groups need --group COL.")
    if arguments.model and not arguments.text:
        raise ValueError("--model needs --text COL.")
    if arguments.text and (arguments.columns or arguments.vectors):
        raise ValueError(
            "--text makes the features, so it does not go with --columns or --vectors."
        )
    inputs = [
        Path(name)
        for name in (arguments.file, arguments.targets, arguments.given, arguments.vectors)
        if name
    ]
    inputs += [Path("/dev/stdin")] * (arguments.file == "-")
    outputs = [
        path
        for path in (arguments.output, arguments.assignments, arguments.report, arguments.plot)
        if path
    ]
    for path in outputs:
        check_writable(path, inputs)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ValueError("Two outputs have the same name. Give each its own.")
    for path in filter(None, (arguments.output, arguments.assignments)):
        writing.check_format(path)
    if arguments.plot and arguments.plot.suffix.lower() not in _PICTURES:
        raise ValueError(
            f"Cannot tell the format of {arguments.plot}. End its name in {', '.join(_PICTURES)}."
        )


def _similarity(arguments: Namespace, kind: str) -> Similarity:
    name, tuned = arguments.similarity, arguments.alpha is not None or arguments.p is not None
    if tuned and name not in (None, "exponential", "gaussian"):
        raise ValueError(f"--alpha and --p belong to the exponential similarity, not to {name}.")
    if tuned or name == "exponential":
        return Exponential(arguments.alpha, 2.0 if arguments.p is None else arguments.p)
    return name or {"degrees": "haversine", "text": "cosine"}.get(kind, "euclidean")


def _problem(arguments: Namespace, loader: Loader, data: Loaded, covered: Loaded) -> dict[str, Any]:
    """The options that make the objective."""
    given = candidates = None
    if arguments.given and (given := data.chosen(arguments.given)) is None:
        if not Path(arguments.given).exists():
            raise ValueError(
                f"--given {arguments.given!r} is not a column, a list of row numbers or a file."
            )
        given = loader.load(arguments.given).X
    if arguments.candidates and (candidates := data.chosen(arguments.candidates)) is None:
        raise ValueError(
            f"--candidates {arguments.candidates!r} is not a column or a list of row numbers."
        )
    return {
        "similarity": _similarity(arguments, loader.features.kind),
        "targets": None if covered is data else covered.X,
        "sample_weight": covered.values(arguments.weight),
        "given": given,
        "candidates": candidates,
    }


def _write_picks(data: Loaded, picks: Selection, path: Path | None) -> None:
    rows = data.rows[picks.indices]
    own = {"handful_row": rows, "handful_gain": picks.gains, "handful_weight": picks.weights}
    columns = [
        (name, pa.nulls(len(rows)) if values is None else pa.array(values))
        for name, values in own.items()
    ]
    columns += writing.columns_of(data.table, rows, path)
    if path:
        writing.write(columns, path)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    writing.write_text(columns, sys.stdout)


def _assignments(
    data: Loaded, covered: Loaded, picks: Selection, id_column: str | None
) -> writing.Columns:
    """A line for every row of the file. A row that was left out, or has no pick, has empty cells."""
    assert picks.labels is not None and picks.similarities is not None
    total, rows = len(covered.table), covered.rows
    if len(picks.labels) != len(rows):  # the columns of a precomputed matrix
        total, rows, id_column = len(picks.labels), np.arange(len(picks.labels)), None
    pick, similarity = np.full(total, -1), np.full(total, np.nan)
    pick[rows], similarity[rows] = (
        np.append(data.rows[picks.indices], -1)[picks.labels],
        picks.similarities if picks.distances is None else picks.distances,
    )
    pick_rows = pa.array(pick, mask=pick < 0)
    columns = [
        ("handful_row", pa.array(np.arange(total))),
        ("handful_pick", pick_rows),
        (
            "handful_similarity" if picks.distances is None else "handful_distance",
            pa.array(similarity, from_pandas=True),
        ),
    ]
    if id_column:
        j = data.table.find(id_column)
        columns += [
            (data.table.names[j], covered.table.column(own))
            for own in covered.table.matches(id_column)
        ]
        columns.append(
            (f"handful_pick_{data.table.names[j]}", data.table.column(j).take(pick_rows))
        )
    return columns


def _draw(
    data: Loaded, picks: Selection, groups: Any, loader: Loader, degrees: bool, path: Path
) -> None:
    order = slice(None, None, -1 if degrees else 1)  # a map has longitude across
    ax = plot(data.X[:, order], picks, groups, new_axes())
    if data.X.shape[1] == len(loader.names) == 2:
        name_axes(
            ax, [name + " (standardised)" * bool(loader.scale) for name in loader.names[order]]
        )
    ax.set_title(f"{len(picks):,} picks from {Path(data.table.source).name}", parse_math=False)
    with whole_file(path) as draft:
        ax.figure.savefig(draft, format=path.suffix[1:].lower())  # type: ignore[union-attr]
