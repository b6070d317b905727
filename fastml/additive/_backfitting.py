"""Fit an additive model to rows in memory one term at a time, learning each one's smoothing.

No matrix here is larger than one term. A *sweep* solves for each term in turn, with all others
held, on the loss's quadratic model. That is one step of the Newton loop, whose unknowns are the
rows' scores, the intercept, and the weights of the terms' components.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastml.additive._evidence import Residuals, effective_rows
from fastml.additive._smoothing import Limits
from fastml.additive._term_fit import TermFit, TermRows
from fastml.additive._together import Together
from fastml.additive._visit import Visit
from fastml.additive.terms._slots import add_scores
from fastml.base._metrics import ratio
from fastml.linear.families._family import Family
from fastml.linear.solvers._newton import Objective, Slope, Step, Stopping, minimise
from fastml.runtime._jit import Array, Codes, Floats
from fastml.runtime._threads import checkpoint

# Of an update. Where the quadratic model holds only nearby, strengths must grow slowly.
_FREE_GROWTH, _CAUTIOUS_GROWTH = 1e3, 8.0
_MOST_VARIANCE_OF_SCORES = 9.0  # Of a term's values under a link, in its prior.
# A perfect fit would go on without end. Its evidence is also the system's condition number, by
# which rounding grows in whatever a few rows leave open.
_MOST_EVIDENCE_OF_A_ROW, _MOST_EVIDENCE = 5e5, 1e10
_EVEN_WEIGHTS = 0.6  # Weights that leave this share of the rows' worth have no heavy tail.
_STALE = 0.15  # The change in the curvature, as a share of it, at which terms are measured again.
# Of a score in one visit. A small group with a rare event would swing further at each step, and the
# other terms' gains would hide that from the line search.
_LONGEST_MOVE = 4.0
_LEAST_CURVATURE = 1e-10  # As a share of the mean. A level that has none would leap.


Block = TermFit | Together  # What takes one turn in a sweep.


def limits_at(family: Family, noise: float, n_rows: float) -> Limits:
    """Under a link, a larger variance would let a term grow to separate the classes."""
    evidence = min(_MOST_EVIDENCE_OF_A_ROW * n_rows, _MOST_EVIDENCE)
    if family.is_quadratic:
        return Limits(_FREE_GROWTH, np.inf, evidence)
    return Limits(_CAUTIOUS_GROWTH, _MOST_VARIANCE_OF_SCORES / noise, evidence, True)


class Backfit:
    """One output: a target, or one class against the rest. It is the Newton loop's inner solver."""

    def __init__(
        self, family: Family, y: Array, weights: Floats | None, copies: Floats | None, start: float
    ) -> None:
        self.family = family
        self.y = y
        self._weights = weights
        self._copies = copies
        self.n_rows = effective_rows(weights, copies, len(y))
        n_copies = len(y) if copies is None else copies.sum()
        self.has_even_weights = bool(self.n_rows > _EVEN_WEIGHTS * n_copies)
        self.intercept = start
        self.scores = np.full(len(y), start)
        self.terms: list[TermFit] = []
        self.line_variance = np.full(1, np.nan)  # What all straight lines share.
        self.periods: Codes | None = None  # Of each row, where rows near in time share an error.
        self._fixed = np.zeros(len(y))
        self._constant_curvature = np.ones(len(y)) if weights is None else weights.copy()
        self._curvature = np.zeros(len(y))  # That of the last sweep.
        self._swept: list[Block] = []
        self._n_updates = 0
        self._bars: Mapping[Any, float] = {}
        self._slope: Slope | None = None

    def start_with(self, blocks: list[TermRows]) -> None:
        """The values that are fixed enter the scores now, and the intercept takes up their mean."""
        self.terms = [*map(TermFit, blocks)]
        for block in blocks:
            if block.fixed is not None:
                add_scores(block.slots, np.append(block.fixed, 0), self._fixed)
        self.intercept -= float(np.average(self._fixed, weights=self._weights))
        self.scores = self.intercept + self._fixed
        self._slope = None

    def slope_at(self, point: Floats) -> Slope:
        """By the rows' scores. The Hessian is then a diagonal."""
        scores = point[: len(self.y)]
        family = self.family
        losses, gradient, curvature = family.derivatives(self.y, scores)
        if self._weights is not None:
            losses = losses * self._weights
            gradient = gradient * self._weights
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

    def _visit(self, term: Block, noise: float, n_updates: int, bar: float) -> Visit:
        own = float(noise * term.design_effect)
        limits = limits_at(self.family, own, self.n_rows)
        reach = np.inf if self.family.is_quadratic else _LONGEST_MOVE
        return Visit(own, n_updates, limits, float(bar), reach)

    def try_out(self, block: TermRows, group_effect: float, n_updates: int) -> TermFit:
        """A term that is fitted to the present residuals, to see its support, and not yet added."""
        term = TermFit(block)
        slope = self.slope
        term.design_effect = term.group_effect = group_effect
        if len(term.weights):
            term.measure(slope.hessian)
            model = slope.gradient, slope.hessian, np.zeros(len(self.y))
            noise = self.noise(slope)
            term.update(model, self._visit(term, noise, n_updates, np.inf))
            effect = self.design_effect_of(term)
            if effect > group_effect:
                term.design_effect = effect
                term.update(model, self._visit(term, noise, 2, np.inf))
        return term

    @property
    def squares(self) -> Floats:
        """Of each row's gradient. The copies of a row each have their own."""
        gradient = self.slope.gradient
        return gradient**2 if self._copies is None else gradient**2 / self._copies

    def design_effect_of(self, term: TermFit) -> float:
        """How much noisier the term's gradient is than the model's, by row or by group.

        By row, a pair that rests on an outlier has that row's noise. A column's components span all
        rows, so there it differs from the model's only where a few heavy rows carry them.
        """
        noise = self.noise(self.slope)
        is_pair = len(term.block.axes) == 2
        effect = term.group_effect
        if is_pair or not self.has_even_weights:
            by_row = term.block.variances_by_row(self.squares, term.means)
            effect *= max(1.0, term.own_noise(by_row) / noise)
        if is_pair and self.periods is not None:
            by_period = term.block.variances_by_period(
                self.slope.gradient, term.means, self.periods
            )
            effect = max(effect, term.own_noise(by_period) / noise)
        return effect

    def _add_to_scores(self, values: Floats) -> None:
        """About their mean, which the intercept gives up."""
        mean = np.average(values, weights=self.slope.hessian)
        self.scores = self.scores + values - mean
        self.intercept -= mean
        self._slope = None

    def remove(self, term: TermFit) -> None:
        values = np.zeros(len(self.y))
        term.block.add_values(-term.weights, values)
        self._add_to_scores(values)
        self.terms.remove(term)

    def refine(self, at: int, block: TermRows) -> TermFit:
        """Give a curve other knots. It keeps its line, which may be balancing another's."""
        coarse = self.terms[at]
        fine = self.terms[at] = TermFit(block)
        values = np.zeros(len(self.y))
        coarse.block.add_values(-coarse.weights, values)
        if (line := coarse.block.components.line) is not None:
            scale = float(ratio(np.ptp(coarse.block.line_values), np.ptp(block.line_values)))
            fine.weights[block.components.line] = scale * coarse.weights[line]
            fine.prior.floors[block.components.line] = scale**2 * coarse.prior.variances()[line]
            block.add_values(fine.weights, values)
        self._add_to_scores(values)
        return fine

    def noise(self, slope: Slope) -> float:
        residuals = Residuals.of(slope.gradient, slope.hessian, self._weights, self._copies)
        return residuals.noise(self.family, self.n_rows, sum(term.freedom for term in self.terms))

    def _split(self, point: Floats) -> list[Floats]:
        """The scores, the intercept, and the weights of each term that is swept."""
        return [point[span] for span in self._spans]

    def penalty(self, point: Floats) -> float:
        """At the smoothing of the last sweep."""
        weights = point[len(self.y) + 1 :]
        return float(weights @ (weights / self._variances)) / 2

    def _stretch(
        self, scores: Floats, weights: Floats, slope: Slope, moves: Floats
    ) -> tuple[float, float]:
        """Scale all terms together, about a centre, and add that to the `moves`. Returns both.

        Under a link the terms must grow together, which one at a time would take many sweeps.
        """
        scores = scores + moves - self._fixed
        curvature = slope.hessian
        centre = float(curvature @ scores / curvature.sum())
        scores -= centre
        penalty = weights @ (weights / self._variances)
        gain = -(slope.gradient + curvature * moves) @ scores - penalty
        stretch = float(np.clip(ratio(gain, curvature @ scores**2 + penalty), -0.5, 1))
        moves += stretch * scores
        return stretch, centre

    def step(self, point: Floats, slope: Slope) -> Step:
        """One sweep."""
        checkpoint()
        n_rows = len(self.y)
        after = point.copy()
        moves = np.zeros(n_rows)
        shift = 0.0
        slack = 0.0
        weights = after[n_rows + 1 :]
        self._noise = self.noise(slope)
        self._curvature = slope.hessian
        for term, own in zip(self._swept, self._split(after)[2:]):
            term.weights = own
            was_used = np.count_nonzero(own)
            term.measure(slope.hessian)
            bar = self._bars.get(term, -np.inf)
            visit = self._visit(term, self._noise, self._n_updates, bar)
            shift += term.update((slope.gradient, slope.hessian, moves), visit)
            if was_used:  # A term that was 0 has nothing to lose by a change of its smoothing.
                slack += self._noise + term.forgone
        self._variances = np.concatenate([np.empty(0), *(term.variances for term in self._swept)])
        stretch = 0.0
        if len(self._swept) > 1 and not self.family.is_quadratic:
            stretch, centre = self._stretch(point[:n_rows], weights, slope, moves)
            shift += stretch * (point[n_rows] + shift - centre)
        changes = (1 + stretch) * weights - point[n_rows + 1 :]
        return Step(np.concatenate([moves, [shift], changes]), slack=slack)

    def _size_of(self, move: Floats) -> float:
        """The mean square of the scores' move, over the noise of a row."""
        moves = move[: len(self.y)]
        return float((moves * self._curvature) @ moves) / self._noise / self.n_rows

    def sweep(
        self,
        terms: Sequence[Block],
        stopping: Stopping,
        n_updates: int,
        bars: dict[TermFit, float] | None = None,
    ) -> float:
        """Improve some of the terms, with so many updates of the smoothing in each visit.

        Returns the size of the last sweep's move.
        """
        self._swept = [term for term in terms if len(term.weights)]
        self._n_updates = n_updates
        self._bars = bars or {}
        start = np.concatenate(
            [self.scores, [self.intercept], *(term.weights for term in self._swept)]
        )
        ends = itertools.accumulate(
            [0, len(self.y), 1, *(len(term.weights) for term in self._swept)]
        )
        self._spans = [*itertools.starmap(slice, itertools.pairwise(ends))]
        measured: list[tuple[Floats, Slope]] = [(start, self.slope)]  # The last alone.

        def slope_at(point: Floats, _: bool) -> Slope:
            measured[0] = point, self.slope_at(point)
            return measured[0][1]

        objective = Objective(slope_at, self, self._size_of, 0.0)
        optimum = minimise(objective, start, stopping, first=self.slope)
        self.scores, intercept, *weights = self._split(optimum.point)
        self.intercept = float(intercept[0])
        ((point, slope),) = measured
        self._slope = slope if point is optimum.point else None
        for term, own in zip(self._swept, weights):
            term.weights = own.copy()
        return self._size_of(optimum.last_step)
