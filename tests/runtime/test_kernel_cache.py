"""A cache that is stale, damaged, full or shared costs a compilation and nothing more."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import handful
from handful.runtime.compiled import numba_internals as internals

# A quarter of the equator, from a kernel whose file does not hold the Earth's radius.
SCRIPT = """
import sys, numpy as np, handful
from handful.similarities import dense
{before}
print(round(handful.similarity_matrix([[0, 0], [0, 90]], similarity="haversine").max()))
print(sum(dense._exact_losses.stats.cache_hits.values()) > 0)
"""
COMPILED, LOADED = ["10008", "False"], ["10008", "True"]


@pytest.fixture
def copy(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(handful.__file__).parent, tmp_path / "handful", ignore=ignore)
    return tmp_path


def start(folder, before="", **variables):
    variables = {**os.environ, "NUMBA_CACHE_DIR": str(folder / "cache"), **variables}
    command = [sys.executable, "-B", "-c", SCRIPT.format(before=before)]
    return subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True)


def run(folder, before=""):
    return start(folder, before).communicate()[0].split()


def test_shared_damaged_and_stale(copy):
    for process in [start(copy), start(copy)]:
        assert process.communicate()[0].split()[0] == "10008"
    assert run(copy) == LOADED
    files = list(copy.rglob("*.kernel"))
    for damage in (lambda stored: b"", lambda stored: stored[:999] + bytes(99) + stored[1098:]):
        for path in files:
            path.write_bytes(damage(path.read_bytes()))
        assert run(copy) == COMPILED
    assert run(copy) == LOADED

    source = copy / "handful/similarities/formula.py"
    source.write_text(source.read_text("utf-8").replace("6371.0088", "1000.0"), "utf-8")
    assert run(copy) == ["1571", "False"]
    assert not any(path.exists() for path in files)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on the size of files")
def test_a_full_disk(copy):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run(copy, full) == COMPILED
    assert not [path for path in (copy / "cache").rglob("*") if path.is_file()]


def test_the_package_imports_without_the_compiler():
    code = "import handful; [getattr(handful, name) for name in handful.__all__]"
    variables = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    assert subprocess.run([sys.executable, "-c", code], env=variables).returncode == 0


def test_numbas_private_interfaces_are_as_we_use_them():
    changed = f"numba {numba.__version__} has changed; see runtime/compiled/numba_internals.py"
    fingerprint, floats = internals.compute_fingerprint, np.zeros(2)
    assert fingerprint((floats, 1)) == fingerprint((np.ones(5), 7)), changed
    assert fingerprint((floats, 1)) != fingerprint((floats.astype("f4"), 1)), changed

    compiled = numba.njit(**internals.OPTIONS)(lambda pair: internals.tuple_setitem(pair, 1, 5))
    assert isinstance(compiled._cache, numba.core.caching.NullCache), changed
    assert compiled.compile((numba.typeof((1, 2)),))((1, 2)) == (1, 5), changed
    with pytest.raises(Exception, match="NRT"):
        numba.njit(**internals.OPTIONS)(lambda: np.zeros(2))()

    store = numba.core.caching.FunctionCache(run)._cache_file
    assert {"load", "save"} <= set(dir(store)), changed

    assert hasattr(numba.core.codegen.JITCodeLibrary, "_optimize_final_module"), changed
    assert hasattr(numba.core.compiler.Compiler, "compile_extra"), changed


def test_a_terminal_is_told_of_compiling_once_and_only_then(copy):
    terminal = "sys.stderr = sys.stdout; sys.stdout.isatty = lambda: True"
    first, second = (start(copy, terminal).communicate()[0] for _ in range(2))
    assert (first.count("is compiling"), second.count("is compiling")) == (1, 0)


def test_no_other_file_reaches_into_numba():
    for path in Path(handful.__file__).parent.rglob("*.py"):
        text = path.read_text("utf-8")
        private = any(f"numba.{part}" in text for part in ("core", "cpython", "_"))
        assert private == (path.name == "numba_internals.py"), path
