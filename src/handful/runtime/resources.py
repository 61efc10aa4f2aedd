"""What one run may use: memory, threads, and a place to report its progress."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, Self, TypeVar

from handful.runtime.machine import free_memory

T = TypeVar("T")


Report = Callable[[str, int, int], None]
"""Told what is being done, and how much of how much."""

_ALWAYS_FREE = 64 << 20  # a run that wants no more than this does not ask the system


class Resources:
    """A memory limit (by default half of what is free) and a pool that starts on first use."""

    def __init__(self, memory: int | None, threads: int, report: Report | None = None) -> None:
        self.memory, self.threads = memory, threads
        self.report: Report = report or (lambda *_: None)
        self.stopping = threading.Event()
        self.parts, self.reserved = 1, 0  # the user's limit is `parts` of these and this much more
        self._pool: ThreadPoolExecutor | None = None
        self._held = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def keep_blas_serial(self) -> None:
        """For the rest of the run, keep BLAS from claiming the cores that the pool uses."""
        self._held.enter_context(_serial_blas())

    def limit(self, most: int) -> int:
        """The limit in bytes, for a job that could use at most `most`."""
        if self.memory is None:
            if most <= _ALWAYS_FREE:
                return 1 << 50
            self.memory = max(free_memory() // 2, _ALWAYS_FREE)
        return self.memory

    def room(self, wanted: int) -> int:
        """As much of `wanted` bytes as the limit allows."""
        return min(wanted, self.limit(wanted))

    def require(self, least: int) -> None:
        """Refuse a run that cannot keep to the limit."""
        if self.room(least) < least:
            limit, least = (x * self.parts + self.reserved for x in (self.room(least), least))
            raise ValueError(
                f"memory is {limit:,} bytes, and this input needs {least:,}. "
                f'Pass memory="{-(-least // 1_000_000)}MB" or more.'
            )

    def share(self, parts: int = 1, reserve: int = 0) -> "Resources":
        """An equal part of the threads, and of the memory less a reserve, for a run inside this one."""
        memory = (self.room(1 << 62) - reserve) // parts
        part = Resources(
            memory,
            self.threads // parts,
            self.report if parts == 1 else lambda *_: self._heed_stop(),
        )
        part.stopping, part.parts = self.stopping, self.parts * parts
        part.reserved = self.reserved + reserve * self.parts
        return part

    def task(self, memory: int) -> "Resources":
        """One thread and so much memory, for a task that stops when this run does."""
        return Resources(memory, 1, lambda *_: self._heed_stop())

    def _heed_stop(self) -> None:
        if self.stopping.is_set():
            raise InterruptedError

    def run(self, work: Callable[..., T], tasks: Sequence[tuple[Any, ...]]) -> list[T]:
        """work(*task) for each task. This thread takes its turn, so it sees Ctrl-C between tasks."""
        results: list[Any] = [None] * len(tasks)
        turns = iter(range(len(tasks)))

        def drain() -> None:
            for turn in turns:
                self._heed_stop()
                results[turn] = work(*tasks[turn])

        helpers = []
        if len(tasks) > 1 and self.threads > 1:
            self._pool = self._pool or self._held.enter_context(
                ThreadPoolExecutor(self.threads - 1, "handful")
            )
            helpers = [self._pool.submit(drain) for _ in range(min(self.threads, len(tasks)) - 1)]
        try:
            drain()
            for helper in helpers:
                helper.result()
        except BaseException:
            self.stopping.set()
            raise
        return results


class _Blas:
    """BLAS's thread count belongs to the process: the first run in lowers it, the last restores it."""

    lock = threading.Lock()
    runs = 0
    limiter: Any = None

    @classmethod
    def after_fork(cls) -> None:
        """The runs of other threads do not go on in a child."""
        if cls.runs:
            cls.limiter.restore_original_limits()
        cls.lock, cls.runs = threading.Lock(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Blas.after_fork)


@cache
def _blas_libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _serial_blas() -> Iterator[None]:
    with _Blas.lock:
        if not _Blas.runs:
            _Blas.limiter = _blas_libraries().limit(limits=1)
        _Blas.runs += 1
    try:
        yield
    finally:
        with _Blas.lock:
            _Blas.runs -= 1
            if not _Blas.runs:
                _Blas.limiter.restore_original_limits()
