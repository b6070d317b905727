"""From labelled parts to a logistic equation: freeze the design, take Newton steps, and report.

Many classes are fitted as K − 1 scores against class 0. The weights that users see are those less
their mean over the K classes, and it is their squares that the penalty adds up.
"""

import functools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml.data._class_weights import count_classes, weigh
from fastml.data._classifying import NEVER
from fastml.data._folds import hashed_folds
from fastml.data._level_review import warn_about_levels
from fastml.data._parts import InMemory, Parts, mapped, need_second_pass
from fastml.data._targets import warn_about_classes
from fastml.linear._settings import Settings
from fastml.linear.design._features_design import Design
from fastml.linear.design._gathering import Gatherer
from fastml.linear.fitted._equation import Equation
from fastml.linear.fitted._summary import Uncertainty
from fastml.linear.glm._columns import Columns, without_targets
from fastml.linear.solvers._centred import least_norm_step
from fastml.linear.solvers._cholesky import Cholesky, gram_root
from fastml.linear.solvers._newton import CONVERGED, UNBOUNDED, Objective, Optimum, Slope, minimise
from fastml.linear.solvers._primal import Primal
from fastml.linear.terms._features import Features, warn_about_dependent
from fastml.runtime._jit import Array, Floats
from fastml.runtime._limits import FastmlWarning, check_memory, warn

# Of the last step. The weights' error is about half its square, and the Hessian's about its size.
_TOLERANCE, _LARGE_TOLERANCE, _PENALISED_TOLERANCE = 1e-8, 1e-5, 5e-4
_SAMPLED_SHARE = 16
_SAMPLED_ROWS_AN_UNKNOWN = 64
_LEAST_SAMPLED_ROWS = 2**13


class NotConvergedWarning(FastmlWarning, ConvergenceWarning):
    pass


@dataclass(frozen=True, eq=False)
class Presentation:
    """The linear map from Newton's unknowns to the weights that users see."""

    features: Features
    present: Array  # (classes,), those that have weight.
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
        shown[..., np.flatnonzero(self.present)[1:], :] = scores
        shown[..., self.present, :] -= scores.sum(axis=-2, keepdims=True) / self.present.sum()
        return shown

    def intercepts(self, shown: Floats) -> Floats:
        return shown[..., 0] - shown[..., 1 + self.features.of_numbers] @ self.features.centre


@dataclass(frozen=True, eq=False)
class LogisticFit:
    presentation: Presentation
    objective: Objective
    optimum: Optimum

    def equation(self) -> Equation:
        shown, present = self.presentation(self.optimum.point), self.presentation.present
        if not present.all():
            shown[~present, 0] = NEVER
        intercept = self.presentation.intercepts(shown)
        return Equation(
            self.presentation.features, shown[:, 1:].copy(), shown[:, 0].copy(), intercept
        )

    def uncertainty(self) -> Uncertainty:
        return self._uncertainty

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        """The covariance A⁻¹HA⁻¹, from the solutions for the rows of a root of H."""
        free, hessian = self.objective.free, self.optimum.hessian
        own = hessian[np.ix_(free, free)]
        roots = np.zeros((len(sides := gram_root(own, own.diagonal())), len(free)))
        roots[:, free] = self.objective.factor(hessian).solve_for(sides)
        shown = self.presentation(roots)
        shown[..., 0] = self.presentation.intercepts(shown)
        errors = np.linalg.norm(shown, axis=0)
        errors[errors == 0] = np.nan
        return Uncertainty(errors, np.ones(len(errors)), np.inf, bool(self.objective.penalty.any()))


