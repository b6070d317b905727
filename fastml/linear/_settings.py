"""The arguments that all linear models share."""

import math
from typing import NamedTuple

import numpy as np

from fastml.data._inputs import ColumnChoice
from fastml.data._level_review import LevelCounts
from fastml.data._parts import Part
from fastml.data._weighting import Weighting, declared_copies
from fastml.linear.design._features import Features
from fastml.linear.solvers._centred import kappa
from fastml.linear.solvers._coordinate import ElasticNet
from fastml.runtime._jit import Floats


class Settings(NamedTuple):
    """All of an estimator's choices but λ. A `fill` of None is the mean.

    Relative weights count as if their mean were 1. They stay as they are, and the penalty is
    multiplied by that `unit` instead.
    """

    fit_intercept: bool
    penalize_intercept: bool
    fill: float | None
    cap: int
    declared: ColumnChoice = None
    standardize: bool = False
    weighting: str = "auto"
    l1_ratio: float = 0.0
    flags_missing: bool = False  # Whether "is missing" gets a weight.
    unit: float = 1.0

    def for_rows(self, are_whole: bool, total: float, n_rows: int) -> "Settings":
        """From what is known of the `n_rows` positive weights."""
        return self._replace(unit=Weighting.of(self.weighting, are_whole, total, n_rows).unit)

    def count_levels(self, part: Part) -> LevelCounts:
        copies = declared_copies(self.weighting, part.weights)
        return LevelCounts.of(part.table, part.weights, copies)

    def origin_weight(self, alpha: float) -> float:
        return math.inf if not self.fit_intercept else alpha * self.unit * self.penalize_intercept

    def kappa(self, alpha: float, total: float) -> float:
        return kappa(self.origin_weight(alpha), total)

    def _scales(self, features: Features) -> Floats:
        """The variances by which `standardize` scales. An indicator has no unit, so it gets 1."""
        scales = np.ones(len(features))
        if self.standardize:
            variances = features.spread().variances
            is_scaled = (variances > 0) & ~features.is_indicator
            scales[is_scaled] = variances[is_scaled]
        return scales

    def metric(self, features: Features) -> Floats:
        """The penalty on each squared weight at λ = 1."""
        return self.unit * self._scales(features)

    def elastic_net(self, features: Features) -> ElasticNet:
        """The penalties on each weight at λ = 1."""
        scales = self._scales(features)
        penalty = ElasticNet((1 - self.l1_ratio) * scales, self.l1_ratio * np.sqrt(scales))
        return penalty.times(self.unit)
