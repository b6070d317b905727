"""Positions on cycles, worked out in stages of a query."""

from fastml.export._symbols import Symbol
from fastml.export.sql._layout import case
from fastml.export.sql._query import Query
from fastml.runtime._jit import Floats

_FEW_BOUNDS = 16


class InQuery:
    def __init__(self, query: Query) -> None:
        self._query, self._dialect = query, query.dialect
        self.names: dict[str, str] = {}  # Of what was kept, by its expression.

    def _combine(self, first: str, operator: str, second: str | float) -> str:
        operand = second if isinstance(second, str) else self._dialect.exact(second)
        return f"({first} {operator} {operand})"

    def symbol(self, expression: str) -> Symbol:
        return Symbol(expression, self._combine)

    def floor(self, values: Symbol) -> Symbol:
        return self.symbol(self._dialect.floor(values.text))

    def kept(self, values: Symbol) -> Symbol:
        if values.text not in self.names:
            self.names[values.text] = self._query.own(f"cycle_{len(self.names)}")
            self._query.stage({self.names[values.text]: values.text})
        return self.symbol(self.names[values.text])

    def look_up(self, values: Symbol, bounds: Floats, results: Floats) -> Symbol:
        """In runs, so that a row is compared with few of the bounds."""
        below = [f"{values.text} < {self._dialect.exact(bound)}" for bound in bounds]
        answers = [*map(self._dialect.number, results)]
        runs = []
        for first in range(0, len(answers), _FEW_BOUNDS):
            last = min(first + _FEW_BOUNDS, len(answers)) - 1
            runs.append(case(zip(below[first:last], answers[first:last]), answers[last]))
        return self.symbol(case(zip(below[_FEW_BOUNDS - 1 :: _FEW_BOUNDS], runs[:-1]), runs[-1]))
