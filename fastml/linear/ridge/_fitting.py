"""From parts and one λ to an equation: choose the system, refine, and say what is doubtful."""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from fastml.data._parts import InMemory, Part, Parts
from fastml.data._targets import refuse_weightless
from fastml.linear._model import SMALL_GRAM
from fastml.linear._primal import Primal, Solution
from fastml.linear._settings import Settings
from fastml.linear.design._features import warn_about_dependent
from fastml.linear.design._gathering import Gatherer
from fastml.linear.design._gram import Gram, check_gram_size
from fastml.linear.fitted._equation import Equation, squared_errors
from fastml.linear.ridge._dual import Dual
from fastml.linear.ridge._iteration import Iteration, affordable_steps
from fastml.linear.ridge._uncertainty import RidgeFit
from fastml.runtime._limits import TooLargeError, warn

# Pivot shares. A solution has about 16 + log10(share) correct digits.
ILL_CONDITIONED = 1e-7
_WORTH_POLISHING = 0.1  # For plain least squares in memory, where people compare digits.
_CANCELLED = 1e-2  # The intercept's size over that of the sum that it is left from.
_FEW_DIGITS, _NO_DIGITS = 1e-4, 1e-2  # Relative errors of the weights.
_ROUNDING = 2.0**-48
_MOST_REFINEMENTS = 4
_MOST_STEPS = 5000
_NEARLY_PERFECT = 1e-7  # Of the targets' variance, the share that is left.


def count_features(part: Part, cap: int) -> int:
    """An upper bound that needs no pass over the rows."""
    levels = (min(len(cells.levels), cap + 1) for cells in part.table.categories.values())
    return part.table.numbers.shape[1] + sum(levels)


def _has_room(n_terms: int, n_folds: int = 1) -> bool:
    try:
        check_gram_size(n_folds, n_terms)
    except TooLargeError:
        return False
    return True


def is_wide(part: Part, settings: Settings) -> bool:
    """Whether it has more features than rows with weight."""
    n_rows = len(part.table) if part.weights is None else int(np.count_nonzero(part.weights))
    refuse_weightless(n_rows)
    return count_features(part, settings.cap) > n_rows


def try_dual(part: Part, settings: Settings, least_alpha: float) -> Dual | None:
    """The dual system, if it is the smaller one and either accurate or the only one that fits."""
    if not is_wide(part, settings) or least_alpha == 0:
        return None
    size = count_features(part, settings.cap)
    dual = Dual(part.without_weightless(), settings)
    if least_alpha > ILL_CONDITIONED * dual.scale.max():
        return dual
    return (
        dual if not _has_room(size, 2) or dual.solve(least_alpha).share > ILL_CONDITIONED else None
    )


def try_iteration(part: Part, settings: Settings, alphas: Sequence[float]) -> Equation | None:
    """One output for each λ and target, if iterating is accurate and cheap, or the only way."""
    order = min(part.table.numbers.shape)
    if order <= SMALL_GRAM or not min(alphas) or not (steps := affordable_steps(part, order)):
        return None
    if last_resort := not _has_room(order + 1):
        steps = _MOST_STEPS
    with np.errstate(all="ignore"):
        system = Iteration(part, settings)
        largest = (system.scale / system.metric).max()
        if not (largest > 0 and (last_resort or min(alphas) > ILL_CONDITIONED * largest)):
            return None
        equations = {}
        for alpha in sorted(alphas):  # The hardest first.
            if (equation := system.solve(alpha, steps, last_resort)) is None:
                return None
            equations[alpha] = equation
    return Equation.stack([equations[alpha] for alpha in alphas])


