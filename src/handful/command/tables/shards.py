"""A folder of Parquet or .npy files as one table, which Dask reads a file at a time."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from handful.command.tables.features import feature_array
from handful.command.tables.reading import read_table, typed_table
from handful.command.tables.table import Table
from handful.inputs.arrays import Array
from handful.runtime.extras import require

SUFFIXES = (".parquet", ".pq", ".npy")


def shard_files(folder: Path) -> list[Path]:
    """The shards in a folder and below it, with part 2 before part 10. Hidden files are left out."""

    def in_order(path: Path) -> list[Any]:
        pieces = re.split(r"(\d+)", path.relative_to(folder).as_posix())
        return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]

    files = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]
    if len({path.suffix.lower() == ".npy" for path in files}) != 1:
        found = "both Parquet and .npy files" if files else "no Parquet or .npy files"
        raise ValueError(f"The folder {folder} has {found}. It must hold shards of one kind.")
    return [path.absolute() for path in sorted(files, key=in_order)]


def _outline(path: Path) -> tuple[int, list[str]]:
    """A shard's number of rows and its columns, from its header."""
    if path.suffix.lower() == ".npy":
        table = read_table(str(path))
        return len(table), table.names
    try:
        with parquet.ParquetFile(path) as file:
            return file.metadata.num_rows, file.schema_arrow.names
    except pa.ArrowException as error:
        raise ValueError(f"{path} cannot be read: {error}") from error


def _read(path: Path, names: list[str]) -> tuple[Table, list[int]]:
    """A shard with at least these columns, and where they are."""
    if path.suffix.lower() == ".npy":
        return read_table(str(path)), list(map(int, names))
    with parquet.ParquetFile(path) as file:
        table = typed_table(file.read(names, use_threads=False), str(path))
    return table, list(map(table.names.index, names))


def _cells(path: Path, names: list[str], rows: Array | None) -> pa.Table:
    table, columns = _read(path, names)
    return pa.table([table.column(j, rows) for j in columns], names)


def _survey(path: Path, names: list[str]) -> tuple[int, np.dtype[Any], dict[str, Array]]:
    X, gaps = feature_array(*_read(path, names))
    return X.shape[1], X.dtype, gaps


def _features(path: Path, names: list[str], dtype: np.dtype[Any]) -> Array:
    return np.asarray(feature_array(*_read(path, names))[0], dtype)


class Shards(Table):
    """The files' rows, one file after another. Only the columns or rows that are asked for are fetched."""

    def __init__(self, folder: Path) -> None:
        self.dask = require("dask", "dask")
        outlines = {path: _outline(path) for path in shard_files(folder)}
        self.files = [path for path, (rows, _) in outlines.items() if rows]
        if not self.files:
            raise ValueError(f"{folder} has no rows.")
        self.starts = np.cumsum([0, *(outlines[path][0] for path in self.files)])
        self.first = first = read_table(str(self.files[0]))
        for path in self.files:
            if sorted(outlines[path][1]) != sorted(first.names):
                raise ValueError(f"{path} does not have the same columns as {self.files[0]}.")
        note = (
            f"Read {len(self.files):,} shards, from {self.files[0].name} to {self.files[-1].name}."
        )
        super().__init__(str(folder), first.names, first.cells, notes=[note], matrix=first.matrix)
        self._fetched: tuple[Array, pa.Table] | None = None

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def head(self) -> Table:
        return self.first

    def _each(self, work: Callable[..., Any], tasks: list[tuple[Any, ...]]) -> list[Any]:
        lazy = [self.dask.delayed(work)(*task) for task in tasks]
        return list(self.dask.compute(*lazy))

    def _joined(self, tasks: list[tuple[Any, ...]]) -> pa.Table:
        try:
            return pa.concat_tables(self._each(_cells, tasks), promote_options="permissive")
        except pa.ArrowException as error:
            raise ValueError(f"The shards in {self.source} disagree: {error}") from error

    def column(self, j: int, rows: Array | None = None) -> pa.Array:
        if rows is None:
            whole = self._joined([(path, [self.names[j]], None) for path in self.files])
            return whole.column(0).combine_chunks()
        if not len(rows):
            return self.first.column(j, rows)
        if self._fetched is None or not np.array_equal(self._fetched[0], rows):
            distinct, places = np.unique(rows, return_inverse=True)
            pieces = np.split(distinct, np.searchsorted(distinct, self.starts[1:-1]))
            tasks = [
                (path, self.names, some - start)
                for path, start, some in zip(self.files, self.starts, pieces, strict=False)
                if len(some)
            ]
            self._fetched = rows, self._joined(tasks).take(places)
        return self._fetched[1].column(j).combine_chunks()

    def features(self, columns: list[int]) -> tuple[Any, dict[str, Array]]:
        """`feature_array`, with a Dask array."""
        arrays, names = require("dask.array", "dask"), [self.names[j] for j in columns]
        surveys = self._each(_survey, [(path, names) for path in self.files])
        width, dtype = surveys[0][0], np.result_type(*(dtype for _, dtype, _ in surveys))
        chunks, gaps = [], dict[str, Array]()
        for i, (path, (own_width, _, own_gaps)) in enumerate(zip(self.files, surveys, strict=True)):
            if own_width != width:
                raise ValueError(
                    f"{path} has vectors of {own_width} numbers, and {self.files[0]} of {width}."
                )
            start, stop = self.starts[i : i + 2].tolist()
            lazy = self.dask.delayed(_features)(path, names, dtype)
            chunks.append(arrays.from_delayed(lazy, (stop - start, width), dtype))
            for name, gap in own_gaps.items():
                gaps.setdefault(name, np.zeros(len(self), bool))[start:stop] = gap
        return arrays.concatenate(chunks), gaps
