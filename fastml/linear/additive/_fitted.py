"""A fitted additive model, in the form in which it is shown.

Each pair's one-column share is moved into the columns' terms, and every term is centred on the
training rows. No prediction of a training row changes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastml.linear.additive._descent import Descent
from fastml.linear.terms._layout import Layout
from fastml.runtime._jit import Floats


class Scale(NamedTuple):
    """Targets are fitted as (y − centre) / unit."""

    centre: float
    unit: float


@dataclass(frozen=True, eq=False)
class Additive:
    layout: Layout
    coefficients: Floats  # (outputs, coefficients)
    errors: Floats  # (outputs, coefficients), their posterior standard deviations.
    shares: Floats  # (coefficients,), of the training rows' weight.
    deviations: Floats  # (outputs, terms), over the training rows.


def _purify(layout: Layout, blocks: Floats, coefficients: Floats) -> None:
    """In place, for each column of (coefficients, ...)."""
    for pair, span in zip(layout.pairs, layout.spans[len(layout.columns) :]):
        down, across = (axis.size for axis in pair)
        margins = np.hstack(
            [np.eye(down).repeat(across, axis=0), np.tile(np.eye(across), (down, 1))]
        )
        weighted = margins.T @ blocks[span, span]
        moved = (
            np.linalg.pinv(weighted @ margins, 1e-10, hermitian=True)
            @ weighted
            @ coefficients[span]
        )
        coefficients[span] -= margins @ moved
        for axis, own in zip(pair, np.split(moved, [down])):
            coefficients[layout.spans[axis.column]] += (
                axis.within(layout.columns[axis.column]) @ own
            )
    for span in layout.spans[: len(layout.columns)]:
        mean = blocks[span, span].sum(axis=0) @ coefficients[span] / blocks[0, 0]
        coefficients[span] -= mean
        coefficients[0] += mean


def present(descent: Descent, blocks: Floats, scale: Scale) -> Additive:
    """`blocks` is the plain Gram matrix within terms."""
    prior, layout, errors, (centre, unit) = descent.prior, descent.prior.layout, [], scale
    for output in descent.outputs:
        assert output.posterior is not None
        _purify(layout, blocks, root := prior.to_coefficients(output.posterior.root()))
        errors.append(np.sqrt(output.noise * np.einsum("ij,ij->i", root, root)))
    _purify(layout, blocks, coefficients := descent.coefficients.T.copy())
    variances = [
        ((blocks[s, s] @ coefficients[s]) * coefficients[s]).sum(axis=0) for s in layout.spans
    ]
    shares = np.concatenate([[1], *(blocks[s, s].sum(axis=0) / blocks[0, 0] for s in layout.spans)])
    coefficients *= unit
    coefficients[0] += centre
    deviations = unit * np.sqrt(np.transpose(variances).clip(0) / blocks[0, 0])
    return Additive(layout, coefficients.T.copy(), unit * np.array(errors), shares, deviations)
