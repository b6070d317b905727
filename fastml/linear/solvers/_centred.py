"""Solve penalised least squares from centred sums of products. Everything here is arrays.

    minimise  Σ weight·(y − b − x·w)²  +  wᵀPw  +  ω·b²

An intercept b that is penalised (ω = λ) or absent (ω = ∞) is one more observation, f(0) = 0. Once
b is eliminated it adds κ·μμᵀ, with 1/κ = 1/total + 1/ω. That is rotated into the factor: forming
the sum would lose the digits that centring kept.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml.linear.solvers._cholesky import Cholesky, Penalty
from fastml.runtime._jit import Array, Counts, Floats


class Centred(NamedTuple):
    total: float
    means: Floats  # (features + targets,)
    products: Floats  # (features, features + targets), about the means.
    scale: Floats  # (features,), the sums of squares before centring.


class Sharing(NamedTuple):
    """How features that depend on one another share a weight: as they do under a small penalty."""

    among: Array  # (features,), those that share. Any other dependent feature gets weight 0.
    metric: Floats  # (features,), the penalty's diagonal, up to a factor.
    with_intercept: bool


class Solved(NamedTuple):
    weights: Floats  # (targets, features)
    origin_residual: Floats  # (targets,), ȳ − μ·w. Only set where ω > 0.
    share: float  # The least among the pivots that were kept.
    dependent: Counts  # The features that got weight 0.


def kappa(origin_weight: float, total: float) -> float:
    return 1 / (1 / total + 1 / origin_weight) if origin_weight else 0.0


def least_norm_step(weights: Floats, null: Floats, metric: Floats) -> Floats:
    """The multiple of `null`, (directions, n), whose removal leaves `weights`, (m, n), shortest."""
    weighted = null * metric
    return np.linalg.solve(weighted @ null.T, weighted @ weights.T).T @ null


def solve_centred(
    system: Centred, penalty: Penalty, origin_weight: float, sharing: Sharing
) -> Solved:
    size = len(system.scale)
    means = system.means[:size]
    goals = system.means[size:]
    cholesky = Cholesky(system.products, penalty, system.scale)
    origin_residual = np.zeros(len(goals))
    if root := math.sqrt(kappa(origin_weight, system.total)):
        origin_residual = cholesky.add_equation(system.means * root) / root
    weights = cholesky.solve()
    factor = cholesky.factor
    dependent = np.flatnonzero(factor.diagonal == 0)
    if len(dependent) and len(shared := dependent[sharing.among[dependent]]):
        null = cholesky.null_vectors(shared)
        metric = np.append(sharing.metric, sharing.with_intercept)
        both = np.column_stack([weights, goals - weights @ means])
        step = least_norm_step(both, np.column_stack([null, -null @ means]), metric)
        weights = weights - step[:, :size]
        dependent = np.setdiff1d(dependent, shared)
    return Solved(weights, origin_residual, factor.shares.min(initial=1), dependent)
