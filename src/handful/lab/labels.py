"""The clusters' names, on a plot."""

from typing import Any

import numpy as np

from handful.figures import RANDOM_COLOUR
from handful.inputs.arrays import Array
from handful.lab import setup
from handful.lab.measures import cluster_sizes


def name_clusters(ax: Any, X: Array, clusters: Array) -> None:
    """Write each cluster's name in the nearest place that is clear of points and of other names."""
    from scipy.spatial import KDTree

    size = np.ptp(X, axis=0).max() or 1.0
    room = size * np.array([0.075, 0.03])  # half the box that a name needs
    taken = X
    for name in [name for name in cluster_sizes(clusters) if name != setup.OUTLIER]:
        own = X[clusters == name]
        steps = np.linspace(-0.4, 0.4, 81) * size
        places = np.median(own, axis=0) + np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
        is_clear = KDTree(taken / room).query(places / room, p=np.inf)[0] > 1
        is_inside = (abs(places - (X.min(axis=0) + X.max(axis=0)) / 2) < size / 2).all(axis=1)
        detour = np.linalg.norm(places - np.median(own, axis=0), axis=1)
        place = places[np.argmin(detour + size * ~(is_clear & is_inside))]
        ax.annotate(
            name,
            own[np.linalg.norm(own - place, axis=1).argsort()[len(own) // 10]],
            place,
            ha="center",
            va="center",
            fontsize=12,
            color=RANDOM_COLOUR,
            arrowprops={"arrowstyle": "-", "color": RANDOM_COLOUR, "lw": 0.8},
        )
        taken = np.vstack([taken, place + room * [[-1, 0], [0, 0], [1, 0]]])
