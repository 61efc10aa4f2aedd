"""From files to rows of features. The first file settles the columns and scaling for any others."""

import warnings
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from handful.command.tables.embedding import DEFAULT_MODEL, Embedder
from handful.command.tables.features import (
    Features,
    choose_features,
    describe_skipped,
    feature_array,
    standard_scale,
)
from handful.command.tables.reading import Dialect, read_table
from handful.command.tables.shards import Shards
from handful.command.tables.spelling import is_text
from handful.command.tables.table import Table, listed
from handful.command.tables.totals import total_rows
from handful.inputs.arrays import Array, is_dask
from handful.runtime.progress import someone_is_watching

_YES, _NO = {"1", "1.0", "true", "t", "yes", "y", "x"}, {"", "0", "0.0", "false", "f", "no", "n"}


@dataclass
class Loaded:
    """A table, and the features of its usable rows."""

    table: Table
    rows: Array  # the table's row for each row of X
    X: Array

    def values(self, name: str | None) -> Array | None:
        """A numeric column, for the usable rows."""
        return None if name is None else self.table.values(self.table.find(name))[self.rows]

    def chosen(self, rows: str) -> Array | None:
        """The rows of X that a yes/no column or a list of row numbers names; None if it is neither."""
        table = self.table
        if table.matrix is None and table.matches(rows):
            answers = [text.lower() for text in table.texts(table.find(rows))]
            if odd := [i for i, answer in enumerate(answers) if answer not in _YES | _NO]:
                raise ValueError(
                    f"{table.source}, {table.place(odd[0])}: {answers[odd[0]]!r:.40} in the column "
                    f"{rows!r} is not yes or no."
                )
            return np.flatnonzero(np.isin(answers, list(_YES))[self.rows])
        if not all(part.strip().isdecimal() for part in rows.split(",")):
            return None
        numbers = [int(part) for part in rows.split(",")]
        if max(numbers) >= len(table):
            raise ValueError(
                f"{table.source} has no row {max(numbers)}: its rows go from 0 to {len(table) - 1}."
            )
        return np.flatnonzero(np.isin(self.rows, numbers))


