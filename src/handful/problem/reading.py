"""From a user's arguments to a `Problem`."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from handful.inputs import checks
from handful.inputs.arrays import Array, is_dask, is_sparse
from handful.inputs.data import Data
from handful.inputs.labels import check_order, check_rows, index_of, is_reordered
from handful.problem.problem import Problem, Sides
from handful.runtime.memory import SPARSE_ENTRY_BYTES, Ledger, enough_for_any_run
from handful.similarities.catalogue import Similarity, as_measure
from handful.similarities.measure import Measure

_LEAST_CHUNK_BYTES = 8 << 20  # a shuffle's tasks grow faster than the number of chunks


def read_problem(
    X: Any,
    similarity: Similarity | Measure,
    *,
    targets: Any = None,
    sample_weight: Any = None,
    given: Any = None,
    candidates: Any = None,
    baseline: Any = None,
    ceiling: Any = None,
    scores: Any = None,
    takes_dask: bool = False,
) -> Problem:
    """The problem that these arguments of `select` and `FacilityLocation` describe."""
    outside = given if checks.is_table(given) and checks.table_shape(given)[0] else None
    sides = _read_sides(as_measure(similarity), X, targets, outside, takes_dask)
    n, index = len(sides.X), index_of(X)
    if sides.measure.is_precomputed:
        m, covered = sides.X.array.shape[1], (index_of(X, "columns"), "X.columns")
    else:
        m = len(sides.targets)
        covered = (index, "X.index") if targets is None else (index_of(targets), "targets.index")

    for name, values in (
        ("sample_weight", sample_weight),
        ("baseline", baseline),
        ("ceiling", ceiling),
    ):
        check_order(index_of(values), name, *covered)
    check_order(index_of(scores), "scores", index)
    weight = checks.weights(sample_weight, m)
    given = _row_numbers(None if checks.is_table(given) else given, "given", n, index)
    return Problem(
        replace(sides, measure=sides.measure.fitted(sides.all(), sides.targets, weight)),
        weight,
        np.arange(n) if candidates is None else _candidates(candidates, given, n, index),
        given,
        weighted=sample_weight is not None,
        baseline=_for_each_target(baseline, "baseline", m),
        ceiling=_for_each_target(ceiling, "ceiling", m),
        scores=None if scores is None else checks.vector(scores, "scores", n),
        index=index,
    )


def check_square(X: Any, problem: Problem, needed_by: str) -> None:
    """Refuse a precomputed matrix whose column i is not its row i."""
    if not problem.covers_own_rows:
        raise ValueError(f"{needed_by} needs a square matrix, and X has shape {problem.shape}.")
    if problem.measure.is_precomputed and is_reordered(index_of(X, "columns"), problem.index):
        raise ValueError(
            f"X has its columns in another order than its rows, and {needed_by} matches them by "
            "position. Pass X[X.index]."
        )


def check_no_gaps(problem: Problem, needed_by: str) -> None:
    """Refuse a matrix in which some pairs have no route."""
    if problem.measure.has_gaps:
        raise ValueError(f"{needed_by} needs a distance for every pair, and X has inf for some.")


def read_query(query: Any, X: Any, problem: Problem) -> Data:
    """A query, as one row of X's kind."""
    if problem.measure.is_precomputed:
        raise ValueError(
            "query needs rows of features. With a precomputed matrix, pass scores instead."
        )
    if not checks.is_table(query):
        check_order(index_of(query), "query", index_of(X, "columns"), "X.columns")
        query = problem.measure.as_table(query, "query")
    row = problem.measure.read(query, "query")
    _check_columns(query, row, "query", X, problem.sides.X)
    if len(row) != 1:
        raise ValueError(
            f"query has {len(row)} rows, and must be one. To serve many queries, pass them as targets."
        )
    return Data(checks.in_form(row.array, is_sparse(problem.sides.X.array)))


def reserve_copies(memory: Ledger, similarity: Similarity, X: Any, *others: Any) -> Ledger:
    """The ledger less the copies that reading will make. Copies that do not fit are refused unmade."""
    tables = [table for table in (X, *others) if table is not None and checks.is_table(table)]
    measure = as_measure(similarity)
    copies = _common_form(measure, tables)[1] + sum(measure.read_bytes(table) for table in tables)
    held = copies + sum(map(measure.space_bytes, tables))
    if memory.spare(held) < held:
        rows = sum(checks.table_shape(table)[0] for table in tables)
        columns = (
            0 if is_sparse(X) and not measure.is_precomputed else checks.table_shape(tables[0])[1]
        )
        advice = f" Converting the input alone takes {held:,} bytes."
        memory.require(3 * held + enough_for_any_run(rows, columns), advice)
    return memory.reserve(copies)


