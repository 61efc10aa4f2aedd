import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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


@pytest.fixture
def data():
    """The folder of public data sets."""
    if "HANDFUL_DATA" not in os.environ:
        pytest.skip("HANDFUL_DATA is not set")
    return Path(os.environ["HANDFUL_DATA"])


@pytest.fixture
def force(monkeypatch):
    """force("tree"), force("whole") or force("live pairs") sends small inputs down that route."""

    def route(name):
        monkeypatch.setattr(
            choice, "tree_is_quicker", lambda space, _: name == "tree" and space.dimensions <= 3
        )
        monkeypatch.setattr(pairs, "_SMALL", 0 if name == "live pairs" else 5 << 20)

    return route


@pytest.fixture(params=["tree", "whole", "live pairs"])
def every_engine(request, force):
    force(request.param)
