"""Which engine serves a space."""

from collections.abc import Iterator
from contextlib import contextmanager

from handful.engines.base import Engine, EngineInput
from handful.engines.pairs import engine as pairs
from handful.engines.tree import engine as tree
from handful.runtime.resources import Resources
from handful.similarities.space import Space

_TREE_BASE, _MOST_COLUMNS = 100, 15  # the base was fitted together with the geometries' growths
FEW_PAIRS = 25_000_000  # tiles take under a tenth of a second for these
_fewest_tree_pairs = [0]


@contextmanager
def sparing_compilation() -> Iterator[None]:
    """For a process that selects once: small inputs go to the tiles, whose kernels they all share.

    The tree would save them milliseconds, and is compiled for seconds for each number of columns.
    """
    _fewest_tree_pairs.append(FEW_PAIRS)
    try:
        yield
    finally:
        _fewest_tree_pairs.pop()


def tree_is_quicker(growth: float, columns: int, pairs: int) -> bool:
    """The tree's work for each row grows with the columns, and the tiles' with the rows."""
    return columns <= 2 or (columns <= _MOST_COLUMNS and pairs**0.5 > _TREE_BASE * growth**columns)


def uses_tree(space: Space, candidates: int, targets: int) -> bool:
    """Whether the tree is to serve so many of the space's candidates and targets."""
    growth = space.tree_growth
    if growth is None or space.shape[0] * space.shape[1] < _fewest_tree_pairs[-1]:
        return False
    return tree_is_quicker(growth, space.A.shape[1], candidates * targets)


def least_memory(space: Space, shape: tuple[int, int]) -> int:
    """The bytes that an engine needs for any of the candidates of a space like this, of that shape."""
    by_tree = tree.least_memory(space, shape) if uses_tree(space, *shape) else 0
    return by_tree if uses_tree(space, 1, 1) else max(by_tree, pairs.least_memory(space, shape))


def start_engine(start: EngineInput, resources: Resources) -> Engine:
    """The quickest engine that can run it, or the one for tiles that are already open."""
    if not start.tiles and uses_tree(start.space, len(start.candidates), start.space.shape[1]):
        return tree.TreeEngine(start, resources)
    return pairs.PairsEngine(start, resources)
