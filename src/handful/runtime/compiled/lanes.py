"""Sixteen floats as one value, for kernels that must be vectorised whatever their branches.

LLVM vectorises a plain loop only if it is long and has no branch in it. The loops here are short
and ask which similarity they serve. With `Lanes`, the arithmetic, `abs`, `min`, `max`,
`math.sqrt` and `<` that work on a float work on sixteen, so one formula serves both. A plain
number that meets lanes takes their precision. LLVM maps lanes to whatever registers the processor
has, and never reorders their arithmetic, so results do not depend on where a formula is inlined.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic as _intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

from handful.inputs.arrays import Array
from handful.runtime.compiled.numba_internals import cgutils

WIDTH = 16

Real: TypeAlias = Any
"""A float, or lanes of floats."""

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _intrinsic
_I32 = ir.IntType(32)


def padded(count: int) -> int:
    """The least whole number of lanes that holds `count` values, in values."""
    return -(-count // WIDTH) * WIDTH


def aligned(shape: int | tuple[int, ...], dtype: Any) -> Array:
    """A new array that starts on a cache line, so that no lanes in it straddle two."""
    size, width = math.prod(shape) if isinstance(shape, tuple) else shape, np.dtype(dtype).itemsize
    array = np.empty(size + 64, dtype)
    skip = -array.__array_interface__["data"][0] % 64 // width
    return array[skip : skip + size].reshape(shape)


class Lanes(types.Type):
    """The numba type of `WIDTH` floats, or of `WIDTH` truth values."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _common(*kinds: Any) -> Any:
    """The type in which an operation on these types is done."""
    return next((kind for kind in kinds if isinstance(kind, Lanes)), types.float64)


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if source == target:
        return value
    if not isinstance(target, Lanes):
        return context.cast(builder, value, source, target)
    vector = context.get_value_type(target)
    if isinstance(source, Lanes):
        resize = builder.fpext if target.dtype == types.float64 else builder.fptrunc
        return resize(value, vector)
    number = context.cast(builder, value, source, target.dtype)
    first = builder.insert_element(vector(ir.Undefined), number, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, WIDTH)(None))


def _elementwise(emit: Callable[..., Any], skip: int = 0) -> Callable[..., Any]:
    """Code that brings the arguments (after the first `skip`) to one type and calls `emit`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = _common(*signature.args[skip:])
        pairs = list(zip(values, signature.args, strict=True))[skip:]
        operands = [_convert(context, builder, value, kind, common) for value, kind in pairs]
        return emit(builder, *values[:skip], *operands)

    return generate


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        is_vector = isinstance(kind, ir.VectorType)
        suffix = f"v{WIDTH}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
        shape = ir.FunctionType(kind, [kind] * len(values))
        function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.{suffix}")
        return builder.call(function, values)

    return emit


def _extend(function: Any, arity: int, emit: Callable[..., Any], compares: bool = False) -> None:
    """Teach a Python operator or function to take lanes."""

    def result(*kinds: Any) -> Any:
        common = _common(*kinds)
        if not isinstance(common, Lanes):
            return None
        return Lanes(types.boolean) if compares else common

    typer = (lambda a: result(a)) if arity == 1 else (lambda a, b: result(a, b))
    type_callable(function)(lambda context: typer)
    mixes = (
        [(Lanes,)] if arity == 1 else [(Lanes,) * 2, (Lanes, types.Number), (types.Number, Lanes)]
    )
    for mix in mixes:
        lower_builtin(function, *mix)(_elementwise(emit))


def _less(builder: Any, a: Any, b: Any) -> Any:
    return builder.fcmp_ordered("<", a, b)


def _least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_less(builder, a, b), a, b)


def _most(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_less(builder, b, a), a, b)


for _function, _emit in [
    (operator.add, ir.IRBuilder.fadd),
    (operator.iadd, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
    (min, _least),
    (max, _most),
]:
    _extend(_function, 2, _emit)
_extend(operator.lt, 2, _less, compares=True)
_extend(operator.neg, 1, ir.IRBuilder.fneg)
_extend(abs, 1, _llvm("fabs"))
_extend(math.sqrt, 1, _llvm("sqrt"))


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the processor has it."""
    return _common(a, b, c)(a, b, c), _elementwise(_llvm("fmuladd"))


@intrinsic
def rint(typing: Any, x: Any) -> Any:
    """The nearest whole number."""
    return x(x), _elementwise(_llvm("rint"))


