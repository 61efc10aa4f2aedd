"""Every built-in similarity of two vectors, as a geometry and a profile.

The geometry gives a pair its *separation* u. The profile, which never falls as u grows, turns
that into the pair's *loss*, and the similarity is a constant minus the loss. Engines work on
losses alone, so no constant ever swamps a difference. The functions here take floats or lanes.
"""

import math
from typing import NamedTuple

import numpy as np

from handful.inputs.arrays import Array
from handful.runtime.compiled import elementary  # noqa: F401  (teaches `math` to take lanes)
from handful.runtime.compiled.jit import inline, kernel
from handful.runtime.compiled.lanes import WIDTH, Real, fma, largest, load, total, where, widen

EARTH_RADIUS = 6371.0088  # km; the IUGG mean radius

# What kernels know each geometry by. `GEOMETRIES` has the rest.
SQUARES, SIZES, POWERS, LARGEST, PRODUCT, CAPPED = range(6)

# Profiles.
LINEAR = 0  # u
ROOT = 1  # √u
ARC = 2  # the great circle over a chord of squared length u, in km
DECAY = 3  # -exp(-rate · u)
SHALLOW = 4  # 1 - exp(-rate · u), which keeps its digits when every similarity is nearly 1
ANGLE = 5  # u / 4, which is (1 - cos) / 2 on unit vectors
STEP = 6  # 0 up to the horizon, and then 1: whether a row is out of reach
SHARE = 7  # u / rate, by a true division, so that 3 columns of 10 are at exactly 0.3

ANGLE_NOISE = 2.0**-49  # two unit vectors this close differ only by the rounding of their scaling


class Geometry(NamedTuple):
    """How a pair of vectors gets its separation, and what can serve it. `accumulate` has the sum."""

    degree: float | None  # scaling the differences by c scales u by c to this power; None is p
    back_end: str  # which tiles bound it; see `tiles.choice`
    tree_growth: (
        float | None
    )  # what a column multiplies the tree's work by; None rules the tree out
    columns_per_nano: float  # the tiles' speed, as measured on one core with AVX-512
    of_differences: bool = (
        True  # whether u depends on a - v alone, and so is least from a row to itself
    )
    roundings: float = 0  # machine epsilons that a term may be off by, over a plain product's


# The growths are where the two engines' times crossed on uniform rows of 3 to 10 columns.
GEOMETRIES = {
    SQUARES: Geometry(2, "products", 2.4, 90),  # Σ δ², for the difference δ = a - v
    SIZES: Geometry(1, "differences", 2.8, 30),  # Σ |δ|
    POWERS: Geometry(None, "differences", 2.8, 2, roundings=100),  # Σ |δ|ᵖ, by exp and log
    LARGEST: Geometry(1, "differences", 2.8, 30),  # max |δ|
    PRODUCT: Geometry(2, "products", None, 90, of_differences=False),  # -⟨a, v⟩²
    CAPPED: Geometry(1, "differences", 2.8, 25, roundings=1),  # Σ min(|δ|, the column's cap)
}


class Formula(NamedTuple):
    """A geometry and a profile, with their parameters."""

    geometry: int
    profile: int
    p: float = 2.0
    rate: float = 1.0
    horizon: float = 746.0  # DECAY is zero once rate · u reaches this; float64's exp is by 746
    caps: Array = np.empty(0)  # for each column, under CAPPED

    @property
    def degree(self) -> float:
        """Scaling the differences by c scales the separation by c to this power."""
        return GEOMETRIES[self.geometry].degree or self.p

    @property
    def linear(self) -> "Formula":
        """The formula whose loss is this one's separation."""
        return Formula(self.geometry, LINEAR, self.p, caps=self.caps)


