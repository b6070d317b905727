"""Draw an additive model: its importances, curves, levels and pairs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import dates, pyplot

from fastml.data._arguments import check_integer
from fastml.plot._charts import LITERAL, axes, label_effects, shortened
from fastml.results._result import MISSING, label_of
from fastml.runtime._jit import Array, Floats

Term = Any  # One of an additive model's `terms_`.
_BAND = 1.96
_MOST_BARS = 20
_MOST_TICKS = 16
_DATA = {"color": "0.85", "zorder": 0, "linewidth": 0}


def _lines(values: Floats, term: Term) -> Floats:
    """With a first dimension for the outputs."""
    return values.reshape(-1, *term.share.shape)


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "<1%"


def _legend(ax: Any, titles: Sequence[str] | None) -> None:
    if titles:
        handles = [pyplot.Line2D([], [], color=f"C{at}") for at in range(len(titles))]
        for text in ax.legend(handles, map(shortened, titles), fontsize="small").get_texts():
            text.set(**LITERAL)


def _importances(ax: Any, terms: Sequence[Term], scale: Any) -> None:
    shown = terms[:_MOST_BARS]
    colours = ["C1" if len(term.columns) > 1 else "C0" for term in shown]
    ax.barh(range(len(shown)), [term.importance for term in shown], color=colours)
    labels = [shortened(term.name, 32) for term in shown]
    ax.set_yticks(range(len(shown)), labels, size="small", **LITERAL)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.set_xlabel(f"standard deviation, in {scale.of_scores}", **LITERAL)
    ax.set_title(
        "importance" + f" ({len(shown)} of {len(terms)} terms)" * (len(shown) < len(terms))
    )


def _curve(ax: Any, term: Term, scale: Any) -> None:
    """Grey bars along the bottom show where the rows lie."""
    (points,) = term.points
    values = _lines(term.values, term)
    margins = _lines(term.standard_error, term)
    known, is_date = ~np.isnan(points), points.dtype.kind == "M"
    knots = dates.date2num(points[known]) if is_date else points[known]
    span = np.ptp(knots) or 1.0
    for at, (line, margin) in enumerate(zip(values, _BAND * margins)):
        low, high = line - margin, line + margin
        ax.plot(knots, line[known], color=f"C{at}", marker="o" * (len(knots) < 13), markersize=3)
        ax.fill_between(knots, low[known], high[known], color=f"C{at}", alpha=0.2, linewidth=0)
        if not known.all():
            place = knots[-1] + span * (0.08 + 0.01 * at)
            ax.errorbar(place, line[-1], margin[-1], fmt="s", markersize=4, color=f"C{at}")
    if not known.all():
        along_x = ax.get_xaxis_transform()
        label = f"{MISSING} {_percent(term.share[-1])}"
        ax.text(
            knots[-1] + 0.065 * span,
            0.02,
            label,
            transform=along_x,
            size="x-small",
            rotation=90,
            ha="right",
        )
    masses, edges = np.histogram(knots, 40, (knots[0], knots[0] + span), weights=term.share[known])
    heights = 0.15 * masses / (masses.max() or 1)
    ax.bar(
        edges[:-1], heights, span / 40, align="edge", transform=ax.get_xaxis_transform(), **_DATA
    )
    ax.axhline(0, color="0.6", linewidth=0.6)
    if is_date:
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=6))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    ax.set_xlabel(shortened(term.name), **LITERAL)
    label_effects(ax.yaxis, scale)


def _levels(ax: Any, term: Term, scale: Any) -> None:
    """The commonest levels, sorted by their value, each with its share of the rows."""
    values, margins = _lines(term.values, term), _BAND * _lines(term.standard_error, term)
    shown = np.argsort(-term.share, kind="stable")[:_MOST_BARS]
    shown, height = shown[np.argsort(values[0, shown], kind="stable")], 0.8 / len(values)
    for at, (line, margin) in enumerate(zip(values, margins)):
        places = np.arange(len(shown)) - 0.4 + (at + 0.5) * height
        style = {"color": f"C{at}", "error_kw": {"linewidth": 0.7}}
        ax.barh(places, line[shown], height, xerr=margin[shown], **style)
    labels = [f"{shortened(term.points[0][at], 24)} ({_percent(term.share[at])})" for at in shown]
    ax.set_yticks(range(len(shown)), labels, size="small", **LITERAL)
    ax.axvline(0, color="0.6", linewidth=0.6)
    label_effects(ax.xaxis, scale)
    some = f" ({len(shown)} of {len(term.share):,} levels)" * (len(shown) < len(term.share))
    ax.set_title(shortened(term.name) + some, **LITERAL)


def _label_cells(axis: Any, name: str, points: Array, **style: Any) -> None:
    ticks = np.arange(0, len(points), -(-len(points) // _MOST_TICKS))
    labels = [shortened(label_of(point), 18) for point in points[ticks]]
    axis.set_ticks(ticks, labels, size="x-small", **style, **LITERAL)
    axis.set_label_text(shortened(name), **LITERAL)


def _pair(ax: Any, term: Term, scale: Any, titles: Sequence[str] | None) -> None:
    """A cell for each knot or common level, grey without rows; of the class that varies most."""
    values = _lines(term.values, term)
    at = int((values**2 * term.share).sum(axis=(1, 2)).argmax())
    shown = [
        np.sort(
            np.argsort(-term.share.sum(axis=1 - side), kind="stable")[
                : _MOST_TICKS + (points.dtype != object)
            ]
        )
        for side, points in enumerate(term.points)
    ]
    cells = np.ma.masked_where(term.share == 0, values[at])[np.ix_(*shown)]
    limit, colours = np.abs(cells).max() or 1.0, pyplot.get_cmap("RdBu_r").with_extremes(bad="0.8")
    image = ax.imshow(cells.T, colours, vmin=-limit, vmax=limit, origin="lower", aspect="auto")
    _label_cells(
        ax.xaxis,
        term.columns[0],
        term.points[0][shown[0]],
        rotation=45,
        ha="right",
        rotation_mode="anchor",
    )
    _label_cells(ax.yaxis, term.columns[1], term.points[1][shown[1]])
    whose = f" of {shortened(titles[at])}" if titles else ""
    label_effects(ax.figure.colorbar(image, ax=ax).ax.yaxis, scale, whose)


def _draw(ax: Any, term: Term, scale: Any, titles: Sequence[str] | None) -> None:
    if len(term.columns) > 1:
        _pair(ax, term, scale, titles)
    else:
        (_levels if term.points[0].dtype == object else _curve)(ax, term, scale)
        _legend(ax, titles)


def terms(model: Any, term: Any = None, *, top: int = 11, ax: Any = None) -> Any:
    """An additive model's importances, and then its `top` terms.

    A curve has a 95% band, over bars that show where the rows lie. Levels are sorted bars, and a
    pair is a heat map.

    Parameters
    ----------
    model : AdditiveRegressor or AdditiveClassifier
    term : one of `terms_`, its name, or its pair of columns, optional
        Draw just this one.
    top : int
    ax : matplotlib axes, optional
        For just one `term`; without one, for just the importances.

    Returns
    -------
    The axes of the `term`, or of the importances. Their `figure` holds the rest.
    """
    if not hasattr(type(model), "terms_"):
        raise ValueError(f"model must be an additive model, got {type(model).__name__}")
    every, scale = model.terms_, model._scale()
    titles = scale.outputs
    if term is not None:
        columns = set(term) if isinstance(term, tuple | list) else None
        name = getattr(term, "name", term)
        for found in (each for each in every if set(each.columns) == columns or each.name == name):
            _draw(ax := axes(ax), found, scale, titles)
            return ax
        raise ValueError(
            f"term must be one of the model's terms_, such as {every[0].name!r}, got {term!r}"
        )
    shown = [each for each in every if each.importance > 0][: check_integer("top", top, 0)]
    if ax is None:
        across = min(3, 1 + len(shown))
        down = len(shown) // across + 1
        size = 5.2 * across, 3.7 * down
        ax, *panels = np.ravel(pyplot.subplots(down, across, figsize=size, layout="constrained")[1])
        for panel, each in zip(panels, shown):
            _draw(panel, each, scale, titles)
        for panel in panels[len(shown) :]:
            panel.remove()
    _importances(ax, every, scale)
    return ax
