"""How sure a linear model is of its weights and its predictions, with no row left in it."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy import special

from fastml.data._arguments import check_number
from fastml.linear.fitted._equation import Equation
from fastml.runtime._jit import Floats


class NoUncertaintyError(ValueError):
    @classmethod
    def of_few_rows(cls, n_rows: float) -> "NoUncertaintyError":
        return cls(
            f"{n_rows:g} rows leave no degrees of freedom beside the weights, so there are no "
            "standard errors; use more rows or fewer columns, or raise alpha"
        )


def multiple_for(level: float, freedom: Floats | float) -> Floats:
    """The standard errors to either side that cover this share. Infinite freedom is the normal."""
    if not 0 < check_number("level", level, 0, 1) < 1:
        raise ValueError(f"level must be above 0 and below 1, such as 0.95, got {level!r}")
    share = (1 + level) / 2
    return np.where(np.isinf(freedom), special.ndtri(share), special.stdtrit(freedom, share))


class Errors(NamedTuple):
    """Each is (outputs, 1 + features), with the intercept first."""

    fitted: Floats  # Of the weights as they are; NaN where nothing was fitted.
    unpenalised: Floats  # Of the weights without the penalty; NaN where there is no interval.
    freedom: Floats  # The degrees of freedom of the latter.


class Uncertainty(NamedTuple):
    """The squares of the outputs of `root` add up to a prediction's variance, at unit noise."""

    classical: Errors
    robust: Errors | None  # None if the rows were gone.
    bias: Floats | None  # What the penalty took from each weight, if that is known.
    noise: Floats  # (outputs,), the variance of one row's residual.
    freedom: float  # Degrees of it; infinite where the noise is known.
    penalised: bool
    root: Equation | None = None
    guessed_counts: bool = False  # Whether whole weights were taken for counts, unasked.
    is_selection: bool = False

    @classmethod
    def of_selection(cls, equation: Equation) -> "Uncertainty":
        n_outputs, n_features = equation.weights.shape
        unknown = np.full((n_outputs, 1 + n_features), np.nan)
        errors = Errors(unknown, unknown, unknown)
        return cls(errors, errors, None, np.ones(n_outputs), np.inf, True, is_selection=True)

    def uncertainty(self) -> "Uncertainty":
        return self


class Evidence(Protocol):
    """What a fit leaves behind. Working out the uncertainty costs several solves, so it waits."""

    def uncertainty(self) -> Uncertainty: ...
