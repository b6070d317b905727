"""A family's loss over rows that are written out as a matrix, for solvers that form no Hessian.

The matrix's memory follows the table's entries. A point is (scores, 1 + features), flattened.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml.data._inputs import NumberBlock
from fastml.data._parts import Parts
from fastml.data._table import Table, take_rows
from fastml.linear.design._features import Features
from fastml.linear.design._sparse_products import WeightedRows, add_moments, add_product
from fastml.linear.families._family import Family
from fastml.linear.families._observations import Observations
from fastml.linear.solvers._columnwise import RowCurvature
from fastml.linear.solvers._newton import Slope
from fastml.runtime._jit import Array, Counts, Floats
from fastml.runtime._limits import check_memory
from fastml.runtime._threads import parallel_reduce, slices

_STRIPE_WORK = 2**18  # Entries times scores. Stripes depend on the data alone, not on the threads.


def _sparse_matrix(features: Features, table: Table) -> Any:
    numbers = sparse.csr_array(features.filled(table))
    n_rows = len(table)
    shape = n_rows, 1 + len(features)
    places = (1 + features.of_numbers).astype(numbers.indices.dtype)
    matrix = sparse.csr_array((numbers.data, places.take(numbers.indices), numbers.indptr), shape)
    # Every row has the intercept's 1, each centre that is not 0, and a level of each category.
    centred = np.flatnonzero(features.centre)
    levels = features.of_levels(table)
    columns = np.empty((n_rows, 1 + len(centred) + len(levels)), places.dtype)
    values = np.empty(columns.shape)
    columns[:, : 1 + len(centred)] = np.append(0, places[centred])
    values[:, : 1 + len(centred)] = np.append(1, -features.centre[centred])
    for at, own in enumerate(levels, 1 + len(centred)):
        columns[:, at] = 1 + own
        values[:, at] = own >= 0
    starts = np.arange(0, columns.size + 1, columns.shape[1])
    starts = starts.astype(np.result_type(places.dtype, np.min_scalar_type(-columns.size - 1)))
    matrix = matrix + sparse.csr_array((values.ravel(), columns.ravel(), starts), shape)
    rows, flags = features.of_missing(table)
    if not len(rows):
        return matrix
    return matrix + sparse.csr_array((np.ones(len(rows)), (rows, 1 + flags)), shape)


def design_matrix(features: Features, table: Table) -> Any:
    """X = (1, features − centre). It is sparse unless the table is all dense numbers."""
    if sparse.issparse(table.numbers) or table.categories:
        return _sparse_matrix(features, table)
    matrix = np.zeros((len(table), 1 + len(features)))
    matrix[:, 0] = 1
    matrix[:, 1 + features.of_numbers] = features.filled(table) - features.centre
    rows, flags = features.of_missing(table)
    matrix[rows, 1 + flags] = 1
    return matrix


class _Stripe(NamedTuple):
    matrix: NumberBlock
    y: Array
    weights: Floats | float

    def weighted_by(self, curvature: Floats) -> WeightedRows:
        return WeightedRows.of(self.matrix, curvature.ravel() * self.weights)


class MatrixRows:
    """Some rows, which remember their curvature at the last point."""

    def __init__(self, features: Features, family: Family, rows: Observations) -> None:
        table = rows.table
        self._family = family
        self._size = 1 + len(features)
        is_sparse = sparse.issparse(table.numbers)
        n_entries = table.numbers.nnz if is_sparse else len(table) * table.numbers.shape[1]
        n_entries += len(table) * (1 + len(table.categories))
        n_bytes = 40 * n_entries + 48 * len(table) * family.n_scores
        check_memory(n_bytes, f"a matrix of {n_entries:,} entries", "use fit_batches")
        self._matrix = design_matrix(features, table)
        # With one score the Hessian is XᵀDX, for which sparse rows have kernels.
        self._has_kernels = sparse.issparse(self._matrix) and family.n_scores == 1
        # Each stripe also costs as much as a gradient is long.
        n_stripes = max(1, n_entries // (_STRIPE_WORK // family.n_scores + 4 * self._size))
        n_stripes = 1 << n_stripes.bit_length() - 1
        self._stripes = [
            _Stripe(
                take_rows(self._matrix, some),
                rows.y[some],
                1.0 if rows.weights is None else rows.weights[some],
            )
            for some in slices(len(table), -(-len(table) // n_stripes))
        ]
        self._point: Floats | None = None
        self._curvatures: list[Floats] = []

    @staticmethod
    def _scores(stripe: _Stripe, point: Floats) -> Floats:
        lines = point.reshape(-1, stripe.matrix.shape[1])
        return np.ascontiguousarray(lines @ stripe.matrix.T)

    def slope(self, point: Floats) -> Slope:
        curvatures = [np.empty(0)] * len(self._stripes)

        def of_stripe(at: int) -> Slope:
            stripe = self._stripes[at]
            scores = self._scores(stripe, point)
            losses, gradient, curvatures[at] = self._family.derivatives(stripe.y, scores)
            summed = (gradient * stripe.weights) @ stripe.matrix
            return Slope((losses * stripe.weights).sum(), summed.ravel(), None)

        slope = parallel_reduce(of_stripe, range(len(self._stripes)), Slope.merge)
        self._point = point
        self._curvatures = curvatures
        return slope

    def _sum(self, point: Floats, task: Callable[[_Stripe, Floats], Any]) -> Any:
        """Of each stripe, with its rows' curvature at the `point`."""
        if self._point is not point:
            self.slope(point)
        pairs = list(zip(self._stripes, self._curvatures))
        return parallel_reduce(lambda pair: task(*pair), pairs, operator.add)

    def product(self, point: Floats, vector: Floats) -> Floats:
        def of_stripe(stripe: _Stripe, curvature: Floats) -> Floats:
            if self._has_kernels:
                product = np.zeros(self._size)
                add_product(stripe.weighted_by(curvature), vector, product)
                return product
            changes = self._family.times_curvature(curvature, self._scores(stripe, vector))
            changes *= stripe.weights
            return changes @ stripe.matrix

        return self._sum(point, of_stripe).ravel()

    def moments(self, point: Floats) -> Floats:
        def of_stripe(stripe: _Stripe, curvature: Floats) -> Floats:
            if self._has_kernels:
                moments = np.zeros((2, 1, self._size))
                add_moments(stripe.weighted_by(curvature), *moments[:, 0])
                return moments
            own = self._family.own_curvature(curvature) * stripe.weights
            matrix = stripe.matrix
            return np.array([own @ matrix, own @ matrix**2])

        return self._sum(point, of_stripe)

    @functools.cached_property
    def _by_column(self) -> Any:
        return sparse.csc_array(self._matrix)

    def columns(self, point: Floats, chosen: Counts) -> list[tuple[Any, RowCurvature]]:
        def of_stripe(stripe: _Stripe, curvature: Floats) -> list[tuple[Floats, Floats]]:
            shared = curvature * np.sqrt(stripe.weights) if len(curvature) > 1 else curvature[:, :0]
            return [(curvature * stripe.weights, shared)]

        own, shared = map(np.hstack, zip(*self._sum(point, of_stripe)))
        return [(self._by_column[:, chosen], RowCurvature(own, shared))]


class ImplicitHessian(NamedTuple):
    """That of the `parts`, which are `MatrixRows`, at a `point`. Each use is a pass."""

    parts: Parts
    point: Floats

    def _reduce(self, name: str, *arguments: Any) -> Any:
        return self.parts.reduce(operator.methodcaller(name, self.point, *arguments), operator.add)

    def __matmul__(self, vector: Floats) -> Floats:
        return self._reduce("product", vector)

    def moments(self) -> tuple[Floats, Floats]:
        sums, squares = self._reduce("moments")
        return sums, squares

    def columns(self, chosen: Counts) -> tuple[Any, RowCurvature]:
        matrices, curvatures = zip(*self._reduce("columns", chosen))
        if len(matrices) == 1:
            return matrices[0], curvatures[0]
        return sparse.vstack(matrices, "csc"), RowCurvature(*map(np.hstack, zip(*curvatures)))


def implicit_slope(parts: Parts, point: Floats, _: bool) -> Slope:
    slope = parts.reduce(operator.methodcaller("slope", point), Slope.merge)
    return slope._replace(hessian=ImplicitHessian(parts, point))
