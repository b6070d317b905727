"""Leave-one-out errors of the rows that alone decide some weight.

Their leverage is 1 to within rounding, so the usual formula divides noise by noise. They are set
aside instead, and the rest are fitted. With Z the lone rows, A the rest's system and r their
residuals under its solution,

    K = diag(1 / weight) + 1 / total + Z·A⁻¹·Zᵀ        left out, row i misses by (K⁻¹r)ᵢ / (K⁻¹)ᵢᵢ

in which nothing cancels. The observation f(0) = 0, where there is one, is one more such row.
"""

import contextlib
import functools
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fastml.data._parts import Part
from fastml.linear._primal import Primal
from fastml.linear._settings import Settings
from fastml.linear.design._features import Features
from fastml.linear.design._gathering import Gatherer
from fastml.linear.design._gram import Gram
from fastml.linear.fitted._equation import squared_errors
from fastml.runtime._jit import Array, Floats
from fastml.runtime._threads import checkpoint

_FEW = 8  # So many are simply refitted without, one by one.
_ROUNDING = 32 * np.finfo(float).eps


class LoneRows(NamedTuple):
    rest: Gram
    rows: Part
    lone: Array  # (rows, λ), where the usual formula fails.


def _all_at_once(rest: Primal, rows: Part, alpha: float) -> Floats:
    """Each row's weighted squared error, summed over the targets."""
    system, size, n_rows = rest.system, len(rest.features), len(rows.table)
    points = np.hstack([rest.features.design(rows.table), rows.y.reshape(n_rows, -1)])
    noise = np.ones(n_rows) if rows.weights is None else 1 / rows.weights
    if origin := rest.settings.origin_weight(alpha):
        points, noise = np.vstack([points, np.zeros(points.shape[1])]), np.append(noise, 1 / origin)
    points -= system.means
    penalties = np.maximum(alpha * rest.metric, _ROUNDING * system.scale)
    lower = linalg.cholesky(system.products[:, :size] + np.diag(penalties), lower=True)
    whitened = linalg.solve_triangular(lower, points[:, :size].T, lower=True)
    sides = linalg.solve_triangular(lower, system.products[:, size:], lower=True)
    kernel = whitened.T @ whitened + 1 / system.total + np.diag(noise)
    inverse = linalg.cho_solve(linalg.cho_factor(kernel), np.eye(len(kernel)))
    residuals = inverse @ (points[:, size:] - whitened.T @ sides) / inverse.diagonal()[:, None]
    return np.square(residuals[:n_rows]).sum(axis=1) / noise[:n_rows]


def score_lone_rows(
    found: LoneRows, gatherer: Gatherer, features: Features, settings: Settings, alphas: Floats
) -> Floats:
    """The weighted squared errors at each λ, summed over the rows that are lone there."""
    rest, rows, lone = found.rest, found.rows, found.lone.copy()
    totals, every = np.zeros(len(alphas)), np.arange(len(lone))
    system = functools.cache(lambda: Primal(rest, settings, features))
    for at in np.flatnonzero((lone.sum(axis=0) > _FEW) & (alphas > 0) & (rest.total > 0)):
        checkpoint()
        with contextlib.suppress(linalg.LinAlgError):
            totals[at] = _all_at_once(system(), rows, alphas[at])[lone[:, at]].sum()
            lone[:, at] = False
    for row in np.flatnonzero(lone.any(axis=1)):
        checkpoint()
        others = gatherer.merge(rest, gatherer.measure(rows.take(every[every != row])))
        primal, own = Primal(others, settings, features), rows.take(every[row : row + 1])
        for at in np.flatnonzero(lone[row]):
            totals[at] += squared_errors(primal.solve(alphas[at]).equation, own).sum()
    return totals
