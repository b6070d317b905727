"""A linear model's weights with their uncertainty, as users read them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import special

from fastml.data._arguments import check_number
from fastml.linear.fitted._equation import Equation
from fastml.results._result import Result, as_factor, printable
from fastml.runtime._jit import Array, Floats

INTERCEPT = "(intercept)"
_PRINTED_ROWS = 40


class NoUncertaintyError(ValueError):
    @classmethod
    def of_few_rows(cls, n_rows: float) -> "NoUncertaintyError":
        return cls(
            f"{n_rows:g} rows leave no degrees of freedom beside the weights, so there are no "
            "standard errors; use more rows or fewer columns, or raise alpha"
        )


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


class Uncertainty(NamedTuple):
    """The squares of the outputs of `root` add up to a prediction's variance, at unit noise."""

    errors: Floats  # (outputs, 1 + features), the intercept first; NaN where nothing was fitted.
    noise: Floats  # (outputs,), the variance of one row's residual.
    freedom: float  # Degrees of it; infinite where the noise is known.
    penalised: bool
    root: Equation | None = None
    guessed_counts: bool = False  # Whether whole weights were taken for counts, unasked.
    is_selection: bool = False

    @classmethod
    def of_selection(cls, equation: Equation) -> "Uncertainty":
        n_outputs, n_features = equation.weights.shape
        errors = np.full((n_outputs, 1 + n_features), np.nan)
        return cls(errors, np.ones(n_outputs), np.inf, True, is_selection=True)

    def uncertainty(self) -> "Uncertainty":
        return self

    def multiple(self, level: float) -> float:
        """The standard errors to either side that cover this share."""
        if not 0 < check_number("level", level, 0, 1) < 1:
            raise ValueError(f"level must be above 0 and below 1, such as 0.95, got {level!r}")
        share = (1 + level) / 2
        known = np.isinf(self.freedom)
        return float(special.ndtri(share) if known else special.stdtrit(self.freedom, share))


class Evidence(Protocol):
    """What a fit leaves behind. Working out the uncertainty costs several solves, so it waits."""

    def uncertainty(self) -> Uncertainty: ...


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Result):
    """The result of a linear model's `summary`. It prints ranked by effect.

    Attributes
    ----------
    names : array of str
        "(intercept)", if there is one, and then the model's `coef_names_`.
    coef, standard_error, lower, upper : arrays, one value for each of `names`
        With several targets or more than two classes, one line for each of `outputs`. After the
        lasso all but `coef` are NaN, and only the weights that are not 0 are printed.
    effect : array of the same shape
        The change for one standard deviation of the feature; 0 for the intercept.
    relativity : array of the same shape, or None without a log link
        exp(coef): the factor on the prediction for one more unit of the feature.
    level : float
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
    _penalised: bool
    _deviations: Floats
    _is_selection: bool = False

    @property
    def relativity(self) -> Floats | None:
        with np.errstate(over="ignore"):
            return np.exp(self.coef) if self._scale.multiplies else None

    def plot(self, ax: Any = None, *, top: int | None = 20) -> Any:
        """Draw the `top` largest effects with their intervals, and return the matplotlib axes."""
        from fastml.plot import effects

        return effects(self, top=top, ax=ax)

    def to_dict(self) -> dict[str, Any]:
        """Columns with a row for each weight, and with several outputs for each of those."""
        names: tuple[str, ...] = "coef", "standard_error", "lower", "upper", "effect"
        names += ("relativity",) * self._scale.multiplies
        columns = {"name": np.tile(self.names, len(self.outputs or "-"))}
        if self.outputs:
            columns = {"output": np.repeat(self.outputs, len(self.names))} | columns
        return columns | {name: getattr(self, name).ravel() for name in names}

    def _tables(self, most_rows: int | None) -> Iterator[Any]:
        columns = {"weight": self.coef}
        if not self._is_selection:
            columns |= {"standard error": self.standard_error}
            columns |= {f"{100 * self.level:g}% from": self.lower, "to": self.upper}
        columns["effect"] = self.effect
        heading = ["column", *columns, *["relativity"] * self._scale.multiplies]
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
                zeros = f"; {len(values) - len(listed):,} are 0" * (len(listed) < len(values))
                yield f"({len(rows):,} of {len(values):,} weights{zeros})"

    def _sections(self, most_rows: int | None = _PRINTED_ROWS) -> list[Any]:
        note = f"An effect is the change in {self._scale.of_scores} for one standard deviation "
        note += "of the column."
        if self._scale.multiplies:
            note += (
                f"\nA relativity multiplies {self._scale.name}, for one more unit of the column."
            )
        if self._is_selection:
            note += (
                "\nThere are no standard errors: the lasso chose these columns by the same rows, "
                "so intervals would be too narrow.\nFit them with l1_ratio=0 on other rows."
            )
        elif self._penalised:
            note += "\nThe intervals ignore the bias of the penalty."
        return [*self._tables(most_rows), note]


def summarise(
    equation: Equation, uncertainty: Uncertainty, level: float, scale: Scale, shown: Array
) -> Summary:
    """`shown` marks the features to list."""
    features, multiple = equation.features, uncertainty.multiple(level)
    has_intercept = not np.isnan(uncertainty.errors[:, 0]).all() or equation.intercept.any()
    listed, outputs = np.append(has_intercept, shown), slice(None) if scale.outputs else 0
    names = np.array([INTERCEPT, *features.names()], object)[listed]
    deviations = np.sqrt(np.append(0, features.spread().variances))[listed]
    coef = np.column_stack([equation.intercept, equation.weights])[:, listed][outputs]
    errors = uncertainty.errors[:, listed][outputs]
    bounds, effect = (coef - multiple * errors, coef + multiple * errors), coef * deviations + 0.0
    return Summary(
        names,
        coef,
        errors,
        *bounds,
        effect,
        level,
        scale.outputs,
        scale,
        uncertainty.penalised,
        deviations,
        uncertainty.is_selection,
    )
