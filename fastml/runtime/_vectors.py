"""Vector instructions for kernels.

A vector is a value of a power of two of lanes; LLVM takes other sizes apart into scalars. It is
mapped onto the registers that the CPU has, so the same kernel runs on AVX-512, AVX2 and NEON. In a
64-lane vector, lane i corresponds to bit i of a word. Positions are flat indices into C-contiguous
arrays.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.codegen import get_host_cpu_features
from numba.core.typing import Signature
from numba.extending import intrinsic, models, register_model

# What an intrinsic makes of its arguments' types: a signature, and the writer of its LLVM code.
Typed = tuple[Signature, Callable[..., ir.Value]]

_WORD = ir.IntType(64)
_INDEX = ir.IntType(32)
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER = 8 if "+avx512f" in _FEATURES else 4  # Lanes of float64.


def aligned_zeros(*shape: int) -> Any:
    """Float64 zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    memory = np.zeros(size + 7)
    start = -memory.__array_interface__["data"][0] % 64 // 8
    return memory[start : start + size].reshape(shape)


class _VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = types.unliteral(dtype)
        self.lanes = lanes
        super().__init__(f"Vector({self.dtype}, {lanes})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _address(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    args: Sequence[ir.Value],
    vector: _VectorType,
) -> ir.Value:
    array_type, position_type = signature.args[:2]
    if array_type.layout != "C":
        raise TypeError(f"vectors need a C-contiguous array, not {array_type}")
    array = context.make_array(array_type)(context, builder, args[0])
    position = context.cast(builder, args[1], position_type, types.intp)
    if config.BOUNDSCHECK:
        for index in position, builder.add(position, position.type(vector.lanes - 1)):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    pointer = builder.gep(array.data, [position])
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


def _repeat(builder: ir.IRBuilder, value: ir.Value, lanes: int) -> ir.Value:
    blank = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(blank, value, _INDEX(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INDEX, lanes), None))


@intrinsic(prefer_literal=True)
def load(_: object, array: types.Type, position: types.Type, lanes: types.Type) -> Typed:
    """`lanes` elements of `array` from `position` on."""
    vector = _VectorType(array.dtype, lanes.literal_value)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.load(_address(context, builder, signature, args, vector), align=1)

    return vector(array, position, lanes), generate


@intrinsic
def store(_: object, array: types.Type, position: types.Type, vector: types.Type) -> Typed | None:
    """Write `vector` into `array` from `position` on."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=1)

    return (types.void(array, position, vector), generate) if array.dtype == vector.dtype else None


@intrinsic(prefer_literal=True)
def splat(_: object, value: types.Type, lanes: types.Type) -> Typed:
    """`value` in each of `lanes` lanes."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return _repeat(builder, args[0], lanes.literal_value)

    return _VectorType(value, lanes.literal_value)(value, lanes), generate


@intrinsic
def pair(_: object, first: types.Type, second: types.Type) -> Typed:
    """Two integers as two lanes of int64."""
    vector = _VectorType(types.int64, 2)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.insert_element(_repeat(builder, args[0], 2), args[1], _INDEX(1))

    return vector(types.int64, types.int64), generate


def _lanewise(for_integers: str, for_floats: str) -> Any:
    def operation(_: object, left: types.Type, right: types.Type) -> Typed:
        name = for_floats if isinstance(left.dtype, types.Float) else for_integers
        return left(left, left), lambda context, builder, _, args: getattr(builder, name)(*args)

    operation.__name__ = for_integers
    return intrinsic(operation)


add = _lanewise("add", "fadd")
subtract = _lanewise("sub", "fsub")
multiply = _lanewise("mul", "fmul")
divide = _lanewise("sdiv", "fdiv")
common_bits = _lanewise("and_", "and_")
differing_bits = _lanewise("xor", "xor")


def _is_less(
    builder: ir.IRBuilder, vector: _VectorType, left: ir.Value, right: ir.Value
) -> ir.Value:
    floats = isinstance(vector.dtype, types.Float)
    return (builder.fcmp_ordered if floats else builder.icmp_signed)("<", left, right)


