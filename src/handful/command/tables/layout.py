"""Where a text file or a sheet keeps its table: the delimiter, the header, and what lies above."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, pairwise

import numpy as np
import pyarrow as pa

from handful.command.tables.spelling import is_missing, is_number
from handful.command.tables.table import Table

Record = tuple[int, list[str]]  # the line on which it starts, and its cells

SPACES = " "
_DELIMITERS = ("\t", ";", "|", ",", SPACES)  # on a tie the earlier wins: cells may hold the later
_HEAD = 200  # the layout is judged by this many records
_BATCH = 1 << 16


def records(text: str, delimiter: str, source: str, strict: bool = True) -> Iterator[Record]:
    """The records that are not blank."""
    lines = io.StringIO(text, newline="")
    if delimiter == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)  # type: ignore[assignment]
    csv.field_size_limit(2**31 - 1)
    padded = delimiter == SPACES or f'{delimiter} "' in text
    reader, line = csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=padded), 1
    try:
        for cells in reader:
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{source}, line {line}: a quoted cell does not end properly ({error}). "
            'Inside quotes, write " as "".'
        ) from error


def guess_delimiter(text: str) -> str:
    """The delimiter that gives most records one width and, failing that, most cells a number."""
    text = text[: 1 << 20]
    if stated := re.match(r'"?sep=(.)"?\s*[\r\n]', text):  # Excel's own hint
        return stated[1]

    def merit(delimiter: str) -> tuple[float, float]:
        head = [cells for _, cells in islice(records(text, delimiter, "", strict=False), _HEAD)]
        width = _usual_width(head)
        cells = [cell for row in head if len(row) == width for cell in row[:20]]
        numeric = sum(map(is_number, cells)) / max(len(cells), 1)
        is_one_cell = numeric < 0.4 or any(
            cell.startswith("[") for cell in cells
        )  # text, or a vector
        if width < 2 or (delimiter == SPACES and is_one_cell):
            return 0.0, 0.0
        return sum(len(row) == width for row in head) / len(head), round(numeric, 1)

    merits = {delimiter: merit(delimiter) for delimiter in _DELIMITERS}
    best = max(merits, key=merits.__getitem__)
    return best if merits[best][0] else ","


def _usual_width(rows: list[list[str]]) -> int:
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


def _counts_up(cells: list[str]) -> bool:
    if len(cells) < 2 or not all(cell.strip().isdecimal() for cell in cells):
        return False
    return all(int(b) - int(a) == 1 for a, b in pairwise(cells))


def _find_header(rows: list[list[str]], doubt: str) -> int | None:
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

    # The first row has numbers. They may yet be names: years, or 0, 1, 2 as pandas writes them.
    first, rest = [rows[0][j] for j in numeric], [[row[j] for j in numeric] for row in rows[1:]]
    numbers = [cell for cell in first if is_number(cell)]
    words = [cell for cell in first if not is_number(cell) and not is_missing(cell)]
    years = all(re.fullmatch(r"(19|20)\d\d", cell.strip()) for cell in numbers)
    fractions_follow = any(
        is_number(cell) and not cell.strip().lstrip("-").isdecimal() for row in rest for cell in row
    )
    stands_out = _counts_up(numbers) and not any(
        _counts_up(row[-len(numbers) :]) for row in rest[:1]
    )
    if (words and (years or stands_out)) or (
        stands_out and (years or (fractions_follow and int(numbers[0]) == 0))
    ):
        return 0
    if (
        words
        or (stands_out and len(numbers) > 2)
        or (
            years
            and len(numbers) > 1
            and rest
            and not any(re.fullmatch(r"(19|20)\d\d", cell.strip()) for cell in rest[0])
        )
    ):
        raise ValueError(
            f"{doubt} could be a header or a row of data. Pass --header or --no-header."
        )
    return None


def to_table(rows: Iterator[Record], source: str, header: bool | None, unit: str = "line") -> Table:
    """The table in these records. `header` says whether it has one, if the user did."""
    head = list(islice(rows, _HEAD))
    if not head:
        raise ValueError(f"{source} is empty.")
    width = _usual_width([cells for _, cells in head])
    first = next((i for i, (_, cells) in enumerate(head) if not _is_title(cells, width)), 0)
    full = [i for i in range(first, len(head)) if len(head[i][1]) == width]
    if header is None and full[0] == first:
        found = _find_header([head[i][1] for i in full], f"{source}, {unit} {head[first][0]}:")
        at = None if found is None else full[found]
    else:
        at = first if header else None

    names = [f"column{j + 1}" for j in range(width)]
    if at is not None:
        names, first = head[at][1], at + 1
    elif header is None and first:
        names = _names_above(head[first - 1], [cells for _, cells in head[first:]], source) or names
    if at is not None and len(names) != width:
        raise ValueError(
            f"{source}, {unit} {head[at][0]}: the header has {len(names)} names, and most rows "
            f"have {width} cells."
        )
    cells, lines = _columns(chain(head[first:], rows), width, source)
    if not len(lines):
        raise ValueError(f"{source} has a header and no rows.")
    total = _ends_in_total(cells)
    cells = [column[: len(column) - total] for column in cells]
    kept = [j for j in range(width) if names[j].strip() or any(cells[j].to_pylist())]
    table = Table(
        source,
        [names[j] for j in kept],
        [cells[j] for j in kept],
        lambda row: f"{unit} {lines[row]}",
        all_text=True,
    )
    if first > (at is not None):
        table.notes.append(f"The table starts at {unit} {head[first - (at is not None)][0]}.")
    if total:
        table.notes.append(f"Left out the total at {unit} {lines[-1]}.")
    if at is None and names[0] == "column1":
        table.notes.append("It has no header.")
    return table


def _ends_in_total(cells: list[pa.Array]) -> bool:
    """Whether the last row is a spreadsheet's sum: it says so, and holds nothing else but numbers."""
    last = {j: column[-1].as_py() for j, column in enumerate(cells)}
    words = [j for j, cell in last.items() if not is_number(cell) and not is_missing(cell)]
    if len(words) != 1 or not re.fullmatch(
        r"(grand )?(totals?|sum):?", last[words[0]].strip().lower()
    ):
        return False
    return (
        len(cells[0]) > 2
        and any(map(is_number, last.values()))
        and cells[words[0]].index(last[words[0]]).as_py() == len(cells[0]) - 1
    )


def _names_above(above: Record, rows: list[list[str]], source: str) -> list[str] | None:
    """The names in a line of another width that is just above the data, if it is a header after all."""
    names, width = above[1], len(rows[0])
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


def _columns(rows: Iterator[Record], width: int, source: str) -> tuple[list[pa.Array], list[int]]:
    batches, flat, lines = [], list[str](), []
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
        lines.append(line)
        if len(flat) >= _BATCH:
            batches.append(pa.array(flat, pa.large_string()))
            flat = []
    everything = pa.concat_arrays([*batches, pa.array(flat, pa.large_string())])
    return [everything.take(np.arange(j, len(everything), width)) for j in range(width)], lines
