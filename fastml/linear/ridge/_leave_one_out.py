"""Exact leave-one-out errors for every λ, from one decomposition.

Left out, a row's residual grows by 1 / slack, where slack is one less its leverage. With
A = UᵀU the system at the least λ, P the penalty at λ = 1,
and U⁻ᵀPU⁻¹ = V·diag(d)·Vᵀ, the basis B = U⁻¹V gives

    (A + δP)⁻¹ = B · diag(1 / (1 + δ·d)) · Bᵀ

for every larger λ. Unlike the eigenvectors of A, B does not mind columns of unlike scales.
Fills, scales and kept levels are those of all rows.

A lone row alone decides some weight. Its leverage is 1 to within rounding, so the usual formula
divides noise by noise. Such rows are set aside instead, and the rest are fitted. With Z the lone
rows, A the rest's system and r their residuals under its solution,

    K = diag(1 / weight) + 1 / total + Z·A⁻¹·Zᵀ        left out, row i misses by (K⁻¹r)ᵢ / (K⁻¹)ᵢᵢ

in which nothing cancels. The observation f(0) = 0, where there is one, is one more such row.
"""

import contextlib
import functools
import operator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from fastml.data._parts import Part, Parts
from fastml.linear._primal import Primal
from fastml.linear._settings import Settings
from fastml.linear.design._features import Features
from fastml.linear.design._gathering import Gatherer
from fastml.linear.design._gram import Gram
from fastml.linear.fitted._equation import Equation, squared_errors
from fastml.linear.ridge._dual import Dual
from fastml.linear.solvers._cholesky import Cholesky
from fastml.runtime._blas import serial_blas
from fastml.runtime._jit import Array, Floats
from fastml.runtime._threads import checkpoint, parallel_map

_FEW = 8  # So many are simply refitted without, one by one.
_ROUNDING = 32 * np.finfo(float).eps
_WIDEST_SPAN = 1e9  # Of δ·d. Past it, the rounding in d would show, and a new basis is made.
_LEAST_SLACK = 1e-8  # Under it, a row alone decides some weight, and is scored apart.


class LoneRows(NamedTuple):
    rest: Gram
    rows: Part
    lone: Array  # (rows, λ), where the usual formula fails.


def _all_at_once(rest: Primal, rows: Part, alpha: float) -> Floats:
    """Each row's weighted squared error, summed over the targets."""
    system = rest.system
    size = len(rest.features)
    n_rows = len(rows.table)
    points = np.hstack([rest.features.design(rows.table), rows.y.reshape(n_rows, -1)])
    noise = np.ones(n_rows) if rows.weights is None else 1 / rows.weights
    if origin := rest.settings.origin_weight(alpha):
        points = np.vstack([points, np.zeros(points.shape[1])])
        noise = np.append(noise, 1 / origin)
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
    rest = found.rest
    rows = found.rows
    lone = found.lone.copy()
    totals = np.zeros(len(alphas))
    every = np.arange(len(lone))
    system = functools.cache(lambda: Primal(rest, settings, features))
    for at in np.flatnonzero((lone.sum(axis=0) > _FEW) & (alphas > 0) & (rest.total > 0)):
        checkpoint()
        with contextlib.suppress(linalg.LinAlgError):
            totals[at] = _all_at_once(system(), rows, alphas[at])[lone[:, at]].sum()
            lone[:, at] = False
    for row in np.flatnonzero(lone.any(axis=1)):
        checkpoint()
        others = gatherer.merge(rest, gatherer.measure(rows.take(every[every != row])))
        primal = Primal(others, settings, features)
        own = rows.take(every[row : row + 1])
        for at in np.flatnonzero(lone[row]):
            totals[at] += squared_errors(primal.solve(alphas[at]).equation, own).sum()
    return totals


class _Origin(NamedTuple):
    """For each λ, the observation f(0) = 0: what the fit says there, and how far it gives way."""

    values: Floats
    gives: Floats

    def apply(self, covariances: Floats, residuals: Floats, slack: Floats) -> None:
        """A row's covariance is with the origin, and is scaled by the root of its weight."""
        residuals += (covariances * self.gives)[:, :, None] * self.values
        slack += covariances**2 * self.gives


def _gives(settings: Settings, alphas: Floats, variances: Floats) -> Floats:
    weights = np.array([settings.origin_weight(alpha) for alpha in alphas])
    with np.errstate(divide="ignore"):
        return 1 / (variances + 1 / weights)


def score_dual(dual: Dual, alphas: Floats) -> Floats:
    """The RMSE of each λ."""
    values, vectors = np.linalg.eigh(dual.kernel)
    inverses = 1 / (values.clip(0)[:, None] + alphas)
    solved = np.tensordot(vectors, inverses[:, :, None] * (vectors.T @ dual.sides)[:, None], 1)
    lifted_part = np.outer(dual.roots**2 / dual.total, 1 / (dual.lifted + alphas))
    residuals = solved[:, :, :-1] * alphas[:, None]
    slack = (vectors**2 @ inverses - lifted_part) * alphas
    if dual.settings.origin_weight(1):
        on_means = np.tensordot(dual.sides[:, -1], solved, 1)
        variances = 1 / dual.total + (dual.means @ dual.means - on_means[:, -1]) / alphas
        gives = _gives(dual.settings, alphas, variances)
        covariances = dual.roots[:, None] / dual.total - solved[:, :, -1]
        _Origin(dual.target_means - on_means[:, :-1], gives).apply(covariances, residuals, slack)
    return np.sqrt(((residuals / slack[:, :, None]) ** 2).sum(axis=0).mean(axis=1) / dual.total)


