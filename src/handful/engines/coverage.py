"""How well each target is covered, and the gain that decides between candidates."""

import math
from typing import NamedTuple

import numpy as np

from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import inline, int64, kernel
from handful.runtime.compiled.lanes import aligned, padded
from handful.similarities.space import Scale

PROFILE_ULPS = 4  # no profile, on lanes, is off by more than this many machine epsilons


class Coverage(NamedTuple):
    """One entry for each target."""

    loss: Array  # to its best pick so far; inf for every target before the first pick, or for none
    weight: Array
    min_loss: Array  # no loss counts as lower than this: a ceiling on the similarity
    owner: Array  # the position among the picks of its best one, or -1
    threshold: Array  # in the engine's precision: a bound on a loss must be under this to matter
    slack: float  # how far the threshold stands above the loss, relative to it
    tiny: float  # the least normal number in the threshold's precision
    relative_noise: float
    angle_noise: float

    @property
    def uncovered(self) -> bool:
        """Whether nothing is covered, so that gains lack their constant."""
        return bool(self.loss[0] == math.inf)

    def copy(self) -> "Coverage":
        """Coverage that can move on without this one."""
        return self._replace(
            loss=self.loss.copy(), owner=self.owner.copy(), threshold=self.threshold.copy()
        )

    def rounded(self) -> tuple[Array, Array]:
        """The weights, and the minimum losses rounded down, in the thresholds' precision and lanes."""
        weight, min_loss = both = aligned((2, padded(len(self.loss))), self.threshold.dtype)
        both[:] = 0
        slack = PROFILE_ULPS * float(np.finfo(self.threshold.dtype).eps)
        weight[: len(self.loss)] = self.weight
        min_loss[: len(self.loss)] = self.min_loss * np.where(
            self.min_loss > 0, 1 - slack, 1 + slack
        )
        return weight, min_loss


def start_coverage(
    loss: Array, weight: Array, min_loss: Array, scale: Scale, dtype: np.dtype, exact: bool
) -> Coverage:
    """Coverage with these losses, which no pick owns. `exact`: the engine's bounds are true losses."""
    precision, exact = np.finfo(dtype), exact or scale.is_binary
    threshold = aligned(padded(len(loss)), dtype)
    threshold[:] = -np.inf
    coverage = Coverage(
        loss.copy(),
        weight,
        min_loss,
        np.full(len(loss), -1),
        threshold,
        0.0 if exact else PROFILE_ULPS * float(precision.eps),
        0.0 if exact else float(precision.tiny),
        scale.relative_noise,
        scale.angle_noise,
    )
    _set_thresholds(coverage)
    return coverage


@inline
def _set_threshold(coverage: Coverage, target: int) -> None:
    now = coverage.loss[target]
    if now <= coverage.min_loss[target]:
        coverage.threshold[target] = -math.inf
    elif now == 0 or now == math.inf:
        coverage.threshold[target] = now
    else:
        coverage.threshold[target] = now + abs(now) * coverage.slack + coverage.tiny
        if coverage.threshold[target] < now:  # with no slack, float32 may have rounded it down
            coverage.threshold[target] = now + abs(now) * 2.0**-23 + 2.0**-149


@kernel
def _set_thresholds(coverage: Coverage) -> None:
    for target in range(len(coverage.loss)):
        _set_threshold(coverage, target)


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
        now, new = coverage.loss[target], max(losses[i], coverage.min_loss[target])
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
            _set_threshold(coverage, target)
    return gain + error
