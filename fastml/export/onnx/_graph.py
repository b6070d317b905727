"""Write an ONNX graph an operator at a time."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml.runtime._extras import needs

with needs("onnx", "exporting to ONNX"):
    from onnx import TensorProto, checker, helper, numpy_helper, shape_inference

DOUBLE = TensorProto.DOUBLE
INT64 = TensorProto.INT64
BOOL = TensorProto.BOOL
STRING = TensorProto.STRING
ROWS = "rows"
_OPSETS = {"": 20, "ai.onnx.ml": 2}


class Graph:
    """Values are names. Any other argument of an operator becomes a constant."""

    def __init__(self, prefix: str, outer: "Graph | None" = None) -> None:
        self._prefix = prefix
        self._nodes: list[Any] = []
        self._numbers: Iterator[int] = outer._numbers if outer else itertools.count()
        self._constants: list[Any] = outer._constants if outer else []

    def fresh(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"

    def inner(self) -> "Graph":
        """The body of a loop."""
        return Graph(self._prefix, self)

    def constant(self, value: object) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), name := self.fresh()))
        return name

    def __call__(
        self, operator: str, *inputs: Any, name: str | None = None, **attributes: Any
    ) -> str:
        names = [v if isinstance(v, str) else self.constant(v) for v in inputs]
        name = name or self.fresh()
        self._nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def column(self, values: str) -> str:
        """From (rows,) to (rows, 1)."""
        return self("Unsqueeze", values, [1])

    def plus(self, values: str, constant: Any) -> str:
        """ONNX Runtime drops an Add or a Sub of one number that is 0 in float32, but no Sum."""
        return self("Sum", values, constant)

    def is_missing(self, values: str) -> str:
        return self("Not", self("Equal", values, values))

    def as_graph(
        self, inputs: list[tuple[Any, ...]], outputs: list[tuple[Any, ...]], constants: Any = ()
    ) -> Any:
        """Each end is a name, a type and a shape."""
        first, last = (
            [helper.make_tensor_value_info(*end) for end in each] for each in (inputs, outputs)
        )
        return helper.make_graph(self._nodes, self.fresh(), first, last, constants)

    def as_model(self, inputs: list[tuple[Any, ...]], outputs: list[tuple[Any, ...]]) -> bytes:
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        graph = self.as_graph(inputs, outputs, self._constants)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9, producer_name="fastml")
        content: bytes = model.SerializeToString()
        try:
            checker.check_model(content, full_check=True)
        except (checker.ValidationError, shape_inference.InferenceError) as error:
            raise ValueError(f"this model has no valid ONNX graph: {error}") from None
        return content
