"""The same tasks on a Dask cluster, whose scheduler places them and reruns any that are lost."""

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from handful.inputs.arrays import Array
from handful.inputs.data import Data, as_floats, quiet_about_large_graphs
from handful.problem.problem import Problem, Sides
from handful.runtime.cluster import dask, distributed
from handful.runtime.resources import Resources
from handful.solvers.workers import Task, Workers


class DaskWorkers(Workers):
    """Runs tasks on the current client. Only their results come back."""

    def run(
        self,
        stage: str,
        work: Callable[..., Any],
        tasks: Sequence[Task],
        across: Sequence[Task] = ((),),
    ) -> list[Any]:
        lazy = _delayed({id(item): item for task in (*tasks, *across) for item in task})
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
        with quiet_about_large_graphs():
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


def _delayed(items: dict[int, Any]) -> dict[int, Any]:
    """The tasks' arguments as delayed values, by their ids. Rows are fetched where the task runs."""
    problems = [item for item in items.values() if isinstance(item, Problem)]
    rows = [item for item in items.values() if isinstance(item, Data)]
    lazy = _blocks(
        {id(data): data for data in rows + [side for p in problems for side in p.sides.all()]}
    )
    for problem in problems:
        sides = problem.sides
        shell = dask.delayed((replace(problem, sides=None), sides.measure), traverse=False)  # type: ignore[arg-type]
        arrays = [lazy.get(id(side)) for side in (sides.X, sides.V, sides.outside)]
        lazy[id(problem)] = dask.delayed(_with_rows)(shell, *arrays)
    return {
        key: lazy[key] if key in lazy else dask.delayed(item, traverse=False)
        for key, item in items.items()
    }


def _with_rows(shell: tuple[Problem, Any], *arrays: Any) -> Problem:
    problem, measure = shell
    return replace(problem, sides=Sides(measure, *arrays).map(Data))


def _blocks(parts: dict[int, Data]) -> dict[int, Any]:
    """Each part as a delayed array. All the parts of an array move in one shuffle."""
    blocks: dict[int, Any] = {}
    for array in {id(part.array): part.array for part in parts.values()}.values():
        own = [part for part in parts.values() if part.array is array]
        if own[0].on_cluster:
            taken = _take(array, np.concatenate([part[:].numbers for part in own]))
            cut = taken.rechunk((tuple(map(len, own)), -1), method="tasks")
            lazy = as_floats(cut).to_delayed().ravel()
        else:
            lazy = [dask.delayed(part.load()) for part in own]
        blocks.update(zip(map(id, own), lazy, strict=True))
    return blocks
