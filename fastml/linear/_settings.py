"""The arguments that all linear models share."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml.linear.solvers._centred import kappa
from fastml.linear.solvers._coordinate import ElasticNet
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
    l1_ratio: float = 0.0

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

    def elastic_net(self, features: Features) -> ElasticNet:
        """The penalties on each weight at λ = 1."""
        metric = self.metric(features)
        return ElasticNet((1 - self.l1_ratio) * metric, self.l1_ratio * np.sqrt(metric))
