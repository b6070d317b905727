"""A family's loss over rows of features, with its gradient and its Hessian, at some weights.

A point is (scores, 1 + features), flattened: the score at the centre, and then the weights. Each
pair of scores adds one Gram matrix to the Hessian, weighted by the rows' curvature.
"""

import itertools
import operator
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml.data._parts import Part
from fastml.data._table import Table, as_floats
from fastml.linear.design._accumulation import measure
from fastml.linear.design._features import Features
from fastml.linear.design._gram import Indicator, feature_moments, places_of_features
from fastml.linear.design._row_kernels import (
    CellsAndLevels,
    Coefficients,
    add_rows,
    add_scores,
    padded,
)
from fastml.linear.families._family import Family
from fastml.linear.families._observations import Observations
from fastml.linear.solvers._newton import Slope
from fastml.runtime._jit import Floats, frozen
from fastml.runtime._threads import checkpoint, parallel_map, slices

# A chunk is read twice, and should still be in the cache the second time. But with smaller ones,
# threads spend their time waiting for the interpreter.
_CHUNK_CELLS = 2**20
_COPIED_CELLS = 2**26


class FeatureRows:
    """Some rows as the matrix X = (1, features − centre), which is never built.

    The levels of all categories are numbered in one run, and the weights are put in that order.
    That costs less than looking up each row's feature.
    """

    def __init__(self, features: Features, table: Table, incomplete: bool) -> None:
        self._features = features
        self._centre = padded(features.centre)
        n_rows = len(table)
        block = features.filled(table) if incomplete else table.numbers
        self._sparse = block if sparse.issparse(block) else None
        levels = np.empty((len(table.categories), n_rows), np.int32)
        places = [np.empty(0, np.int32)]
        n_levels = 0
        for line, (column, category) in zip(levels, table.categories.items()):
            np.add(category.codes, n_levels, out=line)
            own = category.positions_in(features.schema.levels[column], 1 + features.starts[column])
            places.append(own)
            n_levels += len(own)
        self._missing_rows, self._flags = features.of_missing(table)
        self._places = np.concatenate(places)  # Of each level in a point, or -1 without a feature.
        self._rows = CellsAndLevels(
            as_floats(block if self._sparse is None else np.empty((n_rows, 0))), levels
        )

    def times(self, point: Floats) -> Floats:
        """From (scores, 1 + features) to (scores, rows)."""
        of_numbers = point[:, 1 + self._features.of_numbers]
        scores = point[:, :1].repeat(len(self._rows.cells), axis=1)
        if self._sparse is not None:
            scores += (self._sparse @ of_numbers.T - of_numbers @ self._features.centre).T
        of_levels = point.take(self._places, axis=1)
        of_levels[:, self._places < 0] = 0
        add_scores(self._rows, self._centre, Coefficients(padded(of_numbers), of_levels), scores)
        for line, weights in zip(scores, point[:, 1:]) if len(self._flags) else ():
            line += np.bincount(self._missing_rows, weights[self._flags], len(line))
        return scores

    def summed(self, factors: Floats) -> Floats:
        """From (scores, rows) to (scores, 1 + features)."""
        n_scores = len(factors)
        numbers = 1 + self._features.of_numbers
        sums = Coefficients(
            np.zeros((n_scores, len(self._centre))), np.zeros((n_scores, len(self._places)))
        )
        add_rows(self._rows, self._centre, frozen(factors), sums)
        totals = np.zeros((n_scores, 1 + len(self._features)))
        totals[:, 0] = factors.sum(axis=1)
        has_feature = self._places >= 0
        np.add.at(totals.T, self._places[has_feature], sums.of_levels.T[has_feature])
        for line, own in zip(totals[:, 1:], factors) if len(self._flags) else ():
            line += np.bincount(self._flags, own[self._missing_rows], len(line))
        if self._sparse is None:
            totals[:, numbers] = sums.of_numbers[:, : len(numbers)]
        else:
            totals[:, numbers] = factors @ self._sparse - totals[:, :1] * self._features.centre
        return totals


class Scatter(NamedTuple):
    """What standard errors need of the rows, at the optimum."""

    information: Floats  # The expected Hessian.
    pearson: float  # Pearson's χ².

    def merge(self, other: "Scatter") -> "Scatter":
        return Scatter._make(map(operator.add, self, other))


