"""Cover within a radius, and farthest points, beside HiGHS, spopt and fpsample."""

import sys
from functools import partial

import numpy as np
from common import cities, clusters, header, race, row, timed
from corpora import code_lines
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from sklearn.metrics.pairwise import haversine_distances

import handful

EARTH_KM = 6371.0088
select = partial(handful.select, similarity="haversine")
# A country, how many of its places, a radius in km, and k.
PLACES = [("ES", 1000, 50, 25), ("PH", 1000, 40, 30), ("RO", 1000, 30, 40), ("AU", 1000, 150, 15)]


def places(country: str, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sample of a country's places, made-up populations, and the kilometres between them."""
    (X, countries), rng = cities(), np.random.default_rng(1)
    X = rng.permutation(X[countries == country])[:n]
    return X, np.ceil(rng.lognormal(3, 1, len(X))), EARTH_KM * haversine_distances(np.radians(X))


def proved(cost: np.ndarray, whole: np.ndarray, *limits: LinearConstraint) -> float:
    result = milp(
        cost, integrality=whole, bounds=Bounds(0, 1), constraints=limits, options={"mip_rel_gap": 0}
    )
    assert result.success
    return result.fun


def fewest(near: np.ndarray) -> int:
    ones = np.ones(len(near))
    return round(proved(ones, ones, LinearConstraint(sparse.csr_array(near), lb=1)))


def most_weight(near: np.ndarray, weight: np.ndarray, k: int) -> float:
    n = len(near)
    is_site = np.arange(2 * n) < n
    covers = LinearConstraint(sparse.hstack([sparse.csr_array(near), -sparse.eye_array(n)]), lb=0)
    return -proved(
        np.append(np.zeros(n), -weight), is_site, covers, LinearConstraint(is_site, ub=k)
    )


def least_radius(D: np.ndarray, k: int, enough: float) -> float:
    """The least distance at which k sites cover all, given one that is enough."""
    radii = np.unique(D[(enough * 0.9 < D) & (enough * (1 + 1e-9) >= D)])
    low, high = 0, len(radii) - 1
    assert fewest(radii[0] >= D) > k
    while high - low > 1:
        middle = max((low + high) // 2, high - 200)
        low, high = (low, middle) if fewest(radii[middle] >= D) <= k else (middle, high)
    return radii[high]


def optima() -> None:
    header(
        "places", "weight below the most", "picks", "fewest", "radius above the least", "seconds"
    )
    for country, n, radius, k in PLACES:
        X, weight, D = places(country, n)
        most, first = timed(lambda: select(X, k, radius=radius, sample_weight=weight, refine=True))
        few, second = timed(lambda: select(X, radius=radius, refine=True))
        small, third = timed(lambda: select(X, k, radius="smallest", refine=True))
        row(
            f"{len(X):,} in {country}, {radius} km, k = {k}",
            f"{1 - most.value / most_weight(radius >= D, weight, k):.2%}",
            len(few),
            fewest(radius >= D),
            f"{small.radius / least_radius(D, k, small.radius) - 1:.2%}",
            f"{first:.2f}, {second:.2f}, {third:.2f}",
        )


def against_spopt() -> None:
    """spopt gets its matrix for nothing. Its p-center model does not finish at this size."""
    import pulp
    from spopt.locate import LSCP, MCLP

    header("places", "question", "handful s", "spopt s", "ratio (target: 10)")
    for country, n, radius, k in PLACES:
        X, weight, D = places(country, n)
        for question, ours, model in [
            (
                "most weight",
                partial(select, X, k, sample_weight=weight),
                partial(MCLP.from_cost_matrix, D, weight, radius, k),
            ),
            ("fewest picks", partial(select, X), partial(LSCP.from_cost_matrix, D, radius)),
        ]:
            mine = race(lambda: ours(radius=radius, refine=True), rounds=1)[0]
            theirs = timed(lambda: model().solve(pulp.HiGHS(msg=False), results=False))[1]
            row(f"{len(X):,} in {country}", question, mine, theirs, theirs / mine)


def world() -> None:
    X = cities()[0]
    header("144,563 cities, all within 50 km", "picks", "seconds")
    row("greedy", len(select(X, radius=50)), *race(lambda: select(X, radius=50), rounds=2))
    picks, seconds = timed(lambda: select(X, radius=50, refine=True))
    row("refined", len(picks), seconds)
    f = handful.FacilityLocation(X, similarity="haversine")
    proof, seconds = timed(lambda: handful.certify(f, picks, radius=50))
    row("proved least", int(proof.cost_lower_bound), seconds)


def near_copies() -> None:
    X = code_lines()
    header("100,000 embeddings", "picks", "seconds", "over select with k = 10,000")
    plain = race(lambda: handful.select(X, 10_000, similarity="cosine"), rounds=1)[0]
    for radius in (0.05, 0.2):
        picks, seconds = timed(lambda: handful.select(X, radius=radius, similarity="cosine"))
        row(f"1 - cos within {radius}", len(picks), seconds, seconds / plain)


def farthest() -> None:
    import fpsample

    header("300,000 × 3", "k", "handful s", "fpsample s", "ratio (target: 2)")
    rng = np.random.default_rng(5)
    u, v = rng.uniform(0, 2 * np.pi, (2, 300_000))
    torus = np.c_[(3 + np.cos(v)) * np.cos(u), (3 + np.cos(v)) * np.sin(u), np.sin(v)]
    for label, X in (("a surface", torus), ("clusters", clusters(300_000, 3, 5))):
        X = X.astype(np.float32)
        for k in (1000, 30_000):
            ours, *theirs = race(
                lambda: handful.maximize(handful.Dispersion(X), k),
                *[partial(fpsample.bucket_fps_kdline_sampling, X, k, h) for h in (5, 7, 9)],
                rounds=3,
            )
            row(label, k, ours, min(theirs), min(theirs) / ours)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["optima", "against_spopt", "world", "near_copies", "farthest"]:
        globals()[part]()
