"""Choose the inner solver that suits a problem and its penalty, and take Newton steps with it.

             a Hessian       no Hessian
ridge        Direct          Conjugate
lasso        Coordinate      Columnwise
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml.data._parts import InMemory, Parts
from fastml.linear.design._features import warn_about_dependent
from fastml.linear.design._features_design import Design
from fastml.linear.design._matrix_design import implicit_slope
from fastml.linear.families._family import Family
from fastml.linear.fitted._equation import Equation
from fastml.linear.fitted._presentation import Presentation
from fastml.linear.glm._problem import Problem
from fastml.linear.glm._rough_sample import rough_sample
from fastml.linear.solvers._columnwise import Columnwise
from fastml.linear.solvers._conjugate import Conjugate
from fastml.linear.solvers._coordinate import Coordinate, ElasticNet
from fastml.linear.solvers._direct import Direct
from fastml.linear.solvers._newton import (
    CONVERGED,
    UNBOUNDED,
    NotConvergedWarning,
    Optimum,
    Slope,
    Solver,
    Stopping,
    minimise,
)
from fastml.runtime._blas import serial_blas
from fastml.runtime._jit import Array, Floats
from fastml.runtime._limits import TooLargeError, check_memory, warn

MAX_ITER = 100  # The estimators' default.
# Of the last step. The weights' error is about half its square, and the Hessian's about its size.
_TOLERANCE, _LARGE_TOLERANCE, _PENALISED_TOLERANCE = 1e-8, 1e-5, 5e-4
_IMPLICIT_TOLERANCE = 2e-5  # That last step leaves a hundredth of itself.
_ROUGH_START = Stopping(12, 0.03)
_SAMPLED_SHARE = 16
_SAMPLED_ROWS_AN_UNKNOWN = 64
_LEAST_SAMPLED_ROWS = 2**13
# A Hessian takes a Gram matrix for each pair of classes. Conjugate gradients soon beat that.
_MANY_CLASSES, _MANY_UNKNOWNS = 8, 1500
# Coordinate descent on the columns beats it only where the rows are few.
_LASSO_UNKNOWNS = (500, 4000)
_LASSO_ROWS_A_CLASS = 250
_MOST_KEPT_ENTRIES = 2**24  # A fit without a Hessian keeps its rows, in case `summary` needs one.
_PRODUCTS_BEFORE_GIVING_UP, _MOST_PRODUCTS = 300, 5000  # In one step.


class GlmFit(NamedTuple):
    """`method` is the solver's class."""

    presentation: Presentation
    method: type
    optimum: Optimum

    def equation(self) -> Equation:
        return self.presentation.equation(self.optimum.point)

    def point_for(self, family: Family) -> Floats:
        """With a score for every class, or for all but the first, as the family has them."""
        lines = self.optimum.point.reshape(-1, 1 + len(self.presentation.features))
        if len(lines) < family.n_scores:
            lines = np.vstack([np.zeros(lines.shape[1]), lines])
            return (lines - lines.mean(axis=0)).ravel()
        return (lines[1:] - lines[0] if len(lines) > family.n_scores else lines).ravel()


def check_hessian(problem: Problem) -> None:
    n_scores = problem.design.family.n_scores
    n_features = len(problem.features)
    classes = f"{n_scores + 1:,} classes × " if hasattr(problem, "classes") else ""
    check_memory(
        56 * (n_scores * (1 + n_features)) ** 2,
        f"the Hessian of {classes}{n_features:,} features",
        "use fewer classes or columns, or lower max_categories; at alpha above 0 a fit needs none",
    )


def _can_hold_hessian(problem: Problem) -> bool:
    try:
        check_hessian(problem)
    except TooLargeError:
        return False
    return True


def can_keep_rows(problem: Problem) -> bool:
    if not isinstance(problem.parts, InMemory):
        return False
    table = problem.parts.part.table
    n_numbers = (
        table.numbers.nnz if sparse.issparse(table.numbers) else np.prod(table.numbers.shape)
    )
    return bool(n_numbers + len(table) * len(table.categories) <= _MOST_KEPT_ENTRIES)


def _is_hessian_quicker(problem: Problem) -> bool:
    n_rows = problem.survey.n_rows
    n_scores = problem.design.family.n_scores
    n_unknowns = n_scores * len(problem.features)
    has_few_classes = n_scores + 1 < _MANY_CLASSES
    if not problem.settings.l1_ratio:
        return has_few_classes and n_unknowns <= _MANY_UNKNOWNS
    is_narrow = bool(n_unknowns <= np.clip(n_rows, *_LASSO_UNKNOWNS))
    return is_narrow and (has_few_classes or n_rows >= _LASSO_ROWS_A_CLASS * n_scores)


