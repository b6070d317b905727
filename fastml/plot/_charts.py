"""Curves, bars, the confusion matrix and histograms."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import pyplot, ticker
from matplotlib.axes import Axes

from fastml.base._metrics import ratio
from fastml.base._result import as_factor, printable, scale_note
from fastml.data._arguments import check_integer
from fastml.data._inputs import AxesLike, ColumnLike, Label, Model
from fastml.data._targets import read_targets
from fastml.runtime._jit import Floats
from fastml.selection._reports import ClassificationReport

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
CHOSEN = {"color": "C3", "marker": "o", "markersize": 9, "fillstyle": "none", "linestyle": ""}
_MOST_LABELS = 25
_MOST_PATHS = 200
_BAND = 1.96


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    return pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def legend(ax: Axes, **options: Any) -> None:
    for text in ax.legend(**options).get_texts():
        text.set(**LITERAL)


def shortened(text: str, most: int = 40) -> str:
    text = printable(" ".join(text.split()))
    return text if len(text) <= most else text[: most - 1] + "…"


def label_effects(axis: Any, scale: Any, suffix: str = "") -> None:
    """Of an axis that shows what terms add to a score. Under a log link it reads as factors."""
    if scale.multiplies:
        axis.set_major_locator(FactorLocator())
        axis.set_major_formatter(lambda score, _: as_factor(np.exp(score)))
    what = f"factor on {scale.name}" if scale.multiplies else f"change in {scale.name}"
    axis.set_label_text(
        textwrap.fill(what + suffix, 44 if axis.axis_name == "y" else 70), **LITERAL
    )


class FactorLocator(ticker.Locator):
    """Ticks at round factors, on an axis of their logarithms."""

    def __call__(self) -> Any:
        low, high = np.clip(sorted(self.axis.get_view_interval()), -300, 300)  # type: ignore[union-attr]
        if high - low < 1.5:
            locator = ticker.MaxNLocator(5, steps=[1, 2, 5, 10])
            factors = np.array(locator.tick_values(np.exp(low), np.exp(high))).round(12)
        else:
            steps = (1.0, 2.0, 5.0) if high - low < 5.5 else (1.0,)
            factors = np.array(
                ticker.LogLocator(subs=steps, numticks=8).tick_values(np.exp(low), np.exp(high))
            )
        return np.log(factors[factors > 0])


def error_curve(curve: Any, *, rule: str = "1se", ax: AxesLike = None) -> Axes:
    """Training and cross-validated error against leaves, with the tree that `rule` chooses."""
    best = curve.best_index(rule)
    leaves = curve.n_leaves
    error = curve.cv_error
    ax = axes(ax)
    margin = curve.cv_standard_error
    ax.plot(leaves, error, color="C0", label="cross-validated")
    ax.fill_between(leaves, error - margin, error + margin, alpha=0.2, label="± 1 standard error")
    ax.plot(leaves, curve.train_error, color="C1", label="training")
    ax.plot(leaves[best], error[best], **CHOSEN, label=f"chosen ({rule}): {leaves[best]:,} leaves")
    ax.set(xscale="log", xlabel="leaves", ylabel=curve._title)
    ax.set_ylim(
        min(0, error.min(), curve.train_error.min()),
        min(ax.get_ylim()[1], 2.5 * abs(error[-1])) or 1,
    )
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.xaxis.set_minor_formatter(ticker.LogFormatter())
    ax.legend()
    return ax


def beta_curve(search: Any, *, ax: AxesLike = None) -> Any:
    """The cross-validated score against β."""
    ax = axes(ax)
    order = np.argsort(search.betas)
    ax.plot(search.betas[order], search.scores[order], marker=".", label="shared β")
    if np.ndim(search.best_beta):
        scores = np.full(len(search.best_beta), search.best_score)
        ax.plot(search.best_beta, scores, **CHOSEN, label="chosen β of each class")
    else:
        ax.plot(
            search.best_beta, search.best_score, **CHOSEN, label=f"chosen: {search.best_beta:g}"
        )
    if search.held_out_score is not None:
        ax.axhline(search.held_out_score, color="C2", linestyle="--", label="held-out score")
    ax.set(xlabel="β", ylabel=f"cross-validated {search.scoring}")
    ax.legend()
    return ax


def _penalty_axes(alphas: Floats, ax: Axes) -> Axes:
    ax = axes(ax)
    if alphas.all():
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min(initial=1))
    ax.set_xlabel("λ")
    return ax


def alpha_curve(model: Model, *, ax: AxesLike = None) -> Axes:
    """The cross-validated score against λ, of a fitted `RidgeCV` or the result of `tune_alpha`."""
    if hasattr(model, "best_alpha"):
        alphas = model.alphas
        scores = model.scores
        best = model.best_alpha
        measure = model.scoring
    else:
        model._check_fitted()
        alphas = model.alphas_
        scores = model.cv_rmse_
        best = model.alpha_
        measure = "RMSE" + scale_note(model._transform)
    ax = _penalty_axes(alphas, ax)
    order = np.argsort(alphas)
    ax.plot(alphas[order], scores[order], marker=".")
    ax.plot(best, scores[alphas == best][0], **CHOSEN, label=f"chosen: {best:.3g}")
    if (errors := getattr(model, "standard_errors", None)) is not None:
        band = (scores - errors)[order], (scores + errors)[order]
        ax.fill_between(alphas[order], *band, alpha=0.2, label="± 1 standard error")
    ax.set_ylabel(f"cross-validated {measure}")
    ax.legend()
    return ax


def weight_paths(search: Any, *, top: int = 10, ax: Axes | None = None) -> Axes:
    """Each weight of the result of `tune_alpha` against λ. The `top` at the chosen λ are named."""
    model = search.best_estimator
    order = np.argsort(search.alphas)
    ax = _penalty_axes(search.alphas, axes(ax, (7.5, 4.4)))
    scale = model._scale()
    paths = (search.coefs * search._deviations).reshape(len(order), -1)
    ranked = np.lexsort((-np.abs(paths).max(axis=0), -np.abs(paths[search._best])))
    named, others = np.split(ranked[paths[:, ranked].any(axis=0)], [check_integer("top", top, 0)])
    ax.plot(search.alphas[order], paths[order][:, others[:_MOST_PATHS]], color="0.8", linewidth=0.7)
    names = model.coef_names_
    lines = []
    labels = []
    for output, at in zip(*np.divmod(named, len(names))):
        lines += ax.plot(search.alphas[order], paths[order, output * len(names) + at])
        labels.append(
            shortened(names[at], 24) + (f", {scale.outputs[output]}" if scale.outputs else "")
        )
    lines.append(ax.axvline(search.best_alpha, color="0.2", linestyle="--", linewidth=1))
    labels.append(f"chosen: {search.best_alpha:.3g}")
    legend(
        ax, handles=lines, labels=labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small"
    )
    label_effects(ax.yaxis, scale, " for one standard deviation")
    return ax


def effects(summary: Any, *, top: int | None = 20, ax: AxesLike = None) -> Axes:
    """The `top` largest effects of a linear model, or of its `summary`, with their intervals."""
    summary = summary.summary() if hasattr(summary, "summary") else summary
    lines = np.atleast_2d(summary.effect)
    below = np.atleast_2d((summary.coef - summary.lower) * summary._deviations)
    above = np.atleast_2d((summary.upper - summary.coef) * summary._deviations)
    ranked = np.argsort(-np.abs(lines).max(axis=0), kind="stable")
    is_shown = (np.abs(lines).max(axis=0) if summary._is_selection else summary._deviations) > 0
    shown = ranked[is_shown[ranked]][: top and check_integer("top", top, 1)]
    ax = axes(ax, (7, 1.4 + len(shown) * (0.2 + 0.08 * len(lines))))
    ax.axvline(0, color="0.6", linewidth=0.8)
    for at, label in enumerate(summary.outputs or [None]):
        heights = np.arange(len(shown)) + 0.7 * ((at + 0.5) / len(lines) - 0.5)
        margins = np.array([below[at, shown], above[at, shown]])
        drawn = ax.errorbar(lines[at, shown], heights, xerr=margins, fmt="o", ms=4, label=label)
        if not summary._is_selection and (is_bare := np.isnan(margins[0])).any():
            hollow = {"ms": 6, "mfc": "white", "mec": drawn.lines[0].get_color(), "zorder": 3}
            ax.plot(lines[at, shown][is_bare], heights[is_bare], "o", **hollow)
    ax.set_yticks(range(len(shown)), [shortened(name) for name in summary.names[shown]], **LITERAL)
    ax.set_ylim(max(len(shown), 1) - 0.5, -0.5)
    label_effects(ax.xaxis, summary._scale, " for one standard deviation")
    intervals = f"effects, with {100 * summary.level:g}% intervals"
    if np.isnan(below[:, shown]).any():
        intervals += "\nthe rows give none for a hollow dot"
    ax.set_title("effects that the lasso kept" if summary._is_selection else intervals)
    if summary.outputs:
        legend(ax)
    return ax


def confusion_matrix(report: ClassificationReport, *, ax: AxesLike = None) -> Axes:
    """The counts of a report, shaded by their share of each actual class."""
    matrix = report.confusion_matrix
    count = len(report.classes)
    side = min(3.5 + 0.35 * count, 13)
    shares = ratio(matrix, matrix.sum(axis=1, keepdims=True))
    ax = axes(ax, (side, side))
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if count <= _MOST_LABELS:
        for (row, column), cell in np.ndenumerate(matrix):
            colour = "white" if shares[row, column] > 0.55 else "black"
            ax.text(
                column,
                row,
                f"{round(cell, 1):.10g}",
                ha="center",
                va="center",
                color=colour,
                size=9,
            )
    ticks = np.arange(0, count, -(-count // _MOST_LABELS))
    labels = [str(label) for label in report.classes[ticks]]
    slanted = {"rotation": 35, "ha": "right"} if max(map(len, labels)) > 4 else {}
    ax.set_xticks(ticks, labels, **slanted, **LITERAL)
    ax.set_yticks(ticks, labels, **LITERAL)
    ax.set(
        xlabel="predicted",
        ylabel="actual",
        title=f"accuracy {report.accuracy:.1%}, baseline {report.baseline:.1%}",
    )
    return ax


def _values(name: str, values: Any) -> Floats:
    if not (numbers := read_targets(values, name=name).ravel()).size:
        raise ValueError(f"{name} is empty")
    return numbers


def _name_axes(ax: Axes, y: ColumnLike) -> Axes:
    ax.set_xlabel(str(getattr(y, "name", None) or "target"), **LITERAL)
    ax.set_ylabel("rows")
    return ax


def histogram(y: ColumnLike, *, bins: int = 50, ax: Axes | None = None) -> Axes:
    """The distribution of a numeric target. A long tail suggests `target_transform="log1p"`."""
    values = _values("y", y)
    ax = axes(ax)
    ax.hist(values, bins)
    return _name_axes(ax, y)


def predictions(
    y: ColumnLike, predicted: ColumnLike, *, bins: int = 50, ax: AxesLike = None
) -> Axes:
    """The histogram of predicted values over that of the actual ones."""
    both = {"actual": _values("y", y), "predicted": _values("predicted", predicted)}
    ax = axes(ax)
    edges = np.histogram_bin_edges(np.concatenate(list(both.values())), bins)
    for label, values in both.items():
        ax.hist(values, edges, alpha=0.55, label=label)
    ax.legend()
    return _name_axes(ax, y)


def actual_against_expected(breakdown: Any, *, ax: AxesLike = None) -> Axes:
    """The result of a report's `by` or `lift`, with 95% intervals, over each group's weight."""
    ax = axes(ax)
    places = np.arange(len(breakdown.groups))
    heights = 0.15 * breakdown.weight / breakdown.weight.max()
    ax.bar(places, heights, color="0.85", zorder=0, transform=ax.get_xaxis_transform())
    margins = _BAND * breakdown.standard_error
    ax.errorbar(
        places, breakdown.actual, margins, fmt="o", color="0.15", ms=4, lw=0.8, label="actual"
    )
    ax.plot(places, breakdown.expected, "_", color="C3", ms=14, mew=2, label="expected")
    ends = np.concatenate([breakdown.actual, breakdown.expected])
    spare = max(0.25 * np.ptp(ends), 1.2 * np.median(margins)) or 1.0
    ax.set_ylim(ends.min() - spare, ends.max() + spare)
    labels = [shortened(group, 26) for group in breakdown.groups]
    is_long = len(labels) * max(map(len, labels)) > 40
    slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_long else {}
    ax.set_xticks(places, labels, size="small", **slanted, **LITERAL)
    ax.set_xlabel(shortened(breakdown.name), **LITERAL)
    ax.set_ylabel(shortened(breakdown.measure), **LITERAL)
    if breakdown.measure.startswith("share"):
        ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        ax.set_ylim(max(ax.get_ylim()[0], -0.02 * ends.max()), min(ax.get_ylim()[1], 1.02))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    return ax


def lift_curve(report: Any, *, label: Label = None, bins: int = 10, ax: Axes | None = None) -> Axes:
    """Actual against expected values by deciles of the prediction, from the highest down."""
    options = {} if label is None else {"label": label}
    lift = report.lift(bins=bins, **options)
    ax = actual_against_expected(lift, ax=ax)
    ax.axhline(np.average(lift.actual, weights=lift.weight), color="0.55", ls="--", lw=1)
    ax.set_title(f"Gini {report.gini:.3f}", loc="left", size="medium")
    return ax


def importances(model: Model, *, top: int | None = 20, ax: Axes | None = None) -> Axes:
    """The `top` columns: by `oob_importances_` where a forest has them, else by
    `feature_importances_`.
    """
    values = getattr(model, "oob_importances_", None)
    measure = "share of the model's importance"
    if values is None:
        values = model.feature_importances_
    else:
        loss = "Brier score" if hasattr(model, "classes_") else "squared error"
        measure = f"rise in out-of-bag {loss} when shuffled"
    shown = np.argsort(-values, kind="stable")[: top and check_integer("top", top, 1)]
    ax = axes(ax, (6.4, 1.2 + 0.25 * len(shown)))
    ax.barh(range(len(shown)), values[shown])
    ax.set_yticks(range(len(shown)), [shortened(model._schema.name(at)) for at in shown], **LITERAL)
    ax.set(xlabel=measure, ylim=(len(shown) - 0.5, -0.5))
    return ax


def oob_curve(forest: Model, *, ax: Axes | None = None) -> Axes:
    """A forest's out-of-bag error against its number of trees.

    A flat end means that they suffice.
    """
    if not hasattr(type(forest), "oob_errors_") or not forest.bootstrap:
        raise ValueError(f"this needs a forest with bootstrap=True, got {forest!r}")
    errors = forest.oob_errors_
    ax = axes(ax)
    ax.plot(np.arange(1, len(errors) + 1), errors)
    measure = (
        "error" if hasattr(forest, "classes_") else "RMSE" + scale_note(forest.target_transform)
    )
    ax.set(xlabel="trees", ylabel=f"out-of-bag {measure}")
    return ax
