"""Solve penalised normal equations, and learn their penalty. Everything here is arrays.

    minimise  wᵀTw / 2 − bᵀw + Σ w² / (2 v)

The prior variances v are in units of the noise φ. With D = diag(√v), the system is
(D·T·D + I) u = D·b, and the weights are D·u. A component's degrees of freedom γ are one less the
inverse's diagonal.

Each variance is a sum of up to three *strengths*, each times a shape. With ρ a strength's part of
each component's variance, an update multiplies it by 1 + (Σ ρ·u² / φ − Σ ρ·γ) / Σ ρ·γ². That is a
step of Fisher scoring on the marginal likelihood. It has the fixed points of Wood and Fasiolo's
Fellner–Schall update, Σ ρ·u² / φ ÷ Σ ρ·γ, and reaches them in far fewer steps.

A component whose prior outweighs the data by far is held at 0. That keeps the system small.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml.runtime._blas import LEFT, LOWER, PLAIN, RIGHT, dpotrf, dtrmm, dtrtri
from fastml.runtime._jit import Counts, Floats, long_kernel, step
from fastml.runtime._vectors import flat

LEAST_EVIDENCE = 0.03  # Of a component: what the data tell, over what its prior does.
_LEAST_FACTOR = 0.1  # By which one update lowers a strength, unless Fellner–Schall's goes further.
# The evidence of a strength that has died out. It can still come back from there.
_FAINTEST = 0.003
_SPEEDING_UP = 1.5
_SLOWEST_PACE = 0.2
_NEGLIGIBLE_UPDATE = 0.3
_INVERTED_AT_ONCE = 32  # Rows.

System = tuple[Floats, Floats, Floats]  # T, b, and the noise of each component.


class Limits(NamedTuple):
    """On an update of the strengths."""

    factor: float  # The most by which one may grow.
    strength: float  # The largest.
    evidence: float  # The most that any component may have.
    is_of_term: bool = False  # Whether that bounds a strength times its breadth.


class Prior(NamedTuple):
    """A component's variance is its floor + Σ strengths[owners] × shapes, up to its ceiling."""

    owners: Counts  # (components, 3)
    shapes: Floats  # (components, 3)
    ceilings: Floats  # (components,). One that is finite takes no part in learning.
    strengths: Floats
    breadths: Floats  # (strengths,), the variance of the term's values that each gives at 1.
    history: Floats  # (strengths, 2), of their updates.
    floors: Floats  # (components,), what is learnt elsewhere.

    @classmethod
    def of(
        cls, owners: Counts, shapes: Floats, ceilings: Floats, strengths: Floats, breadths: Floats
    ) -> "Prior":
        history = np.full((len(strengths), 2), (0.0, 1.0))
        return cls(owners, shapes, ceilings, strengths, breadths, history, np.zeros(len(ceilings)))

    @classmethod
    def joined(cls, priors: Sequence["Prior"], kept: Sequence[Counts | slice]) -> "Prior":
        """Of the `kept` components of each. Their strengths are copied, end to end."""
        starts = itertools.accumulate((len(prior.strengths) for prior in priors), initial=0)
        owners = [prior.owners[own] + start for prior, own, start in zip(priors, kept, starts)]

        def of_components(name: str, *shape: int) -> Floats:
            pieces = (getattr(prior, name)[own] for prior, own in zip(priors, kept))
            return np.concatenate([np.empty((0, *shape)), *pieces])

        joined = cls.of(
            np.concatenate([np.empty((0, 3), np.int64), *owners]),
            of_components("shapes", 3),
            of_components("ceilings"),
            np.concatenate([np.empty(0), *(prior.strengths for prior in priors)]),
            np.concatenate([np.empty(0), *(prior.breadths for prior in priors)]),
        )
        return joined._replace(floors=of_components("floors"))

    def hand_back(self, priors: Sequence["Prior"]) -> None:
        """Give the strengths of a joined prior to those that it was joined from."""
        start = 0
        for prior in priors:
            prior.strengths[:] = self.strengths[start : start + len(prior.strengths)]
            start += len(prior.strengths)

    def own_variances(self) -> Floats:
        return (self.strengths[self.owners] * self.shapes).sum(axis=1)

    def variances(self) -> Floats:
        return np.minimum(self.floors + self.own_variances(), self.ceilings)


