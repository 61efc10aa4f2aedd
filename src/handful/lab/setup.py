"""The lab's points, partition and similarities."""

import math

import numpy as np

from handful.inputs import checks
from handful.inputs.arrays import Array
from handful.similarities.catalogue import Exponential, Similarity

OUTLIER = "outliers"
MOST_POINTS = 20_000

# First α alone moves. Then p moves, with α = 2ᵖ, so that s always falls to 1/e at a distance of 2.
SIMILARITIES: tuple[Similarity, ...] = (
    "euclidean",
    *(Exponential(alpha, 2) for alpha in (0.004, 0.04, 0.4, 4, 40, 4000)),
    *(Exponential(round(2**p, 2), p) for p in (0.25, 0.5, 0.75, 1, 1.5, 3, 4, 8)),
    Exponential(2, math.inf),
    "weighted-squared-cosine",
    "squared-cosine",
)


def labelled_points(n: int, seed: int) -> tuple[Array, Array]:
    """The points, and the name of the cluster that each was drawn from."""
    n, rng = checks.whole(n, "n", least=20), np.random.default_rng(checks.whole(seed, "seed"))
    strays = min(max(2, round(0.012 * n)), 30)
    shares = np.array([0.34, 0.2, 0.17, 0.14, 0.1, 0.05])
    sizes = np.diff(np.round(np.cumsum([0, *shares]) * (n - strays))).astype(int)
    turn = rng.uniform(0, 2 * np.pi, sizes[3])
    bearing = (np.arange(strays) + rng.uniform(0, 0.7, strays)) * 2 * np.pi / strays
    clusters = {
        "broad blob": rng.normal([-4.5, 3.5], 1.45, (sizes[0], 2)),
        "streak": rng.normal(0, [2.0, 0.4], (sizes[1], 2)) @ [[0.8, 0.6], [-0.6, 0.8]]
        + [4.5, -4.5],
        "dense knot": rng.normal([2.0, 6.5], 0.6, (sizes[2], 2)),
        "ring": rng.normal(2.0, 0.15, (sizes[3], 1)) * np.c_[np.cos(turn), np.sin(turn)]
        + [-4.0, -5.0],
        "square": rng.uniform([5.0, 1.0], [8.0, 4.0], (sizes[4], 2)),
        "small blob": rng.normal([0.8, 0.2], 0.4, (sizes[5], 2)),
        OUTLIER: rng.uniform(11.5, 12.8, (strays, 1)) * np.c_[np.cos(bearing), np.sin(bearing)],
    }
    names = np.repeat(list(clusters), [len(cluster) for cluster in clusters.values()])
    order = rng.permutation(n)
    return np.vstack(list(clusters.values()))[order], names[order]


def points(n: int = 1000, seed: int = 0) -> Array:
    """Seeded points in the plane, shape (n, 2): six unlike clusters, and outliers around them."""
    return labelled_points(n, seed)[0]


def partition(n: int, blocks: int = 5, seed: int = 0) -> tuple[Array, dict[int, int]]:
    """A random block from 1 to `blocks` for each of n points, none empty, and the caps ⌊0.1 |Vᵢ|⌋."""
    if checks.whole(blocks, "blocks", least=1) > n:
        raise ValueError(f"blocks is {blocks}, and {n} points cannot fill that many.")
    rng = np.random.default_rng([checks.whole(seed, "seed"), 1])
    rest = rng.choice(blocks, n - blocks, p=rng.dirichlet(np.full(blocks, 8.0)))
    block = rng.permutation(np.append(np.arange(blocks), rest)) + 1
    return block, {i: int(np.sum(block == i)) // 10 for i in range(1, blocks + 1)}


def _number(x: float) -> str:
    return "∞" if x == math.inf else f"{x:g}"


def name(similarity: Similarity) -> str:
    """A short name."""
    if isinstance(similarity, Exponential):
        alpha = "from the data" if similarity.alpha is None else f"= {_number(similarity.alpha)}"
        return f"α {alpha}, p = {_number(similarity.p)}"
    return (
        similarity if isinstance(similarity, str) else getattr(similarity, "__name__", "function")
    )


_FORMULAS = {
    "euclidean": r"\max \Vert v_1 - v_2\Vert_2 - \Vert a - v\Vert_2",
    "sqeuclidean": r"\max \Vert v_1 - v_2\Vert_2^2 - \Vert a - v\Vert_2^2",
    "manhattan": r"\max \Vert v_1 - v_2\Vert_1 - \Vert a - v\Vert_1",
    "cosine": r"(1 + \cos(a, v))\,/\,2",
    "squared-cosine": r"\langle a, v\rangle^2\,/\,(\Vert a\Vert_2^2\,\Vert v\Vert_2^2)",
    "weighted-squared-cosine": r"\langle a, v\rangle^2\,/\,(\Vert a\Vert_2\,\Vert v\Vert_2)",
}


def formula(similarity: Similarity) -> str:
    """The formula in matplotlib's TeX, if there is one."""
    if isinstance(similarity, Exponential):
        p = similarity.p
        norm = r"\Vert a - v\Vert_" + (r"\infty" if p == math.inf else f"{{{p:g}}}^{{{p:g}}}")
        return rf"$s(a, v) = \exp(-{norm}\,/\,{similarity.alpha:g})$"
    return f"$s(a, v) = {_FORMULAS[similarity]}$" if similarity in _FORMULAS else ""
