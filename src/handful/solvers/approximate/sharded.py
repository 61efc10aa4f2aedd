"""Facility location over rows that are only ever read a block at a time."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from handful.engines.queue import Ranking
from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.objectives.base import Objective, State
from handful.objectives.facility_location import FacilityLocation, Roles
from handful.runtime.resources import Resources
from handful.selection import Selection
from handful.similarities.catalogue import (
    PRECOMPUTED,
    Binding,
    Exponential,
    Similarity,
    as_alpha,
    mean_row,
    on_sphere,
)
from handful.similarities.formula import SQUARES, losses_at
from handful.similarities.rows import RowSpace
from handful.solvers.approximate.workers import LEAST_TASK_BYTES, Part, Workers
from handful.solvers.scoring import query_scores

Job = tuple[Array, Callable[[Any, Resources], Selection]]
"""Some rows, in increasing order, and what to do with the objective in which they cover themselves."""

_ROW_BYTES, _TARGET_BYTES = 60, 90  # of the arrays with an entry for each
_PICK_BYTES = 300  # what an engine holds for each, beside its row
_LEAST_CHUNK_BYTES = 8 << 20  # a shuffle's tasks grow faster than the number of chunks


class Sharded(Roles, Objective):
    """`FacilityLocation` for the approximate search. It can be evaluated, but has no engine.

    For the distance similarities, "max" is the most that the triangle inequality allows between
    rows that are no farther from the covered rows' mean than the farthest.
    """

    def __init__(
        self,
        X: Any,
        *,
        similarity: Similarity = "euclidean",
        targets: Any = None,
        sample_weight: Any = None,
        given: Any = None,
        candidates: Any = None,
    ) -> None:
        if similarity in PRECOMPUTED:
            raise ValueError("A Dask array must hold rows of features, not a precomputed matrix.")
        self.X = _whole(X, "X")
        sparse = checks.is_sparse(self.X.array)
        self.V = self.X if targets is None else _whole(targets, "targets", sparse)
        self.n, self.covers_own_rows, array = len(self.X), targets is None, self.X.array
        self.on_dask = checks.is_dask(array) or checks.is_dask(self.V.array)
        model = Binding(
            np.zeros((1, array.shape[1])) if checks.is_dask(array) else array[:1], similarity
        )
        model.check_columns(self.V.array, "targets")
        self.similarity = Exponential() if similarity == "gaussian" else similarity
        self.scale = model.space.scale
        self.weight = checks.weights(sample_weight, len(self.V))
        self.weighted = sample_weight is not None
        self.outside = None
        if checks.is_table(given) and np.shape(given)[0]:
            model.read(given, "given")
            self.outside = _whole(given, "given", sparse)
        self.take_roles(given, candidates)
        stored = (
            12 * -(-array.nnz // self.n)
            if sparse
            else max(4, array.dtype.itemsize) * array.shape[1]
        )
        self.row_bytes: int = stored + 64
        self.formula = model.space.formula if isinstance(model.space, RowSpace) else None
        self.top: float | None = None
        self._covered: Array | None = None
        self._task_bytes = 0

    def in_parts(self, jobs: Sequence[Job], resources: Resources) -> list[Selection]:
        """Each job's result. Rows that fit in one task make an exact objective there."""
        self.survey(workers := self.workers(resources))
        results, tasks = {}, {}
        for number, (rows, work) in enumerate(jobs):
            part = copy.copy(self)
            part.X = part.V = self.X[rows]
            part.weight, part.top, part._covered = self.weight[rows], self.scale.top, None
            part.narrow_roles(rows)
            if len(rows) > workers.block:
                with resources.share(1, 100 * self.n) as own:
                    results[number] = work(part, own)
            else:
                roles = (part.owned, part.candidates)
                tasks[number] = (part.X, part.weight, self.similarity, self.outside, roles, work)
        found = workers.run("selecting in groups", _exact_part, list(tasks.values()))
        results.update(zip(tasks, found, strict=True))
        return [results[number] for number in range(len(jobs))]

    def spare(self, resources: Resources, picks: int, least: int) -> int:
        """The bytes left for tasks or for the sketch, once both are known to fit in their turn."""
        held = _ROW_BYTES * self.n + _TARGET_BYTES * len(self.V)
        task = 2 * max(LEAST_TASK_BYTES, 128 * self.row_bytes) + self._picks_bytes(picks)
        resources.require(held + max(least, 0 if self.on_dask else resources.threads * task))
        return resources.room(1 << 62) - held

    def _picks_bytes(self, picks: int) -> int:
        rows = picks + len(self.owned) + len(self.outside or ())
        return rows * (self.row_bytes + _PICK_BYTES)

    def workers(self, resources: Resources, picks: int = 0) -> Workers:
        """What runs tasks that hold so many picks as well as their blocks."""
        each = self.spare(resources, picks, 0) // resources.threads - self._picks_bytes(picks)
        if self.on_dask:
            from handful.solvers.approximate import cluster

            self._task_bytes = self._task_bytes or cluster.task_memory()  # workers come and go
            return cluster.DaskWorkers(resources, self.row_bytes, self._task_bytes)
        return Workers(resources, self.row_bytes, each // 2)

    def survey(self, workers: Workers) -> float:
        """Check every row, settle α and "max", and return the constant in s = top - loss."""
        if self.top is not None:
            return self.top
        unsettled = isinstance(self.similarity, Exponential) and self.similarity.alpha is None
        plain = replace(self.similarity, alpha=1.0) if unsettled else self.similarity  # type: ignore[type-var]
        sides = {"X": self.X} | ({} if self.V is self.X else {"targets": self.V})
        sides |= {"given": self.outside} if self.outside else {}
        share = (
            self.weight / self.weight.sum() if self.weight.any() else self.weight + 1 / len(self.V)
        )
        blocks = [
            (side[rows], name, rows.start, share[rows] if side is self.V else None, plain)
            for name, side in sides.items()
            for rows in workers.blocks(len(side))
        ]
        top = self.scale.top
        if self.on_dask or unsettled or top is None:
            means = [
                mean for mean in workers.run("reading rows", _mean, blocks) if mean is not None
            ]
        if unsettled or top is None:
            centre = sum(means[1:], means[0])
            tasks = [(block, share, plain, centre) for block, _, _, share, _ in blocks]
            spreads, reaches = zip(*workers.run("measuring rows", _reach, tasks), strict=True)
            if isinstance(plain, Exponential):
                alpha = as_alpha(math.fsum(spreads), plain.p)
                self.similarity = replace(plain, alpha=alpha)
                self.formula = self.formula and self.formula._replace(rate=1 / alpha)
            top = max(reaches) if top is None else top
        self.top = top
        return top

    def query_scores(self, query: Any, resources: Resources) -> Array:
        """Each row's similarity to the query, less a constant."""
        self.survey(workers := self.workers(resources))
        tasks = [(self.X[rows], self.similarity, query) for rows in workers.blocks(self.n)]
        return np.concatenate(workers.run("scoring rows", _scores, tasks))

    def covered(self, workers: Workers) -> Array | None:
        """Each target's similarity to the given rows, if there are any."""
        if self._covered is None and (len(self.owned) or self.outside):
            self._covered = self.tally(np.empty(0, np.int64), workers.resources).similarities
        return self._covered

    def tally(self, indices: Array, resources: Resources) -> Selection:
        """The true result for these picks, from every pair of a pick and a target."""
        workers = self.workers(resources, len(indices))
        top, owned = self.survey(workers), len(self.owned)
        used = np.concatenate([self.owned, indices])
        rows = self.X[used] if len(used) else self.X[:1]
        workers.task_bytes += _PICK_BYTES * (len(rows) + len(self.outside or ()))
        tasks = [
            (
                self.V[block],
                self.weight[block],
                rows,
                self.outside,
                owned,
                len(indices),
                self.similarity,
                top,
            )
            for block in workers.blocks(len(self.V))
        ]
        parts: list[Selection] = workers.run("assigning rows", _tally, tasks)

        def joined(name: str) -> Array:
            return np.concatenate([getattr(part, name) for part in parts])

        weights = joined("weights").reshape(len(parts), -1).sum(axis=0)
        return Selection(
            indices,
            joined("gains").reshape(len(parts), -1).sum(axis=0),
            math.fsum(part.value for part in parts),
            joined("labels"),
            weights if self.weighted else weights.astype(np.int64),
            joined("similarities"),
            joined("distances") if self.scale.is_distance else None,
            math.fsum(part.cost or 0 for part in parts) if self.scale.is_distance else None,
        )

    def start(self, ranking: Ranking, resources: Resources) -> State:
        return _Tally(self, resources)


class _Tally(State):
    """Takes all its picks at once."""

    def __init__(self, f: Sharded, resources: Resources) -> None:
        super().__init__(Ranking())
        self.f, self.resources = f, resources

    def add_all(self, rows: Array) -> list[float]:
        self.result = self.f.tally(rows, self.resources)
        return self.result.gains.tolist()

    def selection(self, indices: Array, gains: Array) -> Selection:
        return self.result

    def gains(self, rows: Array) -> Array:
        raise NotImplementedError

    def add(self, row: int) -> float:
        raise NotImplementedError


def within_reach(X: Any, name: str) -> Any:
    """X, but for a Dask array with no cluster to run on, which becomes a file on this machine."""
    if not checks.is_dask(X):
        return X
    from handful.solvers.approximate import cluster

    if not hasattr(X, "chunks") or math.isnan(X.size):
        raise ValueError(
            f"{name} must be a Dask array that knows its size. Call to_dask_array(lengths=True) "
            "on a data frame, or compute_chunk_sizes() on an array."
        )
    checks.shape(X, name)
    if X.dtype.kind not in "biuf":
        raise TypeError(f"{name} holds {X.dtype} values. Convert them to real numbers first.")
    return X if cluster.has_client() else cluster.spooled(X)


def _whole(X: Any, name: str, sparse: bool | None = None) -> Part:
    if not checks.is_dask(X):
        array = checks.matrix(X, name)[0]
        array = array if sparse is None else checks.in_form(array, sparse)
        return Part(array, np.arange(array.shape[0]))
    least = _LEAST_CHUNK_BYTES * X.shape[0] // X.nbytes
    rows = max(least, 1) if X.shape[0] < least * X.numblocks[0] // 2 else X.chunks[0]
    return Part(X.rechunk((rows, -1), method="tasks"), np.arange(X.shape[0]))


def block_objective(
    A: Any, V: Any, weight: Array, similarity: Similarity, top: float | None, **options: Any
) -> FacilityLocation:
    """Facility location between blocks, whose weights may all be zero, under the whole's constant."""
    f = FacilityLocation(
        A,
        similarity=similarity,
        targets=V,
        sample_weight=weight if weight.any() else None,
        **options,
    )
    f.weight, f.weighted, f.top = weight, True, top if f.top is None else f.top
    return f


def _mean(
    _: Resources, block: Any, name: str, first: int, share: Array | None, similarity: Similarity
) -> Any:
    """Check a block, and return its part of the mean."""
    rows = checks.matrix(block, name, first)[0]
    rows = on_sphere(rows, name, first) if similarity == "haversine" else rows
    return (
        None
        if share is None or not share.any()
        else mean_row(rows, share / share.sum()) * share.sum()
    )


def _reach(
    _: Resources, block: Any, share: Array | None, similarity: Similarity, centre: Any
) -> tuple[float, float]:
    """A block's part of the mean separation from the centre, and the loss at twice its largest radius."""
    space = Binding(block, similarity).space
    assert isinstance(space, RowSpace)
    separations = space.separations().against(centre).losses(0, np.arange(block.shape[0]))
    widest = separations.max(keepdims=True) * (4 if space.formula.geometry == SQUARES else 2)
    return 0.0 if share is None else float(share @ separations), float(
        losses_at(space.formula, widest)[0]
    )


def _scores(_: Resources, block: Any, similarity: Similarity, query: Any) -> Array:
    binding = Binding(block, similarity)
    return query_scores(binding, binding.space, query)


def _exact_part(
    resources: Resources,
    rows: Any,
    weight: Array,
    similarity: Similarity,
    outside: Any,
    roles: tuple[Array, Array],
    work: Callable[[Any, Resources], Selection],
) -> Selection:
    f = block_objective(rows, None, weight, similarity, None, given=outside)
    f.owned, f.candidates = roles
    return work(f, resources)


def _tally(
    resources: Resources,
    block: Any,
    weight: Array,
    rows: Any,
    outside: Any,
    owned: int,
    picks: int,
    similarity: Similarity,
    top: float,
) -> Selection:
    f = block_objective(rows, block, weight, similarity, top, given=outside)
    f.owned = np.arange(owned)
    return f.evaluate_within(np.arange(owned, owned + picks), resources)
