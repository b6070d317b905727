"""Draw an additive model: its importances, curves, levels and pairs."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import pyplot, transforms
from matplotlib.axes import Axes

from fastml.base._result import MISSING, as_factor, label_of
from fastml.data._arguments import check_integer
from fastml.data._cells import as_list
from fastml.data._inputs import AxesLike, Label, Model
from fastml.data._targets import find_class
from fastml.plot._charts import LITERAL, axes, label_effects, shortened
from fastml.plot._number_axis import NumberAxis, as_numbers, shown_knots
from fastml.runtime._jit import Array, Floats

Term = Any  # One of an additive model's `terms_`.
_BAND = 1.96
_MOST_BARS = 24
_MOST_ORDERED_BARS = 40
_MOST_CELLS = 34
_MOST_TICKS = 13
_MISSING_ROOM = 0.12
_NOTE = {"size": "x-small", "color": "0.3", **LITERAL}


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "<1%"


def _shown_levels(term: Term) -> Array:
    """The commonest, in the order of the term's points."""
    most = _MOST_ORDERED_BARS if term.ordered[0] else _MOST_BARS
    return np.sort(np.argsort(-term.share, kind="stable")[:most])


def _shown_points(term: Term) -> Array:
    """Of a term of one column."""
    (points,) = term.points
    if points.dtype == object:
        return _shown_levels(term)
    is_known = ~np.isnan(points)
    shown = shown_knots(as_numbers(points[is_known]), term.share[is_known])
    return np.append(np.flatnonzero(is_known)[shown], np.flatnonzero(~is_known))


class View(NamedTuple):
    """Which of a model's outputs are shown, on what scale, and within what limits."""

    scale: Any
    outputs: Sequence[int]
    sign: int = 1
    limits: tuple[float, float] | None = None

    @classmethod
    def of(cls, model: Model, label: Label) -> "View":
        scale = model._scale()
        if not hasattr(model, "classes_"):
            if label is not None:
                raise ValueError(f"label is one of a classifier's classes, got {label!r}")
            return cls(scale, [0])
        classes = as_list(model.classes_)
        target = shortened(model._target, 20)
        if label is None and len(classes) > 2:
            return cls(
                scale._replace(name="the class's odds", multiplies=True), range(len(classes))
            )
        code = 1 if label is None else find_class("label", label, classes)
        name = f"the odds that {target} is {shortened(str(classes[code]), 20)}"
        scale = scale._replace(name=name, outputs=None, multiplies=True)
        return cls(scale, [0], 2 * code - 1) if len(classes) == 2 else cls(scale, [code])

    def values(self, term: Term) -> Floats:
        """With a first dimension for the outputs that are shown."""
        return self.sign * term.values.reshape(-1, *term.share.shape)[self.outputs]

    def margins(self, term: Term) -> Floats:
        return _BAND * term.standard_error.reshape(-1, *term.share.shape)[self.outputs]

    def shared_by(self, terms: Sequence[Term]) -> "View":
        """With one scale for all, so that small effects look small."""
        single = (
            self.values(term)[:, _shown_points(term)] for term in terms if len(term.columns) == 1
        )
        values = np.concatenate([[0], *(own.ravel() for own in single)])
        spare = 0.15 * np.ptp(values)
        return self._replace(limits=(values.min() - spare, values.max() + spare)) if spare else self

    def in_words(self, value: float) -> str:
        return as_factor(np.exp(value)) if self.scale.multiplies else f"{value:+.3g}"


def _legend(ax: Axes, titles: Sequence[str] | None) -> None:
    if titles:
        handles = [pyplot.Line2D([], [], color=f"C{at}") for at in range(len(titles))]
        for text in ax.legend(handles, map(shortened, titles), fontsize="small").get_texts():
            text.set(**LITERAL)


def _set_title(ax: Axes, term: Term, view: View, name: str) -> None:
    lines = [name, *textwrap.wrap(term._imposed_times(view.sign), 48)]
    ax.set_title("\n".join(filter(None, lines)), size="medium", **LITERAL)


def draw_importances(ax: AxesLike, terms: Sequence[Term], view: View) -> None:
    shown = terms[:_MOST_BARS]
    colours = ["C1" if len(term.columns) > 1 else "C0" for term in shown]
    ax.barh(range(len(shown)), [term.importance for term in shown], color=colours)
    labels = [shortened(term.name, 42) for term in shown]
    ax.set_yticks(range(len(shown)), labels, size="small", **LITERAL)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    label_effects(ax.xaxis, view.scale)
    ax.set_xlabel(f"typical {ax.get_xlabel()}", **LITERAL)
    some = f" ({len(shown)} of {len(terms)} terms)" if len(shown) < len(terms) else ""
    ax.set_title("importance" + some, size="medium")


