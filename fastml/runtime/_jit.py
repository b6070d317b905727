"""The decorators that compile kernels.

A kernel is serial, releases the GIL and cannot allocate: its caller passes in outputs and scratch
space. Without allocation there is no reference counting, so slices and tuples of arrays are free.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

from fastml.runtime._cache import KernelCache

Array = NDArray[Any]
Floats = Annotated[Array, np.float64]
Words = Annotated[Array, np.uint64]
Codes = Annotated[Array, np.int32]
Counts = Annotated[Array, np.int64]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, on first use, and cache it on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a part of a kernel. It is inlined and cached with its callers, never Python's."""
    return numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)(function)


def frozen(array: Array) -> Array:
    """A read-only view. Inputs enter kernels this way, so that each is compiled once."""
    view = array.view()
    view.setflags(write=False)
    return view
