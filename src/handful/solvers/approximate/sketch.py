"""Facility location on a sparse graph, of each target's nearest shortlisted rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from handful.constraints.quotas import Quotas
from handful.inputs.arrays import Array, runs, split_by
from handful.objectives.facility_location import FacilityLocation
from handful.problem.problem import Problem
from handful.runtime.resources import Resources
from handful.similarities.measure import Measure
from handful.solvers.approximate.cells import (
    find_centres,
    nearest_cells,
    separation_tiles,
    sort_into_cells,
)
from handful.solvers.optimum.core import PAIR, Core, list_by_target
from handful.solvers.optimum.swaps import improve
from handful.solvers.workers import Task, Workers
from handful.tiles.protocol import Neighbours

Tier = tuple[Array, int]
"""Some positions in the list, and how many of them a target sees."""


# Tuned on 100,000 sentence embeddings, with benchmarks/approximate.py.
_CELLS_PER_ROOT, _PROBES, _SEEN_PER_KEPT = 0.8, 14, 24
_SWEEPS = 6  # of swaps over the candidates


def sketch(
    problem: Problem,
    listed: Array,
    tiers: Sequence[Tier],
    most_targets: int,
    workers: Workers,
    rng: np.random.Generator,
) -> FacilityLocation:
    """The objective of the listed rows, in which a target sees only the nearest few of each tier.

    A target counts as covered from the start as well as the farthest that it sees would cover it.
    """
    from scipy.sparse import csc_array

    targets, weight = _sample(problem, listed, most_targets, rng)
    blocks = workers.blocks(len(targets), 40 * sum(few for _, few in tiers) + 16 * _PROBES)
    indexes, pieces = _index(problem, listed, tiers, workers, rng)
    tasks = [(problem.sides.targets[targets[block]], problem.measure, indexes) for block in blocks]
    found, columns = workers.run("comparing near rows", _search, tasks, pieces), []
    for block in blocks:
        losses, places = map(np.hstack, zip(*found.pop(0)[1], strict=True))
        losses = problem.measure.losses(losses)
        floor = losses.max(axis=1, where=places >= 0, initial=-np.inf)
        if problem.baseline is not None:
            floor = np.minimum(floor, problem.constant - problem.baseline[targets[block]])
        gains = floor[:, None] - losses
        live = (places >= 0) & (gains > 0)
        columns.append((np.count_nonzero(live, axis=1), places[live], gains[live]))
    counts, places, gains = map(np.concatenate, zip(*columns, strict=True))
    del columns
    starts = np.append(0, np.cumsum(counts)).astype(np.int32 if len(gains) < 2**31 else np.int64)
    unit = float(gains.max(initial=0)) or 1.0  # far targets' gains may be under the least input
    gains /= unit
    graph = csc_array((gains, places, starts), (len(listed), len(targets))).tocsr()
    weight = weight if weight.any() else weight + 1
    return FacilityLocation(graph, similarity="precomputed", sample_weight=weight)


def swapped(f: FacilityLocation, quotas: Quotas, picks: Array, resources: Resources) -> Array:
    """The picks after swaps on a sketch. They win back about what the sketch lost."""
    graph, weight = f.problem.sides.X.array, f.problem.weight
    pairs, start = np.empty(graph.nnz, PAIR), graph.indptr.astype(np.int64)
    pairs["other"], pairs["loss"] = graph.indices, graph.data
    pairs["loss"] *= -1
    by_target = list_by_target(start, pairs, len(weight))
    core = Core(
        start, pairs, *by_target, weight / weight.mean(), np.zeros(len(weight), np.float32), quotas
    )
    return improve(core, picks, resources.keeping_alive("swapping"), _SWEEPS).picks


def _sample(
    problem: Problem, listed: Array, most: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Some targets, weighted to stand for all. A listed row's gain from itself is not left to chance."""
    counting = np.count_nonzero(problem.weight)
    if counting <= most:
        targets = np.flatnonzero(problem.weight) if counting else np.zeros(1, int)
        return targets, problem.weight[targets]
    certain = listed if problem.covers_own_rows else listed[:0]
    chance = (
        (problem.weight / problem.weight.sum() + (problem.weight > 0) / counting)
        * (most - len(certain))
        / 2
    )
    chance[certain] = 1
    targets = np.flatnonzero(rng.random(len(chance)) < chance)
    return targets, problem.weight[targets] / np.minimum(chance[targets], 1)


