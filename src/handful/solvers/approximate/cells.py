"""Cells of rows that lie near each other, by k-means on a sample."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from handful.inputs.arrays import Array, split_by
from handful.runtime.resources import Resources
from handful.similarities.catalogue import Similarity
from handful.similarities.dense import Dense
from handful.similarities.formula import PRODUCT
from handful.solvers.approximate.nearest import nearest_of_all, nearness
from handful.solvers.approximate.workers import Part, Workers

_ROUNDS = 8
_SAMPLE_PER_CELL, _LEAST_PER_CELL = 200, 8
_MOST_BRANCHES, _MOST_LEVELS = 256, 4


class Cell(NamedTuple):
    """Rows and the targets near them; one array, if the rows cover themselves."""

    rows: Array
    targets: Array


def divide(
    X: Part,
    V: Part | None,
    allowed: Array,
    size: int,
    similarity: Similarity,
    workers: Workers,
    rng: np.random.Generator,
) -> list[Cell]:
    """Cells of about `size` rows, and at most twice that. V is None if the rows cover themselves.

    Large cells are split by locality, level by level. What will not split is dealt out at random.
    """
    own, V = V is None and allowed.mean() > 0.5, V or X
    rows = np.arange(len(X)) if own else np.flatnonzero(allowed)
    cells, settled = [Cell(rows, rows if own else np.arange(len(V)))], []
    for _ in range(_MOST_LEVELS):
        settled += [cell for cell in cells if len(cell.rows) <= 2 * size]
        parents, cells = [cell for cell in cells if len(cell.rows) > 2 * size], []
        if not parents:
            break
        parts = [X[cell.rows] for cell in parents]
        counts = [min(len(part) // size, _MOST_BRANCHES) for part in parts]
        centres = find_centres(parts, counts, similarity, workers, rng)
        parts += [] if own else [V[cell.targets] for cell in parents]
        members = sort_into_cells(parts, centres if own else centres * 2, similarity, workers)
        for parent, *sides in zip(parents, members, members[-len(parents) :], strict=False):
            for i, j in zip(*sides, strict=True):
                stuck = len(i) > 0.9 * len(parent.rows)
                (settled if stuck else cells).append(Cell(parent.rows[i], parent.targets[j]))
    dealt = []
    for cell in settled + cells:
        hands = -(-len(cell.rows) // (2 * size))
        rows, targets = rng.permutation(cell.rows), rng.permutation(cell.targets)
        for hand in range(hands):
            some = np.sort(rows[hand::hands])
            dealt.append(Cell(some, some if own else np.sort(targets[hand::hands])))
    return [cell for cell in dealt if allowed[cell.rows].any()]


def find_centres(
    parts: Sequence[Part],
    counts: Sequence[int],
    similarity: Similarity,
    workers: Workers,
    rng: np.random.Generator,
) -> list[Any]:
    """Up to so many centres for each part."""
    tasks = []
    for part, wanted in zip(parts, counts, strict=True):
        size = min(len(part), _SAMPLE_PER_CELL * wanted, workers.block)
        count = max(1, min(wanted, size // _LEAST_PER_CELL))
        sample = np.sort(rng.choice(len(part), size, replace=False))
        tasks.append((part[sample], rng.choice(size, count, replace=False), similarity))
    return workers.run("finding cells", _centres, tasks)


def _centres(resources: Resources, sample: Any, seeds: Array, similarity: Similarity) -> Any:
    """Lloyd's rounds. Rows that have no useful mean, such as sparse ones, keep their seeds."""
    space = nearness(sample, None, similarity)
    if not isinstance(space, Dense):
        return space.A[seeds]
    rows = space.A * space.a_scale[:, None].astype(space.dtype)
    centres = rows[seeds].astype(space.dtype)
    for _ in range(_ROUNDS):
        cell = nearest_of_all(space.against(centres), 1, resources)[:, 0]
        for number, members in enumerate(split_by(cell, len(centres))):
            if len(members):
                near = rows[members]
                if space.formula.geometry == PRODUCT:  # a row and its opposite are alike
                    near *= np.sign(near @ centres[number])[:, None]
                centres[number] = near.mean(axis=0, dtype=float)
    return centres


def nearest_cells(
    resources: Resources, block: Any, centres: Any, similarity: Similarity, few: int = 1
) -> Array:
    """For each row, the numbers of its nearest centres."""
    return nearest_of_all(nearness(block, None, similarity).against(centres), few, resources)


def sort_into_cells(
    parts: Sequence[Part], centres: Sequence[Any], similarity: Similarity, workers: Workers
) -> list[list[Array]]:
    """For each part and each of its centres, the positions in the part of the rows nearest to it."""
    tasks, blocks = [], [workers.blocks(len(part)) for part in parts]
    for part, own, runs in zip(parts, centres, blocks, strict=True):
        tasks += [(part[run], own, similarity) for run in runs]
    found = iter(workers.run("sorting rows into cells", nearest_cells, tasks))
    return [
        split_by(
            np.concatenate([np.empty(0, int), *(next(found)[:, 0] for _ in runs)]), own.shape[0]
        )
        for own, runs in zip(centres, blocks, strict=True)
    ]
