"""The progress bar, and the options that every run takes."""

import gc
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from handful.inputs import checks
from handful.runtime.device import open_device
from handful.runtime.machine import cores
from handful.runtime.memory import Ledger
from handful.runtime.notice import following, someone_is_watching
from handful.runtime.resources import Resources

_PATIENCE = 2.0  # seconds before a bar appears unasked
_LONG = 20.0  # seconds, spent or to come, that make a run a long one


class _Bar:
    """One bar, which starts again with each stage of a run."""

    def __init__(self, delay: float) -> None:
        self.hint, self.long_from = "", time.monotonic() + _LONG
        self.due = time.monotonic() + delay
        self.bar: Any = None
        self.stage = ""
        self.lock = threading.Lock()  # tasks report from their own threads

    def suggest(self, hint: str) -> None:
        self.hint = hint

    def report(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() >= self.due:
            with self.lock:
                self._show(stage, done, total)

    def _show(self, stage: str, done: int, total: int) -> None:
        if stage != self.stage:
            from tqdm import tqdm

            self.close()
            shape = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
            self.bar = tqdm(
                desc=stage, total=total, initial=done, leave=False, bar_format=shape, miniters=1
            )
            self.stage = stage
        self.bar.total = total
        self.bar.update(done - self.bar.n)
        if self.hint and not self.bar.postfix:
            rate = self.bar.format_dict["rate"]
            if time.monotonic() + ((total - done) / rate if rate else 0) > self.long_from:
                self.bar.set_postfix_str(self.hint)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


@contextmanager
def running(
    memory: Ledger | int | str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    device: Any = None,
    device_memory: int | str | None = None,
) -> Iterator[Resources]:
    """The resources for one run, from the user's options."""
    limit = memory if memory is None or isinstance(memory, Ledger) else checks.memory(memory)
    count = cores() if threads is None else checks.whole(threads, "threads", least=1)
    if progress not in (None, True, False):
        raise TypeError(f"progress must be True, False or None, not {progress!r}.")
    gpu = open_device(device, device_memory)
    bar = _Bar(0.0 if progress else _PATIENCE)
    shown = someone_is_watching() if progress is None else progress
    try:
        with (
            following(progress),
            Resources(limit, count, bar.report if shown else None) as resources,
        ):
            resources.suggest, resources.device = bar.suggest, gpu
            yield resources
    finally:
        bar.close()
        if gpu:
            gc.collect()  # a run's state has cycles
            gpu.release()
