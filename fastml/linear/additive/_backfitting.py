"""Fit an additive model to rows in memory one term at a time, learning each one's smoothing.

No matrix here is larger than one term. A *sweep* solves for each term in turn, with all others
held, on the loss's quadratic model. That is one step of the Newton loop, whose unknowns are the
rows' scores, the intercept, and the weights of the terms' components.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from fastml._metrics import ratio
from fastml.linear.additive._evidence import Residuals, effective_rows
from fastml.linear.additive._prior import (
    MOST_DENSE_LEVELS,
    Components,
    components_of,
    with_lone_cells,
)
from fastml.linear.design._slots import Slots, add_residual_sides, add_scores, term_gram, term_sums
from fastml.linear.families._family import Family
from fastml.linear.solvers._newton import Objective, Slope, Step, Stopping, minimise
from fastml.linear.solvers._smoothing import Limits, Prior, Smoother
from fastml.linear.terms._axes import Axis
from fastml.runtime._jit import Array, Floats
from fastml.runtime._threads import checkpoint

_FIRST_EVIDENCE = 30.0  # Of a term's smoothest component, before anything is learnt.
_FAINT_EVIDENCE = 0.01  # With which the strengths of its rougher shapes start.
# Of an update. Where the quadratic model holds only nearby, strengths must grow slowly.
_FREE_GROWTH, _CAUTIOUS_GROWTH = 1e3, 8.0
# Of a component's prior: for a y whose range is 2; and under a link, such as in log-odds.
_MOST_VARIANCE_OF_AMOUNTS, _MOST_VARIANCE_OF_SCORES = 0.02, 16.0
_AMPLE_EVIDENCE = 1000  # No limit holds a component that all rows share below this.
_EVEN_WEIGHTS = 0.6  # Weights that leave this share of the rows' worth have no heavy tail.
_STALE = 0.15  # The change in the curvature, as a share of it, at which terms are measured again.
_LONE_EVIDENCE = 0.25  # A level of one row then takes at most a fifth of that row's residual.
_LEAST_CURVATURE = 1e-10  # As a share of the mean. A level that has none would leap.


def limits_at(family: Family, noise: float, n_rows: float) -> Limits:
    """A larger variance would let terms grow to cancel each other, or to separate the classes."""
    if family.is_quadratic:
        return Limits(
            _FREE_GROWTH, max(_MOST_VARIANCE_OF_AMOUNTS / noise, _AMPLE_EVIDENCE / n_rows)
        )
    return Limits(_CAUTIOUS_GROWTH, _MOST_VARIANCE_OF_SCORES / noise)


@dataclass(eq=False)
class Block:
    """A term's rows, which all outputs share. Its slots' places count from 0."""

    axes: tuple[Axis, ...]
    slots: Slots
    components: Components
    lone: Array  # (components,), those that just one row has.

    @classmethod
    def of(cls, axes: tuple[Axis, ...], slots: Slots, copies: Floats | None) -> "Block":
        components = components_of(axes)
        lone = np.zeros(len(components.shapes), bool)
        if len(axes) == 1:
            rows = np.bincount(slots.places[0], copies, axes[0].size)
            components, lone = with_lone_cells(components, axes[0], rows)
        return cls(axes, slots, components, lone)

    @property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes)


class TermFit:
    """A term of one output. Its `design_effect` multiplies the noise, and so its penalty.

    `group_effect` is the part of that which comes from rows that share an error.
    """

    def __init__(self, block: Block) -> None:
        self.block, (_, owners, shapes) = block, block.components
        self.weights, self.design_effect = np.zeros(len(shapes)), 1.0
        strengths = np.full(owners.max(initial=-1) + 1, np.nan)
        self.prior = Prior.of(owners, shapes, np.full(len(shapes), np.inf), strengths)
        self.freedom = self.support = self.forgone = 0.0
        self.is_kept, self.group_effect = True, 1.0
        self._curvature: Floats | None = None

    def measure(self, curvature: Floats) -> None:
        """The term's own normal equations, with the intercept eliminated."""
        if curvature is self._curvature:
            return
        block, components = self.block, self.block.components
        if components.basis is None:
            masses = self.diagonal = term_sums(block.slots, curvature, block.size)
            products = np.diag(masses) if block.size <= MOST_DENSE_LEVELS else None
        else:
            gram = term_gram(block.slots, curvature, block.size)
            masses = components.to_components(gram.sum(axis=0))
            products = components.basis.T @ gram @ components.basis
        self._curvature, self._masses, self._total = curvature, masses, float(curvature.sum())
        if products is None:
            products = masses[None]
        else:
            products -= np.outer(masses, masses / self._total)
            self.diagonal = products.diagonal()
        self.diagonal = self.diagonal.clip(1e-12 * self._total)
        self.prior.ceilings[block.lone] = _LONE_EVIDENCE / self.diagonal[block.lone]
        if np.isnan(self.prior.strengths[0]):
            self._guess_strengths()
        self._smoother = Smoother(products, self.prior)

    def _guess_strengths(self) -> None:
        """The first update takes each to about where it belongs."""
        owners, shapes, _, strengths, _ = self.prior
        reach = np.zeros(len(strengths))
        np.maximum.at(reach, owners.ravel(), (shapes * self.diagonal[:, None]).ravel())
        strengths[:] = (
            np.where(
                np.bincount(owners[:, 0], minlength=len(reach)), _FIRST_EVIDENCE, _FAINT_EVIDENCE
            )
            / reach
        )

    def fine_support(self) -> float:
        """Of a curve: that of the shorter half of its waves, beside the longer half."""
        count = len(getattr(self.block.axes[0], "knots", ())) - 1
        return float(self._smoother.solution.support[count // 2 : count].sum()) * self.is_kept

    def own_noise(self, squares: Floats) -> float:
        """The noise of the gradient along the components in use, from the rows' `squares` of it."""
        block, basis, freedom = (
            self.block,
            self.block.components.basis,
            self._smoother.solution.freedom,
        )
        if basis is None:
            variances = term_sums(block.slots, squares, block.size)
        else:
            variances = np.einsum(
                "ij,ij->j", term_gram(block.slots, squares, block.size) @ basis, basis
            )
        return (
            float(freedom @ (variances / self.diagonal) / freedom.sum()) if freedom.any() else 0.0
        )

    def keep_faint(self, diagonal: Floats, evidence: float) -> Floats:
        """Leave a term that seems to be noise just enough for bands, and for a second look.

        Strengths that hold all of a curve's components alike go. Returns each component's evidence.
        """
        owners, shapes, _, strengths, _ = self.prior
        reach = np.zeros(len(strengths))
        np.maximum.at(reach, owners[:, 0], shapes[:, 0] * diagonal)
        strengths[:] = np.where(reach > 0, evidence / reach.clip(1e-300), 1e-6 * strengths)
        return self.prior.variances() * diagonal

    def update(
        self,
        family: Family,
        model: tuple[Floats, Floats, Floats],
        noise: float,
        n_updates: int,
        bar: float,
    ) -> float:
        """Solve for this term, and move the model's scores. Returns the intercept's move.

        Unless its support passes the `bar`, the term is held at 0.
        """
        block, products = self.block, self._smoother.products
        sums = np.zeros(block.size + 1)
        shift = add_residual_sides(block.slots, model, sums) / self._total
        sides = block.components.to_components(sums[:-1]) - shift * self._masses
        sides += (
            products @ self.weights if len(products) == len(sides) else products[0] * self.weights
        )
        noises = np.full(len(sides), noise * self.design_effect)
        for _ in range(max(1, n_updates)):
            solution = self._smoother.solve(sides, noises)
            if n_updates:  # The last update shows at the next visit.
                self._smoother.update(sides, noises, limits_at(family, noises[0], self._total))
        self.support = float(solution.support.sum())
        self.is_kept = self.support >= bar
        weights = solution.weights * self.is_kept
        self.forgone = 0.0 if self.is_kept else float(solution.weights @ sides)
        self.freedom = float(solution.freedom.sum()) * self.is_kept
        change, self.weights = weights - self.weights, weights
        if not change.any():
            return 0.0
        shift -= self._masses @ change / self._total
        sums[:-1], sums[-1] = block.components.to_coefficients(change) + shift, 0
        add_scores(block.slots, sums, model[2])
        return shift

    def penalty(self, weights: Floats) -> float:
        if not weights.any():
            return 0.0
        return float(weights @ (weights / self._smoother.solution.variances)) / 2


class Backfit:
    """One output: a target, or one class against the rest. It is the Newton loop's inner solver."""

    def __init__(
        self, family: Family, y: Array, weights: Floats | None, copies: Floats | None, start: float
    ) -> None:
        self.family, self.y, self._weights, self._copies = family, y, weights, copies
        self.n_rows = effective_rows(weights, copies, len(y))
        n_copies = len(y) if copies is None else copies.sum()
        self.has_even_weights = bool(self.n_rows > _EVEN_WEIGHTS * n_copies)
        self.intercept, self.scores = start, np.full(len(y), start)
        self.terms: list[TermFit] = []
        self._constant_curvature = np.ones(len(y)) if weights is None else weights.copy()
        self._curvature = np.zeros(len(y))  # That of the last sweep.
        self._swept: list[TermFit] = []
        self._n_updates, self._bars = 0, dict[TermFit, float]()
        self._slope: Slope | None = None

    def slope_at(self, point: Floats, _: bool = True) -> Slope:
        """By the rows' scores. The Hessian is then a diagonal."""
        scores, family = point[: len(self.y)], self.family
        losses, gradient, curvature = family.derivatives(self.y, scores)
        if self._weights is not None:
            losses, gradient = losses * self._weights, gradient * self._weights
        if family.is_quadratic:
            return Slope(losses.sum(), gradient, self._constant_curvature)
        curvature = family.information(self.y, scores) if family.has_dispersion else curvature
        curvature = curvature.clip(_LEAST_CURVATURE * curvature.mean()) * self._constant_curvature
        if np.abs(curvature - self._curvature).sum() > _STALE * curvature.sum():
            return Slope(losses.sum(), gradient, curvature)
        return Slope(losses.sum(), gradient, self._curvature)  # The terms' equations then stand.

    @property
    def slope(self) -> Slope:
        """At the present scores."""
        self._slope = self._slope or self.slope_at(self.scores)
        return self._slope

    def try_out(self, block: Block, design_effect: float, n_updates: int) -> TermFit:
        """A term that is fitted to the present residuals, to see its support, and not yet added."""
        term, slope = TermFit(block), self.slope
        term.design_effect = design_effect
        if len(term.weights):
            term.measure(slope.hessian)
            model = slope.gradient, slope.hessian, np.zeros(len(self.y))
            term.update(self.family, model, self.noise(slope), n_updates, np.inf)
            if (effect := self.weight_effect(term)) > 1:
                term.design_effect *= effect
                term.update(self.family, model, self.noise(slope), 2, np.inf)
        return term

    @property
    def squares(self) -> Floats:
        """Of each row's gradient. The copies of a row each have their own."""
        gradient = self.slope.gradient
        return gradient**2 if self._copies is None else gradient**2 / self._copies

    def weight_effect(self, term: TermFit) -> float:
        """How much noisier a term is than the model, where it rests on a few heavy rows."""
        if self.has_even_weights:
            return 1.0
        return max(1.0, term.own_noise(self.squares) / self.noise(self.slope))

    def remove(self, term: TermFit) -> None:
        """Take its values out of the scores."""
        coefficients = term.block.components.to_coefficients(term.weights)
        values = np.zeros(len(self.y))
        add_scores(term.block.slots, np.append(coefficients, 0), values)
        mean = np.average(values, weights=self.slope.hessian)
        self.scores, self.intercept = self.scores - values + mean, self.intercept + mean
        term.weights, self._slope = np.zeros(len(term.weights)), None

    def retarget(self, y: Array) -> None:
        self.y, self._slope = y, None

    def noise(self, slope: Slope) -> float:
        residuals = Residuals.of(slope.gradient, slope.hessian, self._weights, self._copies)
        return residuals.noise(self.family, self.n_rows, sum(term.freedom for term in self.terms))

    def _split(self, point: Floats) -> list[Floats]:
        """The scores, the intercept, and the weights of each term that is swept."""
        return [point[span] for span in self._spans]

    def penalty(self, point: Floats) -> float:
        return sum(map(TermFit.penalty, self._swept, self._split(point)[2:]))

    def _stretch(self, point: Floats, slope: Slope, moves: Floats) -> tuple[float, float]:
        """Scale all terms together, about a centre, and add that to the `moves`. Returns both.

        Under a link the terms must grow together, which one at a time would take many sweeps.
        """
        scores, curvature = point[: len(self.y)] + moves, slope.hessian
        centre = float(curvature @ scores / curvature.sum())
        scores -= centre
        penalty = 2 * sum(term.penalty(term.weights) for term in self._swept)
        gain = -(slope.gradient + curvature * moves) @ scores - penalty
        stretch = float(np.clip(ratio(gain, curvature @ scores**2 + penalty), -0.5, 1))
        moves += stretch * scores
        return stretch, centre

    def step(self, point: Floats, slope: Slope) -> Step:
        """One sweep."""
        checkpoint()
        moves, shift, before = np.zeros(len(self.y)), 0.0, self._split(point)[2:]
        self._noise, self._curvature = self.noise(slope), slope.hessian
        for term, weights in zip(self._swept, before):
            term.weights = weights
            term.measure(slope.hessian)
            bar = self._bars.get(term, -np.inf)
            shift += term.update(
                self.family,
                (slope.gradient, slope.hessian, moves),
                self._noise,
                self._n_updates,
                bar,
            )
        stretch = 0.0
        if len(self._swept) > 1 and not self.family.is_quadratic:
            stretch, centre = self._stretch(point, slope, moves)
            shift += stretch * (point[len(self.y)] + shift - centre)
        changes = (
            (1 + stretch) * term.weights - weights for term, weights in zip(self._swept, before)
        )
        slack = sum(self._noise + term.forgone for term in self._swept)
        return Step(np.concatenate([moves, [shift], *changes]), slack=slack)

    def _size_of(self, move: Floats) -> float:
        """The mean square of the scores' move, over the noise of a row."""
        moves = move[: len(self.y)]
        return float((moves * self._curvature) @ moves) / self._noise / self.n_rows

    def sweep(
        self,
        terms: list[TermFit],
        stopping: Stopping,
        n_updates: int,
        bars: dict[TermFit, float] | None = None,
    ) -> float:
        """Improve some of the terms, with so many updates of the smoothing in each visit.

        Returns the size of the last sweep's move.
        """
        self._swept = [term for term in terms if len(term.weights)]
        self._n_updates, self._bars = n_updates, bars or {}
        start = np.concatenate(
            [self.scores, [self.intercept], *(term.weights for term in self._swept)]
        )
        ends = itertools.accumulate(
            [0, len(self.y), 1, *(len(term.weights) for term in self._swept)]
        )
        self._spans = [*itertools.starmap(slice, itertools.pairwise(ends))]
        objective = Objective(self.slope_at, self, self._size_of, 0.0)
        optimum = minimise(objective, start, stopping, first=self.slope)
        self.scores, intercept, *weights = self._split(optimum.point)
        self.intercept, self._slope = float(intercept[0]), None
        for term, own in zip(self._swept, weights):
            term.weights = own.copy()
        return self._size_of(optimum.last_step)