@intrinsic
def where_less(
    _: object, left: types.Type, right: types.Type, chosen: types.Type, other: types.Type
) -> Typed:
    """The lanes of `chosen` where `left` is below `right`, with signs, and else `other`'s."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.select(_is_less(builder, left, *args[:2]), *args[2:])

    return chosen(left, left, chosen, chosen), generate


@intrinsic
def to_floats(_: object, vector: types.Type) -> Typed:
    """Lanes of int64 as the nearest float64."""
    floats = _VectorType(types.float64, vector.lanes)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        kind = context.get_value_type(floats)
        if "+avx2" not in _FEATURES or "+avx512dq" in _FEATURES:
            return builder.sitofp(args[0], kind)
        # AVX2 converts one at a time. So each half is planted in the mantissa of a power of two.
        low, high, half, lower_half = (
            args[0].type([value] * vector.lanes)
            for value in (0x433 << 52, 0x453 << 52 | 1 << 31, 32, 2**32 - 1)
        )
        low = builder.bitcast(builder.or_(builder.and_(args[0], lower_half), low), kind)
        high = builder.bitcast(builder.xor(builder.lshr(args[0], half), high), kind)
        return builder.fadd(builder.fsub(high, kind([2.0**84 + 2**63 + 2**52] * vector.lanes)), low)

    return floats(vector), generate


@intrinsic
def narrow(_: object, vector: types.Type, shift: types.Type) -> Typed:
    """Lanes of int64, shifted right, as int32."""
    short = _VectorType(types.int32, vector.lanes)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        shifted = builder.lshr(args[0], _repeat(builder, args[1], vector.lanes))
        return builder.trunc(shifted, context.get_value_type(short))

    return short(vector, types.int64), generate


@intrinsic
def exponents_and_mantissas(_: object, vector: types.Type) -> Typed:
    """For lanes of float32 that are not negative, the floats e and m of m·2ᵉ, with 1 ≤ m < 2.

    A lane of 0 counts as 2⁻¹²⁷.
    """

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        floats = args[0].type
        integers = ir.VectorType(_INDEX, vector.lanes)
        width, bias, fraction, one = (
            integers([value] * vector.lanes) for value in (23, 127, 2**23 - 1, 127 << 23)
        )
        bits = builder.bitcast(args[0], integers)
        exponents = builder.sitofp(builder.sub(builder.lshr(bits, width), bias), floats)
        mantissas = builder.bitcast(builder.or_(builder.and_(bits, fraction), one), floats)
        return context.make_tuple(builder, signature.return_type, [exponents, mantissas])

    return types.UniTuple(vector, 2)(vector), generate


@intrinsic
def to_singles(_: object, vector: types.Type) -> Typed:
    """Lanes of int32 as the nearest float32."""
    singles = _VectorType(types.float32, vector.lanes)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.sitofp(args[0], context.get_value_type(singles))

    return singles(vector), generate


@intrinsic
def sums_before(_: object, vector: types.Type) -> Typed:
    """In each integer lane, the sum of the lanes before it."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        total = args[0]
        lanes = vector.lanes
        for distance in (2**power for power in range(lanes.bit_length() - 1)):
            order = ir.VectorType(_INDEX, lanes)([*range(lanes - distance, 2 * lanes - distance)])
            total = builder.add(total, builder.shuffle_vector(total.type(None), total, order))
        return builder.sub(total, args[0])

    return vector(vector), generate


@intrinsic(prefer_literal=True)
def lane_numbers(_: object, lanes: types.Type) -> Typed:
    """0, 1, 2, … as int64."""
    vector = _VectorType(types.int64, lanes.literal_value)
    return vector(lanes), lambda context, *_: context.get_value_type(vector)([*range(vector.lanes)])


def _multiply_add(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, total: Any) -> ir.Value:
    fusable = ["contract"]  # Lets the product and the sum become one instruction.
    return builder.fadd(builder.fmul(left, right, flags=fusable), total, flags=fusable)


