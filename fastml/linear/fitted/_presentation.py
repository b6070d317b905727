"""From Newton's optimum to the weights that users see.

With a Hessian and a ridge penalty, many classes are fitted as K − 1 scores against class 0. The
weights that users see are those less their mean over the K classes, and it is their squares that
the penalty adds up. The other solvers fit all K.
"""

from dataclasses import dataclass

import numpy as np

from fastml.base._classifier import NEVER
from fastml.linear.design._features import Features
from fastml.linear.fitted._equation import Equation
from fastml.linear.solvers._centred import least_norm_step
from fastml.runtime._jit import Array, Floats


@dataclass(frozen=True, eq=False)
class Presentation:
    """The linear map from Newton's unknowns to the weights that users see."""

    features: Features
    present: Array  # (classes,), those that have weight. A regression counts as two.
    null: Floats  # (directions, 1 + features), along which levels can trade weight.
    metric: Floats  # (features,)

    @classmethod
    def plain(cls, features: Features, metric: Floats) -> "Presentation":
        """Of one score, whose unknowns are shown as they are."""
        return cls(features, np.ones(2, bool), np.empty((0, 1 + len(features))), metric)

    def __call__(self, points: Floats) -> Floats:
        """From (..., unknowns) to (..., outputs, 1 + features), with the score at the centre."""
        scores = points.reshape(*points.shape[:-1], -1, 1 + len(self.features)).copy()
        if len(self.null):
            flat = scores.reshape(-1, scores.shape[-1])
            step = least_norm_step(flat, self.null, np.append(0, self.metric))
            scores = (flat - step).reshape(scores.shape)
        if len(self.present) == 2:
            return scores
        shown = np.zeros((*scores.shape[:-2], len(self.present), scores.shape[-1]))
        if scores.shape[-2] == self.present.sum():
            shown[..., self.present, :] = scores
            shown[..., self.present, 0] -= self.intercepts(scores).mean(axis=-1, keepdims=True)
            return shown
        shown[..., np.flatnonzero(self.present)[1:], :] = scores
        shown[..., self.present, :] -= scores.sum(axis=-2, keepdims=True) / self.present.sum()
        return shown

    def intercepts(self, shown: Floats) -> Floats:
        return shown[..., 0] - shown[..., 1 + self.features.of_numbers] @ self.features.centre

    def equation(self, point: Floats) -> Equation:
        shown = self(point)
        if not self.present.all():
            shown[~self.present, 0] = NEVER
        return Equation(
            self.features, shown[:, 1:].copy(), shown[:, 0].copy(), self.intercepts(shown)
        )
