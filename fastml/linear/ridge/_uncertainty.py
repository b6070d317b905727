"""A ridge fit, with what its standard errors and its prediction intervals need."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastml.data._table import Table
from fastml.data._weighting import Weighting
from fastml.linear._primal import Primal, squared_residuals
from fastml.linear._settings import Settings
from fastml.linear.design._gram import Gram, check_gram_size
from fastml.linear.families._amounts import Normal
from fastml.linear.fitted._covariance import Covariance
from fastml.linear.fitted._equation import Equation
from fastml.linear.fitted._presentation import Presentation
from fastml.linear.fitted._uncertainty import Uncertainty, multiple_for
from fastml.linear.solvers._centred import Centred
from fastml.linear.solvers._direct import Direct
from fastml.runtime._jit import Floats


def _information(system: Centred, offsets: Floats) -> Floats:
    """Of the intercept and the features, whose means lie at these `offsets` from their centres."""
    means = np.append(1, offsets)
    information = system.total * np.outer(means, means)
    information[1:, 1:] += system.products[:, : len(offsets)]
    return information


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """A dual or iterated fit has no `gram`, unless it is small.

    `squared_errors` comes from the rows where the fit is so close that the Gram's would cancel.
    """

    equation: Equation
    target_shape: tuple[int, ...]
    gram: Gram | None
    settings: Settings
    alpha: float
    squared_errors: Floats | None = None  # (targets,)

    def uncertainty(self) -> Uncertainty:
        return self._uncertainty

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        assert self.gram is not None
        gram = self.gram
        equation = self.equation
        size = len(self.equation.features)
        check_gram_size(2, size)
        primal = Primal(gram, self.settings)
        features = primal.features
        settings = primal.settings
        if origin_weight := settings.origin_weight(self.alpha):  # The intercept is not free.
            features = replace(features, centre=0 * features.centre)
            offsets = primal.system.means[:size]
            heights = equation.intercept
        else:
            moved = features.centre - equation.features.centre
            offsets = primal.offsets[:size]
            heights = equation.height + equation.weights[:, features.of_numbers] @ moved
        penalties = np.append(
            origin_weight if settings.fit_intercept else 0, self.alpha * primal.metric
        )
        squares = self.squared_errors
        if squares is None:
            squares = squared_residuals(gram, equation)[0].clip(0)
        weighting = Weighting.of(settings.weighting, gram.weights_count, gram.total, gram.n_rows)
        return Covariance(
            Presentation.plain(features, primal.metric),
            Normal(),
            Direct(penalties, np.append(settings.fit_intercept, np.ones(size, bool))),
            _information(primal.system, offsets),
            np.column_stack([heights, equation.weights]),
            squares,
            weighting,
            gram.total if weighting.counts else gram.n_rows,
            gram.sample,
            exactly_normal=True,
        ).uncertainty()


def _spread_of_missing(equation: Equation, table: Table) -> Floats:
    """The standard deviation that a row's missing numbers would have added: (rows, targets).

    Those of several add up, as they would if the columns moved together.
    """
    features = equation.features
    spread = np.zeros((len(table), len(equation.height)))
    means, variances = features.spread()
    seen = np.ones(len(features.fills))
    seen[features.flagged] -= means[features.of_flags]
    for place in np.flatnonzero(table.find_missing()).tolist():
        own = features.of_numbers[place]
        squares = (variances[own] + (means[own] - features.fills[place]) ** 2) / seen[place]
        is_missing = np.isnan(table.column(features.schema.number_columns[place]))
        spread[is_missing] += np.abs(equation.weights[:, own]) * np.sqrt(squares)
    return spread


def _squared_margins_of_unseen(equation: Equation, table: Table, level: float) -> Floats:
    """A new level is taken for one more draw from the known ones: (rows, targets)."""
    features = equation.features
    squares = np.zeros((len(table), len(equation.height)))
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
    variances = np.outer(1 + leverage, uncertainty.noise) + _spread_of_missing(equation, table) ** 2
    squares = multiple_for(level, uncertainty.freedom) ** 2 * variances
    return np.sqrt(squares + _squared_margins_of_unseen(equation, table, level))
