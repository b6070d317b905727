"""Positions on cycles, as operators of a graph."""

import numpy as np

from fastml.export._symbols import Symbol
from fastml.export.onnx._graph import DOUBLE, Graph
from fastml.runtime._jit import Floats

_OPERATORS = {"+": "Sum", "-": "Sub", "*": "Mul", "/": "Div"}


class InGraph:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def _combine(self, first: str, operator: str, second: str | float) -> str:
        return self._graph(_OPERATORS[operator], first, second)

    def symbol(self, name: str) -> Symbol:
        return Symbol(name, self._combine)

    def floor(self, values: Symbol) -> Symbol:
        """ONNX Runtime has long had Round for doubles, and Floor only lately."""
        graph = self._graph
        rounded = graph("Round", values.text)
        is_above = graph("Cast", graph("Greater", rounded, values.text), to=DOUBLE)
        return self.symbol(graph("Sub", rounded, is_above))

    def kept(self, values: Symbol) -> Symbol:
        return values

    def look_up(self, values: Symbol, bounds: Floats, results: Floats) -> Symbol:
        graph = self._graph
        passed = graph(
            "Cast", graph("GreaterOrEqual", graph.column(values.text), bounds), to=DOUBLE
        )
        return self.symbol(graph.plus(graph("MatMul", passed, np.diff(results)), results[0]))
