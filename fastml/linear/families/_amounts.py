"""The families of a regression. To add one, write its class and list it in FAMILIES."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from fastml.data._arguments import check_choice, check_number
from fastml.data._links import IDENTITY, LOG
from fastml.linear.families._family import Derivatives, Family
from fastml.runtime._jit import Array, Floats

_LARGEST_SCORE = 300  # A trial step may go far. Its loss must be huge, and yet finite.


def _exp(scores: Floats) -> Floats:
    return np.exp(scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE))


class Normal(Family):
    """Amounts whose noise has one size everywhere."""

    name = "normal"
    link = IDENTITY
    is_quadratic = True

    def derivatives(self, y: Floats, scores: Floats) -> Derivatives:
        gradient = scores - y
        return Derivatives(gradient**2 / 2, gradient, np.ones(gradient.shape))

    def deviance(self, y: Floats, means: Floats) -> Floats:
        return (y - means) ** 2


class Poisson(Family):
    """Counts, whose variance is their mean."""

    name = "poisson"
    link = LOG
    has_dispersion = False
    targets = "at least 0"

    def derivatives(self, y: Floats, scores: Floats) -> Derivatives:
        means = _exp(scores)
        return Derivatives(means - y * scores.clip(max=_LARGEST_SCORE), means - y, means)

    def deviance(self, y: Floats, means: Floats) -> Floats:
        return 2 * special.kl_div(y, means)

    def is_impossible(self, y: Floats) -> Array:
        return y < 0


class Gamma(Family):
    """Costs, whose spread is in proportion to their mean."""

    name = "gamma"
    link = LOG
    targets = "above 0"

    def derivatives(self, y: Floats, scores: Floats) -> Derivatives:
        ratios = y * _exp(-scores)
        return Derivatives(ratios + scores.clip(-_LARGEST_SCORE), 1 - ratios, ratios)

    def information(self, y: Floats, scores: Floats) -> Floats:
        return np.ones(scores.shape)

    def deviance(self, y: Floats, means: Floats) -> Floats:
        return 2 * (y / means - np.log(y / means) - 1)

    def is_impossible(self, y: Floats) -> Array:
        return y <= 0


class Tweedie(Family):
    """Totals of some costs, often of none. The variance is the mean to a `power` in (1, 2)."""

    name = "tweedie"
    link = LOG
    targets = "at least 0"

    def __init__(self, power: float) -> None:
        self.power = power
        self.curvature_at_zero = 2 - power

    def derivatives(self, y: Floats, scores: Floats) -> Derivatives:
        """First as if every y were 0. The other rows, which are often few, then add a term."""
        up = 2 - self.power
        down = self.power - 1
        gradient = _exp(up * scores)
        losses = gradient * (1 / up)
        curvature = gradient * up
        paid = np.flatnonzero(y > 0)
        observed = y[paid] * _exp(-down * scores[..., paid])
        losses[..., paid] += observed / down
        gradient[..., paid] -= observed
        curvature[..., paid] += observed * down
        return Derivatives(losses, gradient, curvature)

    def information(self, y: Floats, scores: Floats) -> Floats:
        return _exp((2 - self.power) * scores)

    def deviance(self, y: Floats, means: Floats) -> Floats:
        up = 2 - self.power
        down = self.power - 1
        return 2 * (means**up / up + y * means**-down / down - y**up / (up * down))

    def is_impossible(self, y: Floats) -> Array:
        return y < 0


def _tweedie(power: float) -> Family:
    """The two ends of the range have formulas of their own."""
    return Poisson() if power == 1 else Gamma() if power == 2 else Tweedie(power)


FAMILIES: dict[str, Callable[[float], Family]] = {
    "normal": lambda _: Normal(),
    "poisson": lambda _: Poisson(),
    "gamma": lambda _: Gamma(),
    "tweedie": _tweedie,
}


def family_of(name: Any, power: Any) -> Family:
    return FAMILIES[check_choice("family", name, FAMILIES)](check_number("power", power, 1, 2))
