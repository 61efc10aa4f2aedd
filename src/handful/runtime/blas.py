"""Keeping BLAS to one thread while our own threads use the cores.

threadpoolctl cannot reach Apple's Accelerate, which then shares the cores out by itself.
"""

import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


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


if sys.platform == "darwin":
    # On recent chips Accelerate leaves floating-point flags set after a product that is right, and
    # NumPy reports them. Only products in this package are silenced.
    warnings.filterwarnings(
        "ignore", ".* encountered in (matmul|dot)", RuntimeWarning, r"handful\."
    )

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Blas.after_fork)


@cache
def _blas_libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """With BLAS on one thread."""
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
