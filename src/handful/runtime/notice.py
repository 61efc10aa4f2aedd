"""Telling someone at a terminal why a first run is slow."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

_COMPILING = "handful is compiling for this kind of input. That takes a few seconds, once."
_wishes: list[bool | None] = []  # the `progress` of each run that is going on
_told: list[str] = []


def someone_is_watching() -> bool:
    """Whether this is a terminal or a notebook."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def following(progress: bool | None) -> Iterator[None]:
    """While a run goes on, its `progress` also says whether to tell."""
    _wishes.append(progress)
    try:
        yield
    finally:
        _wishes.remove(progress)


def compiling() -> None:
    """Say, once in a process, that kernels are being compiled."""
    if not _told and (True in _wishes or (False not in _wishes and someone_is_watching())):
        _told.append(_COMPILING)
        print(_COMPILING, file=sys.stderr, flush=True)