def _mark_tails(ax: Axes, term: Term, view: View, shown: Array, n_knots: int) -> None:
    """Say how far the curve goes on beyond the axis, and what it comes to there."""
    values = view.values(term)
    for beyond, end, side in (
        (np.s_[: shown[0]], 0, "left"),
        (np.s_[shown[-1] + 1 : n_knots], n_knots - 1, "right"),
    ):
        if len(shares := term.share[beyond]):
            value = f": {view.in_words(values[0, end])}" if len(values) == 1 else ""
            far = label_of(term.points[0][end], term.parts[0])
            what = f"{_percent(shares.sum())} of rows beyond," if shares.any() else "carries on"
            text = f"{what} to {far}{value}"
            text, place = (
                (f"← {text}", (0.01, 0.92)) if side == "left" else (f"{text} →", (0.99, 0.98))
            )
            ax.text(*place, text, transform=ax.transAxes, ha=side, va="top", **_NOTE)


def _band(values: Floats, margins: Floats, direction: int) -> tuple[Floats, Floats]:
    """A curve that never falls is above every earlier lower bound, and below every later upper."""
    if not direction:
        return values - margins, values + margins
    lower = (values - margins)[::direction]
    upper = (values + margins)[::direction]
    return np.maximum.accumulate(lower)[::direction], np.minimum.accumulate(upper[::-1])[
        ::-direction
    ]


def _curve(ax: AxesLike, term: Term, view: View) -> None:
    (points,) = term.points
    values = view.values(term)
    margins = view.margins(term)
    n_knots = np.count_nonzero(~np.isnan(points))
    shown = _shown_points(term)
    has_missing = n_knots < len(points)
    shown = shown[shown < n_knots]
    axis = NumberAxis(
        as_numbers(points[shown]), term.share[shown], points.dtype.kind == "M", term.parts[0]
    )
    places = axis.places()
    beside = transforms.blended_transform_factory(ax.transAxes, ax.transData)
    for at, (line, margin) in enumerate(zip(values, margins)):
        ax.plot(
            places, line[shown], color=f"C{at}", marker="o" if len(shown) < 13 else "", markersize=3
        )
        band = _band(line[shown], margin[shown], view.sign * term.direction)
        ax.fill_between(places, *band, color=f"C{at}", alpha=0.2, linewidth=0)
        if has_missing:
            style = {"fmt": "s", "markersize": 4, "color": f"C{at}", "transform": beside}
            ax.errorbar(0.97 - 0.04 * at / len(values), line[-1], margin[-1], **style)
            ax.update_datalim([(places[0], line[-1] + side * margin[-1]) for side in (-1, 1)])
    if has_missing:
        label = f"{MISSING} {_percent(term.share[-1])}"
        ax.text(0.94, 0.02, label, transform=ax.transAxes, rotation=90, ha="right", **_NOTE)
    ax.axhline(0, color="0.6", linewidth=0.6)
    ax.set_ylim(view.limits or ax.get_ylim())
    axis.set_up(ax, _MISSING_ROOM * has_missing)
    axis.draw_rows(ax)
    _mark_tails(ax, term, view, shown, int(n_knots))
    ax.set_xlabel(shortened(term.name), **LITERAL)
    _set_title(ax, term, view, "")
    label_effects(ax.yaxis, view.scale)


def _levels(ax: AxesLike, term: Term, view: View) -> None:
    """In their own order from the top, or else sorted by value, each with its share of the rows."""
    values = view.values(term)
    margins = view.margins(term)
    shown = _shown_levels(term)
    if not term.ordered[0]:
        shown = shown[np.argsort(values[0, shown], kind="stable")]
    height = 0.8 / len(values)
    for at, (line, margin) in enumerate(zip(values, margins)):
        places = np.arange(len(shown)) - 0.4 + (at + 0.5) * height
        style = {"color": f"C{at}", "error_kw": {"linewidth": 0.7}}
        ax.barh(places, line[shown], height, xerr=margin[shown], **style)
    labels = [f"{shortened(term.points[0][at], 24)} ({_percent(term.share[at])})" for at in shown]
    size = "small" if len(shown) <= _MOST_BARS else "xx-small"
    ax.set_yticks(range(len(shown)), labels, size=size, **LITERAL)
    ax.yaxis.set_inverted(term.ordered[0])
    ax.axvline(0, color="0.6", linewidth=0.6)
    ax.set_xlim(view.limits or ax.get_xlim())
    label_effects(ax.xaxis, view.scale)
    some = f" ({len(shown)} of {len(term.share):,} levels)" if len(shown) < len(term.share) else ""
    _set_title(ax, term, view, shortened(term.name) + some)


