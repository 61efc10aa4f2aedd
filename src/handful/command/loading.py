"""From files to rows of features. The first file settles the columns and scaling for any others."""

import csv
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handful.command.columns import OF_AMOUNTS, OF_BITS, settle_features
from handful.command.tables.categories import NO, YES, packed_bits
from handful.command.tables.embedding import DEFAULT_MODEL, Embedder
from handful.command.tables.features import (
    choose_features,
    describe,
    feature_array,
    standard_scale,
)
from handful.command.tables.mixed import CATEGORIES, NUMBERS, mixed_rows
from handful.command.tables.reading import read_table
from handful.command.tables.shards import Shards
from handful.command.tables.table import Dialect, Table, listed
from handful.command.tables.totals import total_rows
from handful.inputs import checks
from handful.inputs.arrays import Array, is_dask
from handful.runtime.memory import Ledger, enough_for_any_run
from handful.runtime.notice import someone_is_watching

_DIALECT = ("delimiter", "quotes", "decimal", "header", "encoding", "sheet")
_AS_NAMES, _AS_ROWS = "names:", "rows:"
_YES, _NO = YES | {"t", "x"}, NO | {"f", ""}  # a column that is named as yes/no may have more words


@dataclass
class Loaded:
    """A table, and the features of its usable rows."""

    table: Table
    rows: Array  # the table's row for each row of X
    X: Any  # an array; or an Arrow table, of mixed columns
    names: int | None = None  # the column that names a matrix's sites or places

    def take(self, rows: Array) -> Any:
        """Some rows of X."""
        return self.X.take(rows) if isinstance(self.X, pa.Table) else np.asarray(self.X[rows])

    def values(self, name: str | None) -> Array | None:
        """A numeric column, for the usable rows."""
        return None if name is None else self.table.values(self.table.find(name))[self.rows]

    def chosen(self, rows: str) -> Array | None:
        """The rows of X that a yes/no column, row numbers or sites' names say, or else None."""
        table = self.table
        if rows.startswith(_AS_NAMES):
            return self._named(rows.removeprefix(_AS_NAMES), must=True)
        if (named := self._named(rows)) is None and table.matrix is None and table.matches(rows):
            answers = [text.lower() for text in table.texts(table.find(rows))]
            if odd := [i for i, answer in enumerate(answers) if answer not in _YES | _NO]:
                raise ValueError(
                    f"{table.source}, {table.place(odd[0])}: {answers[odd[0]]!r:.40} in the column "
                    f"{rows!r} is not yes or no."
                )
            return np.flatnonzero(np.isin(answers, list(_YES))[self.rows])
        parts = [part.strip() for part in rows.removeprefix(_AS_ROWS).split(",")]
        if not all(part.isdecimal() for part in parts):
            return named
        numbers, names = list(map(int, parts)), self._site_names()
        numbered = np.flatnonzero(np.isin(self.rows, numbers))
        if not rows.startswith(_AS_ROWS) and set(parts) & set(names):
            if max(numbers) >= len(table):
                return self._named(rows, must=True)
            if set(names[numbered]) != set(parts):
                raise ValueError(
                    f"{rows} could be sites' names or row numbers in {table.source}. "
                    f"Write {_AS_NAMES}{rows} or {_AS_ROWS}{rows}"
                )
        if max(numbers) >= len(table):
            raise ValueError(
                f"{table.source} has no row {max(numbers)}: its rows go from 0 to {len(table) - 1}."
            )
        return numbered

    def _site_names(self) -> Array:
        if self.names is None:
            return np.empty(0, object)
        return np.array(self.table.texts(self.names), object)[self.rows]

    def _named(self, text: str, must: bool = False) -> Array | None:
        """The sites of these names. If some site is not there, None or, if it `must` be, an error."""
        names = self._site_names()
        asked = [text] if text in names else [part.strip() for part in text.split(",")]
        if not (unknown := sorted(set(asked) - set(names))):
            return np.flatnonzero(np.isin(names, asked))
        if must:
            raise ValueError(f"{self.table.source} has no site named {unknown[0]!r}.")
        return None


