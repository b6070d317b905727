"""What a fit leaves behind for its standard errors."""

import copy
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastml.data._parts import InMemory
from fastml.linear.design._features_design import Scatter
from fastml.linear.design._row_sample import (
    Budget,
    Population,
    RowSample,
    Squares,
    draw_rows,
    keep_rows,
)
from fastml.linear.families._observations import Observations
from fastml.linear.fitted._covariance import Covariance
from fastml.linear.fitted._uncertainty import Evidence, Uncertainty
from fastml.linear.glm._problem import Problem
from fastml.linear.glm._solving import GlmFit, can_keep_rows, check_hessian, direct_solver
from fastml.linear.solvers._conjugate import Conjugate
from fastml.linear.solvers._direct import Direct
from fastml.linear.solvers._newton import CONVERGED, UNBOUNDED
from fastml.runtime._jit import Floats

_LEAST_CURVATURE = 0.1  # Dividing by a smaller share would magnify the rounding.
_SAMPLE_TIMES = 8  # A fit costs as much as many of ridge's, and so can keep more rows.


class KeptRows:
    """A fit that formed no Hessian forms one when it is asked. The rows are never saved."""

    def __init__(self, measure: Callable[[], Evidence]) -> None:
        self._measure = measure

    def uncertainty(self) -> Uncertainty:
        uncertainty = self._measure().uncertainty()
        self._measure = lambda: uncertainty
        return uncertainty


class _RowEvidence(NamedTuple):
    scatter: Scatter | None
    sample: tuple[RowSample, ...]

    def merge(self, other: "_RowEvidence") -> "_RowEvidence":
        scatter = self.scatter and other.scatter and self.scatter.merge(other.scatter)
        return _RowEvidence(scatter, self.sample + other.sample)


def _population(problem: Problem) -> Population:
    """The targets of classes are one over the roots of their shares."""
    survey = problem.survey
    schema = problem.features.schema
    numbers = survey.numbers.take(schema.number_columns)
    targets = Squares(survey.targets.means, survey.targets.squares)
    total = survey.total
    if hasattr(problem, "classes"):
        targets = Squares(np.zeros(1), np.full(1, len(problem.means) * total))
    weights = survey.levels
    levels = {
        at: {level: weights[at][level] for level in kept} for at, kept in schema.levels.items()
    }
    for column in schema.number_columns[problem.features.flagged].tolist():
        levels[column] = {None: survey.numbers.missing[column]}
    is_mostly_zero = numbers.middles == 0
    centre = np.where(is_mostly_zero, 0, numbers.means)
    squares = numbers.squares + numbers.observed * (numbers.means - centre) ** 2
    return Population(survey.n_rows, total, Squares(centre, squares), targets, levels)


def _measure(
    scatter_of: Callable[[Observations], Scatter] | None,
    population: Population,
    shares: Floats | None,
    rows: Observations,
) -> _RowEvidence:
    """`shares` are those of the classes, if y holds classes."""
    whole, even = Budget.of(rows.table, _SAMPLE_TIMES)
    if population.n_rows <= whole or not len(rows.y):
        sample = keep_rows(rows, population.levels)
    else:
        targets = rows.y if shares is None else (shares**-0.5).take(rows.y)
        sample = draw_rows(rows, targets[:, None], population, even)
    return _RowEvidence(scatter_of and scatter_of(rows), (sample,))


def _look_again(problem: Problem, fit: GlmFit) -> tuple[Scatter, tuple[RowSample, ...]]:
    """One more pass. The last Hessian spares it the products of some rows, or of all."""
    family = problem.design.family
    optimum = fit.optimum
    point = fit.point_for(family)
    known = 0.0
    information = 0.0
    has_hessian = optimum.hessian is not None and optimum.status == CONVERGED
    if has_hessian and family.curvature_at_zero >= _LEAST_CURVATURE:
        point = point - optimum.last_step
        known = 1 / family.curvature_at_zero
        information = known * optimum.hessian
    scatter_of = None
    if family.has_dispersion or optimum.hessian is None:
        scatter_of = functools.partial(problem.design.scatter, point, known)
    shares = problem.means if hasattr(problem, "classes") else None
    measure = functools.partial(_measure, scatter_of, _population(problem), shares)
    scatter, sample = problem.parts.reduce(measure, _RowEvidence.merge)
    if scatter is None:
        return Scatter(optimum.hessian, 0.0), sample
    return scatter._replace(information=information + scatter.information), sample


def _covariance(problem: Problem, fit: GlmFit, alpha: float) -> Covariance:
    check_hessian(problem)
    family = problem.design.family
    survey = problem.survey
    weighting = problem.weighting
    scatter, sample = _look_again(problem, fit)
    return Covariance(
        replace(fit.presentation, null=fit.presentation.null[:0]),
        family,
        direct_solver(problem, alpha * fit.presentation.metric, problem.unused),
        scatter.information,
        fit.point_for(family)[None],
        np.full(1, scatter.pearson),
        weighting,
        survey.given_total if weighting.counts else survey.n_rows,
        sample,
        endless=fit.optimum.last_step if fit.optimum.status == UNBOUNDED else None,
    )


def evidence_of(problem: Problem, fit: GlmFit, alpha: float) -> Evidence | None:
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
