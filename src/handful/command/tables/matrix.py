"""A file that holds a precomputed matrix: whether it is one, and whether its first column is data."""

import shlex

import numpy as np

from handful.command.tables.features import is_code
from handful.command.tables.spelling import is_number
from handful.command.tables.table import Table, listed


def _could_be_names(table: Table, j: int) -> bool:
    return (numbers := table.numbers(j)) is None or not np.any(numbers.values % 1 > 0)


def _lists_pairs(table: Table, columns: list[int]) -> bool:
    """Whether the first two columns are an origin and a destination: each repeats, and no pair does."""
    if not 2 < len(columns) <= 6 or not all(_could_be_names(table, j) for j in columns[:2]):
        return False
    origins, destinations = map(table.texts, columns[:2])
    most = len(table) - 1 if table.numbers(columns[0]) is None else len(table) / 2
    repeat = max(len(set(origins)), len(set(destinations))) <= most
    return repeat and len(set(zip(origins, destinations, strict=True))) == len(table)


def has_row_labels(table: Table, set_aside: dict[int, str]) -> bool:
    """Whether the first column, though it holds numbers, names the rows. Doubt is an error."""
    free = [j for j in range(len(table.names)) if j not in set_aside]
    if _lists_pairs(table, free):
        raise ValueError(
            f"{table.source} has a line for each pair of {listed(table.names[free[0] : free[1] + 1])}, "
            "and a matrix has a line for each site and a column for each place. Pass --pairs "
            f"{shlex.quote(','.join(table.names[j] for j in free[:3]))}. If it is a matrix after "
            "all, pass --labels or --no-labels."
        )
    numbers, labels = table.numbers(0), set(table.texts(0))
    if 0 in set_aside or numbers is None or len(labels) < len(table):
        return False
    corner, *names = (table.names[j].strip() for j in free)
    if (
        labels == set(names)
        or is_code(table, 0)
        or (not is_number(corner) and all(map(is_number, names)))
    ):
        return True
    places = sum(table.numbers(j) is not None for j in free)
    in_order = len(table) > 2 and places != len(table) and (np.diff(numbers.values) > 0).all()
    if _could_be_names(table, 0) and (in_order or places == len(table) + 1):
        raise ValueError(
            f"The column {corner!r} of {table.source} could name the rows, or be a place to cover. "
            "Pass --labels or --no-labels."
        )
    return False
