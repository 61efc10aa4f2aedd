"""`handful select`."""

import io
import sys
import tempfile
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from handful.command import say
from handful.command.columns import role_columns
from handful.command.job import Job, check_choices
from handful.command.loading import Loaded, Loader
from handful.command.plot import write_plot
from handful.command.report import write_report
from handful.command.summary import findings
from handful.command.tables import shards, writing
from handful.command.travel import load_matrix
from handful.engines.choice import sparing_compilation
from handful.inputs import checks
from handful.runtime.device import open_device
from handful.runtime.files import check_writable, whole_file
from handful.selection import Selection

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def run(arguments: Namespace) -> None:
    """Read, select, write."""
    _check_options(arguments)
    with sparing_compilation(), ExitStack() as held:
        if arguments.scheduler:
            from handful.runtime.cluster import connected

            held.enter_context(connected(arguments.scheduler))
        _select(arguments)


def _inputs(arguments: Namespace) -> list[Path]:
    names = (arguments.file, arguments.targets, arguments.vectors, *(arguments.given or ()))
    return [Path("/dev/stdin" if name == "-" else name) for name in names if name]


def _select(arguments: Namespace) -> None:
    loader = Loader(arguments)
    if loader.is_matrix:
        data, covered = load_matrix(loader)
    else:
        needed = (None if arguments.targets else arguments.weight, arguments.score, arguments.cost)
        covered = data = loader.load(loader.read(arguments.file), needed, arguments.vectors)
        if arguments.targets:
            covered = loader.load(loader.read(arguments.targets), (arguments.weight,))
    _check_outputs_fit(arguments, loader, data, covered)
    job = Job(arguments, loader, data, covered)
    picks, sentence = job.select()

    summary, comparison = [*loader.notes, sentence, *findings(job, picks)], None
    proof = [str(job.certify(picks))] if arguments.certify else []
    summary += proof
    if len(picks) and (arguments.report or not arguments.quiet):
        comparison = job.compare(picks)
        summary.append(comparison.sentence())
    with ExitStack() as drafts:  # no file takes its place until all are written
        if arguments.assignments:
            draft = drafts.enter_context(whole_file(arguments.assignments))
            writing.write(_assignments(data, covered, picks, arguments.id), draft)
        if arguments.plot:
            draft = drafts.enter_context(whole_file(arguments.plot))
            write_plot(draft, job, picks)
        if arguments.report:
            draft = drafts.enter_context(whole_file(arguments.report))
            write_report(draft, job, picks, comparison, summary)
        if arguments.output:
            draft = drafts.enter_context(whole_file(arguments.output))
            _write_picks(loader, data, picks, draft)
    if not arguments.output:
        _write_picks(loader, data, picks, None)
    for line in loader.omissions + proof if arguments.quiet else summary:
        say(line)


def _check_outputs_fit(arguments: Namespace, loader: Loader, data: Loaded, covered: Loaded) -> None:
    """Refuse, before the search, a file that its format could not hold."""
    table = data.table
    if arguments.assignments:
        writing.check_fits(
            arguments.assignments,
            len(covered.table),
            table,
            role_columns(table, arguments, ("id",)),
        )
    if arguments.output:
        k = (
            min(checks.size(arguments.k, len(data.rows), True), len(data.rows))
            if arguments.k
            else 0
        )
        writing.check_fits(arguments.output, k, table, range(len(table.names) - table.nested))
        with tempfile.TemporaryDirectory() as folder:
            try:
                trial = Selection(np.zeros(1, int), np.zeros(1), 0.0)
                _write_picks(loader, data, trial, Path(folder, arguments.output.name))
            except pa.ArrowException as error:
                raise ValueError(
                    f"{arguments.output} cannot hold these columns: {error}"
                ) from error
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(arguments.output)) from error


