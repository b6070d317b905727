"""Spare Numba the work that kernels do not need. It is much of what a first fit waits for.

Numba optimises every function three times and turns it into machine code, and does it all again
for each caller into which it is inlined. Here a step stays plain LLVM code, and a kernel is
optimised once, with its steps inlined. Passes that serve reference counts, array expressions and
closures are left out, since kernels have none of those.

The hooks are Numba's private ones. Without them, everything compiles as usual.
"""

import contextlib
import gc
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

_HOOKS = {
    "JITCodeLibrary": """_optimize_functions _optimize_final_module _finalize_final_module
        get_pointer_to_function""",
    "JITCPUCodegen": "set_env _pass_builder _module_pass_manager",
}
_NEEDLESS_PASSES = {"InlineClosureLikes", "NopythonRewrites", "IRLegalization"}


class _WithoutAddresses:
    """The code generator, for a library that has no machine code to write addresses into."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, *_: Any) -> None:
        pass


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes so many objects that Python would walk all imports again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _libraries() -> tuple[type, type]:
    """Numba's holders of one function's LLVM code: for a kernel, and for a step."""
    from llvmlite.binding import create_new_function_pass_manager
    from numba.core import codegen

    for owner, hooks in _HOOKS.items():  # Raises if this Numba lacks one, as 0.61 does.
        attrgetter(*hooks.split())(getattr(codegen, owner))

    class KernelLibrary(codegen.JITCodeLibrary):
        def _optimize_functions(self, module: Any) -> None:
            """Just enough to make a function small before it is copied into its callers."""
            module.data_layout, builder = self._codegen._data_layout, self._codegen._pass_builder()
            for function in module.functions:
                passes = create_new_function_pass_manager()
                passes.add_sroa_pass()
                passes.add_instruction_combine_pass()
                passes.add_simplify_cfg_pass()
                passes.run(function, builder)

        def _optimize_final_module(self) -> None:
            passes, builder = self._codegen._module_pass_manager()
            passes.run(self._final_module, builder)

    class StepLibrary(KernelLibrary):
        def _optimize_final_module(self) -> None:
            pass

        def _finalize_final_module(self) -> None:
            self._finalized = True

        def get_pointer_to_function(self, name: str) -> int:
            return 0

    return KernelLibrary, StepLibrary


def _compilers() -> tuple[type, type]:
    from numba.core.compiler import Compiler

    kernel_library, step_library = _libraries()

    class KernelCompiler(Compiler):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            with contextlib.suppress(Exception):
                self.state.library = self.blank_library(self.state.targetctx.codegen())

        def blank_library(self, codegen: Any) -> Any:
            library = kernel_library(codegen, "kernel")
            library.enable_object_caching()
            return library

        def define_pipelines(self) -> list[Any]:
            pipelines = super().define_pipelines()
            for pipeline in pipelines:
                pipeline.passes[:] = [
                    each for each in pipeline.passes if each[0].__name__ not in _NEEDLESS_PASSES
                ]
            return pipelines

        def compile_extra(self, function: Any) -> Any:
            with _collector_paused():
                return super().compile_extra(function)

    class StepCompiler(KernelCompiler):
        def blank_library(self, codegen: Any) -> Any:
            return step_library(_WithoutAddresses(codegen), "step")

    return KernelCompiler, StepCompiler


def compiler_options() -> tuple[dict[str, Any], dict[str, Any]]:
    """For Numba's `njit`: those of a kernel, and those of a step."""
    try:
        for_kernels, for_steps = _compilers()
    except (ImportError, AttributeError):
        return {}, {}
    return {"pipeline_class": for_kernels}, {"pipeline_class": for_steps}
