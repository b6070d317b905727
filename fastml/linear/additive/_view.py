"""The terms of an additive model as users see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._results import Result, label_of
from fastml.linear.additive._fitted import Additive
from fastml.runtime._jit import Array, Floats


@dataclass(frozen=True, eq=False, repr=False)
class Term(Result):
    """One curve, set of levels or pair of an additive model.

    Attributes
    ----------
    name : str
        "age", or "make × age".
    columns : tuple of one or two column names
    importance : float
        The term's standard deviation over the training rows, on the fitted scale.
    points : tuple of arrays, one for each of `columns`
        The knots, as numbers or dates, and then NaN or NaT for a gap; or the levels as text.
    values, standard_error : arrays with one dimension for each of `columns`
        What the term adds at the points, between which it is linear. With more than two classes,
        there is one more dimension in front.
    share : array with one dimension for each of `columns`
        The share of the training rows that lies at each point.
    relativity : array like `values`, or None without a log link
        exp(values): the factor by which the term multiplies the prediction.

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

    def to_dict(self) -> dict[str, Any]:
        """Columns with a row for each point, and with several outputs for each of those."""
        places = np.indices(self.values.shape).reshape(self.values.ndim, -1)
        columns = {"output": places[0]} if self.values.ndim > len(self.columns) else {}
        columns |= {"value": self.values.ravel(), "standard_error": self.standard_error.ravel()}
        if self.relativity is not None:
            columns["relativity"] = self.relativity.ravel()
        columns["share"] = np.broadcast_to(self.share, self.values.shape).ravel()
        names = [f"{name} (column)" if name in columns else name for name in self.columns]
        return {n: p[at] for n, p, at in zip(names, self.points, places[-len(names) :])} | columns

    def _sections(self) -> list[Any]:
        columns = self.to_dict()
        rows = ([*map(label_of, row)] for row in zip(*(cells[:60] for cells in columns.values())))
        return [f"{self.name}: importance {self.importance:.3g}", [[*columns], *rows]]

    def __repr__(self) -> str:
        return f"Term({self.name!r}, importance {self.importance:.3g})"


def terms_of(
    model: Additive, multiplies: bool, exposure: int | None, names: Sequence[str] | None
) -> tuple[Term, ...]:
    """By falling importance. The column of the `exposure` is no term."""
    layout, terms = model.layout, []
    outputs = (len(model.coefficients),) * (len(model.coefficients) > 1)
    importances = np.hypot.reduce(model.deviations, axis=0) / np.sqrt(len(model.deviations))
    for axes, span, importance in zip(layout.terms, layout.spans, importances.tolist()):
        if axes[0].column == exposure:
            continue
        shape, turned = tuple(axis.size for axis in axes), axes[0].column > axes[-1].column
        arrays = [
            each[:, span].reshape(outputs + shape) for each in (model.coefficients, model.errors)
        ]
        arrays.append(model.shares[span].reshape(shape))
        if turned:
            axes, arrays = axes[::-1], [array.swapaxes(-1, -2) for array in arrays]
        columns = tuple(
            names[axis.column] if names else layout.schema.name(axis.column) for axis in axes
        )
        points = tuple(axis.points(layout.schema) for axis in axes)
        values, errors, share = arrays
        relativity = np.exp(values) if multiplies else None
        terms.append(
            Term(
                " × ".join(columns), columns, importance, points, values, errors, share, relativity
            )
        )
    return tuple(sorted(terms, key=lambda term: -term.importance))
