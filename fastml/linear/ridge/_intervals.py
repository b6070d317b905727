"""How far a new row's y may lie from ridge's prediction."""

import numpy as np

from fastml.data._table import Table
from fastml.linear.fitted._equation import Equation
from fastml.linear.fitted._uncertainty import Uncertainty, multiple_for
from fastml.runtime._jit import Floats


def _spread_of_gaps(equation: Equation, table: Table) -> Floats:
    """The standard deviation that a row's missing numbers would have added: (rows, targets).

    Those of several add up, as they would if the columns moved together.
    """
    features, spread = equation.features, np.zeros((len(table), len(equation.height)))
    means, variances = features.spread()
    seen = np.ones(len(features.fills))
    seen[features.flagged] -= means[features.of_flags]
    for place in np.flatnonzero(table.find_gaps()).tolist():
        own = features.of_numbers[place]
        squares = (variances[own] + (means[own] - features.fills[place]) ** 2) / seen[place]
        is_gap = np.isnan(table.column(features.schema.number_columns[place]))
        spread[is_gap] += np.abs(equation.weights[:, own]) * np.sqrt(squares)
    return spread


def _squared_margins_of_unseen(equation: Equation, table: Table, level: float) -> Floats:
    """A new level is taken for one more draw from the known ones: (rows, targets)."""
    features, squares = equation.features, np.zeros((len(table), len(equation.height)))
    for column, places in zip(table.categories, features.of_levels(table)):
        if column in features.schema.ids or not (places < 0).any():
            continue  # How the rows of an id differ is part of the noise.
        weights = equation.weights[:, features.starts[column] : features.starts[column + 1]]
        if (count := weights.shape[1]) < 2:
            raise ValueError(
                f"column {features.schema.name(column)!r} holds a new level, and had just one in "
                "training, so nothing says how its levels differ; fit a model without the column"
            )
        variances = weights.var(axis=1, ddof=1) * (1 + 1 / count)
        margins = np.abs(weights.mean(axis=1)) + multiple_for(level, count - 1) * np.sqrt(variances)
        squares[places < 0] += margins**2
    return squares


def margins_of(equation: Equation, uncertainty: Uncertainty, table: Table, level: float) -> Floats:
    """Half of each interval's width, on the fitted scale: (rows, targets)."""
    assert uncertainty.root is not None
    if uncertainty.penalised and len(equation.features) > uncertainty.freedom:
        raise ValueError(
            f"with {len(equation.features):,} weights for so few rows, the residuals do not show "
            "how far off a new row is; use fewer columns or more rows, or take the spread of the "
            "errors of cross_validate"
        )
    root = uncertainty.root.formula
    pieces = (root.scores(table.take(rows)) for rows in root.chunks(table))
    leverage = np.concatenate([np.einsum("ij,ij->i", piece, piece) for piece in pieces])
    variances = np.outer(1 + leverage, uncertainty.noise) + _spread_of_gaps(equation, table) ** 2
    squares = multiple_for(level, uncertainty.freedom) ** 2 * variances
    return np.sqrt(squares + _squared_margins_of_unseen(equation, table, level))
