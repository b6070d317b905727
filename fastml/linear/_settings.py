"""The arguments that all linear models share."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml.linear.solvers._centred import kappa
from fastml.linear.terms._features import Features
from fastml.runtime._jit import Floats


class Settings(NamedTuple):
    """All of an estimator's choices but λ. A `fill` of None is the mean."""

    fit_intercept: bool
    penalize_intercept: bool
    fill: float | None
    cap: int
    declared: Any = None
    standardize: bool = False
    weighting: str = "auto"

    def origin_weight(self, alpha: float) -> float:
        return math.inf if not self.fit_intercept else alpha * self.penalize_intercept

    def kappa(self, alpha: float, total: float) -> float:
        return kappa(self.origin_weight(alpha), total)

    def metric(self, features: Features) -> Floats:
        """The penalty on each squared weight at λ = 1."""
        metric = np.ones(len(features))
        if self.standardize:
            variances = features.spread().variances[features.of_numbers]
            metric[features.of_numbers] = np.where(variances > 0, variances, 1)
        return metric
