"""The normal family at every λ and in every fold, from one pass over the rows."""

import numpy as np

from fastml.linear._primal import Primal
from fastml.linear._settings import Settings
from fastml.linear.design._gram import Gram
from fastml.linear.fitted._equation import Equation
from fastml.linear.solvers._cholesky import VANISHING
from fastml.linear.solvers._coordinate import lasso_path
from fastml.runtime._jit import Floats


class GramPath:
    """Of a Gram matrix of one fold."""

    def __init__(self, gram: Gram, settings: Settings) -> None:
        self._primal = Primal(gram, settings)
        self.settings = self._primal.settings
        self.features = self._primal.features
        total, means, products, scale = self._primal.system
        if not settings.fit_intercept:
            products = products + total * np.outer(means[:-1], means)
        is_varying = products.diagonal() > VANISHING * scale
        self._hessian = products[:, :-1] * is_varying * is_varying[:, None]
        self._gradient = -products[:, -1] * is_varying
        self._penalty = self.settings.elastic_net(self.features)

    def least_zeroing_alpha(self) -> float:
        return float((np.abs(self._gradient) / self._penalty.lasso).max(initial=0))

    def equations(self, alphas: Floats) -> Equation:
        """One output for each λ. They must descend."""
        if not self.settings.l1_ratio:
            return Equation.stack([self._primal.solve(alpha).equation for alpha in alphas.tolist()])
        features = self.features
        start = np.zeros(len(self.features))
        weights, is_exact = lasso_path(self._hessian, self._gradient, self._penalty, alphas, start)
        if not is_exact:
            raise ValueError(
                "the lasso did not converge at every alpha; leave out the smallest, or drop nearly "
                "dependent columns"
            )
        at_centre = weights[:, features.of_numbers] @ features.centre
        if not self.settings.fit_intercept:
            return Equation(features, weights, at_centre, np.zeros(len(alphas)))
        height = self._primal.system.means[-1] - weights @ self._primal.offsets[:-1]
        return Equation(features, weights, height, height - at_centre)
