"""Turn a kernel's arguments from Python objects into machine values, in few LLVM instructions.

Numba checks every array and tuple as it goes, each with a branch and a message of its own. For a
kernel that takes fifty arrays, that code is much of what there is to compile. But the dispatcher
chose the kernel by the types of these very objects, so only a number can still be refused, by being
too large. Kernels take only arrays, numbers, None and tuples of them, so nothing needs releasing.
"""

from operator import attrgetter
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.pythonapi import NativeValue, PythonAPI

# Raises if this Numba lacks one of them.
attrgetter("to_native_value", "numba_array_adaptor", "tuple_getitem", "c_api_error")(PythonAPI)


class ShortUnboxing(PythonAPI):
    def __init__(self, context: Any, builder: Any) -> None:
        super().__init__(context, builder)
        # This code runs once a call and has no loops, so optimising it would gain nothing.
        builder.function.attributes.add("noinline")
        builder.function.attributes.add("optnone")

    def to_native_value(self, kind: Any, given: Any) -> Any:
        place = cgutils.alloca_once(self.builder, self.context.get_value_type(kind))
        self._fill(place, kind, given)
        return NativeValue(self.builder.load(place), is_error=self.c_api_error())

    def _fill(self, place: Any, kind: Any, given: Any) -> None:
        if isinstance(kind, types.Array):
            self.numba_array_adaptor(given, self.builder.bitcast(place, self.voidptr))
        elif isinstance(kind, types.BaseTuple):
            for at, member in enumerate(kind):
                member_place = cgutils.gep_inbounds(self.builder, place, 0, at)
                self._fill(member_place, member, self.tuple_getitem(given, at))
        else:
            self.builder.store(super().to_native_value(kind, given).value, place)
