"""Draw a report: curves of its probabilities, or its errors."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from fastml.base._metrics import Scored
from fastml.base._result import scale_note
from fastml.data._arguments import check_integer
from fastml.data._cells import as_list
from fastml.data._costs import cost_matrix
from fastml.data._inputs import AxesLike, Label
from fastml.plot._charts import CHOSEN, LITERAL, axes, legend, shortened
from fastml.selection._reports import ClassificationReport

_REFERENCE = {"color": "0.55", "linestyle": "--", "linewidth": 1}
_MOST_CURVES = 10
_MOST_DOTS = 5000


def _scored(report: Any, label: Label) -> tuple[Scored, dict[int, str]]:
    """The rows, and the classes to draw: the one asked for, the rarer of two, or the largest."""
    if (scored := getattr(report, "_scored", None)) is None:
        raise ValueError("this needs the report of a classifier that has predict_proba")
    classes = as_list(report.classes)
    totals = report.confusion_matrix.sum(axis=1)
    if label is not None and label not in classes:
        raise ValueError(f"label must be one of the classes, such as {classes[0]!r}, got {label!r}")
    codes = np.sort(
        np.argsort(-totals, kind="stable")[: min(_MOST_CURVES, np.count_nonzero(totals))]
    )
    if label is not None or len(classes) == 2:
        codes = np.array([int(totals[1] <= totals[0]) if label is None else classes.index(label)])
    return scored, {code: shortened(str(classes[code])) for code in codes.tolist()}


def _square(ax: Axes, across: str, up: str, place: str = "best") -> Axes:
    ax.set(xlabel=across, ylabel=up, xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    legend(ax, loc=place)
    return ax


def roc_curve(report: ClassificationReport, *, label: Label = None, ax: AxesLike = None) -> Axes:
    """The share of a class that is found, against the share of the other rows that are flagged."""
    scored, names = _scored(report, label)
    ax = axes(ax, (5.2, 5))
    ax.plot([0, 1], [0, 1], **_REFERENCE, label="baseline: AUC 0.5")
    for code, name in names.items():
        _, hits, alarms = counts = scored.counts(code)
        ax.plot(
            alarms / (alarms[-1] or 1),
            hits / (hits[-1] or 1),
            label=f"class {name}: AUC {counts.area:.3f}",
        )
    return _square(ax, "false positive rate", "true positive rate", "lower right")


def precision_recall_curve(
    report: ClassificationReport, *, label: Label = None, ax: AxesLike = None
) -> Axes:
    """The share of the flagged rows that are right, against the share of the class that
    is found.
    """
    scored, names = _scored(report, label)
    ax = axes(ax, (5.2, 5))
    for code, name in names.items():
        _, hits, alarms = scored.counts(code)
        recall = hits / (hits[-1] or 1)
        precision = hits[1:] / (hits + alarms)[1:]
        title = f"class {name}: average precision {np.diff(recall) @ precision:.3f}"
        (line,) = ax.step(recall, np.append(precision[0], precision), where="pre", label=title)
        base = f"baseline: {precision[-1]:.3f}" if len(names) == 1 else None
        ax.axhline(precision[-1], **_REFERENCE | {"color": line.get_color()}, label=base)
    return _square(ax, "recall", "precision", "lower left")


def calibration_curve(
    report: ClassificationReport, *, label: Label = None, bins: int = 10, ax: AxesLike = None
) -> Axes:
    """How often a class occurs against its predicted probability, in bins of equal weight."""
    scored, names = _scored(report, label)
    ax = axes(ax, (5.2, 5))
    ax.plot([0, 1], [0, 1], **_REFERENCE, label="perfect")
    for code, name in names.items():
        ax.plot(
            *scored.calibration(code, check_integer("bins", bins, 1)),
            marker="o",
            label=f"class {name}",
        )
    return _square(ax, "predicted probability", "observed share", "upper left")


def cost_curve(report: Any, *, costs: Any = None, label: Label = None, ax: AxesLike = None) -> Any:
    """Of two classes, the mean cost of flagging one from each probability on.

    `costs` is as a classifier's. By default it is the model's, or else 1 for each mistake.
    """
    scored, names = _scored(report, label)
    if len(report.classes) != 2:
        raise ValueError(
            f"a threshold decides between two classes, and the report has {len(report.classes)}"
        )
    matrix = report._costs if costs is None else cost_matrix(costs, report.classes)
    ((code, name),) = names.items()
    ax = axes(ax)
    (hit, miss), (alarm, rest) = (1 - np.eye(2) if matrix is None else matrix)[
        np.ix_([code, 1 - code], [code, 1 - code])
    ]
    thresholds, hits, alarms = scored.counts(code)
    mean = (
        hit * hits + miss * (hits[-1] - hits) + alarm * alarms + rest * (alarms[-1] - alarms)
    ) / (hits[-1] + alarms[-1])
    ax.step([1, *thresholds[1:], 0], [*mean, mean[-1]], where="post", label="the model")
    ax.axhline(
        min(mean[0], mean[-1]),
        **_REFERENCE,
        label=f"best constant answer: {min(mean[0], mean[-1]):.3g}",
    )
    if alarm > rest and miss > hit:
        chosen = (alarm - rest) / (alarm - rest + miss - hit)
        at = np.flatnonzero(thresholds > chosen)[-1]
        ax.plot(
            chosen,
            mean[at],
            **CHOSEN,
            label=f"least expected cost, at {chosen:.3g}: {mean[at]:.3g}",
        )
    ax.set_xlabel(f"flag a row as {name} from this probability on", **LITERAL)
    ax.set(ylabel="mean cost", xlim=(0, 1))
    legend(ax)
    return ax


def _dots(report: Any, ax: Axes, as_residuals: bool) -> Axes:
    if not hasattr(report, "_predicted"):
        raise ValueError(f"this needs the report of a regressor, got {type(report).__name__}")
    actual = report._actual.ravel()
    predicted = report._predicted.ravel()
    ax = axes(ax, (5.6, 5))
    across, up = (predicted, actual - predicted) if as_residuals else (actual, predicted)
    if len(across) > _MOST_DOTS:
        cells = ax.hexbin(
            across, up, gridsize=70, bins="log", mincnt=1, cmap="viridis_r", linewidths=0
        )
        ax.figure.colorbar(
            cells, ax=ax, label="rows", format=ticker.FuncFormatter(lambda v, _: f"{v:,.0f}")
        )
    else:
        ax.scatter(across, up, s=9, alpha=0.4, linewidths=0)
    ax.set_title(f"RMSE {report.rmse:.4g}, against the baseline's {report.baseline:.4g}")
    return ax


def predicted_against_actual(report: Any, *, ax: AxesLike = None) -> Axes:
    """A regressor's predictions against the targets."""
    ax = _dots(report, ax, False)
    note = scale_note(report.target_transform)
    ax.axline((report._actual.mean(),) * 2, slope=1, **_REFERENCE | {"color": "C3"})
    ax.set(xlabel="actual" + note, ylabel="predicted" + note)
    return ax


def residuals(report: Any, *, ax: AxesLike = None) -> Axes:
    """A regressor's errors against its predictions."""
    ax = _dots(report, ax, True)
    note = scale_note(report.target_transform)
    ax.axhline(0, **_REFERENCE | {"color": "C3"})
    ax.set(xlabel="predicted" + note, ylabel="actual − predicted")
    return ax