class SmoothedSolution(NamedTuple):
    """All but the last two are (components,). Inactive components have zeros."""

    weights: Floats
    variances: Floats
    freedom: Floats
    support: Floats  # Twice what each adds to the log marginal likelihood of those before it.
    active: Counts  # Its first entries list them.
    inverse: Floats  # Its first rows and columns have the upper triangle of U⁻¹, for UᵀU = DTD + I.

    @classmethod
    def blank(cls, size: int, is_diagonal: bool = False) -> "SmoothedSolution":
        inverse = np.empty((1, 1) if is_diagonal else (size, size + 8))
        weights, variances, freedom, support = np.zeros((4, size))
        return cls(weights, variances, freedom, support, np.zeros(size, np.int64), inverse)


@step
def _choose_active(products: Floats, prior: Prior, bar: float, solution: SmoothedSolution) -> int:
    count = 0
    for at in range(len(prior.ceilings)):
        variance = prior.floors[at]
        for part in range(3):
            variance += prior.strengths[prior.owners[at, part]] * prior.shapes[at, part]
        solution.variances[at] = variance = min(variance, prior.ceilings[at])
        solution.weights[at] = solution.freedom[at] = solution.support[at] = 0.0
        solution.active[count] = at
        count += variance * products[min(at, len(products) - 1), at] > bar
    return count


@step
def _solve_diagonal(
    products: Floats, sides: Floats, noise: Floats, count: int, solution: SmoothedSolution
) -> None:
    for at in solution.active[:count]:
        variance = solution.variances[at]
        evidence = variance * products[0, at]
        solution.weights[at] = variance * sides[at] / (1 + evidence)
        solution.freedom[at] = evidence / (1 + evidence)
        solution.support[at] = solution.weights[at] * sides[at] / noise[at] - math.log1p(evidence)


@step
def _invert_factor(cells: Floats, size: int, stride: int) -> None:
    """In place, by blocks from the last. OpenBLAS's own blocks are so large that it takes twice as
    long on a few hundred rows.
    """
    for stop in range(size, 0, -_INVERTED_AT_ONCE):
        start = max(0, stop - _INVERTED_AT_ONCE)
        block = cells[start * stride + start :]
        width = stop - start
        rest = size - stop
        dtrtri((LOWER, PLAIN, width, block, stride, 0))
        if rest:
            beside = cells[start * stride + stop :]
            done = cells[stop * stride + stop :]
            dtrmm((RIGHT, LOWER, PLAIN, PLAIN, rest, width, -1.0, block, stride, beside, stride))
            dtrmm((LEFT, LOWER, PLAIN, PLAIN, rest, width, 1.0, done, stride, beside, stride))


@step
def _solve_dense(
    products: Floats,
    sides: Floats,
    noise: Floats,
    count: int,
    solution: SmoothedSolution,
    scratch: Floats,
) -> None:
    """LAPACK sees the transpose, so its lower triangle is the upper one here."""
    active = solution.active
    matrix = solution.inverse
    stride = solution.inverse.shape[1]
    roots, halfway = scratch[0], scratch[1]
    for row in range(count):
        roots[row] = math.sqrt(solution.variances[active[row]])
        halfway[row] = 0.0
    for row in range(count):
        line = products[active[row]]
        for column in range(np.uint64(row), np.uint64(count)):
            matrix[row, column] = roots[row] * line[np.uint64(active[column])] * roots[column]
        matrix[row, row] += 1 + 1e-13 * matrix[row, row]  # No rounding makes it indefinite.
    dpotrf((LOWER, count, matrix, stride, 0))
    for row in range(count):
        solution.support[active[row]] = -2 * math.log(matrix[row, row])
    _invert_factor(flat(matrix), count, stride)
    for row in range(count):
        side = roots[row] * sides[active[row]]
        for column in range(np.uint64(row), np.uint64(count)):
            halfway[column] += side * matrix[row, column]
    for row in range(count):
        at = active[row]
        total = 0.0
        squares = 0.0
        for column in range(np.uint64(row), np.uint64(count)):
            total += matrix[row, column] * halfway[column]
            squares += matrix[row, column] ** 2
        solution.weights[at] = roots[row] * total
        solution.freedom[at] = max(1 - squares, 0.0)
        solution.support[at] += halfway[row] ** 2 / noise[at]


