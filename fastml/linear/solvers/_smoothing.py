"""Learn the prior's strengths from the normal equations alone. Everything here is arrays.

With prior variances v in units of the noise φ, and D = diag(√v), the system is (D·T·D + I) u = D·b,
and the weights are D·u. A component's degrees of freedom γ are one less the inverse's diagonal.
Each strength is multiplied by Σ ρ·u² / (φ·Σ ρ·γ), where ρ is its part of each component's variance:
the Fellner–Schall update, which climbs the marginal likelihood.

A component whose prior outweighs the data by far is held at 0. That keeps the system small.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastml.linear.solvers._cholesky import Cholesky
from fastml.runtime._jit import Counts, Floats, frozen, kernel
from fastml.runtime._threads import checkpoint

_LEAST_EVIDENCE = 0.03
_LEAST_AMONG_MANY, _MANY = 0.3, 1000  # Past so many components, the bar rises as far as this.
_FIRST_GUESS = 0.05  # The variance that each strength starts by explaining, in units of the noise.
_LEAST_NOISE = 1e-6  # For targets of variance 1. Much less, and rounding would steer the updates.
_MOST_EVIDENCE = 1e10  # Of the data over the prior. A perfect fit would go on without end.


@kernel
def scale_upper(products: Floats, active: Counts, roots: Floats, matrix: Floats) -> None:
    """The upper triangle of D·T·D, over the active components."""
    for row, source in enumerate(active):
        line = products[source]
        for column in range(np.uint64(row), np.uint64(len(active))):
            matrix[row, column] = roots[row] * line[np.uint64(active[column])] * roots[column]


class Posterior:
    """The factorised system over the `active` components."""

    def __init__(self, products: Floats, sides: Floats, variances: Floats) -> None:
        self.variances = variances
        evidence = variances * products.diagonal()
        crowding = np.sort(evidence)[-_MANY - 1] if len(evidence) > _MANY else 0
        bar = np.clip(crowding * (1 + 1e-6), _LEAST_EVIDENCE, _LEAST_AMONG_MANY)
        self.active: Counts = np.flatnonzero(evidence > bar)
        self.roots = np.sqrt(variances[self.active])
        matrix = np.zeros((len(self.active), len(self.active) + 1))
        scale_upper(frozen(products), self.active, self.roots, matrix)
        matrix[:, -1] = self.roots * sides[self.active]
        self._cholesky = Cholesky(matrix, 1.0, matrix.diagonal())

    def solve(self, sides: Floats) -> Floats:
        """From (components,) to the weights, (components,)."""
        weights = np.zeros(len(sides))
        if len(self.active):
            weights[self.active] = (
                self.roots * self._cholesky.solve_for(self.roots * sides[None, self.active])[0]
            )
        return weights

    @cached_property
    def _inverse(self) -> Floats:
        return self._cholesky.inverse_triangle()

    def root(self) -> Floats:
        """(components, active), whose columns' outer products add up to the weights' covariance."""
        root = np.zeros((len(self.variances), len(self.active)))
        root[self.active] = self._inverse * self.roots[:, None]
        return root

    def support(self, noise: float) -> Floats:
        """Twice what each component adds to the log marginal likelihood of those before it."""
        support, pivots = np.zeros(len(self.variances)), self._cholesky.factor.diagonal
        explained = self._cholesky.forward_solutions()[0] ** 2
        support[self.active] = explained / noise - 2 * np.log(pivots.clip(1))
        return support

    def freedom(self) -> Floats:
        """(components,)."""
        freedom, inverse = np.zeros(len(self.variances)), self._inverse
        freedom[self.active] = (1 - np.einsum("ij,ij->i", inverse, inverse)).clip(0)
        return freedom


class Smoothed(NamedTuple):
    strengths: Floats
    noise: float
    posterior: Posterior  # Before the last update.


class Evidence(NamedTuple):
    """`squares` is the centred targets' sum of squares, or None where the noise is 1."""

    products: Floats  # (components, components)
    sides: Floats  # (components,)
    total: float
    squares: float | None


def smooth(evidence: Evidence, shapes: Any, strengths: Floats, n_updates: int) -> Smoothed:
    """`shapes` is a sparse (strengths, components). A strength that died out gets a new chance."""
    (products, sides, total, squares), noise = evidence, 1.0
    if not len(sides):
        return Smoothed(strengths, noise, Posterior(products, sides, sides))
    exposure = shapes * products.diagonal().clip(1e-12 * total)
    reach = exposure.max(axis=1).toarray().ravel()
    guess = _FIRST_GUESS * total / exposure.sum(axis=1)
    strengths = np.maximum(
        np.where(np.isnan(strengths), guess, strengths), 3 * _LEAST_EVIDENCE / reach
    )
    for _ in range(n_updates):
        checkpoint()
        posterior = Posterior(products, sides, variances := strengths @ shapes)
        weights, freedom = posterior.solve(sides), posterior.freedom()
        penalties = weights**2 / variances
        if squares is not None:
            left = max(squares - weights @ sides - penalties.sum(), 0) + _LEAST_NOISE * total
            noise = left / max(total - 1 - freedom.sum(), 1e-3 * total)
        gained, spent = shapes @ (penalties / variances) / noise, shapes @ (freedom / variances)
        ratios = np.divide(gained, spent, out=np.ones(len(spent)), where=spent > 0)
        strengths = np.minimum(strengths * ratios.clip(1e-3, 1e3), _MOST_EVIDENCE / reach)
    return Smoothed(strengths, noise, posterior)
