"""Solve ridge from Gram statistics.

The system is always the centred one. An intercept that is penalised or absent is one more
observation, f(0) = 0, of weight λ or infinity. Once the intercept is eliminated it adds κ·μμᵀ,
which is rotated into the factor: forming that sum would lose the digits that centring kept.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml.data._targets import refuse_weightless
from fastml.linear._cholesky import Cholesky
from fastml.linear._equation import Equation, Features
from fastml.linear._gram import Gram, add_to_terms
from fastml.runtime._jit import Counts, Floats


class Settings(NamedTuple):
    """All of an estimator's choices but λ. A `fill` of None is the mean."""

    fit_intercept: bool
    penalize_intercept: bool
    fill: float | None
    cap: int
    declared: Any = None

    def origin_weight(self, alpha: float) -> float:
        return math.inf if not self.fit_intercept else alpha * self.penalize_intercept

    def kappa(self, alpha: float, total: float) -> float:
        weight = self.origin_weight(alpha)
        return 1 / (1 / total + 1 / weight) if weight else 0.0


class Solution(NamedTuple):
    """`share` is the least among the pivots that were kept; `dependent` lists the others."""

    equation: Equation
    share: float
    dependent: Counts


class Primal:
    """The centred system of one Gram matrix, over features and then targets, for any λ."""

    def __init__(self, gram: Gram, settings: Settings) -> None:
        self.settings, self.total = settings, gram.total
        refuse_weightless(self.total)
        n_values, (gappy, gaps) = gram.n_values, gram.gaps
        centre = gram.shift[:n_values]
        if settings.fill is None:
            seen, steps = gram.observed()[:n_values] > 0, gram.offsets()[:n_values]
            steps = np.where(seen, steps, -centre)
            fills = centre + steps
        else:
            steps, fills = settings.fill - centre, np.full(n_values, settings.fill)
        schema = gram.schema.with_levels(gram.level_weights(), settings.cap)
        self.features = features = Features(schema, centre, fills)
        size = len(features)
        self.terms = np.append(np.empty(size, np.int64), np.arange(n_values, gram.one + 1))
        self.terms[features.of_numbers] = np.arange(n_values)
        for column, levels in schema.levels.items():
            places = [gram.place[column, level] for level in levels]
            self.terms[features.starts[column] : features.starts[column + 1]] = places
        moments = gram.moments[0]
        if len(gappy):
            add_to_terms(moments := moments.copy(), gappy, gaps, steps[gappy])
        self.fill_steps = steps[gappy]
        moments = moments.take(self.terms, axis=0).take(self.terms, axis=1)
        self.offsets, self.scale = moments[-1, :-1] / self.total, moments.diagonal()[:size].copy()
        self.means = np.append(gram.shift, np.zeros(gram.moments.shape[1]))[self.terms[:-1]]
        self.means += self.offsets
        self.centred = moments[:size, :-1]
        self.centred -= np.outer(moments[-1, :size], self.offsets)

    def solve(self, alpha: float, prior: Equation | None = None) -> Solution:
        """If the targets were the residuals of a `prior` solution, this improves on it."""
        features, size, matrix = self.features, len(self.features), self.centred
        goals = self.means[size:]
        if prior is not None:
            matrix = np.hstack([matrix[:, :size], matrix[:, size:] - alpha * prior.weights.T])
            goals = goals + prior.intercept
        cholesky = Cholesky(matrix, alpha, self.scale)
        factor = cholesky.factor
        pull, miss = 0.0, np.zeros(len(goals))
        if kappa := self.settings.kappa(alpha, self.total):
            row = np.append(self.means[:size], goals) * math.sqrt(kappa)
            pull, miss = kappa / self.total, cholesky.add_equation(row) / math.sqrt(kappa)
        weights = cholesky.solve()
        height = self.means[size:] - weights @ self.offsets[:size] - pull * miss
        if prior is not None:
            moved = (features.centre - prior.features.centre) @ prior.weights.T[features.of_numbers]
            weights, height = weights + prior.weights, height + moved + prior.height
        if kappa:
            intercept = miss * (kappa / self.settings.origin_weight(alpha)) + 0.0
        else:
            intercept = height - weights[:, features.of_numbers] @ features.centre
        equation = Equation(features, np.ascontiguousarray(weights), height, intercept)
        return Solution(
            equation, factor.shares.min(initial=1), np.flatnonzero(factor.diagonal == 0)
        )

    def residual_terms(self, gram: Gram, equation: Equation) -> Floats:
        """Each output's residual as a combination of the Gram's terms: outputs × terms."""
        n_outputs, (gappy, gaps) = len(equation.height), gram.gaps
        targets = gram.n_values + np.arange(n_outputs) % (gram.one - gram.n_values)
        factors = np.zeros((n_outputs, gram.moments.shape[1]))
        factors[:, self.terms[: len(self.features)]] = -equation.weights
        factors[:, gaps] = factors[:, gappy] * self.fill_steps
        factors[np.arange(n_outputs), targets] = 1
        factors[:, gram.one] = gram.shift[targets] - equation.height
        return factors
