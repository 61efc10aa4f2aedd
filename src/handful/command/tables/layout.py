"""Where a text file or a sheet keeps its table: the header, and what lies above it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from handful.command.tables.spelling import is_missing, is_number
from handful.command.tables.table import Dialect, Table

Record = tuple[int, list[str]]
"""The line on which a record starts, and its cells."""

HEAD = 200  # the layout is judged by this many records


class Layout(NamedTuple):
    """The columns' names, if the file has any, and how many records come before the data."""

    names: list[str] | None
    width: int
    first: int
    titles: int  # the records above the header


def usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells, leaving comments aside."""
    widths = Counter(
        len(row) for row in reversed(rows) if not row[0].startswith("#") or len(rows) < 3
    )
    return (widths or Counter(map(len, rows)) or Counter([0])).most_common(1)[0][0]


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_title(cells: list[str], width: int) -> bool:
    if len(cells) != width:
        return not all(is_number(cell) or is_missing(cell) for cell in cells)
    alone = _filled(cells) == 1 and (width > 2 or (width == 2 and bool(cells[0].strip())))
    return alone and not any(map(is_number, cells))


def _values(rows: list[list[str]], columns: list[int]) -> np.ndarray:
    """Roughly the cells' numbers, or NaN: enough to see whether a row is like the others."""
    cells = [
        re.fullmatch(r"-?\d+(\.\d*)?", row[j].strip().replace(",", "."))
        for row in rows
        for j in columns
    ]
    return np.array([float(cell[0]) if cell else np.nan for cell in cells]).reshape(len(rows), -1)


def _first_row_is_header(rows: list[list[str]], numeric: list[int], is_matrix: bool) -> bool | None:
    """For a first row that has numbers where the others do. None means that there is no telling."""
    has_words = not all(is_number(rows[0][j]) or is_missing(rows[0][j]) for j in numeric)
    if (
        is_matrix
        and len(rows[0]) > 2
        and rows[0][1:][: len(rows) - 1] == [row[0] for row in rows[1:]][: len(rows[0]) - 1]
        and not is_number(rows[0][0])
    ):
        return True  # the columns are named as the rows are
    values = _values(rows, [j for j in numeric if is_number(rows[0][j])])
    first, rest, steps = values[0], values[1:], np.diff(values)
    in_years = (values >= 1900) & (values < 2100) & (values % 1 == 0)
    are_years = in_years[0].all() and not in_years[1:2].any()
    counts_up = len(first) > 1 and (steps[0] == 1).all() and not (steps[1:2] == 1).all()
    if (has_words and (are_years or counts_up)) or (are_years and counts_up):
        return True
    if counts_up and first[0] == 0 and (rest % 1 > 0).any():  # as pandas numbers its columns
        return True
    in_order: Any = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    evenly = len(first) > 2 and np.allclose(steps[0], steps[0, 0])
    stands_out = in_order[0] and (len(first) > 4 or evenly) and 2 * in_order[1:].sum() < len(rest)
    low, high = np.fmin.reduce(rest, initial=np.inf), np.fmax.reduce(rest, initial=-np.inf)
    margin = (high - low) * (len(first) < 4)  # with few columns, a row may be lowest by chance
    is_apart = (
        len(rest) > 1 and in_order[0] and ((first < low - margin) | (first > high + margin)).all()
    )
    names_matrix = is_matrix and (
        len(numeric) < len(rows[0]) or len(first) < len(numeric) or len(rest) == len(first)
    )
    return (
        None
        if has_words or (are_years and len(first) > 1) or stands_out or is_apart or names_matrix
        else False
    )


