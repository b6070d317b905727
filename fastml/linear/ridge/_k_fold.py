"""Score every λ on held-out folds, from one Gram matrix a fold.

A fold's squared error is a quadratic form in its own Gram matrix. When the fit is nearly perfect
that form cancels to rounding, and the error is taken from the rows instead.
"""

import operator
from collections.abc import Sequence

import numpy as np

from fastml.data._folds import Folds, rows_by_fold
from fastml.data._parts import InMemory, Part, Parts
from fastml.linear._primal import Primal, squared_residuals
from fastml.linear._settings import Settings
from fastml.linear.design._gathering import FoldAssignment, Gatherer
from fastml.linear.design._gram import Gram
from fastml.linear.fitted._equation import Equation, squared_errors
from fastml.linear.ridge._dual import Dual
from fastml.linear.ridge._fitting import count_features, try_dual, try_iteration
from fastml.runtime._jit import Floats
from fastml.runtime._threads import parallel_map

_NEARLY_PERFECT = 1e-6
_SHARED_SIZES = range(200, 2048)  # Less is all Python, and more is threaded by BLAS.


def _solve_all(system: Primal | Dual, alphas: Floats) -> Equation:
    """One output for each λ and target."""
    shared = len(system.features) in _SHARED_SIZES
    solutions = parallel_map(system.solve, alphas.tolist(), worthwhile=shared)
    return Equation.stack([solution.equation for solution in solutions])


def score_gram(
    gram: Gram, parts: Parts, assignment: FoldAssignment, settings: Settings, alphas: Floats
) -> Floats:
    """The pooled RMSE of each λ."""
    equations = []
    errors = np.zeros(1)
    cancelled = np.zeros(1)
    for train, test in zip(gram.leaving_each_out(), gram.folds()):
        equations.append(_solve_all(Primal(train, settings), alphas))
        own, size = squared_residuals(test, equations[-1])
        errors = errors + own
        cancelled = cancelled + size

    def rescore(part: Part) -> Floats:
        tests = map(part.take, rows_by_fold(assignment.folds_of(part), assignment.n_folds))
        return np.sum(list(map(squared_errors, equations, tests)), axis=0)

    if parts.restartable and np.any(errors < _NEARLY_PERFECT * cancelled):
        errors = parts.reduce(rescore, operator.add)
    return np.sqrt(np.maximum(errors, 0).reshape(len(alphas), -1).mean(axis=1) / gram.total)


def suits_fold_grams(part: Part, n_folds: int, settings: Settings) -> bool:
    """Whether one Gram matrix a fold is better than separate fits: not too wide, nor too many."""
    size = count_features(part, settings.cap)
    return size <= len(part.table) and n_folds * size**2 <= 2**27


def assignment_of(part: Part, folds: Folds, settings: Settings) -> FoldAssignment | None:
    if folds.trains is not None or not suits_fold_grams(part, len(folds), settings):
        return None
    fold_of_row = np.empty(folds.n_rows, np.int32)
    for fold, rows in enumerate(folds.tests):
        fold_of_row[rows] = fold
    return FoldAssignment(len(folds), lambda _: fold_of_row)


def fit_quietly(part: Part, settings: Settings, alphas: Floats) -> Equation:
    if equation := try_iteration(part, settings, alphas.tolist()):
        return equation
    if dual := try_dual(part, settings, alphas.min()):
        return _solve_all(dual, alphas)
    gram = Gatherer(settings).gather(InMemory(part), quiet=True)
    return _solve_all(Primal(gram, settings), alphas)


def fold_equations(
    part: Part, folds: Folds, settings: Settings, alphas: Floats
) -> Sequence[Equation]:
    """What each fold's training rows give, for any folds."""
    every = range(len(folds))
    if (assignment := assignment_of(part, folds, settings)) is None:
        return [fit_quietly(part.take(folds.train(fold)), settings, alphas) for fold in every]
    gram = Gatherer(settings, assignment).gather(InMemory(part), quiet=True)
    return [_solve_all(Primal(train, settings), alphas) for train in gram.leaving_each_out()]


def score_folds(part: Part, folds: Folds, settings: Settings, alphas: Floats) -> Floats:
    """The pooled RMSE of each λ, from the test rows themselves."""
    equations = fold_equations(part, folds, settings, alphas)
    errors = np.sum(list(map(squared_errors, equations, map(part.take, folds.tests))), axis=0)
    return np.sqrt(errors.reshape(len(alphas), -1).mean(axis=1) / folds.test_weight(part.weights))
