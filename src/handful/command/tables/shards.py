"""A folder of Parquet or .npy files as one table, which Dask reads a file at a time."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from handful.command.tables.features import feature_array
from handful.command.tables.reading import other_format, read_table
from handful.command.tables.table import Table, typed_table
from handful.inputs.arrays import Array
from handful.runtime.extras import require

SUFFIXES = (".parquet", ".pq", ".npy")
# These keep deleted and replaced rows in their files, and only a log says which.
_TABLE_FORMATS = {
    "Delta Lake": "_delta_log",
    "Iceberg": "metadata/*.metadata.json",
    "Hudi": ".hoodie",
}


def shard_files(folder: Path) -> list[Path]:
    """The shards in a folder and below it, with part 2 before part 10. Hidden files are left out."""

    def in_order(path: Path) -> list[Any]:
        pieces = re.split(r"(\d+)", path.relative_to(folder).as_posix())
        return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]

    for kind, log in _TABLE_FORMATS.items():
        if any(folder.rglob(log)) or any(
            any(above.glob(log)) for above in folder.resolve().parents
        ):
            raise ValueError(
                f"The folder {folder} belongs to a table in {kind}, whose files keep deleted rows. "
                "Export its current rows as Parquet."
            )
    files = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]
    if not files and any(other_format(path.name) == "an image" for path in folder.rglob("*")):
        raise ValueError(
            f"The folder {folder} holds images. Embed them, and save the vectors as .npy."
        )
    if len({path.suffix.lower() == ".npy" for path in files}) != 1:
        found = "both Parquet and .npy files" if files else "no Parquet or .npy files"
        raise ValueError(f"The folder {folder} has {found}. It must hold shards of one kind.")
    return [path.absolute() for path in sorted(files, key=in_order)]


class _Shard(NamedTuple):
    """A file, and the columns that its Hive folders, such as year=2026, stand for."""

    path: Path
    partition: dict[str, pa.Scalar]


def _with_partitions(files: list[Path], folder: Path) -> list[_Shard]:
    found = [
        {
            unquote(key): unquote(value)
            for key, value in re.findall(r"([^/=]+)=([^/]*)/", path.relative_to(folder).as_posix())
        }
        for path in files
    ]
    columns = {}
    for key in dict.fromkeys(key for own in found for key in own):
        values = [
            None if (value := own.get(key)) == "__HIVE_DEFAULT_PARTITION__" else value
            for own in found
        ]
        are_whole = all(
            value is None or re.fullmatch(r"0|-?[1-9]\d{0,17}", value) for value in values
        )
        columns[key] = pa.array(values, pa.string()).cast(pa.int64() if are_whole else pa.string())
    return [
        _Shard(path, {key: values[i] for key, values in columns.items()})
        for i, path in enumerate(files)
    ]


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


def _read(shard: _Shard, names: list[str] | None) -> tuple[Table, list[int]]:
    """A shard with at least these columns, or with all, and where they are."""
    if shard.path.suffix.lower() == ".npy":
        return read_table(str(shard.path)), list(map(int, names or ()))
    try:
        with parquet.ParquetFile(shard.path) as file:
            own = file.schema_arrow.names
            wanted = [
                top
                for top in own
                if not names or any(f"{name}.".startswith(f"{top}.") for name in names)
            ]
            cells = file.read(wanted or own[:1], use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{shard.path} cannot be read, and may be damaged: {error}") from error
    for key, value in shard.partition.items():
        cells = cells if key in own else cells.append_column(key, pa.repeat(value, len(cells)))
    table = typed_table(cells, str(shard.path))
    return table, list(map(table.names.index, names or ()))


def _cells(shard: _Shard, names: list[str], rows: Array | None) -> pa.Table:
    table, columns = _read(shard, names)
    return pa.table([table.column(j, rows) for j in columns], names)


def _survey(shard: _Shard, names: list[str]) -> tuple[int, np.dtype[Any], dict[str, Array]]:
    X, gaps = feature_array(*_read(shard, names))
    return X.shape[1], X.dtype, gaps


def _features(shard: _Shard, names: list[str], dtype: np.dtype[Any]) -> Array:
    return np.asarray(feature_array(*_read(shard, names))[0], dtype)


class Shards(Table):
    """The files' rows, one file after another. Only the columns or rows that are asked for are fetched."""

    def __init__(self, folder: Path) -> None:
        self.dask = require("dask", "dask")
        outlines = {path: _outline(path) for path in shard_files(folder)}
        self.files = [path for path, (rows, _) in outlines.items() if rows]
        if not self.files:
            raise ValueError(f"{folder} has no rows.")
        self.starts = np.cumsum([0, *(outlines[path][0] for path in self.files)])
        self.shards = _with_partitions(self.files, folder.absolute())
        self.first = first = _read(self.shards[0], None)[0]
        for path in self.files:
            if sorted(outlines[path][1]) != sorted(outlines[self.files[0]][1]):
                raise ValueError(f"{path} does not have the same columns as {self.files[0]}.")
        note = (
            f"Read {len(self.files):,} shards, from {self.files[0].name} to {self.files[-1].name}."
        )
        super().__init__(
            str(folder),
            first.names,
            first.cells,
            notes=[note],
            matrix=first.matrix,
            nested=first.nested,
        )
        self._fetched: tuple[Array, pa.Table] | None = None

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def head(self) -> Table:
        return self.first

    def _each(self, work: Callable[..., Any], tasks: list[tuple[Any, ...]]) -> list[Any]:
        lazy = [self.dask.delayed(partial(work, *task))() for task in tasks]
        return list(self.dask.compute(*lazy))

    def _joined(self, tasks: list[tuple[Any, ...]]) -> pa.Table:
        try:
            return pa.concat_tables(self._each(_cells, tasks), promote_options="permissive")
        except pa.ArrowException as error:
            raise ValueError(f"The shards in {self.source} disagree: {error}") from error

    def column(self, j: int, rows: Array | None = None) -> pa.Array:
        if rows is None:
            whole = self._joined([(path, [self.names[j]], None) for path in self.shards])
            return whole.column(0)
        if not len(rows):
            return self.first.column(j, rows)
        if self._fetched is None or not np.array_equal(self._fetched[0], rows):
            distinct, places = np.unique(rows, return_inverse=True)
            pieces = np.split(distinct, np.searchsorted(distinct, self.starts[1:-1]))
            tasks = [
                (path, self.names, some - start)
                for path, start, some in zip(self.shards, self.starts, pieces, strict=False)
                if len(some)
            ]
            self._fetched = rows, self._joined(tasks).take(places)
        return self._fetched[1].column(j).combine_chunks()

    def features(self, columns: list[int]) -> tuple[Any, dict[str, Array]]:
        """`feature_array`, with a Dask array."""
        arrays, names = require("dask.array", "dask"), [self.names[j] for j in columns]
        surveys = self._each(_survey, [(path, names) for path in self.shards])
        width, dtype = surveys[0][0], np.result_type(*(dtype for _, dtype, _ in surveys))
        chunks, gaps = [], dict[str, Array]()
        for i, (path, (own_width, _, own_gaps)) in enumerate(zip(self.files, surveys, strict=True)):
            if own_width != width:
                raise ValueError(
                    f"{path} has vectors of {own_width} numbers, and {self.files[0]} of {width}."
                )
            start, stop = self.starts[i : i + 2].tolist()
            lazy = self.dask.delayed(partial(_features, self.shards[i], names, dtype))()
            chunks.append(arrays.from_delayed(lazy, (stop - start, width), dtype))
            for name, gap in own_gaps.items():
                gaps.setdefault(name, np.zeros(len(self), bool))[start:stop] = gap
        return arrays.concatenate(chunks), gaps
