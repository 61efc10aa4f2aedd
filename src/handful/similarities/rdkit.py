"""RDKit's bit vectors, read without importing RDKit.

`ToBinary` is three times as quick as RDKit's other ways to get the bits out. It gives what RDKit
pickles: three little-endian 32-bit numbers (the version, the length, and how many bits are set), and
then the run of zeros before each set bit, in one to four bytes. RDKit's `StreamOps.h` defines those.
"""

import sys
from typing import Any

import numpy as np

from handful.inputs.arrays import Array, runs
from handful.runtime.compiled.jit import kernel

_VERSION = (-32).to_bytes(4, "little", signed=True)
_HEADER, _ROWS_AT_ONCE = 12, 4096


def from_rdkit(rows: list[Any], length: int) -> Array | None:
    """The rows as `numpy.packbits` would give them, if they are all `ExplicitBitVect`s of that version."""
    kind = getattr(sys.modules.get("rdkit.DataStructs"), "ExplicitBitVect", None)
    if kind is None or set(map(type, rows)) != {kind} or rows[0].ToBinary()[:4] != _VERSION:
        return None
    packed = np.zeros((len(rows), -(-length // 8)), np.uint8)
    for run in runs(len(rows), _ROWS_AT_ONCE):
        pickles = list(map(kind.ToBinary, rows[run]))
        starts = np.cumsum([0, *map(len, pickles)])
        _set_bits(np.frombuffer(b"".join(pickles) + bytes(3), np.uint8), starts, packed[run])
    return packed


@kernel
def _set_bits(octets: Array, starts: Array, packed: Array) -> None:
    for row in range(len(packed)):
        at, bit = starts[row] + _HEADER, -1
        for _ in range(_word(octets, at - 4)):
            word = _word(octets, at)
            if word & 1 == 0:
                size, zeros = 1, (word & 0xFF) >> 1
            elif word & 2 == 0:
                size, zeros = 2, ((word & 0xFFFF) >> 2) + 2**7
            elif word & 4 == 0:
                size, zeros = 3, ((word & 0xFFFFFF) >> 3) + 2**7 + 2**14
            else:
                size, zeros = 4, (word >> 3) + 2**7 + 2**14 + 2**21
            at, bit = at + size, bit + zeros + 1
            packed[row, bit >> 3] |= 128 >> (bit & 7)


@kernel
def _word(octets: Array, at: int) -> int:
    low = np.int64(octets[at]) | np.int64(octets[at + 1]) << 8
    return low | np.int64(octets[at + 2]) << 16 | np.int64(octets[at + 3]) << 24  # type: ignore[return-value]
