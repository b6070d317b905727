"""Solve ridge for rows in memory that are fewer than their features.

With Z the centred rows, scaled by the roots of their weights, the weights are Zᵀ(ZZᵀ + λI)⁻¹y:
a system of rows × rows. An intercept that is not free enters by the Sherman–Morrison formula.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fastml.data._inputs import NumberBlock
from fastml.data._parts import Part
from fastml.data._schema import Schema
from fastml.data._table import Table
from fastml.data._targets import are_whole
from fastml.linear._primal import Solution
from fastml.linear._settings import Settings
from fastml.linear.design._accumulation import dense_columns, mostly_stored, sample_shift
from fastml.linear.design._features import Features, columns_to_flag
from fastml.linear.design._survey import Moments
from fastml.linear.fitted._equation import Equation
from fastml.linear.solvers._cholesky import VANISHING, Cholesky
from fastml.runtime._jit import Floats
from fastml.runtime._limits import check_memory


class Dual:
    """The kernel matrix of a part whose weights are all positive, for any λ > 0."""

    def __init__(self, part: Part, settings: Settings) -> None:
        table = part.table
        n_rows = len(part.table)
        remedy = "use fewer rows or columns, or lower max_categories"
        copied = n_rows * int(mostly_stored(table.numbers).sum())
        what = f"the dual Gram matrix of {n_rows:,} rows"
        check_memory(8 * (5 * n_rows**2 + copied), what, remedy)
        weights = np.ones(n_rows) if part.weights is None else part.weights
        self.total = weights.sum()
        self.roots = np.sqrt(weights)
        self.settings = settings.for_rows(are_whole(part.weights), self.total, n_rows)
        shares = weights / self.total
        targets = part.y.reshape(n_rows, -1)
        schema = settings.count_levels(part).choose(table.schema, settings.cap, settings.declared)
        self._read_features(table, schema, shares)
        self.target_means = shares @ targets
        self.means = self.offsets.copy()
        self.means[self.features.of_numbers] += self.features.centre
        with np.errstate(all="ignore"):
            self._standardise(shares)
            kernel = self._dense @ self._dense.T
            if self._sparse.nnz:
                kernel += (self._sparse @ self._sparse.T).toarray()
        if not np.isfinite(kernel).all():
            raise ValueError("X holds numbers too large to square; rescale it")
        self.scale = weights * kernel.diagonal()
        kernel -= shares @ kernel
        kernel -= (kernel @ shares)[:, None]
        # Centring leaves one eigenvalue at zero. No right-hand side has a part in that direction,
        # so it is `lifted` to where it does no harm.
        self.lifted = self.scale.mean()
        self.kernel = (kernel + self.lifted / self.total) * np.outer(self.roots, self.roots)
        self.scale += self.lifted * shares
        on_means = self._dense @ self.means[self._of_dense] + self._sparse @ self.means
        sides = np.column_stack([targets, on_means])
        self.sides = (sides - shares @ sides) * self.roots[:, None]

    def _read_features(self, table: Table, schema: Schema, shares: Floats) -> None:
        """NaN and infinities are looked for only if the means show some."""
        centre = sample_shift(table.numbers)[0]
        fill = self.settings.fill
        self.features = features = Features(schema, centre, np.full(len(centre), fill or 0.0))
        with np.errstate(all="ignore"):
            self._read_rows(table, table.numbers, shares)
        if np.isfinite(self.offsets).all() or not table.find_missing().any():
            if fill is None:
                features.fills[:] = centre + self.offsets[features.of_numbers]
            return
        moments = Moments.of(table.numbers, shares)
        if fill is None:
            features.fills[:] = moments.means
        flagged = columns_to_flag(moments.observed, moments.missing * self.settings.flags_missing)
        self.features = replace(features, flagged=flagged, missing_shares=moments.missing)
        self._read_rows(table, features.filled(table), shares)

    def _read_rows(self, table: Table, block: NumberBlock, shares: Floats) -> None:
        features = self.features
        dense = mostly_stored(table.numbers)
        shape = len(table), len(features)
        self._sparse = sparse.csr_array(shape)
        self._of_dense = features.of_numbers[dense]
        if sparse.issparse(block):
            rest = sparse.coo_array(block[:, ~dense])
            columns = features.of_numbers[~dense][rest.col]
            self._sparse += sparse.csr_array((rest.data, (rest.row, columns)), shape)
        self._dense = np.subtract(dense_columns(block, dense), features.centre[dense], dtype=float)
        for columns in features.of_levels(table):
            rows = np.flatnonzero(columns >= 0)
            self._sparse += sparse.csr_array((np.ones(len(rows)), (rows, columns[rows])), shape)
        rows, flags = features.of_missing(table)
        if len(rows):
            self._sparse += sparse.csr_array((np.ones(len(rows)), (rows, flags)), shape)
        self.offsets = self._combine_rows(shares[None])[0]

    def _standardise(self, shares: Floats) -> None:
        """Note the spread, and measure each feature in the `units` that the penalty applies to."""
        squares = shares @ self._sparse.power(2)
        squares[self._of_dense] = np.einsum("i,ij,ij->j", shares, self._dense, self._dense)
        variances = squares - self.offsets**2
        variances[variances <= VANISHING * squares] = 0
        self.features = self.features.with_spread(
            self.means.copy(), variances, self.features.missing_shares
        )
        self.units = np.sqrt(self.settings.metric(self.features))
        if (self.units != 1).any():
            self._dense /= self.units[self._of_dense]
            self._sparse = self._sparse @ sparse.diags_array(1 / self.units)
            self.offsets = self.offsets / self.units
            self.means = self.means / self.units

    def _combine_rows(self, factors: Floats) -> Floats:
        combined = np.ascontiguousarray(factors @ self._sparse)
        combined[:, self._of_dense] = factors @ self._dense
        return combined

    def solve(self, alpha: float) -> Solution:
        cholesky = Cholesky(np.hstack([self.kernel, self.sides]), alpha, self.scale)
        factor = cholesky.factor
        duals = cholesky.solve() * self.roots
        found = self._combine_rows(duals) - np.outer(duals.sum(axis=1), self.offsets)
        weights = found[:-1]
        towards = (self.means - found[-1]) / alpha
        intercept = self.target_means - weights @ self.means
        pulled = 0.0
        if kappa := self.settings.kappa(alpha, self.total):
            origin_residual = intercept / (1 + kappa * self.means @ towards)
            weights = weights + kappa * np.outer(origin_residual, towards)
            pulled = kappa / self.total * origin_residual
            intercept = origin_residual * (kappa / self.settings.origin_weight(alpha)) + 0.0
        height = self.target_means - weights @ self.offsets - pulled
        share = factor.shares.min() if factor.diagonal.all() else 0.0
        equation = Equation(self.features, weights / self.units, height, intercept)
        return Solution(equation, share, np.empty(0, np.int64))