def _refine(
    parts: Parts, gram: Gram, primal: Primal, alpha: float, first: Solution
) -> tuple[Equation, float]:
    """Fit the residuals, and add that fit. Also returns the relative error that seems to remain."""
    gatherer = Gatherer(primal.settings, levels=gram.terms.indicators)
    equation = first.equation
    sizes = np.sqrt(primal.system.scale + alpha * primal.metric)
    for _ in range(_MOST_REFINEMENTS):

        def measure(part: Part, equation: Equation = equation) -> Gram:
            residuals = part.y - equation.formula.scores(part.table).reshape(part.y.shape)
            return gatherer.measure(part._replace(y=residuals))

        system = Primal(parts.reduce(measure, gatherer.merge), primal.settings, primal.features)
        prior = equation
        equation = system.solve(alpha, equation).equation
        step = np.abs((equation.weights - prior.weights) * sizes).max()
        change = step / max(np.abs(equation.weights * sizes).max(), np.finfo(float).tiny)
        if change < first.share:  # The next step would be smaller by about rounding / share.
            break
    return equation, change


def _check_digits(error: float) -> None:
    remedy = "raise alpha, or drop or rescale nearly dependent columns"
    if error > _NO_DIGITS:
        raise ValueError(f"the system is too ill-conditioned for its weights to be found; {remedy}")
    if error > _FEW_DIGITS:
        warn(f"the system is ill-conditioned, so the weights have two to four digits; {remedy}")


def _is_worth_polishing(solution: Solution) -> bool:
    """Nearly dependent columns lose digits, and so does an intercept far smaller than the data."""
    equation = solution.equation
    cancelled = np.abs(equation.intercept) < _CANCELLED * np.abs(equation.height)
    return solution.share < _WORTH_POLISHING or bool((cancelled & (equation.intercept != 0)).any())


def solve_gram(gram: Gram, parts: Parts | None, settings: Settings, alpha: float) -> RidgeFit:
    """`parts` are the rows behind `gram`, if they are still at hand."""
    primal = Primal(gram := gram.pooled(), settings)
    solution = primal.solve(alpha)
    equation = solution.equation
    error = _ROUNDING / solution.share
    polish = alpha == 0 and isinstance(parts, InMemory) and _is_worth_polishing(solution)
    doubtful = polish or solution.share < ILL_CONDITIONED
    if doubtful and parts is not None and parts.restartable:
        equation, error = _refine(parts, gram, primal, alpha, solution)
    warn_about_dependent(primal.features, solution.dependent)
    _check_digits(error)
    sides = primal.system.products[:, len(primal.features) :]
    squares = None
    explained = (equation.weights * sides.T).sum(axis=1) / gram.total
    close = np.abs(gram.target_variances() - explained) < _NEARLY_PERFECT * explained
    if close.any() and parts is not None and parts.restartable:
        squares = parts.reduce(functools.partial(squared_errors, equation), operator.add)
    return RidgeFit(equation, gram.target_shape, gram, settings, alpha, squares)


def solve_dual(dual: Dual, part: Part, alpha: float) -> RidgeFit:
    settings = dual.settings
    solution = dual.solve(alpha)
    settings.count_levels(part).review(part.table.schema, settings.cap, settings.declared)
    _check_digits(_ROUNDING / max(solution.share, _ROUNDING))
    if len(dual.features) > SMALL_GRAM:
        return RidgeFit(solution.equation, part.y.shape[1:], None, settings, alpha)
    gram = Gatherer(settings, keeps_sample=True).gather(InMemory(part), quiet=True)
    squares = squared_errors(solution.equation, part)
    return RidgeFit(solution.equation, gram.target_shape, gram, settings, alpha, squares)


def fit_parts(
    parts: Parts, settings: Settings, alpha: float, keeps_sample: bool = True
) -> RidgeFit:
    if isinstance(parts, InMemory) and (equation := try_iteration(parts.part, settings, [alpha])):
        return RidgeFit(equation, parts.part.y.shape[1:], None, settings, alpha)
    if isinstance(parts, InMemory) and (dual := try_dual(parts.part, settings, alpha)):
        return solve_dual(dual, parts.part, alpha)
    gram = Gatherer(settings, keeps_sample=keeps_sample).gather(parts)
    return solve_gram(gram, parts, settings, alpha)
