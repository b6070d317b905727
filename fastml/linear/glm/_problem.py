"""From parts to a generalised linear model: freeze the design, take Newton steps, and report."""

import functools
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from fastml.data._class_weights import count_classes
from fastml.data._folds import hashed_folds
from fastml.data._level_review import warn_about_levels
from fastml.data._parts import InMemory, Part, Parts, mapped, need_second_pass
from fastml.data._targets import refuse_weightless, warn_about_classes
from fastml.linear._settings import Settings
from fastml.linear._weighting import Weighting
from fastml.linear.design._features_design import Design, Scatter
from fastml.linear.design._gathering import Gatherer
from fastml.linear.design._survey import Survey
from fastml.linear.families._classes import family_of_classes
from fastml.linear.families._family import Family
from fastml.linear.families._observations import Observations, Response, observe_classes
from fastml.linear.fitted._equation import Equation
from fastml.linear.glm._fit import Covariance, Presentation
from fastml.linear.solvers._cholesky import Cholesky
from fastml.linear.solvers._direct import Direct
from fastml.linear.solvers._newton import (
    CONVERGED,
    UNBOUNDED,
    NotConvergedWarning,
    Objective,
    Optimum,
    Slope,
    Stopping,
    minimise,
)
from fastml.linear.solvers._primal import Primal
from fastml.linear.terms._features import warn_about_dependent
from fastml.runtime._jit import Array, Floats
from fastml.runtime._limits import check_memory, warn

# Of the last step. The weights' error is about half its square, and the Hessian's about its size.
_TOLERANCE, _LARGE_TOLERANCE, _PENALISED_TOLERANCE = 1e-8, 1e-5, 5e-4
_ROUGH_START = Stopping(12, 0.03)
_SAMPLED_SHARE = 16
_SAMPLED_ROWS_AN_UNKNOWN = 64
_LEAST_SAMPLED_ROWS = 2**13


class Fit(NamedTuple):
    presentation: Presentation
    solver: Any
    optimum: Optimum

    def equation(self) -> Equation:
        return self.presentation.equation(self.optimum.point)


def _without_targets(rows: Observations) -> Part:
    return Part(rows.table, np.zeros(len(rows.table)), rows.weights)