@step
def _score_inactive(
    system: System, count: int, solution: SmoothedSolution, surprises: Floats
) -> None:
    """Each component's u² / φ and γ. One that is held at 0 is taken as if it were added alone."""
    products, sides, noise = system
    active = solution.active
    for at in range(len(sides)):
        variance = solution.variances[at]
        if solution.freedom[at] > 0:
            surprises[0, at] = solution.weights[at] ** 2 / variance / noise[at]
            surprises[1, at] = solution.freedom[at]
            continue
        left = sides[at]
        evidence = variance * max(0.0, products[min(at, len(products) - 1), at])
        for other in active[: count if len(products) == len(sides) else 0]:
            left -= products[min(at, other), max(at, other)] * solution.weights[other]
        surprises[0, at] = variance * (left / (1 + evidence)) ** 2 / noise[at]
        surprises[1, at] = evidence / (1 + evidence)


@step
def _paced(factor: float, history: Floats) -> float:
    """Where components overlap, updates overshoot, and may swing to and fro without end.

    So a strength takes only a share of its update, its pace, which the secant rule finds from this
    update and the last. `history` has that last one's logarithm, and the pace.
    """
    asked = math.log(max(factor, 1e-30))
    last = history[0]
    repeated = asked * last / (last**2 + _NEGLIGIBLE_UPDATE**2)
    pace = history[1] / (1 - min(repeated, 1 - 1 / _SPEEDING_UP))
    history[0] = asked
    history[1] = min(max(pace, _SLOWEST_PACE), 1.0)
    return math.exp(asked * history[1])


@long_kernel
def update_strengths(
    system: System,
    prior: Prior,
    count: int,
    solution: SmoothedSolution,
    scratch: Floats,
    limits: Limits,
) -> None:
    products = system[0]
    gained = scratch[2]
    spent = scratch[3]
    curvature = scratch[4]
    reach = scratch[5]
    _score_inactive(system, count, solution, scratch)
    for own in range(len(prior.strengths)):
        gained[own] = spent[own] = curvature[own] = reach[own] = 0.0
    for at in range(len(prior.ceilings)):
        square, freedom = scratch[0, at], scratch[1, at]
        for part in range(3 if prior.ceilings[at] == np.inf else 0):
            own = prior.owners[at, part]
            shape = prior.shapes[at, part]
            share = prior.strengths[own] * shape / solution.variances[at]
            gained[own] += share * square
            spent[own] += share * freedom
            curvature[own] += share * freedom**2
            reach[own] = max(reach[own], shape * products[min(at, len(products) - 1), at])
    for own in range(len(prior.strengths)):
        if curvature[own] > 0:
            slope = gained[own] - spent[own]
            factor = max(1 + slope / curvature[own], min(_LEAST_FACTOR, gained[own] / spent[own]))
            factor = _paced(min(factor, limits.factor), prior.history[own])
            evidence = prior.strengths[own] * reach[own] * factor
            evidence = min(max(evidence, _FAINTEST), limits.evidence)
            most = limits.strength / (prior.breadths[own] if limits.is_of_term else 1.0)
            prior.strengths[own] = min(evidence / reach[own], most)


@long_kernel
def solve_system(
    system: System, prior: Prior, bar: float, solution: SmoothedSolution, scratch: Floats
) -> int:
    products, sides, noise = system
    count = _choose_active(products, prior, bar, solution)
    if len(products) < len(sides):
        _solve_diagonal(products, sides, noise, count, solution)
    elif count:
        _solve_dense(products, sides, noise, count, solution, scratch)
    return count


class Smoother:
    """T is `products`: (components, components), of which the upper triangle is read; or a single
    line, if it is diagonal. The prior's strengths change in place.
    """

    def __init__(self, products: Floats, prior: Prior, bar: float = LEAST_EVIDENCE) -> None:
        size = len(prior.ceilings)
        self.products = products
        self.prior = prior
        self._bar = bar
        self.solution = SmoothedSolution.blank(size, len(products) < size)
        self.n_active = 0
        self.scratch = np.empty((6, max(size, len(prior.strengths))))

    def solve(self, sides: Floats, noise: Floats) -> SmoothedSolution:
        """`noise` has one value for each component."""
        system = self.products, sides, noise
        self.n_active = solve_system(system, self.prior, self._bar, self.solution, self.scratch)
        return self.solution

    def update(self, sides: Floats, noise: Floats, limits: Limits) -> None:
        """Move the strengths, from the last solution."""
        system = self.products, sides, noise
        update_strengths(system, self.prior, self.n_active, self.solution, self.scratch, limits)

    def root(self) -> Floats:
        """(components, active), whose columns' outer products add up to the covariance over φ."""
        count = self.n_active
        solution = self.solution
        active = solution.active[:count]
        root = np.zeros((len(solution.weights), count))
        root[active] = np.triu(solution.inverse[:count, :count]) * np.sqrt(
            solution.variances[active, None]
        )
        return root
