"""Random numbers for kernels, from one word of state: Steele, Lea and Flood's SplitMix64 (2014)."""

import numpy as np

from handful.inputs.arrays import Array
from handful.runtime.compiled.jit import inline, int64


@inline
def uniform(state: Array) -> float:
    """A number in (0, 1]."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (int64(z >> np.uint64(11)) + 1) * 2.0**-53


@inline
def below(state: Array, count: int) -> int:
    """A whole number from 0 to count - 1."""
    return int64((1 - uniform(state)) * count)
