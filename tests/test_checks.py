"""Bad input is refused by name, and every kind of array is taken."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import SIMILARITIES, blobs, label, rows_for
from reference import Textbook

import handful
from handful import Exponential, select

X = blobs(30)
GROUPS = ["a", "b", "c"] * 10


def spoiled(value):
    bad = X.copy()
    bad[[17, 20, 21], 1] = value
    return bad


REFUSED = {
    r"NaN in row 17, column 1 \(and in 2 more rows\)": lambda: select(spoiled(np.nan), 3),
    "inf in row 17, column 'y'": lambda: select(
        pd.DataFrame(spoiled(np.inf), columns=["x", "y"]), 3
    ),
    "NaN in row 17": lambda: select(np.ma.masked_equal(spoiled(7), 7), 3),
    "missing value in row 1": lambda: select([[1, 2], [None, 3]], 1),
    "X has no rows": lambda: select(np.empty((0, 2)), 0),
    "no columns": lambda: select(np.empty((3, 0)), 1),
    "text, '7', in row 0, column 'zip'": lambda: select(
        pd.DataFrame({"x": [1.0], "zip": ["7"]}), 1
    ),
    "text, 'b', in row 1, column 1": lambda: select([[1, 2], [3, "b"]], 1),
    "different lengths": lambda: select([[1, 2], [3]], 1),
    "complex": lambda: select(X * 1j, 1),
    "must be 2-D": lambda: select(X[:, 0], 1),
    "Rescale": lambda: select(X * 1e200, 1),
    "k is -1": lambda: select(X, -1),
    "k is 31, and there are only 30": lambda: select(X, 31),
    "rounds to no rows": lambda: select(X, 0.001),
    "k is 5.0. A float is a share": lambda: select(X, 5.0),
    "k must be": lambda: select(X, True),
    "how many rows": lambda: select(X),
    "alpha is 0": lambda: Exponential(0),
    "alpha is NaN": lambda: Exponential(np.nan),
    "p is -1": lambda: Exponential(1, -1),
    "negative entry -1 in row 0, column 1": lambda: select(
        [[1, -1], [0, 1]], 1, similarity="precomputed"
    ),
    "groups has 2 labels, and X has 30": lambda: select(X, 3, groups=[0, 1]),
    "groups has 2 labels, and there are 30": lambda: handful.maximize(
        handful.FacilityLocation(X), handful.Partition([0, 1], 1)
    ),
    "no entry for the group 'c'": lambda: select(X, groups=GROUPS, caps={"a": 1, "b": 1}),
    "no label in row 2": lambda: select(X, 3, groups=["a", "b", None] * 10),
    "caps is -1": lambda: select(X, groups=GROUPS, caps=-1),
    "caps needs groups": lambda: select(X, 3, caps=2),
    "add up to 12 picks, and k is 10": lambda: select(X, 10, groups=GROUPS, floors=4),
    "4 picks from the group 'a', which has a cap of 3": lambda: select(
        X, groups=GROUPS, floors=4, caps=3
    ),
    "only 10 rows": lambda: select(X, 20, groups=GROUPS, floors={"b": 11}),
    "each of the 3 groups a pick": lambda: select(X, 2, groups=GROUPS, within_groups=True),
    "Did you mean 'cosine'": lambda: select(X, 3, similarity="Cosin"),
    "latitude first": lambda: select([[120, 30]], 1, similarity="haversine"),
    "similarity returned -": lambda: select(X, 3, similarity=lambda A, V: A @ V.T),
    "similarity returned shape": lambda: select(X, 3, similarity=lambda A, V: A[:, 0]),
    "targets has 3 columns": lambda: select(X, 3, targets=np.ones((2, 3))),
    "given has row 30": lambda: select(X, 3, given=[30]),
    "only 2 rows are candidates": lambda: select(X, 3, candidates=[1, 2]),
    "sample_weight has -1 in row 0": lambda: select(X, 3, sample_weight=-np.ones(30)),
    "scores has NaN in row 17": lambda: select(X, 3, scores=spoiled(np.nan)[:, 1]),
    "score_weight is 2": lambda: select(X, 3, scores=X[:, 0], score_weight=2),
    "coverage is 95": lambda: select(X, coverage=95),
    "memory is 'lots'": lambda: select(X, 3, memory="lots"),
    "threads is 0": lambda: select(X, 3, threads=0),
    "factor is -1": lambda: -1 * handful.FacilityLocation(X),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    with pytest.raises((ValueError, TypeError), match=message):
        REFUSED[message]()


def read_only(array):
    array.flags.writeable = False
    return array


FORMS = {
    "uint8": lambda X: X.astype(np.uint8),
    "bool": lambda X: X > 100,
    "float16": lambda X: X.astype(np.float16),
    "big-endian": lambda X: X.astype(">f8"),
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "list": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "nullable pandas": lambda X: pd.DataFrame(X).convert_dtypes(),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
}


@pytest.mark.parametrize("d", [2, 20])
@pytest.mark.parametrize("form", FORMS)
def test_kinds_of_array(form, d):
    rows = FORMS[form](np.random.default_rng(0).integers(256, size=(50, d)).astype(float))
    for similarity in ("euclidean", "cosine", "gaussian", "manhattan"):
        Textbook(rows, similarity).replay(select(rows, 10, similarity=similarity))


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    for tensor in (torch.tensor(X, requires_grad=True), torch.tensor(X).bfloat16()):
        Textbook(tensor.detach().double().numpy()).replay(
            select(tensor, 5, groups=torch.zeros(30, dtype=int))
        )


@pytest.mark.parametrize(
    "groups",
    [
        pd.Categorical(GROUPS),
        pd.Series(GROUPS),
        pl.Series(GROUPS, dtype=pl.Categorical),
        np.array(GROUPS),
    ],
)
def test_kinds_of_label(groups):
    picks = select(X, groups=groups, caps={"a": 1, "b": 2, "c": 0})
    assert {label: len(rows) for label, rows in picks.by_group().items()} == {"a": 1, "b": 2}


@pytest.mark.parametrize("similarity", SIMILARITIES, ids=label)
def test_similarity_matrix(similarity):
    rows = rows_for(similarity, 40, 1, 19, whole_numbers=True)
    book = Textbook(rows, similarity)
    assert np.allclose(
        handful.similarity_matrix(rows, similarity=similarity),
        book.S + book.constant,
        rtol=1e-10,
        atol=1e-10 * (book.constant + 1e-3),
    )


def test_the_core_loads_no_library_of_files_or_figures():
    code = "import handful, sys; handful.select([[0, 0], [1, 1]], 1); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numba" in loaded
    assert not {"matplotlib", "pyarrow", "pandas", "tqdm", "jinja2", "sklearn"} & set(loaded)


def test_progress_is_shown_only_when_wanted(capsys):
    select(X, 5)
    assert not capsys.readouterr().err
    select(X, 5, progress=True)
    assert "picking" in capsys.readouterr().err
