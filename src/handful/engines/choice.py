"""Which engine serves a problem."""

import os

from handful.engines.base import Engine, Problem
from handful.engines.pairs import memory
from handful.engines.pairs.engine import PairsEngine
from handful.engines.pairs.sweep import ONE_TASK
from handful.engines.tree import engine as tree
from handful.runtime.resources import Resources
from handful.similarities.dense import Dense
from handful.similarities.formula import PRODUCT, SQUARES
from handful.similarities.space import Space


def tree_is_quicker(space: Dense, pairs: int) -> bool:
    """The tree's work for each row grows with the dimension, and the tiles' with the rows."""
    growth = 3.2 if space.formula.geometry == SQUARES else 4.0
    return space.dimensions <= 2 or (
        space.dimensions < 16 and pairs**0.5 > 100 * growth**space.dimensions
    )


def tree_space(space: Space, candidates: int) -> Dense | None:
    """The space, if the tree is to serve it."""
    if not isinstance(space, Dense) or space.formula.geometry == PRODUCT:
        return None
    return space if tree_is_quicker(space, candidates * space.shape[1]) else None


def least_memory(space: Space, candidates: int, threads: int) -> int:
    """The bytes that the engine for this space needs."""
    dense = tree_space(space, candidates)
    return tree.least_memory(dense) if dense else memory.least_memory(space, threads)


def start_engine(problem: Problem, resources: Resources) -> Engine:
    """The quickest engine that can run the problem."""
    space = problem.space
    if dense := tree_space(space, len(problem.candidates)):
        resources.require(tree.least_memory(dense))
        return tree.TreeEngine(problem, resources)
    if resources.threads < (os.cpu_count() or 1) or space.shape[0] * space.shape[1] > ONE_TASK:
        resources.keep_blas_serial()
    return PairsEngine(problem, resources)
