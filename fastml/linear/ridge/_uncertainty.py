"""The covariance of ridge's weights, σ²·A⁻¹GA⁻¹, in square-root form.

With G = RᵀR, it is the sum of the outer products of the solutions for the rows of R as right-hand
sides, and for one target that is all mean. So it comes from the solver of the fit, whatever the
intercept, and stays accurate where A⁻¹ is huge along directions in which G is zero.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastml.data._weighting import Weighting
from fastml.linear._settings import Settings
from fastml.linear.design._gram import Gram, check_gram_size
from fastml.linear.fitted._equation import Equation
from fastml.linear.fitted._summary import NoUncertaintyError, Uncertainty
from fastml.linear.solvers._cholesky import gram_root
from fastml.linear.solvers._primal import Primal, squared_residuals
from fastml.runtime._jit import Floats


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
        gram, size = self.gram, len(self.equation.features)
        check_gram_size(1, 2 * size)
        primal = Primal(gram, self.settings)
        system, unit = primal.system, gram.total**-0.5
        products = system.products[:, :size]
        sides = np.vstack([gram_root(products, system.scale), np.zeros(size)])
        means = np.concatenate([system.means[:size], np.zeros(len(sides) - 1), [unit]])
        probes = system._replace(products=np.hstack([products, sides.T]), means=means)
        root, _, dependent = primal.solve_for(probes, self.alpha)
        at_mean = root.height[-1] + root.weights[-1] @ primal.offsets[:size]
        weighting = Weighting.of(
            self.settings.weighting, gram.weights_count, gram.total, gram.n_rows
        )
        n_rows = gram.total if weighting.counts else gram.n_rows
        freedom = n_rows - np.vdot(sides, root.weights) - at_mean / unit
        if freedom < 1e-6 * n_rows:
            raise NoUncertaintyError.of_few_rows(n_rows)
        squares = self.squared_errors
        if squares is None:
            squares = squared_residuals(gram, self.equation)[0].clip(0)
        lengths = np.linalg.norm(np.column_stack([root.intercept, root.weights]), axis=0)
        lengths[dependent + 1] = np.nan
        lengths[0] = lengths[0] if self.settings.fit_intercept else np.nan
        errors, row_weight = np.outer(np.sqrt(squares / freedom), lengths), gram.total / n_rows
        scaled = (
            np.sqrt(row_weight) * each for each in (root.weights, root.height, root.intercept)
        )
        root = Equation(root.features, *scaled)
        noise = squares / freedom / row_weight
        return Uncertainty(errors, noise, freedom, self.alpha > 0, root, weighting.is_guess)
