"""Tables with categories or gaps, which are compared by Gower's distance."""

import numpy as np
import pyarrow as pa

from handful.command.tables.categories import (
    as_category,
    as_dates,
    count_categories,
    date_readings,
    mixes_codes_and_numbers,
)
from handful.command.tables.features import (
    MIXED_CODES,
    MOSTLY_EMPTY,
    NOT_NUMBERS,
    Features,
    is_named_as_code,
)
from handful.command.tables.table import Table
from handful.inputs.arrays import Array

NUMBERS, DATES, CATEGORIES = "numbers", "dates", "categories"


def _treatment(table: Table, j: int, is_named: bool) -> str | None:
    """How a column counts under Gower's distance. None leaves it out."""
    is_declared = pa.types.is_dictionary(table.column(j).type)
    if (numbers := table.numbers(j)) and not is_declared and not mixes_codes_and_numbers(table, j):
        return NUMBERS if is_named or not np.isnan(numbers.values).all() else None
    if date_readings(table, j):
        return DATES
    if (count := count_categories(table, j)) is None:
        return None
    is_id = count > 50 and is_named_as_code(table.names[j])
    has_gaps = as_category(table, j).null_count > len(table.totals)
    return CATEGORIES if is_named or (count + has_gaps > 1 and not is_id) else None


def settle_mixed(
    table: Table, features: Features, is_named: bool, has_group: bool, always: bool
) -> None:
    """Make the features a mixed table, if they have a category or a gap, or `always`."""
    others = [
        j for j, why in features.skipped.items() if why in (NOT_NUMBERS, MOSTLY_EMPTY, MIXED_CODES)
    ]
    others += [j for j in features.guessed if pa.types.is_dictionary(table.column(j).type)]
    found = {j: _treatment(table, j, is_named) for j in sorted({*features.columns, *others})}
    treated = {j: how for j, how in found.items() if how}
    if is_named and len(treated) < len(found):
        name = table.names[min(set(found) - set(treated))]
        raise ValueError(
            f"The column {name!r} of {table.source} holds neither numbers, dates nor a few categories. "
            "To embed text, use --text."
        )
    if not (always or CATEGORIES in treated.values()):
        gaps = np.array(
            [np.isnan(table.values(j)) for j, how in treated.items() if how == NUMBERS], bool
        )
        has_gap = (
            len(gaps)
            and np.delete(gaps.any(axis=0) & (has_group | ~gaps.all(axis=0)), table.totals).any()
        )
        if not (has_gap or (is_named and DATES in treated.values())):
            return
    features.kind, features.columns, features.treated = "mixed", list(treated), treated
    features.guessed -= set(treated)
    for j in found:
        if j in treated:
            features.skipped.pop(j, None)
        elif features.skipped.get(j) == NOT_NUMBERS:
            features.skipped[j] = (
                "the same in every row"
                if count_categories(table, j) == 1
                else "text or identifiers"
            )


def mixed_rows(
    table: Table, columns: list[int], names: list[str], treated: list[str]
) -> tuple[pa.Table, Array]:
    """These columns with their types, under these names, and a mask of the rows that have no cell."""
    cells = []
    for j, how in zip(columns, treated, strict=True):
        if how == NUMBERS:
            cells.append(pa.array(table.values(j), from_pandas=True))
        elif how == CATEGORIES:
            cells.append(as_category(table, j))
        elif (dates := as_dates(table, j)) is not None or as_category(table, j).null_count == len(
            table
        ):
            cells.append(pa.nulls(len(table)) if dates is None else dates)
        else:
            raise ValueError(
                f"The column {table.names[j]!r} of {table.source} does not hold dates."
            )
    return pa.table(cells, names), np.all([np.asarray(own.is_null()) for own in cells], axis=0)
