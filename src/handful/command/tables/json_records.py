"""JSON Lines, a JSON array of records, and GeoJSON points. Each record's own text is kept for writing."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from handful.command.tables.table import Table, typed_table, words_in
from handful.inputs.arrays import Array

_MOST_FIELDS = 256  # a nested record with more is a mapping, whose keys are data and not columns
_BETWEEN = re.compile(r"[\s\x1e]*")
_DECODE = json.JSONDecoder().raw_decode


class Written(float):
    """A number that prints as the file had it."""

    text: str

    def __new__(cls, text: str) -> "Written":
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __str__(self) -> str:
        return self.text


def _values(text: str) -> Iterator[tuple[int, str, Any]]:
    """(position, text, value) of each record, whether they follow each other or are one array's items."""
    at = _BETWEEN.match(text).end()  # type: ignore[union-attr]
    in_array = re.compile(r"\[\s*[\[{\]]").match(text, at) is not None
    at += in_array
    while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        if in_array and text[at] in ",]":
            in_array, at = text[at] == ",", at + 1
            continue
        value, end = _DECODE(text, at)
        yield at, text[at:end], value
        at = end
    if in_array:
        raise json.JSONDecodeError("the array does not end", text, at)


def _as_record(value: Any, axes: tuple[str, str]) -> dict[str, Any]:
    if isinstance(value, list):
        return {f"column{j + 1}": cell for j, cell in enumerate(value)}
    if not isinstance(value, dict):
        raise ValueError("not a JSON object.")
    if value.get("type") != "Feature" or "geometry" not in value:
        return value
    geometry = value["geometry"] or {"type": "Point", "coordinates": []}
    if geometry.get("type") != "Point":
        raise ValueError(
            f"a GeoJSON {geometry.get('type')}, and only points are read. Save the centroids."
        )
    record = ({"id": value["id"]} if "id" in value else {}) | (value.get("properties") or {})
    across, up = (list(geometry["coordinates"]) + [None] * 2)[:2]
    return {key + "_" * (key in axes): cell for key, cell in record.items()} | {
        axes[0]: up,
        axes[1]: across,
    }


def read_json(text: str, source: str) -> Table:
    """The table of the records."""

    def place(at: int) -> str:
        return f"line {text.count(chr(10), 0, at) + 1}"

    positions, records, columns = list[int](), list[str](), dict[str, list[Any]]()
    axes, has_points, at = ("latitude", "longitude"), False, 0
    try:
        for at, own, value in _values(text):
            items = [value]
            if isinstance(value, dict) and value.get("type") == "FeatureCollection":
                is_projected = not re.search("CRS84|4326|None", str(value.get("crs")))
                items, axes = value.get("features", []), ("y", "x") if is_projected else axes
            for item in items:
                record = _as_record(item, axes)
                has_points |= record is not item and isinstance(item, dict)
                for name, cell in record.items():
                    cells = columns.setdefault(name, [])
                    cells += [*[None] * (len(records) - len(cells)), _compact(cell)]
                records.append(own if record is value else json.dumps(record, ensure_ascii=False))
                positions.append(at)
    except json.JSONDecodeError as error:
        raise ValueError(f"{source}, line {error.lineno}: not valid JSON ({error.msg}).") from error
    except ValueError as error:
        raise ValueError(f"{source}, {place(at)}: {error}") from error
    if (
        len(records) == 1
        and not text.lstrip().startswith("[")
        and any(_holds_rows(own[0]) for own in columns.values())
    ):
        raise ValueError(
            f"{source} is one JSON object. Save its rows as an array of records, or as JSON Lines."
        )

    def originals(rows: Array) -> list[list[Any]]:
        parsed = (json.loads(records[row], parse_float=Written) for row in rows.tolist())
        return [list(map(record.get, columns)) for record in parsed]

    for name, cells in columns.items():
        columns[name] = as_column(cells + [None] * (len(records) - len(cells)), words_in)
    table = typed_table(pa.table(columns), source)
    if has_points and axes[0] == "latitude":
        table.coordinates = table.names.index(axes[0]), table.names.index(axes[1])
    table.dialect_used = ("encoding", "decimal")
    return replace(
        table, place=lambda row: place(positions[row]), originals=originals, records=records
    )


def _holds_rows(cell: Any) -> bool:
    return isinstance(cell, dict) or (
        isinstance(cell, list) and any(isinstance(x, dict | list) for x in cell)
    )


def _compact(value: Any) -> Any:
    """A long vector as an array, which takes a quarter of a list's memory."""
    is_vector = isinstance(value, list) and len(value) > 16
    return (
        np.array(value, float)
        if is_vector and {float} <= set(map(type, value)) <= {float, int}
        else value
    )


def as_column(cells: list[Any], text_of_list: Callable[[Any], str] | None = None) -> pa.Array:
    """A column of one type or, if its values are of several, of their text."""
    kinds = set(map(type, cells)) - {type(None)}
    keys = dict.fromkeys(key for cell in cells if cell for key in cell) if kinds == {dict} else {}
    if 0 < len(keys) <= _MOST_FIELDS:
        fields = [
            as_column([cell.get(key) if cell else None for cell in cells], text_of_list)
            for key in keys
        ]
        return pa.StructArray.from_arrays(
            fields, list(keys), mask=pa.array([cell is None for cell in cells])
        )
    try:
        if dict not in kinds and (
            len(kinds) < 2 or kinds <= {int, float, Written} or kinds <= {list, np.ndarray}
        ):
            return pa.array(cells)
    except (pa.ArrowException, OverflowError, UnicodeError):
        pass

    def text(cell: Any) -> str:
        if isinstance(cell, list) and text_of_list:
            return text_of_list(cell)
        own = (
            json.dumps(cell, default=list, ensure_ascii=False)
            if isinstance(cell, dict | list | np.ndarray)
            else str(cell)
        )
        return own.encode(errors="backslashreplace").decode()  # JSON can hold half a character

    return pa.array([None if cell is None else text(cell) for cell in cells], pa.large_string())
