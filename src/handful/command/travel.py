"""Precomputed matrices and travel times: which rows are the sites, which the places, and their weights."""

import unicodedata
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handful.command.columns import role_columns
from handful.command.loading import Loaded, Loader
from handful.command.tables.features import Features, feature_array
from handful.command.tables.spelling import is_text
from handful.command.tables.table import Table, listed
from handful.inputs.arrays import Array

_INFINITE = r"(?i)^\s*\+?(inf|infinity|∞)\s*$"


def load_matrix(loader: Loader) -> tuple[Loaded, Loaded]:
    """The sites, whose X is the matrix, and the places. They are the same if the rows cover themselves."""
    option, table = loader.option, loader.read(loader.option("file"))
    table = _introduced(loader, table)
    sites, places = (_from_pairs if option("pairs") else _from_matrix)(loader, table)
    if option("targets"):
        sites, places = _with_weights_from(loader, loader.read(option("targets")), sites, places)
    for side, roles in ((sites, ("score", "cost")), (places, ("weight",))):
        for name in filter(None, map(option, roles)):
            if len(gaps := np.flatnonzero(np.isnan(side.table.values(side.table.find(name))))):
                raise ValueError(
                    f"{side.table.source}, {side.table.place(gaps[0])}: {name!r} is empty."
                )
    turn = "" if option("pairs") or places is sites else _how_it_was_read(option("transpose"))
    loader.notes.append(
        f"{_counted(len(sites.rows), 'site')}, {_counted(len(places.rows), 'place')}{turn}."
    )
    return sites, places


def _introduced(loader: Loader, table: Table) -> Table:
    """The table without a total at its foot, which would be taken for a site or a place."""
    loader.introduce(table)
    if table.all_text:
        loader.leave_out_totals(table)
    if not len(table.totals):
        return table
    if (rows := len(table) - len(table.totals)) > table.totals[0]:
        raise ValueError(
            f"{table.source}, {table.place(table.totals[0])} is a subtotal. Delete it."
        )
    cells = [column[:rows] for column in table.cells]
    return replace(table, cells=cells, totals=table.totals[:0], _numbers={})


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _how_it_was_read(is_transposed: bool) -> str:
    if is_transposed:
        return ": each column is a site"
    return ": each row is a site, and --transpose reads the other way"


def _without_infinities(table: Table) -> Table:
    """The table with an empty cell wherever one says that there is no route."""

    def emptied(cells: pa.Array) -> pa.Array:
        if pa.types.is_floating(cells.type):
            return pc.if_else(pc.equal(cells, np.inf), None, cells)
        if (
            not is_text(cells)
            or not pc.any(is_infinite := pc.match_substring_regex(cells, _INFINITE)).as_py()
        ):
            return cells
        return pc.if_else(is_infinite, None, cells).fill_null("")

    return replace(table, cells=list(map(emptied, table.cells)), _numbers={})


def _side(table: Table, X: Any, names: int | None) -> Loaded:
    return Loaded(table, np.arange(len(table)), X, names)


def _named(source: str, heading: str, names: list[str]) -> Table:
    return Table(source, [heading], [pa.array(names, pa.string())], lambda row: repr(names[row]))


def _from_matrix(loader: Loader, table: Table) -> tuple[Loaded, Loaded]:
    option, is_distance = loader.option, loader.option("similarity") == "precomputed-distance"
    numbers = _without_infinities(table) if is_distance else table
    loader.settle_features(numbers)
    X, gaps = feature_array(numbers, loader.features.columns)
    if gaps and not is_distance:
        raise ValueError(
            f"{table.source} has no similarity for some pairs, in {listed(list(gaps))}. Give them 0."
        )
    X = np.where(np.isnan(X), np.inf, X) if gaps else X
    roles = role_columns(table, loader.arguments, ("group", "weight", "score", "cost"))
    named = [
        j
        for j in sorted(loader.features.skipped)
        if j not in roles and not table.names[j].startswith("handful_")
    ]
    label = (
        table.find(option("id"))
        if option("id") and not option("transpose")
        else next(iter(named), None)
    )
    headings, labels = (
        [name.strip() for name in loader.names],
        [] if label is None else table.texts(label),
    )
    if option("transpose"):
        return _side(_named(table.source, option("id") or "site", headings), X.T, 0), _side(
            table, None, label
        )
    if is_own := len(set(labels)) == len(labels) == len(headings) and set(labels) == set(headings):
        order = {name: j for j, name in enumerate(headings)}
        X = X if labels == headings else X[:, [order[name] for name in labels]]
    sites, has_own_weight = _side(table, X, label), option("weight") and not option("targets")
    if (
        len(X) == X.shape[1]
        and not option("targets")
        and (is_own or label is None or has_own_weight)
    ):
        return sites, sites
    if has_own_weight:
        raise ValueError(
            f"--weight names a column of {table.source}, whose rows are the sites. For the places' weights, "
            "give a second file with --targets; if the rows are the places, pass --transpose."
        )
    return sites, _side(_named(table.source, "place", labels if is_own else headings), None, 0)


