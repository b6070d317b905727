"""The decorators that compile kernels.

A kernel is serial, releases the GIL and cannot allocate: its caller passes in outputs and scratch
space. Without allocation there is no reference counting, so slices and tuples of arrays are free.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from fastml.runtime._cache import attach_cache
from fastml.runtime._compiler import compiler_options, ignore_literals
from fastml.runtime._limits import SetupError

Array = NDArray[Any]
Floats = Annotated[Array, np.float64]
Words = Annotated[Array, np.uint64]
Codes = Annotated[Array, np.int32]
Counts = Annotated[Array, np.int64]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_COMPILERS = compiler_options()
_STEP_OPTIONS = _OPTIONS | _COMPILERS.step | {"forceinline": True, "no_cpython_wrapper": True}


def _refuse_uncompiled(*_: object) -> Any:
    raise SetupError(
        "fastml's kernels run only compiled, and NUMBA_DISABLE_JIT is set; unset it, or set it to 0"
    )


def _cached(function: _Function, compiler: dict[str, Any]) -> _Function:
    if numba.config.DISABLE_JIT:
        return cast(_Function, _refuse_uncompiled)
    dispatcher = numba.njit(**_OPTIONS, **compiler)(function)
    attach_cache(dispatcher)
    return dispatcher


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, on first use, and cache it on disk."""
    return _cached(function, _COMPILERS.kernel)


def long_kernel(function: _Function) -> _Function:
    """A kernel of dozens of short loops, which compiles much sooner if none is unrolled."""
    return _cached(function, _COMPILERS.long_kernel)


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a part of a kernel. It is inlined and cached with its callers, never Python's."""
    dispatcher = numba.njit(**_STEP_OPTIONS)(function)
    ignore_literals(dispatcher)
    return dispatcher


def step_by_type(**steps: Callable[..., Any]) -> Callable[..., Any]:
    """A step that is one of these plain functions, by the name of its first argument's class."""

    def choose(first: Any, *rest: Any) -> Any:
        return steps[getattr(first, "instance_class", type(None)).__name__]

    overload(choose, jit_options=_STEP_OPTIONS, strict=False)(choose)
    return choose


def frozen(array: Array) -> Array:
    """The array read-only, aligned and in C order: a view, or a copy if it is laid out otherwise.

    Inputs enter kernels this way, so that each is compiled once and may trust the layout.
    """
    flags = array.flags
    view = array.view() if flags.c_contiguous and flags.aligned else array.copy()
    view.setflags(write=False)
    return view
