"""An upper bound on the gain of every candidate in a box.

A target's gain t(u) never rises with the separation u, so the box's nearest point bounds it. That
is loose by the size of the box. Where u = ‖a - v‖² and the profile is concave, t is convex and lies
under its chord over the box's range of u. The chords sum to a concave quadratic in the candidate's
position, whose maximum over the box is known, and is loose only by the square of the size.
"""

import math
from typing import NamedTuple

import numpy as np

from handful.engines.tree.layout import Index, list_roots
from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import inline
from handful.runtime.compiled.lanes import (
    Real,
    bits,
    fma,
    like,
    load,
    lowest_bit,
    one_for_each,
    store,
    total,
    where,
    widen,
)
from handful.runtime.compiled.numba_internals import tuple_setitem
from handful.similarities.formula import (
    ANGLE,
    ARC,
    SQUARES,
    STEP,
    Formula,
    accumulate,
    line_under,
    loss,
)


class Targets(NamedTuple):
    """The targets as bounds see them, in k-d order and in the engine's precision."""

    formula: Formula
    tree: Index
    weight: Array
    min_loss: Array
    shrink: float  # see `formula.shrinkage`
    slack: float  # see `Coverage`
    tiny: float


class Scratch(NamedTuple):
    """One thread's working arrays. The box at hand is centre ± half."""

    centre: Array
    half: Array
    low: Array
    high: Array
    groups: Array
    offsets: Array  # (axes, lanes): of a leaf's points from the centre, in the engine's precision
    gaps: Array  # the same for a group of targets
    gains: Array  # of a leaf's points


@inline
def nearest_losses(targets: Targets, scratch: Scratch, group: int) -> Real:
    """Lower bounds on the losses from the box to a group of targets or boxes."""
    index = targets.tree
    u = like(index.threshold, 0.0)
    for j in range(len(index.axes)):
        low = load(index.low, (j, group))
        high = load(index.high, (j, group - index.leaves)) if group >= index.leaves else low
        gap = like(u, max(low - scratch.centre[j], scratch.centre[j] - high))
        u = accumulate(targets.formula, u, max(gap - scratch.half[j], 0.0), j)
    return loss(targets.formula, u * targets.shrink)


@inline
def groups_in_reach(targets: Targets, scratch: Scratch) -> slice:
    """List the groups of targets that the box might improve, in order, in a part of `scratch.groups`."""
    index, groups = targets.tree, scratch.groups
    head, tail = 0, list_roots(index, groups)
    while head < tail and groups[head] >= index.leaves:
        group = groups[head]
        head += 1
        live = bits(nearest_losses(targets, scratch, group) < load(index.threshold, group))
        while live:
            groups[tail] = index.below[group - index.leaves + lowest_bit(live)]
            tail += 1
            live &= live - 1
    return slice(head, tail)


@inline
def list_live(targets: Targets, scratch: Scratch, groups: Array, out: Array) -> int:
    """Write out the targets in these groups that the box might improve, and count them."""
    count = 0
    for group in groups:
        live = bits(nearest_losses(targets, scratch, group) < load(targets.tree.threshold, group))
        while live:
            out[count] = group + lowest_bit(live)
            count += 1
            live &= live - 1
    return count


