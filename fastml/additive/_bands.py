"""What widens a band beyond the posterior's, which takes its prior and its noise as known."""

import numpy as np

from fastml.additive._smoothing import Prior
from fastml.base._metrics import ratio
from fastml.linear.fitted._axes import Axis
from fastml.runtime._jit import Floats

_STANDARD_ERRORS = 2


def generous_variances(prior: Prior, diagonal: Floats) -> Floats:
    """A term's prior variances, with its smoothest strengths raised by their own uncertainty.

    A strength that is estimated as 0 is not known to be 0. Its Fisher information is
    Σ (shape · T / (1 + variance · T))² / 2, for the `diagonal` T of the normal equations.
    """
    variances = prior.variances()
    owners = prior.owners[:, 0]
    shapes = prior.shapes[:, 0]
    information = np.bincount(owners, (shapes * diagonal / (1 + variances * diagonal)) ** 2) / 2
    return variances + shapes * ratio(_STANDARD_ERRORS, np.sqrt(information))[owners]


def local_widening(axes: tuple[Axis, ...], roots: Floats, seen: Floats, assumed: Floats) -> Floats:
    """The factor on each cell's variance, where the rows that decide it are noisier than most.

    `seen` has each cell's squared gradients, and `assumed` what the term's noise makes of them.
    Along a curve, the rows of other cells count as the sandwich estimate counts them: by the square
    of their covariance, which the `roots` give.
    """
    if len(axes) == 1 and axes[0].n_ordered:
        influence = np.square(roots @ roots.T)
        seen = influence @ seen
        assumed = influence @ assumed
    return np.maximum(ratio(seen, assumed), 1)
