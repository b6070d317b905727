"""Logistic regression at one λ."""

from typing import Any

from fastml.base._classifier import ScoringClassifier
from fastml.data._cells import as_list
from fastml.data._inputs import ClassWeight, ColumnChoice, Costs
from fastml.data._parts import Parts
from fastml.data._table import Table
from fastml.data._weighting import check_class_weight
from fastml.linear.fitted._summary import Scale
from fastml.linear.glm._base import BaseGeneralized
from fastml.linear.glm._problem import Problem
from fastml.linear.glm._solving import MAX_ITER
from fastml.runtime._jit import Floats, frozen


class LogisticRegression(ScoringClassifier, BaseGeneralized):
    """Linear log-odds: minimises `Σ weight·log loss + alpha/2·‖w‖²`, by Newton's method.

    More than two classes are multinomial. Text and categorical columns get one weight a level.

    Parameters
    ----------
    alpha : float, at least 0
        scikit-learn's `1 / C`. At 0, separated classes get a warning.
    l1_ratio : float from 0 to 1
        Above 0 the penalty is `alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2)`, which sets some
        weights to exactly 0. At 1 it is the lasso. `tune_alpha` chooses `alpha`.
    standardize : bool
        Penalise number columns as if they had unit variance. `coef_` stays in their own units.
    fit_intercept : bool
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows.
    costs : dict or matrix, optional
        As in `TreeClassifier`.
    max_iter : int
        The most Newton steps. The remaining parameters are those of `Ridge`.

    Attributes
    ----------
    classes_ : array
    coef_ : array of shape (1, n_features) for two classes, else (n_classes, n_features)
    coef_names_ : array of str
    intercept_ : array of shape (1,) or (n_classes,)
    n_iter_ : int
    feature_importances_ : array, one share for each column of X

    Examples
    --------
    >>> X = {"months": [1, 3, 4, 20, 30, 2], "plan": ["a", "a", "b", "b", "b", "a"]}
    >>> model = LogisticRegression().fit(X, ["left", "left", "stayed", "stayed", "stayed", "left"])
    >>> model.predict({"months": 24, "plan": "b"}).tolist()
    ['stayed']
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.0,
        standardize: bool = True,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        costs: Costs = None,
        max_iter: int = MAX_ITER,
        weighting: str = "auto",
        fill_missing: str | float = "auto",
        categorical_features: ColumnChoice = "auto",
        max_categories: int = 1024,
        tidy_text: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_class_weight(self.class_weight)

    def _problem(self, parts: Parts, quiet: bool) -> Problem:
        return Problem.of_classes(parts, self._settings(), self.class_weight, quiet)

    def _state_of(self, problem: Problem) -> dict[str, Any]:
        return {"classes_": problem.classes}

    def _scale(self) -> Scale:
        if len(self.classes_) == 2:
            return Scale(f"the log-odds of {as_list(self.classes_)[1]!r}")
        return Scale("the class's score", tuple(f"class {label}" for label in self.classes_))

    def _scores(self, table: Table) -> Floats:
        return self._equation.formula.scores(table)

    @property
    def coef_(self) -> Floats:
        self._check_fitted()
        return frozen(self._equation.weights)

    @property
    def intercept_(self) -> Floats:
        self._check_fitted()
        return frozen(self._equation.intercept)
