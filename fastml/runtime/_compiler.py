"""Compile a kernel's steps no further than it needs them.

Numba optimises every function and turns it into machine code, and does both again for each caller
into which it is inlined. A step is never called on its own, so here it stays LLVM code until its
kernel is compiled. The hooks are Numba's private ones: without them, steps compile as usual.
"""

import contextlib
from typing import Any

_HOOKS = "_optimize_final_module _finalize_final_module get_pointer_to_function"


class _WithoutAddresses:
    """The code generator, for a library that has no machine code to write addresses into."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, *_: Any) -> None:
        pass


def _step_compiler() -> type:
    from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
    from numba.core.compiler import Compiler

    _ = [getattr(JITCodeLibrary, hook) for hook in _HOOKS.split()], JITCPUCodegen.set_env

    class StepLibrary(JITCodeLibrary):
        def _optimize_final_module(self) -> None:
            pass

        def _finalize_final_module(self) -> None:
            self._finalized = True

        def get_pointer_to_function(self, name: str) -> int:
            return 0

    class StepCompiler(Compiler):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            with contextlib.suppress(Exception):
                codegen = _WithoutAddresses(self.state.targetctx.codegen())
                self.state.library = StepLibrary(codegen, "step")

    return StepCompiler


def step_options() -> dict[str, Any]:
    try:
        return {"pipeline_class": _step_compiler()}
    except (ImportError, AttributeError):
        return {}
