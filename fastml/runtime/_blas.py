"""SciPy's BLAS: the routines that kernels call, and a limit on its threads."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import scipy
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import get_cython_function_address, intrinsic
from threadpoolctl import ThreadpoolController

from fastml.runtime._vectors import Typed


def _refuse_wide_integers() -> None:
    """Kernels pass 32-bit integers. SciPy has had this key since it can be built otherwise."""
    if scipy.show_config("dicts")["Build Dependencies"]["blas"].get("cython blas ilp64"):
        raise ImportError(
            f"fastml needs a BLAS with 32-bit integers, and this SciPy {scipy.__version__} is "
            "built for 64-bit integers (ILP64); install SciPy's standard wheel"
        )


def _routine(name: str, library: str = "blas") -> Any:
    """A routine that takes its Fortran arguments as one tuple. Matrices are flat array views."""
    symbol = f"fastml_{name}"  # Linked by name, because an address cannot be cached.
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def by_reference(
        context: BaseContext, builder: ir.IRBuilder, kind: Any, value: ir.Value
    ) -> ir.Value:
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Integer):  # Sizes, and letters: the low byte comes first.
            value = context.cast(builder, value, kind, types.int32)
        return cgutils.alloca_once_value(builder, value)

    def routine(_: object, arguments: types.Type) -> Typed:
        def generate(
            context: BaseContext,
            builder: ir.IRBuilder,
            signature: Signature,
            args: Sequence[ir.Value],
        ) -> None:
            pointers = [
                builder.bitcast(by_reference(context, builder, kind, value), cgutils.voidptr_t)
                for kind, value in zip(arguments, cgutils.unpack_tuple(builder, args[0]))
            ]
            prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
            function = cgutils.get_or_insert_function(builder.module, prototype, symbol)
            builder.call(function, pointers)

        return types.void(arguments), generate

    routine.__name__ = name
    return intrinsic(routine)


_refuse_wide_integers()
dsyrk, dtrmm = _routine("dsyrk"), _routine("dtrmm")
dpotrf = _routine("dpotrf", "lapack")
dtrtri = _routine("dtrtri", "lapack")
LOWER, UPPER, PLAIN, LEFT, RIGHT = map(ord, "LUNLR")


@functools.cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _is_serial() -> bool:
    return all(library.num_threads == 1 for library in _controller().lib_controllers)


class _Limit:
    """BLAS's thread count is global, and threadpoolctl lets one thread own it until `__exit__`.

    So the thread that lowers it also restores it. While it is 1, all others leave it alone.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.limiter: Any = None

    def lower(self, until: contextlib.ExitStack) -> None:
        with self.lock:
            if _is_serial():
                return
            limiter = _controller().limit(limits=1)
            if _is_serial():  # Or another thread owns it, and will restore it.
                self.limiter = until.enter_context(limiter)
                until.callback(setattr, self, "limiter", None)

    def restore_after_fork(self) -> None:
        """The thread that would have done so is not in the child."""
        with self.limiter or contextlib.nullcontext():
            self.lock = threading.Lock()
            self.limiter = None


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.restore_after_fork)


@contextlib.contextmanager
def serial_blas(needed: bool = True) -> Iterator[None]:
    """Hold BLAS to one thread, so that its threads do not multiply with ours."""
    with contextlib.ExitStack() as stack:
        if needed:
            _limit.lower(stack)
        yield
