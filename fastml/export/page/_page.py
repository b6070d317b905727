"""Put the page's sections together.

Pictures are SVG inside an image, where no text of a user's can act.
"""

import base64
import functools
import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

from fastml.base._result import printable
from fastml.data._cells import as_list
from fastml.data._inputs import Label, Model
from fastml.data._table import Table
from fastml.export._text import one_line
from fastml.export.page._drift import column_of, drift_of
from fastml.linear.fitted._uncertainty import NoUncertaintyError
from fastml.plot._diagrams import tree
from fastml.plot._terms import View, draw_importances, draw_term
from fastml.runtime._jit import Floats
from fastml.selection._reports import ClassificationReport

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fastml",
    "font.size": 9.5,
    "axes.titley": 1.0,
}
_MOST_DRAWN_TOGETHER = 10  # Classes in the picture of one term.
_MOST_COLUMNS = 60  # That get pictures of their own, by importance.
_MOST_WEIGHTS = 500
_MOST_CLASSES = 20
_TREE_DEPTH = 3, 6  # Drawn, and written out.
_LONGEST_ARGUMENT = 2000


class Picture(NamedTuple):
    description: str
    address: str


def _extent(figure: Any) -> Any:
    """Of all that is drawn, with some room for a browser's wider letters."""
    if figure.get_layout_engine():
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
    return figure.get_tightbbox().expanded(1.04, 1.03).padded(0.05)


def picture(
    description: str, draw: Callable[..., Any], size: tuple[float, float] | None = (4.6, 2.5)
) -> Picture:
    """`draw` takes axes of this `size` in inches, as `ax`. Without one, it makes its own."""
    content = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts draw the text.
        if size is None:
            pyplot.close(figure := draw().figure)
        else:  # A layout engine would measure every label three times over.
            draw(ax=(figure := Figure(size)).add_axes((0, 0, 1, 1)))
        metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(content, format="svg", bbox_inches=_extent(figure), metadata=metadata)
    return Picture(
        description, "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()
    )


class Card(NamedTuple):
    """A heading, over text and tables as a `Result` has them, and pictures."""

    heading: str
    sections: list[Any]
    pictures: list[Picture]
    outline: str = ""


def _arguments(model: Model) -> Iterator[tuple[str, str, bool]]:
    """Each with whether it differs from its default."""
    defaults = type(model)().get_params() if type(model).__module__.startswith("fastml.") else {}
    for name, value in model.get_params().items():
        if isinstance(value, Mapping):
            text = "\n".join(f"{key}: {item!r}" for key, item in value.items())
        else:
            text = repr(value)[:_LONGEST_ARGUMENT]
        yield name, text, repr(value) != repr(defaults.get(name))


def _can_group(report: Any) -> bool:
    return report.gini is not None


def _score_pictures(report: Any) -> Iterator[Picture]:
    if _can_group(report):
        yield picture("Actual and expected by decile", functools.partial(report.plot, kind="lift"))
    if isinstance(report, ClassificationReport):
        for kind in ("calibration", "roc") if _can_group(report) else ():
            yield picture(f"The {kind} curve", functools.partial(report.plot, kind=kind))
        if not _can_group(report) and len(report.classes) <= _MOST_CLASSES:
            yield picture("The confusion matrix", report.plot, (4, 4))


def _observed(report: Any, table: Table, column: int, label: Label = None) -> list[Picture]:
    if not _can_group(report) or column in table.schema.ids:
        return []
    outcomes = report._outcomes() if label is None else report._outcomes(label)
    breakdown = outcomes.by(column_of(table, column), 10)
    return [picture(f"Actual and expected by {breakdown.name}", breakdown.plot)]


def _drawn_class(model: Model) -> Any:
    """That of the terms, and of the observed shares beside them. None draws each class's terms."""
    classes = as_list(model.classes_) if hasattr(model, "classes_") else []
    if len(classes) == 2:
        return classes[1]
    return classes[0] if len(classes) > _MOST_DRAWN_TOGETHER else None


