"""Put a model's graph together: read the inputs, score, link, and decide."""

from typing import Any

import numpy as np

from fastml.base._scoring import Readout
from fastml.data._cells import as_list
from fastml.data._costs import TIE
from fastml.export._description import Description, Ensemble
from fastml.export.onnx._graph import BOOL, DOUBLE, INT64, ROWS, STRING, Graph
from fastml.export.onnx._inputs import read_inputs
from fastml.export.onnx._scores import term_scores, tree_scores
from fastml.runtime._jit import Array

_OUTPUTS = ("prediction", "probabilities")


def _probabilities(graph: Graph, link: Readout, scores: str) -> str:
    if link == Readout.IDENTITY:
        return scores
    if link == Readout.SOFTMAX:
        return graph("Softmax", scores, axis=1)
    if link == Readout.LOGISTIC:
        return graph("Softmax", graph("Mul", scores, [0.0, 1.0]), axis=1)
    if link == Readout.SHARES:
        return graph("Div", scores, graph("ReduceSum", scores, [1]))
    tail = graph("Log", graph("Add", graph("Exp", graph("Neg", graph("Abs", scores))), 1.0))
    return graph("Softmax", graph("Sub", graph("Min", scores, 0.0), tail), axis=1)


def _decision(graph: Graph, description: Description, scores: str, shares: str) -> str:
    """The code of the first of the best classes."""
    if (costs := description.costs) is not None:
        expected = graph("MatMul", shares, costs)
        bar = graph.plus(graph("ReduceMin", expected, [1]), TIE * np.abs(costs).max())
        scores = graph("Cast", graph("LessOrEqual", expected, bar), to=DOUBLE)
    elif description.link == Readout.LOGISTIC:
        scores = graph("Mul", scores, [0.0, 1.0])
    return graph("ArgMax", scores, axis=1, keepdims=0)


def _totals(graph: Graph, rates: str, exposures: str) -> str:
    """NaN where the exposure is missing or negative."""
    unexposed = graph("Where", graph("Equal", exposures, 0.0), 0.0, np.nan)
    return graph(
        "Where", graph("Greater", exposures, 0.0), graph("Mul", rates, exposures), unexposed
    )


def _labels(classes: Array) -> tuple[Array, Any]:
    if classes.dtype.kind in "bf":
        return (
            (classes, BOOL) if classes.dtype.kind == "b" else (classes.astype(np.float64), DOUBLE)
        )
    if classes.dtype.kind in "iu" and classes.max() < 2**63:
        return classes.astype(np.int64), INT64
    return np.array([*map(str, as_list(classes))], object), STRING


def as_onnx(description: Description) -> bytes:
    names = description.schema.names or ()
    prefix = "fastml_"
    for name in {"", *_OUTPUTS}.intersection(names):
        raise ValueError(f"an ONNX input cannot be named {name!r}; rename the column and fit again")
    while any(name.startswith(prefix) for name in names):
        prefix += "_"
    inputs, values, n_rows = read_inputs(graph := Graph(prefix), description)
    if isinstance(description.body, Ensemble):
        scores = tree_scores(graph, description.body, values, n_rows)
    else:
        scores = term_scores(graph, description.body, values, n_rows, None if names else "X")
    if description.classes is None:
        if description.link != Readout.IDENTITY:
            scores = graph("Exp", scores)
        if description.link == Readout.EXPM1:
            scores = graph.plus(scores, -1.0)
        if description.exposure is not None:
            scores = _totals(graph, scores, graph.column(values[description.exposure]))
        graph("Reshape", scores, [-1, *description.target_shape], name="prediction")
        return graph.as_model(inputs, [("prediction", DOUBLE, [ROWS, *description.target_shape])])
    shares = graph(
        "Identity", _probabilities(graph, description.link, scores), name="probabilities"
    )
    labels, kind = _labels(description.classes)
    graph("Gather", labels, _decision(graph, description, scores, shares), name="prediction")
    return graph.as_model(
        inputs, [("prediction", kind, [ROWS]), (shares, DOUBLE, [ROWS, len(labels)])]
    )