class Problem:
    """The rows, with their fills, levels and scales frozen, for any λ."""

    def __init__(self, parts: Parts, settings: Settings, class_weight: Any, quiet: bool) -> None:
        need_second_pass(parts.restartable, "logistic regression")
        self.settings, counts = settings, count_classes(parts, class_weight)
        self.classes, self._totals = counts.classes, counts.totals[counts.totals > 0]
        self._present, self._quiet = counts.totals > 0, quiet
        parts = mapped(parts, functools.partial(weigh, class_weight=counts.factors))
        columns = parts.reduce(Columns.of, Columns.merge)
        gram, features = columns.gram, columns.features(settings)
        if not quiet:
            warn_about_levels(features.schema, columns.levels, settings.cap, settings.declared)
            warn_about_classes(self.classes, gram.n_rows)
        self._row_weight, gappy = gram.total / gram.n_rows, bool(len(gram.terms.gaps.values))
        self._design = Design(features, self.classes[self._present], gappy)
        self._n_scores, self._parts = len(self._totals) - 1, mapped(parts, self._design.conformed)
        check_memory(
            56 * (self._n_scores * (1 + len(features))) ** 2,
            f"the Hessian of {len(self._totals):,} classes × {len(features):,} features",
            "use fewer classes or columns, or lower max_categories",
        )

    @cached_property
    def _dependence(self) -> tuple[Array, Floats]:
        """The features that depend on earlier ones, and null vectors for the levels among them."""
        features, gatherer = self._design.features, Gatherer(0, levels=self._design.indicators)
        gram = mapped(self._parts, without_targets).reduce(gatherer.measure, gatherer.merge)
        system = Primal(gram, self.settings, features).system
        cholesky = Cholesky(system.products, 0.0, system.scale)
        if not self.settings.fit_intercept:
            cholesky.add_equation(system.means * np.sqrt(system.total))
        dependent = cholesky.factor.diagonal == 0
        null = cholesky.null_vectors(np.flatnonzero(dependent & features.is_level))
        shares = system.means[: len(features)] * features.is_level * self.settings.fit_intercept
        return dependent, np.column_stack([-null @ shares, null])

    def _objective(self, parts: Parts, penalties: Floats, free: Array) -> Objective:
        n_scores, features = self._n_scores, self._design.features

        def slope_at(point: Floats, curved: bool) -> Slope:
            slope = functools.partial(self._design.slope, point.reshape(n_scores, -1), curved)
            return parts.reduce(slope, Slope.merge)

        penalty = np.append(0, penalties)
        if n_scores > 1:
            penalty = np.kron(np.eye(n_scores) - 1 / (n_scores + 1), np.diag(penalty))
        return Objective(
            slope_at, penalty, free, np.tile(self._units(features), n_scores), self._row_weight
        )

    def _units(self, features: Features) -> Floats:
        """How far a weight of 1 moves the score of a row that has its feature."""
        units, (means, variances) = np.ones(1 + len(features)), features.spread()
        offsets = means[features.of_numbers] - features.centre
        units[1 + features.of_numbers] = np.sqrt(variances[features.of_numbers] + offsets**2)
        return units

    def _fit_sample(self, start: Floats, penalties: Floats, free: Array) -> tuple[Floats, Any]:
        """A start near the optimum and a rough Hessian, from a share of many rows in memory."""
        if not isinstance(self._parts, InMemory):
            return start, None
        part = self._parts.part
        least = max(_LEAST_SAMPLED_ROWS, _SAMPLED_ROWS_AN_UNKNOWN * len(start))
        if (share := min(_SAMPLED_SHARE, len(part.table) // least)) < 4:
            return start, None
        sample = InMemory(part.take(np.flatnonzero(hashed_folds(0, share, len(part.table)) == 0)))
        brake = (
            self._row_weight * self._units(self._design.features)[1:] ** 2 / 4
        )  # On rare levels.
        rough = minimise(self._objective(sample, penalties / share + brake, free), start, 12, 0.03)
        brakes = np.diag(np.tile(np.append(0, brake), self._n_scores))
        return rough.point, share * (rough.hessian + brakes)

    def solve(self, alpha: float, max_iter: int, near: LogisticFit | None = None) -> LogisticFit:
        features, metric = self._design.features, self.settings.metric(self._design.features)
        dependent, null = np.zeros(len(features), bool), np.empty((0, 1 + len(features)))
        if alpha == 0:
            dependent, null = self._dependence
        free = np.tile(np.append(self.settings.fit_intercept, ~dependent), self._n_scores)
        start, rough = np.zeros((self._n_scores, 1 + len(features))), None
        start[:, 0] = np.log(self._totals[1:] / self._totals[0]) * self.settings.fit_intercept
        if near is None:
            start, rough = self._fit_sample(start.ravel(), alpha * metric, free)
        else:
            start = near.optimum.point * free
        objective = self._objective(self._parts, alpha * metric, free)
        tolerance = (
            _TOLERANCE if rough is None else _PENALISED_TOLERANCE if alpha else _LARGE_TOLERANCE
        )
        optimum = minimise(objective, start, max_iter, tolerance, rough)
        presentation = Presentation(features, self._present, null, metric)
        if not self._quiet:
            warn_about_dependent(features, np.flatnonzero(dependent & ~features.is_level))
        self._warn_about_end(optimum, presentation)
        return LogisticFit(presentation, objective._replace(slope_at=_no_rows), optimum)

    def _warn_about_end(self, optimum: Optimum, presentation: Presentation) -> None:
        if optimum.status == UNBOUNDED:
            steps = np.abs(presentation(optimum.last_step)).max(axis=0)
            sizes = (steps * self._units(presentation.features))[1:]
            names = presentation.features.names()
            moving = [names[at] for at in np.argsort(-sizes)[:3] if sizes[at] > 0.6 * sizes.max()]
            warn(
                f"the classes are separated, chiefly by the column {', '.join(map(repr, moving))}, "
                "so the weights grow without end; set alpha above 0, or drop the column",
                NotConvergedWarning,
            )
        elif optimum.status != CONVERGED:
            warn(
                f"logistic regression did not converge in {optimum.n_steps} steps; raise max_iter "
                "or alpha, or drop nearly dependent columns",
                NotConvergedWarning,
            )


def _no_rows(point: Floats, curved: bool) -> Slope:
    raise RuntimeError("a fit does not keep its rows")
