"""Solve ridge on a wide sparse matrix by conjugate gradients, down to rounding.

The system is the primal one, (XᵀDX − (T − κ)·μμᵀ + λI) w = XᵀD(y − ȳ) + κ·μ·ȳ, for row weights D
of total T and column means μ. It is never formed: a step reads the stored values once.
"""

import math
import operator
from typing import Any

import numpy as np
from scipy import sparse

from fastml.data._parts import Part
from fastml.data._table import as_floats
from fastml.data._targets import are_whole, refuse_weightless
from fastml.linear._settings import Settings
from fastml.linear.design._features import Features
from fastml.linear.design._sparse_products import WeightedRows, add_moments, add_product
from fastml.linear.fitted._equation import Equation
from fastml.linear.solvers._cholesky import VANISHING
from fastml.linear.solvers._conjugate import conjugate_gradients
from fastml.runtime._blas import serial_blas
from fastml.runtime._jit import Floats
from fastml.runtime._threads import parallel_map, slices

_TOLERANCE = 1e-14
_FEW_DIGITS = 1e-9
_STRIPE_ENTRIES = 2**17
_FEWEST_STEPS = 10


def affordable_steps(part: Part, order: int) -> int:
    """For each target, the steps that cost as much as a factorisation of this order, or 0."""
    block = part.table.numbers
    if not sparse.issparse(block) or part.table.categories:
        return 0
    n_rows, width = block.shape
    direct = order**3 / 100 + 20 * order**2 + 2 * block.nnz**2 / max(n_rows, width)  # Nanoseconds.
    steps = int(direct / (block.nnz + 5 * n_rows + 10 * width + 1e5)) // (part.y.size // n_rows)
    return steps if steps >= _FEWEST_STEPS else 0


class Iteration:
    """The system of a sparse part.

    `scale` is each column's sum of squares, NaN if it has missing values.
    """

    def __init__(self, part: Part, settings: Settings) -> None:
        block = part.table.numbers
        n_rows, width = part.table.numbers.shape
        weights = as_floats(np.ones(n_rows) if part.weights is None else part.weights)
        rows = WeightedRows.of(block, weights)
        n_stripes = 1 << max(1, block.nnz // (_STRIPE_ENTRIES + 4 * width)).bit_length() - 1
        self._stripes = [*map(rows.take, slices(n_rows, -(-n_rows // n_stripes)))]
        self.total = float(weights.sum())
        refuse_weightless(self.total)
        settings = settings.for_rows(
            are_whole(part.weights), self.total, int(np.count_nonzero(weights))
        )
        self.settings = settings
        sums, self.scale = np.zeros((2, width))
        targets = part.y.reshape(n_rows, -1)
        self.target_means = np.average(targets, axis=0, weights=weights)
        passes = [
            lambda: (block.T @ ((targets - self.target_means) * weights[:, None])).T,
            lambda: add_moments(rows, sums, self.scale),
        ]
        self._sides: Any = parallel_map(operator.call, passes, n_stripes > 1)[0]
        self.means = sums / self.total
        fills = self.means if settings.fill is None else np.full(width, settings.fill)
        squares = self.scale - self.total * self.means**2
        variances = np.where(squares > VANISHING * self.scale, squares, 0) / self.total
        features = Features(part.table.schema, np.zeros(width), fills)
        self.features = features.with_spread(self.means, variances)
        self.metric = settings.metric(self.features)
        # With more columns than rows, many eigenvalues are λ. Scaling rare columns parts them.
        self._floor = (self.scale / self.metric).sum() / n_rows * (width > n_rows) * self.metric

    def _multiply(self, vector: Floats) -> Floats:
        """The stripes depend on the data alone, so the sum does not depend on the threads."""
        products = np.zeros((len(self._stripes), len(vector)))
        pairs = list(zip(self._stripes, products))
        parallel_map(lambda pair: add_product(pair[0], vector, pair[1]), pairs)
        return products.sum(axis=0)

    def _descend(
        self, side: Floats, alpha: Floats, centring: float, steps: int
    ) -> tuple[Floats, float]:
        """The solution so far, and the share of the residual that is left."""
        means = self.means
        diagonal = self.scale - centring * means**2 + alpha + self._floor

        def multiply(direction: Floats) -> Floats:
            image = self._multiply(direction)
            image += alpha * direction - centring * (means @ direction) * means
            return image

        unit = np.abs(side).max() or 1.0
        solution, left = conjugate_gradients(
            multiply, lambda residual: residual / diagonal, side / unit, _TOLERANCE, steps
        )
        return solution * unit, left

    def solve(self, alpha: float, steps: int, last_resort: bool = False) -> Equation | None:
        """None if some target needs more than `steps`; or, as a `last_resort`, an error."""
        kappa = self.settings.kappa(alpha, self.total)
        weights = np.empty(self._sides.shape)
        with serial_blas():
            for line, side, mean in zip(weights, self._sides, self.target_means):
                side = side + kappa * mean * self.means
                line[:], left = self._descend(side, alpha * self.metric, self.total - kappa, steps)
                if not left <= _TOLERANCE and not (last_resort and math.isfinite(left)):
                    return None
                if left > _FEW_DIGITS:
                    raise ValueError(
                        f"this problem is too large to factorise, and {steps:,} steps of conjugate "
                        "gradients did not converge; raise alpha, or scale the columns alike"
                    )
            intercept = self.target_means - weights @ self.means
        if kappa:
            intercept = intercept * (kappa / self.settings.origin_weight(alpha)) + 0.0
        return Equation(self.features, weights, intercept, intercept.copy())