def _common_form(measure: Measure, tables: list[Any]) -> tuple[bool, int]:
    """Whether the tables, of which X is the first, should all be sparse, and the bytes to convert them."""
    if len(set(map(is_sparse, tables))) < 2:
        return any(map(is_sparse, tables)), 0
    cells = [(is_sparse(table), math.prod(checks.table_shape(table))) for table in tables]
    to_dense = 8 * sum(size for sparse, size in cells if sparse)
    to_sparse = 3 * SPARSE_ENTRY_BYTES * sum(size for sparse, size in cells if not sparse)
    sparse = is_sparse(tables[0]) if measure.needs_form_of_x else to_sparse < to_dense
    sparse = sparse and not any(map(is_dask, tables))
    return sparse, to_sparse if sparse else to_dense


def _read_sides(measure: Measure, X: Any, targets: Any, outside: Any, takes_dask: bool) -> Sides:
    if measure.is_precomputed and targets is not None:
        raise ValueError(
            "targets does not go with a precomputed matrix, whose columns are the targets."
        )
    others = {"targets": targets, "given": outside}
    tables = {"X": X} | {name: table for name, table in others.items() if table is not None}
    for name, table in tables.items():
        if type(table).__name__ == "LazyFrame":
            raise TypeError(f"{name} is a lazy frame. Pass {name}.collect().")
    measure = measure.settled_on(tables)
    read = {
        name: _read_dask(measure, table, name)
        if takes_dask and is_dask(table)
        else measure.read(table, name)
        for name, table in tables.items()
    }
    for name, rows in read.items():
        _check_columns(tables[name], rows, name, X, read["X"])
    sparse, converted = _common_form(measure, [rows.array for rows in read.values()])
    if converted:
        read = {
            name: replace(rows, array=checks.in_form(rows.array, sparse))
            for name, rows in read.items()
        }
    return Sides(measure, read["X"], read.get("targets"), read.get("given"))


def _check_columns(table: Any, rows: Data, name: str, X: Any, model: Data) -> None:
    if (width := rows.array.shape[1]) != model.array.shape[1]:
        raise ValueError(
            f"{name} has {width} columns, and X has {model.array.shape[1]}. They must be the same."
        )
    own, expected = checks.column_names(table), checks.column_names(X)
    if own != expected and set(own) == set(expected):
        raise ValueError(
            f"{name} has X's columns in another order. Give it X's order: {expected!r:.200}."
        )


def _read_dask(measure: Measure, X: Any, name: str) -> Data:
    """A Dask array that is checked block by block or, with no cluster to run on, a file on this machine."""
    from handful.runtime import cluster

    if measure.is_precomputed:
        raise ValueError("A Dask array must hold rows of features, not a precomputed matrix.")
    if not hasattr(X, "chunks") or math.isnan(X.size):
        raise ValueError(
            f"{name} must be a Dask array that knows its size. Call to_dask_array(lengths=True) "
            "on a data frame, or compute_chunk_sizes() on an array."
        )
    checks.shape(X, name)
    model = measure.read(np.zeros((1, X.shape[1]), X.dtype), name).array
    if not cluster.has_client():
        return measure.read(cluster.spooled(X), name)
    least = _LEAST_CHUNK_BYTES * X.shape[0] // X.nbytes
    small = X.shape[0] < least * X.numblocks[0] // 2 or 0 in X.chunks[0]
    X = X.rechunk((max(least, 1) if small else X.chunks[0], -1), method="tasks")
    read = partial(_read_block, measure, name)
    rows = Data(
        X.map_blocks(read, chunks=(X.chunks[0], model.shape[1]), dtype=model.dtype, meta=model[:0])
    )
    rows.each_block(_nothing, np.zeros(len(rows), bool))  # so that every row is checked
    return rows


def _read_block(measure: Measure, name: str, block: Any, block_info: Any = None) -> Any:
    return measure.read(block, name, block_info[0]["array-location"][0][0]).array


def _nothing(*_: Any) -> None:
    return None


def _row_numbers(rows: Any, name: str, n: int, index: Any) -> Array:
    check_rows(rows, name, index)
    return np.empty(0, np.int64) if rows is None else np.sort(checks.subset(rows, name, n))


def _candidates(chosen: Any, given: Array, n: int, index: Any) -> Array:
    """The given rows are candidates too: they count toward the similarity's constant."""
    if not len(rows := np.union1d(_row_numbers(chosen, "candidates", n, index), given)):
        raise ValueError("candidates has no rows.")
    return rows


def _for_each_target(values: Any, name: str, m: int) -> Array | None:
    if values is None:
        return None
    return checks.vector(
        np.full(m, values) if np.isscalar(values) else values, name, m, non_negative=True
    )
