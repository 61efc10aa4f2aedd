"""What is measured of each selection, in terms that do not depend on its similarity."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from handful.api.select import select
from handful.inputs.arrays import Array
from handful.lab.setup import OUTLIER
from handful.objectives.facility_location import FacilityLocation
from handful.selection import Selection


@dataclass
class Run:
    """One selection. Pick numbers count from 1, as in the plots."""

    name: str
    alpha: float | None
    p: float | None
    plot: str
    indices: list[int]
    gains: list[float]
    value: float
    outlier_picks: list[int]
    mean_distance: float
    worst_distance: float
    picks_per_cluster: dict[str, int]
    picks_for_99_percent: int  # of all that the picks after the first gain
    first_idle_pick: int | None
    certified_gap: float  # of the cost where there is one, else of the value
    free_value: float | None = None  # under the matroid: what as many free picks reach,
    free_mean_distance: float | None = None  # how near they come to the points,
    shared_with_free: int | None = None  # and how many of them are the same


def _to_third_neighbour(X: Array) -> Array:
    from scipy.spatial import KDTree

    return KDTree(X).query(X, [min(4, len(X))])[0][:, 0]


def densest_cluster(X: Array, clusters: Array) -> str:
    """The cluster whose typical point is nearest to its third neighbour."""
    reach = _to_third_neighbour(X)
    return min(cluster_sizes(clusters), key=lambda name: float(np.median(reach[clusters == name])))


def guess_clusters(X: Array) -> Array:
    """For points of unknown origin: up to six regions, and outliers far from their third neighbour."""
    reach = _to_third_neighbour(X)
    regions: Any = select(X, min(6, len(X))).labels
    names = np.array([f"region {i + 1}" for i in regions], "U8")
    names[reach > 4 * np.quantile(reach, 0.75)] = OUTLIER
    return names


def distances(X: Array, picks: Selection) -> Array:
    """From each point to its nearest pick."""
    nearest = FacilityLocation(X).evaluate(picks, progress=False).labels
    return np.linalg.norm(X - X[picks.indices[nearest]], axis=1)


def measure(
    X: Array,
    clusters: Array,
    picks: Selection,
    name: str,
    alpha: float | None,
    p: float | None,
    plot: str,
    gap: float,
) -> Run:
    """The measurements of one selection."""
    picked = clusters[picks.indices]
    apart = distances(X, picks)
    lift = np.cumsum(np.append(0, picks.gains[1:]))
    idle = np.flatnonzero(picks.gains == 0)
    return Run(
        name,
        alpha,
        p,
        plot,
        picks.indices.tolist(),
        picks.gains.tolist(),
        picks.value,
        outlier_picks=(np.flatnonzero(picked == OUTLIER) + 1).tolist(),
        mean_distance=float(apart.mean()),
        worst_distance=float(apart.max()),
        picks_per_cluster={c: int(np.sum(picked == c)) for c in cluster_sizes(clusters)},
        picks_for_99_percent=int(np.argmax(lift >= 0.99 * lift[-1])) + 1,
        first_idle_pick=int(idle[0]) + 1 if len(idle) else None,
        certified_gap=gap,
    )


def cluster_sizes(clusters: Array) -> dict[str, int]:
    """Each cluster's size, largest first."""
    names, sizes = np.unique(clusters, return_counts=True)
    return {str(names[i]): int(sizes[i]) for i in np.argsort(-sizes, kind="stable")}


def shared(one: Run, other: Run) -> int:
    """How many picks two selections have in common."""
    return len(set(one.indices) & set(other.indices))
