"""The two ways in which a function is compiled. Neither allocates: callers pass the arrays to fill."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from handful.runtime.compiled.numba_internals import (
    OPTIONS,
    HelperCompiler,
    KernelCompiler,
    cache_on_disk,
    compute_fingerprint,
)

F = TypeVar("F", bound=Callable[..., Any])


# For kernels, where the exact type of a number decides what is compiled, and how often.
int64: Callable[[Any], int] = cast(Any, np.int64)
FALSE = cast(bool, np.False_)


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, pipeline_class=KernelCompiler, **OPTIONS)(function)
    cache_on_disk(compiled)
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
    options = {"forceinline": True, "no_cpython_wrapper": True, "pipeline_class": HelperCompiler}
    return cast(F, numba.njit(**options, **OPTIONS)(function))


def as_kernel(helper: F) -> F:
    """An `inline` function for Python to call. It is compiled on its own only if Python does."""
    return kernel(getattr(helper, "py_func", helper))