class Loader:
    """Reads files as the options say, and keeps notes for the summary."""

    def __init__(self, arguments: Namespace) -> None:
        self.option: Callable[..., Any] = vars(arguments).get
        self.arguments = arguments
        self.is_matrix = (self.option("similarity") or "").startswith("precomputed")
        self.said = {name: value for name in _DIALECT if (value := self.option(name)) is not None}
        self.dialect, self.unused = (
            Dialect(**self.said, is_matrix=self.is_matrix and not self.option("pairs")),
            set(self.said),
        )
        limit = self.option("memory")
        self.memory = Ledger(
            limit and checks.memory(limit), spelling="--memory {}"
        )  # what reading leaves
        shown = someone_is_watching() if arguments.progress is None else arguments.progress
        self.embed = Embedder(
            self.option("model") or DEFAULT_MODEL, shown, self.option("device") or "cpu"
        )
        self.is_amounts = self.option("objective") in OF_AMOUNTS
        self.notes: list[str] = []
        self.omissions: list[str] = []  # the notes on what was left out
        self.names: list[str] = []  # of the feature columns, once the first file is read
        self._categories: dict[int, pa.Array] = {}  # the first file's, by feature
        self.scale: tuple[Array, Array] | None = None

    def _note_omission(self, note: str) -> None:
        self.notes.append(note)
        self.omissions.append(note)

    def _afford(self, size: int, rows: int) -> None:
        """Refuse to take so many bytes, if that passes a limit that the user set."""
        if self.memory.limit is not None and self.memory.spare(size) < size:
            self.memory.require(
                size + enough_for_any_run(rows, 0), f" Reading alone takes {size:,}."
            )

    def check_options_were_used(self) -> None:
        """Refuse an option on reading that meant nothing for any of the files."""
        if self.option("labels") is not None and not self.is_matrix:
            raise ValueError("--labels and --no-labels only go with a precomputed matrix.")
        if self.unused:
            raise ValueError(
                f"--{min(self.unused)} does not apply to a file of this kind. Leave it out."
            )

    def settle_features(self, table: Table) -> None:
        self.features = features = settle_features(table, self.arguments, self.is_matrix)
        self.names, self.from_array = (
            [table.names[j] for j in features.columns],
            table.matrix is not None,
        )
        used = f"{len(self.names)} of the array" if self.from_array else listed(self.names)
        if features.kind == "mixed":
            used = describe(table, {j: f"as {how}" for j, how in features.treated.items()})
        self.notes.append(f"Columns used{' ' if features.treated else ': '}{used}.")
        if features.kind == "text" and not self.option("model"):
            self.notes.append("The default model is for English; --model takes another.")
        if features.skipped:
            note = f"Columns skipped ({describe(table, features.skipped)})."
            (self._note_omission if features.guessed else self.notes.append)(note)

    def _columns_like_the_first(self, table: Table) -> list[int]:
        if (self.from_array or table.matrix is not None) and not all(
            map(table.matches, self.names)
        ):
            return choose_features(table, [], {}).columns
        return [table.find(name) for name in self.names]

    def read(self, name: str) -> Table:
        """The table in a file or a folder."""
        is_folder = name != "-" and Path(name).is_dir()
        table = Shards(Path(name)) if is_folder else read_table(name, self.dialect, self._afford)
        if self.option("similarity") in OF_BITS:
            table.take_booleans_as_bits()
        self.unused -= set(table.dialect_used)
        pa.default_memory_pool().release_unused()
        copies = 4 if table.originals else 2  # with the numbers read from it, and any Python values
        self.memory = self.memory.reserve(copies * sum(column.nbytes for column in table.cells))
        return table

    def introduce(self, table: Table) -> None:
        """Note how a file was read."""
        self.notes += [f"{Path(table.source).name}: {len(table):,} rows. {' '.join(table.notes)}"]
        for note in table.left_out:
            self._note_omission(note)

    def leave_out_totals(self, table: Table) -> None:
        """Mark the rows that add up others, and note them."""
        table.totals, last_says_so = total_rows(table)
        if len(table.totals):
            places = listed([table.place(row) for row in table.totals.tolist()], 6)
            self._note_omission(f"Left out the totals of other rows, at {places}.")
        if last_says_so:
            self.notes.append(
                f"Kept {table.place(len(table) - 1)}, which is named like a total and does not add up."
            )

    def load(
        self,
        table: Table,
        needed: tuple[str | None, ...] = (),
        vectors: str | None = None,
        may_stay_sharded: bool = True,
    ) -> Loaded:
        """A file's usable rows: those that have every feature, and a number in the `needed` columns."""
        first = not self.names
        described = self.read(vectors) if vectors else table
        if len(described) != len(table):
            raise ValueError(
                f"{vectors} has {len(described):,} rows, and {table.source} has {len(table):,}. "
                "They must match."
            )
        self.introduce(table)
        if table.all_text and not (vectors or self.option("text")):
            self.leave_out_totals(table)
        for role in ("id", "group") if first else ():
            if self.option(role):
                table.find(self.option(role))
        if first:
            self.settle_features(described)
        columns = self.features.columns if first else self._columns_like_the_first(described.head)

        X: Any
        if self.features.kind == "text":
            X = np.array(described.prose(columns[0]), object)
            gaps = {self.names[0]: X == ""}
        elif self.features.kind == "mixed":
            X, is_empty = mixed_rows(described, columns, self.names, self.features)
            self._compare_categories(X, described.source)
            if first and self.option("group"):  # so that no group vanishes
                is_empty &= self._without_group(table)
            gaps = {"every feature": is_empty}
        elif self.features.kind == "bits":
            X, is_empty = packed_bits(described, columns[0])
            gaps = {self.names[0]: is_empty}
        elif isinstance(described, Shards):
            X, gaps = described.features(columns)
        else:
            X, gaps = feature_array(described, columns)
        gaps |= {name: np.isnan(table.values(table.find(name))) for name in needed if name}
        if first and self.option("group"):
            gaps[self.option("group")] = self._without_group(table)
        is_data = ~np.isin(np.arange(len(table)), table.totals)
        rows = self._usable(
            table, {name: gap & is_data for name, gap in gaps.items() if (gap & is_data).any()}
        )
        rows = rows[is_data[rows]]
        stays_sharded = is_dask(X) and self.option("approximate") and may_stay_sharded
        if not stays_sharded and (table.matrix is None or is_dask(X) or len(rows) < len(table)):
            self._afford(2 * X.nbytes, len(rows))
            self.memory = self.memory.reserve(X.nbytes)
        if len(rows) < len(table):
            X = X.take(rows) if isinstance(X, pa.Table) else X[rows]
        if is_dask(X):
            from handful.runtime import cluster

            if not stays_sharded:
                X = X.compute()
            elif not cluster.has_client():
                X = cluster.spooled(X)
        if self.features.kind == "text":
            X = self.embed(X.tolist())
        elif first:
            self._settle_scale(X)
        return Loaded(table, rows, self.scaled(X))

    def _compare_categories(self, X: pa.Table, source: str) -> None:
        """Note the columns in which a later file has none of the first file's categories."""
        for j, how in enumerate(self.features.treated.values()):
            if how == CATEGORIES:
                own = X.column(j).unique().drop_null()
                first = self._categories.setdefault(j, own)
                if len(own) and not pc.any(pc.is_in(own, first)).as_py():
                    self._note_omission(
                        f"No value of {self.names[j]!r} in {source} is also in the first file. If they "
                        "mean the same things, spell them alike."
                    )

    def _without_group(self, table: Table) -> Array:
        blank = np.array(table.texts(table.find(name := self.option("group"))), object) == ""
        if 2 * blank.sum() > len(blank):
            raise ValueError(
                f"{table.source}, {table.place(blank.argmax())}: the group column {name!r} is empty, "
                f"as in {blank.sum():,} of {len(blank):,} rows. Write each row's group in its own cell."
            )
        return blank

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
        if not len(rows):
            raise ValueError(
                f"{table.source} has no usable rows: values are missing in {blame}. "
                "Fill them, or leave columns out with --exclude."
            )
        advice = " To keep them, leave columns out with --exclude." * (2 * len(rows) < len(table))
        self._note_omission(
            f"Left out {len(table) - len(rows):,} of {len(table):,} rows, "
            f"for missing values in {blame}.{advice}"
        )
        return rows

    def _settle_scale(self, X: Array) -> None:
        scale, similarity = self.option("scale", "none"), self.option("similarity")
        if self.is_amounts and scale == "auto":  # standardising would make some amounts negative
            return
        on_globe = similarity == "haversine" or (
            self.features.kind == "degrees"
            and not (similarity or self.option("alpha") or self.option("p"))
        )
        is_fixed = (
            on_globe or similarity in ("gower", *OF_BITS) or self.features.kind in ("mixed", "bits")
        )
        if scale == "standard" and is_fixed:
            raise ValueError(
                f"--scale standard does not go with {similarity or ('haversine' if on_globe else 'bits')}. "
                "Drop it, or choose another --similarity."
            )
        # A distance that the user gives is in the file's own units.
        is_fixed |= (
            isinstance(self.option("radius"), float) or self.option("min_distance") is not None
        )
        if scale == "standard" or (
            scale == "auto" and self.features.kind != "embedding" and not is_fixed
        ):
            self.scale = standard_scale(X, always=scale == "standard")
        if self.scale:
            why = ", since their spreads differ more than tenfold" if scale == "auto" else ""
            self.notes.append(f"Standardised the columns{why}.")

    def measurements(self) -> list[int]:
        """The first file's features that are numbers."""
        if self.features.kind == "bits" or self.option("transpose"):
            return []
        return [
            j for j in self.features.columns if self.features.treated.get(j, NUMBERS) == NUMBERS
        ]

    def scaled(self, X: Array) -> Array:
        """Rows in the first file's scaling."""
        if self.scale and X.shape[-1] == len(self.scale[0]):
            return (X - self.scale[0]) / self.scale[1]
        return X

    def query(self, text: str) -> Any:
        """A query as a row of features."""
        if self.features.kind == "bits":
            return text.strip()
        if self.features.kind == "mixed":
            cells = next(csv.reader([text], skipinitialspace=True))
            if len(cells) != len(self.names):
                raise ValueError(
                    f"--query needs a cell for each of {listed(self.names)}, between commas."
                )
            row = Table("--query", self.names, [pa.array([cell]) for cell in cells], decimal=".")
            return mixed_rows(row, list(range(len(cells))), self.names, self.features)[0]
        if self.features.kind == "text":
            return self.embed([text])[0]
        try:
            return self.scaled(np.array(text.strip("[] ").replace(",", " ").split(), float))
        except ValueError:
            raise ValueError(
                f"--query {text!r} is not numbers, one for each feature. "
                "For a text query, use --text."
            ) from None
