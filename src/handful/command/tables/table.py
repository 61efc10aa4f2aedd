"""A file's rows, with every cell as the file has it."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handful.command.tables.arrow import as_python, readable, take, without_views
from handful.command.tables.spelling import Numbers, decimal_mark, read_numbers
from handful.inputs.arrays import Array

_TEXT_KEYS = ("content", "text", "value")  # where the usual chat formats keep a message's words


@dataclass(frozen=True)
class Dialect:
    """What the user said of a file's form. None leaves it to be read off the file."""

    delimiter: str | None = None
    quotes: bool | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    is_matrix: bool = False


@dataclass
class Table:
    """Named columns, and where in the file each row is."""

    source: str
    names: list[str]
    cells: list[pa.Array]
    place: Callable[[int], str] = lambda row: f"row {row}"
    all_text: bool = False  # whether the format has no types of its own
    decimal: str | None = None  # "." or ",", if it is known
    decimal_hint: str | None = "."  # what 1.234 means if nothing in the file says
    notes: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # notes that are told even under -q
    dialect_used: tuple[str, ...] = ()  # the fields of `Dialect` that mean something for this file
    nested: int = 0  # the last so many columns are fields of the others, named like meta.score
    # For a format whose cells each have a type of their own: some rows, as lists of Python values.
    originals: Callable[[Array], list[list[Any]]] | None = None
    records: list[str] | None = None  # for JSON, each row's own text
    totals: Array = field(default_factory=lambda: np.empty(0, int))  # rows that are not data
    coordinates: tuple[int, int] | None = None  # the latitude and longitude, if the format says
    matrix: Array | None = None  # an array file has this in place of `cells`
    _numbers: dict[int, Numbers | None] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.cells[0] if self.matrix is None else self.matrix)

    @property
    def head(self) -> "Table":
        """As much of the table as may be read to tell what its columns are."""
        return self

    def column(self, j: int, rows: Array | None = None) -> pa.Array:
        """A column's cells, in all rows or in some."""
        if self.matrix is None:
            return self.cells[j] if rows is None else take(self.cells[j], rows)
        values = self.matrix[slice(None) if rows is None else rows, j]
        return pa.array(
            values.astype("f4" if values.dtype == "f2" else values.dtype.newbyteorder("="))
        )

    def matches(self, name: str) -> list[int]:
        """The columns of this name: exactly, or else regardless of case and outer spaces."""
        exact = [j for j, own in enumerate(self.names) if own == name]
        return exact or [
            j
            for j, own in enumerate(self.names)
            if own.strip().casefold() == name.strip().casefold()
        ]

    def find(self, name: str) -> int:
        """The one column of this name."""
        found = self.matches(name)
        if len(found) > 1:
            raise ValueError(
                f"{self.source} has {len(found)} columns named {name!r}. Rename all but one."
            )
        if not found:
            close = difflib.get_close_matches(name, self.names, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"It has {listed(self.names)}."
            raise ValueError(f"{self.source} has no column {name!r}. {hint}")
        return found[0]

    def trimmed(self, j: int) -> pa.Array:
        """A column of plain values as text without outer spaces."""
        return pc.utf8_trim_whitespace(readable(self.column(j)).cast(pa.large_string()))

    def texts(self, j: int) -> list[str]:
        """A column as text without outer spaces; an empty cell is ""."""
        if pa.types.is_nested(readable(self.column(j)).type):
            raise ValueError(
                f"The column {self.names[j]!r} holds lists or records, and plain values are needed."
            )
        return self.trimmed(j).fill_null("").to_pylist()

    def prose(self, j: int) -> list[str]:
        """A column's text. A list, such as a chat's messages, gives a line for each item."""
        if not pa.types.is_nested((column := readable(self.column(j))).type):
            return self.texts(j)
        return [words_in(cell).strip() for cell in as_python(column)]

    @cached_property
    def decimal_mark(self) -> str:
        """The mark that the file uses."""
        if self.decimal:
            return self.decimal
        mark, doubt = decimal_mark(self.cells, self.decimal_hint)
        if doubt:
            j, row = doubt
            raise ValueError(
                f"{self.source}, {self.place(row)}: {self.cells[j][row].as_py()!r} in the column "
                f"{self.names[j]!r} "
                "could have a decimal mark or a thousands separator. Pass --decimal . "
                "or --decimal ,"
            )
        return mark

    def numbers(self, j: int) -> Numbers | None:
        """A column as numbers, or None if it is not mostly numbers."""
        if j not in self._numbers:
            self._numbers[j] = read_numbers(readable(self.column(j)), lambda: self.decimal_mark)
        return self._numbers[j]

    def take_booleans_as_bits(self) -> None:
        """From now on, `numbers` gives 0 and 1 for a column of booleans."""
        for j, cells in enumerate(self.cells):
            if pa.types.is_boolean(cells.type):
                self._numbers[j] = read_numbers(cells.cast(pa.int8()), lambda: ".")

    def values(self, j: int) -> Array:
        """A column that has to be numbers, with NaN where they are missing."""
        numbers = self.numbers(j)
        if numbers is None:
            raise ValueError(
                f"The column {self.names[j]!r} of {self.source} does not hold numbers. "
                "To embed text, use --text."
            )
        if len(bad := np.setdiff1d(numbers.bad, self.totals)):
            row, more = int(bad[0]), len(bad) - 1
            raise ValueError(
                f"{self.source}, {self.place(row)}: {self.column(j)[row].as_py()!r:.60} in the "
                f"column {self.names[j]!r} is not a number"
                f"{f' (nor are {more:,} more)' if more else ''}. "
                "Fix or empty it, or leave the column out with --exclude."
            )
        return numbers.values


def words_in(cell: Any) -> str:
    """The text in a cell that may hold lists and records."""
    if isinstance(cell, dict):
        cell = [cell[key] for key in _TEXT_KEYS if key in cell] or list(cell.values())
    if isinstance(cell, list):
        return "\n".join(filter(None, map(words_in, cell)))
    return cell if isinstance(cell, str) else ""


def typed_table(table: pa.Table, source: str) -> Table:
    """A table whose columns have types of their own, with each field of a record as a column too."""
    if not table.num_rows or not table.num_columns:
        raise ValueError(f"{source} has no rows.")
    names, cells = table.column_names, [without_views(column) for column in table.columns]
    for name, column in zip(
        names, cells, strict=True
    ):  # both lists grow, so fields of fields count
        if pa.types.is_struct(column.type):
            names += [f"{name}.{own.name}" for own in column.type]
            cells += column.flatten()
    return Table(source, names, cells, nested=len(names) - table.num_columns)


def listed(names: list[str], most: int = 12) -> str:
    """Names for a message, which stay on one line and cannot steer a terminal."""
    shown = [name if name.isprintable() and name.strip() else repr(name) for name in names]
    if len(shown) > most:  # a label or an id is often the last
        shown[most - 3 : -2] = [f"({len(shown) - most + 1:,} more)"]
    return ", ".join(shown)