def _additive_cards(model: Model, report: Any, table: Table) -> Iterator[Card]:
    terms = [term for term in model.terms_ if term.importance > 0]
    single = [term for term in terms if len(term.columns) == 1]
    label = _drawn_class(model)
    view = View.of(model, label).shared_by(single)
    unused = [printable(term.name) for term in model.terms_ if not term.importance]
    notes = ["Each picture shows what one term does to the prediction, all on one scale."]
    if unused:
        notes.append(f"These have no effect: {', '.join(unused)}.")
    if len(single) > _MOST_COLUMNS:
        notes.append(f"The {_MOST_COLUMNS} strongest of {len(single)} are drawn.")
    draw = functools.partial(draw_importances, terms=model.terms_, view=view)
    yield Card(
        "Importance",
        notes,
        [picture("The terms' importances", draw, (5, 0.4 + 0.2 * min(20, len(terms))))],
    )
    places = {table.schema.name(at): at for at in range(len(table.schema.kinds))}
    for term in single[:_MOST_COLUMNS]:
        drawn = [
            picture(f"The term {term.name}", functools.partial(draw_term, term=term, view=view))
        ]
        if term.parts[0] is None:
            drawn += _observed(report, table, places[term.columns[0]], label)
        yield Card(printable(term.name), [], drawn)
    if pairs := [term for term in terms if len(term.columns) == 2]:
        drawn = [
            picture(f"The pair {term.name}", functools.partial(draw_term, term=term, view=view))
            for term in pairs
        ]
        yield Card("Pairs", ["What two columns do together, beyond their own terms."], drawn)


def _main_card(model: Model) -> Card:
    if model._growth == "forest":
        return Card("Importance", [], [picture("The columns' importances", model.plot, None)])
    if model._growth == "tree":
        is_small = len(getattr(model, "trees_", ())) <= _MOST_CLASSES
        depth = 2 if hasattr(model, "trees_") else _TREE_DEPTH[0]
        drawn = (
            [picture("The top of the tree", lambda: tree(model, max_depth=depth), None)]
            if is_small
            else []
        )
        return Card("The tree", [], drawn, model._contents(_TREE_DEPTH[1] if is_small else 1))
    try:
        summary = model.summary()
    except NoUncertaintyError as reason:
        lines = model._contents(None).splitlines()
        return Card("Weights", [f"{reason}."], [], "\n".join(lines[:_MOST_WEIGHTS]))
    return Card(
        "Weights",
        summary._sections(_MOST_WEIGHTS),
        [picture("The largest effects", summary.plot, None)],
    )


def _cards(model: Model, report: Any, table: Table) -> Iterator[Card]:
    if hasattr(model, "terms_"):
        yield from _additive_cards(model, report, table)
        return
    yield _main_card(model)
    importances = getattr(model, "feature_importances_", np.ones(model.n_features_in_))
    ranked = np.argsort(-importances, kind="stable")[:_MOST_COLUMNS]
    if drawn := [
        each
        for at in ranked[importances[ranked] > 0].tolist()
        for each in _observed(report, table, at)
    ]:
        yield Card("Actual and expected, by column", [], drawn)


def _drifts(model: Model, training: Table, table: Table, weights: Floats) -> list[Any]:
    columns = (at for at in range(len(table.schema.kinds)) if at not in model._schema.ids)
    found = (drift_of(column_of(training, at), column_of(table, at), weights) for at in columns)
    return sorted(found, key=lambda drift: -drift.stability)[:_MOST_WEIGHTS]


def render(
    model: Model,
    report: Any,
    table: Table,
    weights: Floats,
    training: tuple[Table, Any] | None,
    notes: list[str],
) -> str:
    """`training` is the training rows, and the report on them."""
    template = (
        resources.files("fastml.export.page").joinpath("_page.html").read_text(encoding="utf-8")
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["printable"] = lambda text: printable(str(text))
    lead, scores, *more = report._sections()
    if training is not None:
        earlier = {row[0]: row[1] for row in training[1]._sections()[1][1:]} | {
            "score": "on the training rows"
        }
        scores = [[*row, earlier.get(row[0], "")] for row in scores]
    if _can_group(report):
        more += report.lift()._sections()
    return environment.from_string(template).render(
        title=type(model).__name__,
        description=one_line(model),
        lead=lead,
        notes=notes,
        arguments=list(_arguments(model)),
        scores=Card("", [scores, *more], list(_score_pictures(report))),
        cards=list(_cards(model, report, table)),
        drifts=None if training is None else _drifts(model, training[0], table, weights),
    )
