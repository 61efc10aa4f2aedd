"""Triton kernels over tiles of pairs. Losses are in the units of `rows.Units`, and every one errs low.

A row is float16 entries, a power of two that they are multiplied by (its *step*), and a *term* that
holds its rounding margin. Rows are padded to whole tiles. Each program takes HEIGHT candidates along a
span of the targets.
"""

import triton
import triton.language as tl

from handful.similarities import formula as formulas

ROOT = tl.constexpr(formulas.ROOT)
DECAY = tl.constexpr(formulas.DECAY)
SHALLOW = tl.constexpr(formulas.SHALLOW)
STEP = tl.constexpr(formulas.STEP)

# On an H100, tl.sqrt erred by 1e-7, and tl.exp(-u) by 3.3e-6 for u up to 50.
_ARITHMETIC, _EXP = tl.constexpr(2e-6), tl.constexpr(1e-5)
_TINY = tl.constexpr(2.0**-60)


@triton.jit
def _loss(u, rate, horizon, PROFILE: tl.constexpr):
    """A lower bound on the loss at separation u; see `formula.loss`."""
    if PROFILE == ROOT:
        loss = tl.sqrt(u)
    elif PROFILE == DECAY:
        loss = tl.where(u < horizon, -tl.exp(-u * rate) * (1 + _EXP) - _TINY, 0.0)
    elif PROFILE == SHALLOW:
        far = (1 - tl.exp(-u * rate) * (1 + _EXP)) / tl.maximum(rate, _TINY)
        loss = tl.where(u * rate < 0.02, u * (1 - 0.5 * u * rate), far)
    elif PROFILE == STEP:
        loss = tl.where(u > horizon, 1.0, 0.0)
    else:
        loss = u
    return loss if PROFILE == STEP else loss - tl.abs(loss) * _ARITHMETIC


@triton.jit
def _tile(
    A, a_facts, V, v_facts, min_loss, a, v, rate, horizon, D, DEPTH, PROFILE, PRODUCT, CLIPPED
):
    """The losses between the candidates a and the targets v."""
    k = tl.arange(0, DEPTH)
    A += a[:, None].to(tl.int64) * D + k[None, :]
    V += v[None, :].to(tl.int64) * D + k[:, None]
    product = tl.zeros((a.shape[0], v.shape[0]), tl.float32)
    for first in range(0, D, DEPTH):
        product = tl.dot(tl.load(A + first), tl.load(V + first), product)
    product = product * tl.load(a_facts + 2 * a)[:, None] * tl.load(v_facts + 2 * v)[None, :]
    a_term, v_term = tl.load(a_facts + 2 * a + 1)[:, None], tl.load(v_facts + 2 * v + 1)[None, :]
    if PRODUCT:
        size = tl.abs(product) + a_term * v_term
        u = -size * size
    else:
        u = tl.maximum(a_term + v_term - 2.0 * product, 0.0)
    loss = _loss(u, rate, horizon, PROFILE)
    if CLIPPED:
        loss = tl.maximum(loss, tl.load(min_loss + v)[None, :])
    return loss


@triton.jit
def gains(
    A, a_facts, V, v_facts, min_loss, rate, horizon, threshold, weight, sums, largest, height,
    UNCOVERED: tl.constexpr, D: tl.constexpr, PROFILE: tl.constexpr, PRODUCT: tl.constexpr,
    CLIPPED: tl.constexpr, SPAN: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
):  # fmt: skip
    """sums[span, a] = Σ weight · max(0, threshold - loss); or -Σ weight · loss, with the largest loss."""
    a = tl.program_id(0) * HEIGHT + tl.arange(0, HEIGHT)
    total, most = tl.zeros((HEIGHT,), tl.float32), tl.zeros((HEIGHT,), tl.float32)
    for first in tl.range(0, SPAN, WIDTH, flatten=True):
        v = tl.program_id(1) * SPAN + first + tl.arange(0, WIDTH)
        loss = _tile(
            A,
            a_facts,
            V,
            v_facts,
            min_loss,
            a,
            v,
            rate,
            horizon,
            D,
            DEPTH,
            PROFILE,
            PRODUCT,
            CLIPPED,
        )
        if UNCOVERED:
            total -= tl.sum(loss * tl.load(weight + v)[None, :], 1)
            most = tl.maximum(most, tl.max(loss, 1))
        else:
            gain = tl.maximum(tl.load(threshold + v)[None, :] - loss, 0.0)
            total += tl.sum(gain * tl.load(weight + v)[None, :], 1)
    tl.store(sums + tl.program_id(1) * height + a, total)
    tl.store(largest + tl.program_id(1) * height + a, most)


