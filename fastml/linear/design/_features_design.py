"""The log loss of a part, with its gradient and its Hessian, at some coefficients.

Coefficients are (scores, 1 + features): the score at the centre, and then the weights. Each pair
of classes adds one Gram matrix to the Hessian, weighted by the product of their probabilities.
"""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml.data._parts import Part
from fastml.data._table import as_floats
from fastml.linear.design._accumulation import measure
from fastml.linear.design._gram_layout import Indicator
from fastml.linear.design._row_kernels import Coefficients, Rows, add_gradient
from fastml.linear.solvers._newton import Slope
from fastml.linear.solvers._primal import feature_moments, places_of_features
from fastml.linear.terms._features import Features
from fastml.runtime._jit import Array, Floats, frozen
from fastml.runtime._threads import checkpoint, parallel_map, slices

_CHUNK_CELLS = 2**21
_COPIED_CELLS = 2**26


class Design(NamedTuple):
    """All that is frozen before the first step."""

    features: Features
    classes: Array  # Those that have weight.
    gappy: bool

    @property
    def indicators(self) -> list[Indicator]:
        return [(at, level) for at, kept in self.features.schema.levels.items() for level in kept]

    def conformed(self, part: Part) -> Part:
        """Of a part whose rows all have weight."""
        schema = self.features.schema
        table = part.table.conformed(schema).recoded(schema)
        if isinstance(table.numbers, np.ndarray) and table.numbers.size <= _COPIED_CELLS:
            table = replace(table, numbers=as_floats(table.numbers))  # Once, and not at each step.
        return part._replace(table=table, y=part.y.among(self.classes))

    def _gradient(self, point: Floats, part: Part, shares: Floats) -> tuple[float, Floats]:
        """Also fills `shares`, (rows, classes), with the probabilities."""
        features, table, n_rows = self.features, part.table, len(shares)
        centre, of_numbers = frozen(features.centre), frozen(point[:, 1 + features.of_numbers])
        block = features.filled(table) if self.gappy else table.numbers
        shares[:, 0], shares[:, 1:] = 0, point[:, 0]
        if is_sparse := sparse.issparse(block):
            shares[:, 1:] += block @ of_numbers.T - of_numbers @ centre
        levels = np.empty((len(table.categories), n_rows), np.int32)
        for line, (column, category) in zip(levels, table.categories.items()):
            places = category.positions_in(features.schema.levels[column], features.starts[column])
            np.where(places < 0, len(features), places).take(category.codes, out=line, mode="clip")
        cells = as_floats(np.empty((n_rows, 0)) if is_sparse else block)
        weights = as_floats(np.empty(0) if part.weights is None else part.weights)
        rows = Rows(cells, levels, frozen(part.y.codes), weights)
        sums = Coefficients(np.zeros(of_numbers.shape), np.zeros(point.shape))
        residuals, padded = np.empty((n_rows, len(point))), np.roll(point, -1, axis=1)
        padded[:, -1] = 0
        loss = add_gradient(rows, centre, Coefficients(of_numbers, padded), shares, residuals, sums)
        gradient = np.roll(sums.of_levels, 1, axis=1)
        gradient[:, 0] = residuals.sum(axis=0)
        gradient[:, 1 + features.of_numbers] = sums.of_numbers
        if is_sparse:
            gradient[:, 1 + features.of_numbers] = (block.T @ residuals).T - gradient[
                :, :1
            ] * centre
        return loss, gradient

    def _products(self, part: Part, weights: Floats) -> Floats:
        """Σ weight·t·tᵀ for t = (1, features − centre)."""
        features = self.features
        gram = measure(Part(part.table, np.zeros(len(weights)), weights), self.indicators, None, 1)
        moments = gram.moments_about(np.append(features.centre, 0)[None])[0]
        places = np.roll(np.delete(places_of_features(gram.terms, features), -2), 1)
        return feature_moments(gram.terms, moments, places, features.fills - features.centre)

    def _hessian(self, part: Part, shares: Floats) -> Floats:
        n_scores, size = shares.shape[1] - 1, 1 + len(self.features)
        hessian = np.zeros((n_scores, size, n_scores, size))
        for first, second in itertools.combinations(range(-1, n_scores), 2):
            checkpoint()
            weights = shares[:, first + 1] * shares[:, second + 1]
            products = self._products(
                part, weights if part.weights is None else weights * part.weights
            )
            hessian[second, :, second] += products
            if first >= 0:
                hessian[first, :, first] += products
                hessian[first, :, second] = hessian[second, :, first] = -products
        return hessian.reshape(n_scores * size, -1)

    def slope(self, point: Floats, curved: bool, part: Part) -> Slope:
        """Of a conformed part. Chunks depend on the data alone, and are added in order."""
        if not (n_rows := len(part.table)):
            return Slope(0.0, np.zeros(point.size), np.zeros((point.size,) * 2) if curved else None)
        block, shares = part.table.numbers, np.empty((n_rows, len(point) + 1))
        width = block.nnz // n_rows if sparse.issparse(block) else block.shape[1]
        chunks = slices(n_rows, _CHUNK_CELLS // (width + 8 * len(point)))
        losses, gradients = zip(
            *parallel_map(lambda rows: self._gradient(point, part.take(rows), shares[rows]), chunks)
        )
        hessian = self._hessian(part, shares) if curved else None
        return Slope(sum(losses), np.sum(gradients, axis=0).ravel(), hessian)