@inline
def accumulate(formula: Formula, u: Real, size: Real, column: int) -> Real:
    """The separation so far, with one more column's |δ| in it."""
    if formula.geometry == SQUARES:
        return fma(size, size, u)
    if formula.geometry == SIZES:
        return u + size
    if formula.geometry == CAPPED:
        return u + min(size, formula.caps[np.uint64(column)])
    if formula.geometry == LARGEST:
        return max(u, size)
    return u + math.pow(size, formula.p) if formula.geometry == POWERS else u * math.nan


@inline
def separation(formula: Formula, a: Array, a_scale: float, v: Array, v_scale: float) -> float:
    """The float64 separation of two scaled rows, to the same last bit wherever it is called."""
    body = 0 if formula.geometry == CAPPED else len(a) - len(a) % WIDTH  # lanes share one cap
    u = 0.0
    if body:
        lanes = widen(0.0)
        for j in range(0, body, WIDTH):
            x, y = widen(load(a, j)) * a_scale, widen(load(v, j)) * v_scale
            if formula.geometry == PRODUCT:
                lanes = fma(x, y, lanes)
            else:
                lanes = accumulate(formula, lanes, abs(x - y), j)
        u = largest(lanes) if formula.geometry == LARGEST else total(lanes)
    for j in range(body, len(a)):
        if formula.geometry == PRODUCT:
            u = fma(a[j] * a_scale, v[j] * v_scale, u)
        else:
            u = accumulate(formula, u, abs(a[j] * a_scale - v[j] * v_scale), j)
    return -u * u if formula.geometry == PRODUCT else u


@inline
def loss(formula: Formula, u: Real) -> Real:
    """The loss at separation u."""
    if formula.profile == ROOT:
        return math.sqrt(u)
    if formula.profile == ARC:
        return math.asin(min(0.5 * math.sqrt(u), 1.0)) * (2 * EARTH_RADIUS)
    if formula.profile == ANGLE:
        return where(u < ANGLE_NOISE**2, 0.0, u * 0.25)
    if formula.profile == STEP:
        return where(formula.horizon < u, 1.0, u * 0.0)
    if formula.profile == SHARE:
        return u / formula.rate
    u = u * formula.rate
    if formula.profile == DECAY:
        return where(u < formula.horizon, -math.exp(-u), 0.0)
    if formula.profile == SHALLOW:
        return -math.expm1(-u)
    return u


@kernel
def _losses_at(formula: Formula, separations: Array) -> None:
    for i in range(len(separations)):
        separations[i] = loss(formula, separations[i])


def losses_at(formula: Formula, separations: Array) -> Array:
    """`loss` of each separation, in a new array."""
    _losses_at(formula, (losses := np.array(separations, float, order="C")).reshape(-1))
    return losses


@inline
def line_under(formula: Formula, near: Real, middle: Real, far: Real) -> tuple[Real, Real]:
    """The losses at `near` and `far` of a line that stays under the profile between them.

    A concave profile lies above its chords. ARC is convex past 90° (u = 2), where it lies above its
    tangent at the middle; across 90°, the line has at most the slope there, which is the least.
    DECAY is concave but for its step to zero at the horizon, which the line ignores.
    """
    smooth = Formula(
        formula.geometry, formula.profile, formula.p, formula.rate, math.inf, formula.caps
    )
    if formula.profile != ARC:
        return loss(formula, near), loss(smooth, far)
    touch = where(near < 2.0, near, min(middle, 3.999))
    flattest, height = max(touch, 2.0), loss(smooth, touch)
    slope = EARTH_RADIUS / math.sqrt(flattest * (4.0 - flattest))
    end = fma(slope, far - touch, height)
    end = where(near < 2.0, where(far < 2.0, loss(smooth, far), min(loss(smooth, far), end)), end)
    return fma(slope, near - touch, height), end


def shrinkage(formula: Formula, dimensions: int, epsilon: float) -> float:
    """A factor that takes a separation summed at machine precision `epsilon` below the true one."""
    roundings = dimensions / 2 + 2 * formula.degree + 2 + GEOMETRIES[formula.geometry].roundings
    return max(0.0, 1 - roundings * epsilon)
