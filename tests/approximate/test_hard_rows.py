"""The approximate search keeps its lift where float32 products cancel, and on copies and outliers."""

import dask.array as da
import numpy as np
import pytest
from adversarial import adversarial
from distributed import Client

import handful

N = 10_100


def coded():
    X = adversarial("plain", N, 24)
    X[::3, 0] = -9999
    return X


ROWS = {
    "far clusters": lambda: adversarial("far clusters", N, 24),
    "a code in one column": coded,
    "heavy-tailed norms": lambda: adversarial("heavy-tailed norms", N, 24),
    "repeated rows": lambda: adversarial("plain", N, 24)[np.arange(N) ** 2 % 3001],
}


@pytest.mark.parametrize("name", ROWS)
def test_lift_on_one_machine_and_on_dask(name):
    X = ROWS[name]()
    f, exact = handful.FacilityLocation(X), handful.select(X, 600)
    with Client(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ):
        for rows, k in [(X, 40), (X, 600), (da.from_array(X, (3000, -1)), 600)]:
            random = f.evaluate(np.random.default_rng(0).permutation(N)[:k]).cost
            picks = handful.select(rows, k, approximate=True)
            assert (random - picks.cost) / (random - f.evaluate(exact[:k]).cost) > 0.95


def test_a_split_budget(miniature):
    X, groups = adversarial("plain", 3000, 12), np.minimum(np.arange(3000) % 10, 2)
    costs = np.array([1, 10, 2])[groups]
    picks = handful.select(
        X, costs=costs, budget=120, groups=groups, caps="equal", approximate=True
    )
    assert np.bincount(picks.groups, costs[picks]).tolist() == [40, 40, 40]
