import csv
import io
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from handful.command import main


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
