"""Fit a generalised linear model at every λ, on all rows and in each fold."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from fastml.base._metrics import LEAST_PROBABILITY
from fastml.data._cells import as_list
from fastml.data._folds import naming_fold
from fastml.data._inputs import Model
from fastml.data._parts import InMemory, Part, Parts
from fastml.data._targets import Labels, class_positions
from fastml.linear._alpha_grid import alphas_of_gram, own_variances, ridge_alphas, search_down
from fastml.linear._primal import squared_residuals
from fastml.linear.design._gathering import FoldAssignment, Gatherer
from fastml.linear.fitted._equation import Equation
from fastml.linear.glm._gram_path import GramPath
from fastml.linear.glm._problem import Problem
from fastml.linear.glm._solving import GlmFit, least_zeroing_alpha, solve
from fastml.runtime._jit import Array, Floats

_PATH_LENGTH = 100
_WIDEST_FACTORISED = 2048
# The least λ of a lasso's path, as a share of the greatest. Wide data are fitted exactly by then.
_PATH_END, _WIDE_PATH_END = 1e-3, 1e-2


class Paths(NamedTuple):
    """`model_at` makes the fitted model of one of the `alphas`, by its place."""

    alphas: Floats
    losses: Floats  # (folds, alphas), the weighted sums over the test rows.
    totals: Floats  # (folds,), the weight of those rows.
    weights: Floats  # (alphas, outputs, features), of the fits to all rows.
    model_at: Callable[[int], Any]


def _lasso_alphas(greatest: float, is_wide: bool) -> Floats:
    end = _WIDE_PATH_END if is_wide else _PATH_END
    return (greatest or 1.0) * np.geomspace(1, end, _PATH_LENGTH)


def _at(model: Model, alpha: float) -> Any:
    return clone(model).set_params(alpha=float(alpha))


def suits_one_pass(model: Model) -> bool:
    return getattr(model, "family", None) == "normal" and model.exposure is None


def paths_in_one_pass(
    model: Model, parts: Parts, assignment: FoldAssignment, given: Floats | None
) -> Paths:
    """A fold's squared error is a quadratic form in its own Gram matrix."""
    settings = model._settings()
    gram = Gatherer(settings, assignment).gather(parts)
    whole = GramPath(gram.pooled(), settings)

    def score(alphas: Floats) -> Floats:
        order = np.argsort(-alphas, kind="stable")
        losses = [
            squared_residuals(test, GramPath(train, settings).equations(alphas[order]))[0]
            for train, test in zip(gram.leaving_each_out(), gram.folds())
        ]
        return np.array(losses)[:, np.argsort(order)].clip(0)

    if given is not None:
        alphas = given
        losses = score(given)
    else:
        if model.l1_ratio:
            alphas = _lasso_alphas(whole.least_zeroing_alpha(), len(whole.features) > gram.n_rows)
        else:
            alphas = alphas_of_gram(gram.pooled(), settings)
        alphas, losses = search_down(alphas, score, lambda found: found.sum(axis=0))
    order = np.argsort(-alphas, kind="stable")
    places = np.argsort(order)
    path = whole.equations(alphas[order])

    def model_at(place: int) -> Any:
        """Standard errors take more passes, and the lasso has none."""
        fitted = _at(model, alphas[place])
        own = [places[place]]
        is_selection = bool(alphas[place] * model.l1_ratio)
        if parts.restartable and not is_selection:
            return fitted._fit_parts(parts, quiet=True)
        equation = Equation(path.features, path.weights[own], path.height[own], path.intercept[own])
        state = fitted._target_state(path.features.schema)
        return fitted._adopt(equation, 1, None, is_selection, **state)

    totals = np.array([fold.total for fold in gram.folds()])
    return Paths(alphas, losses, totals, path.weights[places, None], model_at)


def _row_losses(model: Model, classes: Array | None, equation: Equation, part: Part) -> Floats:
    scores = equation.formula.scores(part.table)
    if classes is None:
        return model._asked_response().deviances(scores, part)
    own = class_positions(as_list(part.y.classes), as_list(classes))[part.y.codes]
    logs = model._log_probabilities(scores)[np.arange(len(own)), own]
    return -np.where(own < 0, -np.inf, logs).clip(np.log(LEAST_PROBABILITY))


def _test(model: Model, classes: Array | None, equations: Sequence[Equation], part: Part) -> Floats:
    """The rows' weight, and then each equation's loss."""
    part = part.without_weightless()
    weights = np.ones(len(part.table)) if part.weights is None else part.weights
    if not len(weights):
        return np.zeros(1 + len(equations))
    losses = (weights @ _row_losses(model, classes, equation, part) for equation in equations)
    return np.array([weights.sum(), *losses])


def _fits(problem: Problem, alphas: Floats, max_iter: int) -> list[GlmFit]:
    """From the largest λ down, each starting where the last one ended. They keep no Hessian."""
    fits = {}
    last = None
    for place in np.argsort(-alphas, kind="stable").tolist():
        last = solve(problem, float(alphas[place]), max_iter, last)
        fits[place] = last._replace(optimum=last.optimum._replace(hessian=None))
    return [fits[place] for place in range(len(alphas))]


def _with_used_classes(parts: Parts) -> Parts:
    if isinstance(parts, InMemory) and isinstance(parts.part.y, Labels):
        return InMemory(parts.part._replace(y=parts.part.y.without_unused()))
    return parts


def paths_by_newton(
    model: Model,
    parts: Parts,
    folds: Sequence[Callable[[], tuple[Parts, Parts]]],
    given: Floats | None,
) -> Paths:
    """Each of the `folds` makes its training rows and its test rows."""
    whole = model._problem(_with_used_classes(parts), quiet=False)

    def score_fold(alphas: Floats, fold: int) -> Floats:
        train, test = folds[fold]()
        with naming_fold(fold, len(folds)):
            problem = model._problem(_with_used_classes(train), quiet=True)
            equations = [fit.equation() for fit in _fits(problem, alphas, model.max_iter)]
        classes = getattr(problem, "classes", None)
        return test.reduce(functools.partial(_test, clone(model), classes, equations), operator.add)

    def score(alphas: Floats) -> Floats:
        return np.array([score_fold(alphas, fold) for fold in range(len(folds))])

    if given is not None:
        alphas = given
        sums = score(given)
    else:
        n_rows = whole.survey.n_rows
        if model.l1_ratio:
            alphas = _lasso_alphas(least_zeroing_alpha(whole), len(whole.features) > n_rows)
        else:
            is_narrow = len(whole.features) < min(n_rows, _WIDEST_FACTORISED)
            own = own_variances(whole.centred()) if is_narrow else None
            alphas = ridge_alphas(whole.features, whole.settings, whole.row_curvature * n_rows, own)
        alphas, sums = search_down(alphas, score, lambda found: found[:, 1:].sum(axis=0))
    fits = _fits(whole, alphas, model.max_iter)

    def model_at(place: int) -> Any:
        return _at(model, alphas[place])._adopt_fit(whole, fits[place])

    weights = np.array([fit.equation().weights for fit in fits])
    return Paths(alphas, sums[:, 1:], sums[:, 0], weights, model_at)
