"""Facility location on a sparse graph, of each target's nearest shortlisted rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from handful.aliases import Array
from handful.approximate.cells import find_centres, nearest_cells, sort_into_cells, split_by
from handful.approximate.nearest import Nearest, nearness, none_yet, offer
from handful.approximate.sharded import Sharded
from handful.approximate.workers import Part, Workers
from handful.objectives.facility_location import FacilityLocation
from handful.resources import Resources
from handful.similarities.catalogue import Similarity
from handful.similarities.formula import losses_at

PAIR_BYTES = 28  # the most that a pair of the graph takes at any time

# Tuned on 100,000 sentence embeddings, with benchmarks/approximate.py.
_CELLS_PER_ROOT, _PROBES, _SEEN_PER_KEPT = 0.8, 12, 24


def sketch(
    f: Sharded,
    listed: Array,
    tiers: Sequence[tuple[Array, int]],
    most_targets: int,
    workers: Workers,
    rng: np.random.Generator,
) -> FacilityLocation:
    """The objective of the listed rows, in which a target sees only the nearest few of each tier.

    A tier is some positions in the list, and how many of them a target sees. A target counts as
    covered from the start as well as the farthest that it sees would cover it.
    """
    from scipy.sparse import csc_array

    targets, weight = _sample(f, listed, most_targets, rng)
    top, covered = f.survey(workers), f.covered(workers)
    blocks = workers.blocks(len(targets), 40 * max(few for _, few in tiers) + 16 * _PROBES)
    parts = [f.V[targets[block]] for block in blocks]
    found = [_look(f, listed, tier, few, parts, workers, rng) for tier, few in tiers]
    columns = []
    for block in blocks:
        losses, places = map(np.hstack, zip(*(each.pop(0) for each in found), strict=True))
        losses = losses_at(f.formula, losses) if f.formula else losses
        floor = losses.max(axis=1, where=places >= 0, initial=-np.inf)
        floor = floor if covered is None else np.minimum(floor, top - covered[targets[block]])
        gains = floor[:, None] - losses
        live = (places >= 0) & (gains > 0)
        columns.append((np.count_nonzero(live, axis=1), places[live], gains[live]))
    counts, places, gains = map(np.concatenate, zip(*columns, strict=True))
    del columns
    starts = np.append(0, np.cumsum(counts)).astype(np.int32 if len(gains) < 2**31 else np.int64)
    graph = csc_array((gains, places, starts), (len(listed), len(targets))).tocsr()
    weight = weight if weight.any() else weight + 1
    return FacilityLocation(graph, similarity="precomputed", sample_weight=weight)


def _sample(f: Sharded, listed: Array, most: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Some targets, weighted to stand for all. A listed row's gain from itself is not left to chance."""
    counting = np.count_nonzero(f.weight)
    if counting <= most:
        targets = np.flatnonzero(f.weight) if counting else np.zeros(1, int)
        return targets, f.weight[targets]
    certain = listed if f.covers_own_rows else listed[:0]
    chance = (f.weight / f.weight.sum() + (f.weight > 0) / counting) * (most - len(certain)) / 2
    chance[certain] = 1
    targets = np.flatnonzero(rng.random(len(chance)) < chance)
    return targets, f.weight[targets] / np.minimum(chance[targets], 1)


class _Index(NamedTuple):
    """How a target finds the rows of a tier that it is compared with."""

    similarity: Similarity
    centres: Any  # of the tier's cells; None if it is one cell
    probes: int  # how many cells it looks in
    few: int


class _Piece(NamedTuple):
    """A run of a tier that is sorted by cell."""

    places: Array  # in the list
    cells: Array
    ends: Array  # of each of those cells, within the run


def _look(
    f: Sharded,
    listed: Array,
    tier: Array,
    few: int,
    targets: list[Part],
    workers: Workers,
    rng: np.random.Generator,
) -> list[Nearest]:
    """For each block of targets, its nearest rows in a tier."""
    rows, index = f.X[listed[tier]], _Index(f.similarity, None, 1, few)
    count, share = round(_CELLS_PER_ROOT * len(tier) ** 0.5), _SEEN_PER_KEPT * few / len(tier)
    members = [np.arange(len(tier))]
    if count >= 2 * _PROBES and share <= 0.5:
        centres = find_centres([(rows, count)], f.similarity, workers, rng)[0]
        members = sort_into_cells([(rows, centres)], f.similarity, workers)[0]
        filled = np.flatnonzero(list(map(len, members)))
        probes = min(max(_PROBES, int(share * len(filled))), len(filled))
        index = index._replace(centres=centres[filled], probes=probes)
        members = [members[i] for i in filled]
    places = tier[np.concatenate(members)].astype(np.int32)
    cell = np.repeat(np.arange(len(members)), list(map(len, members)))
    pieces = []
    for run in (slice(i, i + workers.block) for i in range(0, len(tier), workers.block)):
        cells, sizes = np.unique(cell[run], return_counts=True)
        pieces.append((f.X[listed[places[run]]], _Piece(places[run], cells, np.cumsum(sizes))))
    tasks = [(block, index) for block in targets]
    return [nearest for _, nearest in workers.run("comparing near rows", _search, tasks, pieces)]


def _search(
    resources: Resources,
    block: Any,
    index: _Index,
    rows: Any,
    piece: _Piece,
    so_far: tuple[Array, Nearest] | None = None,
) -> tuple[Array, Nearest]:
    """Offer a piece of a tier to a block of targets: (the cells that each looks in, its nearest)."""
    if so_far:  # a task that is run again must find its input unchanged
        probed, nearest = so_far[0], Nearest(*(array.copy() for array in so_far[1]))
    else:
        probed = np.zeros((block.shape[0], 1), np.int32)
        nearest = none_yet(len(probed), index.few)
        if index.centres is not None:
            probed = nearest_cells(resources, block, index.centres, index.similarity, index.probes)
    space = nearness(rows, block, index.similarity).cached(resources.room(1 << 62) // 3)
    askers = split_by(probed.ravel(), piece.cells[-1] + 2)
    for cell, start, end in zip(piece.cells, [0, *piece.ends], piece.ends, strict=False):
        offer(
            space, slice(start, end), piece.places, askers[cell] // index.probes, nearest, resources
        )
    return probed, nearest
