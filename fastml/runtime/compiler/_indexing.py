"""Index an array in C order with few LLVM instructions.

Numba copies an array's whole description to the stack, and then works as if any step and any
strides were possible. Here a cell's address, a row or a slice comes straight from the description.
"""

from functools import reduce
from typing import Any

from numba import types
from numba.core import cgutils
from numba.np.arrayobj import fix_integer_index

from fastml.runtime.compiler._values import require_fields, span, struct_of

require_fields(
    types.float64[::1], "meminfo", "parent", "nitems", "itemsize", "data", "shape", "strides"
)


def is_in_c_order(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.layout == "C" and kind.ndim > 0


def is_one_cell(array: Any, index: Any) -> bool:
    """Whether these types are an array in C order and an integer for each of its axes."""
    indices = index if isinstance(index, types.BaseTuple) else [index]
    return (
        is_in_c_order(array)
        and len(indices) == array.ndim
        and all(isinstance(each, types.Integer) for each in indices)
    )


def is_rows(array: Any, index: Any) -> bool:
    """Whether the index picks one row of an array in C order, or is a slice without a step."""
    if isinstance(index, types.SliceType):
        return is_in_c_order(array) and not index.has_step
    return is_in_c_order(array) and isinstance(index, types.Integer) and array.ndim > 1


class Indexer:
    """Writes the code that indexes one array, which is of the type `kind`."""

    def __init__(self, context: Any, builder: Any, kind: Any, description: Any) -> None:
        self._context, self._builder = context, builder
        self._kind, self._description = kind, description
        self._model = context.data_model_manager[kind]

    def _field(self, name: str, *axis: int) -> Any:
        path = [self._model.get_field_position(name), *axis]
        return self._builder.extract_value(self._description, path)

    def length(self, axis: int = 0) -> Any:
        return self._field("shape", axis)

    def _place(self, kind: Any, index: Any, axis: int) -> Any:
        """A negative index counts from the end."""
        context, builder, length = self._context, self._builder, self.length(axis)
        place = fix_integer_index(context, builder, kind, index, length)
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, place, length, axis)
        return place

    def _bound(self, bound: Any) -> Any:
        """A slice's bound counts from the end if it is negative, and stops at either end."""
        builder, length, zero = self._builder, self.length(), bound.type(0)
        from_end = span(builder, builder.neg(bound), length)
        bound = builder.select(builder.icmp_signed("<", bound, zero), from_end, bound)
        return builder.select(builder.icmp_signed("<", bound, length), bound, length)

    def address(self, index_kind: Any, index: Any) -> Any:
        builder, indices = self._builder, [(index_kind, index)]
        if isinstance(index_kind, types.BaseTuple):
            indices = list(zip(index_kind, cgutils.unpack_tuple(builder, index)))
        offset = self._place(*indices[0], 0)
        for axis, (kind, value) in enumerate(indices[1:], 1):
            offset = builder.add(
                builder.mul(offset, self.length(axis)), self._place(kind, value, axis)
            )
        return builder.gep(self._field("data"), [offset])

    def view(self, index_kind: Any, index: Any, result_kind: Any) -> Any:
        """The description of one row, or of a slice of rows."""
        builder, axes = self._builder, range(self._kind.ndim)
        shape = [self.length(axis) for axis in axes]
        strides = [self._field("strides", axis) for axis in axes]
        row_size = reduce(builder.mul, shape[1:], shape[0].type(1))
        if isinstance(index_kind, types.Integer):
            first, size = self._place(index_kind, index, 0), row_size
            del shape[0], strides[0]
        else:
            first, stop = (self._bound(builder.extract_value(index, end)) for end in (0, 1))
            shape[0] = span(builder, first, stop)
            size = builder.mul(shape[0], row_size)
        return struct_of(
            self._context,
            builder,
            result_kind,
            **{name: self._field(name) for name in ("meminfo", "parent", "itemsize")},
            nitems=size,
            data=builder.gep(self._field("data"), [builder.mul(first, row_size)]),
            shape=cgutils.pack_array(builder, shape),
            strides=cgutils.pack_array(builder, strides),
        )