class _Index(NamedTuple):
    """How a target finds the rows of a tier that it is compared with."""

    centres: Any  # of the tier's cells; None if it is one cell
    probes: int  # how many cells it looks in
    few: int


class _Piece(NamedTuple):
    """A run of a tier that is sorted by cell."""

    tier: int
    places: Array  # in the list
    cells: Array
    ends: Array  # of each of those cells, within the run


def _index(
    problem: Problem,
    listed: Array,
    tiers: Sequence[Tier],
    workers: Workers,
    rng: np.random.Generator,
) -> tuple[list[_Index], list[Task]]:
    """Each tier's index, and the pieces of them all with their rows."""
    indexes = [_Index(None, 1, few) for _, few in tiers]
    members = [[tier] for tier, _ in tiers]
    counts = [round(_CELLS_PER_ROOT * len(tier) ** 0.5) for tier, _ in tiers]
    shares = [_SEEN_PER_KEPT * few / len(tier) for tier, few in tiers]
    large = [t for t, count in enumerate(counts) if count >= 2 * _PROBES and shares[t] <= 0.5]
    large = [] if workers.resources.device else large  # a GPU compares them all in less time
    rows = [problem.sides.X[listed[tiers[t][0]]] for t in large]
    centres = find_centres(rows, [counts[t] for t in large], problem.measure, workers, rng)
    sorted_rows = sort_into_cells(rows, centres, problem.measure, workers)
    for t, own, cells in zip(large, centres, sorted_rows, strict=True):
        filled = np.flatnonzero(list(map(len, cells)))
        probes = min(max(_PROBES, int(shares[t] * len(filled))), len(filled))
        indexes[t] = _Index(own[filled], probes, tiers[t][1])
        members[t] = [tiers[t][0][cells[i]] for i in filled]
    pieces: list[Task] = []
    for t, cells in enumerate(members):
        places = np.concatenate(cells).astype(np.int32)
        cell = np.repeat(np.arange(len(cells)), list(map(len, cells)))
        for run in runs(len(places), 2 * workers.block):
            present, sizes = np.unique(cell[run], return_counts=True)
            piece = _Piece(t, places[run], present, np.cumsum(sizes))
            pieces.append((problem.sides.X[listed[places[run]]], piece))
    return indexes, pieces


def _search(
    resources: Resources,
    block: Any,
    measure: Measure,
    indexes: list[_Index],
    rows: Any,
    piece: _Piece,
    so_far: tuple[Array, list[Neighbours]] | None = None,
) -> tuple[Array, list[Neighbours]]:
    """Offer a piece to a block of targets: (the cells that each looks in, its nearest by tier)."""
    index = indexes[piece.tier]
    probed, found = so_far or (np.empty(0), [])
    if piece.tier < len(found):  # a task that is run again must find its input unchanged
        nearest = Neighbours(*(array.copy() for array in found[-1]))
    else:
        probed = np.zeros((block.shape[0], 1), np.int32)
        nearest = Neighbours.none_yet(len(probed), index.few)
        if index.centres is not None:
            probed = nearest_cells(resources, block, index.centres, measure, index.probes)
    tiles = separation_tiles(rows, block, measure, resources)
    askers = split_by(probed.ravel(), piece.cells[-1] + 2)
    for cell, start, end in zip(piece.cells, [0, *piece.ends], piece.ends, strict=False):
        targets = slice(0, len(probed)) if index.centres is None else askers[cell] // index.probes
        tiles.nearest(slice(start, end), targets, piece.places, nearest)
    return probed, [*found[: piece.tier], nearest]
