"""Tasks on blocks of rows, which are read only when a task needs them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from handful.inputs.data import Data
from handful.problem.problem import Problem
from handful.runtime.memory import BLOCK_RESULTS, PICK_BYTES
from handful.runtime.resources import Resources

Task = tuple[Any, ...]

# Under the least, an engine has no room for pairs. Over the most, a task on a block gets no quicker.
_LEAST_TASK_BYTES, _MOST_TASK_BYTES = 12 << 20, 200 << 20
_MOST_BLOCK = 1 << 14  # rows


class Workers:
    """Runs tasks on this process's threads. A task that is given `Data` gets the rows themselves."""

    def __init__(self, resources: Resources, task_bytes: int, row_bytes: int = 1) -> None:
        self.resources, self.task_bytes = resources, task_bytes
        self.block = min(max(task_bytes // 8 // row_bytes, 16), _MOST_BLOCK)

    def blocks(self, total: int, row_extra: int = 0) -> list[slice]:
        """Even runs of rows, for tasks that hold `row_extra` more bytes for each."""
        most = max(1, min(self.block, self.task_bytes // 4 // (row_extra or 1)))
        count = -(-total // most)
        count = min(-(-count // 8) * 8, max(count, total // 2048))  # whole turns for 2, 4 or 8
        return [slice(i * total // count, (i + 1) * total // count) for i in range(count)]

    def run(
        self,
        stage: str,
        work: Callable[..., Any],
        tasks: Sequence[Task],
        across: Sequence[Task] = ((),),
    ) -> list[Any]:
        """work(resources, *task) for each task.

        With `across`, a task takes a turn with each of those arguments as well, and every turn but
        the first is also given the result of the one before.
        """
        done: list[None] = []
        self.resources.keep_blas_serial()

        def do(*task: Any) -> Any:
            task, previous = _read(task), tuple[Any, ...]()
            for more in across:
                own = self.resources.for_task(self.task_bytes)
                previous = (work(own, *task, *_read(more), *previous),)
                done.append(None)
                self.resources.report(stage, len(done), len(tasks) * len(across))
            return previous[0]

        return self.resources.run(do, tasks)


def _read(task: Task) -> Task:
    return tuple(map(_loaded, task))


def _loaded(item: Any) -> Any:
    if isinstance(item, Problem):  # a copy, so that the rows go when the task ends
        return replace(item, sides=item.sides.map(lambda side: side))
    return item.load() if isinstance(item, Data) else item


def thread_bytes(problem: Problem, picks: int) -> int:
    """The least that a thread of this process needs for tasks on blocks, which hold so many picks."""
    if any(side.on_cluster for side in problem.sides.all()):
        return 0
    return 2 * max(_LEAST_TASK_BYTES, 128 * problem.sides.X.row_bytes) + _picks_bytes(
        problem, picks
    )


def _picks_bytes(problem: Problem, picks: int) -> int:
    rows = picks + len(problem.given) + len(problem.sides.outside or ())
    return rows * (problem.sides.X.row_bytes + PICK_BYTES)


def block_workers(problem: Problem, resources: Resources, picks: int = 0) -> Workers:
    """What runs tasks on blocks of the problem's rows, if they also hold so many picks."""
    resources, kind = resources.reserve(BLOCK_RESULTS.of(*problem.shape)), Workers
    if each := thread_bytes(problem, picks):
        resources = resources.fitting(0, each)
        size = (resources.memory.left() // resources.threads - _picks_bytes(problem, picks)) // 2
    else:
        from handful.runtime.cluster import task_memory
        from handful.solvers.dask_workers import DaskWorkers

        size, kind = resources.once("task memory", task_memory), DaskWorkers  # workers come and go
    return kind(
        resources, min(max(size, _LEAST_TASK_BYTES), _MOST_TASK_BYTES), problem.sides.X.row_bytes
    )
