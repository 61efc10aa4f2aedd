"""Combine two good sets, region by region.

With many picks, one set is better here and the other there. Picks that only one set has fall into
regions that share no targets, so each region can be taken from either set on its own (the partition
crossover of Whitley, Hains and Howe, 2009).
"""

import numpy as np

from handful.inputs.arrays import Array
from handful.solvers.optimum.core import Core
from handful.solvers.optimum.swaps import Optimum


def cross(core: Core, ours: Optimum, theirs: Optimum) -> Array | None:
    """Our set with the regions where theirs is better, if there are any that the quotas allow."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = core.candidates + 1  # the last stands for no pick
    change = np.bincount(theirs.picks, minlength=count) - np.bincount(ours.picks, minlength=count)
    leaves, joins = change[ours.served_by] < 0, change[theirs.served_by] > 0
    links = ours.served_by[leaves & joins], theirs.served_by[leaves & joins]
    region = connected_components(
        coo_array((np.ones(len(links[0])), links), (count, count)), False
    )[1]
    concerned = region[np.where(leaves, ours.served_by, theirs.served_by)]
    cost = np.bincount(
        concerned, (leaves | joins) * core.weight * (theirs.losses - ours.losses), count
    )
    growth = np.bincount(region, change, count)

    taken = (growth == 0) & (cost < 0)
    grow, shrink = (np.flatnonzero(growth == step) for step in (1, -1))
    for pair in zip(grow[np.argsort(cost[grow])], shrink[np.argsort(cost[shrink])], strict=False):
        taken[list(pair)] = cost[pair[0]] + cost[pair[1]] < 0
    child = np.flatnonzero(np.bincount(ours.picks, minlength=count) + change * taken[region])
    return child if taken.any() and len(core.quotas.first_full_set(child)) == len(child) else None