class Loader:
    """Reads files as the options say, and keeps notes for the summary."""

    def __init__(self, arguments: Namespace) -> None:
        self.option: Callable[..., Any] = vars(arguments).get
        self.dialect = Dialect(
            arguments.delimiter,
            arguments.decimal,
            arguments.header,
            arguments.encoding,
            arguments.sheet,
        )
        shown = someone_is_watching() if arguments.progress is None else arguments.progress
        self.embed = Embedder(self.option("model") or DEFAULT_MODEL, shown)
        self.is_matrix = (self.option("similarity") or "").startswith("precomputed")
        self.is_amounts = self.option("objective") in ("feature-based", "set-cover")
        self.notes: list[str] = []
        self.names: list[str] = []  # of the feature columns, once the first file is read
        self.scale: tuple[Array, Array] | None = None

    def _named(self, table: Table, option: str) -> list[int]:
        names = self.option(option)
        if not names:
            return []
        return (
            [table.find(names)]
            if table.matches(names)
            else [table.find(name) for name in names.split(",")]
        )

    def _settle_features(self, table: Table) -> None:
        if self.option("text"):
            self.features = Features([table.find(self.option("text"))], "text")
        else:
            roles = {
                j: f"the {role}"
                for role in ("id", "group", "weight", "score", "cost", "given", "candidates")
                if self.option(role)
                and (table.matrix is None or role not in ("given", "candidates"))
                for j in table.matches(self.option(role))
            }
            set_aside = roles | dict.fromkeys(self._named(table, "exclude"), "excluded")
            self.features = choose_features(
                table, self._named(table, "columns"), set_aside, self.is_matrix
            )
        self.names = [table.names[j] for j in self.features.columns]
        self.from_array = table.matrix is not None
        self.notes.append(
            "Columns used: "
            f"{f'{len(self.names)} of the array' if self.from_array else listed(self.names)}."
        )
        if self.features.skipped:
            self.notes.append(f"Columns skipped ({describe_skipped(self.features)}).")

    def _columns_like_the_first(self, table: Table) -> list[int]:
        if (self.from_array or table.matrix is not None) and not all(
            map(table.matches, self.names)
        ):
            return choose_features(table, [], {}).columns
        return [table.find(name) for name in self.names]

    def _read(self, name: str) -> Table:
        is_folder = name != "-" and Path(name).is_dir()
        return Shards(Path(name)) if is_folder else read_table(name, self.dialect)

    def load(
        self,
        file: str,
        needed: tuple[str | None, ...] = (),
        vectors: str | None = None,
        may_stay_sharded: bool = True,
    ) -> Loaded:
        """A file's usable rows: those that have every feature, and a number in the `needed` columns."""
        table, first = self._read(file), not self.names
        described = self._read(vectors) if vectors else table
        if len(described) != len(table):
            raise ValueError(
                f"{vectors} has {len(described):,} rows, and {table.source} has {len(table):,}. "
                "They must match."
            )
        self.notes += [f"{Path(table.source).name}: {len(table):,} rows. {' '.join(table.notes)}"]
        for role in ("id", "group") if first else ():
            if self.option(role):
                table.find(self.option(role))
        if first:
            self._settle_features(described.head)
        columns = self.features.columns if first else self._columns_like_the_first(described.head)

        X: Any
        if self.features.kind == "text":
            X = np.array(described.texts(columns[0]), object)
            gaps = {self.names[0]: X == ""}
        elif isinstance(described, Shards):
            X, gaps = described.features(columns)
        else:
            X, gaps = feature_array(described, columns)
        gaps |= {name: np.isnan(table.values(table.find(name))) for name in needed if name}
        if first and self.option("group"):
            gaps[self.option("group")] = self._without_group(table)
        rows = self._usable(table, {name: gap for name, gap in gaps.items() if gap.any()})
        if table.all_text and self.features.kind == "numbers" and not (vectors or self.is_matrix):
            rows = self._without_totals(table, X, rows)
        X = X if len(rows) == len(table) else X[rows]
        if is_dask(X):
            from handful.runtime import cluster

            if not (self.option("approximate") and may_stay_sharded):
                X = X.compute()
            elif not cluster.has_client():
                X = cluster.spooled(X)
        if self.features.kind == "text":
            X = self.embed(X.tolist())
        elif first:
            self._settle_scale(X)
        return Loaded(table, rows, self.scaled(X))

    def _without_group(self, table: Table) -> Array:
        blank = np.array(table.texts(table.find(name := self.option("group"))), object) == ""
        if 2 * blank.sum() > len(blank):
            raise ValueError(
                f"{table.source}, {table.place(blank.argmax())}: the group column {name!r} is empty, "
                f"as in {blank.sum():,} of {len(blank):,} rows. Write each row's group in its own cell."
            )
        return blank

    def _without_totals(self, table: Table, X: Array, rows: Array) -> Array:
        if len(totals := total_rows(table, X)):
            places = listed([table.place(row) for row in totals.tolist()], 6)
            self.notes.append(f"Left out the totals of other rows, at {places}.")
        return rows[~np.isin(rows, totals)]

    def _usable(self, table: Table, gaps: dict[str, Array]) -> Array:
        if not gaps:
            return np.arange(len(table))
        rows = np.flatnonzero(~np.any(list(gaps.values()), axis=0))
        blame = listed(
            [
                f"{name} ({gap.sum():,})"
                for name, gap in sorted(gaps.items(), key=lambda item: -item[1].sum())
            ]
        )
        if not len(rows) or self.is_matrix:
            raise ValueError(
                f"{table.source} has no usable rows: values are missing in {blame}. "
                "Fill them, or leave columns out with --exclude."
            )
        note = (
            f"Left out {len(table) - len(rows):,} of {len(table):,} rows, for missing values in "
            f"{blame}."
        )
        if 2 * len(rows) < len(table):
            warnings.warn(f"{note} To keep them, leave columns out with --exclude.", stacklevel=1)
        self.notes.append(note)
        return rows

    def _settle_scale(self, X: Array) -> None:
        scale, similarity = self.option("scale", "none"), self.option("similarity")
        if self.is_amounts and scale == "auto":  # standardising would make some amounts negative
            return
        on_globe = similarity == "haversine" or (
            self.features.kind == "degrees"
            and not (similarity or self.option("alpha") or self.option("p"))
        )
        if scale == "standard" and (on_globe or self.is_matrix):
            raise ValueError(
                f"--scale standard does not go with {similarity or 'haversine'}. "
                "Drop it, or choose another --similarity."
            )
        if scale == "standard" or (
            scale == "auto"
            and self.features.kind != "embedding"
            and not on_globe
            and not self.is_matrix
        ):
            self.scale = standard_scale(X, always=scale == "standard")
        if self.scale:
            why = ", since their spreads differ more than tenfold" if scale == "auto" else ""
            self.notes.append(f"Standardised the columns{why}.")

    def scaled(self, X: Array) -> Array:
        """Rows in the first file's scaling."""
        if self.scale and X.shape[-1] == len(self.scale[0]):
            return (X - self.scale[0]) / self.scale[1]
        return X

    def earlier_picks(self, file: str, data: Loaded) -> Array | None:
        """The rows of X that an earlier run wrote to this file; None if it is another kind of file."""
        earlier, table = self._read(file), data.table
        if not earlier.matches("handful_row"):
            return None
        rows = earlier.values(earlier.find("handful_row"))
        if not np.isin(rows, np.arange(len(table))).all():
            raise ValueError(f"{file} was not picked from {table.source}, which lacks its rows.")
        for j, name in enumerate(table.names):
            if is_text(table.column(j)) and table.numbers(j) is None and earlier.matches(name):
                own = np.array(table.texts(j), object)[rows.astype(int)].tolist()
                if own != earlier.texts(earlier.find(name)):
                    raise ValueError(
                        f"{file} was not picked from {table.source}: the column {name!r} differs. "
                        "If you have edited it, rename it."
                    )
        return np.flatnonzero(np.isin(data.rows, rows))

    def query(self, text: str) -> Array:
        """A query as a row of features."""
        if self.features.kind == "text":
            return self.embed([text])[0]
        try:
            return self.scaled(np.array(text.strip("[] ").replace(",", " ").split(), float))
        except ValueError:
            raise ValueError(
                f"--query {text!r} is not numbers, one for each feature. "
                "For a text query, use --text."
            ) from None
