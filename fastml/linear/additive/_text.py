"""An additive model's terms as a table."""

from typing import Any

import numpy as np

from fastml.data._arguments import check_names
from fastml.linear.additive._estimators import BaseAdditive
from fastml.linear.additive._view import Term
from fastml.results._result import as_factor, format_table, label_of, printable


def _extreme(term: Term, values: Any, sign: int) -> str:
    """Among the points that have rows."""
    at = np.unravel_index(np.where(term.share > 0, sign * values, -np.inf).argmax(), values.shape)
    points = (own[index] for own, index in zip(term.points, at))
    place = ", ".join(map(label_of, points, term.parts))
    value = (
        f"{values[at] + 0.0:+.3g}" if term.relativity is None else as_factor(term.relativity[at])
    )
    return f"{value} at {printable(place)}" if values.any() else ""


def terms_as_text(model: BaseAdditive, feature_names: Any, class_names: Any) -> str:
    model._check_fitted()
    names = (
        None
        if feature_names is None
        else check_names("feature_names", feature_names, model.n_features_in_)
    )
    scale, titles, multiplies = model._scale(class_names)
    terms, sections = model._terms(names), []
    for at, intercept in enumerate(model._model.coefficients[:, 0]):
        lines = ((term, term.values[at] if titles else term.values) for term in terms)
        rows = (
            [
                printable(term.name),
                f"{term.importance:.3g}",
                *(_extreme(term, v, s) for s in (-1, 1)),
            ]
            for term, v in lines
        )
        heading = f"{scale}{f' of {printable(titles[at])}' if titles else ''} = "
        heading += f"{np.exp(intercept):.4g} ×" if multiplies else f"{intercept:.4g} +"
        sections.append(
            f"{heading}\n{format_table(['term', 'importance', 'lowest', 'highest'], rows)}\n"
        )
    if imposed := [f"  {printable(term.name)}: {term.imposed}\n" for term in terms if term.imposed]:
        sections.append("imposed:\n" + "".join(imposed))
    return "\n".join(sections)
