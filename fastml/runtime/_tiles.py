"""Tiles for matrix products: tuples of float64 vectors that stay in registers over a loop."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastml.runtime._vectors import _INDEX, _WORD, REGISTER, _address, _repeat, _VectorType


@intrinsic
def add_outer_product(_: Any, tile: Any, array: Any, position: Any, across: Any) -> Any:
    """The tile, whose line i has gained `array[position + i] * across`."""
    one_lane = _VectorType(array.dtype, 1)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lines = []
        for at, line in enumerate(cgutils.unpack_tuple(builder, args[0])):
            place = args[1], builder.add(args[2], args[2].type(at))
            address = _address(context, builder, tile(array, types.intp), place, one_lane)
            factor = builder.extract_element(builder.load(address, align=1), _INDEX(0))
            factors = _repeat(builder, factor, across.lanes)
            product = builder.fmul(factors, args[3], flags=["contract"])
            lines.append(builder.fadd(product, line, flags=["contract"]))
        return context.make_tuple(builder, tile, lines)

    return tile(tile, array, types.intp, across), generate


@intrinsic(prefer_literal=True)
def blank_tile(_: Any, height: Any, lanes: Any) -> Any:
    """`height` vectors of float64 zeros."""
    tile = types.UniTuple(_VectorType(types.float64, lanes.literal_value), height.literal_value)
    return tile(height, lanes), lambda context, *_: context.get_value_type(tile)(None)


@intrinsic
def add_tile(_: Any, array: Any, position: Any, stride: Any, tile: Any) -> Any:
    """Add a tile's lines to `array`, the first at `position` and the others `stride` apart."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for at, line in enumerate(cgutils.unpack_tuple(builder, args[3])):
            place = args[0], builder.add(args[1], builder.mul(args[2], args[2].type(at)))
            address = _address(context, builder, signature, place, tile.dtype)
            builder.store(builder.fadd(line, builder.load(address, align=1)), address, align=1)

    return types.void(array, types.intp, types.intp, tile), generate


@intrinsic
def rows_of_columns(_: Any, addresses: Any, column: Any, row: Any) -> Any:
    """A square tile of rows, from the float64 columns that start at `addresses[column:]`."""
    vector = _VectorType(types.float64, REGISTER)
    tile = types.UniTuple(vector, REGISTER)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = builder.gep(
            context.make_array(addresses)(context, builder, args[0]).data, args[1:2]
        )
        pointer, offset = (
            context.get_value_type(vector).as_pointer(),
            builder.mul(args[2], _WORD(8)),
        )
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