@intrinsic
def where(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """a where the condition holds, else b."""
    return _common(a, b)(condition, a, b), _elementwise(ir.IRBuilder.select, skip=1)


@intrinsic
def like(typing: Any, model: Any, x: Any) -> Any:
    """A number or lanes, as lanes with the precision of `model` (an array or lanes)."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _convert(context, builder, values[1], x, signature.return_type)

    return Lanes(model.dtype)(model, x), generate


@intrinsic
def widen(typing: Any, x: Any) -> Any:
    """A number or lanes, as float64 lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _convert(context, builder, values[0], x, signature.return_type)

    return Lanes(types.float64)(x), generate


@intrinsic
def one_for_each(typing: Any, items: Any, x: Any) -> Any:
    """A tuple of copies of x, as long as the tuple `items`. Unlike an array, it stays in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_tuple(builder, signature.return_type, [values[1]] * len(items))

    return types.UniTuple(x, len(items))(items, x), generate


def lanes_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """A pointer to the lanes that start at array[index]; the last axis must be contiguous."""
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    parts = [(values[1], index_kind)]
    if isinstance(index_kind, types.BaseTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True))
    index = [context.cast(builder, value, part, types.intp) for value, part in parts]
    pointer = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(pointer, context.get_value_type(Lanes(kind.dtype)).as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The `WIDTH` values from array[index] on. The caller pads the array to hold them."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(lanes_at(context, builder, signature, values), align=1)

    return Lanes(array.dtype)(array, index), generate


@intrinsic
def gather(typing: Any, array: Any, places: Any, at: Any) -> Any:
    """array[places[at : at + WIDTH]], for a contiguous array and unsigned places."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cells, indices = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip((array, places), values, strict=False)
        )
        first, lanes = (
            builder.gep(indices, [values[2]]),
            context.get_value_type(Lanes(array.dtype))(None),
        )
        for lane in map(_I32, range(WIDTH)):
            place = builder.load(builder.gep(first, [lane]))
            place = context.cast(builder, place, places.dtype, types.intp)
            lanes = builder.insert_element(lanes, builder.load(builder.gep(cells, [place])), lane)
        return lanes

    return Lanes(array.dtype)(array, places, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, x: Any) -> Any:
    """Write lanes from array[index] on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _convert(context, builder, values[2], x, Lanes(array.dtype))
        builder.store(lanes, lanes_at(context, builder, signature, values), align=1)

    return types.void(array, index, x), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start bringing array[index] into cache. An index past the end does no harm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        byte = ir.IntType(8).as_pointer()
        shape = ir.FunctionType(ir.VoidType(), [byte, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        place = builder.gep(
            context.make_array(array)(context, builder, values[0]).data, [values[1]]
        )
        builder.call(function, [builder.bitcast(place, byte), _I32(0), _I32(3), _I32(1)])

    return types.void(array, types.intp), generate


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, x: Any) -> Any:
        for half in (8, 4, 2, 1):
            swap = ir.VectorType(_I32, WIDTH)([lane ^ half for lane in range(WIDTH)])
            x = combine(builder, x, builder.shuffle_vector(x, x, swap))
        return builder.extract_element(x, _I32(0))

    return _elementwise(emit)


@intrinsic
def total(typing: Any, x: Any) -> Any:
    """The sum of the lanes."""
    return x.dtype(x), _fold(ir.IRBuilder.fadd)


@intrinsic
def largest(typing: Any, x: Any) -> Any:
    """The largest of the lanes."""
    return x.dtype(x), _fold(_most)


@intrinsic
def bits(typing: Any, condition: Any) -> Any:
    """An integer whose bit i says whether the condition holds in lane i."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(condition), generate


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit of a non-zero integer."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    """How many bits of an integer are set."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return word(word), generate


@intrinsic
def add_common_bits(typing: Any, counts: Any, words: Any, word: Any) -> Any:
    """counts + how many bits each of these words has in common with one word, on lanes of integers."""

    def emit(builder: Any, sums: Any, a: Any, b: Any) -> Any:
        return builder.add(sums, _llvm("ctpop")(builder, builder.and_(a, b)))

    return counts(counts, words, word), _elementwise(emit)


@intrinsic
def to_floats(typing: Any, counts: Any) -> Any:
    """Lanes of small whole numbers, as float64 lanes."""

    def emit(builder: Any, x: Any) -> Any:
        return builder.sitofp(x, ir.VectorType(ir.DoubleType(), WIDTH))

    return Lanes(types.float64)(counts), _elementwise(emit)


def _layout(kind: Lanes) -> tuple[Callable[[int], Any], int, int]:
    """IEEE 754: a maker of integer lanes as wide as these, the mantissa's bits, and the bias."""
    integers = ir.VectorType(ir.IntType(kind.dtype.bitwidth), WIDTH)
    mantissa, bias = (23, 127) if kind.dtype == types.float32 else (52, 1023)
    return (lambda number: integers([number] * WIDTH)), mantissa, bias


@intrinsic
def two_to(typing: Any, k: Any) -> Any:
    """2 ** k, for lanes of whole numbers that give normal floats."""
    fill, mantissa, bias = _layout(k)

    def emit(builder: Any, x: Any) -> Any:
        biased = builder.add(builder.fptosi(x, fill(0).type), fill(bias))
        return builder.bitcast(builder.shl(biased, fill(mantissa)), x.type)

    return k(k), _elementwise(emit)


@intrinsic
def exponent(typing: Any, positive: Any) -> Any:
    """floor(log2(x)), for lanes of positive normal floats."""
    fill, mantissa, bias = _layout(positive)

    def emit(builder: Any, x: Any) -> Any:
        biased = builder.lshr(builder.bitcast(x, fill(0).type), fill(mantissa))
        return builder.sitofp(builder.sub(biased, fill(bias)), x.type)

    return positive(positive), _elementwise(emit)


@intrinsic
def horner(typing: Any, x: Any, short: Any, long: Any) -> Any:
    """A polynomial in x, constant term first: the `short` one for float32, else the `long`."""
    chosen = 1 if x.dtype == types.float32 else 2

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms = cgutils.unpack_tuple(builder, values[chosen])
        *lower, result = (_convert(context, builder, term, types.float64, x) for term in terms)
        for term in reversed(lower):
            result = _llvm("fmuladd")(builder, result, values[0], term)
        return result

    return x(x, short, long), generate
