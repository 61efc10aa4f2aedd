"""The Dask cluster, if there is one."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from handful.inputs.arrays import Array
from handful.runtime.extras import require

dask, distributed = require("dask", "dask"), require("distributed", "dask")


@contextmanager
def connected(address: str) -> Iterator[None]:
    """With the scheduler at this address as the current one."""
    with closing(distributed.Client(address)):
        yield


def has_client() -> bool:
    """Whether there is a cluster to run on."""
    try:
        distributed.Client.current()
    except ValueError:
        return False
    return True


def spooled(X: Any) -> Array:
    """A Dask array's rows in a memory-mapped temporary file, which goes when the array does."""
    if (free := shutil.disk_usage(tempfile.gettempdir()).free) < X.nbytes:
        raise ValueError(
            f"With no cluster, the rows are copied to {tempfile.gettempdir()}. They take "
            f"{X.nbytes:,} bytes, and {free:,} are free. Set TMPDIR to a larger disk."
        )
    with tempfile.TemporaryFile() as file:
        rows = np.memmap(file, X.dtype, "w+", shape=X.shape)
    X.store(rows, lock=False, scheduler="threads")
    return rows


def task_memory() -> int:
    """What the smallest worker can spare for each of its threads, beside the blocks that it holds."""
    workers = distributed.Client.current().scheduler_info(n_workers=-1)["workers"].values()
    shares = [one["memory_limit"] // 4 // one["nthreads"] for one in workers if one["memory_limit"]]
    return int(min(shares, default=1 << 62))
