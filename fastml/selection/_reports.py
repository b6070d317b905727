"""The results of `cross_validate`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._metrics import f_score, ratio
from fastml._results import Result, format_table, scale_note
from fastml.data._arguments import check_number
from fastml.runtime._jit import Array, Floats

_WIDEST_PRINTED_MATRIX = 20


@dataclass(frozen=True, eq=False, repr=False)
class ClassificationReport(Result):
    """A classifier's cross-validated scores, pooled over all test rows.

    Attributes
    ----------
    classes : array
    confusion_matrix : array
        Actual classes are rows and predictions columns. With weights, sums of weights.
    fold_scores : array
        Each fold's accuracy.
    predictions : array, or None unless every row was tested once
    """

    classes: Array
    confusion_matrix: Array
    fold_scores: Floats
    predictions: Array | None

    @property
    def accuracy(self) -> float:
        return float(self.confusion_matrix.trace() / self.confusion_matrix.sum())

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

    def plot(self, ax: Any = None) -> Any:
        """Draw the confusion matrix, and return the matplotlib axes."""
        from fastml.plot import confusion_matrix

        return confusion_matrix(self, ax=ax)

    def __repr__(self) -> str:
        scores = np.column_stack([self.precision, self.recall, self.f_score()])
        rows = ([label, *map("{:.3f}".format, row)] for label, row in zip(self.classes, scores))
        sections = [
            f"accuracy {self.accuracy:.4f} over {len(self.fold_scores)} folds "
            f"(from {self.fold_scores.min():.4f} to {self.fold_scores.max():.4f})",
            format_table(["class", "precision", "recall", "F1"], rows),
        ]
        if len(self.classes) <= _WIDEST_PRINTED_MATRIX:
            lines = zip(self.classes, self.confusion_matrix)
            rows = ([label, *map("{:.10g}".format, line.round(2))] for label, line in lines)
            sections.append(format_table(["actual \\ predicted", *self.classes], rows))
        return "\n\n".join(sections)


@dataclass(frozen=True, eq=False, repr=False)
class RegressionReport(Result):
    """A regressor's cross-validated scores, pooled over all test rows.

    Attributes
    ----------
    rmse, r2 : float
        On the fitted scale, which `target_transform` names.
    fold_scores : array
        Each fold's RMSE.
    predictions : array on the scale of y, or None unless every row was tested once
    target_transform : str or None
    """

    rmse: float
    r2: float
    fold_scores: Floats
    predictions: Floats | None
    target_transform: str | None
    _actual: Floats
    _predicted: Floats

    def plot(self, ax: Any = None) -> Any:
        """Draw histograms of predicted over actual values, and return the matplotlib axes."""
        from fastml.plot import predictions

        ax = predictions(self._actual, self._predicted, ax=ax)
        ax.set_xlabel("target" + scale_note(self.target_transform))
        return ax

    def __repr__(self) -> str:
        rows = ([fold, f"{score:.6g}"] for fold, score in enumerate(self.fold_scores, 1))
        return (
            f"RMSE {self.rmse:.6g} and R² {self.r2:.4f}{scale_note(self.target_transform)}, "
            f"over {len(self.fold_scores)} folds\n\n{format_table(['fold', 'RMSE'], rows)}"
        )
