"""Values go by position, so labels that say otherwise are refused."""

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from cases import blobs
from scipy import sparse

import handful
from handful import FacilityLocation, Knapsack, Modular, Partition, maximize, select
from handful.sklearn import Exemplars

X = pd.DataFrame(np.abs(blobs(30)), [f"r{i}" for i in range(30)], ["a", "b"])
V = pd.Series(np.arange(30) % 3 + 1, X.index)
D = pd.DataFrame(np.abs(blobs(30, 30)), X.index, X.index)

CALLS = {
    "sample_weight": lambda v: select(X, 3, sample_weight=v),
    "targets' weights": lambda v: select(X.to_numpy()[:9], 3, targets=X, sample_weight=v),
    "a matrix's weights": lambda v: select(D[:5], 2, similarity="precomputed", sample_weight=v),
    "groups": lambda v: select(X, 3, groups=v),
    "scores": lambda v: select(X, 3, scores=v),
    "costs": lambda v: select(X, costs=v, budget=6),
    "a split budget": lambda v: select(X, costs=v, budget=6, groups=V.to_numpy()),
    "candidates": lambda v: select(X, 3, candidates=v > 1),
    "given": lambda v: select(X, 3, given=v > 2),
    "ceiling": lambda v: maximize(FacilityLocation(X, ceiling=v), 3),
    "Partition": lambda v: maximize(handful.GraphCut(X), Partition(v, 1)),
    "Knapsack": lambda v: maximize(handful.FeatureBased(X), [3, Knapsack(v, 6)]),
    "Modular": lambda v: maximize(FacilityLocation(X) + 2 * Modular(v), 3),
    "evaluate": lambda v: FacilityLocation(X).evaluate(v > 2),
    "fit": lambda v: Exemplars(3).fit(X, sample_weight=v).selection_,
    "fit_resample": lambda v: Exemplars(3).fit_resample(X, v)[0].index,
    "columns' weights": lambda v: maximize(handful.FeatureBased(D, weights=v), 3),
    "query": lambda v: select(D, 3, query=v),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_same_labels_in_another_order_are_refused(name):
    with pytest.raises(ValueError, match=r"another order.*\.loc\["):
        CALLS[name](V[::-1])
    by_position = list(CALLS[name](V.to_numpy()))
    assert list(CALLS[name](V)) == list(CALLS[name](V.reset_index(drop=True))) == by_position


def test_a_square_matrix_must_have_its_columns_in_its_rows_order():
    turned = D[D.columns[::-1]]
    with pytest.raises(ValueError, match=r"X\[X.index\]"):
        handful.GraphCut(turned, similarity="precomputed")
    with pytest.raises(ValueError, match=r"X\[X.index\]"):
        select(turned, 3, similarity="precomputed", groups=V, within_groups=True)
    assert list(select(turned, 3, similarity="precomputed")) == list(
        select(D, 3, similarity="precomputed")
    )


def test_index_labels_are_not_taken_for_row_numbers():
    shuffled = X.reset_index(drop=True)[::-1]
    with pytest.raises(ValueError, match=r"X.index.isin\(given\)"):
        select(shuffled, 3, given=shuffled.index[:4])


def test_to_frame_keeps_the_index():
    for picks in (
        select(X, 4),
        maximize(2 * handful.GraphCut(X), 4),
        FacilityLocation(X).evaluate([7, 2]),
    ):
        assert picks.to_frame().index.tolist() == [f"r{row}" for row in picks]
    assert select(X.to_numpy(), 4).to_frame().index.tolist() == [0, 1, 2, 3]


def test_labels_that_are_scalars_of_another_library():
    torch = pytest.importorskip("torch")
    expected = select(X, 6, groups=V, within_groups=True)
    for groups in (list(torch.tensor(V.tolist())), [np.array(v) for v in V], list(pa.array(V))):
        picks = select(X, 6, groups=groups, within_groups=True)
        assert (list(picks), picks.groups) == (list(expected), expected.groups)
    assert (
        select(X, groups=V, caps={torch.tensor(v): v - 1 for v in (1, 2, 3)}).groups.count(3) == 2
    )
    with pytest.raises(TypeError, match="one label for each row"):
        select(X, 3, groups=list(torch.ones(30, 2)))
    losses = list(torch.tensor(V.tolist(), dtype=torch.bfloat16, requires_grad=True))
    assert list(select(X, 3, scores=losses)) == list(select(X, 3, scores=V))


def test_arrow_tables_and_short_floats():
    table, targets = (pa.Table.from_pandas(x, preserve_index=False) for x in (X, X[:9] + 1))
    assert list(select(table, 3, targets=targets)) == list(select(X, 3, targets=X[:9] + 1))
    with pytest.raises(ValueError, match="another order"):
        select(table, 3, targets=targets.select(["b", "a"]))
    short = X.to_numpy().astype(ml_dtypes.bfloat16)
    assert list(select(short, 5)) == list(select(short.astype(float), 5))


def test_picks_index_a_sparse_array():
    rows = sparse.csr_array(X.to_numpy())
    picks = select(rows, 3)
    assert (rows[picks.indices].toarray() == X.to_numpy()[picks]).all()