def _check_options(arguments: Namespace) -> None:
    """Refuse what is bound to fail, before any work."""
    check_choices(arguments)
    open_device(arguments.device, arguments.device_memory)
    if arguments.model and not arguments.text:
        raise ValueError("--model needs --text COL.")
    if arguments.text and (arguments.columns or arguments.exclude or arguments.vectors):
        raise ValueError(
            "--text makes the features, so it does not go with --columns, --exclude or --vectors."
        )
    if arguments.pairs:
        if arguments.similarity not in (None, "precomputed-distance"):
            raise ValueError(
                f"--pairs reads distances, so it does not go with --similarity {arguments.similarity}."
            )
        arguments.similarity = "precomputed-distance"
    is_matrix = (arguments.similarity or "").startswith("precomputed")
    if arguments.transpose and not is_matrix:
        raise ValueError(
            "--transpose needs a matrix: pass --similarity precomputed-distance or precomputed."
        )
    unused = ["text", "vectors", "query"] * is_matrix + [
        "transpose",
        "columns",
        "exclude",
        "plot",
    ] * bool(arguments.pairs)
    for name in [name for name in unused if getattr(arguments, name)] + ["scale"] * (
        is_matrix and arguments.scale == "standard"
    ):
        raise ValueError(
            f"--{name} does not go with {'--pairs' if arguments.pairs else 'a precomputed matrix'}."
        )
    inputs = _inputs(arguments)
    folders = [path for path in inputs if path.is_dir()]
    if arguments.scheduler and not (arguments.approximate and folders):
        raise ValueError("--scheduler needs --approximate, and a folder of shards.")
    outputs = [
        path
        for path in (arguments.output, arguments.assignments, arguments.report, arguments.plot)
        if path
    ]
    for path in outputs:
        check_writable(path, inputs)
        for folder in folders if path.suffix.lower() in shards.SUFFIXES else ():
            if path.resolve().is_relative_to(folder.resolve()):
                raise ValueError(
                    f"{path} would be one of the shards in {folder}. Write it elsewhere."
                )
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ValueError("Two outputs have the same name. Give each its own.")
    for path, endings in (
        (arguments.output, writing.EXTENSIONS),
        (arguments.assignments, writing.EXTENSIONS),
        (arguments.plot, _PICTURES),
    ):
        if path and path.suffix.lower() not in endings:
            raise ValueError(
                f"Cannot tell the format of {path}. End its name in {', '.join(endings)}."
            )


def _write_picks(loader: Loader, data: Loaded, picks: Selection, path: Path | None) -> None:
    rows = data.rows[picks.indices]
    own = {"handful_row": rows, "handful_gain": picks.gains, "handful_weight": picks.weights}
    if loader.option("objective") == "dispersion":
        own["handful_spacing"] = (
            None
            if picks.spacing is None
            else np.where(picks.spacing < np.inf, picks.spacing, np.nan)
        )
    columns = [
        (name, pa.nulls(len(rows)) if values is None else pa.array(values, from_pandas=True))
        for name, values in own.items()
    ]
    table, extension = data.table, path.suffix.lower() if path else ".csv"
    if path and table.records and extension in writing.JSON_LINES:
        writing.write(columns, path, [table.records[row] for row in rows.tolist()])
        return
    measurements = set(role_columns(table, loader.arguments, ("weight", "score", "cost")))
    measurements |= set() if loader.option("vectors") else set(loader.measurements())
    labels = role_columns(table, loader.arguments, ("id", "group"))
    for name, cells in writing.columns_of(table, rows, extension, measurements, labels):
        columns.append((name + "_" * (name in own), cells))
    if path:
        writing.write(columns, path)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    try:
        writing.write_text(columns, sys.stdout)
        sys.stdout.flush()
    except OSError as error:
        raise type(error)(error.errno, error.strerror, "standard output") from error


def _assignments(
    data: Loaded, covered: Loaded, picks: Selection, id_column: str | None
) -> writing.Columns:
    """A line for every row of the file. A row that was left out, or has no pick, has empty cells."""
    assert picks.labels is not None and picks.similarities is not None
    total, rows = len(covered.table), covered.rows
    pick, similarity = np.full(total, -1), np.full(total, np.nan)
    pick[rows] = np.append(data.rows[picks.indices], -1)[picks.labels]
    similarity[rows] = picks.similarities if picks.distances is None else picks.distances
    similarity[similarity == np.inf] = np.nan  # there is no route
    pick_rows = pa.array(pick, mask=pick < 0)
    columns = [
        ("handful_row", pa.array(np.arange(total))),
        ("handful_pick", pick_rows),
        (
            "handful_similarity" if picks.distances is None else "handful_distance",
            pa.array(similarity, from_pandas=True),
        ),
    ]
    has_id = id_column and covered.X is not None  # a matrix's places have only their names
    for j in covered.table.matches(id_column) if id_column and has_id else [covered.names]:
        if j is not None:
            columns.append((covered.table.names[j], covered.table.column(j)))
    if (j := data.table.find(id_column) if id_column else data.names) is not None:
        name = f"handful_pick_{data.table.names[j]}"
        columns.append((name, data.table.column(j).take(pick_rows)))
    return columns
