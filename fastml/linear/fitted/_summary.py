"""A linear model's weights with their uncertainty, as users read them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastml.base._result import Result, as_factor, plots, printable
from fastml.data._inputs import AxesLike
from fastml.linear.fitted._equation import Equation
from fastml.linear.fitted._uncertainty import Uncertainty, multiple_for
from fastml.runtime._jit import Array, Floats

INTERCEPT = "(intercept)"
ERRORS = ("robust", "classical")
_PRINTED_ROWS = 40


class Scale(NamedTuple):
    """What a model's terms change, and the names of its `outputs` if it has several.

    Under a log link each term `multiplies` the thing named, by the exponential of its value.
    """

    name: str
    outputs: tuple[str, ...] | None = None
    multiplies: bool = False

    @property
    def of_scores(self) -> str:
        return f"log({self.name})" if self.multiplies else self.name


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Result):
    """The result of a linear model's `summary`. It prints ranked by effect.

    Attributes
    ----------
    names : array of str
        "(intercept)", if there is one, and then the model's `coef_names_`.
    coef, standard_error, lower, upper : arrays, one value for each of `names`
        With several targets or more than two classes, one line for each of `outputs`. After the
        lasso all but `coef` are NaN, and only the weights that are not 0 are printed. An interval
        reaches from `coef` to past the weight without the penalty. It is NaN where the rows do not
        determine that weight.
    effect : array of the same shape
        The change for one standard deviation of the feature; 0 for the intercept.
    relativity : array of the same shape, or None without a log link
        exp(coef): the factor on the prediction for one more unit of the feature.
    level : float
    errors : {"robust", "classical"}
        A model that no longer had its rows, such as one from an older file, has the classical ones.
    outputs : tuple of str, or None if there is just one
    """

    names: Array
    coef: Floats
    standard_error: Floats
    lower: Floats
    upper: Floats
    effect: Floats
    level: float
    outputs: tuple[str, ...] | None
    _scale: Scale
    _deviations: Floats
    _is_selection: bool
    errors: str
    _notes: tuple[str, ...]

    @property
    def relativity(self) -> Floats | None:
        with np.errstate(over="ignore"):
            return np.exp(self.coef) if self._scale.multiplies else None

    def plot(self, ax: AxesLike = None, *, top: int | None = 20) -> AxesLike:
        """Draw the `top` largest effects with their intervals, and return the matplotlib axes."""
        return plots().effects(self, top=top, ax=ax)

    def to_dict(self) -> dict[str, Any]:
        """Columns with a row for each weight, and with several outputs for each of those."""
        names: tuple[str, ...] = "coef", "standard_error", "lower", "upper", "effect"
        names += ("relativity",) if self._scale.multiplies else ()
        columns = {"name": np.tile(self.names, len(self.outputs or "-"))}
        if self.outputs:
            columns = {"output": np.repeat(self.outputs, len(self.names))} | columns
        return columns | {name: getattr(self, name).ravel() for name in names}

    def _tables(self, most_rows: int | None) -> Iterator[Any]:
        columns = {"weight": self.coef}
        if not self._is_selection:
            columns |= {f"{self.errors} standard error": self.standard_error}
            columns |= {f"{100 * self.level:g}% from": self.lower, "to": self.upper}
        columns["effect"] = self.effect
        heading = ["column", *columns, *(["relativity"] if self._scale.multiplies else [])]
        for at, values in enumerate(np.stack(np.atleast_2d(*columns.values()), axis=2)):
            order = np.argsort(-np.abs(values[:, -1]), kind="stable")
            listed = order[values[order, 0] != 0] if self._is_selection else order
            rows = [
                [printable(self.names[row]), *map("{:.4g}".format, values[row])]
                for row in listed[:most_rows]
            ]
            if (factors := self.relativity) is not None:
                rows = [[*cells, as_factor(factors[row])] for cells, row in zip(rows, listed)]
            yield from [printable(self.outputs[at])] if self.outputs else ()
            yield [heading, *rows]
            if len(rows) < len(values):
                zeros = (
                    f"; {len(values) - len(listed):,} are 0" if len(listed) < len(values) else ""
                )
                yield f"({len(rows):,} of {len(values):,} weights{zeros})"

    def _sections(self, most_rows: int | None = _PRINTED_ROWS) -> list[Any]:
        note = f"An effect is the change in {self._scale.of_scores} for one standard deviation "
        note += "of the column."
        if self._scale.multiplies:
            note += (
                f"\nA relativity multiplies {self._scale.name}, for one more unit of the column."
            )
        return [*self._tables(most_rows), "\n".join([note, *self._notes])]


def _notes(uncertainty: Uncertainty, is_left_out: Array, ids: list[str]) -> Iterator[str]:
    if ids:
        yield f"The levels of {', '.join(map(printable, ids))} name single rows, and are left out."
    if uncertainty.is_selection:
        yield (
            "There are no standard errors: the lasso chose these columns by the same rows, so "
            "intervals would be too narrow.\nFit them with l1_ratio=0 on other rows."
        )
        return
    if uncertainty.robust is None:
        yield "The errors are classical, as the training rows are gone; a new fit has robust ones."
    if uncertainty.penalised and uncertainty.bias is None:
        yield "The intervals ignore the bias of the penalty."
    elif uncertainty.penalised:
        yield "An interval allows for what the penalty took, so its weight may lie off centre."
    if is_left_out.any():
        yield (
            "An interval is nan where the rows do not determine the weight: its column depends on "
            "others,\nor its rows are too few or all alike, so that only a penalty could hold it."
        )


def summarise(
    equation: Equation,
    uncertainty: Uncertainty,
    level: float,
    is_robust: bool,
    scale: Scale,
    shown: Array,
) -> Summary:
    """`shown` marks the features to list."""
    features = equation.features
    schema = equation.features.schema
    is_robust = is_robust and uncertainty.robust is not None
    errors = (is_robust and uncertainty.robust) or uncertainty.classical
    has_intercept = not np.isnan(errors.fitted[:, 0]).all() or equation.intercept.any()
    listed = np.append(has_intercept, shown)
    outputs = slice(None) if scale.outputs else 0
    deviations = np.sqrt(np.append(0, features.spread().variances))[listed]
    weights = np.column_stack([equation.intercept, equation.weights])
    middles = weights if uncertainty.bias is None else weights + uncertainty.bias
    margins = multiple_for(level, errors.freedom) * errors.unpenalised
    bounds = np.minimum(weights, middles - margins), np.maximum(weights, middles + margins)
    coef, standard_error, lower, upper = (
        each[:, listed][outputs] for each in (weights, errors.fitted, *bounds)
    )
    ids = [schema.name(column) for column in sorted(schema.ids)]
    return Summary(
        np.array([INTERCEPT, *features.names()], object)[listed],
        coef,
        standard_error,
        lower,
        upper,
        coef * deviations + 0.0,
        level,
        scale.outputs,
        scale,
        deviations,
        uncertainty.is_selection,
        "robust" if is_robust else "classical",
        tuple(_notes(uncertainty, np.isnan(lower), ids)),
    )
