"""Open a file of any kind that the command takes, and name the kinds that it does not."""

import bz2
import gzip
import io
import json
import lzma
import re
import sys
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from handful.command.tables.delimited import read_delimited
from handful.command.tables.json_records import read_json
from handful.command.tables.sheets import read_sheet
from handful.command.tables.table import Dialect, Table, listed, typed_table
from handful.inputs.arrays import Array

Afford = Callable[[int, int], None]
"""Is told the bytes that reading will take, and about how many rows there are, and may refuse."""

_UNSAID = Dialect()
_COMPRESSED = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
# Each format's first bytes, if they are always the same, and its extensions.
_OTHER_FORMATS = {
    "an image": (
        (b"\x89PNG", b"\xff\xd8\xff", b"GIF8"),
        ".png .jpg .jpeg .gif .webp .tif .tiff .bmp",
    ),
    "HDF5": ((b"\x89HDF",), ".h5 .hdf5 .h5ad"),
    "NetCDF": ((b"CDF\x01", b"CDF\x02"), ".nc"),
    "an SQLite database": ((b"SQLite format",), ".sqlite .gpkg"),
    "a DuckDB database": ((), ".duckdb"),
    "a pickle, which is never opened": ((b"\x80\x04", b"\x80\x05"), ".pkl .pickle .joblib"),
    "a PyTorch file": ((), ".pt .pth"),
    "safetensors": ((), ".safetensors"),
    "ORC": ((b"ORC\n",), ".orc"),
    "Avro": ((b"Obj\x01",), ".avro"),
    "a PDF": ((b"%PDF",), ".pdf"),
    "compressed with Zstandard": ((b"\x28\xb5\x2f\xfd",), ".zst"),
    "an archive": ((b"7z\xbc\xaf", b"Rar!"), ".tar .tgz .7z .rar"),
    "XML or HTML": ((b"<?xml", b"<!DOCTYPE", b"<html"), ".xml .html .kml .gpx"),
    "YAML": ((), ".yaml .yml"),
    "a shapefile": ((), ".shp .dbf"),
    "a MATLAB file": ((b"MATLAB 5", b"MATLAB 7"), ".mat"),
    "an R, Stata, SPSS or SAS file": (
        (b"<stata_dta>", b"$FL2"),
        ".rds .rda .rdata .dta .sav .sas7bdat",
    ),
    "TSPLIB": ((), ".tsp .vrp"),
    "word2vec or fastText vectors": ((), ".vec"),
    "ARFF": ((b"@relation", b"@RELATION"), ".arff"),
    "LIBSVM": ((), ".svm .libsvm .svmlight"),
    "Matrix Market": ((b"%%MatrixMarket",), ".mtx"),
}


def other_format(name: str, start: bytes = b"") -> str | None:
    """What a file is, if it is of a well-known kind that is not read."""
    suffix = Path(re.sub(r"\.(gz|bz2|xz)$", "", name.lower())).suffix
    known = _OTHER_FORMATS.items()
    return next(
        (
            kind
            for kind, (starts, ends) in known
            if start.startswith(starts) or suffix in ends.split()
        ),
        None,
    )


def read_table(name: str, dialect: Dialect = _UNSAID, afford: Afford = lambda *_: None) -> Table:
    """The table in a file, or on standard input for "-". Its kind is told by its first bytes."""
    source = "Standard input" if name == "-" else name
    with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
        try:
            on_disk = name != "-" and file.seekable()
            return _read(
                file if on_disk else _in_memory(file, afford), on_disk, source, dialect, afford
            )
        except Exception as error:  # each library has errors of its own for a damaged file
            if isinstance(error, MemoryError) or str(error).startswith((source, "memory is")):
                raise
            raise ValueError(f"{source} cannot be read, and may be damaged: {error}") from error


def _in_memory(stream: Any, afford: Afford) -> BinaryIO:
    file = io.BytesIO()
    while chunk := stream.read(1 << 20):
        afford(2 * (file.tell() + file.write(chunk)), 0)
    file.seek(0)
    return file


