"""Choose the λ of a logistic or generalised linear model by cross-validation."""

import functools
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml.base._metrics import ratio
from fastml.base._result import Result, plots
from fastml.data._arguments import check_choice, check_integer, check_numbers
from fastml.data._folds import check_fold_count, hashed_folds, make_folds
from fastml.data._hashing import draw_seed
from fastml.data._indexes import check_indexes
from fastml.data._inputs import AxesLike, ColumnLike, FoldsLike, Model, Seed, TableLike
from fastml.data._parts import InMemory, Part, Parts, Stream, mapped
from fastml.data._targets import refuse_weightless
from fastml.linear._alpha_grid import falls_past_the_end
from fastml.linear.design._gathering import FoldAssignment
from fastml.linear.glm._base import BaseGeneralized
from fastml.linear.ridge._k_fold import assignment_of, suits_fold_grams
from fastml.runtime._jit import Array, Codes, Floats
from fastml.runtime._limits import warn
from fastml.runtime._threads import use_threads
from fastml.selection._alpha_paths import Paths, paths_by_newton, paths_in_one_pass, suits_one_pass
from fastml.selection._pruning_curve import RULES

_PRINTED_ALPHAS = 20


@dataclass(frozen=True, eq=False, repr=False)
class AlphaSearch(Result):
    """The result of `tune_alpha`.

    Attributes
    ----------
    alphas : array
    scores, standard_errors : arrays, one value for each of `alphas`
        The loss over all test rows, and its standard error from the spread of the folds.
    scoring : {"log loss", "mean deviance"}
        The deviance of the normal family is the squared error.
    coefs : array of alphas × weights; with more than two classes, alphas × classes × weights
        Fitted on all rows. They belong to the `coef_names_` of `best_estimator`.
    rule : {"min", "1se"}
    best_alpha : float
    best_estimator : the model at `best_alpha`, fitted on all rows
    """

    alphas: Floats
    scores: Floats
    standard_errors: Floats
    scoring: str
    coefs: Floats
    rule: str
    best_alpha: float
    best_estimator: Any
    _deviations: Floats

    @property
    def _best(self) -> int:
        return int(np.flatnonzero(self.alphas == self.best_alpha)[0])

    @property
    def n_weights(self) -> Array:
        """For each of `alphas`, how many weights are not 0."""
        return np.count_nonzero(self.coefs.reshape(len(self.alphas), -1), axis=1)

    def to_dict(self) -> dict[str, Any]:
        """Columns with a row for each λ."""
        names = "alpha", "score", "standard_error", "n_weights"
        return dict(zip(names, (self.alphas, self.scores, self.standard_errors, self.n_weights)))

    def plot(self, ax: AxesLike = None, *, kind: str = "score") -> AxesLike:
        """Draw the "score" against λ, or the "path" of each weight. Returns the matplotlib axes."""
        is_path = check_choice("kind", kind, ("score", "path")) == "path"
        return (plots().weight_paths if is_path else plots().alpha_curve)(self, ax=ax)

    def _sections(self) -> list[Any]:
        every = np.arange(len(self.alphas))
        shown = np.union1d(every[:: -(-len(every) // _PRINTED_ALPHAS)], [self._best, every[-1]])
        rows = (
            [f"{alpha:.3g}", f"{score:.6g}", f"{error:.2g}", count]
            for alpha, score, error, count in zip(*(own[shown] for own in self.to_dict().values()))
        )
        heading = f"best alpha {self.best_alpha:.3g}: {self.scoring} {self.scores[self._best]:.6g}"
        rule = ", within one standard error of the least" if self.rule == "1se" else ""
        return [heading + rule, [["alpha", self.scoring, "standard error", "weights"], *rows]]


def _conclude(paths: Paths, rule: str) -> AlphaSearch:
    alphas, losses, totals, weights, model_at = paths
    refuse_weightless(totals.sum())
    scores = losses.sum(axis=0) / totals.sum()
    spreads = totals @ (ratio(losses, totals[:, None]) - scores) ** 2 / totals.sum()
    errors = np.sqrt(spreads / max(1, np.count_nonzero(totals) - 1))
    least = int(np.nanargmin(scores))
    near = np.flatnonzero(scores <= scores[least] + errors[least] * (rule == "1se"))
    best = int(near[alphas[near].argmax()]) if len(near) else least
    is_flat = best == alphas.argmax() and not weights[best].any()
    if best == least and not is_flat and falls_past_the_end(alphas, scores, np.nanmax(scores)):
        warn(
            f"the best alpha, {alphas[best]:g}, is at an end of the alphas, and the loss is still "
            "falling there; try more beyond it"
        )
    model = model_at(best)
    shown = model._shown_features()
    coefs = weights[:, :, shown] if weights.shape[1] > 1 else weights[:, 0, shown]
    scoring = "log loss" if hasattr(model, "classes_") else "mean deviance"
    deviations = np.sqrt(model._equation.features.spread().variances[shown])
    return AlphaSearch(
        alphas, scores, errors, scoring, coefs, rule, float(alphas[best]), model, deviations
    )


def _assign_folds(seed: int, n_folds: int, part: Part) -> Codes:
    return hashed_folds(seed, n_folds, len(part.table), part.first_row)


def _rows_of(assignment: FoldAssignment, fold: int, is_test: bool, part: Part) -> Part:
    return part.take(np.flatnonzero((assignment.folds_of(part) == fold) == is_test))


def check_search(model: Model, alphas: ArrayLike | None, rule: Any) -> Floats | None:
    """Returns the `alphas`, if any are given."""
    if not isinstance(model, BaseGeneralized) or model._is_customised():
        raise ValueError(
            "tune_alpha takes a LogisticRegression or a GeneralizedLinearRegressor, got "
            f"{type(model).__name__}; RidgeCV tunes ridge"
        )
    check_choice("rule", rule, RULES)
    return None if alphas is None else check_numbers("alphas", alphas)


def search_parts(
    model: Model, parts: Parts, alphas: Floats | None, cv: FoldsLike, rule: str, random_state: Seed
) -> AlphaSearch:
    """Folds go by the rows' positions, so that no part needs to know of another."""
    if not isinstance(cv, numbers.Number):
        raise ValueError(f"on batches or a cluster, cv must be a number of folds, got {cv!r}")
    n_folds = check_integer("cv", cv, 2)
    assignment = FoldAssignment(
        n_folds, functools.partial(_assign_folds, draw_seed(random_state), n_folds)
    )
    if suits_one_pass(model):
        return _conclude(paths_in_one_pass(model, parts, assignment, alphas), rule)

    def sides(fold: int) -> tuple[Parts, Parts]:
        train, test = (
            functools.partial(_rows_of, assignment, fold, side) for side in (False, True)
        )
        return mapped(parts, train), mapped(parts, test)

    folds = [functools.partial(sides, fold) for fold in range(n_folds)]
    return _conclude(paths_by_newton(model, parts, folds, alphas), rule)


def tune_alpha(
    model: Model,
    X: TableLike,
    y: ColumnLike = None,
    *,
    alphas: ArrayLike | None = None,
    cv: FoldsLike = 10,
    rule: str = "min",
    random_state: Seed = 0,
    groups: ColumnLike = None,
    sample_weight: ColumnLike = None,
) -> AlphaSearch:
    """Cross-validate a model at many values of `alpha`, each fit starting from the last.

    For the normal family, one pass over the rows serves all folds and all values.

    Parameters
    ----------
    model : LogisticRegression or GeneralizedLinearRegressor
    X, y : as for the model's `fit`
        Without y, X is batches, as `fit_batches` takes them. `distributed.tune_alpha` takes Dask's.
    alphas : numbers, optional
        With an `l1_ratio`, by default 100, down from the least at which all weights are 0. Without
        one, half decades over the range in which it matters to these columns. Either gets smaller
        values for as long as its least is best.
    rule : {"min", "1se"}
        Choose the least loss, or the largest `alpha` within one standard error of it.
    cv, random_state, groups, sample_weight : as in `cross_validate`

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml import GeneralizedLinearRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = tune_alpha(GeneralizedLinearRegressor(l1_ratio=1), X, y, rule="1se").best_estimator
    >>> model.coef_names_[model.coef_ != 0].tolist()
    ['bmi', 'bp', 's3', 's5']
    """
    given = check_search(model, alphas, rule)
    check_indexes({"X": X, "y": y, "sample_weight": sample_weight, "groups": groups})
    with use_threads(model.n_jobs):
        if y is None:
            if groups is not None or sample_weight is not None or hasattr(X, "shape"):
                raise ValueError("tune_alpha needs y, unless X is batches that bring their weights")
            return search_parts(model, Stream(X, model._reader()), given, cv, rule, random_state)
        part = model._reader().read_all(X, y, sample_weight)
        settings = model._settings()
        is_plain = isinstance(cv, numbers.Integral) and groups is None
        if is_plain and suits_one_pass(model) and suits_fold_grams(part, cv, settings):
            check_fold_count(cv, len(part.table))
            return search_parts(model, InMemory(part), given, cv, rule, random_state)
        folds = make_folds(cv, part.y, groups, random_state)
        if suits_one_pass(model) and (assignment := assignment_of(part, folds, settings)):
            return _conclude(paths_in_one_pass(model, InMemory(part), assignment, given), rule)

        def sides(fold: int) -> tuple[Parts, Parts]:
            return InMemory(part.take(folds.train(fold))), InMemory(part.take(folds.tests[fold]))

        each = [functools.partial(sides, fold) for fold in range(len(folds))]
        return _conclude(paths_by_newton(model, InMemory(part), each, given), rule)
