"""Ridge regression that chooses its own λ."""

import functools
import numbers
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from fastml.base._metrics import mean_squared_error
from fastml.base._result import plots
from fastml.data._arguments import check_integer, check_numbers
from fastml.data._folds import Folds, check_fold_count, hashed_folds, make_folds, select_rows
from fastml.data._hashing import draw_seed
from fastml.data._indexes import check_indexes
from fastml.data._inputs import AxesLike, ColumnChoice, ColumnLike, FoldsLike, Seed, TableLike
from fastml.data._parts import InMemory, Part, Parts, need_second_pass
from fastml.data._targets import refuse_weightless
from fastml.linear._alpha_grid import alphas_of_gram, falls_past_the_end, ridge_alphas, search_down
from fastml.linear._settings import Settings
from fastml.linear.design._gathering import FoldAssignment, Gatherer
from fastml.linear.design._gram import Gram
from fastml.linear.design._survey import ColumnSurvey
from fastml.linear.families._observations import Observations
from fastml.linear.ridge._base import BaseRidge
from fastml.linear.ridge._fitting import (
    fit_parts,
    is_wide,
    solve_dual,
    solve_gram,
    try_dual,
)
from fastml.linear.ridge._iteration import affordable_steps
from fastml.linear.ridge._k_fold import assignment_of, score_folds, score_gram, suits_fold_grams
from fastml.linear.ridge._leave_one_out import score_dual, score_primal
from fastml.linear.ridge._uncertainty import RidgeFit
from fastml.runtime._jit import Floats
from fastml.runtime._limits import warn
from fastml.runtime._threads import use_threads


def _check_two_rows(n_rows: int) -> None:
    if n_rows < 2:
        raise ValueError(f"leave-one-out needs two rows with weight, got n_samples={n_rows}")


def _warn_about_edge(alphas: Floats, scores: Floats, variance: float) -> None:
    if falls_past_the_end(alphas, scores**2, variance):
        best = alphas[scores.argmin()]
        warn(
            f"the best alpha, {best:g}, is the {'smallest' if best == alphas.min() else 'largest'} "
            "of alphas, and the score is still improving; extend alphas that way"
        )


def _alphas_of_rows(part: Part, settings: Settings) -> Floats:
    """The default grid, where the search itself forms no Gram matrix of all rows."""
    if suits_fold_grams(part, 1, settings) and not affordable_steps(
        part, min(part.table.numbers.shape)
    ):
        return alphas_of_gram(Gatherer(settings).gather(InMemory(part), quiet=True), settings)
    table, _, weights, _ = part.without_weightless()
    refuse_weightless(len(table))
    survey = ColumnSurvey.of(
        Observations(table, np.zeros(len(table)), weights, weights), settings.weighting
    )
    settings = settings.for_rows(survey.are_whole, survey.total, survey.n_rows)
    return ridge_alphas(survey.features(settings), settings, survey.total, None)


