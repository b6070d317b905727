"""From Newton's optimum to the weights that users see, and their standard errors.

With a Hessian and a ridge penalty, many classes are fitted as K − 1 scores against class 0. The
weights that users see are those less their mean over the K classes, and it is their squares that
the penalty adds up. The other solvers fit all K.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastml.data._weighting import Weighting
from fastml.estimator._classifier import NEVER
from fastml.linear.design._features_design import Scatter
from fastml.linear.fitted._equation import Equation
from fastml.linear.fitted._summary import NoUncertaintyError, Uncertainty
from fastml.linear.solvers._centred import least_norm_step
from fastml.linear.solvers._cholesky import gram_root
from fastml.linear.solvers._direct import Direct
from fastml.linear.terms._features import Features
from fastml.runtime._jit import Array, Floats

# A level with few rows may have next to no residuals. So a measured error is held to at least this
# share of what the noise of all rows together would give.
_LEAST_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Presentation:
    """The linear map from Newton's unknowns to the weights that users see."""

    features: Features
    present: Array  # (classes,), those that have weight. A regression counts as two.
    null: Floats  # (directions, 1 + features), along which levels can trade weight.
    metric: Floats  # (features,)

    def __call__(self, points: Floats) -> Floats:
        """From (..., unknowns) to (..., outputs, 1 + features), with the score at the centre."""
        scores = points.reshape(*points.shape[:-1], -1, 1 + len(self.features))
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


@dataclass(frozen=True, eq=False)
class Covariance:
    """A⁻¹VA⁻¹, where A is the information with the penalty, and V the variance of the gradient.

    V is the information times the dispersion; or, where weights do not say how much a row tells,
    it is measured from the rows. That is the sandwich estimate.
    """

    presentation: Presentation
    solver: Direct
    scatter: Scatter
    n_rows: float
    has_dispersion: bool
    weighting: Weighting

    def uncertainty(self) -> Uncertainty:
        return self._uncertainty

    def _errors(self, variance: Floats) -> tuple[Floats, float]:
        """From the solutions for the rows of a root of V. Also returns the trace of A⁻¹V."""
        free = self.solver.free
        own = variance[np.ix_(free, free)]
        roots = np.zeros((len(sides := gram_root(own, own.diagonal())), len(free)))
        roots[:, free] = self.solver.factor(self.scatter.information).solve_for(sides)
        shown = self.presentation(roots)
        shown[..., 0] = self.presentation.intercepts(shown)
        return np.linalg.norm(shown, axis=0), float(np.vdot(sides, roots[:, free]))

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        information, pearson, measured = self.scatter
        errors, spent = self._errors(information)
        errors[errors == 0] = np.nan
        n_scores = len(information) // (1 + len(self.presentation.features))
        freedom = self.n_rows - spent / n_scores
        if (self.has_dispersion or np.ndim(measured)) and freedom < 1e-6 * self.n_rows:
            raise NoUncertaintyError.of_few_rows(self.n_rows)
        dispersion = pearson / freedom if self.has_dispersion else 1.0
        if isinstance(measured, np.ndarray):
            intercepts = np.s_[:: 1 + len(self.presentation.features)]
            overall = (
                measured.diagonal()[intercepts].sum() / information.diagonal()[intercepts].sum()
            )
            errors = np.maximum(self._errors(measured)[0], _LEAST_SHARE * np.sqrt(overall) * errors)
            errors *= np.sqrt(self.n_rows / freedom)
        else:
            errors *= np.sqrt(dispersion)
        noise, penalised = np.full(len(errors), dispersion), bool(self.solver.ridge.any())
        return Uncertainty(errors, noise, np.inf, penalised, None, self.weighting.is_guess)
