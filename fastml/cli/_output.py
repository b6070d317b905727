"""Results as text, JSON and picture files."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import fastml
from fastml.base._result import format_table, scale_note
from fastml.data._inputs import AxesLike, ColumnLike, Model
from fastml.selection._alpha_search import AlphaSearch

_JSON_FIELDS: dict[type, str] = {
    fastml.ClassificationReport: (
        "accuracy classes confusion_matrix precision recall f_score fold_scores "
        "balanced_accuracy roc_auc log_loss brier cost baseline baselines gini ks"
    ),
    fastml.RegressionReport: (
        "rmse r2 target_transform fold_scores mae baseline baselines deviance "
        "actual_over_expected gini"
    ),
    fastml.BetaSearch: "scoring best_beta best_score held_out_score betas scores",
    fastml.PruningCurve: "risk alphas n_leaves train_error cv_error cv_standard_error scoring",
    AlphaSearch: "best_alpha alphas scoring scores standard_errors n_weights rule",
    fastml.RidgeCV: "alpha_ target_transform alphas_ cv_rmse_",
}
_PICTURE_NAMES: dict[type, str] = {
    fastml.ClassificationReport: "confusion-matrix",
    fastml.RegressionReport: "predictions",
    fastml.BetaSearch: "beta",
    fastml.PruningCurve: "pruning",
    fastml.RidgeCV: "alpha",
    AlphaSearch: "alpha",
}


def _plain(value: object) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list):
        return [*map(_plain, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(result: Any, **more: Any) -> str:
    fields = {
        name.rstrip("_"): getattr(result, name) for name in _JSON_FIELDS[type(result)].split()
    }
    values = {name: value() if callable(value) else value for name, value in fields.items()}
    return json.dumps(_plain(more | values))


def as_text(result: Any) -> str:
    if not isinstance(result, fastml.RidgeCV):
        return str(result)
    rows = ([f"{a:.3g}", f"{score:.6g}"] for a, score in zip(result.alphas_, result.cv_rmse_))
    heading = f"best alpha {result.alpha_:.3g}: RMSE {result.cv_rmse_.min():.6g}"
    return (
        f"{heading}{scale_note(result.target_transform)}\n\n{format_table(['alpha', 'RMSE'], rows)}"
    )


class Pictures:
    """Writes PNG files into a folder, if there is one. It fails before the work, not after."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        if folder is not None:
            self.plot = fastml.plot
            from matplotlib import pyplot

            self.pyplot = pyplot
            pyplot.switch_backend("agg")
            folder.mkdir(parents=True, exist_ok=True)

    def _write(self, folder: Path, name: str, ax: AxesLike) -> None:
        ax.figure.savefig(folder / f"{name}.png", dpi=120)
        self.pyplot.close(ax.figure)

    def of_result(self, result: Any, **options: Any) -> None:
        if self.folder is not None:
            self._write(self.folder, _PICTURE_NAMES[type(result)], result.plot(**options))
            if isinstance(result, AlphaSearch) and result.best_estimator.l1_ratio:
                self._write(self.folder, "paths", result.plot(kind="path"))

    def of_report(self, report: Any) -> None:
        self.of_result(report)
        kinds = ["residuals"] if isinstance(report, fastml.RegressionReport) else []
        if getattr(report, "brier", None) is not None:
            kinds = [
                "roc",
                "precision_recall",
                "calibration",
                *(["cost"] if len(report.classes) == 2 else []),
            ]
        for kind in kinds + (["lift"] if report.gini is not None else []):
            if self.folder is not None:
                self._write(self.folder, kind.replace("_", "-"), report.plot(kind=kind))

    def of_breakdowns(self, breakdowns: Sequence[Any]) -> None:
        """They are numbered, since a column's name need not suit a file."""
        for number, breakdown in enumerate(breakdowns, 1):
            if self.folder is not None:
                self._write(self.folder, f"by-{number}", breakdown.plot())

    def of_model(self, model: Model) -> None:
        if self.folder is not None:
            for name, function in model._pictures().items():
                self._write(self.folder, name, getattr(self.plot, function)(model))

    def of_tree(self, tree: Any) -> None:
        if self.folder is not None:
            self._write(self.folder, "tree", self.plot.tree(tree))

    def of_target(self, y: ColumnLike) -> None:
        if self.folder is not None:
            self._write(self.folder, "target", self.plot.histogram(y))