def _distinct(table: Table, j: int) -> tuple[Array, Array]:
    """Each line's number among a column's names, which are in the order first seen, and those first lines."""
    texts = pa.array(table.texts(j), pa.large_string())
    if (empty := pc.index(texts, "").as_py()) >= 0:
        raise ValueError(f"{table.source}, {table.place(empty)}: {table.names[j]!r} is empty.")
    codes = np.asarray(texts.dictionary_encode().indices)
    first, seen = np.unique(codes, return_index=True)[1], dict[str, int]()
    for line, name in zip(first.tolist(), texts.take(first).to_pylist(), strict=True):
        other = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), line)
        if other != line:
            raise ValueError(
                f"{table.source}, {table.place(line)}: {name!r} is nearly {texts[other].as_py()!r} of "
                f"{table.place(other)}. Spell them alike, or rename one if they differ."
            )
    return codes, first


def _one_line_each(table: Table, key: int, columns: set[int], codes: Array, first: Array) -> Table:
    """A table with a row for each site or place, from columns that must agree on all of its lines."""
    for j in columns:
        numbers = table.numbers(j)
        cells = (
            np.nan_to_num(numbers.values, nan=np.inf)
            if numbers
            else np.array(table.texts(j), object)
        )
        if len(odd := np.flatnonzero(cells != cells[first][codes])):
            raise ValueError(
                f"{table.source}, {table.place(odd[0])}: {table.names[j]!r} is not as on "
                f"{table.place(first[codes[odd[0]]])}, which has the same {table.names[key]}."
            )
    kept = [key, *sorted(columns - {key})]
    names, own = [table.names[j] for j in kept], [table.column(j, first) for j in kept]
    return Table(
        table.source,
        names,
        own,
        lambda row: table.place(first[row]),
        table.all_text,
        table.decimal_mark,
    )


def _from_pairs(loader: Loader, table: Table) -> tuple[Loaded, Loaded]:
    from scipy.sparse import csr_array

    if (
        len(columns := [table.find(name) for name in loader.option("pairs").split(",")]) != 3
        or len(set(columns)) < 3
    ):
        raise ValueError("--pairs takes three different columns: SITE,PLACE,DISTANCE.")
    (site, first_site), (place, first_place) = (_distinct(table, j) for j in columns[:2])
    pair = site.astype(np.int64) * len(first_place) + place
    order = np.argsort(pair, kind="stable")
    if len(twice := np.flatnonzero(np.diff(pair[order]) == 0)):
        lines = " and ".join(table.place(line) for line in order[twice[0] : twice[0] + 2])
        raise ValueError(f"{table.source} has the same pair twice, on {lines}. Keep one.")
    one_column = replace(
        table,
        names=[table.names[columns[2]]],
        cells=[table.column(columns[2])],
        decimal=table.decimal_mark,
    )
    distance = _without_infinities(one_column).values(0)
    if len(bad := np.flatnonzero(distance < 0)):
        raise ValueError(f"{table.source}, {table.place(bad[0])}: the distance is negative.")
    known = ~np.isnan(distance)
    X = csr_array(
        (distance[known], (site[known], place[known])), (len(first_site), len(first_place))
    )
    of_sites = role_columns(
        table, loader.arguments, ("id", "group", "score", "cost", "given", "candidates")
    )
    weight = loader.option("weight")
    of_places = {table.find(weight)} if weight and not loader.option("targets") else set()
    loader.features = Features([], "numbers")
    return (
        _side(_one_line_each(table, columns[0], set(of_sites), site, first_site), X, 0),
        _side(_one_line_each(table, columns[1], of_places, place, first_place), None, 0),
    )


def _with_weights_from(
    loader: Loader, table: Table, sites: Loaded, places: Loaded
) -> tuple[Loaded, Loaded]:
    """The places as the rows of a second file, which are matched by name."""
    if not loader.option("weight"):
        raise ValueError(
            "With a matrix, --targets gives the places' weights. Name their column with --weight."
        )
    if places.names is None:
        raise ValueError(
            f"{places.table.source} does not name its places, so {table.source} cannot be matched to them."
        )
    table = _introduced(loader, table)
    names, weight = places.table.texts(places.names), table.find(loader.option("weight"))
    keys = {
        j: table.texts(j)
        for j in range(len(table.names))
        if j != weight and not pa.types.is_nested(table.column(j).type)
    }
    if not keys:
        raise ValueError(f"{table.source} needs a column that names the places.")
    wanted = (
        [name.casefold() for name in names]
        if len({name.casefold() for name in names}) == len(names)
        else names
    )
    keys = (
        keys
        if wanted is names
        else {j: [name.casefold() for name in own] for j, own in keys.items()}
    )
    key = max(keys, key=lambda j: len(set(keys[j]) & set(wanted)))
    rows = {name: row for row, name in enumerate(keys[key])}
    if len(rows) < len(table):
        row = next(row for row, name in enumerate(keys[key]) if rows[name] != row)
        raise ValueError(f"{table.source}, {table.place(row)}: that place is listed twice.")
    if missing := [name for name, own in zip(names, wanted, strict=True) if own not in rows]:
        raise ValueError(
            f"{table.source} has no row for {listed(missing, 6)}. Give every place one."
        )
    order = np.array([rows[name] for name in wanted])
    if len(others := np.setdiff1d(np.arange(len(table)), order)):
        if not loader.option("pairs"):
            raise ValueError(
                f"{table.source}, {table.place(others[0])}: {sites.table.source} has no place "
                f"{table.texts(key)[others[0]]!r}. Add it there, or delete this row."
            )
        sites.X.resize((len(sites.rows), len(table)))  # no line gives them a route
    return sites, Loaded(table, np.append(order, others), None, key)
