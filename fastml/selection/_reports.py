"""The results of `cross_validate` and `evaluate`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastml.base._metrics import Scored, balanced_accuracy, f_score, ratio
from fastml.base._result import Result, plots, scale_note
from fastml.data._arguments import check_choice, check_number
from fastml.data._cells import as_list
from fastml.data._inputs import AxesLike, Label
from fastml.data._links import TRANSFORMS
from fastml.data._targets import find_class
from fastml.runtime._jit import Array, Floats
from fastml.selection._breakdown import Breakdown, Outcomes, ScoredRows
from fastml.selection._grouping import Column

_WIDEST_PRINTED_MATRIX = 20
_LOPSIDED = 2 / 3  # If one class has this share of the rows, accuracy says little.
_TITLES = {  # In the order in which they are printed.
    "deviance": "mean deviance",
    "actual_over_expected": "actual / expected",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "roc_auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
    "log_loss": "log loss",
    "brier": "Brier score",
    "cost": "mean cost",
}


class _Report(Result):
    baselines: Mapping[str, float]
    fold_scores: Floats
    _source: ScoredRows | None
    _is_cross_validated: bool

    def _score_table(self, spec: str, first: Sequence[str]) -> list[list[str]]:
        """Gini and KS are 0 for any constant answer."""
        baselines = {**self.baselines, "gini": 0, "ks": 0}
        names = (name for name in (*first, *_TITLES) if name in baselines)
        scores = {name: getattr(self, name, None) for name in names}
        rows = (
            [_TITLES[name], f"{score:{spec}}", f"{baselines[name]:{spec}}"]
            for name, score in scores.items()
            if score is not None
        )
        return [["score", "model", "baseline"], *rows]

    @property
    def _scope(self) -> str:
        if self._is_cross_validated or self._source is None:
            return f"over {len(self.fold_scores)} folds"
        return f"on {len(self._source.rows):,} rows"

    def _column(self, column: Any) -> Column:
        if self._source is None:
            raise ValueError("a report that was pickled keeps no X, so it has no columns")
        return self._source.column(column)

    def __getstate__(self) -> dict[str, Any]:
        """X stays behind."""
        return vars(self) | {"_source": None}

    def _draw(self, kinds: Mapping[str, str], kind: str, ax: AxesLike, **options: Any) -> Any:
        return getattr(plots(), kinds[check_choice("kind", kind, kinds)])(self, ax=ax, **options)


@dataclass(frozen=True, eq=False, repr=False)
class ClassificationReport(_Report):
    """A classifier's scores, from `evaluate`, or from `cross_validate` over all its test rows.

    Attributes
    ----------
    classes : array
    confusion_matrix : array
        Actual classes are rows and predictions columns. With weights, sums of weights.
    fold_scores : array
        Each fold's accuracy.
    predictions, probabilities : arrays, or None unless every row was tested once
    accuracy, balanced_accuracy : float
    roc_auc, gini, ks, log_loss, brier : float, or None for a model without `predict_proba`
    cost : float, or None for a model without `costs`
    baseline : float
        The accuracy of the best constant answer, learnt on each fold's training rows, or by
        `evaluate` on the scored rows themselves.
    baselines : dict
        The same for every score, by its name. Those of Gini and KS are always 0.
    """

    classes: Array
    confusion_matrix: Array
    fold_scores: Floats
    predictions: Array | None
    probabilities: Floats | None = None
    baselines: Mapping[str, float] = field(default_factory=dict)
    _scored: Scored | None = None
    _costs: Floats | None = None
    _source: ScoredRows | None = None
    _is_cross_validated: bool = True
    _n_known: int | None = None  # The classes after so many are new to the model.

    @property
    def accuracy(self) -> float:
        return float(self.confusion_matrix.trace() / self.confusion_matrix.sum())

    @property
    def baseline(self) -> float:
        return self.baselines.get("accuracy", np.nan)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur."""
        return balanced_accuracy(self.confusion_matrix)

    @property
    def cost(self) -> float | None:
        """The mean cost of the decisions, by the model's `costs`."""
        matrix = self.confusion_matrix
        return None if self._costs is None else float((matrix * self._costs).sum() / matrix.sum())

    @cached_property
    def _against_the_rest(self) -> Floats | None:
        return None if self._scored is None else self._scored.against_the_rest()

    def _mean_over_classes(self, line: int) -> float | None:
        if (scores := self._against_the_rest) is None:
            return None
        known = scores[line, : self._n_known]
        return np.nan if np.isnan(known).all() else float(np.nanmean(known))

    @property
    def roc_auc(self) -> float | None:
        """Of more than two classes, the mean of each one's against the rest."""
        return self._mean_over_classes(0)

    @property
    def gini(self) -> float | None:
        """Twice the AUC, less 1."""
        return None if self.roc_auc is None else 2 * self.roc_auc - 1

    @property
    def ks(self) -> float | None:
        """The largest distance between the distributions of scores in a class and outside it."""
        return self._mean_over_classes(1)

    @property
    def log_loss(self) -> float | None:
        return None if self._scored is None else self._scored.log_loss()

    @property
    def brier(self) -> float | None:
        return None if self._scored is None else self._scored.brier()

    @property
    def mean_confusion_matrix(self) -> Floats:
        """The confusion matrix divided by the number of folds."""
        return self.confusion_matrix / len(self.fold_scores)

    @property
    def precision(self) -> Floats:
        """For each class, the share of its predictions that are right."""
        return ratio(self.confusion_matrix.diagonal(), self.confusion_matrix.sum(axis=0))

    @property
    def recall(self) -> Floats:
        """For each class, the share of its rows that are found."""
        return ratio(self.confusion_matrix.diagonal(), self.confusion_matrix.sum(axis=1))

    def f_score(self, alpha: float = 1) -> Floats:
        """For each class, `(1 + alpha)·P·R / (alpha·P + R)`."""
        matrix = self.confusion_matrix
        alpha = check_number("alpha", alpha)
        return f_score(matrix.diagonal(), matrix.sum(axis=0), matrix.sum(axis=1), alpha)

    def to_dict(self) -> dict[str, Any]:
        """Columns with a row for each class."""
        columns = {"class": self.classes, "support": self.confusion_matrix.sum(axis=1)}
        columns |= {"precision": self.precision, "recall": self.recall, "f1": self.f_score()}
        scores = self._against_the_rest
        return columns if scores is None else columns | {"roc_auc": scores[0]}

    def _outcomes(self, label: Label = None) -> Outcomes:
        classes = as_list(self.classes)
        if label is None:
            totals = self.confusion_matrix.sum(axis=1)[: self._n_known]
            rarest = len(totals) - 1 - int(np.where(totals > 0, totals, np.inf)[::-1].argmin())
            label = classes[1 if classes[: self._n_known] == [0, 1] else rarest]
        code = find_class("label", label, classes)
        if self._scored is None:
            raise ValueError("this needs the report of a classifier that has predict_proba")
        actual, shares, weights = self._scored
        return Outcomes(
            f"share of class {classes[code]}", 1.0 * (actual == code), shares[:, code], weights
        )

    def by(self, column: Any, *, label: Label = None, bins: int = 10) -> Breakdown:
        """A class's actual share against its predicted one, in groups of rows.

        Parameters
        ----------
        column : name or position of a column of X, or one value for each of its rows
            Numbers and dates are cut into `bins` of equal weight. Rare levels count as one.
        label : one of `classes`, optional
            By default 1 or True where the classes are those, and else the rarest.
        """
        return self._outcomes(label).by(self._column(column), bins)

    def lift(self, *, label: Label = None, bins: int = 10) -> Breakdown:
        """The same by deciles of the probability, from the highest down."""
        return self._outcomes(label).lift(bins)

    def plot(
        self, ax: AxesLike = None, *, kind: str = "confusion", label: Label = None
    ) -> AxesLike:
        """Draw the "confusion" matrix, "roc", "precision_recall", "calibration", "cost" or "lift".

        Returns the matplotlib axes. A curve is of the class `label`; by default of the rarer of
        two, or of each of more.
        """
        names = "roc", "precision_recall", "calibration", "cost", "lift"
        curves = {name: f"{name}_curve" for name in names}
        options = {} if label is None or kind == "confusion" else {"label": label}
        return self._draw({"confusion": "confusion_matrix", **curves}, kind, ax, **options)

    def _leading_scores(self) -> list[str]:
        """A good model of a rare event may be less accurate than always saying no."""
        totals = self.confusion_matrix.sum(axis=1)
        if self._costs is not None:
            return ["cost"]
        if totals.max() < _LOPSIDED * totals.sum():
            return ["accuracy"]
        return ["balanced_accuracy"] if self._scored is None else ["roc_auc", "log_loss"]

    def _sections(self) -> list[Any]:
        scores = np.column_stack([self.precision, self.recall, self.f_score()])
        rows = ([label, *map("{:.3f}".format, row)] for label, row in zip(self.classes, scores))
        leading = self._leading_scores()
        lead = " and ".join(f"{_TITLES[name]} {getattr(self, name):.4f}" for name in leading)
        lead += f" {self._scope}"
        if leading == ["accuracy"] and self._is_cross_validated:
            lead += f" (from {self.fold_scores.min():.4f} to {self.fold_scores.max():.4f})"
        by_class = [["class", "precision", "recall", "F1"], *rows]
        sections = [lead, self._score_table(".4f", leading), by_class]
        if len(self.classes) <= _WIDEST_PRINTED_MATRIX:
            lines = zip(self.classes, self.confusion_matrix)
            rows = ([label, *map("{:.10g}".format, line.round(2))] for label, line in lines)
            sections.append([["actual \\ predicted", *self.classes], *rows])
        return sections


