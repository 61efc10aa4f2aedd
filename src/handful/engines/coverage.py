"""How well each target is covered, and the gain that decides between candidates."""

import math
from typing import NamedTuple

import numpy as np

from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import inline, int64, kernel
from handful.runtime.compiled.lanes import aligned, padded
from handful.similarities.space import Space

PROFILE_ULPS = 4  # no profile, on lanes, is off by more than this many machine epsilons


class Coverage(NamedTuple):
    """One entry for each target."""

    loss: Array  # to its best pick so far; inf for every target before the first pick, or for none
    weight: Array
    least: Array  # no loss counts as lower than this: a ceiling on the similarity
    owner: Array  # the position among the picks of its best one, or -1
    bar: Array  # in the engine's precision: a bound on a loss must be under this to matter
    slack: float  # how far the bar stands above the loss, relative to it
    tiny: float  # the least normal number in the bar's precision
    relative_noise: float
    angle_noise: float

    @property
    def empty(self) -> bool:
        """Whether nothing is covered, so that gains lack their constant."""
        return bool(self.loss[0] == math.inf)

    def copy(self) -> "Coverage":
        """Coverage that can move on without this one."""
        return self._replace(loss=self.loss.copy(), owner=self.owner.copy(), bar=self.bar.copy())

    def rounded(self) -> tuple[Array, Array]:
        """The weights and least losses for bounds: in the bar's precision, and in whole lanes."""
        weight, least = both = aligned((2, padded(len(self.loss))), self.bar.dtype)
        both[:] = 0
        weight[: len(self.loss)] = self.weight
        least[: len(self.loss)] = self.least * np.where(
            self.least > 0, 1 - self.slack, 1 + self.slack
        )
        return weight, least


def start_coverage(space: Space, loss: Array, weight: Array, least: Array) -> Coverage:
    """Coverage with these losses, which no pick owns."""
    precision = np.finfo(space.dtype)
    rounded = not space.exact
    slack = PROFILE_ULPS * float(precision.eps) if rounded else 0.0
    bar = aligned(padded(len(loss)), space.dtype)
    bar[:] = -np.inf
    coverage = Coverage(
        loss.copy(),
        weight,
        least,
        np.full(len(loss), -1),
        bar,
        slack,
        float(precision.tiny) if rounded else 0.0,
        space.scale.relative_noise,
        space.scale.angle_noise,
    )
    _set_bars(coverage)
    return coverage


@inline
def _set_bar(coverage: Coverage, target: int) -> None:
    now = coverage.loss[target]
    if now <= coverage.least[target]:
        coverage.bar[target] = -math.inf
    elif now == 0 or now == math.inf:
        coverage.bar[target] = now
    else:
        coverage.bar[target] = now + abs(now) * coverage.slack + coverage.tiny


@kernel
def _set_bars(coverage: Coverage) -> None:
    for target in range(len(coverage.loss)):
        _set_bar(coverage, target)


@kernel
def deciding_gain(coverage: Coverage, targets: Array, losses: Array, pick: int) -> float:
    """Σ weight · (loss now - new loss) over the targets that the new losses improve.

    While nothing is covered, that is the gain less a constant: -Σ weight · new loss. Each
    addition's rounding error is kept (Knuth's two-sum), so the order of the targets does not show,
    and nor do extra targets that are not improved. If `pick` is not negative, the losses become
    that pick's.
    """
    gain = error = 0.0
    for i in range(len(targets)):
        target = int64(targets[i])
        now, new = coverage.loss[target], max(losses[i], coverage.least[target])
        if now == math.inf:
            now = 0.0
        elif now <= new or now - new <= (
            coverage.relative_noise * abs(now) + coverage.angle_noise * math.sqrt(abs(now))
        ):
            continue
        term = coverage.weight[target] * (now - new)
        after = gain + term
        added = after - gain
        error += (gain - (after - added)) + (term - added)
        gain = after
        if pick >= 0:
            coverage.loss[target], coverage.owner[target] = new, pick
            _set_bar(coverage, target)
    return gain + error
