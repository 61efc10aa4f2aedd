import pytest

from handful.api import select as front
from handful.solvers import workers
from handful.solvers.approximate import shortlist, solving


@pytest.fixture
def miniature(monkeypatch):
    """Small inputs go through every step, in several blocks and cells."""
    monkeypatch.setattr(front, "approximating_pays", lambda problem: True)
    monkeypatch.setattr(workers, "_MOST_BLOCK", 700)
    monkeypatch.setattr(shortlist, "_CELL", 200)
    monkeypatch.setattr(solving, "_LEAST_LISTED", 100)
