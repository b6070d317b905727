"""How much the rows tell: the noise of the gradient, measured and not assumed.

A fit that took every unit of weight for an independent row would chase noise wherever weights
differ, counts are overdispersed, or rows share an error. With g the gradient of a row, c its
curvature and w its weight, the noise that the smoothing and the bands use is

    φ = Σ (w g)² / Σ w c

which ignores the scale of the weights. Where a weight counts copies, each has its own error, and
the square is divided by their number.
"""

from typing import NamedTuple

import numpy as np

from fastml.linear.families._classes import Binomial
from fastml.linear.families._family import Family
from fastml.runtime._jit import Array, Codes, Floats

_LEAST_NOISE = 1e-22  # For targets of variance 1. Much less, and rounding would steer the updates.
_SHARED_ERROR = 1.5  # A design effect.


class Residuals(NamedTuple):
    """Sums over rows."""

    squares: float  # Σ (w g)², over the copies.
    plain_squares: float  # Σ w g²
    curvature: float  # Σ w c

    @classmethod
    def of(
        cls, gradient: Floats, curvature: Floats, weights: Floats | None, copies: Floats | None
    ) -> "Residuals":
        """The `gradient` and the `curvature` have the weights in them."""
        squares = float(gradient @ (gradient if copies is None else gradient / copies))
        plain = (
            squares
            if weights is copies
            else float(gradient @ (gradient if weights is None else gradient / weights))
        )
        return cls(squares, plain, float(curvature.sum()))

    def merge(self, other: "Residuals") -> "Residuals":
        return Residuals(*(ours + theirs for ours, theirs in zip(self, other)))

    def noise(self, family: Family, n_rows: float, freedom: float) -> float:
        """Classes have no dispersion, and only their weights change what a row tells."""
        if isinstance(family, Binomial):
            return self.squares / self.plain_squares if self.plain_squares else 1.0
        left = max(1 - (1 + freedom) / n_rows, 0.1)
        return max(self.squares / self.curvature / left, _LEAST_NOISE * self.curvature / n_rows)


def effective_rows(weights: Floats | None, copies: Floats | None, n_rows: int) -> float:
    """Kish's: so many rows of equal weight would tell as much."""
    if weights is None:
        return n_rows
    return float(weights.sum() ** 2 / (weights @ (weights if copies is None else weights / copies)))


def design_effect(groups: Array, gradient: Floats, squares: Floats, freedom: float) -> float:
    """How many times noisier the gradient's sums over `groups` are than independent rows' would be.

    Two standard errors are taken off, so it is 1 unless the rows of a group share an error. A term
    with so many degrees of `freedom` has already absorbed a part of that error.
    """
    chance = np.bincount(groups, squares)
    if not (total := chance.sum()):
        return 1.0
    error = np.sqrt(2 * np.square(chance / total).sum())
    excess = np.square(np.bincount(groups, gradient)).sum() / total - 2 * error - 1
    return 1 + max(0.0, float(excess)) / max(0.25, 1 - freedom / np.count_nonzero(chance))


def shared_periods(choices: list[Codes], gradient: Floats, squares: Floats) -> Codes | None:
    """Of some ways to group the rows by time, the one in which they clearly share an error."""
    effects = [design_effect(periods, gradient, squares, 0) for periods in choices]
    return choices[np.argmax(effects)] if max(effects, default=0) > _SHARED_ERROR else None
