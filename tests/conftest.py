import csv
import io
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from handful.command import main
from handful.engines import choice
from handful.engines.pairs import engine as pairs

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
os.environ["MPLBACKEND"] = "Agg"
if not Path("/dev/nvidiactl").exists():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def data():
    """The folder of public data sets."""
    if "HANDFUL_DATA" not in os.environ:
        pytest.skip("HANDFUL_DATA is not set")
    return Path(os.environ["HANDFUL_DATA"])


@pytest.fixture
def gpu(monkeypatch):
    """The stand-in kernels, which device="cuda" then runs."""
    pytest.importorskip("torch"), pytest.importorskip("triton")
    import stand_in

    return stand_in.install(monkeypatch, stand_in.Kernels())


@pytest.fixture
def force(monkeypatch):
    """force("tree"), force("whole") or force("live pairs") sends small inputs down that route."""

    def route(name):
        monkeypatch.setattr(
            choice, "tree_is_quicker", lambda _, columns, pairs: name == "tree" and columns <= 3
        )
        monkeypatch.setattr(pairs, "_SMALL", 0 if name == "live pairs" else 5 << 20)

    return route


@pytest.fixture(params=["tree", "whole", "live pairs"])
def every_engine(request, force):
    force(request.param)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `handful ...` in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(
        "HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def run(*words, status=0):
        try:
            got = main([str(word) for word in words])
        except SystemExit as stop:
            got = stop.code
        out, err = capsys.readouterr()
        assert got == status, err
        assert status == 0 or (err.count("\n") == 1 and not out)
        records = list(csv.DictReader(io.StringIO(out, newline="")))
        rows = [int(record["handful_row"]) for record in records if "handful_row" in record]
        return SimpleNamespace(out=out, err=err, records=records, rows=rows)

    return run
