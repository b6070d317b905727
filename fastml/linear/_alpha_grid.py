"""The values of λ that are tried by default, which follow the scale of the columns."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fastml.linear._primal import Primal
from fastml.linear._settings import Settings
from fastml.linear.design._features import Features
from fastml.linear.design._gram import Gram
from fastml.linear.solvers._centred import Centred
from fastml.linear.solvers._cholesky import Cholesky
from fastml.runtime._jit import Floats

_Found = TypeVar("_Found")
# Times the least sum of squares that a column has of its own, and times that of all columns.
_LOWEST, _HIGHEST = 1e-4, 30
_MOST_EXTENSIONS = 3
_EXTENSION = 10.0 ** (np.arange(-6, 0) / 2)
_NOTABLE_GAIN = 1e-3  # Of the loss of a constant.


def own_variances(system: Centred) -> Floats:
    """Of each feature, what the earlier ones do not explain; or 0 if they explain all."""
    return Cholesky(system.products, 0.0, system.scale).factor.diagonal ** 2 / system.total


def ridge_alphas(
    features: Features, settings: Settings, curvature: float, own: Floats | None
) -> Floats:
    """By half decades, from a λ that holds no column back to one that holds all.

    `curvature` is that of all rows' loss by their scores, which for ridge is their weight.
    Columns that nearly depend on one another need a λ far below their variances, and their `own`
    ones show that. A wide table has none.
    """
    means, variances = features.spread()
    squares = variances + means**2 * (settings.origin_weight(1) > 0)
    if not squares.any():
        return np.ones(1)
    per_variance = curvature / settings.metric(features)
    sizes = squares * per_variance
    every = sizes if own is None else np.append(sizes, own * per_variance)
    first = math.floor(2 * math.log10(_LOWEST * every[every > 0].min()) + 1e-6)
    last = math.ceil(2 * math.log10(_HIGHEST * sizes.sum()) - 1e-6)
    return 10.0 ** (np.arange(first, last + 1) / 2)


def alphas_of_gram(gram: Gram, settings: Settings) -> Floats:
    """The same, for the squared error of these rows."""
    primal = Primal(gram, settings)
    own = own_variances(primal.system) if len(primal.features) < gram.n_rows else None
    return ridge_alphas(primal.features, primal.settings, gram.total, own)


def falls_past_the_end(alphas: Floats, losses: Floats, of_constant: float) -> bool:
    """Whether the best λ is at an end of the grid, and a notable gain seems to lie beyond it.

    That gain is extrapolated from the last two falls. At the lower end, falls that grow mean that
    every λ holds some column down, however small they are yet.
    """
    ascending, places = np.unique(alphas, return_index=True)
    errors = losses[places]
    best = alphas[np.nanargmin(losses)]
    if len(ascending) < 2 or not best or best not in (ascending[0], ascending[-1]):
        return False
    lowest = best == ascending[0]
    falls = np.diff(errors if lowest else errors[::-1])[:2]
    if not falls[0] > 1e-10 * of_constant:
        return False
    rate = falls[0] / falls[1] if len(falls) > 1 and falls[1] > 0 else 0.5
    if lowest and rate < 1:  # Past the bend, the bias falls with the square of λ.
        rate = min(rate, (ascending[0] / ascending[1]) ** 2)
    left = np.inf if lowest and rate >= 1 else falls[0] * min(rate / max(1 - rate, 1e-9), 9)
    return bool(min(left, errors.min()) > _NOTABLE_GAIN * of_constant)


def search_down(
    alphas: Floats, search: Callable[[Floats], _Found], losses_of: Callable[[_Found], Floats]
) -> tuple[Floats, _Found]:
    """Search a default grid, and again with smaller values for as long as its least is best."""
    found = search(alphas)
    for _ in range(_MOST_EXTENSIONS):
        losses = losses_of(found)
        is_lowest = np.nanargmin(losses) == alphas.argmin()
        if not (is_lowest and falls_past_the_end(alphas, losses, losses[alphas.argmax()])):
            break
        lower = alphas.min() * _EXTENSION
        alphas = (
            np.append(lower, alphas) if alphas[0] < alphas[-1] else np.append(alphas, lower[::-1])
        )
        found = search(alphas)
    return alphas, found
