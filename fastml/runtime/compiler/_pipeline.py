"""Spare Numba the passes and the optimising that kernels do not need.

Numba optimises every function three times and turns it into machine code, and does it all again
for each caller into which it is inlined. Here a step stays plain LLVM code, and a kernel is
optimised once, with its steps inlined. Passes that serve what kernels do not have are left out.

The hooks are Numba's private ones. Without them, everything compiles as usual.
"""

import contextlib
from operator import attrgetter
from typing import Any, NamedTuple

from llvmlite import binding
from numba import config, types

from fastml.runtime._garbage import fewer_collections
from fastml.runtime.compiler._inference import RememberingTypes, forget_types

_LIBRARY_HOOKS = attrgetter(
    "_optimize_functions",
    "_optimize_final_module",
    "_finalize_final_module",
    "get_pointer_to_function",
)
_CODEGEN_HOOKS = attrgetter("set_env", "_pass_builder", "_data_layout", "_tm")
_NEEDLESS_PASSES = {
    # Closures, and functions that ask to be inlined.
    "InlineClosureLikes",
    "MakeFunctionToJitFunction",
    "InlineInlinables",
    "InlineOverloads",
    # Reference counts and array expressions.
    "IRLegalization",
    "NopythonRewrites",
    # `with`, `raise`, `isinstance`, and Numba's own `literally` and `literal_unroll`.
    "WithLifting",
    "RewriteDynamicRaises",
    "LiteralPropagationSubPipelinePass",
    "FindLiterallyCalls",
    "LiteralUnroll",
    # An analysis that later passes repeat.
    "IRProcessing",
    # Checks and reports for someone who is debugging.
    "NoPythonSupportedFeatureValidation",
    "AnnotateTypes",
    "DumpParforDiagnostics",
}


class CompilerOptions(NamedTuple):
    """For Numba's `njit`."""

    kernel: dict[str, Any]
    long_kernel: dict[str, Any]
    step: dict[str, Any]


class _WithoutAddresses:
    """The code generator, for a library that has no machine code to write addresses into."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, *_: Any) -> None:
        pass


def _libraries() -> tuple[type, type, type]:
    """Numba's holders of one function's LLVM code: for a kernel, a long kernel and a step."""
    from llvmlite.binding import create_new_function_pass_manager
    from numba.core import codegen
    from numba.core.registry import cpu_target

    # These raise if this Numba lacks a hook, as 0.61 does.
    _LIBRARY_HOOKS(codegen.JITCodeLibrary)
    _CODEGEN_HOOKS(cpu_target.target_context.codegen())

    class KernelLibrary(codegen.JITCodeLibrary):
        is_kernel, unrolls_loops, highest_level = True, True, 3

        def _optimize_functions(self, module: Any) -> None:
            """Just enough to make a function small before it is copied into its callers."""
            module.data_layout, builder = self._codegen._data_layout, self._codegen._pass_builder()
            for function in module.functions:
                if function.is_declaration:
                    continue
                passes = create_new_function_pass_manager()
                passes.add_sroa_pass()
                passes.add_instruction_combine_pass()
                passes.add_simplify_cfg_pass()
                passes.run(function, builder)

        def _optimize_final_module(self) -> None:
            level = min(int(config.OPT), self.highest_level)
            tuning = binding.create_pipeline_tuning_options(speed_level=level)
            tuning.loop_vectorization = bool(config.LOOP_VECTORIZE)
            tuning.slp_vectorization = bool(config.SLP_VECTORIZE)
            tuning.loop_unrolling = tuning.loop_interleaving = self.unrolls_loops
            builder = binding.create_pass_builder(self._codegen._tm, tuning)
            builder.getModulePassManager().run(self._final_module, builder)

    class LongKernelLibrary(KernelLibrary):
        unrolls_loops, highest_level = False, 2

    class StepLibrary(KernelLibrary):
        is_kernel = False

        def __init__(self, codegen: Any, name: str) -> None:
            super().__init__(_WithoutAddresses(codegen), name)

        def _optimize_final_module(self) -> None:
            pass

        def _finalize_final_module(self) -> None:
            self._finalized = True

        def get_pointer_to_function(self, name: str) -> int:
            return 0

    return KernelLibrary, LongKernelLibrary, StepLibrary


def _run_passes_bare(pipeline: Any) -> None:
    """Numba would time each pass, announce it, and analyse the whole function again after it."""
    with contextlib.suppress(AttributeError):
        analysis = pipeline._analysis

        def run(_: int, one_pass: Any, state: Any) -> None:
            one_pass.analysis = analysis
            one_pass.run_pass(state)

        pipeline._runPass = run


def _compiler_into(library: Any) -> type:
    from numba.core.compiler import Compiler

    from fastml.runtime.compiler._lowering import with_short_lowering

    class KernelCompiler(Compiler):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            with fewer_collections():  # The first one loads all of Numba's functions.
                super().__init__(*arguments, **options)
            with contextlib.suppress(Exception):
                blank = library(self.state.targetctx.codegen(), "kernel")
                blank.enable_object_caching()
                self.state.library = blank
                self.state.typingctx = RememberingTypes(self.state.typingctx)

        def define_pipelines(self) -> list[Any]:
            pipelines = super().define_pipelines()
            for pipeline in pipelines:
                pipeline.passes[:] = with_short_lowering(
                    [each for each in pipeline.passes if each[0].__name__ not in _NEEDLESS_PASSES]
                )
                pipeline.finalize()
                _run_passes_bare(pipeline)
            return pipelines

        def compile_extra(self, function: Any) -> Any:
            if library.is_kernel:
                forget_types()
            with fewer_collections():
                return super().compile_extra(function)

    return KernelCompiler


def compiler_options() -> CompilerOptions:
    try:
        return CompilerOptions(*({"pipeline_class": _compiler_into(each)} for each in _libraries()))
    except (ImportError, AttributeError, KeyError):
        return CompilerOptions({}, {}, {})


def ignore_literals(dispatcher: Any) -> None:
    """Numba would compile a step for a counter's first value, and again for its type."""
    with contextlib.suppress(AttributeError):
        find = dispatcher.get_call_template
        dispatcher.get_call_template = lambda kinds, named: find(
            tuple(map(types.unliteral, kinds)), named
        )
