"""Loop over a `range` with few LLVM instructions.

Numba finds a loop's length with a division and several branches, even if its step is 1.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from fastml.runtime.compiler._values import require_fields, span, struct_of

require_fields(types.range_state64_type, "start", "stop", "step")
require_fields(types.range_iter64_type, "iter", "stop", "step", "count")
require_fields(types.Pair(types.int64, types.boolean), "first", "second")


def start_loop(context: Any, builder: Any, signature: Any, numbers: Any) -> Any:
    """The iterator of a range whose step is 1."""
    model = context.data_model_manager[signature.args[0]]
    start, stop = (model.get(builder, numbers, name) for name in ("start", "stop"))
    return struct_of(
        context,
        builder,
        signature.return_type,
        iter=cgutils.alloca_once_value(builder, start),
        count=cgutils.alloca_once_value(builder, span(builder, start, stop)),
        stop=stop,
        step=start.type(1),
    )


def next_number(context: Any, builder: Any, signature: Any, iterator: Any) -> Any:
    """The next number of any range, paired with whether there is one."""
    model = context.data_model_manager[signature.args[0]]
    place, left, step = (model.get(builder, iterator, name) for name in ("iter", "count", "step"))
    number, count = builder.load(place), builder.load(left)
    is_valid = builder.icmp_signed(">", count, count.type(0))
    with builder.if_then(is_valid):
        builder.store(builder.sub(count, count.type(1), flags=["nsw"]), left)
        builder.store(builder.add(number, step), place)
    return struct_of(context, builder, signature.return_type, first=number, second=is_valid)
