"""Labels: of groups, and of the rows and columns of a pandas table."""

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from handful.inputs.arrays import Array
from handful.inputs.checks import to_numpy


def plain_label(label: Any) -> Any:
    """The Python value of a tensor's or an Arrow array's element. Tensors hash by identity."""
    if hasattr(label, "as_py"):
        return label.as_py()
    if hasattr(label, "tolist") and not isinstance(label, np.generic):
        return label.tolist()
    return label


def group_codes(groups: Any, name: str) -> tuple[list[Hashable], Array]:
    """The distinct labels in order of appearance, and each row's position among them."""
    if isinstance(groups, list | tuple):
        array = np.fromiter(groups, object, len(groups))
    else:
        array = to_numpy(groups, name)
    if array.ndim != 1:
        raise ValueError(
            f"{name} must have one label for each row, and its shape is {array.shape}."
        )
    if array.dtype == "datetime64[ns]":  # which `tolist` would turn into integers
        array = array.astype("datetime64[us]")
    labels = array.tolist()
    if any(hasattr(kind, "tolist") or hasattr(kind, "as_py") for kind in set(map(type, labels))):
        labels = list(map(plain_label, labels))
    positions: dict[Hashable, int] = {}
    try:
        codes = np.array([positions.setdefault(one, len(positions)) for one in labels], np.int64)
    except TypeError as error:
        raise TypeError(f"{name} must have one label for each row, not a list of them.") from error
    for label, code in positions.items():
        if label is None or type(label).__name__ == "NAType" or label != label:
            raise ValueError(
                f"{name} has no label in row {np.argmax(codes == code)}. "
                "Drop those rows, or give them a label of their own."
            )
    return list(positions), codes


def index_of(values: Any, axis: str = "index") -> Any:
    """The pandas Index along an axis of a Series or DataFrame. Anything else has None."""
    index = getattr(values, axis, None)
    return index if isinstance(index, getattr(sys.modules.get("pandas"), "Index", ())) else None


def is_reordered(own: Any, expected: Any) -> bool:
    """Whether one Index has the other's labels in another order."""
    if own is None or expected is None or len(own) != len(expected) or own.equals(expected):
        return False
    return set(own) == set(expected) and list(own) != list(expected)


def check_order(own: Any, name: str, expected: Any, whose: str = "X.index") -> None:
    """Refuse an Index that has the expected labels in another order, since values go by position."""
    if is_reordered(own, expected):
        raise ValueError(
            f"{name} has the labels of {whose} in another order. To match them by label, pass "
            f"{name}.loc[{whose}]; to match them by position, pass {name}.to_numpy()."
        )


def check_rows(rows: Any, name: str, index: Any) -> None:
    """Refuse a mask in another order than X's index, and X's labels passed as row numbers."""
    if index is None or getattr(rows, "ndim", 0) != 1:
        return
    if rows.dtype in (bool, "boolean"):
        check_order(index_of(rows), name, index)
    elif isinstance(rows, sys.modules["pandas"].Index) and rows.isin(index).all():
        positions = index.get_indexer_for(rows)
        if positions.tolist() != rows.tolist():
            raise ValueError(
                f"{name} holds labels of X.index, and rows go by position. "
                f"Pass X.index.isin({name})."
            )