@dataclass(frozen=True, eq=False, repr=False)
class RegressionReport(_Report):
    """A regressor's scores, from `evaluate`, or from `cross_validate` over all its test rows.

    Attributes
    ----------
    rmse, mae, r2 : float
        On the fitted scale, which `target_transform` names.
    deviance, actual_over_expected : float, or None for a model without a family or an exposure
        The mean of the family's deviance over the rows, and the total of y over that of the
        predictions.
    gini : float, or None for several targets
        The area under the Lorenz curve of the predictions, by exposure, over that of y itself.
    fold_scores : array
        Each fold's RMSE.
    predictions : array on the scale of y, or None unless every row was tested once
    target_transform : str or None
    baseline : float
        The RMSE of the best constant answer, learnt on each fold's training rows, or by
        `evaluate` on the scored rows themselves.
    baselines : dict
        The same for every score, by its name. For the MAE that answer is the median, and for the
        deviance a constant rate.
    """

    rmse: float
    r2: float
    fold_scores: Floats
    predictions: Floats | None
    target_transform: str | None
    _actual: Floats
    _predicted: Floats
    mae: float = np.nan
    baselines: Mapping[str, float] = field(default_factory=dict)
    deviance: float | None = None
    actual_over_expected: float | None = None
    _source: ScoredRows | None = None
    _is_cross_validated: bool = True
    _weights: Floats | None = None
    _exposures: Floats | None = None

    @property
    def baseline(self) -> float:
        return self.baselines.get("rmse", np.nan)

    def to_dict(self) -> dict[str, Any]:
        """Columns with a row for each fold."""
        return {"fold": np.arange(1, len(self.fold_scores) + 1), "rmse": self.fold_scores}

    def _outcomes(self) -> Outcomes:
        """On the scale of y."""
        if self._actual.size != len(self._actual):
            raise ValueError("this needs a single target; evaluate a model of each")
        to_means = TRANSFORMS[self.target_transform].to_means
        actual = to_means(self._actual.ravel())
        expected = to_means(self._predicted.ravel())
        weights = np.ones(len(actual)) if self._weights is None else self._weights
        if (exposures := self._exposures) is None:
            return Outcomes("mean of the target", actual, expected, weights)
        rates = ratio(actual, exposures), ratio(expected, exposures)
        return Outcomes("rate per unit of exposure", *rates, weights * exposures)

    @property
    def gini(self) -> float | None:
        return self._gini

    @cached_property
    def _gini(self) -> float | None:
        return self._outcomes().gini() if self._actual.size == len(self._actual) else None

    def by(self, column: Any, *, bins: int = 10) -> Breakdown:
        """The actual mean of y against its predicted one, in groups of rows.

        Parameters
        ----------
        column : name or position of a column of X, or one value for each of its rows
            Numbers and dates are cut into `bins` of equal weight. Rare levels count as one.
        """
        return self._outcomes().by(self._column(column), bins)

    def lift(self, *, bins: int = 10) -> Breakdown:
        """The same by deciles of the prediction, from the highest down."""
        return self._outcomes().lift(bins)

    def plot(self, ax: AxesLike = None, *, kind: str = "predicted") -> AxesLike:
        """Draw "predicted" against actual values, the "residuals", or the "lift".

        Returns the matplotlib axes.
        """
        kinds = {
            "predicted": "predicted_against_actual",
            "residuals": "residuals",
            "lift": "lift_curve",
        }
        return self._draw(kinds, kind, ax)

    def _sections(self) -> list[Any]:
        lead = f"RMSE {self.rmse:.6g} and R² {self.r2:.4f}{scale_note(self.target_transform)}"
        if self.deviance is not None:
            balance = f"actual over expected {self.actual_over_expected:.4f}"
            lead = f"mean deviance {self.deviance:.6g} and {balance}"
        rows = ([fold, f"{score:.6g}"] for fold, score in enumerate(self.fold_scores, 1))
        sections = [f"{lead}, {self._scope}", self._score_table(".6g", [])]
        return [*sections, [["fold", "RMSE"], *rows]] if self._is_cross_validated else sections
