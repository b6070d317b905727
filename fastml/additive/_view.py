"""The terms of an additive model as users see them, one by one and as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml.additive._fitted import Additive, in_shown_order
from fastml.additive._shapes import DIRECTIONS
from fastml.base._result import Result, as_factor, format_table, label_of, name_of_part, printable
from fastml.linear.fitted._summary import Scale
from fastml.runtime._jit import Array, Floats


@dataclass(frozen=True, eq=False, repr=False)
class Term(Result):
    """One curve, set of levels or pair of an additive model.

    Attributes
    ----------
    name : str
        "age", "make × age", or "time (day of week)".
    columns : tuple of one or two column names
    importance : float
        The term's standard deviation over the training rows, on the fitted scale.
    points : tuple of arrays, one for each of `columns`
        The knots, as numbers or dates, and then NaN or NaT for a missing value; or the levels as
        text. The time of day is in hours, and the day of the year counts from 0 in a leap year.
    values, standard_error : arrays with one dimension for each of `columns`
        What the term adds at the points, between which it is linear. With more than two classes,
        there is one more dimension in front.
    share : array with one dimension for each of `columns`
        The share of the training rows that lies at each point.
    relativity : array like `values`, or None without a log link
        exp(values): the factor by which the term multiplies the prediction.
    parts : tuple, one for each of `columns`
        "time_of_day", "day_of_week" or "day_of_year"; or None for the column itself.
    ordered : tuple of bool, one for each of `columns`
        Whether the points are in an order of their own, as all but plain levels are.
    imposed : str
        What `shapes` asked of the term, in words.

    Examples
    --------
    >>> from fastml import AdditiveRegressor
    >>> (term,) = AdditiveRegressor().fit({"size": ["s", "l"] * 20}, [1, 5] * 20).terms_
    >>> term.points[0].tolist(), term.values.round(3).tolist()
    (['l', 's'], [2.0, -2.0])
    """

    name: str
    columns: tuple[str, ...]
    importance: float
    points: tuple[Array, ...]
    values: Floats
    standard_error: Floats
    share: Floats
    relativity: Floats | None = None
    parts: tuple[str | None, ...] = (None, None)
    ordered: tuple[bool, ...] = (False, False)
    imposed: str = ""

    @property
    def direction(self) -> int:
        """1 if the term was made to never fall, -1 to never rise, and else 0."""
        return next(
            (sign for sign, words in DIRECTIONS.items() if self.imposed.startswith(words)), 0
        )

    def _imposed_times(self, sign: int) -> str:
        """What holds for the values times `sign`. The other class's odds go the other way."""
        if not (direction := self.direction):
            return self.imposed
        return self.imposed.replace(DIRECTIONS[direction], DIRECTIONS[sign * direction], 1)

    @property
    def _axis_names(self) -> list[str]:
        return [*map(name_of_part, self.columns, self.parts)]

    def to_dict(self) -> dict[str, Any]:
        """Columns with a row for each point, and with several outputs for each of those."""
        places = np.indices(self.values.shape).reshape(self.values.ndim, -1)
        columns = {"output": places[0]} if self.values.ndim > len(self.columns) else {}
        columns |= {"value": self.values.ravel(), "standard_error": self.standard_error.ravel()}
        if self.relativity is not None:
            columns["relativity"] = self.relativity.ravel()
        columns["share"] = np.broadcast_to(self.share, self.values.shape).ravel()
        names = [f"{name} (column)" if name in columns else name for name in self._axis_names]
        return {n: p[at] for n, p, at in zip(names, self.points, places[-len(names) :])} | columns

    def _sections(self) -> list[Any]:
        columns = self.to_dict()
        rows = ([*map(label_of, row)] for row in zip(*(cells[:60] for cells in columns.values())))
        heading = f"{self.name}: importance {self.importance:.3g}"
        return [heading + (f"; {self.imposed}" if self.imposed else ""), [[*columns], *rows]]

    def __repr__(self) -> str:
        return f"Term({self.name!r}, importance {self.importance:.3g})"


def _term(model: Additive, at: int, multiplies: bool, names: Sequence[str] | None) -> Term:
    layout = model.layout
    n_outputs = len(model.coefficients)
    stored, span = layout.terms[at], layout.spans[at]
    axes = in_shown_order(stored)

    def laid_out(lines: Floats) -> Floats:
        """From (outputs, coefficients) to (outputs, the points of each axis)."""
        cells = lines[:, span].reshape(len(lines), *(axis.size for axis in stored))
        cells = cells if axes[0] is stored[0] else cells.swapaxes(1, 2)
        cells = cells[:, axes[0].shown]
        return cells if len(axes) == 1 else cells[:, :, axes[1].shown]

    values, errors = (
        laid_out(lines) if n_outputs > 1 else laid_out(lines)[0]
        for lines in (model.coefficients, model.errors)
    )
    columns = tuple(
        names[axis.column] if names else layout.schema.name(axis.column) for axis in axes
    )
    parts = tuple(axis.part for axis in axes)
    return Term(
        " × ".join(map(name_of_part, columns, parts)),
        columns,
        float(np.hypot.reduce(model.deviations[:, at]) / np.sqrt(n_outputs)),
        tuple(axis.points(layout.schema)[axis.shown] for axis in axes),
        values,
        errors,
        laid_out(model.shares[None])[0],
        np.exp(values) if multiplies else None,
        parts,
        tuple(axis.n_ordered > 0 for axis in axes),
        model.imposed.get(at, ""),
    )


def terms_of(
    model: Additive, multiplies: bool, exposure: int | None, names: Sequence[str] | None
) -> tuple[Term, ...]:
    """By falling importance. The column of the `exposure` is no term."""
    places = (at for at in range(len(model.layout.terms)) if at != exposure)
    terms = (_term(model, at, multiplies, names) for at in places)
    return tuple(sorted(terms, key=lambda term: -term.importance))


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
    scale, titles, multiplies = on
    sections = []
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
