"""Remember what Numba has worked out about types.

To type one `a + b`, Numba tries every meaning of `+` that it knows, those for arrays among them.
It does so again for each sum, in each of several rounds over a function.
"""

from collections.abc import Callable
from typing import Any

_ANSWERS: dict[tuple[Any, ...], Any] = {}


def forget_types() -> None:
    """Between kernels, the user's own functions may change what an answer refers to."""
    _ANSWERS.clear()


def _remembered(resolve: Callable[..., Any], question: tuple[Any, ...], *rest: Any) -> Any:
    if question not in _ANSWERS:
        _ANSWERS[question] = resolve(*question, *rest)
    return _ANSWERS[question]


class RememberingTypes:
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