def _read(file: BinaryIO, on_disk: bool, source: str, dialect: Dialect, afford: Afford) -> Table:
    start, size = file.read(1 << 16), file.seek(0, io.SEEK_END)
    file.seek(0)
    for magic, unpack in _COMPRESSED.items():
        if start.startswith(magic):
            return _read(_in_memory(unpack(file), afford), False, source, dialect, afford)  # type: ignore[operator]
    if start.startswith(b"\x93NUMPY"):
        return _array(source if on_disk else file, source)
    if start.startswith(b"PAR1"):
        return _parquet(file, source, afford)
    if start.startswith((b"ARROW1", b"FEA1", b"\xff\xff\xff\xff")):
        from pyarrow import feather

        afford(6 * size, size // 64)
        is_stream = start.startswith(b"\xff")
        return typed_table(
            pa.ipc.open_stream(file).read_all() if is_stream else feather.read_table(file), source
        )
    if kind := other_format(source, start):
        raise ValueError(f"{source} is {kind}. Save its rows as CSV, Parquet or .npy.")
    if start.startswith(b"PK\x03\x04"):
        return _archive(file, source, dialect, afford)
    if start.startswith(b"\xd0\xcf\x11\xe0"):  # the old Excel format
        afford(20 * size, size // 30)
        return read_sheet(file, source, dialect, has_merges=True)
    # Measured: the bytes are held about five times over, and each cell costs some 40 more.
    cells, rows = (
        sum(map(start.count, marks)) * size // max(len(start), 1) for marks in (b",;\t|\n", b"\n")
    )
    afford(5 * size + 40 * cells + 100 * rows, rows)
    return _text(file.read(), source, dialect)


def _as_utf8(data: bytes, source: str, encoding: str | None) -> bytes:
    """Text in this encoding, or else in Unicode, or else in Windows-1252 if nothing speaks against it."""
    try:
        text = data.decode(name := encoding or json.detect_encoding(data))
    except UnicodeDecodeError as error:
        # Western text has no UTF-8 sequences, no three accents in a row and none of these five bytes.
        foreign = rb"[\xc2-\xdf][\x80-\xbf]|[\x80-\xff]{3}|[\x81\x8d\x8f\x90\x9d\0]"
        if encoding or re.search(foreign, data):
            line = error.object[: error.start].decode(name, "replace").count("\n") + 1
            raise ValueError(
                f"{source}, line {line}: the byte {error.object[error.start]:#x} is not {name} text. "
                "Fix it, or name the file's encoding, as in --encoding cp1252."
            ) from None
        text = data.decode("cp1252")
    return text.lstrip("\ufeff").encode()


def _text(data: bytes, source: str, dialect: Dialect) -> Table:
    if is_picks := data.startswith((b"handful_row,", b"handful_row\t")):
        dialect = Dialect(
            quotes=True, header=True, decimal=dialect.decimal
        )  # as an earlier run wrote it
    data = _as_utf8(data, source, dialect.encoding)
    if b"\0" in data:
        raise ValueError(
            f"{source} is not text, nor of any other kind that is read. See handful select --help."
        )
    if re.match(rb'[\s\x1e]*(\[\s*)?\{\s*["}]|\s*\[\s*\[', data) or re.search(
        r"\.(json|jsonl|ndjson)(\.gz)?$", source.lower()
    ):
        return replace(read_json(data.decode(), source), decimal=dialect.decimal)
    table = read_delimited(data, source, dialect)
    return replace(table, dialect_used=()) if is_picks else table


def _parquet(file: BinaryIO, source: str, afford: Afford) -> Table:
    from pyarrow import parquet

    reader = parquet.ParquetFile(file)
    groups = [reader.metadata.row_group(i) for i in range(reader.num_row_groups)]
    parts = [group.column(j) for group in groups for j in range(group.num_columns)]
    size = sum(max(part.total_uncompressed_size, 8 * part.num_values) for part in parts)
    afford(4 * size, reader.metadata.num_rows)
    batches, held = [], 0
    for batch in reader.iter_batches(
        1 << 13
    ):  # a whole column of text may be too long for one array
        afford(2 * (held := held + batch.nbytes), reader.metadata.num_rows)
        batches.append(batch)
    return typed_table(pa.Table.from_batches(batches, reader.schema_arrow), source)


def _archive(file: BinaryIO, source: str, dialect: Dialect, afford: Afford) -> Table:
    members = {member.filename: member.file_size for member in zipfile.ZipFile(file).infolist()}
    file.seek(0)
    size = sum(members.values())
    if all(name.endswith(".npy") for name in members):
        afford(3 * size, size // 16)
        return _arrays(np.load(file, allow_pickle=False), source, dialect.sheet)
    if not any(name.startswith("xl/") or name == "content.xml" for name in members):
        raise ValueError(
            f"{source} is a zip archive, and not a workbook. Unpack the file that has the rows."
        )
    afford(8 * size, size // 100)
    return read_sheet(
        file, source, dialect, has_merges="content.xml" not in members
    )  # calamine has none for ODS


def _array(file: str | BinaryIO, source: str) -> Table:
    try:
        array = np.load(file, mmap_mode="r" if isinstance(file, str) else None, allow_pickle=False)
    except ValueError as error:
        raise ValueError(
            f"{source} is damaged, or holds Python objects, which are never unpickled ({error})."
        ) from error
    return _array_table(array, source)


def _array_table(array: Array, source: str) -> Table:
    if array.dtype.names:
        return typed_table(
            pa.table({name: array[name].tolist() for name in array.dtype.names}), source
        )
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
        raise ValueError(
            f"{source} holds {array.dtype} of shape {array.shape}. Save real numbers, as rows by columns."
        )
    array = array.reshape(len(array), -1)
    return Table(source, [str(j) for j in range(array.shape[1])], [], matrix=array)


def _arrays(archive: Any, source: str, wanted: str | None) -> Table:
    """One array of a .npz, or all of them as columns if they have an entry for each row."""
    if {"format", "shape", "data"} <= set(archive):
        raise ValueError(f"{source} is a SciPy sparse matrix. Pass it to handful.select in Python.")
    arrays = {name: archive[name] for name in archive if wanted in (None, name)}
    if len(arrays) == 1:
        return replace(_array_table(arrays.popitem()[1], source), dialect_used=("sheet",))
    if len({array.shape[:1] for array in arrays.values()}) != 1 or not all(
        0 < x.ndim < 3 for x in arrays.values()
    ):
        raise ValueError(
            f"{source} has the arrays {listed(list(archive))}. Choose one with --sheet."
        )
    columns = {
        name: pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])
        if array.ndim == 2
        else array
        for name, array in arrays.items()
    }
    return typed_table(pa.table(columns), source)
