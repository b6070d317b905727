"""What the estimators that hold one linear equation share."""

import contextlib
import math
from typing import Any

import numpy as np

from fastml.base._estimator import TableEstimator
from fastml.base._result import format_table, printable, sections_as_text
from fastml.base._scoring import Scoring
from fastml.data._arguments import check_choice, check_flag, check_number
from fastml.data._weighting import WEIGHTINGS, WHICH_WEIGHTING
from fastml.linear._settings import Settings
from fastml.linear.fitted._equation import Equation
from fastml.linear.fitted._formula import Formula
from fastml.linear.fitted._summary import ERRORS, INTERCEPT, Scale, Summary, summarise
from fastml.linear.fitted._uncertainty import Evidence, NoUncertaintyError, Uncertainty
from fastml.runtime._jit import Array, Floats
from fastml.runtime._limits import TooLargeError
from fastml.runtime._threads import use_threads

SMALL_GRAM = 512  # Features. Up to here a square matrix of them is kept, pickled and saved.
_MOST_SAVED_ERRORS = 2048


class LinearModel(TableEstimator):
    fit_intercept: bool
    standardize: bool
    weighting: str
    fill_missing: str | float
    _equation: Equation
    _evidence: Evidence | None
    _is_selection = False  # Whether the lasso chose the weights.

    @property
    def coef_(self) -> Floats:
        raise NotImplementedError

    @property
    def intercept_(self) -> Any:
        raise NotImplementedError

    def _scale(self) -> Scale:
        raise NotImplementedError

    @property
    def _formula(self) -> Formula:
        return self._equation.formula

    def _scoring(self) -> Scoring:
        weights = self._equation.weights
        spread = self._equation.features.known_spread
        effects = weights * np.sqrt(spread.variances) if spread else weights
        size = float(np.abs(effects).max(initial=0))
        readout = self._readout(len(weights))
        return Scoring(self._formula, readout, size, self._equation.column_means())

    def _size_facts(self) -> list[str]:
        kept = f"{np.count_nonzero(self.coef_):,} of " if self._is_selection else ""
        weights = f"{kept}{self.coef_.size:,} weights{self._scale_note()}"
        return [weights, f"alpha {self._fitted_alpha():.3g}"]

    def _fitted_alpha(self) -> float:
        return self.alpha

    def _contents(self, max_depth: int | None) -> str:
        with contextlib.suppress(NoUncertaintyError):
            return sections_as_text(self.summary()._sections(None)) + "\n"
        weights = np.vstack([self.intercept_, np.atleast_2d(self.coef_).T])
        names = [INTERCEPT, *map(printable, self.coef_names_)]
        rows = ([name, *map("{:.6g}".format, line)] for name, line in zip(names, weights))
        return format_table(["column", *["weight"] * weights.shape[1]], rows) + "\n"

    def _pictures(self) -> dict[str, str]:
        return {"effects": "effects"}

    def _shown_features(self) -> Array:
        """Which of the equation's features have a weight that users see."""
        return np.ones(len(self._equation.features), bool)

    def _settings(self) -> Settings:
        fill = None
        if not isinstance(self.fill_missing, str):
            fill = check_number("fill_missing", self.fill_missing, -math.inf)
        elif self.fill_missing not in ("auto", "mean"):
            raise ValueError(
                f"fill_missing must be 'auto', 'mean' or a number, got {self.fill_missing!r}"
            )
        return Settings(
            check_flag("fit_intercept", self.fit_intercept),
            check_flag("penalize_intercept", getattr(self, "penalize_intercept", False)),
            fill,
            self._level_cap(),
            self.categorical_features,
            check_flag("standardize", self.standardize),
            check_choice("weighting", self.weighting, WEIGHTINGS),
            flags_missing=self.fill_missing == "auto",
        )

    @property
    def coef_names_(self) -> Array:
        """What each weight belongs to: "age", "make=ford" or "make is missing"."""
        self._check_fitted()
        return np.array(self._equation.features.names(), object)[self._shown_features()]

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the standard deviations that the columns give the predictions.

        `coef_` has a weight for each level, so tell scikit-learn's `SelectFromModel`
        `importance_getter="feature_importances_"`.
        """
        self._check_fitted()
        return self._equation.importances()

    def _uncertainty(self) -> Uncertainty:
        self._check_fitted()
        if self._evidence is None:
            raise NoUncertaintyError(
                "this model has no standard errors: its table was too wide for a Gram matrix, it "
                f"was saved with over {_MOST_SAVED_ERRORS:,} weights, or its file is from fastml "
                "0.1; fit it again, by fit_batches if the table is wide or sparse"
            )
        with use_threads(self.n_jobs):
            return self._evidence.uncertainty()

    def _portable_uncertainty(self) -> Uncertainty | None:
        """As much as is cheap to work out and small to store."""
        n_features = len(self._equation.features)
        n_unknowns = self._equation.weights.size if hasattr(self, "classes_") else n_features
        if n_unknowns <= _MOST_SAVED_ERRORS:
            with contextlib.suppress(NoUncertaintyError, TooLargeError):
                whole = self._uncertainty()
                return whole if n_features <= SMALL_GRAM else whole._replace(root=None)
        return None

    def _settled_uncertainty(self) -> Uncertainty:
        """For users, who must have said what whole weights mean."""
        uncertainty = self._uncertainty()
        if uncertainty.guessed_counts and self.weighting != "counts":
            raise NoUncertaintyError(WHICH_WEIGHTING)
        return uncertainty

    def __getstate__(self) -> dict[str, Any]:
        """Rows and large statistics stay behind, as they do in a model file."""
        state = dict(super().__getstate__())
        if not self.__sklearn_is_fitted__():
            return state
        return state | {"_evidence": self._portable_uncertainty()}

    def summary(self, level: float = 0.95, errors: str = "robust") -> Summary:
        """The weights with their standard errors, confidence intervals and effects.

        Parameters
        ----------
        level : float in (0, 1)
            The intervals' coverage. They allow for what a penalty took from a weight.
        errors : {"robust", "classical"}
            The sandwich estimate holds whatever the size of each row's noise. Classical errors
            take that size from the family, as statsmodels does by default.

        Examples
        --------
        >>> from fastml import Ridge
        >>> summary = Ridge(0).fit({"age": [1, 2, 3, 4]}, [2, 5, 5, 8]).summary(errors="classical")
        >>> summary.names.tolist(), summary.standard_error.round(2).tolist()
        (['(intercept)', 'age'], [1.16, 0.42])
        """
        is_robust = check_choice("errors", errors, ERRORS) == "robust"
        uncertainty = self._settled_uncertainty()
        shown = self._shown_features()
        return summarise(self._equation, uncertainty, level, is_robust, self._scale(), shown)