def _find_header(rows: list[list[str]], is_matrix: bool, doubt: str) -> int | None:
    """Which of these full-width rows is the header. `doubt` opens the error if there is no telling."""
    body = rows[len(rows) // 2 :]
    numeric = [
        j
        for j in range(len(rows[0]))
        if 2 * sum(is_number(row[j]) for row in body) > sum(not is_missing(row[j]) for row in body)
    ]
    if not numeric:
        return 0
    start = next(i for i, row in enumerate(rows) if any(is_number(row[j]) for j in numeric))
    named = [i for i in range(start) if any(not is_missing(rows[i][j]) for j in numeric)]
    if named:
        return max(named, key=lambda i: _filled(rows[i]))

    if (is_header := _first_row_is_header(rows[start:], numeric, is_matrix)) is None:
        raise ValueError(
            f"{doubt} could be a header or a row of data. Pass --header or --no-header."
        )
    return start if is_header else None


def find_layout(
    rows: Iterator[Record], source: str, dialect: Dialect, unit: str = "line"
) -> Layout:
    """The layout of the table in these records."""
    if not (head := list(islice(rows, HEAD))):
        raise ValueError(f"{source} is empty.")
    width = usual_width([cells for _, cells in head])
    first = next((i for i, (_, cells) in enumerate(head) if not _is_title(cells, width)), 0)
    full = [i for i in range(first, len(head)) if len(head[i][1]) == width]
    at = first if dialect.header else None
    if dialect.header is None and full[0] == first:
        doubt = f"{source}, {unit} {head[first][0]}:"
        found = _find_header([head[i][1] for i in full], dialect.is_matrix, doubt)
        at = None if found is None else full[found]
    if at is None:
        above = first and dialect.header is None
        names = (
            _names_above(head[first - 1][1], [row for _, row in head[first:]], source)
            if above
            else None
        )
        return Layout(names, width, first, first - (names is not None))
    if len(names := head[at][1]) != width:
        raise ValueError(
            f"{source}, {unit} {head[at][0]}: the header has {len(names)} names, and most rows "
            f"have {width} cells."
        )
    return Layout(names, width, at + 1, at)


def _names_above(names: list[str], rows: list[list[str]], source: str) -> list[str] | None:
    """The names in a line of another width that is just above the data, if it is a header after all."""
    width = len(rows[0])
    if (
        len(names) == 1
        and width == 2
        and all(re.fullmatch(r"-?\d+(,\d+)?", ",".join(row)) for row in rows)
    ):
        raise ValueError(
            f"{source} could be one column with decimal commas, or two columns under a title. "
            "Pass --delimiter ';' for the first, or --no-header for the second."
        )
    if names[0] == "#" and len(names) == width + 1:  # as numpy.savetxt writes it
        return names[1:]
    if len(names) > width == _filled(names) == _filled(names[:width]):
        return names[:width]
    if len(names) == width - 1 == _filled(names) > 1:
        # Rows end in a delimiter, or start with R's row names.
        return ["", *names] if any(row[-1].strip() for row in rows) else [*names, ""]
    return None


def columns_of(rows: Iterator[Record], width: int, source: str) -> list[pa.Array]:
    """The records' cells, column by column. A record of another width is an error."""
    batches, flat = [], list[str]()
    for line, cells in rows:
        if len(cells) != width:
            if len(cells) < width or _filled(cells[width:]):
                raise ValueError(
                    f"{source}, line {line}: {len(cells)} cell{'s' * (len(cells) > 1)} where the "
                    f"other rows have {width} "
                    f"({cells[0]!r:.40}). "
                    "Fix or delete that line, or name the separator with --delimiter."
                )
            cells = cells[:width]
        flat += cells
        if len(flat) >= 1 << 16:
            batches.append(pa.array(flat, pa.large_string()))
            flat = []
    everything = pa.concat_arrays([*batches, pa.array(flat, pa.large_string())])
    return [everything.take(np.arange(j, len(everything), width)) for j in range(width)]


def text_table(
    source: str, layout: Layout, cells: list[pa.Array], place: Callable[[int], str]
) -> tuple[Table, list[int]]:
    """The table, and which of the columns it keeps: all but those with no name and no cells."""
    if not len(cells[0]):
        raise ValueError(f"{source} has a header and no rows.")
    names = layout.names or [f"column{j + 1}" for j in range(layout.width)]
    kept = [j for j, name in enumerate(names) if name.strip() or any(cells[j].to_pylist())]
    table = Table(source, [names[j] for j in kept], [cells[j] for j in kept], place, all_text=True)
    table.notes += ["It has no header."] * (layout.names is None)
    if layout.titles:
        table.left_out.append(
            f"Left out the title above the table, whose data starts at {place(0)}."
        )
    return table, kept
