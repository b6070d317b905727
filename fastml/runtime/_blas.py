"""SciPy's BLAS: the routines that kernels call, and a limit on its threads."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

import scipy
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic
from threadpoolctl import ThreadpoolController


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

    def by_reference(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Integer):  # Sizes, and letters: the low byte comes first.
            value = context.cast(builder, value, kind, types.int32)
        return cgutils.alloca_once_value(builder, value)

    def routine(_: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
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
dpotrf, dtrtri = _routine("dpotrf", "lapack"), _routine("dtrtri", "lapack")
LOWER, UPPER, PLAIN, LEFT, RIGHT = map(ord, "LUNLR")


@functools.cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _Limit:
    """BLAS's thread count is global: the first holder lowers it and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: set[object] = set()
        self.limiter: Any = None

    def acquire(self, holder: object) -> None:
        with self.lock:
            self.holders.add(holder)
            if self.limiter is None:
                self.limiter = _controller().limit(limits=1)

    def release(self, holder: object) -> None:
        with self.lock:
            self.holders.discard(holder)
            if not self.holders and self.limiter is not None:
                self.limiter.restore_original_limits()
                self.limiter = None

    def forget_holders(self) -> None:
        self.lock, self.holders = threading.Lock(), set()
        self.release(None)


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.forget_holders)


@contextlib.contextmanager
def serial_blas(needed: bool = True) -> Iterator[None]:
    """Hold BLAS to one thread, so that its threads do not multiply with ours."""
    holder = object()
    try:
        if needed:
            _limit.acquire(holder)
        yield
    finally:
        _limit.release(holder)
