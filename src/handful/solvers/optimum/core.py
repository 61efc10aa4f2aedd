"""Some candidates' near pairs, listed both by candidate and by target."""

from typing import NamedTuple

import numpy as np

from handful.constraints.quotas import Quotas
from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import kernel

# Read as a little-endian float64, a pair sorts by its loss, and NumPy sorts floats quickest.
PAIR = np.dtype([("other", "<i4"), ("loss", "<f4")])


class Core(NamedTuple):
    """Candidates are numbered by their place in the core, and losses are in units near 1."""

    candidate_start: Array
    by_candidate: Array
    target_start: Array
    by_target: Array  # each target's pairs, least loss first
    weight: Array
    beyond: Array  # the loss that a target is taken to have if no candidate in its list is picked
    quotas: Quotas

    @property
    def candidates(self) -> int:
        """How many there are."""
        return len(self.candidate_start) - 1


@kernel
def _turn(start: Array, pairs: Array, place: Array, turned: Array) -> None:
    for candidate in range(len(start) - 1):
        for i in range(start[candidate], start[candidate + 1]):
            target = pairs[i]["other"]
            turned[place[target]]["other"] = candidate
            turned[place[target]]["loss"] = pairs[i]["loss"]
            place[target] += 1


def list_by_target(start: Array, pairs: Array, targets: int) -> tuple[Array, Array]:
    """The starts and pairs of the lists by target, from those by candidate."""
    target_start = np.append(0, np.cumsum(np.bincount(pairs["other"], minlength=targets)))
    turned = np.empty(len(pairs), PAIR)
    _turn(start, pairs, target_start.copy(), turned)
    keys, ends = turned.view("<f8"), target_start.tolist()
    for target in range(targets):
        keys[ends[target] : ends[target + 1]].sort()
    return target_start, turned
