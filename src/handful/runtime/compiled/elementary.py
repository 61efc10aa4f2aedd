"""exp, expm1, powers and arcsine: the C library's for a float, Taylor series for lanes.

numba has no vectorised versions of these without Intel's SVML. Each series is cut where its next
term falls below the precision of the lanes, so it is right to a few units in the last place.
"""

import math
from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import overload

from handful.runtime.compiled.jit import inline
from handful.runtime.compiled.lanes import (
    Lanes,
    Real,
    exponent,
    fma,
    horner,
    intrinsic,
    rint,
    two_to,
    where,
)
from handful.runtime.compiled.numba_internals import OPTIONS

_EXPM1 = tuple(1 / math.factorial(i + 1) for i in range(13))  # (e^r - 1) / r, |r| <= 0.35
_ATANH = tuple(2 / (2 * i + 1) for i in range(11))  # 2 atanh(z) / z in z², |z| <= 0.18
_ASIN = tuple(math.comb(2 * i, i) / 4**i / (2 * i + 1) for i in range(24))  # in x², x <= 0.5
_EXPM1_SHORT, _ATANH_SHORT, _ASIN_SHORT = _EXPM1[:7], _ATANH[:5], _ASIN[:10]

_LN2 = math.log(2)
_LN2_HEAD = 355 / 512  # so few bits that a whole multiple of it is exact
_LN2_TAIL = -2.1219444005469058e-4


def _for_lanes(function: Callable[..., Real]) -> Callable[[Callable[..., Real]], None]:
    """Register the decorated code as what `function` does when its first argument is lanes."""

    def register(code: Callable[..., Real]) -> None:
        @overload(function, strict=False, jit_options={**OPTIONS, "forceinline": True})
        def choose(*kinds: Any) -> Any:
            return code if isinstance(kinds[0], Lanes) else None

    return register


@intrinsic
def _exponent_limit(typing: Any, x: Any) -> Any:
    """A size of exponent whose exp is safely a normal float in the precision of x."""
    limit = 80.0 if x.dtype == types.float32 else 700.0
    return types.float64(x), lambda context, *_: context.get_constant(types.float64, limit)


@inline
def _reduce(x: Real) -> tuple[Real, Real]:
    """(s, q) with e^x = s (1 + q). An x too far below zero counts as the limit."""
    x = max(x, -_exponent_limit(x))
    k = rint(x * (1 / _LN2))
    r = fma(k, -_LN2_TAIL, fma(k, -_LN2_HEAD, x))
    return two_to(k), r * horner(r, _EXPM1_SHORT, _EXPM1)


@_for_lanes(math.exp)
def _exp(x: Real) -> Real:
    scale, rest = _reduce(x)
    return fma(scale, rest, scale)


@_for_lanes(math.expm1)
def _expm1(x: Real) -> Real:
    scale, rest = _reduce(x)
    return fma(scale, rest, scale - 1.0)


@_for_lanes(math.pow)
def _pow(x: Real, p: float) -> Real:
    """x ** p for x >= 0. A result out of range errs low, so that lower bounds stay valid."""
    k = exponent(x * math.sqrt(2.0))
    mantissa = x * two_to(-k)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    log = fma(k, _LN2, z * horner(z * z, _ATANH_SHORT, _ATANH))
    vanishes = min(log, log * p) < -_exponent_limit(x)
    return where(vanishes, 0.0, math.exp(min(log * p, _exponent_limit(x))))


@_for_lanes(math.asin)
def _asin(x: Real) -> Real:
    """For x in [0, 1]. Past a half, asin x = π/2 - 2 asin √((1 - x) / 2)."""
    small = x < 0.5
    y = where(small, x, math.sqrt(0.5 - 0.5 * x))
    angle = y * horner(y * y, _ASIN_SHORT, _ASIN)
    return where(small, angle, fma(angle, -2.0, math.pi / 2))
