"""An additive model's terms as a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastml.additive._view import Term
from fastml.base._result import as_factor, format_table, label_of, printable
from fastml.linear.fitted._summary import Scale
from fastml.runtime._jit import Floats


def _extreme(term: Term, values: Any, sign: int) -> str:
    """Among the points that have rows."""
    at = np.unravel_index(np.where(term.share > 0, sign * values, -np.inf).argmax(), values.shape)
    points = (own[index] for own, index in zip(term.points, at))
    place = ", ".join(map(label_of, points, term.parts))
    value = (
        f"{values[at] + 0.0:+.3g}" if term.relativity is None else as_factor(term.relativity[at])
    )
    return f"{value} at {printable(place)}" if values.any() else ""


def terms_as_text(intercepts: Floats, terms: Sequence[Term], on: Scale) -> str:
    """A table for each of the model's scores."""
    (scale, titles, multiplies), sections = on, []
    for at, intercept in enumerate(intercepts):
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
