"""The two ways in which a function is compiled.

Compiled functions allocate nothing: callers pass the arrays to fill. That lets numba drop its
reference counting (`_nrt=False`), which would otherwise cost more than a small kernel's work.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba._dispatcher import compute_fingerprint

F = TypeVar("F", bound=Callable[..., Any])

OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# For kernels, where the exact type of a number decides what is compiled, and how often.
int64: Callable[[Any], int] = cast(Any, np.int64)
FALSE = cast(bool, np.False_)


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled.enable_caching()
    return cast(F, compiled)


_entries: dict[tuple[Any, bytes], Any] = {}


def direct(compiled: F, *example: Any) -> F:
    """A kernel's entry for arguments of exactly the example's types, which it does not check.

    Working out the types of nested tuples takes numba longer than a step of a small run takes.
    """
    key = (compiled, compute_fingerprint(example))
    if key not in _entries:
        _entries[key] = cast(Any, compiled).compile(tuple(map(numba.typeof, example)))
    return cast(F, _entries[key])


def inline(function: F) -> F:
    """Compile a function that only kernels call, into each of them."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(function))