@inline
def gain_bound(
    targets: Targets, scratch: Scratch, groups: Array, uncovered: bool, is_point: bool
) -> float:
    """The bound for the box, given the groups in its reach. `uncovered`: nothing is covered yet."""
    formula, index, centre, half = targets.formula, targets.tree, scratch.centre, scratch.half
    chords = formula.geometry == SQUARES and formula.profile != STEP and not is_point
    zero = like(index.threshold, 0.0)
    lowest = like(zero, -math.inf) if uncovered else zero
    gain, curvature = widen(0.0), widen(0.0)
    pulls = one_for_each(index.axes, gain)
    for group in groups:
        near = middle = zero
        far = like(zero, targets.tiny)
        for j in range(len(index.axes)):
            size = abs(like(zero, load(index.low, (j, group)) - centre[j]))
            near = accumulate(formula, near, max(size - half[j], 0.0), j)
            middle = fma(size, size, middle)
            far = fma(size + half[j], size + half[j], far)
        near = near * targets.shrink
        now = zero if uncovered else load(index.threshold, group)
        weight, min_loss = load(targets.weight, group), load(targets.min_loss, group)
        if chords:
            far = far * (1 / targets.shrink)
            near_loss, far_loss = line_under(formula, near, middle, far)
        else:
            near_loss = far_loss = loss(formula, near)
        most = max(now - max(near_loss, min_loss), lowest)
        term = most * weight
        if chords:
            fall = most - max(now - far_loss, lowest)
            fall = where(near_loss < min_loss, 0.0, max(fall, 0.0))  # t is not convex at a ceiling
            slope = weight * fall / (far - near)
            term = fma(slope, fma(far, targets.slack, near - middle), term)
            wide_slope = widen(slope)
            curvature += wide_slope
            for j in range(len(index.axes)):
                offset = load(index.low, (j, group)) - centre[j]
                pulls = tuple_setitem(pulls, j, fma(wide_slope, offset, pulls[j]))
        gain += widen(term)

    bound = total(gain) + (_peak(targets, scratch, pulls, total(curvature)) if chords else 0.0)
    return bound + abs(bound) * targets.slack


@inline
def leaf_bounds(targets: Targets, scratch: Scratch, groups: Array, uncovered: bool) -> None:
    """Bound the gains of the sixteen points in `scratch.offsets` at once, into `scratch.gains`."""
    formula, index = targets.formula, targets.tree
    zero = like(index.threshold, 0.0)
    lowest, gains = like(zero, -math.inf) if uncovered else zero, widen(0.0)
    offsets = errors = one_for_each(index.axes, zero)
    for j in range(len(index.axes)):
        offsets = tuple_setitem(offsets, j, load(scratch.offsets, (j, 0)))
        errors = tuple_setitem(errors, j, abs(offsets[j]) * (targets.slack / 2))
    for group in groups:
        live, sums = (
            bits(nearest_losses(targets, scratch, group) < load(index.threshold, group)),
            zero,
        )
        for j in range(len(index.axes)):
            store(scratch.gaps, (j, 0), load(index.low, (j, group)) - scratch.centre[j])
        while live:
            lane, u = np.uint64(lowest_bit(live)), zero
            for j in range(len(index.axes)):
                size = abs(offsets[j] - scratch.gaps[j, lane]) - errors[j]
                u = accumulate(formula, u, max(size, 0.0), j)
            target = np.uint64(group) + lane
            now = zero if uncovered else like(zero, index.threshold[target])
            least = max(loss(formula, u * targets.shrink), targets.min_loss[target])
            sums = fma(max(now - least, lowest), targets.weight[target], sums)
            live &= live - 1
        gains += widen(sums)
    store(scratch.gains, 0, fma(abs(gains), 4 * targets.slack, gains))  # for sixteen roundings more


@inline
def _peak(targets: Targets, scratch: Scratch, pulls: tuple[Real, ...], bend: float) -> float:
    """The largest 2 ⟨x, pull⟩ - bend ‖x‖² over the candidates' offsets x from the box's centre.

    Most of a box lies off a sphere that the candidates lie on. There, adding any multiple of
    1 - ‖centre + x‖² changes no candidate's value, and one multiple cancels the pull off the
    sphere.
    """
    centre, peak, multiple = scratch.centre, 0.0, 0.0
    if targets.formula.profile == ARC or targets.formula.profile == ANGLE:
        outward = square = 0.0
        for j in range(len(pulls)):
            outward += total(pulls[j]) * centre[j]
            square += centre[j] * centre[j]
        multiple = outward / square if square > 0.5 else 0.0
        peak = multiple * (1 - square) + abs(multiple) * 2.0**-48
        bend += multiple
    for j in range(len(pulls)):
        pull = abs(total(pulls[j]) - multiple * centre[j])
        x = pull / bend if pull < bend * scratch.half[j] else scratch.half[j]
        peak += x * (2 * pull - bend * x)
    return peak
