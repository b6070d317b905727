"""Linear regression of counts, costs and rates."""

from typing import Any

from fastml.data._inputs import ColumnChoice
from fastml.data._parts import Parts
from fastml.linear._family_regressor import FamilyRegressor
from fastml.linear.fitted._summary import Scale
from fastml.linear.glm._base import BaseGeneralized
from fastml.linear.glm._problem import Problem
from fastml.linear.glm._solving import MAX_ITER
from fastml.runtime._jit import Array, Floats, frozen


class GeneralizedLinearRegressor(BaseGeneralized, FamilyRegressor):
    """Minimises `Σ weight·deviance/2 + alpha/2·‖w‖²` for a family, by Newton's method.

    Every family but the normal has a log link, so each weight multiplies the prediction by its
    exponential, and `summary()` shows those relativities.

    Parameters
    ----------
    alpha : float, at least 0
        The loss is a sum, so this is scikit-learn's `alpha` times the total weight.
    family : {"normal", "poisson", "gamma", "tweedie"}
        Poisson suits counts, gamma positive costs, and Tweedie costs that are often 0.
    power : float from 1 to 2
        The Tweedie family's variance is the mean to this power.
    exposure : name or position of a column of X, optional
        Such as the years insured. y and `predict` are then totals: the exposure times a rate. The
        column gets no weight of its own.
    l1_ratio : float from 0 to 1
        Above 0 the penalty is `alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2)`, which sets some
        weights to exactly 0. At 1 it is the lasso. `tune_alpha` chooses `alpha`.
    standardize : bool
        Penalise number columns as if they had unit variance. `coef_` stays in their own units.
    max_iter : int
        The most Newton steps. The remaining parameters are those of `Ridge`.

    Attributes
    ----------
    coef_ : array of shape (n_features,)
    coef_names_ : array of str
    intercept_ : float
    n_iter_ : int
    feature_importances_ : array, one share for each column of X

    Examples
    --------
    >>> X = {"years": [1, 2, 4, 1], "town": ["oslo", "oslo", "rome", "rome"]}
    >>> model = GeneralizedLinearRegressor(0, family="poisson", exposure="years")
    >>> model = model.fit(X, [0, 3, 9, 1])
    >>> model.predict({"years": [1, 10], "town": ["oslo", "rome"]}).round(6).tolist()
    [1.0, 20.0]
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        family: str = "normal",
        power: float = 1.5,
        exposure: Any = None,
        l1_ratio: float = 0.0,
        standardize: bool = True,
        fit_intercept: bool = True,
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
        self._asked_response()

    def _problem(self, parts: Parts, quiet: bool) -> Problem:
        return Problem.of_amounts(parts, self._settings(), self._asked_response(), quiet)

    def _state_of(self, problem: Problem) -> dict[str, Any]:
        return self._target_state(problem.features.schema)

    def _shown_features(self) -> Array:
        shown = super()._shown_features()
        if (column := self._response.exposure) is not None:
            shown[self._equation.features.starts[column]] = False
        return shown

    def _scale(self) -> Scale:
        return Scale(self._name_rate("y"), multiplies=self._has_relativities)

    @property
    def coef_(self) -> Floats:
        self._check_fitted()
        return frozen(self._equation.weights[0, self._shown_features()])

    @property
    def intercept_(self) -> float:
        self._check_fitted()
        return float(self._equation.intercept[0])
