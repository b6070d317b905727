"""Shorten Numba's time to compile, without changing what a kernel means.

Numba optimises every function three times and turns it into machine code, and does it all again
for each caller into which it is inlined. Here a step stays plain LLVM code, and a kernel is
optimised once, with its steps inlined.

To type one `a + b`, Numba tries every meaning of `+` that it knows, and does so again for each sum
in each of several rounds. Here it is asked each question once.

The hooks are Numba's private ones, so they serve only the versions on which they were tested.
"""

import os
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numba
from llvmlite import binding
from numba import config, types

from fastml.runtime._garbage import fewer_collections

_ANSWERS: dict[tuple[Any, ...], Any] = {}


_TESTED = ("0.62", "0.63", "0.64", "0.65", "0.66", "0.67", "0.68")


def is_tested_numba(tested: Collection[str]) -> bool:
    """Whether this Numba is of one of these series. `FASTML_STOCK_NUMBA=1` says that it is not."""
    series = ".".join(numba.__version__.split(".")[:2])
    return series in tested and os.environ.get("FASTML_STOCK_NUMBA") != "1"


def _remembered(resolve: Callable[..., Any], question: tuple[Any, ...], *rest: Any) -> Any:
    if question not in _ANSWERS:
        _ANSWERS[question] = resolve(*question, *rest)
    return _ANSWERS[question]


class _RememberingTypes:
    """Numba's typing context, which is asked each question once."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, kinds: Any, named: Any) -> Any:
        if named:
            return self._context.resolve_function_type(function, kinds, named)
        return _remembered(self._context.resolve_function_type, (function, tuple(kinds)), {})

    def resolve_getattr(self, kind: Any, name: str) -> Any:
        return _remembered(self._context.resolve_getattr, (kind, name))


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

    def set_env(self, *_: object) -> None:
        pass


def _libraries() -> tuple[type, type, type]:
    """Numba's holders of one function's LLVM code: for a kernel, a long kernel and a step."""
    from llvmlite.binding import create_new_function_pass_manager
    from numba.core import codegen

    class KernelLibrary(codegen.JITCodeLibrary):
        is_kernel = True
        unrolls_loops = True
        highest_level = 3

        def _optimize_functions(self, module: Any) -> None:
            """Just enough to make a function small before it is copied into its callers."""
            module.data_layout = self._codegen._data_layout
            builder = self._codegen._pass_builder()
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
        unrolls_loops = False
        highest_level = 2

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


def _compiler_into(library: Any) -> type:
    from numba.core.compiler import Compiler

    class KernelCompiler(Compiler):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            with fewer_collections():  # The first one loads all of Numba's functions.
                super().__init__(*arguments, **options)
            self.state.library = library(self.state.targetctx.codegen(), "kernel")
            self.state.library.enable_object_caching()
            self.state.typingctx = _RememberingTypes(self.state.typingctx)

        def compile_extra(self, function: Callable[..., object]) -> object:
            if library.is_kernel:  # Since the last one, a user may have taught Numba new types.
                _ANSWERS.clear()
            with fewer_collections():
                return super().compile_extra(function)

    return KernelCompiler


def compiler_options() -> CompilerOptions:
    if not is_tested_numba(_TESTED):
        return CompilerOptions({}, {}, {})
    return CompilerOptions(*({"pipeline_class": _compiler_into(each)} for each in _libraries()))


def ignore_literals(dispatcher: Any) -> None:
    """Numba would compile a step for a counter's first value, and again for its type."""
    if is_tested_numba(_TESTED) and not config.DISABLE_JIT:
        find = dispatcher.get_call_template
        dispatcher.get_call_template = lambda kinds, named: find(
            tuple(map(types.unliteral, kinds)), named
        )
