"""Every interface of numba's that is not public. tests/runtime says so if one of them changes."""

import gc
import hashlib
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding as llvm
from numba._dispatcher import compute_fingerprint
from numba.core import caching, cgutils, codegen, compiler, serialize
from numba.cpython.unsafe.tuple import tuple_setitem

from handful.runtime import notice
from handful.runtime.files import whole_file

__all__ = [
    "OPTIONS",
    "HelperCompiler",
    "KernelCompiler",
    "cache_on_disk",
    "cgutils",
    "compute_fingerprint",
    "tuple_setitem",
]

# Kernels allocate nothing, so they can do without reference counting (`_nrt`), which would cost
# more than a small kernel's work.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_WITHOUT_KERNELS = ("command", "figures", "lab", "templates", "__pycache__")
_DIGEST_BYTES = 32


class _KernelLibrary(codegen.JITCodeLibrary):
    """numba optimises three times over, to prune reference counts. Kernels have none, so once will do."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.slp_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _HelperLibrary(codegen.JITCodeLibrary):
    """A helper is optimised inside the kernels that call it, and needs no machine code of its own."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for own, shared in zip(
            self._final_module.functions, self._shared_module.functions, strict=True
        ):
            if not own.is_declaration and own.linkage.name in ("external", "linkonce_odr"):
                own.linkage, shared.linkage = "available_externally", "linkonce_odr"


class KernelCompiler(compiler.Compiler):
    """numba's compiler, which here says that it is at work."""

    library: type = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        notice.compiling()
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        collects = gc.isenabled()
        gc.disable()  # the compiler makes so many objects that collecting takes a seventh of its time
        try:
            return super().compile_extra(function)
        finally:
            if collects:
                gc.enable()


class HelperCompiler(KernelCompiler):
    """The same for a function that only kernels call."""

    library = _HelperLibrary


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py") and entry.is_file():
            yield entry.read_bytes()
        elif entry.name not in _WITHOUT_KERNELS and entry.is_dir():
            yield from _sources(entry)


# A kernel has other files' functions, constants and tuples compiled into it, and numba looks only at
# the kernel's own file. So the cache is keyed on them all.
_SOURCE_KEY = hashlib.sha256(b"\0".join(_sources(resources.files("handful")))).hexdigest()[:16]


class _KernelFiles:
    """One checksummed file for each signature of a kernel.

    numba's own store has an index, which it unpickles unchecked, and which two processes can
    overwrite so that it points at each other's code.
    """

    def __init__(self, folder: str, name: str) -> None:
        self.folder, self.name = Path(folder), name

    def _path(self, key: object) -> Path:
        whole_key = repr((self.name, key, numba.__version__, sys.implementation.cache_tag))
        digest = hashlib.sha256(whole_key.encode()).hexdigest()[:24]
        return self.folder / f"{_SOURCE_KEY}-{digest}.kernel"

    def load(self, key: object) -> Any:
        with suppress(OSError):
            stored = self._path(key).read_bytes()
            checksum, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if hashlib.sha256(code).digest() == checksum:
                return pickle.loads(code)
        return None

    def save(self, key: object, compiled: Any) -> None:
        for path in self.folder.glob("*.kernel"):
            if not path.name.startswith(_SOURCE_KEY):
                path.unlink(missing_ok=True)
        code = serialize.dumps(compiled)
        with whole_file(self._path(key)) as draft:
            draft.write_bytes(hashlib.sha256(code).digest() + code)


class _KernelCache(caching.FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        name = f"{function.__module__}.{function.__qualname__}"
        self._cache_file = _KernelFiles(self.cache_path, name)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # on a full disk, the next process compiles again
            super().save_overload(signature, compiled)


def cache_on_disk(dispatcher: Any) -> None:
    """Keep a kernel's machine code in numba's cache folder, if any such folder is writable."""
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):
            dispatcher._cache = _KernelCache(dispatcher.py_func)
