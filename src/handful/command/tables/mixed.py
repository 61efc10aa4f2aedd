"""Tables with categories or gaps, which are compared by Gower's distance."""

import numpy as np
import pyarrow as pa

from handful.command.tables.categories import (
    as_category,
    as_yes_or_no,
    count_categories,
    is_yes_or_no,
    mixes_codes_and_numbers,
)
from handful.command.tables.dates import as_dates, holds_dates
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
        is_empty = np.isnan(numbers.values).all() and not len(numbers.bad)
        return None if is_empty and not is_named else NUMBERS
    if holds_dates(table, j):
        return DATES
    if (count := count_categories(table, j, is_named)) is None:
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
            f"The column {name!r} of {table.source} holds neither numbers, dates nor categories that repeat. "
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
            dates = [j for j, how in treated.items() if how == DATES]
            features.skipped |= dict.fromkeys(dates, "dates, which --similarity gower would use")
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
    table: Table, columns: list[int], names: list[str], features: Features
) -> tuple[pa.Table, Array]:
    """These columns with their types, under these names, and a mask of the rows that have no cell."""
    cells, spellings = [], features.spellings
    for place, (j, how) in enumerate(zip(columns, features.treated.values(), strict=True)):
        if how == NUMBERS:
            cells.append(pa.array(table.values(j), from_pandas=True))
        elif how == DATES:
            dates, spelling = as_dates(table, j, spellings.get(place))
            spellings.setdefault(place, spelling)
            cells.append(dates)
        else:
            categories = as_category(table, j)
            if place not in spellings:
                spellings[place] = "yes or no" if is_yes_or_no(categories) else None
            cells.append(as_yes_or_no(categories) if spellings[place] else categories)
    return pa.table(cells, names), np.all([np.asarray(own.is_null()) for own in cells], axis=0)
