"""Cells of rows that lie near each other, by k-means on a sample."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from handful.inputs.arrays import Array, split_by
from handful.inputs.data import Data
from handful.runtime.resources import Resources
from handful.similarities.dense import Dense
from handful.similarities.measure import Measure
from handful.solvers.workers import Workers
from handful.tiles.choice import open_tiles
from handful.tiles.protocol import Neighbours, Tiles

# Tuned on 100,000 sentence embeddings, with benchmarks/approximate.py.
_ROUNDS = 8
_SAMPLE_PER_CELL, _LEAST_PER_CELL = 200, 8
_MOST_BRANCHES, _MOST_LEVELS = 256, 4


class Cell(NamedTuple):
    """Rows and the targets near them; one array, if the rows cover themselves."""

    rows: Array
    targets: Array


def divide(
    X: Data,
    V: Data | None,
    allowed: Array,
    size: int,
    measure: Measure,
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
        centres = find_centres(parts, counts, measure, workers, rng)
        parts += [] if own else [V[cell.targets] for cell in parents]
        members = sort_into_cells(parts, centres if own else centres * 2, measure, workers)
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
    parts: Sequence[Data],
    counts: Sequence[int],
    measure: Measure,
    workers: Workers,
    rng: np.random.Generator,
) -> list[Any]:
    """Up to so many centres for each part."""
    tasks = []
    for part, wanted in zip(parts, counts, strict=True):
        size = min(len(part), _SAMPLE_PER_CELL * wanted, workers.block)
        count = max(1, min(wanted, size // _LEAST_PER_CELL))
        sample = np.sort(rng.choice(len(part), size, replace=False))
        tasks.append((part[sample], rng.choice(size, count, replace=False), measure))
    return workers.run("finding cells", _centres, tasks)


def _centres(resources: Resources, sample: Any, seeds: Array, measure: Measure) -> Any:
    """Lloyd's rounds. Rows that have no useful mean, such as sparse ones, keep their seeds."""
    space = measure.space(sample, sample)
    if not (isinstance(space, Dense) and space.has_means):
        return sample[seeds]
    rows = sample * space.a_scale[:, None].astype(space.lossless)
    centres = rows[seeds]
    for _ in range(_ROUNDS):
        cell = nearest_cells(resources, sample, centres, measure)[:, 0]
        for number, members in enumerate(split_by(cell, len(centres))):
            if len(members):
                near = rows[members]
                if not space.geometry.of_differences:  # a row and its opposite are alike
                    near *= np.sign(near @ centres[number])[:, None]
                centres[number] = near.mean(axis=0, dtype=float)
    return centres


def separation_tiles(A: Any, V: Any, measure: Measure, resources: Resources) -> Tiles:
    """Tiles whose losses rank pairs as the measure does, and read the same for any rows."""
    space = measure.space(A, V).tuned(np.ones(1), None, covers_itself=False)
    return open_tiles(space.separations(), resources)


def nearest_cells(
    resources: Resources, block: Any, centres: Any, measure: Measure, few: int = 1
) -> Array:
    """For each row, the numbers of its nearest centres."""
    count, found = centres.shape[0], Neighbours.none_yet(block.shape[0], few)
    tiles = separation_tiles(centres, block, measure, resources)
    tiles.nearest(
        slice(0, count), slice(0, block.shape[0]), np.arange(count, dtype=np.int32), found
    )
    return found.rows


def sort_into_cells(
    parts: Sequence[Data], centres: Sequence[Any], measure: Measure, workers: Workers
) -> list[list[Array]]:
    """For each part and each of its centres, the positions in the part of the rows nearest to it."""
    tasks, blocks = [], [workers.blocks(len(part)) for part in parts]
    for part, own, runs in zip(parts, centres, blocks, strict=True):
        tasks += [(part[run], own, measure) for run in runs]
    found = iter(workers.run("sorting rows into cells", nearest_cells, tasks))
    return [
        split_by(
            np.concatenate([np.empty(0, int), *(next(found)[:, 0] for _ in runs)]), own.shape[0]
        )
        for own, runs in zip(centres, blocks, strict=True)
    ]
