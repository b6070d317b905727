"""Tiles for matrix products: tuples of float64 vectors that stay in registers over a loop."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from fastml.runtime._vectors import (
    _INDEX,
    _WORD,
    REGISTER,
    Typed,
    _address,
    _multiply_add,
    _repeat,
    _VectorType,
)

_ONE_LANE = _VectorType(types.float64, 1)
_ONE_REGISTER = _VectorType(types.float64, REGISTER)

# A full tile has REGISTER lines of this many registers, which is three quarters of them all. With
# fewer, a CPU that multiplies twice as often as it loads would wait for the loads.
TILE_WIDTH = 3
TILE_TERMS = TILE_WIDTH * REGISTER


def _addresses(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: Any,
    place: Any,
    vector: _VectorType,
    count: int,
) -> list[Any]:
    """The addresses of `count` adjacent vectors. `place` is an array and a position in it."""
    signature = types.void(array_type, types.intp)
    array, first = place
    positions = [builder.add(first, first.type(at * vector.lanes)) for at in range(count)]
    return [_address(context, builder, signature, (array, at), vector) for at in positions]


@intrinsic(prefer_literal=True)
def blank_tile(_: object, height: types.Type, width: types.Type) -> Typed:
    """`height` lines of zeros, each `width` registers long.

    A line is a tuple of registers, since LLVM handles one long vector well only at a power of two.
    """
    tile = types.UniTuple(types.UniTuple(_ONE_REGISTER, width.literal_value), height.literal_value)
    return tile(height, width), lambda context, *_: context.get_value_type(tile)(None)


@intrinsic
def add_outer_product(
    _: object,
    tile: types.Type,
    downs: types.Type,
    top: types.Type,
    acrosses: types.Type,
    left: types.Type,
) -> Typed:
    """The tile, whose cell (i, j) has gained `downs[top + i] * acrosses[left + j]`."""
    height = len(tile)
    width = len(tile.dtype)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        down = _addresses(context, builder, downs, args[1:3], _ONE_LANE, height)
        across = _addresses(context, builder, acrosses, args[3:5], _ONE_REGISTER, width)
        registers = [builder.load(address, align=1) for address in across]
        lines = []
        for address, line in zip(down, cgutils.unpack_tuple(builder, args[0])):
            factor = builder.extract_element(builder.load(address, align=1), _INDEX(0))
            factors = _repeat(builder, factor, REGISTER)
            sums = [
                _multiply_add(builder, factors, terms, old)
                for terms, old in zip(registers, cgutils.unpack_tuple(builder, line))
            ]
            lines.append(context.make_tuple(builder, tile.dtype, sums))
        return context.make_tuple(builder, tile, lines)

    return tile(tile, downs, types.intp, acrosses, types.intp), generate


@intrinsic
def add_tile(
    _: object, array: types.Type, position: types.Type, stride: types.Type, tile: types.Type
) -> Typed:
    """Add a tile's lines to `array`, the first at `position` and the others `stride` apart."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        for at, line in enumerate(cgutils.unpack_tuple(builder, args[3])):
            place = args[0], builder.add(args[1], builder.mul(args[2], args[2].type(at)))
            addresses = _addresses(context, builder, array, place, _ONE_REGISTER, len(tile.dtype))
            for address, sums in zip(addresses, cgutils.unpack_tuple(builder, line)):
                builder.store(builder.fadd(sums, builder.load(address, align=1)), address, align=1)

    return types.void(array, types.intp, types.intp, tile), generate


@intrinsic
def rows_of_columns(_: object, addresses: types.Type, column: types.Type, row: types.Type) -> Typed:
    """A square tile of rows, from the float64 columns that start at `addresses[column:]`."""
    tile = types.UniTuple(_ONE_REGISTER, REGISTER)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        starts = builder.gep(
            context.make_array(addresses)(context, builder, args[0]).data, args[1:2]
        )
        pointer = context.get_value_type(_ONE_REGISTER).as_pointer()
        offset = builder.mul(args[2], _WORD(8))
        lines = []
        for at in range(REGISTER):
            address = builder.add(builder.load(builder.gep(starts, [_WORD(at)])), offset)
            lines.append(builder.load(builder.inttoptr(address, pointer), align=1))
        orders = [ir.VectorType(_INDEX, REGISTER)([*range(at, 2 * REGISTER, 2)]) for at in (0, 1)]
        for _ in range(REGISTER.bit_length() - 1):  # Parting even lanes from odd ones transposes.
            pairs = list(zip(lines[::2], lines[1::2]))
            lines = [builder.shuffle_vector(*both, order) for order in orders for both in pairs]
        return context.make_tuple(builder, tile, lines)

    return tile(addresses, types.intp, types.intp), generate
