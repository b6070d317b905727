"""Ridge regression at one λ."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastml.data._arguments import check_number
from fastml.data._folds import Folds
from fastml.data._inputs import ColumnChoice, ColumnLike, TableLike
from fastml.data._parts import InMemory, Part, PartReader, Parts
from fastml.data._targets import read_targets
from fastml.linear._model import SMALL_GRAM
from fastml.linear._settings import Settings
from fastml.linear.design._gathering import Gatherer, reviewed
from fastml.linear.design._gram import Gram
from fastml.linear.ridge._base import BaseRidge
from fastml.linear.ridge._fitting import fit_parts, solve_gram
from fastml.linear.ridge._k_fold import fold_equations
from fastml.runtime._jit import Floats
from fastml.runtime._threads import use_threads


def solve_ridge(X: TableLike, y: ColumnLike, alpha: float) -> Floats:
    """The W that solves `(XᵀX + alpha·I) W = Xᵀy`. No intercept is added.

    Parameters
    ----------
    X : finite numbers of shape (n_rows, n_columns), dense or sparse
    y : numbers of shape (n_rows,) or (n_rows, n_targets)
    alpha : float, at least 0

    Returns
    -------
    Array of shape (n_columns,) or (n_columns, n_targets).

    Examples
    --------
    >>> solve_ridge([[1, 0], [0, 1], [0, 0]], [2, 4, 9], alpha=1).round(12).tolist()
    [1.0, 2.0]
    """
    alpha = check_number("alpha", alpha)
    part = PartReader(read_targets, None, False).read_all(X, y)
    schema = part.table.schema
    for column in part.table.categories:
        raise ValueError(f"X must hold numbers, but {schema.name(column)!r} is text; use Ridge")
    fit = fit_parts(InMemory(part), Settings(False, False, None, 1), alpha, keeps_sample=False)
    if fit.gram is None or fit.gram.terms.indicators:
        for column in np.flatnonzero(part.table.find_missing()).tolist():
            raise ValueError(
                f"column {schema.name(column)!r} of X has missing values (NaN); use Ridge"
            )
    return fit.equation.weights.T.reshape(-1, *fit.target_shape)


class Ridge(BaseRidge):
    """Least squares with a penalty: minimises `Σ weight·(y − Xw − b)² + alpha·‖w‖²`.

    Text and categorical columns get one weight a level; an unseen level adds nothing.

    Parameters
    ----------
    alpha : float, at least 0
        At 0, a number column that depends on earlier ones gets weight 0, with a warning.
    fit_intercept : bool
    penalize_intercept : bool
        Treat the intercept as the weight of a column of ones.
    standardize : bool
        Penalise number columns as if they had unit variance. `coef_` stays in their own units.
    target_transform : {None, "log1p"}
        Fit on this scale. `predict` undoes it, and so gives a typical value, which lies below the
        mean of a skewed y. For the mean, use `family="gamma"` in `GeneralizedLinearRegressor`.
    weighting : {"auto", "counts", "relative"}
        Whether a sample weight is so many copies of its row, or only says how much it matters
        beside the others, and so counts as if the weights' mean were 1. By "auto", whole weights
        are fitted as counts, and get no standard errors.
    fill_missing : "auto", "mean" or float
        What a missing value in a numeric column counts as. "auto" is the mean, with a weight for
        "is missing" where training had such rows.
    categorical_features : "auto" or list of column names or positions
        Columns to read as categories, beside text and categorical ones. These are never taken
        for ids, which are left out.
    max_categories : int
        The most levels kept for a column. Rarer ones count as unseen.
    tidy_text : bool
        Apply `tidy`'s rule to names and text, in `fit` and in `predict`.
    n_jobs : int, optional
        Threads; by default every core that the process may use.

    Attributes
    ----------
    coef_ : array of shape (n_features,) or (n_targets, n_features)
    coef_names_ : array of str
    intercept_ : float, or one for each target
    feature_importances_ : array, one share for each column of X
    n_features_in_ : int
    feature_names_in_ : array, if X had names

    Examples
    --------
    >>> cars = {"age": [1, 2, 3, 4], "make": ["kia", "ford", "kia", "ford"]}
    >>> model = Ridge(alpha=1e-6).fit(cars, [19, 23, 17, 21])
    >>> dict(zip(model.coef_names_, model.coef_.round(2).tolist()))
    {'age': -1.0, 'make=ford': 2.5, 'make=kia': -2.5}
    """

    alpha: float
    _gram: Gram | None
    _incremental: bool

    def __init__(
        self,
        alpha: float = 1.0,
        *,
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

    def _check_arguments(self) -> None:
        check_number("alpha", self.alpha)
        super()._check_arguments()

    def fit(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> Self:
        """Learn from rows and their targets.

        Parameters
        ----------
        X : array, frame, sparse matrix, list of rows or dict of columns
        y : numbers of shape (n_rows,) or (n_rows, n_targets)
        sample_weight : non-negative numbers, one a row, optional
        """
        with use_threads(self.n_jobs):
            return self._fit_parts(
                InMemory(replace(self._reader(), lazy=True).read_all(X, y, sample_weight))
            )

    def _fit_parts(self, parts: Parts, quiet: bool = False) -> Self:
        fit = fit_parts(parts, self._settings(), float(self.alpha))
        return self._adopt_fit(fit, _gram=fit.gram, _incremental=False)

    def _fold_scores(self, part: Part, folds: Folds, groups: ColumnLike) -> list[Floats]:
        """One pass over the rows serves all folds."""
        settings = self._settings()
        settings.count_levels(part).review(part.table.schema, settings.cap, settings.declared)
        equations = fold_equations(part, folds, settings, np.array([self.alpha], float))
        tests = map(part.table.take, folds.tests)
        return [equation.formula.scores(test) for equation, test in zip(equations, tests)]

    def _portable_gram(self) -> Gram | None:
        """The statistics that `partial_fit` adds to, without anything that gives back a row."""
        return self._gram and replace(
            self._gram.without_ids(self.categorical_features), sample=None
        )

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if not self.__sklearn_is_fitted__():
            return state
        is_kept = self._incremental or len(self._equation.features) <= SMALL_GRAM
        return state | {"_gram": self._portable_gram() if is_kept else None}

    def partial_fit(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None) -> Self:
        """Learn from more rows, as if they had been given with all the earlier ones.

        Only Gram statistics are kept. Each call solves again, which `fit_batches` does just once.
        """
        fitted = self.__sklearn_is_fitted__()
        reader = self._reader()
        part = reader.read_all(X, y, sample_weight, self._schema if fitted else None)
        if fitted and self._gram is None:
            raise ValueError(
                "this model has no statistics to add to, because it was fitted on wide data, or "
                "saved or pickled after fit; train it with partial_fit from the start"
            )
        if fitted and self._transform != self.target_transform:
            raise ValueError("target_transform has changed since the earlier rows; fit anew")
        settings = self._settings()
        gatherer = Gatherer(settings, keeps_sample=True)
        with use_threads(self.n_jobs):
            if fitted and self._gram is not None:
                added = gatherer.measure(part._replace(first_row=self._gram.n_rows))
                gram = gatherer.merge(self._gram, added)
            else:
                gram = gatherer.measure(part)
            fit = solve_gram(reviewed(gram, settings), None, settings, float(self.alpha))
        return self._adopt_fit(fit, _gram=gram, _incremental=True)
