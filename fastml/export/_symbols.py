"""A column in an export, on which Python's operators write that export's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Symbol:
    """`combine` takes a text, one of + - * /, and another text or a number."""

    text: str
    combine: Callable[[str, str, Any], str]

    def _with(self, operator: str, other: "Symbol | float") -> "Symbol":
        operand = other.text if isinstance(other, Symbol) else float(other)
        return Symbol(self.combine(self.text, operator, operand), self.combine)

    def __add__(self, other: "Symbol | float") -> "Symbol":
        return self._with("+", other)

    def __sub__(self, other: "Symbol | float") -> "Symbol":
        return self._with("-", other)

    def __mul__(self, other: "Symbol | float") -> "Symbol":
        return self._with("*", other)

    def __truediv__(self, other: "Symbol | float") -> "Symbol":
        return self._with("/", other)
