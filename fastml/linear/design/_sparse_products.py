"""Products with XᵀDX, for a sparse X and row weights D, that read the stored values once."""

from typing import NamedTuple

import numpy as np

from fastml.data._inputs import NumberBlock
from fastml.data._table import as_floats
from fastml.runtime._jit import Array, Floats, frozen, kernel


class WeightedRows(NamedTuple):
    """A CSR matrix, with unsigned indices, and its rows' weights."""

    starts: Array
    columns: Array
    values: Floats
    weights: Floats

    @classmethod
    def of(cls, matrix: NumberBlock, weights: Floats) -> "WeightedRows":
        starts, columns = (
            frozen(np.ascontiguousarray(indices).view(f"u{indices.itemsize}"))
            for indices in (matrix.indptr, matrix.indices)
        )
        return cls(starts, columns, as_floats(matrix.data), as_floats(weights))

    def take(self, rows: slice) -> "WeightedRows":
        starts = self.starts[rows.start : rows.stop + 1]
        return self._replace(starts=starts, weights=self.weights[rows])


@kernel
def add_moments(rows: WeightedRows, sums: Floats, squares: Floats) -> None:
    for row, weight in enumerate(rows.weights):
        for at in range(rows.starts[row], rows.starts[row + 1]):
            sums[rows.columns[at]] += weight * rows.values[at]
            squares[rows.columns[at]] += weight * rows.values[at] ** 2


@kernel
def add_product(rows: WeightedRows, vector: Floats, product: Floats) -> None:
    """Add XᵀDX·vector to `product`."""
    for row, weight in enumerate(rows.weights):
        start = rows.starts[row]
        stop = rows.starts[row + 1]
        dot = 0.0
        for at in range(start, stop):
            dot += rows.values[at] * vector[rows.columns[at]]
        dot *= weight
        for at in range(start, stop):
            product[rows.columns[at]] += dot * rows.values[at]