@triton.jit
def live_bits(
    A, a_facts, V, v_facts, min_loss, rate, horizon, threshold, words, width,
    D: tl.constexpr, PROFILE: tl.constexpr, PRODUCT: tl.constexpr, CLIPPED: tl.constexpr,
    SPAN: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """Bit j of words[a, i] says whether the loss to target 32 i + j is under its threshold."""
    a, lane = tl.program_id(0) * HEIGHT + tl.arange(0, HEIGHT), tl.arange(0, WIDTH)
    for first in tl.range(0, SPAN, WIDTH, flatten=True):
        start = tl.program_id(1) * SPAN + first
        v = start + lane
        loss = _tile(
            A,
            a_facts,
            V,
            v_facts,
            min_loss,
            a,
            v,
            rate,
            horizon,
            D,
            DEPTH,
            PROFILE,
            PRODUCT,
            CLIPPED,
        )
        bits = tl.where(loss < tl.load(threshold + v)[None, :], (1 << (lane % 32))[None, :], 0)
        word = start // 32 + tl.arange(0, WIDTH // 32)
        tl.store(
            words + a[:, None].to(tl.int64) * width + word[None, :],
            tl.sum(tl.reshape(bits, (HEIGHT, WIDTH // 32, 32)), 2),
        )


@triton.jit
def matrix(
    A, a_facts, V, v_facts, min_loss, rate, horizon, out, width,
    D: tl.constexpr, PROFILE: tl.constexpr, PRODUCT: tl.constexpr, CLIPPED: tl.constexpr,
    SPAN: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """out[a, v] = the loss."""
    a = tl.program_id(0) * HEIGHT + tl.arange(0, HEIGHT)
    for first in range(0, SPAN, WIDTH):
        v = tl.program_id(1) * SPAN + first + tl.arange(0, WIDTH)
        loss = _tile(
            A,
            a_facts,
            V,
            v_facts,
            min_loss,
            a,
            v,
            rate,
            horizon,
            D,
            DEPTH,
            PROFILE,
            PRODUCT,
            CLIPPED,
        )
        tl.store(out + a[:, None].to(tl.int64) * width + v[None, :], loss)


@triton.jit
def pair_losses(
    A, a_scale, V, v_scale, candidates, targets, unit, rate, horizon, out, count,
    D: tl.constexpr, PROFILE: tl.constexpr, PRODUCT: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """The losses of listed pairs, from the original rows in float64. `unit` is a length, and a noise."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a, v = tl.load(candidates + i, i < count, 0), tl.load(targets + i, i < count, 0)
    a_factor, v_factor = tl.load(a_scale + a), tl.load(v_scale + v)
    sums, sizes = tl.zeros((BLOCK, 64), tl.float64), tl.zeros((BLOCK, 64), tl.float64)
    for first in range(0, D, 64):
        k = first + tl.arange(0, 64)[None, :]
        x = tl.load(A + a[:, None] * D + k, k < D, 0.0).to(tl.float64) * a_factor[:, None]
        y = tl.load(V + v[:, None] * D + k, k < D, 0.0).to(tl.float64) * v_factor[:, None]
        if PRODUCT:
            sums, sizes = sums + x * y, sizes + tl.abs(x * y)
        else:
            sums += (x - y) * (x - y)
    square = tl.load(unit) * tl.load(unit)
    if PRODUCT:
        size = (tl.abs(tl.sum(sums, 1)) + tl.sum(sizes, 1) * (D * 2.3e-16)) / square
        u = -size * size - _TINY
    else:
        u = tl.where((a_factor == 0) | (v_factor == 0), 2.0, tl.sum(sums, 1))
        u = tl.maximum(u / square * (1 - 3e-7) - tl.load(unit + 1), 0.0)
    tl.store(out + i, _loss(u.to(tl.float32), rate, horizon, PROFILE), i < count)
