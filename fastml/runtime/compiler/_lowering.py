"""Shorter LLVM code for what kernels do most. It means the same as Numba's, and compiles sooner.

- To reach one cell, Numba copies the array's whole description to the stack. Here the cell's
  address comes straight from the description.
- Numba keeps arguments on the stack, and copies them out at each use. Here they stay values.
- Numba takes a named tuple apart into its scalars at every call, and builds it again in the callee.
  Here it is passed whole. Only this package's functions take named tuples, so both sides agree.
- Numba compiles `min`, `max` and `**` as functions of their own. Here the first two are a
  comparison in place, of exactly two numbers, and a square is a product.
"""

import contextlib
import operator
from collections import Counter
from typing import Any

from numba import types
from numba.core import cgutils, ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.datamodel import ArgPacker, models
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.extending import intrinsic
from numba.np.arrayobj import fix_integer_index, load_item, store_item

from fastml.runtime.compiler._unboxing import ShortUnboxing

# Raises if this Numba lacks one of them.
operator.attrgetter("init", "_cast_var", "loadvar", "lower_getitem", "lower_setitem")(Lower)


class _WholeTuples:
    """Numba's models of values, in which a named tuple is a single argument."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager

    def lookup(self, kind: Any) -> Any:
        model = self._manager[kind]
        if isinstance(kind, types.BaseNamedTuple):
            return models.PrimitiveModel(self._manager, kind, model.get_value_type())
        return model


def _is_one_cell(array: Any, index: Any) -> bool:
    """Whether these types are an array in C order and an integer for each of its axes."""
    indices = index if isinstance(index, types.BaseTuple) else [index]
    return (
        isinstance(array, types.Array)
        and array.layout == "C"
        and len(indices) == array.ndim
        and all(isinstance(each, types.Integer) for each in indices)
    )


class _ShortLower(Lower):
    def init(self) -> None:
        super().init()
        whole_tuples = _WholeTuples(self.context.data_model_manager)
        # The context is this function's own copy.
        self.context.get_arg_packer = lambda kinds: ArgPacker(whole_tuples, kinds)
        self.context.get_python_api = lambda builder: ShortUnboxing(self.context, builder)

    def _find_singly_assigned_variable(self) -> None:
        """Those that need no place on the stack. The first block's are known in every other."""
        super()._find_singly_assigned_variable()
        targets = {
            label: [assignment.target.name for assignment in block.find_insts(ir.Assign)]
            for label, block in self.blocks.items()
        }
        counts = Counter(name for names in targets.values() for name in names)
        with contextlib.suppress(AttributeError):  # Then they keep their places.
            first = targets[self.firstblk]
            self._singly_assigned_vars |= {name for name in first if counts[name] == 1}

    def _address(self, array: ir.Var, index: ir.Var, index_kind: Any) -> Any:
        context, builder = self.context, self.builder
        model = context.data_model_manager[self.typeof(array.name)]
        description, index_value = self.loadvar(array.name), self._cast_var(index, index_kind)
        indices = [(index_kind, index_value)]
        if isinstance(index_kind, types.BaseTuple):
            indices = list(zip(index_kind, cgutils.unpack_tuple(builder, index_value)))
        offset = None
        for axis, (kind, value) in enumerate(indices):
            length = builder.extract_value(description, [model.get_field_position("shape"), axis])
            place = fix_integer_index(context, builder, kind, value, length)
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, place, length, axis)
            offset = builder.add(builder.mul(offset, length), place) if axis else place
        return builder.gep(model.get(builder, description, "data"), [offset])

    def lower_getitem(
        self, result_kind: Any, expression: Any, array: ir.Var, index: ir.Var, signature: Any
    ) -> Any:
        array_kind, index_kind = self.typeof(array.name), signature.args[1]
        if not _is_one_cell(array_kind, index_kind):
            return super().lower_getitem(result_kind, expression, array, index, signature)
        address = self._address(array, index, index_kind)
        cell = load_item(self.context, self.builder, array_kind, address)
        return self.context.cast(self.builder, cell, array_kind.dtype, result_kind)

    def lower_setitem(self, array: ir.Var, index: ir.Var, value: ir.Var, signature: Any) -> Any:
        array_kind, (_, index_kind, value_kind) = self.typeof(array.name), signature.args
        if not _is_one_cell(array_kind, index_kind):
            return super().lower_setitem(array, index, value, signature)
        given = self._cast_var(value, value_kind)
        cell = self.context.cast(self.builder, given, value_kind, array_kind.dtype)
        address = self._address(array, index, index_kind)
        return store_item(self.context, self.builder, array_kind, cell, address)

    def lower_binop(self, result_kind: Any, expression: Any, operation: Any) -> Any:
        is_square = operation is operator.pow and expression.static_rhs == 2
        if not (is_square and result_kind == self.typeof(expression.lhs.name) == types.float64):
            return super().lower_binop(result_kind, expression, operation)
        value = self.loadvar(expression.lhs.name)
        return self.builder.fmul(value, value)


@register_pass(mutates_CFG=True, analysis_only=False)
class _ShortLowering(NativeLowering):
    _name = "fastml_short_lowering"
    lowering_class = _ShortLower


def _extreme(beats: Any) -> Any:
    """As in Python, the first number stands unless the second `beats` it. That settles NaN."""

    def extreme(typing: Any, first: Any, second: Any) -> Any:
        kind = typing.unify_types(first, second)

        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            compare = context.get_function(beats, types.boolean(kind, kind))
            return builder.select(compare(builder, (args[1], args[0])), args[1], args[0])

        return kind(kind, kind), generate

    return intrinsic(extreme)


_EXTREMES = {"min": _extreme(operator.lt), "max": _extreme(operator.gt)}


@register_pass(mutates_CFG=False, analysis_only=False)
class _ExtremesInPlace(FunctionPass):
    _name = "fastml_extremes_in_place"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                name = assignment.value
                if isinstance(name, ir.Global) and name.name in _EXTREMES:
                    name.value = _EXTREMES[name.name]
        return True


def with_short_lowering(passes: list[tuple[type, str]]) -> list[tuple[type, str]]:
    """A pipeline's passes, each with its description. The first of them reads the bytecode."""
    first, *others = (
        (_ShortLowering if kind is NativeLowering else kind, text) for kind, text in passes
    )
    return [first, (_ExtremesInPlace, "put min and max in place"), *others]