def _wants_hessian(problem: Problem) -> bool:
    """Out of memory each product with a Hessian is a pass, so there it pays if it fits at all."""
    is_wanted = _is_hessian_quicker(problem) or not can_keep_rows(problem)
    return is_wanted and _can_hold_hessian(problem)


def slope_of(design: Design, parts: Parts) -> Callable[[Floats, bool], Slope]:
    def slope_at(point: Floats, curved: bool) -> Slope:
        return parts.reduce(functools.partial(design.slope, point, curved), Slope.merge)

    return slope_at


def direct_solver(problem: Problem, penalties: Floats, held: Array) -> Direct:
    """The penalty is on the weights less their mean over the classes."""
    family = problem.design.family
    ridge = np.append(0, penalties)
    if family.n_scores > 1:
        ridge = np.kron(np.eye(family.n_scores) - 1 / (family.n_scores + 1), np.diag(ridge))
    return Direct(ridge, problem.free(family, held).ravel())


def _on_every_score(penalty: ElasticNet, family: Family) -> ElasticNet:
    return ElasticNet(*(np.tile(np.append(0, each), family.n_scores) for each in penalty))


class _Solving:
    """One penalty. A fit that is `near` gives the start."""

    def __init__(self, problem: Problem, alpha: float, max_iter: int, near: GlmFit | None) -> None:
        self._problem = problem
        self._alpha = alpha
        self._max_iter = max_iter
        self._near = near
        self.penalty = problem.settings.elastic_net(problem.features).times(alpha)
        self._held = problem.unused
        self._null = np.empty((0, 1 + len(problem.features)))

    def _start(self, family: Family) -> Floats:
        if self._near is None:
            return self._problem.constant(family)
        return self._near.point_for(family) * self._problem.free(family, self._held).ravel()

    def _fit(self, solver: Any, optimum: Optimum) -> GlmFit:
        problem = self._problem
        metric = problem.settings.metric(problem.features)
        return GlmFit(
            Presentation(problem.features, problem.present, self._null, metric),
            type(solver),
            optimum,
        )

    def _from_sample(
        self, design: Design, solver_of: Callable[[ElasticNet], Solver]
    ) -> tuple[Floats, Floats | None]:
        """A start near the optimum and a rough Hessian, from a share of many rows in memory."""
        problem = self._problem
        start = self._start(design.family)
        least = max(_LEAST_SAMPLED_ROWS, _SAMPLED_ROWS_AN_UNKNOWN * len(start))
        share = min(_SAMPLED_SHARE, problem.survey.n_rows // least)
        if not isinstance(problem.parts, InMemory) or share < 4 or self._near is not None:
            return start, None
        slope_at = slope_of(design, InMemory(rough_sample(problem, problem.parts.part, share)))
        # One more row of the sample, for rare levels.
        brake = share * problem.row_curvature * problem.units[1:] ** 2
        braked = self.penalty._replace(ridge=self.penalty.ridge + brake)
        rough = minimise(problem.objective(slope_at, solver_of(braked)), start, _ROUGH_START)
        if rough.status != CONVERGED:
            return start, None
        brakes = np.diag(np.tile(np.append(0, brake), design.family.n_scores))
        return rough.point, rough.hessian + brakes

    def _with_hessian(self, design: Design, solver_of: Callable[[ElasticNet], Solver]) -> GlmFit:
        problem = self._problem
        solver = solver_of(self.penalty)
        objective = problem.objective(slope_of(design, problem.parts), solver)
        if design.family.is_quadratic:  # Its first Hessian is its last.
            first = objective.slope_at(start := self._start(design.family), True)
            stopping = Stopping(self._max_iter, _TOLERANCE, exact=False)
            return self._fit(solver, minimise(objective, start, stopping, first.hessian, first))
        start, rough = self._from_sample(design, solver_of)
        loose = _PENALISED_TOLERANCE if self._alpha else _LARGE_TOLERANCE
        stopping = Stopping(self._max_iter, _TOLERANCE if rough is None else loose)
        return self._fit(solver, minimise(objective, start, stopping, rough))

    def _without_hessian(self, solver: Solver) -> GlmFit:
        problem = self._problem
        objective = problem.objective(functools.partial(implicit_slope, problem.as_matrix), solver)
        start = self._start(problem.design.family.with_every_score())
        with serial_blas():
            optimum = minimise(objective, start, Stopping(self._max_iter, _IMPLICIT_TOLERANCE))
        return self._fit(solver, optimum._replace(hessian=None))

    def directly(self) -> GlmFit:
        problem = self._problem
        check_hessian(problem)
        if self._alpha == 0:
            self._held, self._null = problem.dependence
        fit = self._with_hessian(
            problem.design, lambda penalty: direct_solver(problem, penalty.ridge, self._held)
        )
        if not problem.quiet:
            dependent = self._held & ~problem.features.is_level & ~problem.unused
            warn_about_dependent(problem.features, np.flatnonzero(dependent))
        return fit

    def by_conjugate_gradients(self) -> GlmFit:
        """Where they converge badly, a Hessian is used after all if there is room."""
        problem = self._problem
        family = self._problem.design.family.with_every_score()
        free = problem.free(family, self._held)
        has_way_out = _can_hold_hessian(problem)
        ridge = _on_every_score(self.penalty, family).ridge.reshape(free.shape)
        most = _PRODUCTS_BEFORE_GIVING_UP if has_way_out else _MOST_PRODUCTS
        fit = self._without_hessian(solver := Conjugate(ridge, free, most, has_way_out))
        return self.directly() if solver.has_given_up else fit

    def by_coordinates(self) -> GlmFit:
        family = self._problem.design.family.with_every_score()
        free = self._problem.free(family, self._held)
        intercepts = np.arange(free.size) % free.shape[1] == 0
        return self._with_hessian(
            self._problem.design._replace(family=family),
            lambda penalty: Coordinate(_on_every_score(penalty, family), free.ravel(), intercepts),
        )

    def by_columns(self) -> GlmFit:
        family = self._problem.design.family.with_every_score()
        free = self._problem.free(family, self._held)
        return self._without_hessian(Columnwise(_on_every_score(self.penalty, family), free))


def _check_end(problem: Problem, fit: GlmFit, max_iter: int) -> None:
    """Weights short of the optimum are refused, unless the user has lowered `max_iter`."""
    family = problem.design.family
    if fit.optimum.status == UNBOUNDED:
        steps = np.abs(fit.presentation(fit.optimum.last_step)).max(axis=0)
        sizes = (steps * problem.units)[1:]
        names = problem.features.names()
        moving = [names[at] for at in np.argsort(-sizes)[:3] if sizes[at] > 0.6 * sizes.max()]
        warn(
            f"{family.separation}, chiefly by the column {', '.join(map(repr, moving))}, "
            "so the weights grow without end; set alpha above 0, or drop the column",
            NotConvergedWarning,
        )
    elif fit.optimum.status != CONVERGED:
        name = "logistic" if hasattr(problem, "classes") else family.name
        is_used_up = fit.optimum.n_steps == max_iter
        arguments = "max_iter or alpha" if is_used_up else "alpha"
        message = (
            f"{name} regression did not converge in {fit.optimum.n_steps} steps; raise "
            f"{arguments}, or drop nearly dependent columns"
        )
        if not is_used_up or max_iter >= MAX_ITER:
            raise ValueError(message)
        warn(message, NotConvergedWarning)


def solve(problem: Problem, alpha: float, max_iter: int, near: GlmFit | None = None) -> GlmFit:
    solving = _Solving(problem, alpha, max_iter, near)
    if alpha > 0 and problem.settings.l1_ratio > 0:
        fit = solving.by_coordinates() if _wants_hessian(problem) else solving.by_columns()
    elif alpha > 0 and not _wants_hessian(problem):
        fit = solving.by_conjugate_gradients()
    else:
        fit = solving.directly()
    _check_end(problem, fit, max_iter)
    return fit


def least_zeroing_alpha(problem: Problem) -> float:
    """The least λ at which the lasso leaves no weight."""
    family = problem.design.family.with_every_score()
    slope_at = slope_of(problem.design._replace(family=family), problem.parts)
    gradient = slope_at(problem.constant(family), False).gradient.reshape(family.n_scores, -1)
    lasso = problem.settings.elastic_net(problem.features).lasso
    return float((np.abs(gradient[:, 1:]) / lasso)[:, ~problem.unused].max(initial=0))
