"""What one run may use: memory, threads, and a place to report its progress."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Self, TypeVar

from handful.runtime.blas import serial_blas
from handful.runtime.device import Device
from handful.runtime.memory import Ledger

T = TypeVar("T")

Report = Callable[[str, int, int], None]
"""Told what is being done, and how much of how much."""


class Resources:
    """A memory ledger, and a pool of threads that starts on first use. Parts of a run share the pool."""

    def __init__(
        self, memory: Ledger | int | None, threads: int, report: Report | None = None
    ) -> None:
        self.memory = memory if isinstance(memory, Ledger) else Ledger(memory)
        self.threads = threads
        self.device: Device | None = None
        self.report: Report = report or (lambda *_: None)
        self.suggest: Callable[[str], None] = lambda _: None  # what to show if the run is long
        self._stopping, self._held = threading.Event(), ExitStack()
        self._most_threads = threads
        self._made: dict[str, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def keep_blas_serial(self) -> None:
        """For the rest of the run, keep BLAS from claiming the cores that the pool uses."""
        self.once("blas", lambda: self._held.enter_context(serial_blas()))

    def once(self, name: str, make: Callable[[], T]) -> T:
        """What `make` returns, the first time that any part of the run asks."""
        if name not in self._made:
            self._made[name] = make()
        return self._made[name]

    def with_memory(self, memory: Ledger) -> "Resources":
        """The same threads, with another ledger."""
        part = object.__new__(Resources)  # as copy.copy would, in a tenth of the time
        part.__dict__.update(self.__dict__, memory=memory)
        return part

    def reserve(self, size: int) -> "Resources":
        """What is left once so many bytes are set aside."""
        return self.with_memory(self.memory.reserve(size))

    def fitting(self, fixed: int, each_thread: int) -> "Resources":
        """With as many of the threads as the memory allows. Too little for one is refused."""
        self.memory.require(fixed + each_thread)
        part = self.with_memory(self.memory)
        part.threads = (
            self.memory.spare(fixed + self.threads * each_thread) - fixed
        ) // each_thread
        return part

    def for_task(self, memory: int) -> "Resources":
        """One thread and so much memory, for a task that stops when this run does."""
        part = self.with_memory(Ledger(memory))
        part.device = self.device and self.device.shared_by(self.threads)
        part.threads, part.report = 1, lambda *_: self._heed_stop()
        return part

    def keeping_alive(self, stage: str, deadline: float = math.inf) -> Callable[[], bool]:
        """For work of unknown length: each call shows progress, and says whether there is time left."""
        calls = itertools.count()

        def in_time() -> bool:
            self.report(stage, done := next(calls), done + 200)
            return time.monotonic() < deadline

        return in_time

    def _heed_stop(self) -> None:
        if self._stopping.is_set():
            raise InterruptedError

    def run(self, work: Callable[..., T], tasks: Sequence[tuple[Any, ...]]) -> list[T]:
        """work(*task) for each task. This thread takes its turn, so it sees Ctrl-C between tasks."""
        results: list[Any] = [None] * len(tasks)
        turns = iter(range(len(tasks)))

        def drain() -> None:
            for turn in turns:
                self._heed_stop()
                results[turn] = work(*tasks[turn])

        helpers = [self._pool().submit(drain) for _ in range(min(self.threads, len(tasks)) - 1)]
        try:
            drain()
            for helper in helpers:
                helper.result()
        except BaseException:
            self._stopping.set()
            raise
        return results

    def _pool(self) -> ThreadPoolExecutor:
        workers = self._most_threads - 1
        return self.once(
            "pool", lambda: self._held.enter_context(ThreadPoolExecutor(workers, "handful"))
        )
