"""What a fit leaves behind for its standard errors."""

import copy
import functools
from collections.abc import Callable

import numpy as np

from fastml.data._parts import InMemory
from fastml.linear.design._features_design import Scatter
from fastml.linear.fitted._presentation import Covariance
from fastml.linear.fitted._summary import Evidence, Uncertainty
from fastml.linear.glm._problem import Problem
from fastml.linear.glm._solving import Fit, can_keep_rows, check_hessian, direct_solver
from fastml.linear.solvers._conjugate import Conjugate
from fastml.linear.solvers._direct import Direct
from fastml.linear.solvers._newton import CONVERGED

_LEAST_CURVATURE = 0.1  # Dividing by a smaller share would magnify the rounding.


class KeptRows:
    """A fit that formed no Hessian forms one when it is asked. The rows are never saved."""

    def __init__(self, measure: Callable[[], Evidence]) -> None:
        self._measure = measure

    def uncertainty(self) -> Uncertainty:
        uncertainty = self._measure().uncertainty()
        self._measure = lambda: uncertainty
        return uncertainty


def _measure_scatter(problem: Problem, fit: Fit, sandwich: bool) -> Scatter:
    """The last Hessian spares the products of the rows whose y is 0, which may be nearly all."""
    family, optimum = problem.design.family, fit.optimum
    point, known, information = fit.point_for(family), 0.0, 0.0
    has_hessian = optimum.hessian is not None and optimum.status == CONVERGED
    if has_hessian and family.curvature_at_zero >= _LEAST_CURVATURE:
        point, known = point - optimum.last_step, 1 / family.curvature_at_zero
        information = known * optimum.hessian
    counts = problem.weighting.counts
    measure = functools.partial(problem.design.scatter, point, counts, sandwich, known)
    scatter = problem.parts.reduce(measure, Scatter.merge)
    return scatter._replace(information=information + scatter.information)


def _covariance(problem: Problem, fit: Fit, alpha: float) -> Covariance:
    """It takes one more pass, unless the last Hessian says all."""
    check_hessian(problem)
    family, survey, counts = problem.design.family, problem.survey, problem.weighting.counts
    is_weighted = not survey.are_whole or survey.given_total != survey.n_rows
    sandwich = problem.has_class_weights or (is_weighted and not counts)
    scatter = Scatter(fit.optimum.hessian, 0.0, 0.0)
    if sandwich or family.has_dispersion or fit.optimum.hessian is None:
        scatter = _measure_scatter(problem, fit, sandwich)
    held = problem.unused if alpha else problem.dependence[0]
    solver = direct_solver(problem, alpha * fit.presentation.metric, held)
    n_rows = survey.given_total if counts else survey.n_rows
    return Covariance(
        fit.presentation, solver, scatter, n_rows, family.has_dispersion, problem.weighting
    )


def evidence_of(problem: Problem, fit: Fit, alpha: float) -> Evidence | None:
    """There is none after the lasso, which has chosen its columns by the same rows."""
    if fit.method is Direct:
        return _covariance(problem, fit, alpha)
    if fit.method is not Conjugate or not can_keep_rows(problem):
        return None
    assert isinstance(problem.parts, InMemory)
    kept = copy.copy(problem)
    vars(kept).pop("as_matrix")
    kept.parts = InMemory(problem.parts.part.take(np.arange(problem.survey.n_rows)))  # Its own.
    return KeptRows(functools.partial(_covariance, kept, fit, alpha))