class Problem:
    """The rows, with their fills, levels and scales frozen, for any penalty."""

    classes: Array  # Of a classifier.

    def __init__(
        self,
        parts: Parts,
        observe: Callable[[Part], Observations],
        family: Family,
        settings: Settings,
        quiet: bool,
    ) -> None:
        self.settings, self._quiet = settings, quiet
        parts = mapped(parts, observe)
        self.survey = survey = parts.reduce(Survey.of, Survey.merge)
        refuse_weightless(survey.n_rows)
        self.features = features = survey.features(settings)
        if not quiet:
            warn_about_levels(features.schema, survey.levels, settings.cap, settings.declared)
        gappy = bool(survey.numbers.missing[features.schema.number_columns].any())
        self.design = Design(features, family, gappy)
        self.parts = mapped(parts, self.design.conformed)
        self._weighting = Weighting.of(
            settings.weighting, survey.are_whole, survey.given_total, survey.n_rows
        )
        self._present, self._unused = np.ones(2, bool), np.zeros(len(features), bool)
        self._means, self._has_class_weights = survey.targets.means, False

    @classmethod
    def of_classes(cls, parts: Parts, settings: Settings, class_weight: Any, quiet: bool) -> Self:
        need_second_pass(parts.restartable, "logistic regression")
        classes, totals, factors = count_classes(parts, class_weight)
        observe = functools.partial(observe_classes, classes[totals > 0], factors)
        problem = cls(
            parts, observe, family_of_classes(int(np.count_nonzero(totals))), settings, quiet
        )
        if not quiet:
            warn_about_classes(classes, problem.survey.n_rows)
        problem.classes, problem._present = classes, totals > 0
        problem._means, problem._has_class_weights = (
            totals[totals > 0] / totals.sum(),
            bool(factors),
        )
        return problem

    @classmethod
    def of_amounts(cls, parts: Parts, settings: Settings, response: Response, quiet: bool) -> Self:
        need_second_pass(parts.restartable, "a generalised linear model")
        problem = cls(parts, response.observe, response.family, settings, quiet)
        problem.survey.check_targets(response.family)
        if (column := response.exposure_column(problem.features.schema)) is not None:
            problem._unused[problem.features.starts[column]] = True
        return problem

    @cached_property
    def _dependence(self) -> tuple[Array, Floats]:
        """The features that depend on earlier ones, and null vectors for the levels among them."""
        features, gatherer = self.features, Gatherer(0, levels=self.design.indicators)
        gram = mapped(self.parts, _without_targets).reduce(gatherer.measure, gatherer.merge)
        system, unused = Primal(gram, self.settings, features).system, np.flatnonzero(self._unused)
        system.products[unused] = system.products[:, unused] = system.means[unused] = 0
        cholesky = Cholesky(system.products, 0.0, system.scale)
        if not self.settings.fit_intercept:
            cholesky.add_equation(system.means * np.sqrt(system.total))
        dependent = cholesky.factor.diagonal == 0
        null = cholesky.null_vectors(np.flatnonzero(dependent & features.is_level))
        offsets = system.means[: len(features)].copy()
        offsets[features.of_numbers] -= features.centre
        return dependent, np.column_stack([-null @ offsets * self.settings.fit_intercept, null])

    @cached_property
    def constant(self) -> Floats:
        """The best point without any weights."""
        point = np.zeros((self.design.family.n_scores, 1 + len(self.features)))
        point[:, 0] = self.design.family.start(self._means) * self.settings.fit_intercept
        return point.ravel()

    @cached_property
    def _units(self) -> Floats:
        """How far a weight of 1 moves the score of a row that has its feature."""
        features = self.features
        units, (means, variances) = np.ones(1 + len(features)), features.spread()
        offsets = means[features.of_numbers] - features.centre
        units[1 + features.of_numbers] = np.sqrt(variances[features.of_numbers] + offsets**2)
        return units

    @cached_property
    def _score_unit(self) -> float:
        """A change of the scores that matters: 1 under a link, and else the size of y."""
        if not self.design.family.is_quadratic:
            return 1.0
        mean, spread = self._means[0], np.sqrt(self.survey.targets.squares[0] / self.survey.total)
        return float(np.hypot(spread, mean * (1e-4 if self.settings.fit_intercept else 1))) or 1.0

    @cached_property
    def _row_curvature(self) -> float:
        """Of a row of mean weight, at the best constant."""
        scores = self.design.family.start(self._means)[:, None]
        information = self.design.family.information(np.zeros(1, np.int32), scores)
        return float(information.max()) * self.survey.total / self.survey.n_rows

    def _objective(self, parts: Parts, solver: Any) -> Objective:
        units = np.tile(self._units, self.design.family.n_scores) / self._score_unit

        def slope_at(point: Floats, curved: bool) -> Slope:
            return parts.reduce(functools.partial(self.design.slope, point, curved), Slope.merge)

        def size_of(move: Floats) -> float:
            return float(np.abs(move * units).max())

        return Objective(slope_at, solver, size_of, self._row_curvature * self._score_unit**2)

    def _direct(self, penalties: Floats, free: Array) -> Direct:
        n_scores, ridge = self.design.family.n_scores, np.append(0, penalties)
        if n_scores > 1:
            ridge = np.kron(np.eye(n_scores) - 1 / (n_scores + 1), np.diag(ridge))
        return Direct(ridge, free)

    def _fit_sample(self, penalties: Floats, free: Array) -> tuple[Floats, Floats | None]:
        """A start near the optimum and a rough Hessian, from a share of many rows in memory."""
        start, family = self.constant, self.design.family
        least = max(_LEAST_SAMPLED_ROWS, _SAMPLED_ROWS_AN_UNKNOWN * len(start))
        share = min(_SAMPLED_SHARE, self.survey.n_rows // least)
        if not isinstance(self.parts, InMemory) or share < 4 or family.is_quadratic:
            return start, None
        chosen = np.flatnonzero(hashed_folds(0, share, self.survey.n_rows) == 0)
        sample = InMemory(self.parts.part.take(chosen))
        brake = (
            self._row_curvature * self._units[1:] ** 2
        )  # One more row, for the sake of rare levels.
        solver = self._direct(penalties / share + brake, free)
        rough = minimise(self._objective(sample, solver), start, _ROUGH_START)
        if rough.status != CONVERGED:  # The sample may have none of a rare event.
            return start, None
        brakes = np.diag(np.tile(np.append(0, brake), family.n_scores))
        return rough.point, share * (rough.hessian + brakes)

    def solve(self, alpha: float, max_iter: int, near: Fit | None = None) -> Fit:
        features, metric, n_scores = (
            self.features,
            self.settings.metric(self.features),
            self.design.family.n_scores,
        )
        check_memory(
            56 * len(self.constant) ** 2,
            "the Hessian of "
            + f"{n_scores + 1:,} classes × " * hasattr(self, "classes")
            + f"{len(features):,} features",
            "use fewer classes or columns, or lower max_categories",
        )
        dependent, null = self._unused, np.empty((0, 1 + len(features)))
        if alpha == 0:
            dependent, null = self._dependence
        free = np.tile(np.append(self.settings.fit_intercept, ~dependent), n_scores)
        if near is None:
            start, rough = self._fit_sample(alpha * metric, free)
        else:
            start, rough = near.optimum.point * free, None
        tolerance = (
            _TOLERANCE if rough is None else _PENALISED_TOLERANCE if alpha else _LARGE_TOLERANCE
        )
        solver = self._direct(alpha * metric, free)
        optimum = minimise(
            self._objective(self.parts, solver), start, Stopping(max_iter, tolerance), rough
        )
        fit = Fit(Presentation(features, self._present, null, metric), solver, optimum)
        if not self._quiet:
            warn_about_dependent(
                features, np.flatnonzero(dependent & ~features.is_level & ~self._unused)
            )
        self._warn_about_end(fit)
        return fit

    def covariance(self, fit: Fit) -> Covariance:
        """It takes one more pass, unless the last Hessian says all."""
        family, survey, counts = self.design.family, self.survey, self._weighting.counts
        is_weighted = not survey.are_whole or survey.given_total != survey.n_rows
        sandwich = self._has_class_weights or (is_weighted and not counts)
        scatter = Scatter(fit.optimum.hessian, 0.0, 0.0)
        if sandwich or family.has_dispersion:
            measure = functools.partial(self.design.scatter, fit.optimum.point, counts, sandwich)
            scatter = self.parts.reduce(measure, Scatter.merge)
        n_rows = survey.given_total if counts else survey.n_rows
        return Covariance(
            fit.presentation, fit.solver, scatter, n_rows, family.has_dispersion, self._weighting
        )

    def _warn_about_end(self, fit: Fit) -> None:
        if fit.optimum.status == UNBOUNDED:
            steps = np.abs(fit.presentation(fit.optimum.last_step)).max(axis=0)
            sizes, names = (steps * self._units)[1:], self.features.names()
            moving = [names[at] for at in np.argsort(-sizes)[:3] if sizes[at] > 0.6 * sizes.max()]
            warn(
                f"{self.design.family.separation}, chiefly by the column "
                f"{', '.join(map(repr, moving))}, "
                "so the weights grow without end; set alpha above 0, or drop the column",
                NotConvergedWarning,
            )
        elif fit.optimum.status != CONVERGED:
            model = "logistic" if hasattr(self, "classes") else self.design.family.name
            warn(
                f"{model} regression did not converge in {fit.optimum.n_steps} steps; "
                "raise max_iter or alpha, or drop nearly dependent columns",
                NotConvergedWarning,
            )
