"""A ridge fit, with what its standard errors need."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastml.data._weighting import Weighting
from fastml.linear._primal import Primal, squared_residuals
from fastml.linear._settings import Settings
from fastml.linear.design._gram import Gram, check_gram_size
from fastml.linear.families._amounts import Normal
from fastml.linear.fitted._covariance import Covariance
from fastml.linear.fitted._equation import Equation
from fastml.linear.fitted._presentation import Presentation
from fastml.linear.fitted._uncertainty import Uncertainty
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
class Fit:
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
        gram, equation, size = self.gram, self.equation, len(self.equation.features)
        check_gram_size(2, size)
        primal = Primal(gram, self.settings)
        features, settings = primal.features, primal.settings
        if origin_weight := settings.origin_weight(self.alpha):  # The intercept is not free.
            features = replace(features, centre=0 * features.centre)
            offsets, heights = primal.system.means[:size], equation.intercept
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
