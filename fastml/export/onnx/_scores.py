"""A model's scores, as rows × scores in float64.

ONNX's own tree operators compare in float32 or need a recent runtime, so trees are walked by a
loop of gathers.
"""

from typing import Any

import numpy as np

from fastml.additive.terms._curves import Curve
from fastml.additive.terms._cycles import Cycle
from fastml.export._description import Ensemble
from fastml.export._symbols import Symbol
from fastml.export.onnx._graph import BOOL, DOUBLE, INT64, ROWS, Graph
from fastml.linear.fitted._axes import Axis, Levels
from fastml.linear.fitted._formula import Formula, Grid
from fastml.runtime._jit import Array, Floats
from fastml.runtime._limits import check_count
from fastml.tree.growth._nodes import ABOVE_OR_MISSING

_OPERATORS = {"+": "Sum", "-": "Sub", "*": "Mul", "/": "Div"}
_MOST_BYTES = 2**31 - 2**26  # Protocol buffers end at 2 GB.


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


def _node_tables(ensemble: Ensemble, places: dict[int, int]) -> tuple[dict[str, Array], Array]:
    """By node: its input, threshold, side for NaN, set and "no" child; and the sets, end to end.

    A leaf says "no" to all and leads to itself. The set that starts at 0 is empty.
    """
    layout = ensemble.model.layout
    routes = ensemble.model.routes
    tables = []
    members = [np.zeros(1, bool)]
    starts = {}
    place_of = np.zeros(len(layout.binary) + 1, np.int64)
    place_of[[*places]] = [*places.values()]
    n_members = 1
    for tree, root in zip(ensemble.model.trees, routes.roots):
        column, form, cut, _ = tree.splits
        sets = np.zeros(len(tree), np.int64)
        is_number = ~tree.is_leaf & np.isin(column, layout.schema.number_columns)
        has_cut = is_number & (cut <= layout.n_thresholds[column])
        thresholds = np.append(layout.thresholds, np.inf)[
            np.where(has_cut, layout.starts[column] + cut - 1, -1)
        ]
        for node in np.flatnonzero(~tree.is_leaf & ~is_number).tolist():
            codes: Any = ensemble.test(tree, node).codes
            if (key := codes.tobytes()) not in starts:
                starts[key] = n_members
                n_members = n_members + len(codes)
                members.append(codes)
            sets[node] = starts[key]
        onward = root + np.where(tree.is_leaf, np.arange(len(tree)), tree.first_child)
        tables.append(
            (place_of[column], thresholds, is_number & (form == ABOVE_OR_MISSING), sets, onward)
        )
    names = "place", "threshold", "missing", "set", "onward"
    return dict(zip(names, map(np.concatenate, zip(*tables)))), np.concatenate(members)


def _step(graph: Graph, features: str, tables: dict[str, Array], members: Array) -> Any:
    """The body of the loop, which takes rows × trees of nodes one level down."""
    body = graph.inner()
    count = body.fresh()
    going = body.fresh()
    nodes = body.fresh()

    def of_nodes(name: str) -> str:
        return body("Gather", tables[name], nodes)

    cells = body("GatherElements", features, of_nodes("place"), axis=1)
    yes = body(
        "Or",
        body("Greater", cells, of_nodes("threshold")),
        body("And", body.is_missing(cells), of_nodes("missing")),
    )
    if len(members) > 1:
        start = of_nodes("set")
        codes = body("Cast", body("Where", body("Greater", start, 0), cells, 0.0), to=INT64)
        yes = body("Or", yes, body("Gather", members, body("Add", start, codes)))
    onward = body("Add", of_nodes("onward"), body("Cast", yes, to=INT64))
    inputs = [(count, INT64, []), (going, BOOL, []), (nodes, INT64, [ROWS, None])]
    return body.as_graph(
        inputs, [(body("Identity", going), BOOL, []), (onward, INT64, [ROWS, None])]
    )


