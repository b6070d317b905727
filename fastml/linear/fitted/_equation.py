"""A fitted linear function of a table's columns.

    f(row) = height + Σ weight · (value − centre) + Σ weight of each of the row's levels

Measuring from a centre among the data keeps a column such as 1e9 + {0, 1, 2} from costing digits.
A missing value counts as its column's fill. A level that is not in the schema adds nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastml.base._metrics import ratio
from fastml.data._parts import Part
from fastml.linear.design._features import Features
from fastml.linear.fitted._formula import Formula, Lines, Lookups, TermGroup
from fastml.runtime._jit import Floats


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
    def formula(self) -> Formula:
        groups: list[TermGroup] = [Lines(self.features, self.weights)]
        if self.features.schema.levels:
            groups.append(Lookups(self.features, self.weights))
        return Formula(self.features.schema, self.height, groups)

    def column_means(self) -> Floats | None:
        """What each column adds to the training rows on average: columns × outputs, if known."""
        features = self.features
        n_columns = len(self.features.schema.kinds)
        if features.known_spread is None:
            return None
        offsets = features.known_spread.means.copy()
        means = np.zeros((n_columns, len(self.height)))
        offsets[features.of_numbers] -= features.centre
        columns = np.repeat(np.arange(n_columns), np.diff(features.starts))
        np.add.at(means, columns, offsets[:, None] * self.weights.T)
        return means

    def importances(self) -> Floats:
        """Each column's share of the standard deviations that the columns give the outputs."""
        features = self.features
        means, variances = self.features.spread()
        column = np.repeat(np.arange(len(features.schema.kinds)), np.diff(features.starts))
        width = len(features.schema.kinds)
        shares = means * features.is_level
        squares = 0.0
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
    for rows in equation.formula.chunks(table) if len(table) else ():
        targets = part.y[rows].reshape(rows.stop - rows.start, 1, -1)
        outputs = equation.formula.scores_of_chunk(table.take(rows))
        errors = (outputs.reshape(len(targets), -1, targets.shape[2]) - targets) ** 2
        weights = np.ones(len(targets)) if part.weights is None else part.weights[rows]
        totals += weights @ errors.reshape(len(targets), -1)
    return totals
