"""Checked rows, wherever they live: in memory, in a mapped file or on a Dask cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from handful.inputs.arrays import Array, Rows, is_dask, is_sparse, lossless_float


@dataclass(frozen=True, eq=False)
class Data:
    """Some rows of an array. Nothing is read until `load`."""

    array: Any
    numbers: Array | None = None  # of the rows; None is all of them
    extent: tuple[float, float] | None = None  # the least and largest entries, if they are known
    has_gaps: bool = False  # whether some entries are inf; `extent` leaves those out
    tensor: Any = None  # the same array on a GPU, if that is where it came from

    def __len__(self) -> int:
        return int(self.array.shape[0] if self.numbers is None else len(self.numbers))

    def __getitem__(self, rows: Rows) -> "Data":
        if self.numbers is not None:
            return Data(self.array, self.numbers[rows])
        return Data(
            self.array, np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        )

    @property
    def on_cluster(self) -> bool:
        """Whether the rows are a Dask array's."""
        return is_dask(self.array)

    @property
    def row_bytes(self) -> int:
        """About how much a loaded row takes."""
        if is_sparse(self.array):
            return 12 * -(-self.array.nnz // self.array.shape[0]) + 64
        return lossless_float(self.array).itemsize * self.array.shape[1] + 64

    def load(self) -> Any:
        """The rows as one array: the original if they are all of it, else a copy in floats."""
        rows = self.array if self.numbers is None else as_floats(self.array[self.numbers])
        return rows.compute() if self.on_cluster else rows

    def each_block(self, work: Callable[[Any, Array], Any], values: Array) -> list[Any]:
        """work(rows, their values) for each block of all the rows, where that block lives."""
        if not self.on_cluster:
            return [work(self.load(), values)]
        import dask

        blocks, ends = self.array.to_delayed().ravel(), np.cumsum(self.array.chunks[0])[:-1]
        tasks = map(dask.delayed(work), blocks, np.split(values, ends))
        with quiet_about_large_graphs():
            return list(dask.compute(*tasks))


def as_floats(rows: Any) -> Any:
    """The rows in a type that holds their values, and that the kernels read as it is."""
    if rows.dtype == np.uint32:  # packed bits; as numbers, they are converted when they are read
        return rows
    return rows.astype(lossless_float(rows), copy=False)


def quiet_about_large_graphs() -> Any:
    """Our graphs hold row numbers and weights, and no rows, so Dask's advice on them does not apply."""
    import dask

    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})
