"""Type names that the whole package shares."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Rows: TypeAlias = Array | slice
"""Which rows: their numbers, or a range of them."""