class RidgeCV(BaseRidge):
    """`Ridge` at the λ of least cross-validated RMSE, found for little more than one fit.

    Parameters
    ----------
    alphas : list of floats, optional
        By default half decades, over the whole range in which λ matters to these columns. Of
        equal scores, the first wins.
    cv : int, splitter or list of (train, test) row numbers, optional
        By default, exact leave-one-out. A number gives the same folds in memory, in batches and
        on a cluster.
    random_state : int or None
        Seeds the folds. The remaining parameters are those of `Ridge`.

    Attributes
    ----------
    alpha_ : float
    alphas_ : array
    cv_rmse_ : array, one for each of `alphas_`
        Pooled over all test rows and targets, on the fitted scale.
    coef_, coef_names_, intercept_ : as in `Ridge`

    Examples
    --------
    >>> RidgeCV([0.01, 1, 100]).fit([[0], [1], [2], [3]], [0.1, 1.0, 1.9, 3.0]).alpha_
    0.01
    """

    alphas: ArrayLike | None
    cv: FoldsLike
    random_state: Seed
    alpha_: float
    alphas_: Floats
    cv_rmse_: Floats

    def __init__(
        self,
        alphas: ArrayLike | None = None,
        *,
        cv: FoldsLike = None,
        random_state: Seed = 0,
        fit_intercept: bool = True,
        penalize_intercept: bool = False,
        standardize: bool = False,
        target_transform: str | None = None,
        weighting: str = "auto",
        fill_missing: str | float = "auto",
        categorical_features: ColumnChoice = "auto",
        max_categories: int = 1024,
        tidy_text: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def _given_alphas(self) -> Floats | None:
        return None if self.alphas is None else check_numbers("alphas", self.alphas)

    def _check_arguments(self) -> None:
        self._given_alphas()
        super()._check_arguments()

    def _search(
        self, default: Callable[[], Floats], score: Callable[[Floats], Floats]
    ) -> tuple[Floats, Floats]:
        """The values of λ, and the RMSE of each."""
        if (given := self._given_alphas()) is not None:
            return given, score(given)
        return search_down(default(), score, np.square)

    def fit(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike = None,
        *,
        groups: ColumnLike = None,
    ) -> Self:
        """Score every λ, and fit all rows at the best.

        Parameters
        ----------
        X, y, sample_weight : as in `Ridge.fit`
        groups : one label a row, optional
            Rows of one group stay in one fold. Needs `cv`.
        """
        check_indexes({"X": X, "y": y, "sample_weight": sample_weight, "groups": groups})
        with use_threads(self.n_jobs):
            return self._fit_part(self._reader().read_all(X, y, sample_weight), groups)

    def _fit_part(self, part: Part, groups: ColumnLike = None) -> Self:
        settings = self._settings()
        parts = InMemory(part)
        default = functools.cache(lambda: _alphas_of_rows(part, settings))
        if self.cv is None:
            if groups is not None:
                raise ValueError("leave-one-out takes no groups; set cv to a number or a splitter")
            if not is_wide(part, settings):
                return self._fit_parts(parts)
            given = self._given_alphas()
            least = (default() if given is None else given).min()
            if (dual := try_dual(part, settings, least)) is None:
                return self._fit_parts(parts)
            _check_two_rows(len(dual.roots))
            alphas, scores = self._search(default, functools.partial(score_dual, dual))
            fit = solve_dual(dual, part, float(alphas[scores.argmin()]))
            return self._conclude(fit, part, alphas, scores)
        plain = isinstance(self.cv, numbers.Integral) and groups is None
        if plain and suits_fold_grams(part, self.cv, settings):
            return self._fit_parts(parts)
        folds = make_folds(self.cv, part.y, groups, self.random_state)
        if assignment := assignment_of(part, folds, settings):
            return self._fit_with_folds(parts, assignment)
        alphas, scores = self._search(
            default, functools.partial(score_folds, part, folds, settings)
        )
        fit = fit_parts(parts, settings, float(alphas[scores.argmin()]))
        return self._conclude(fit, part, alphas, scores)

    def _fit_parts(self, parts: Parts, quiet: bool = False) -> Self:
        if self.cv is None:
            need_second_pass(parts.restartable, "leave-one-out", ", or set cv to a number of folds")
            return self._fit_with_folds(parts, None)
        if not isinstance(self.cv, numbers.Number):
            raise ValueError(
                f"on batches or a cluster, cv must be a number or None, got {self.cv!r}"
            )
        n_folds = check_integer("cv", self.cv, 2)
        seed = draw_seed(self.random_state)
        if isinstance(parts, InMemory):
            check_fold_count(n_folds, len(parts.part.table))
        assignment = FoldAssignment(
            n_folds, lambda p: hashed_folds(seed, n_folds, len(p.table), p.first_row)
        )
        return self._fit_with_folds(parts, assignment)

    def _fit_with_folds(self, parts: Parts, assignment: FoldAssignment | None) -> Self:
        settings = self._settings()
        gram = Gatherer(settings, assignment, keeps_sample=True).gather(parts)
        if assignment is None:
            _check_two_rows(gram.n_rows)
            score = functools.partial(score_primal, gram, parts, settings)
        else:
            if not isinstance(parts, InMemory):
                check_fold_count(assignment.n_folds, gram.n_rows)
            score = functools.partial(score_gram, gram, parts, assignment, settings)
        whole = gram.pooled()
        default = functools.partial(alphas_of_gram, whole, settings)
        alphas, scores = self._search(default, score)
        fit = solve_gram(whole, parts, settings, float(alphas[scores.argmin()]))
        return self._conclude(fit, whole, alphas, scores)

    def _conclude(self, fit: RidgeFit, rows: Part | Gram, alphas: Floats, scores: Floats) -> Self:
        if isinstance(rows, Part):
            variances = mean_squared_error(
                rows.y, np.average(rows.y, 0, rows.weights), rows.weights
            )
        else:
            variances = rows.target_variances()
        _warn_about_edge(alphas, scores, variances.mean())
        return self._adopt_fit(fit, alpha_=fit.alpha, alphas_=alphas, cv_rmse_=scores)

    def _fitted_alpha(self) -> float:
        return self.alpha_

    def _fold_scores(self, part: Part, folds: Folds, groups: ColumnLike) -> list[Floats]:
        """The groups of a fold's training rows also stay together in its own search."""
        scores = []
        for fold, test in enumerate(folds.tests):
            train = folds.train(fold)
            inner = None if groups is None or self.cv is None else select_rows(groups, train)
            fitted = clone(self)._fit_part(part.take(train), inner)
            scores.append(fitted._scores(part.table.take(test)))
        return scores

    def plot(self, ax: AxesLike = None) -> AxesLike:
        """Draw RMSE against λ, and return the matplotlib axes."""
        return plots().alpha_curve(self, ax=ax)
