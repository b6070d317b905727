"""A fitted linear function of a table's columns.

    f(row) = height + Σ weight · (value − centre) + Σ weight of each of the row's levels

Measuring from a centre among the data keeps a column such as 1e9 + {0, 1, 2} from costing digits.
A gap counts as its column's fill. A level that is not in the schema adds nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fastml._metrics import ratio
from fastml.data._parts import Part
from fastml.data._table import Table, as_floats
from fastml.linear.terms._features import Features
from fastml.runtime._jit import Floats, frozen, kernel
from fastml.runtime._threads import parallel_map, slices
from fastml.runtime._vectors import load, multiply_add, splat, subtract, sum_lanes

_CHUNK_CELLS = 2**18
_FEW_OUTPUTS = 8


@kernel
def _dot_rows(cells: Floats, centre: Floats, weights: Floats, outputs: Floats) -> None:
    """A row's sum runs in one order whatever its batch, which BLAS does not promise."""
    width = cells.shape[1]
    for row in range(len(cells)):
        for output in range(len(weights)):
            lanes = splat(0.0, 8)
            for at in range(0, width - 7, 8):
                shifted = subtract(load(cells, row * width + at, 8), load(centre, at, 8))
                lanes = multiply_add(shifted, load(weights, output * width + at, 8), lanes)
            total = sum_lanes(lanes)
            for at in range(np.uint64(width & -8), np.uint64(width)):
                total += (cells[row, at] - centre[at]) * weights[output, at]
            outputs[row, output] = total


@dataclass(frozen=True, eq=False)
class Equation:
    """`weights` is outputs × features. `intercept` is the value where all features are zero."""

    features: Features
    weights: Floats
    height: Floats
    intercept: Floats

    @classmethod
    def stack(cls, equations: Sequence["Equation"]) -> "Equation":
        """Equations over the same features as one, with all their outputs."""
        arrays = zip(*((each.weights, each.height, each.intercept) for each in equations))
        return cls(equations[0].features, *map(np.concatenate, arrays))

    @cached_property
    def _number_weights(self) -> Floats:
        return frozen(self.weights.take(self.features.of_numbers, axis=1))

    @cached_property
    def _level_weights(self) -> Floats:
        """Features × outputs, and a last line of zeros for the feature -1."""
        return np.ascontiguousarray(np.vstack([self.weights.T, np.zeros(len(self.weights))]))

    def _sum_numbers(self, table: Table) -> Floats:
        weights, centre = self._number_weights, frozen(self.features.centre)
        if sparse.issparse(table.numbers):
            return self.features.filled(table) @ weights.T - weights @ centre
        if len(weights) > _FEW_OUTPUTS:
            return (self.features.filled(table) - centre) @ weights.T
        outputs = np.empty((len(table), len(weights)))
        _dot_rows(as_floats(table.numbers), centre, weights, outputs)
        if not np.isfinite(outputs).all():
            _dot_rows(self.features.filled(table), centre, weights, outputs)
        return outputs

    def evaluate_chunk(self, table: Table) -> Floats:
        outputs = self._sum_numbers(table)
        for features in self.features.of_levels(table):
            outputs += self._level_weights.take(features, axis=0)
        outputs += self.height
        return outputs

    def chunks(self, table: Table) -> list[slice]:
        block = table.numbers
        width = block.nnz // max(1, len(table)) if sparse.issparse(block) else block.shape[1]
        return slices(len(table), _CHUNK_CELLS // (width + len(self.weights)))

    def evaluate(self, table: Table) -> Floats:
        """Rows × outputs."""
        table = table.conformed(self.features.schema)
        if len(chunks := self.chunks(table)) == 1:
            return self.evaluate_chunk(table)
        table, outputs = (
            table.recoded(self.features.schema),
            np.empty((len(table), len(self.height))),
        )

        def fill(rows: slice) -> None:
            outputs[rows] = self.evaluate_chunk(table.take(rows))

        parallel_map(fill, chunks, worthwhile=len(self.weights) <= _FEW_OUTPUTS)
        return outputs

    def importances(self) -> Floats:
        """Each column's share of the standard deviations that the columns give the outputs."""
        features, (means, variances) = self.features, self.features.spread()
        column = np.repeat(np.arange(len(features.schema.kinds)), np.diff(features.starts))
        width, shares, squares = len(features.schema.kinds), means * features.is_level, 0.0
        for weights in self.weights:
            own = np.bincount(column, weights**2 * (variances + shares**2), width)
            squares += (own - np.bincount(column, weights * shares, width) ** 2).clip(0)
        return ratio(np.sqrt(squares), np.sqrt(squares).sum())

    def __getstate__(self) -> dict[str, object]:
        return vars(replace(self))


def squared_errors(equation: Equation, part: Part) -> Floats:
    """The weighted sum for each output."""
    totals = np.zeros(len(equation.height))
    table = part.table.conformed(equation.features.schema).recoded(equation.features.schema)
    for rows in equation.chunks(table) if len(table) else ():
        targets = part.y[rows].reshape(rows.stop - rows.start, 1, -1)
        outputs = equation.evaluate_chunk(table.take(rows))
        errors = (outputs.reshape(len(targets), -1, targets.shape[2]) - targets) ** 2
        weights = np.ones(len(targets)) if part.weights is None else part.weights[rows]
        totals += weights @ errors.reshape(len(targets), -1)
    return totals