class _Basis:
    """The decomposition at the first of the ascending `alphas`, and the others that it serves."""

    def __init__(self, gram: Gram, primal: Primal, alphas: Floats) -> None:
        self.gram = gram
        self.settings = primal.settings
        size = len(primal.features)
        system = primal.system
        cholesky = Cholesky(system.products, primal.penalty(alphas[0]), system.scale)
        factor = cholesky.factor
        kept = np.flatnonzero(factor.diagonal)
        upper = factor.upper[np.ix_(kept, kept)] + np.diag(factor.diagonal[kept])
        inverse = linalg.solve_triangular(upper, np.eye(len(kept)))
        values, vectors = np.linalg.eigh((inverse.T * primal.metric[kept]) @ inverse)
        basis = np.zeros((len(kept), size))
        basis[:, kept] = (inverse @ vectors).T
        spans = np.outer(values.clip(0), alphas - alphas[0])
        served = (
            int((spans.max(axis=0, initial=0) <= _WIDEST_SPAN).sum()) if len(kept) == size else 1
        )
        self.alphas = alphas[:served]
        self.damping = 1 / (1 + spans[:, :served])
        height = -basis @ primal.offsets[:size]
        self.coordinates = Equation(primal.features, basis, height, height)
        self.means = system.means[size:]
        self.fits = self.damping[:, :, None] * (basis @ system.products[:, size:])[:, None]
        self.origin = None
        if self.settings.origin_weight(1):
            cholesky.add_equation(system.means * np.sqrt(system.total))
            if np.count_nonzero(factor.diagonal) == len(kept):  # Or a column acts as the intercept.
                at_origin = -basis @ system.means[:size]
                self.to_origin = self.damping * at_origin[:, None]
                gives = _gives(
                    self.settings, self.alphas, 1 / gram.total + at_origin @ self.to_origin
                )
                self.origin = _Origin(self.means + np.tensordot(at_origin, self.fits, 1), gives)

    def score_chunk(self, part: Part) -> tuple[Floats, Array]:
        """The squared errors at each λ, without the rows that are lone there: (rows, λ)."""
        n_rows = len(part.table)
        share = 1 / self.gram.total
        points = self.coordinates.formula.scores_of_chunk(part.table)
        targets = part.y.reshape(n_rows, -1) - self.means
        roots = np.ones((1, 1))
        if part.weights is not None:
            roots = np.sqrt(part.weights)[:, None]
            points = points * roots
            targets = targets * roots
        residuals = np.tensordot(points, self.fits, 1)
        residuals -= targets[:, None]
        covariances = None if self.origin is None else share * roots + points @ self.to_origin
        slack = 1 - share * roots**2 - np.square(points, out=points) @ self.damping
        if self.origin is not None and covariances is not None:
            self.origin.apply(-covariances, residuals, slack)
        slack[lone := slack < _LEAST_SLACK] = np.inf
        residuals /= slack[:, :, None]
        return np.einsum("ijk,ijk->j", residuals, residuals), lone


def _score_part(bases: list[_Basis], part: Part) -> tuple[Floats, Array]:
    """As `score_chunk`, for all λ and the rows of positive weight."""
    part = part.without_weightless()
    coordinates = bases[0].coordinates
    schema = coordinates.features.schema
    part = part._replace(table=part.table.conformed(schema).recoded(schema))

    def score(rows: slice) -> tuple[Floats, Array]:
        totals, lone = zip(*(basis.score_chunk(part.take(rows)) for basis in bases))
        return np.hstack(totals), np.hstack(lone)

    if not len(part.table):
        n_alphas = sum(len(basis.alphas) for basis in bases)
        return np.zeros(n_alphas), np.empty((0, n_alphas), bool)
    with serial_blas(len(chunks := coordinates.formula.chunks(part.table)) > 1):
        totals, lone = zip(*parallel_map(score, chunks))
    return np.sum(totals, axis=0), np.vstack(lone)


def _find_lone_rows(parts: Parts, bases: list[_Basis], gatherer: Gatherer) -> LoneRows:
    def set_aside(part: Part) -> tuple[Gram, list[Any]]:
        part, lone = part.without_weightless(), _score_part(bases, part)[1]
        rows, rest = (np.flatnonzero(lone.any(axis=1) == side) for side in (True, False))
        return gatherer.measure(part.take(rest)), [(part.take(rows), lone[rows])] if len(
            rows
        ) else []

    def merge(ours: Any, theirs: Any) -> tuple[Gram, list[Any]]:
        gram, found = ours
        other, more = theirs
        return gatherer.merge(gram, other), found + more

    rest, found = parts.reduce(set_aside, merge)
    rows, lone = zip(*found)
    whole = Part.concatenate(rows)
    table = whole.table.conformed(bases[0].coordinates.features.schema)
    return LoneRows(rest, whole._replace(table=table), np.vstack(lone))


def score_primal(gram: Gram, parts: Parts, settings: Settings, alphas: Floats) -> Floats:
    """The RMSE of each λ, in one more pass over the parts, or two if some rows are lone."""
    primal = Primal(gram, settings)
    ascending, places = np.unique(alphas, return_inverse=True)
    bases: list[_Basis] = []
    while (done := sum(len(basis.alphas) for basis in bases)) < len(ascending):
        bases.append(_Basis(gram, primal, ascending[done:]))

    def score(part: Part) -> Floats:
        totals, lone = _score_part(bases, part)
        return np.append(totals, lone.any())

    totals, any_lone = np.split(parts.reduce(score, operator.add), [-1])
    if any_lone:
        gatherer = Gatherer(settings, levels=gram.terms.indicators)
        found = _find_lone_rows(parts, bases, gatherer)
        totals = np.add(
            totals, score_lone_rows(found, gatherer, primal.features, primal.settings, ascending)
        )
    return np.sqrt(np.take(totals, places) / (gram.total * gram.terms.n_targets))
