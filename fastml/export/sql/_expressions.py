"""Trees and terms as expressions over the columns that `Inputs` has read."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fastml.additive.terms._curves import Curve
from fastml.export._description import Ensemble
from fastml.export.sql._inputs import Inputs
from fastml.export.sql._layout import case
from fastml.linear.fitted._axes import Axis, Levels
from fastml.linear.fitted._formula import Grid, Line
from fastml.runtime._jit import Floats
from fastml.tree.fitted._tree import Tree


def tree_expressions(
    inputs: Inputs, ensemble: Ensemble, tree: Tree, results: Sequence[Sequence[str]]
) -> Iterator[str]:
    """One for each list of the nodes' `results`.

    A CASE runs on down the larger child, so the nesting is at most log₂ of the leaves.
    """
    sizes = tree.below(np.ones(len(tree)))
    chosen = {}
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        no = int(tree.first_child[node])
        answer = bool(sizes[no + 1] <= sizes[no])
        chosen[node] = inputs.meets(ensemble.test(tree, node), answer), no + answer, no + 1 - answer

    def expression(node: int, own: Sequence[str]) -> str:
        branches = []
        while node in chosen:
            condition, smaller, node = chosen[node]
            branches.append((condition, expression(smaller, own)))
        while branches and branches[-1][1] == own[node]:
            branches.pop()
        return case(branches, own[node])

    return (expression(0, own) for own in results)


def line_expression(inputs: Inputs, line: Line, score: int) -> str:
    number = inputs.dialect.number
    name = inputs.names[line.column]
    value = f"COALESCE({name}, {inputs.dialect.exact(line.fill)})"
    slope = f"{number(line.weights[score])} * ({value} - {inputs.dialect.exact(line.centre)})"
    if not line.for_missing[score]:
        return slope
    at_missing = line.weights[score] * (line.fill - line.centre) + line.for_missing[score]
    return case([(f"{name} IS NULL", number(at_missing))], slope)


def _along(inputs: Inputs, axis: Axis, values: Floats, inner: Callable[[Floats], str]) -> str:
    """`inner` makes an expression of the `values` at one cell."""
    name = inputs.along(axis)
    dialect = inputs.dialect
    nothing = inputs.dialect.number(0)
    at = [*map(inner, values), nothing]
    if isinstance(axis, Levels):
        cells = axis.cell_of_code
        listed = [cell for cell in range(axis.size) if at[cell] != at[cells[0]]]
        return case(
            ((inputs.among(axis.column, cells == cell), at[cell]) for cell in listed), at[cells[0]]
        )
    assert isinstance(axis, Curve)
    knots = [*map(dialect.exact, axis.knots)]
    branches = [(f"{name} IS NULL", at[axis.missing_cell]), (f"{name} <= {knots[0]}", at[0])]
    for cell, width in enumerate(np.diff(axis.knots)):
        share = f"({name} - {knots[cell]}) / {dialect.number(width)}"
        if values.ndim == 1:
            between = f"{at[cell]} + {dialect.number(values[cell + 1] - values[cell])} * ({share})"
        else:
            between = f"(1 - {share}) * {at[cell]} + {share} * {at[cell + 1]}"
        branches.append((f"{name} < {knots[cell + 1]}", between))
    return case(branches, at[len(knots) - 1])


def grid_expression(inputs: Inputs, grid: Grid, score: int) -> str:
    def curve(values: Floats) -> str:
        return _along(inputs, grid.axes[-1], values, inputs.dialect.number)  # type: ignore[arg-type]

    values = grid.values[..., score]
    return curve(values) if values.ndim == 1 else _along(inputs, grid.axes[0], values, curve)
