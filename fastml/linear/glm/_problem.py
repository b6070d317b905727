"""The rows of a generalised linear model, with all that is frozen before the first step."""

import functools
from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np

from fastml.data._inputs import ClassWeight
from fastml.data._parts import Part, Parts, mapped, need_second_pass
from fastml.data._targets import refuse_weightless, warn_about_classes
from fastml.data._weighting import Weighting, count_classes
from fastml.linear._primal import Primal
from fastml.linear._settings import Settings
from fastml.linear.design._features_design import Design
from fastml.linear.design._gathering import Gatherer
from fastml.linear.design._matrix_design import MatrixRows
from fastml.linear.design._survey import ColumnSurvey
from fastml.linear.families._classes import family_of_classes
from fastml.linear.families._family import Family
from fastml.linear.families._observations import Observations, Response, observe_classes
from fastml.linear.solvers._centred import Centred
from fastml.linear.solvers._cholesky import Cholesky
from fastml.linear.solvers._newton import (
    Objective,
    Slope,
    Solver,
)
from fastml.runtime._jit import Array, Floats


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
        self.quiet = quiet
        parts = mapped(parts, observe)
        self.survey = survey = parts.reduce(
            functools.partial(ColumnSurvey.of, weighting=settings.weighting), ColumnSurvey.merge
        )
        refuse_weightless(survey.n_rows)
        self.weighting = Weighting.of(
            settings.weighting, survey.are_whole, survey.given_total, survey.n_rows
        )
        self.settings = settings._replace(unit=self.weighting.unit)
        self.features = features = survey.features(settings)
        if not quiet:
            survey.counts.review(features.schema, settings.cap, settings.declared)
        incomplete = bool(survey.numbers.missing[features.schema.number_columns].any())
        self.design = Design(features, family, incomplete)
        self.parts = mapped(parts, self.design.conformed)
        self.present = np.ones(2, bool)
        self.unused = np.zeros(len(features), bool)
        self.means = survey.targets.means

    @classmethod
    def of_classes(
        cls, parts: Parts, settings: Settings, class_weight: ClassWeight, quiet: bool
    ) -> Self:
        need_second_pass(parts.restartable, "logistic regression")
        classes, totals, factors = count_classes(parts, class_weight)
        observe = functools.partial(observe_classes, classes[totals > 0], factors)
        problem = cls(
            parts, observe, family_of_classes(int(np.count_nonzero(totals))), settings, quiet
        )
        if not quiet:
            warn_about_classes(classes, problem.survey.n_rows)
        problem.classes = classes
        problem.present = totals > 0
        problem.means = totals[totals > 0] / totals.sum()
        return problem

    @classmethod
    def of_amounts(cls, parts: Parts, settings: Settings, response: Response, quiet: bool) -> Self:
        need_second_pass(parts.restartable, "a generalised linear model")
        problem = cls(parts, response.observe, response.family, settings, quiet)
        problem.survey.check_targets(response.family)
        if (column := response.exposure_column(problem.features.schema)) is not None:
            problem.unused[problem.features.starts[column]] = True
        return problem

    def centred(self) -> Centred:
        """The features' sums of products, from one more pass."""
        gatherer = Gatherer(self.settings, levels=self.design.indicators)
        gram = mapped(self.parts, _without_targets).reduce(gatherer.measure, gatherer.merge)
        return Primal(gram, self.settings, self.features).system

    @cached_property
    def dependence(self) -> tuple[Array, Floats]:
        """The features that depend on earlier ones, and null vectors for the levels among them."""
        features = self.features
        system = self.centred()
        unused = np.flatnonzero(self.unused)
        system.products[unused] = system.products[:, unused] = system.means[unused] = 0
        cholesky = Cholesky(system.products, 0.0, system.scale)
        if not self.settings.fit_intercept:
            cholesky.add_equation(system.means * np.sqrt(system.total))
        dependent = cholesky.factor.diagonal == 0
        null = cholesky.null_vectors(np.flatnonzero(dependent & features.is_level))
        offsets = system.means[: len(features)].copy()
        offsets[features.of_numbers] -= features.centre
        return dependent, np.column_stack([-null @ offsets * self.settings.fit_intercept, null])

    def constant(self, family: Family) -> Floats:
        """The best point without any weights."""
        point = np.zeros((family.n_scores, 1 + len(self.features)))
        point[:, 0] = family.start(self.means) * self.settings.fit_intercept
        return point.ravel()

    def free(self, family: Family, held: Array) -> Array:
        """(scores, 1 + features): the unknowns that may move, where some features are `held`."""
        return np.tile(np.append(self.settings.fit_intercept, ~held), (family.n_scores, 1))

    @cached_property
    def as_matrix(self) -> Parts:
        """The parts as `MatrixRows`, with a score for every class."""
        family = self.design.family.with_every_score()
        return mapped(self.parts, functools.partial(MatrixRows, self.features, family))

    @cached_property
    def units(self) -> Floats:
        """How far a weight of 1 moves the score of a row that has its feature."""
        features = self.features
        units = np.ones(1 + len(features))
        means, variances = features.spread()
        offsets = means[features.of_numbers] - features.centre
        units[1 + features.of_numbers] = np.sqrt(variances[features.of_numbers] + offsets**2)
        return units

    @cached_property
    def _score_unit(self) -> float:
        """A change of the scores that matters: 1 under a link, and else the size of y."""
        if not self.design.family.is_quadratic:
            return 1.0
        mean = self.means[0]
        spread = np.sqrt(self.survey.targets.squares[0] / self.survey.total)
        return float(np.hypot(spread, mean * (1e-4 if self.settings.fit_intercept else 1))) or 1.0

    @cached_property
    def row_curvature(self) -> float:
        """Of a row of mean weight, at the best constant."""
        scores = self.design.family.start(self.means)[:, None]
        information = self.design.family.information(np.zeros(1, np.int32), scores)
        return float(information.max()) * self.survey.total / self.survey.n_rows

    def objective(self, slope_at: Callable[[Floats, bool], Slope], solver: Solver) -> Objective:
        units = self.units / self._score_unit

        def size_of(move: Floats) -> float:
            return float(np.abs(move.reshape(-1, len(units)) * units).max())

        return Objective(slope_at, solver, size_of, self.row_curvature * self._score_unit**2)
