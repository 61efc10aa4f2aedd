"""Tasks on blocks of rows, which are read only when a task needs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from handful.inputs.arrays import Array
from handful.runtime.resources import Resources

Task = tuple[Any, ...]

LEAST_TASK_BYTES, _MOST_TASK_BYTES = 12 << 20, 200 << 20
_MOST_BLOCK = 1 << 14  # rows


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows of an array. A task that is given one gets the rows themselves."""

    array: Any
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Array | slice) -> "Part":
        return Part(self.array, self.rows[rows])


class Workers:
    """Runs tasks on this process's threads."""

    def __init__(self, resources: Resources, row_bytes: int, task_bytes: int) -> None:
        self.resources = resources
        self.task_bytes = min(max(task_bytes, LEAST_TASK_BYTES), _MOST_TASK_BYTES)
        self.block = min(max(self.task_bytes // 8 // row_bytes, 16), _MOST_BLOCK)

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
                with self.resources.task(self.task_bytes) as own:
                    previous = (work(own, *task, *_read(more), *previous),)
                done.append(None)
                self.resources.report(stage, len(done), len(tasks) * len(across))
            return previous[0]

        return self.resources.run(do, tasks)


def _read(task: Task) -> Task:
    return tuple(as_floats(x.array[x.rows]) if isinstance(x, Part) else x for x in task)


def as_floats(rows: Any) -> Any:
    """The rows in a type that holds their values, and that the kernels read as it is."""
    return rows.astype(np.result_type(rows.dtype, np.float32).newbyteorder("="), copy=False)
