"""`--given` and `--candidates`, each of which may be repeated."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from handful.command.loading import Loaded, Loader
from handful.command.tables.arrow import as_python
from handful.command.tables.dates import date_readings
from handful.command.tables.features import feature_array, holds_vectors
from handful.command.tables.spelling import is_text
from handful.command.tables.table import Table
from handful.inputs.arrays import Array
from handful.inputs.cells import as_numbers


def given_and_candidates(loader: Loader, data: Loaded) -> tuple[Array | None, Array | None]:
    """The values for `select`: row numbers or outside vectors, and row numbers."""
    rows, outside, candidates = np.empty(0, int), [], None
    for text in loader.option("given") or ():
        if (own := data.chosen(text)) is None:
            if not Path(text).exists():
                raise ValueError(
                    f"--given {text!r} is not a column, a list of row numbers or a file."
                )
            if (own := _earlier_picks(table := loader.read(text), data, loader)) is None:
                if loader.is_matrix:
                    raise ValueError(
                        f"{text} is not an earlier output. With a matrix, --given takes its own sites."
                    )
                outside.append(loader.load(table, may_stay_sharded=False).X)
                continue
        rows = np.union1d(rows, own)
    for text in loader.option("candidates") or ():
        if (own := data.chosen(text)) is None:
            raise ValueError(f"--candidates {text!r} is not a column or a list of row numbers.")
        candidates = own if candidates is None else np.union1d(candidates, own)
    if not outside:
        return rows if len(rows) else None, candidates
    if len(rows):  # they join the vectors, and still may not be picked
        outside.append(data.take(rows))
        candidates = np.setdiff1d(
            np.arange(len(data.rows)) if candidates is None else candidates, rows
        )
    is_mixed = isinstance(data.X, pa.Table)
    joined = (
        pa.concat_tables(outside, promote_options="permissive")
        if is_mixed
        else np.concatenate(outside)
    )
    return joined, candidates


def _earlier_picks(earlier: Table, data: Loaded, loader: Loader) -> Array | None:
    """The rows of X that an earlier run wrote to this file. None if it holds other rows."""
    if not earlier.matches("handful_row"):
        return None
    table, rows = data.table, earlier.values(earlier.find("handful_row"))
    if not np.isin(rows, np.arange(len(table))).all():
        difference = "it has no such rows"
    else:
        # With --vectors the file has no features, so its text has to show that the rows are the same.
        names = loader.names if data.names is None else [table.names[data.names]]
        if loader.option("vectors"):
            names = [
                name
                for j, name in enumerate(table.names)
                if is_text(table.column(j))
                and not table.numbers(j)
                and earlier.matches(name)
                and not earlier.numbers(earlier.find(name))  # format 1 may have 5 for 5G
            ]
        differing = (
            name for name in names if not _same_cells(table, rows.astype(int), earlier, name)
        )
        if (name := next(differing, None)) is None:
            return np.flatnonzero(np.isin(data.rows, rows))
        difference = f"the column {name!r} differs. If you have edited it, rename it"
    if loader.option("vectors"):
        raise ValueError(f"{earlier.source} was not picked from {table.source}: {difference}.")
    return None


def _seconds(table: Table, j: int) -> list[Array]:
    """Each reading of a column of times."""
    name = table.names[j]
    return [
        as_numbers(times, "times", name, table.source) for times in date_readings(table, j).values()
    ]


def _same_cells(table: Table, rows: Array, earlier: Table, name: str) -> bool:
    if not earlier.matches(name):
        return False
    own = Table(table.source, [name], [table.column(j := table.find(name), rows)], decimal=".")
    theirs = earlier.find(name)
    if not pa.types.is_nested(own.column(0).type) and own.prose(0) == earlier.prose(theirs):
        return True
    if pa.types.is_duration(own.column(0).type):  # in a text format, as Python spells them
        spelled = ["" if cell is None else str(cell) for cell in as_python(own.column(0))]
        if spelled == earlier.prose(theirs):
            return True
    if holds_vectors(own.column(0)):
        ours, others = feature_array(own, [0])[0], feature_array(earlier, [theirs])[0]
    elif (numbers := table.numbers(j)) and (other := earlier.numbers(theirs)):
        ours, others = numbers.values[rows], other.values
    elif (times := _seconds(own, 0)) and (other_times := _seconds(earlier, theirs)):
        # Each format spells them in its own way, and a spreadsheet keeps only milliseconds.
        return any(
            np.allclose(a, b, rtol=0, atol=1e-3, equal_nan=True) for a in times for b in other_times
        )
    else:
        return [cell.casefold() for cell in own.prose(0)] == [
            cell.casefold() for cell in earlier.prose(theirs)
        ]
    # A float32's digits, or a spreadsheet's, may have been cut on the way.
    return ours.shape == others.shape and np.allclose(
        ours, others, rtol=1e-6, atol=0, equal_nan=True
    )
