"""What the back ends that round rows to a few bits share: their centre, and whether rounding is safe."""

from collections.abc import Callable

import numpy as np

from handful.inputs.arrays import Array, scattered
from handful.similarities.dense import Dense

_MOST_LIVE = 2.2  # times as many live pairs as there really are
_ROUND, _EQUAL_SQUARES = 1.25, 0.025  # noise on a sphere has 1.0 and about 0.01


def rounds_well(space: Dense, error: Callable[[Array], Array]) -> bool:
    """Whether, in a sample, few pairs would wrongly pass for being among a target's nearest twentieth.

    `error` gives about how far rounding moves each of some rows.
    """
    n, m = space.shape
    a, v = scattered(192, n)[96:], scattered(96, m)
    centre = mean_centre(space, 64)
    A, V = (
        space.A[a] * space.a_scale[a, None] - centre,
        space.V[v] * space.v_scale[v, None] - centre,
    )
    a_length, v_length = np.linalg.norm(A, axis=1)[:, None], np.linalg.norm(V, axis=1)
    a_error, v_error = (error(X) for X in (A, V))
    slack, products = a_error[:, None] * v_length + a_length * v_error, A @ V.T
    closeness = products - a_length**2 / 2 if space.geometry.of_differences else np.abs(products)
    level = np.sort(closeness, axis=0)[-5]
    return bool(np.sum(closeness + slack > level) <= _MOST_LIVE * 5 * len(v))


def is_featureless(space: Dense) -> bool:
    """Whether the rows are like noise on a sphere. Then all gains nearly tie, and loose bounds part none.

    Such rows have equal lengths about their mean, and a mean squared cosine of 1 / dimensions.
    """
    rows = scattered(192, space.shape[0])
    X = space.A[rows] * space.a_scale[rows, None]
    one, other = (half - half.mean(axis=0) for half in np.split(X, 2))
    squares = np.einsum("ij,ij->i", one, one)
    is_round = np.mean((one @ other.T) ** 2) * space.dimensions < _ROUND * squares.mean() ** 2
    return bool(is_round and squares.std() < _EQUAL_SQUARES * squares.mean())


def mean_centre(space: Dense, sample: int = 1024) -> Array:
    """The mean of some targets, leaving out far ones. Around it, errors cancel in sums over targets."""
    if not space.geometry.of_differences:
        return np.zeros(space.dimensions)
    rows = scattered(min(sample, space.shape[1]), space.shape[1])
    V = space.V[rows] * space.v_scale[rows, None] - (median := space.centre())
    squares = np.einsum("ij,ij->i", V, V)
    return median + V[squares <= 9 * np.median(squares)].mean(axis=0)


def typical_length(space: Dense, centre: Array) -> float:
    """The median distance of some targets from the centre, or 1 if that is 0."""
    rows = scattered(64, space.shape[1])
    V = space.V[rows] * space.v_scale[rows, None] - centre
    return float(np.median(np.linalg.norm(V, axis=1))) or 1.0
