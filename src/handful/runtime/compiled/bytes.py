"""Dot products of 8-bit rows, with the processor's own instruction for four bytes at a time.

A *panel* holds `PANEL` rows turned on their side, in 32-bit words. Its first line has what each sum
starts from, and line 1 + j has bytes 4 j to 4 j + 3 of each row.
"""

from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types

from handful.runtime.compiled.lanes import WIDTH, intrinsic, lanes_at
from handful.runtime.compiled.numba_internals import cgutils

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class Instruction(NamedTuple):
    """An instruction that adds four products of bytes to each 32-bit lane."""

    name: str
    lanes: int
    vectors: int  # across a panel: as many as leave registers for six rows of sums
    offset: int  # x86 wants one side unsigned, so that side's bytes have this added


INSTRUCTIONS = {
    "avx512vnni": Instruction("llvm.x86.avx512.vpdpbusd.512", 16, 4, 128),
    "avxvnni": Instruction("llvm.x86.avx512.vpdpbusd.256", 8, 2, 128),
    "dotprod": Instruction("llvm.aarch64.neon.sdot.v4i32.v16i8", 4, 4, 0),
}
_PLAIN = Instruction("", 16, 1, 0)  # ordinary arithmetic, which is right anywhere and quick nowhere


def _features() -> list[str]:
    """Of the processor that numba compiles for. One that is only named is taken to have none."""
    config = numba.config
    if config.CPU_FEATURES is not None or config.CPU_NAME is not None:
        return (config.CPU_FEATURES or "").split(",")
    try:
        features = llvm.get_host_cpu_features().flatten().split(",")
    except RuntimeError:  # LLVM cannot tell on every system
        return []
    return [name for name in features if config.ENABLE_AVX or "avx" not in name]


_FEATURES = _features()
INSTRUCTION = next((own for name, own in INSTRUCTIONS.items() if f"+{name}" in _FEATURES), _PLAIN)
IS_QUICK = INSTRUCTION is not _PLAIN
ROWS, PANEL = 6, INSTRUCTION.lanes * INSTRUCTION.vectors


def _add_products(builder: Any, sums: Any, row: Any, columns: Any) -> Any:
    words, octets = sums.type, ir.VectorType(_I8, 4 * INSTRUCTION.lanes)
    if not IS_QUICK:
        wide = ir.VectorType(_I32, octets.count)
        products = builder.mul(
            *(builder.sext(builder.bitcast(x, octets), wide) for x in (row, columns))
        )
        for first in range(4):
            every_fourth = words(list(range(first, octets.count, 4)))
            sums = builder.add(sums, builder.shuffle_vector(products, products, every_fourth))
        return sums
    # Before LLVM 22, the x86 intrinsics took their bytes as words.
    operand = words if "x86" in INSTRUCTION.name and llvm.llvm_version_info[0] < 22 else octets
    shape = ir.FunctionType(words, [words, operand, operand])
    function = cgutils.get_or_insert_function(builder.module, shape, INSTRUCTION.name)
    return builder.call(function, [sums, *(builder.bitcast(x, operand) for x in (row, columns))])


@intrinsic
def multiply_panel(typing: Any, rows: Any, first: Any, panels: Any, panel: Any, out: Any) -> Any:
    """out[i, j] = the dot product of rows[first + i], or of the last row, with row j of a panel."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        A, V, result = (
            context.make_array(signature.args[i])(context, builder, values[i]) for i in (0, 2, 4)
        )
        height, length = cgutils.unpack_tuple(builder, A.shape)
        words, across = ir.VectorType(_I32, INSTRUCTION.lanes), range(INSTRUCTION.vectors)
        lines = builder.mul(values[3], builder.add(length, _I64(1)))
        start = builder.gep(
            builder.bitcast(V.data, words.as_pointer()), [builder.mul(lines, _I64(len(across)))]
        )

        def line(number: Any) -> list[Any]:
            at = builder.mul(number, _I64(len(across)))
            return [
                builder.load(builder.gep(start, [builder.add(at, _I64(j))]), align=1)
                for j in across
            ]

        last, starts, sums, opening = builder.sub(height, _I64(1)), [], [], line(_I64(0))
        for i in range(ROWS):
            row = builder.add(values[1], _I64(i))
            row = builder.select(builder.icmp_signed("<", row, last), row, last)
            starts.append(builder.gep(A.data, [builder.mul(row, length)]))
            sums.append([cgutils.alloca_once_value(builder, own) for own in opening])
        with cgutils.for_range(builder, length) as loop:
            columns = line(builder.add(loop.index, _I64(1)))
            for own, row_start in zip(sums, starts, strict=True):
                word = builder.load(builder.gep(row_start, [loop.index]))
                row = builder.insert_element(words(None), word, _I32(0))
                row = builder.shuffle_vector(row, row, words(None))
                for total, column in zip(own, columns, strict=True):
                    builder.store(_add_products(builder, builder.load(total), row, column), total)
        floats = ir.VectorType(ir.FloatType(), INSTRUCTION.lanes)
        places = builder.bitcast(result.data, floats.as_pointer())
        for at, total in enumerate(total for own in sums for total in own):
            builder.store(
                builder.sitofp(builder.load(total), floats),
                builder.gep(places, [_I64(at)]),
                align=1,
            )

    return types.void(rows, types.intp, panels, types.intp, out), generate


@intrinsic
def store_bytes(typing: Any, array: Any, index: Any, x: Any) -> Any:
    """Write lanes of whole numbers from -128 to 127 as bytes, from array[index] on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = builder.fptosi(values[2], ir.VectorType(_I32, WIDTH))
        builder.store(
            builder.trunc(whole, ir.VectorType(_I8, WIDTH)),
            lanes_at(context, builder, signature, values),
            align=1,
        )

    return types.void(array, index, x), generate
