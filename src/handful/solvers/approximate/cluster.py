"""The same tasks on a Dask cluster, whose scheduler places them and reruns any that are lost."""

import math
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from handful.inputs.arrays import Array
from handful.runtime.extras import require
from handful.runtime.resources import Resources
from handful.solvers.approximate.workers import Part, Task, Workers, as_floats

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


class DaskWorkers(Workers):
    """Runs tasks on the current client. Only their results come back."""

    def run(
        self,
        stage: str,
        work: Callable[..., Any],
        tasks: Sequence[Task],
        across: Sequence[Task] = ((),),
    ) -> list[Any]:
        items = {id(item): item for task in (*tasks, *across) for item in task}
        lazy = _blocks([item for item in items.values() if isinstance(item, Part)])
        lazy |= {
            key: dask.delayed(x, traverse=False) for key, x in items.items() if key not in lazy
        }
        turn = dask.delayed(_turn)
        results: list[Any] = []
        for number, task in enumerate(tasks):
            previous: Task = ()
            for more in across:
                arguments = (*(lazy[id(item)] for item in (*task, *more)), *previous)
                key = f"{work.__name__.strip('_')}-{uuid.uuid4()}"
                with dask.annotate(priority=-number):  # callers put their longest tasks first
                    previous = (turn(work, self.task_bytes, *arguments, dask_key_name=key),)
            results += previous
        return self._gather(stage, results)

    def _gather(self, stage: str, lazy: list[Any]) -> list[Any]:
        """The results of some delayed calls. The first error ends them all."""
        client = distributed.Client.current()
        # The graph holds row numbers and weights, and no rows.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            futures = client.compute(lazy)
        results = {}
        try:
            for future in distributed.as_completed(futures, loop=client.loop):
                results[future.key] = future.result()
                self.resources.report(stage, len(results), len(futures))
            return [results[future.key] for future in futures]
        finally:
            for future in futures:
                future.release()


def _turn(work: Callable[..., Any], memory: int, *arguments: Any) -> Any:
    with Resources(memory, 1) as own:
        own.keep_blas_serial()
        return work(own, *arguments)


def _take(array: Any, rows: Array) -> Any:
    """array[rows], for which Dask makes a task for each pair of an old and a new chunk that share a row.

    Where that would be nearly all c² pairs, the rows are first sorted within runs of √c chunks.
    Each of the two moves then has c √c.
    """
    old, new = array.numblocks[0], 1 + array.numblocks[0] * len(rows) // len(array)
    source, run = np.searchsorted(np.cumsum(array.chunks[0]), rows, "right"), math.isqrt(old)
    if min(np.count_nonzero(np.diff(source)), old * new) <= 4 * run * new:
        return array[rows]
    order = np.argsort(source // run, kind="stable")
    return array[rows[order]][np.argsort(order)]


def _blocks(parts: list[Part]) -> dict[int, Any]:
    """Each part as a delayed array, by its id. All the parts of an array move in one shuffle."""
    blocks: dict[int, Any] = {}
    for array in {id(part.array): part.array for part in parts}.values():
        own = [part for part in parts if part.array is array]
        if dask.is_dask_collection(array):
            taken = _take(array, np.concatenate([part.rows for part in own]))
            cut = taken.rechunk((tuple(map(len, own)), -1), method="tasks")
            lazy = as_floats(cut).to_delayed().ravel()
        else:
            lazy = [dask.delayed(as_floats(array[part.rows])) for part in own]
        blocks.update(zip(map(id, own), lazy, strict=True))
    return blocks
