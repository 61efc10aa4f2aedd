"""The GPU that a run was told to use, and how much of its memory. Nothing else loads torch."""

import re
from dataclasses import dataclass, replace
from typing import Any

from handful.inputs import checks
from handful.runtime.extras import require

_SHARE_OF_FREE = 0.8
_LEAST_CAPABILITY = (8, 0)  # Triton's own limit


@dataclass(frozen=True)
class Device:
    """A CUDA device, and the bytes that may be held on it."""

    place: Any  # a torch.device
    memory: int

    def shared_by(self, tasks: int) -> "Device":
        """The device for one of so many tasks that run at once."""
        return replace(self, memory=self.memory // tasks)

    def current(self) -> Any:
        """A context in which Triton launches this thread's kernels on it."""
        return require("torch", "gpu").cuda.device(
            self.place.index if self.place.type == "cuda" else -1
        )

    def release(self) -> None:
        """Give back the memory that torch keeps for reuse."""
        with self.current():
            require("torch", "gpu").cuda.empty_cache()


def open_device(name: Any, memory: int | str | None) -> Device | None:
    """The device that `device=` names, or None for the CPU. One that cannot be used is refused."""
    if name is None or str(name) == "cpu":
        if memory is not None:
            raise ValueError('device_memory needs device="cuda", and does nothing without.')
        return None
    if not re.fullmatch(r"cuda(:\d+)?", str(name)):
        raise ValueError(
            f'device is {name!r}. Give "cpu", "cuda", or a numbered one such as "cuda:1".'
        )
    limit = None if memory is None else checks.memory(memory)
    torch = require("torch", "gpu")
    if not torch.cuda.is_available():
        reason = (
            "finds no GPU" if torch.version.cuda else f"{torch.__version__} was built without CUDA"
        )
        raise ValueError(
            f"device is {str(name)!r}, and torch {reason}. Leave it out to use the CPU."
        )
    require("triton", "gpu")
    index = torch.device(name).index
    index = torch.cuda.current_device() if index is None else index
    if index >= (count := torch.cuda.device_count()):
        raise ValueError(
            f"device is {str(name)!r}, and the GPUs are numbered from 0 to {count - 1}."
        )
    if torch.cuda.get_device_capability(index) < _LEAST_CAPABILITY:
        raise ValueError(
            f"The {torch.cuda.get_device_name(index)} is too old: handful needs compute capability 8.0 "
            "(Ampere) or later."
        )
    unused = torch.cuda.memory_reserved(index) - torch.cuda.memory_allocated(index)
    free = torch.cuda.mem_get_info(index)[0] + unused
    return Device(torch.device("cuda", index), min(limit or int(_SHARE_OF_FREE * free), free))
