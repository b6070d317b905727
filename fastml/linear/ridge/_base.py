"""What Ridge and RidgeCV share: their arguments, their targets and prediction."""

import functools
import math
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from fastml.data._arguments import check_choice, check_flag, check_number
from fastml.data._estimator import TableEstimator
from fastml.data._parts import PartReader, Parts
from fastml.data._targets import read_targets, warn_about_order
from fastml.linear._equation import Equation
from fastml.linear._primal import Settings
from fastml.runtime._jit import Array, Floats, frozen
from fastml.runtime._threads import use_threads

TRANSFORMS = (None, "log1p")


def _read_transformed(transform: str | None, y: Any, n_rows: int) -> Floats:
    targets = read_targets(y, n_rows)
    if transform is None:
        return targets
    if targets.size and targets.min() <= -1:
        raise ValueError(f"target_transform='log1p' needs y above -1, but y holds {targets.min()}")
    return np.log1p(targets)


class BaseRidge(MultiOutputMixin, RegressorMixin, TableEstimator):
    """Subclasses say how parts become an equation."""

    fit_intercept: bool
    penalize_intercept: bool
    target_transform: str | None
    fill_missing: str | float
    _equation: Equation
    _target_shape: tuple[int, ...]
    _transform: str | None

    def _fit_parts(self, parts: Parts) -> Self:
        raise NotImplementedError

    def _check_arguments(self) -> None:
        self._settings()
        check_choice("target_transform", self.target_transform, TRANSFORMS)

    def _settings(self) -> Settings:
        fill = None
        if not isinstance(self.fill_missing, str):
            fill = check_number("fill_missing", self.fill_missing, -math.inf)
        elif self.fill_missing != "mean":
            raise ValueError(f"fill_missing must be 'mean' or a number, got {self.fill_missing!r}")
        fitted = check_flag("fit_intercept", self.fit_intercept)
        penalised = check_flag("penalize_intercept", self.penalize_intercept)
        return Settings(fitted, penalised, fill, self._level_cap(), self.categorical_features)

    def _reader(self) -> PartReader:
        self._check_arguments()
        return self._reader_of(functools.partial(_read_transformed, self.target_transform))

    def _adopt(self, equation: Equation, target_shape: tuple[int, ...], **extras: Any) -> Self:
        state = {"_equation": equation, "_target_shape": target_shape}
        self._become(equation.features.schema, **state, _transform=self.target_transform, **extras)
        return self

    @property
    def coef_(self) -> Floats:
        """The weights, on the fitted scale: one line for each target if y was 2-D."""
        self._check_fitted()
        return frozen(self._equation.weights if self._target_shape else self._equation.weights[0])

    @property
    def coef_names_(self) -> Array:
        """What each weight belongs to: "age", "make=ford" or "make is missing"."""
        self._check_fitted()
        return np.array(self._equation.features.names(), object)

    @property
    def intercept_(self) -> Any:
        self._check_fitted()
        intercept = self._equation.intercept
        return frozen(intercept) if self._target_shape else float(intercept[0])

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the standard deviations that the columns give the predictions.

        `coef_` has a weight for each level, so tell scikit-learn's `SelectFromModel` and `RFE`
        `importance_getter="feature_importances_"`.
        """
        self._check_fitted()
        return self._equation.importances()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², on the scale of y."""
        warn_about_order(X, y=y, sample_weight=sample_weight)
        return super().score(X, read_targets(y), sample_weight)

    def predict(self, X: Any) -> Floats:
        """The value of each row, on the scale of the y that was given."""
        table = self._read(X)
        with use_threads(self.n_jobs):
            values = self._equation.evaluate(table).reshape(len(table), *self._target_shape)
        return values if self._transform is None else np.expm1(values)