def tree_scores(graph: Graph, ensemble: Ensemble, values: dict[int, str], n_rows: str) -> str:
    trees = ensemble.model.trees
    roots = ensemble.model.routes.roots.astype(np.int64)
    n_bytes = sum(map(len, trees)) * (33 + 8 * max(1, trees[0].statistic.n_classes))
    check_count(n_bytes, _MOST_BYTES, "bytes in an ONNX file", "grow fewer or smaller trees")
    nodes = graph("Expand", roots[None], graph("Concat", n_rows, [len(trees)], axis=0))
    if values:
        columns = (graph.column(graph("Cast", cells, to=DOUBLE)) for cells in values.values())
        tables, members = _node_tables(
            ensemble, {column: place for place, column in enumerate(values)}
        )
        check_count(
            n_bytes + len(members),
            _MOST_BYTES,
            "bytes in an ONNX file",
            "grow fewer or smaller trees",
        )
        step = _step(graph, graph("Concat", *columns, axis=1), tables, members)
        nodes = graph("Loop", max(int(tree.depth[-1]) for tree in trees), True, nodes, body=step)
    leaves = np.concatenate([*map(ensemble.values, trees)])
    if ensemble.model.is_voting:
        return graph("Gather", leaves[:, 0], nodes)
    running = graph(
        "CumSum", graph("Gather", leaves, nodes), 1
    )  # It adds the trees in their order.
    return graph("Div", graph("Gather", running, len(trees) - 1, axis=1), float(len(trees)))


def _ramps(graph: Graph, axis: Curve, cells: str) -> str:
    """Rows × the axis's cells: how far a row has come toward each knot, then if it is NaN."""
    if isinstance(axis, Cycle):
        arithmetic = InGraph(graph)
        cells = axis.position(arithmetic.symbol(cells), arithmetic).text
    missing = graph.is_missing(cells := graph.column(cells))
    starts = np.append(-np.inf, axis.knots[:-1])
    widths = np.append(1, np.diff(axis.knots))
    passed = graph("Div", graph.plus(graph("Where", missing, 0.0, cells), -starts), widths)
    passed = graph("Where", missing, 0.0, graph("Min", graph("Max", passed, 0.0), 1.0))
    if axis.missing_cell < 0:
        return passed
    return graph("Concat", passed, graph("Cast", missing, to=DOUBLE), axis=1)


def _read_off(graph: Graph, axis: Axis, cells: str, table: Array) -> str:
    """From a `table` with a line for each cell, to each row's line.

    A curve adds up its steps, so that no rounding turns a flat stretch against its direction.
    """
    if isinstance(axis, Levels):
        return graph(
            "Gather", np.vstack([table, np.zeros(table.shape[1])])[axis.cell_of_code], cells
        )
    assert isinstance(axis, Curve)
    steps = table.copy()
    count = len(axis.knots)
    steps[1:count] = np.diff(table[:count], axis=0)
    return graph("MatMul", _ramps(graph, axis, cells), steps)


def _grid_scores(graph: Graph, grid: Grid, values: dict[int, str]) -> str:
    first = grid.axes[0]
    table = grid.values.reshape(len(grid.values), -1)
    scores = _read_off(graph, first, values[first.column], table)
    for second in grid.axes[1:]:
        shares = _read_off(graph, second, values[second.column], np.eye(second.size))
        scores = graph("Reshape", scores, [0, *grid.values.shape[1:]])
        scores = graph("Mul", scores, graph("Unsqueeze", shares, [2]))
        scores = graph("ReduceSum", scores, [1], keepdims=0)
    return scores


def term_scores(
    graph: Graph, terms: Formula, values: dict[int, str], n_rows: str, whole: str | None
) -> str:
    """`whole` is the input, if it is one array."""
    shape = graph("Concat", n_rows, [len(terms.height)], axis=0)
    scores = graph("Expand", terms.height[None], shape)
    if terms.lines:
        columns, centres, fills, weights, for_missing = map(np.array, zip(*terms.lines))
        if whole:
            cells = graph("Gather", whole, columns, axis=1)
        else:
            cells = graph("Concat", *(graph.column(values[at]) for at in columns.tolist()), axis=1)
        missing = graph.is_missing(cells)
        if for_missing.any():
            scores = graph(
                "Add", scores, graph("MatMul", graph("Cast", missing, to=DOUBLE), for_missing)
            )
        cells = graph.plus(graph("Where", missing, fills, cells), -centres)
        scores = graph("Add", scores, graph("MatMul", cells, weights))
    for grid in terms.grids:
        scores = graph("Add", scores, _grid_scores(graph, grid, values))
    return scores