class Design(NamedTuple):
    """All that is frozen before the first step."""

    features: Features
    family: Family
    incomplete: bool

    @property
    def indicators(self) -> list[Indicator]:
        return [(at, level) for at, kept in self.features.schema.levels.items() for level in kept]

    def conformed(self, rows: Observations) -> Observations:
        schema = self.features.schema
        table = rows.table.conformed(schema).recoded(schema)
        if isinstance(table.numbers, np.ndarray) and table.numbers.size <= _COPIED_CELLS:
            table = replace(table, numbers=as_floats(table.numbers))  # Once, and not at each step.
        return rows._replace(table=table)

    def chunks(self, table: Table) -> list[slice]:
        """They depend on the data alone, so their sums do not depend on the threads."""
        block = table.numbers
        if sparse.issparse(block):  # Each chunk also costs as much as a gradient is long.
            cells = _CHUNK_CELLS + 16 * block.shape[1]
            width = block.nnz // max(1, len(table))
        else:
            cells = _CHUNK_CELLS
            width = block.shape[1]
        return slices(len(table), cells // (width + 8 * self.family.n_scores))

    def matrix(self, table: Table) -> FeatureRows:
        return FeatureRows(self.features, table, self.incomplete)

    def _gram(self, table: Table, weights: Floats) -> Floats:
        """XᵀWX. The kernels take the weights' roots, so negative ones are summed apart."""
        features = self.features
        if not weights.any():
            return np.zeros((1 + len(features),) * 2)
        if weights.min() < 0:
            return self._gram(table, weights.clip(0)) - self._gram(table, (-weights).clip(0))
        gram = measure(Part(table, np.zeros(len(weights)), weights), self.indicators, None, 1)
        moments = gram.moments_about(np.append(features.centre, 0)[None])[0]
        places = np.roll(np.delete(places_of_features(gram.terms, features), -2), 1)
        return feature_moments(gram.terms, moments, places, features.fills - features.centre)

    def _blocks(
        self, table: Table, by_pair: Iterable[Floats | None], weights: Floats | None
    ) -> Floats:
        """Σ over pairs of scores (j, k) of (e_j − e_k)(e_j − e_k)ᵀ ⊗ their Gram matrix."""
        n_scores = self.family.n_scores
        size = 1 + len(self.features)
        blocks = np.zeros((n_scores, size, n_scores, size))
        for (first, second), own in zip(itertools.combinations(range(-1, n_scores), 2), by_pair):
            checkpoint()
            if own is None:
                continue
            products = self._gram(table, own if weights is None else own * weights)
            blocks[second, :, second] += products
            if first >= 0:
                blocks[first, :, first] += products
                blocks[first, :, second] = blocks[second, :, first] = -products
        return blocks.reshape(n_scores * size, -1)

    def gradient(self, point: Floats, rows: Observations) -> tuple[Slope, list[Floats]]:
        """The slope without its Hessian, and each chunk's curvature."""
        point = point.reshape(self.family.n_scores, -1)

        def of_chunk(some: slice) -> tuple[float, Floats, Floats]:
            table, y, weights, _ = rows.take(some)
            matrix = self.matrix(table)
            losses, gradient, curvature = self.family.derivatives(y, matrix.times(point))
            if weights is not None:
                losses = losses * weights
                gradient = gradient * weights
            return losses.sum(), matrix.summed(gradient), curvature

        losses, gradients, curvatures = zip(*parallel_map(of_chunk, self.chunks(rows.table)))
        return Slope(sum(losses), np.sum(gradients, axis=0).ravel(), None), list(curvatures)

    def slope(self, point: Floats, curved: bool, rows: Observations) -> Slope:
        """Of conformed rows."""
        if not len(rows.table):
            return Slope(0.0, np.zeros(point.size), np.zeros((point.size,) * 2) if curved else None)
        slope, curvatures = self.gradient(point, rows)
        if not curved:
            return slope
        by_pair = self.family.pair_curvatures(np.hstack(curvatures))
        return slope._replace(hessian=self._blocks(rows.table, by_pair, rows.weights))

    def scatter(self, point: Floats, known: float, rows: Observations) -> Scatter:
        """Of conformed rows.

        The caller may have the Hessian at this point. A `known` multiple of it, which is all the
        information of the rows whose y is 0, is then left out. So those rows need no products.
        """
        table, y, weights, _ = rows
        if not len(table):
            return Scatter(np.zeros((point.size,) * 2), 0.0)
        family = self.family
        point = point.reshape(self.family.n_scores, -1)

        def of_chunk(some: slice) -> tuple[Floats, float]:
            scores = self.matrix(table.take(some)).times(point)
            _, gradient, curvature = family.derivatives(y[some], scores)
            information = family.information(y[some], scores)
            pearson = 0.0
            if family.has_dispersion:
                squares = gradient**2 / information
                pearson = float((squares if weights is None else squares * weights[some]).sum())
            if known:
                information = information - known * curvature
            return information, pearson

        informations, pearsons = zip(*parallel_map(of_chunk, self.chunks(table)))
        left = np.flatnonzero(y) if known else slice(0, len(y))
        by_pair = family.pair_curvatures(np.hstack(informations)[:, left])
        left_rows = rows.take(left)
        expected = self._blocks(left_rows.table, by_pair, left_rows.weights)
        return Scatter(expected, sum(pearsons))
