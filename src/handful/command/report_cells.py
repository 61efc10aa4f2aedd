"""The cells that a report shows, as text."""

from typing import Any

import numpy as np
import pyarrow as pa

from handful.command.columns import role_columns
from handful.command.loading import Loaded, Loader
from handful.command.tables.arrow import as_python, readable
from handful.command.tables.features import holds_vectors
from handful.command.tables.writing import flat_cell
from handful.inputs.arrays import Array, scattered

_MANY_FEATURES, _FIRST_FEATURES = 64, 12  # of so many features, only the first are worth reading
_MOST_CHARACTERS, _MOST_ROWS = 12_000_000, 150_000  # for the picks, and again for the rows


class Cells:
    """One file's rows. The id and the group come first."""

    def __init__(self, side: Loaded, loader: Loader) -> None:
        table = side.table
        self.table, self.rows = table, side.rows
        features = set(loader.names if len(loader.names) > _MANY_FEATURES else ())
        features -= set(loader.names[:_FIRST_FEATURES])
        first = list(role_columns(table, loader.arguments, ("id", "group")))
        others = range(len(table.names) - table.nested)
        self.columns = first + [
            j for j in others if j not in first and table.names[j] not in features
        ]
        self.hidden = len(set(others) - set(self.columns))

    def capacity(self) -> int:
        """About how many rows fit a page that still opens at once."""
        sample = scattered(min(200, len(self.rows)), len(self.rows))
        size = sum(len(cell) + 3 for column in self.of(sample)["columns"] for cell in column)
        return min(max(_MOST_CHARACTERS * len(sample) // (size + 1), 100), _MOST_ROWS)

    def of(self, rows: Array) -> dict[str, Any]:
        """The names, the file's row numbers, and each column's cells, for these rows of X."""
        own = self.rows[np.asarray(rows, np.int64)]
        return {
            "names": [self.table.names[j] for j in self.columns],
            "rows": own.tolist(),
            "columns": [_texts(self.table.column(j, own)) for j in self.columns],
        }


def _texts(cells: pa.Array) -> list[str]:
    if len(cells) and holds_vectors(cells):
        lengths = pa.compute.list_value_length(readable(cells)).to_pylist()
        if max(length or 0 for length in lengths) > _FIRST_FEATURES:
            return ["" if length is None else f"[{length} values]" for length in lengths]
    return ["" if cell is None else str(flat_cell(cell)) for cell in as_python(cells)]
