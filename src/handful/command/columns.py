"""Which columns are the features, given the options and the first file."""

import shlex
from argparse import Namespace

import numpy as np

from handful.command.tables.features import (
    Features,
    are_axes,
    choose_features,
    coordinate_pairs,
    describe,
)
from handful.command.tables.matrix import has_row_labels
from handful.command.tables.mixed import settle_mixed
from handful.command.tables.shards import Shards
from handful.command.tables.table import Table, listed

OF_BITS, OF_AMOUNTS = ("tanimoto", "jaccard", "hamming"), ("feature-based", "set-cover")
ROLES = ("id", "group", "weight", "score", "cost", "given", "candidates")


def role_columns(
    table: Table, arguments: Namespace, roles: tuple[str, ...] = ROLES
) -> dict[int, str]:
    """The columns that these options name, each with its role."""
    found: dict[int, str] = {}
    for role in roles:
        names = vars(arguments).get(role) or []
        if isinstance(names, str):
            names = [names]
        else:
            names = [name for name in names if _may_be_column(table, arguments, name)]
        for name in names:
            found |= dict.fromkeys(table.matches(name), f"the {role}")
    return found


def _may_be_column(table: Table, arguments: Namespace, rows: str) -> bool:
    """In an array, --given 3 is a row. In a matrix, --given B is the site B, even if it has a column."""
    option = vars(arguments).get
    if table.matrix is not None or option("transpose"):
        return False
    if not (option("similarity") or "").startswith("precomputed") or not table.matches(rows):
        return True
    return rows not in table.texts(next(iter(table.matches(option("id") or "")), 0))


def _named(table: Table, lists: list[str] | None) -> list[int]:
    """The columns in lists such as a,b. A record stands for its fields."""
    names = [
        name for own in lists or () for name in ([own] if table.matches(own) else own.split(","))
    ]
    nested, columns = range(len(table.names) - table.nested, len(table.names)), []
    for j in map(table.find, names):
        columns += [i for i in nested if table.names[i].startswith(f"{table.names[j]}.")] or [j]
    return list(dict.fromkeys(columns))


def settle_features(table: Table, arguments: Namespace, is_matrix: bool) -> Features:
    """The features of the first file. A folder's columns are judged by its first shard."""
    whole, table = table, table.head
    if text := vars(arguments).get("text"):
        return Features([table.find(text)], "text")
    named, set_aside = _named(table, arguments.columns), role_columns(table, arguments)
    set_aside |= dict.fromkeys(_named(table, arguments.exclude), "excluded")
    if is_matrix and table.matrix is None and not named:
        labelled = (
            has_row_labels(table, set_aside) if arguments.labels is None else arguments.labels
        )
        set_aside = {0: "the rows' names"} | set_aside if labelled else set_aside
    similarity = vars(arguments).get("similarity")
    features = choose_features(table, named, set_aside, is_matrix, similarity in OF_BITS)
    if features.kind == "numbers" and not is_matrix and similarity != "gower":
        _settle_coordinates(table, features, arguments)
    if features.kind == "numbers" and (
        similarity == "gower" or _may_be_mixed(table, features, arguments)
    ):
        always = similarity == "gower" or arguments.column_weights is not None
        always = always or (
            isinstance(whole, Shards)
            and bool(features.columns and whole.features(features.columns)[1])
        )
        settle_mixed(table, features, bool(named), bool(arguments.group), always)
    if not features.columns:
        raise ValueError(
            f"{table.source} has no column of measurements ({describe(table, features.skipped)}). "
            "Name some with --columns, or a column of text with --text."
        )
    return features


def _may_be_mixed(table: Table, features: Features, arguments: Namespace) -> bool:
    """Whether nothing asks for numbers alone: no option does, and the numbers are not lone coordinates."""
    if arguments.command != "select" or arguments.similarity or arguments.scale != "auto":
        return False
    if arguments.alpha is not None or arguments.p is not None or arguments.objective in OF_AMOUNTS:
        return False
    return bool(arguments.column_weights) or not are_axes(table, features.columns)


def _settle_coordinates(table: Table, features: Features, arguments: Namespace) -> None:
    """Make a named latitude and longitude the only features, or leave them, as the options say."""
    option, pairs = vars(arguments).get, coordinate_pairs(table, features.columns)
    if len(features.columns) > 2:
        if arguments.columns:
            return
        if option("similarity") != "haversine":
            pairs = [pair for pair in pairs if not np.any(np.abs(table.values(pair[0])) > 90)]
            is_settled = (
                any(map(option, ("similarity", "alpha", "p"))) or option("scale") == "standard"
            )
            if pairs and not is_settled and option("objective") not in OF_AMOUNTS:
                raise ValueError(_two_readings(table, features, pairs, arguments))
            return
    if len(pairs) > 1 and len(features.columns) > 2:
        raise ValueError(
            f"{table.source} has several latitudes or longitudes. Name one pair with --columns."
        )
    if pairs:
        features.skipped |= {
            j: "beside the coordinates" for j in features.columns if j not in pairs[0]
        }
        features.columns, features.kind = list(pairs[0]), "degrees"


def _two_readings(
    table: Table, features: Features, pairs: list[tuple[int, int]], arguments: Namespace
) -> str:
    pair = [table.names[j] for j in pairs[0]]
    others = [table.names[j] for j in features.columns if j not in pairs[0]]
    by_name = len(pairs) == 1 and arguments.command == "select"
    on_globe = ["--similarity", "haversine"] if by_name else ["--columns", ",".join(pair)]
    message = (
        f"{table.source} has the coordinates {listed(pair)} beside {listed(others)}. For distances on "
        f"the globe, run: handful {shlex.join([*arguments.words, *on_globe])}"
    )
    if arguments.command == "select":
        as_numbers = [*arguments.words, "--similarity", "euclidean"]
        message += f" ; to compare all the numbers, run: handful {shlex.join(as_numbers)}"
    return message