@intrinsic
def multiply_add(_: object, left: types.Type, right: types.Type, total: types.Type) -> Typed:
    """`left * right + total` on floats, fused where the CPU can."""
    return total(total, total, total), lambda _, builder, __, args: _multiply_add(builder, *args)


def _by_halves(builder: ir.IRBuilder, combine: Any, total: Any) -> ir.Value:
    lanes = total.type.count
    while lanes := lanes // 2:
        halves = (ir.VectorType(_INDEX, lanes)([*range(at, at + lanes)]) for at in (0, lanes))
        total = combine(*(builder.shuffle_vector(total, total, half) for half in halves))
    return builder.extract_element(total, _INDEX(0))


@intrinsic
def sum_lanes(_: object, vector: types.Type) -> Typed:
    """The sum of a power of two of lanes, by halves."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        plus = builder.fadd if isinstance(vector.dtype, types.Float) else builder.add
        return _by_halves(builder, plus, args[0])

    return vector.dtype(vector), generate


@intrinsic
def highest_lane(_: object, vector: types.Type) -> Typed:
    """The largest value of a power of two of lanes."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        def higher(left: Any, right: Any) -> Any:
            return builder.select(_is_less(builder, vector, left, right), right, left)

        return _by_halves(builder, higher, args[0])

    return vector.dtype(vector), generate


@intrinsic
def widen(_: object, vector: types.Type, like: types.Type) -> Typed:
    """Unsigned integer lanes in the type of an array."""
    wide = _VectorType(like.dtype, vector.lanes)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.zext(args[0], context.get_value_type(wide))

    return wide(vector, like), generate


@intrinsic
def spread(_: object, word: types.Type, value: types.Type) -> Typed:
    """64 lanes that hold `value` where `word` has a one, and zero elsewhere."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        values = _repeat(builder, args[1], 64)
        mask = builder.bitcast(args[0], ir.VectorType(ir.IntType(1), 64))
        if REGISTER < 8 and args[1].type == _WORD:  # Without mask registers, that widens slowly.
            bits = values.type([1 << lane for lane in range(64)])
            held = builder.and_(_repeat(builder, args[0], 64), bits)
            mask = builder.icmp_unsigned("==", held, bits)
        return builder.select(mask, values, ir.Constant(values.type, None))

    return _VectorType(value, 64)(types.uint64, value), generate


@intrinsic
def interleave(_: object, even: types.Type, odd: types.Type) -> Typed:
    """The lanes of two vectors by turns."""
    order = [lane + side for lane in range(even.lanes) for side in (0, even.lanes)]

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.shuffle_vector(*args, ir.VectorType(_INDEX, len(order))(order))

    return _VectorType(even.dtype, len(order))(even, even), generate


@intrinsic
def unzip(_: object, vector: types.Type) -> Typed:
    """The even lanes, and the odd ones."""
    half = _VectorType(vector.dtype, vector.lanes // 2)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        orders = (ir.VectorType(_INDEX, half.lanes)([*range(at, vector.lanes, 2)]) for at in (0, 1))
        both = [builder.shuffle_vector(args[0], args[0], order) for order in orders]
        return context.make_tuple(builder, signature.return_type, both)

    return types.UniTuple(half, 2)(vector), generate


def _call_avx512(builder: ir.IRBuilder, name: str, *args: ir.Value) -> ir.Value:
    prototype = ir.FunctionType(args[0].type, [each.type for each in args])
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.x86.avx512.{name}")
    return builder.call(function, args)


@intrinsic
def permute(_: object, vector: types.Type, order: types.Type) -> Typed | None:
    """The lanes of `vector` whose numbers are in the lanes of `order`.

    On AVX-512, 8 of 8 words or 16 of 32 float32 take one instruction. Others go lane by lane.
    """
    chosen = _VectorType(vector.dtype, order.lanes)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        shape = (vector.dtype, vector.lanes, order.lanes) if REGISTER == 8 else None
        if shape == (types.uint64, 8, 8):
            numbers = builder.zext(args[1], args[0].type)
            return _call_avx512(builder, "permvar.di.512", args[0], numbers)
        numbers = builder.zext(args[1], ir.VectorType(_INDEX, order.lanes))
        if shape == (types.float32, 32, 16):
            halves = (numbers.type([*range(at, at + 16)]) for at in (0, 16))
            low, high = (builder.shuffle_vector(args[0], args[0], half) for half in halves)
            return _call_avx512(builder, "vpermi2var.ps.512", low, numbers, high)
        result = context.get_value_type(chosen)(None)
        for lane in map(_INDEX, range(order.lanes)):
            value = builder.extract_element(args[0], builder.extract_element(numbers, lane))
            result = builder.insert_element(result, value, lane)
        return result

    return chosen(vector, order), generate


@intrinsic
def unless_set(_: object, values: types.Type, words: types.Type, bit: types.Type) -> Typed:
    """The lanes of `values` whose lane of `words` lacks `bit`, and zero elsewhere."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        zero = ir.Constant(args[0].type, None)
        held = _repeat(builder, args[2], words.lanes)
        lacks = builder.icmp_unsigned("==", builder.and_(args[1], held), zero)
        return builder.select(lacks, args[0], zero)

    return values(values, words, words.dtype), generate


