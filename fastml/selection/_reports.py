"""The results of `cross_validate`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastml.data._arguments import check_choice, check_number
from fastml.results._metrics import balanced_accuracy, f_score, ratio
from fastml.results._result import Result, scale_note
from fastml.results._scores import Scored
from fastml.runtime._jit import Array, Floats

_WIDEST_PRINTED_MATRIX = 20
_TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "roc_auc": "AUC",
    "log_loss": "log loss",
    "brier": "Brier score",
    "cost": "mean cost",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "deviance": "mean deviance",
    "actual_over_expected": "actual / expected",
}


class _Report(Result):
    baselines: Mapping[str, float]

    def _score_table(self, spec: str) -> list[list[str]]:
        scores = {name: getattr(self, name) for name in self.baselines}
        rows = (
            [_TITLES[n], f"{s:{spec}}", f"{self.baselines[n]:{spec}}"]
            for n, s in scores.items()
            if s is not None
        )
        return [["score", "model", "baseline"], *rows]

    def _draw(self, kinds: Mapping[str, str], kind: str, ax: Any, **options: Any) -> Any:
        from fastml import plot

        return getattr(plot, kinds[check_choice("kind", kind, kinds)])(self, ax=ax, **options)


@dataclass(frozen=True, eq=False, repr=False)
class ClassificationReport(_Report):
    """A classifier's cross-validated scores, pooled over all test rows.

    Attributes
    ----------
    classes : array
    confusion_matrix : array
        Actual classes are rows and predictions columns. With weights, sums of weights.
    fold_scores : array
        Each fold's accuracy.
    predictions, probabilities : arrays, or None unless every row was tested once
    accuracy, balanced_accuracy : float
    roc_auc, log_loss, brier : float, or None for a model without `predict_proba`
    cost : float, or None for a model without `costs`
    baseline : float
        The accuracy of the best constant answer, learnt on each fold's training rows.
    baselines : dict
        The same for every score, by its name.
    """

    classes: Array
    confusion_matrix: Array
    fold_scores: Floats
    predictions: Array | None
    probabilities: Floats | None = None
    baselines: Mapping[str, float] = field(default_factory=dict)
    _scored: Scored | None = None
    _costs: Floats | None = None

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
    def _areas(self) -> Floats | None:
        return None if self._scored is None else self._scored.areas()

    @property
    def roc_auc(self) -> float | None:
        """Of more than two classes, the mean of each one's against the rest."""
        if (areas := self._areas) is None:
            return None
        return np.nan if np.isnan(areas).all() else float(np.nanmean(areas))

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
        matrix, alpha = self.confusion_matrix, check_number("alpha", alpha)
        return f_score(matrix.diagonal(), matrix.sum(axis=0), matrix.sum(axis=1), alpha)

    def to_dict(self) -> dict[str, Any]:
        """Columns with a row for each class."""
        columns = {"class": self.classes, "support": self.confusion_matrix.sum(axis=1)}
        columns |= {"precision": self.precision, "recall": self.recall, "f1": self.f_score()}
        return columns if self._areas is None else columns | {"roc_auc": self._areas}

    def plot(self, ax: Any = None, *, kind: str = "confusion", label: Any = None) -> Any:
        """Draw the "confusion" matrix, "roc", "precision_recall", "calibration" or "cost".

        Returns the matplotlib axes. A curve is of the class `label`; by default of the rarer of
        two, or of each of more.
        """
        curves = {
            name: f"{name}_curve" for name in ("roc", "precision_recall", "calibration", "cost")
        }
        options = {} if label is None or kind == "confusion" else {"label": label}
        return self._draw({"confusion": "confusion_matrix", **curves}, kind, ax, **options)

    def _sections(self) -> list[Any]:
        scores = np.column_stack([self.precision, self.recall, self.f_score()])
        rows = ([label, *map("{:.3f}".format, row)] for label, row in zip(self.classes, scores))
        sections = [
            f"accuracy {self.accuracy:.4f} over {len(self.fold_scores)} folds "
            f"(from {self.fold_scores.min():.4f} to {self.fold_scores.max():.4f})",
            self._score_table(".4f"),
            [["class", "precision", "recall", "F1"], *rows],
        ]
        if len(self.classes) <= _WIDEST_PRINTED_MATRIX:
            lines = zip(self.classes, self.confusion_matrix)
            rows = ([label, *map("{:.10g}".format, line.round(2))] for label, line in lines)
            sections.append([["actual \\ predicted", *self.classes], *rows])
        return sections


@dataclass(frozen=True, eq=False, repr=False)
class RegressionReport(_Report):
    """A regressor's cross-validated scores, pooled over all test rows.

    Attributes
    ----------
    rmse, mae, r2 : float
        On the fitted scale, which `target_transform` names.
    deviance, actual_over_expected : float, or None for a model without a family or an exposure
        The mean of the family's deviance over the rows, and the total of y over that of the
        predictions.
    fold_scores : array
        Each fold's RMSE.
    predictions : array on the scale of y, or None unless every row was tested once
    target_transform : str or None
    baseline : float
        The RMSE of the best constant answer, learnt on each fold's training rows.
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

    @property
    def baseline(self) -> float:
        return self.baselines.get("rmse", np.nan)

    def to_dict(self) -> dict[str, Any]:
        """Columns with a row for each fold."""
        return {"fold": np.arange(1, len(self.fold_scores) + 1), "rmse": self.fold_scores}

    def plot(self, ax: Any = None, *, kind: str = "predicted") -> Any:
        """Draw "predicted" against actual values, or the "residuals".

        Returns the matplotlib axes.
        """
        return self._draw(
            {"predicted": "predicted_against_actual", "residuals": "residuals"}, kind, ax
        )

    def _sections(self) -> list[Any]:
        rows = ([fold, f"{score:.6g}"] for fold, score in enumerate(self.fold_scores, 1))
        lead = f"RMSE {self.rmse:.6g} and R² {self.r2:.4f}{scale_note(self.target_transform)}"
        if self.deviance is not None:
            balance = f"actual over expected {self.actual_over_expected:.4f}"
            lead = f"mean deviance {self.deviance:.6g} and {balance}"
        return [
            f"{lead}, over {len(self.fold_scores)} folds",
            self._score_table(".6g"),
            [["fold", "RMSE"], *rows],
        ]
