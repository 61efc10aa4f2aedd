"""A spreadsheet's totals and subtotals, which are rows of the file and not of the data."""

import numpy as np
import pyarrow.compute as pc

from handful.command.tables.table import Table
from handful.inputs.arrays import Array

_LABEL = (
    r"(?i)\b((sub|grand)?total[se]?|sum|(zwischen|gesamt)?summe|(ins)?gesamt|(gesamt)?ergebnis)\b"
)
_LONGEST_LABEL = 60


def total_rows(table: Table) -> tuple[Array, bool]:
    """The rows that are labelled as totals and add up rows above, and whether the last only says so."""
    labelled = np.zeros(len(table), bool)
    for j, column in enumerate(table.cells):
        if (numbers := table.numbers(j)) is None or len(numbers.bad):
            is_short = pc.less(pc.utf8_length(column), _LONGEST_LABEL)
            labelled |= pc.and_(is_short, pc.match_substring_regex(column, _LABEL)).to_numpy(
                zero_copy_only=False
            )
    columns = [
        own.values for j in range(len(table.names)) if labelled.any() and (own := table.numbers(j))
    ]
    if not columns:
        return np.empty(0, int), False
    X, totals, seen = np.column_stack(columns), list[int](), 0
    whole, block = np.zeros(
        (2, 2, X.shape[1])
    )  # sums and counts, of all rows and since the last total
    for row in np.flatnonzero(labelled).tolist():
        is_number = np.isfinite(new := X[seen:row])
        for tally in (whole, block):
            tally += new.sum(axis=0, where=is_number), is_number.sum(axis=0)
        seen = row
        if _adds_up(X[row], block, 1 if totals else 2) or _adds_up(X[row], whole, 2):
            totals.append(row)
            block[:], seen = 0, row + 1
    return np.array(totals, int), bool(labelled[-1]) and totals[-1:] != [len(X) - 1]


def _adds_up(row: Array, above: Array, least: int) -> bool:
    """Whether some of the row's numbers are these sums, and at least half are sums or means."""
    sums, counts = above
    is_sum = np.isclose(row, sums, rtol=1e-3, atol=0) & (counts >= least) & (sums != 0)
    is_mean = np.isclose(row, sums / np.maximum(counts, 1), rtol=1e-3, atol=0)
    return bool(is_sum.any() and 2 * (is_sum | is_mean).sum() >= np.isfinite(row).sum())
