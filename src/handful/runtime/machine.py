"""The memory and cores that this process may use, within any container, batch job or service.

On Linux those set their limits on a control group, and the tightest limit of the process's own group
and of those above it is the one that binds. psutil, joblib and Dask each read at most one level.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import numba

_PROCESS = Path("/proc/self")
# (limit, use) in cgroups v2, whose `high` throttles a process nearly to a halt, and in v1.
_MEMORY_FILES = [
    ("memory.max", "memory.current"),
    ("memory.high", "memory.current"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes"),
]


def _control_groups(process: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's groups, and of all that can be seen above them."""
    with suppress(OSError):
        groups = [line.split(":", 2) for line in (process / "cgroup").read_text().splitlines()]
        for mount in map(str.split, (process / "mountinfo").read_text().splitlines()):
            root, folder, kind, options = mount[3], mount[4], mount[-3], mount[-1].split(",")
            if kind == "cgroup2" or (kind == "cgroup" and controller in options):
                wanted = "" if kind == "cgroup2" else controller  # v2's line names no controller
                yield Path(folder)
                for _, controllers, group in groups:
                    if wanted in controllers.split(",") and PurePosixPath(group).is_relative_to(
                        root
                    ):
                        steps = PurePosixPath(group).relative_to(root).parts
                        yield from (Path(folder, *steps[: i + 1]) for i in range(len(steps)))


def free_memory(process: Path = _PROCESS) -> int:
    """The bytes that this process could still take."""
    import psutil

    free = int((system := psutil.virtual_memory()).available)
    for group in _control_groups(process, "memory"):
        for limit_file, use_file in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # no such file, or "max" for no limit
                if (limit := int((group / limit_file).read_text())) >= system.total:
                    continue
                used = int((group / use_file).read_text())
                counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                reclaimable = int(counts.get("total_inactive_file", counts.get("inactive_file", 0)))
                free = min(free, limit - used + reclaimable)
    return free


@cache
def cores(process: Path = _PROCESS) -> int:
    """How many threads can run at once: the cores that numba counts, within any CPU quota."""
    count: int = numba.config.NUMBA_NUM_THREADS
    for group in _control_groups(process, "cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                words = " ".join((group / name).read_text() for name in names).split()
                quota, period = map(int, words)
                count = min(count, math.ceil(quota / period)) if quota > 0 else count
    return count
