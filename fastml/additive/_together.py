"""Parts of several terms that are solved as one, because they overlap.

One term at a time cannot climb a narrow valley. It drops both of two close columns whose difference
matters, and leaves to a date's trend or to its yearly cycle whatever that one saw first.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from fastml.additive._bounded import solve_bounded
from fastml.additive._smoothing import Prior, Smoother
from fastml.additive._term_fit import TermFit
from fastml.additive._visit import Visit
from fastml.additive.terms._slots import Slots, term_gram
from fastml.runtime._jit import Floats

# The lines start all but free, since from a narrow prior a valley would never show.
_FIRST_EVIDENCE_OF_LINES = 1e6
_FAINT = 1e-6  # A factor on strengths that are to start again.
_MOST_VARIANCE_OF_LINES = 1e4  # Of a score. Lines that separate the classes stop here.


class Together:
    """Takes one turn in a sweep, as a term does. `hand_back` gives the terms their results."""

    prior: Prior
    weights: Floats
    variances: Floats  # Those of the last solve.
    design_effect = 1.0
    forgone = 0.0

    def __init__(self, terms: Sequence[TermFit]) -> None:
        self.terms = terms
        self._curvature: Floats | None = None

    def _gram(self, curvature: Floats) -> Floats:
        raise NotImplementedError

    def _sums(self, factors: Floats) -> Floats:
        raise NotImplementedError

    def _values(self, weights: Floats) -> Floats:
        raise NotImplementedError

    def _smooth(self, sides: Floats, visit: Visit) -> Floats:
        """Update the prior, and return the weights under it."""
        raise NotImplementedError

    def hand_back(self) -> None:
        raise NotImplementedError

    def measure(self, curvature: Floats) -> None:
        """The normal equations, with the intercept eliminated."""
        if curvature is not self._curvature:
            self._curvature = curvature
            masses = self._sums(curvature)
            self._means = masses / curvature.sum()
            self._products = self._gram(curvature) - np.outer(masses, self._means)

    def _learn(self, prior: Prior, sides: Floats, noises: Floats, visit: Visit) -> Smoother:
        smoother = Smoother(self._products, prior)
        smoother.solve(sides, noises)
        for _ in range(visit.n_updates):
            before = prior.strengths.copy()
            smoother.update(sides, noises, visit.limits)
            smoother.solve(sides, noises)
            if np.allclose(prior.strengths, before, rtol=0.1, atol=0):
                break
        return smoother

    def update(self, model: tuple[Floats, Floats, Floats], visit: Visit) -> float:
        """As `TermFit.update`."""
        gradient, curvature, moves = model
        residuals = -(gradient + curvature * moves)
        total = residuals.sum()
        sides = self._sums(residuals) - total * self._means + self._products @ self.weights
        change = self._smooth(sides, visit) - self.weights
        shift = total / curvature.sum() - self._means @ change
        self.weights += change
        moves += self._values(change) + shift
        return float(shift)


class JointLines(Together):
    """The straight lines of all curves. The variance of each is its own plus a `shared` one."""

    def __init__(self, terms: Sequence[TermFit], shared: Floats) -> None:
        """`shared` has one value, which is NaN at first, and changes in place."""
        super().__init__([term for term in terms if term.block.components.line is not None])
        self._lines = [(term, term.block.components.line) for term in self.terms]
        self._columns = np.array([term.block.line_values for term in self.terms])
        self.weights = np.array([term.weights[line] for term, line in self._lines])
        size = len(self._lines)
        self.prior = Prior.of(
            np.zeros((size, 3), np.int64),
            np.tile([1.0, 0.0, 0.0], (size, 1)),
            np.array([term.prior.ceilings[line] for term, line in self._lines]),
            shared,
            np.ones(1),
        )
        for at, (term, line) in enumerate(self._lines):
            self.prior.floors[at] = term.prior.own_variances()[line] if term.is_kept else 0.0

    def _gram(self, curvature: Floats) -> Floats:
        scaled = self._columns * np.sqrt(curvature)
        return scaled @ scaled.T

    def _sums(self, factors: Floats) -> Floats:
        return self._columns @ factors

    def _values(self, weights: Floats) -> Floats:
        return weights @ self._columns

    def _smooth(self, sides: Floats, visit: Visit) -> Floats:
        most = np.inf if np.isinf(visit.reach) else _MOST_VARIANCE_OF_LINES / visit.noise
        if np.isnan(self.prior.strengths[0]):
            reach = max(self._products.diagonal().max(), 1e-300)
            self.prior.strengths[0] = min(_FIRST_EVIDENCE_OF_LINES / reach, most)
        visit = visit._replace(limits=visit.limits._replace(strength=most))
        solution = self._learn(self.prior, sides, np.full(len(sides), visit.noise), visit).solution
        self.variances = solution.variances
        if any(term.block.steps is not None for term in self.terms):
            return self._directed(sides)
        return solution.weights

    def _directed(self, sides: Floats) -> Floats:
        """A directed line may turn back only until some step of its curve is flat."""
        signs = np.ones(len(sides))
        bounds = np.zeros(len(sides))
        is_bounded = np.zeros(len(sides), bool)
        for at, (term, line) in enumerate(self._lines):
            if (steps := term.block.steps) is not None:
                signs[at] = np.sign(steps[0, line])
                room = (steps @ term.weights / np.abs(steps[:, line]).clip(1e-300)).min()
                bounds[at] = term.weights[line] - signs[at] * room
                is_bounded[at] = True
        hessian = self._products + np.diag(1 / self.variances)
        gradient = signs * (hessian @ bounds - sides)
        is_held = np.zeros(len(sides), bool)
        beyond = solve_bounded(hessian * np.outer(signs, signs), gradient, is_bounded, is_held)
        return bounds + signs * beyond

    def hand_back(self) -> None:
        for (term, line), weight in zip(self._lines, self.weights):
            term.weights[line] = weight
            term.prior.floors[line] = self.prior.strengths[0]


class TrendAndSeasons(Together):
    """A date's trend and its yearly cycle, so that the cycle takes just what repeats."""

    def __init__(self, terms: Sequence[TermFit]) -> None:
        super().__init__(terms)
        trend, seasons = (term.block for term in terms)
        self._slots = Slots(
            np.vstack([trend.slots.places, seasons.slots.places + trend.size]),
            np.vstack([trend.slots.values, seasons.slots.values]),
        )
        self._basis = linalg.block_diag(trend.components.basis, seasons.components.basis)
        self.weights = np.concatenate([term.weights for term in terms])
        self.prior = Prior.joined([term.prior for term in terms], [slice(None)] * 2)

    def _gram(self, curvature: Floats) -> Floats:
        return self._basis.T @ term_gram(self._slots, curvature, len(self._basis)) @ self._basis

    def _sums(self, factors: Floats) -> Floats:
        return np.concatenate([term.block.sums(factors) for term in self.terms])

    def _values(self, weights: Floats) -> Floats:
        values = np.zeros(self._slots.places.shape[1])
        for term, own in zip(self.terms, self._split(weights)):
            term.block.add_values(own, values)
        return values

    def _split(self, weights: Floats) -> list[Floats]:
        return np.split(weights, [len(self.terms[0].weights)])

    def _smooth(self, sides: Floats, visit: Visit) -> Floats:
        """Whichever of the two starts to explain the seasons keeps them, so each gets its try."""
        noises = np.full(len(sides), visit.noise * max(term.design_effect for term in self.terms))
        other = self.prior._replace(
            strengths=self.prior.strengths.copy(), history=self.prior.history.copy()
        )
        trend = self.terms[0]
        is_wave = np.arange(len(sides)) < len(trend.weights)
        if (line := trend.block.components.line) is not None:
            is_wave[line] = False
        other.strengths[np.unique(other.owners[is_wave])] *= _FAINT
        self._learn(
            other._replace(ceilings=np.where(is_wave, 0.0, other.ceilings)), sides, noises, visit
        )
        tries = [self._learn(prior, sides, noises, visit) for prior in (self.prior, other)]
        best = max(tries, key=lambda smoother: smoother.solution.support.sum())
        self.prior = best.prior
        self.variances = best.solution.variances
        return best.solution.weights

    def hand_back(self) -> None:
        self.prior.hand_back([term.prior for term in self.terms])
        for term, own in zip(self.terms, self._split(self.weights)):
            term.weights = own.copy()
