"""Shorter LLVM code for what kernels do most. It means the same as Numba's, and compiles sooner.

- Indexing, loops over a `range` and a kernel's arguments each have a file beside this one.
- Numba keeps arguments on the stack, and copies them out at each use. Here they stay values.
- Numba takes a named tuple apart into its scalars at every call, and builds it again in the callee.
  Here it is passed whole. Only this package's functions take named tuples, so both sides agree.
- Numba compiles `min`, `max` and `**` as functions of their own. Here the first two are a
  comparison in place, of exactly two numbers, and a square is a product.
"""

import contextlib
import functools
import operator
from collections import Counter
from typing import Any

from numba import types
from numba.core import ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.datamodel import ArgPacker, models
from numba.core.ir_utils import get_definition, guard
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.extending import intrinsic
from numba.np.arrayobj import load_item, store_item

from fastml.runtime.compiler._indexing import Indexer, is_in_c_order, is_one_cell, is_rows
from fastml.runtime.compiler._ranges import next_number, start_loop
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


class _ShortLower(Lower):
    def init(self) -> None:
        super().init()
        whole_tuples = _WholeTuples(self.context.data_model_manager)
        # The context is this function's own copy.
        self.context.get_arg_packer = lambda kinds: ArgPacker(whole_tuples, kinds)
        self.context.get_abi_sizeof = functools.cache(self.context.get_abi_sizeof)

    def create_cpython_wrapper(self, *arguments: Any, **options: Any) -> None:
        self.context.get_python_api = lambda builder: ShortUnboxing(self.context, builder)
        super().create_cpython_wrapper(*arguments, **options)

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

    def _indexer(self, array: ir.Var) -> Indexer:
        kind = self.typeof(array.name)
        return Indexer(self.context, self.builder, kind, self.loadvar(array.name))

    def lower_getitem(
        self, result_kind: Any, expression: Any, array: ir.Var, index: ir.Var, signature: Any
    ) -> Any:
        array_kind, index_kind = self.typeof(array.name), signature.args[1]
        if is_one_cell(array_kind, index_kind):
            address = self._indexer(array).address(index_kind, self._cast_var(index, index_kind))
            item = load_item(self.context, self.builder, array_kind, address)
        elif is_rows(array_kind, index_kind):
            index_value = self._cast_var(index, index_kind)
            item = self._indexer(array).view(index_kind, index_value, signature.return_type)
        else:
            return super().lower_getitem(result_kind, expression, array, index, signature)
        return self.context.cast(self.builder, item, signature.return_type, result_kind)

    def lower_setitem(self, array: ir.Var, index: ir.Var, value: ir.Var, signature: Any) -> Any:
        array_kind, (_, index_kind, value_kind) = self.typeof(array.name), signature.args
        if not is_one_cell(array_kind, index_kind):
            return super().lower_setitem(array, index, value, signature)
        given = self._cast_var(value, value_kind)
        cell = self.context.cast(self.builder, given, value_kind, array_kind.dtype)
        address = self._indexer(array).address(index_kind, self._cast_var(index, index_kind))
        return store_item(self.context, self.builder, array_kind, cell, address)

    def _calls(self, expression: Any, function: Any) -> bool:
        is_call = isinstance(expression, ir.Expr) and expression.op == "call"
        return (
            is_call and getattr(self.typeof(expression.func.name), "typing_key", None) is function
        )

    def _counts_by_ones(self, numbers: ir.Var) -> bool:
        origin = guard(get_definition, self.func_ir, numbers)
        return self._calls(origin, range) and 0 < len(origin.args) < 3 and not origin.vararg

    def lower_expr(self, result_kind: Any, expression: Any) -> Any:
        signature, operation = self.fndesc.calltypes.get(expression), expression.op
        if self._calls(expression, len) and is_in_c_order(signature.args[0]):
            value = self._indexer(expression.args[0]).length()
        elif operation == "getiter" and self._counts_by_ones(expression.value):
            numbers = self._cast_var(expression.value, signature.args[0])
            value = start_loop(self.context, self.builder, signature, numbers)
        elif operation == "iternext" and isinstance(signature.args[0], types.RangeIteratorType):
            iterator = self._cast_var(expression.value, signature.args[0])
            value = next_number(self.context, self.builder, signature, iterator)
        else:
            return super().lower_expr(result_kind, expression)
        return self.context.cast(self.builder, value, signature.return_type, result_kind)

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