def _shown_cells(term: Term, side: int) -> Array:
    """Those that have rows; of many levels, the commonest."""
    shares = term.share.sum(axis=1 - side)
    commonest = np.argsort(-shares, kind="stable")
    if term.points[side].dtype == object:
        commonest = commonest[:_MOST_CELLS]
    return np.sort(commonest[shares[commonest] > 0])


def _label_cells(axis: Any, term: Term, side: int, shown: Array, **style: Any) -> None:
    """Every level is named, and some of the knots."""
    points = term.points[side]
    ticks = np.arange(0, len(shown), 1 if points.dtype == object else -(-len(shown) // _MOST_TICKS))
    if points.dtype.kind == "M" and (np.diff(as_numbers(points[~np.isnan(points)])) >= 1).all():
        points = points.astype("M8[D]")
    labels = [shortened(label_of(point, term.parts[side]), 18) for point in points[shown[ticks]]]
    size = "x-small" if len(ticks) <= _MOST_BARS else "xx-small"
    axis.set_ticks(ticks, labels, size=size, **style, **LITERAL)
    some = (
        f" ({len(shown)} of {len(points)} levels)"
        if points.dtype == object and len(shown) == _MOST_CELLS < len(points)
        else ""
    )
    axis.set_label_text(shortened(term._axis_names[side]) + some, **LITERAL)


def _pair(ax: Axes, term: Term, view: View) -> None:
    """A cell for each knot or level, grey without rows; of the class that varies most."""
    values = view.values(term)
    shown = [_shown_cells(term, side) for side in (0, 1)]
    at = int((values**2 * term.share).sum(axis=(1, 2)).argmax())
    cells = np.ma.masked_where(term.share == 0, values[at])[np.ix_(*shown)]
    limit = max(np.abs(cells).max(), np.ptp(view.limits or (0,)) / 4) or 1.0
    colours = pyplot.get_cmap("RdBu_r").with_extremes(bad="0.8")
    image = ax.imshow(
        cells.T,
        colours,
        vmin=-limit,
        vmax=limit,
        origin="lower",
        aspect="auto",
        interpolation="none",
    )
    _label_cells(ax.xaxis, term, 0, shown[0], rotation=45, ha="right", rotation_mode="anchor")
    _label_cells(ax.yaxis, term, 1, shown[1])
    bar = ax.figure.colorbar(image, ax=ax).ax.yaxis
    whose = f", for {shortened(view.scale.outputs[at], 20)}" if view.scale.outputs else ""
    label_effects(bar, view.scale)
    bar.set_label_text(
        ("further factor" if view.scale.multiplies else "further change") + whose, **LITERAL
    )


def draw_term(ax: AxesLike, term: Term, view: View) -> None:
    if len(term.columns) > 1:
        _pair(ax, term, view)
    else:
        (_levels if term.points[0].dtype == object else _curve)(ax, term, view)
        _legend(ax, view.scale.outputs)


def _find(every: Sequence[Term], wanted: Any) -> Term:
    names = set(wanted) if isinstance(wanted, tuple | list) else None
    for term in every:
        if set(term._axis_names) == names or term.name == getattr(wanted, "name", wanted):
            return term
    raise ValueError(
        f"term must be one of the model's terms_, such as {every[0].name!r}, got {wanted!r}"
    )


def terms(
    model: Model, term: Any = None, *, top: int = 11, label: Label = None, ax: AxesLike = None
) -> Any:
    """An additive model's importances, and then its `top` terms, all on one scale.

    A curve has a 95% band, over bars that show where the rows lie. Levels are bars, and a pair is
    a heat map. A classifier's terms are shown as factors on the odds.

    Parameters
    ----------
    model : AdditiveRegressor or AdditiveClassifier
    term : one of `terms_`, its name, or its pair of columns, optional
        Draw just this one.
    top : int
    label : one of `classes_`, optional
        The class whose odds are shown. By default the second of two, or all of more.
    ax : matplotlib axes, optional
        For just one `term`; without one, for just the importances.

    Returns
    -------
    The axes of the `term`, or of the importances. Their `figure` holds the rest.
    """
    if not hasattr(type(model), "terms_"):
        raise ValueError(f"model must be an additive model, got {type(model).__name__}")
    every = model.terms_
    view = View.of(model, label)
    if term is not None:
        found = _find(every, term)
        draw_term(ax := axes(ax), found, view)
        return ax
    shown = [each for each in every if each.importance > 0][: check_integer("top", top, 0)]
    if ax is None:
        across = min(3, 1 + len(shown))
        down = len(shown) // across + 1
        shared = view.shared_by(shown)
        size = 5.6 * across, 3.9 * down
        ax, *panels = np.ravel(pyplot.subplots(down, across, figsize=size, layout="constrained")[1])
        for panel, each in zip(panels, shown):
            draw_term(panel, each, shared)
        for panel in panels[len(shown) :]:
            panel.remove()
    draw_importances(ax, every, view)
    return ax
