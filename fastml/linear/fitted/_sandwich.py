"""The sums over rows that the sandwich estimate needs."""

import operator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml.data._inputs import NumberBlock
from fastml.linear.design._row_sample import RowSample
from fastml.linear.families._family import Family
from fastml.runtime._jit import Floats

_LEAST_SLACK = 1e-6  # A row whose leverage is this near 1 is fitted exactly, whatever its noise.


class Influence(NamedTuple):
    """What a unit of gradient does to the unknowns, and to the weights that are shown."""

    inverse: Floats  # (unknowns, unknowns)
    shown: Floats  # (unknowns, shown)
    steps: Floats  # (targets, unknowns), from the fit to where the residuals are taken.


class RowSums(NamedTuple):
    """All but `pearson` have a value for each shown weight."""

    measured: Floats  # (targets, shown), the sandwich's variances.
    classical: Floats  # The variances at a dispersion of 1,
    of_lone_rows: Floats  # and their part from the rows that have no residual.
    expected: Floats  # What `measured` would be if the noise had one size,
    squared: Floats  # and half the variance of that.
    pearson: Floats  # (targets,)

    def merge(self, other: "RowSums") -> "RowSums":
        return RowSums(*map(operator.add, self, other))

    def freedom(self) -> Floats:
        """Satterthwaite's: an error that rests on m like rows has m − 1 degrees."""
        with np.errstate(all="ignore"):
            return np.where(self.squared > 0, self.expected**2 / self.squared, np.inf)


def _by_score(matrix: NumberBlock, blocks: Floats, n_scores: int) -> Floats:
    """Each row times each score's block of lines: (scores, rows, columns)."""
    return np.array([matrix @ block for block in np.split(blocks, n_scores)])


def _information_along(own: Floats, shared: Floats | None, moves: Floats) -> Floats:
    """mᵀ(diag(own) − shared·sharedᵀ)m, from (scores, rows, n) to (rows, n)."""
    total = np.einsum("sr,srn,srn->rn", own, moves, moves)
    if shared is not None:
        total -= np.square(np.einsum("sr,srn->rn", shared, moves))
    return total


def _leverages(matrix: NumberBlock, inverse: Floats, own: Floats, shared: Floats | None) -> Floats:
    """At a weight of 1. With several scores it is the mean over them."""
    n_scores = len(own)
    cells = matrix.toarray() if sparse.issparse(matrix) else matrix
    solved = _by_score(matrix, inverse, n_scores).reshape(n_scores, len(cells), n_scores, -1)
    products = np.einsum("srtf,rf->rst", solved, cells)
    total = np.einsum("sr,rss->r", own, products)
    if shared is not None:
        total -= np.einsum("sr,rst,tr->r", shared, products, shared)
    return total / n_scores


def _gradients(
    y: Floats, matrix: NumberBlock, family: Family, points: Floats, steps: Floats
) -> tuple[Floats, Floats, Floats | None]:
    """The gradients after the `steps`, as (targets or scores, rows), and the rows' information."""
    scores, moves = (
        np.ascontiguousarray((matrix @ each.reshape(-1, matrix.shape[1]).T).T)
        for each in (points, steps)
    )
    gradients = family.derivatives(y.T, scores).gradient
    information = family.information(y.T, scores)
    if family.n_scores == 1:
        return gradients + information * moves, information[:1], None
    shares = information[1:]  # Of the classes, less the first.
    return gradients + shares * (moves - (shares * moves).sum(axis=0)), shares, shares


def sum_rows(
    sample: RowSample, matrix: NumberBlock, family: Family, points: Floats, influence: Influence
) -> RowSums:
    """`matrix` has the sample's rows. Their `given` weights are copies, each with its own error."""
    (_, y, weights, copies), stands_for = sample
    weights = np.ones(len(y)) if weights is None else weights
    copies = np.ones(len(y)) if copies is None else copies
    of_copy = weights / copies
    gradients, own, shared = _gradients(y, matrix, family, points, influence.steps)
    slack = 1 - of_copy * _leverages(matrix, influence.inverse, own, shared)
    is_lone = slack < _LEAST_SLACK
    slack[is_lone] = np.inf

    moves = _by_score(matrix, influence.shown, family.n_scores)
    factors = stands_for * weights * of_copy / slack**2
    if family.n_scores == 1:
        measured = (factors * gradients**2) @ moves[0] ** 2
    else:
        measured = factors[None] @ np.square(np.einsum("sr,srn->rn", gradients, moves))
    variances = _information_along(own, shared, moves)
    masses = stands_for * weights
    pearson = gradients**2 / own @ masses if family.has_dispersion else np.zeros(1)
    expected = variances * (masses * of_copy)[:, None]
    return RowSums(
        measured,
        masses @ variances,
        (masses * is_lone) @ variances,
        expected.sum(axis=0),
        1 / (copies * slack) @ expected**2,
        pearson,
    )
