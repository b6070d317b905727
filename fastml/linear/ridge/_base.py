"""What Ridge and RidgeCV share: their arguments, their weights and their intervals."""

from typing import Any, Self

from sklearn.base import MultiOutputMixin

from fastml.base._regressor import TableRegressor
from fastml.data._arguments import check_choice
from fastml.data._inputs import TableLike
from fastml.data._links import TRANSFORMS
from fastml.data._table import Table
from fastml.linear._model import SMALL_GRAM, LinearModel
from fastml.linear.fitted._equation import Equation
from fastml.linear.fitted._summary import Scale
from fastml.linear.ridge._uncertainty import RidgeFit, margins_of
from fastml.runtime._jit import Floats, frozen
from fastml.runtime._threads import use_threads


class BaseRidge(MultiOutputMixin, TableRegressor, LinearModel):
    """Subclasses say how parts become a fit."""

    penalize_intercept: bool

    def _check_arguments(self) -> None:
        self._settings()
        check_choice("target_transform", self.target_transform, TRANSFORMS)

    def _adopt(self, equation: Equation, target_shape: tuple[int, ...], **extras: Any) -> Self:
        state = {"_equation": equation, "_target_shape": target_shape}
        self._become(equation.features.schema, **state, _transform=self.target_transform, **extras)
        return self

    def _adopt_fit(self, fit: RidgeFit, **extras: Any) -> Self:
        return self._adopt(fit.equation, fit.target_shape, _evidence=fit.gram and fit, **extras)

    def _scale(self) -> Scale:
        names = tuple(f"target {at}" for count in self._target_shape for at in range(count))
        return Scale(f"{self._transform}(y)" if self._transform else "y", names or None)

    def _scores(self, table: Table) -> Floats:
        return self._equation.formula.scores(table)

    @property
    def coef_(self) -> Floats:
        """The weights, on the fitted scale: one line for each target if y was 2-D."""
        self._check_fitted()
        return frozen(self._equation.weights if self._target_shape else self._equation.weights[0])

    @property
    def intercept_(self) -> Any:
        self._check_fitted()
        intercept = self._equation.intercept
        return frozen(intercept) if self._target_shape else float(intercept[0])

    def predict_interval(self, X: TableLike, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper bounds within which a new row's y falls with this probability.

        They take the residuals to be normal and of one size, on the fitted scale. A missing number
        or an unseen level widens them. A model with too many weights for its rows refuses.

        Examples
        --------
        >>> from fastml import Ridge
        >>> model = Ridge(0).fit([[1], [2], [3], [4]], [2, 5, 5, 8])
        >>> [bound.round(1).tolist() for bound in model.predict_interval([[2.5]], level=0.8)]
        [[3.0], [7.0]]
        """
        uncertainty = self._settled_uncertainty()
        table = self._read(X)
        if uncertainty.root is None:
            raise ValueError(
                f"a saved or pickled model with over {SMALL_GRAM} weights lacks their covariance; "
                "fit it again for intervals"
            )
        table = table.recoded(self._schema)
        with use_threads(self.n_jobs):
            values = self._scores(table)
            margins = margins_of(self._equation, uncertainty, table, level)
        return self._as_targets(values - margins), self._as_targets(values + margins)
