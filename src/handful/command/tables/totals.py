"""A spreadsheet's totals and subtotals, which are rows of the file and not of the data."""

import numpy as np
import pyarrow.compute as pc

from handful.command.tables.spelling import is_text
from handful.command.tables.table import Table
from handful.inputs.arrays import Array

_LABEL = r"(?i)total|\bsum|gesamt|ergebnis"
_LEAST_UNLABELLED = 4  # fewer rows may add up to the next by chance


def total_rows(table: Table, X: Array) -> Array:
    """The rows of X that add up rows above them, and either say so or come last."""
    labelled = np.zeros(len(X), bool)
    for j, column in enumerate(table.cells):
        if is_text(column) and table.numbers(j) is None:
            found = pc.match_substring_regex(column, _LABEL).fill_null(False)
            labelled |= found.to_numpy(zero_copy_only=False)
    suspects = np.union1d(np.flatnonzero(labelled), np.flatnonzero(~np.isnan(X).all(axis=1))[-1:])

    totals, seen, start = [], 0, 0
    whole, block = np.zeros(
        (2, 2, X.shape[1])
    )  # the sums and the largest sizes, of all and of late
    for row in suspects.tolist():
        new = np.nan_to_num(X[seen:row], posinf=0, neginf=0)
        for tally in (whole, block):
            tally[0] += new.sum(axis=0)
            tally[1] = np.maximum(tally[1], np.abs(new).max(axis=0, initial=0))
        seen = row
        if labelled[row]:
            is_total = any(
                _adds_up(X[row], sums, largest * (row - start > 1))
                for sums, largest in (block, whole)
            )
        else:
            is_total = row >= _LEAST_UNLABELLED and _adds_up(X[row], *whole)
        if is_total:
            totals.append(row)
            block[:], seen = 0, row + 1
            start = seen
    return np.array(totals, int)


def _adds_up(row: Array, sums: Array, largest: Array) -> bool:
    """Whether most of the row's numbers are these sums, and so larger than any of their terms."""
    agree = np.isclose(row, sums, rtol=1e-4, atol=0) & (np.abs(row) > largest)
    return bool(2 * agree.sum() > np.count_nonzero(np.nan_to_num(row)))