def _comparison(operator: str) -> Any:
    def compare(_: object, vector: types.Type, value: types.Type) -> Typed:
        """The word that has a one for each of up to 64 lanes that compares so with `value`."""

        def generate(
            context: BaseContext,
            builder: ir.IRBuilder,
            signature: Signature,
            args: Sequence[ir.Value],
        ) -> ir.Value:
            floats = isinstance(vector.dtype, types.Float)
            test = builder.fcmp_ordered if floats else builder.icmp_unsigned
            marks = test(operator, args[0], _repeat(builder, args[1], vector.lanes))
            return builder.zext(builder.bitcast(marks, ir.IntType(vector.lanes)), _WORD)

        return types.uint64(vector, vector.dtype), generate

    return intrinsic(compare)


lanes_equal, lanes_below, lanes_above = map(_comparison, ("==", "<", ">"))


@intrinsic
def lowest_bit(_: object, word: types.Type) -> Typed:
    """The position of the lowest one of a non-zero word."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.uint64), generate


@intrinsic
def flat(_: object, array: types.Type) -> Typed | None:
    """A C-contiguous array with one dimension. Unlike `ravel`, this cannot allocate."""
    line = array.copy(ndim=1)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        whole = context.make_array(array)(context, builder, args[0])
        view = context.make_array(line)(context, builder)
        layout = {"shape": [whole.nitems], "strides": [whole.itemsize], "itemsize": whole.itemsize}
        context.populate_array(view, data=whole.data, meminfo=None, **layout)
        return view._getvalue()

    return (line(array), generate) if array.layout == "C" else None


@intrinsic
def floats_at(_: object, address: types.Type, length: types.Type) -> Typed:
    """The floats at an address, whose owner the caller keeps alive.

    A list of arrays would allocate.
    """
    line = types.Array(types.float64, 1, "C", readonly=True)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        view = context.make_array(line)(context, builder)
        size = _WORD(8)
        data = builder.inttoptr(args[0], view.data.type)
        context.populate_array(
            view, data=data, shape=[args[1]], strides=[size], itemsize=size, meminfo=None
        )
        return view._getvalue()

    return line(types.int64, types.int64), generate


@intrinsic
def bits_of(_: object, value: types.Type) -> Typed:
    """A float as the word that holds it."""
    return types.uint64(types.float64), lambda _, builder, __, args: builder.bitcast(args[0], _WORD)


@intrinsic
def prefetch(_: object, array: types.Type, position: types.Type) -> Typed:
    """Start to bring an element into the cache. A position past the end is harmless."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[_INDEX] * 3])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for_reading = _INDEX(0)
        keep_close = _INDEX(3)
        is_data = _INDEX(1)
        builder.call(function, [address, for_reading, keep_close, is_data])

    return types.void(array, types.intp), generate
