"""One term of one output: its rows, its own normal equations, and its prior."""

import functools
import math
from dataclasses import dataclass, field, replace

import numpy as np

from fastml.additive._bounded import Bounded
from fastml.additive._imposing import fixed_values, missing_cell
from fastml.additive._prior import (
    MOST_DENSE_LEVELS,
    Components,
    components_of,
    components_of_cells,
    with_lone_cells,
    with_neutral_missing,
)
from fastml.additive._shapes import Shape
from fastml.additive._smoothing import Prior, Smoother
from fastml.additive._visit import Equations, Visit, visit_term
from fastml.additive.terms._slots import Slots, add_scores, term_gram, term_sums
from fastml.base._metrics import ratio
from fastml.data._schema import Schema
from fastml.linear.fitted._axes import Axis
from fastml.linear.solvers._newton import Slope
from fastml.runtime._jit import Array, Codes, Floats, frozen

_FIRST_EVIDENCE = 30.0  # Of a term's smoothest component, before anything is learnt.

_FAINT_EVIDENCE = 0.01  # With which the strengths of its rougher shapes start.

# A directed curve must be able to turn flat, so none of its waves is quite stiff.
LEAST_DIRECTED_EVIDENCE = 0.01
_CLEAR_FALL = 25  # Of the loss, over the noise: five standard errors.
_LONE_EVIDENCE = 0.25  # A level of one row then takes at most a fifth of that row's residual.


@dataclass(eq=False)
class TermRows:
    """A term's rows, which all outputs share. Its slots' places count from 0."""

    axes: tuple[Axis, ...]
    slots: Slots
    components: Components
    lone: Array  # (components,), those that just one row has.
    shape: Shape = field(default_factory=Shape)
    fixed: Floats | None = None  # (coefficients,), what the user has set by hand.

    @classmethod
    def of(cls, axes: tuple[Axis, ...], slots: Slots, copies: Floats | None) -> "TermRows":
        components = components_of(axes)
        lone = np.zeros(len(components.shapes), bool)
        if len(axes) == 1:
            rows = np.bincount(slots.places[0], copies, axes[0].size)
            components, lone = with_lone_cells(components, axes[0], rows)
        return cls(axes, slots, components, lone)

    def shaped(self, shape: Shape, schema: Schema, weights: Floats) -> "TermRows":
        axis, *_ = self.axes
        block = replace(self, shape=shape)
        if shape.values is not None:
            fixed = fixed_values(axis, shape, schema)
            components = components_of_cells(np.isnan(fixed))
            lone = np.zeros(len(components.shapes), bool)
            return replace(block, components=components, lone=lone, fixed=np.nan_to_num(fixed))
        if shape.has_neutral_missing and (missing := missing_cell(axis, schema)) >= 0:
            masses = term_sums(self.slots, weights, axis.size)
            return replace(block, components=with_neutral_missing(self.components, missing, masses))
        return block

    def sums(self, factors: Floats) -> Floats:
        """Of each component's values over the rows, times these factors."""
        return self.components.to_components(term_sums(self.slots, factors, self.size))

    def add_values(self, weights: Floats, scores: Floats) -> None:
        """Add to the rows' scores what the components give at these weights."""
        add_scores(self.slots, np.append(self.components.to_coefficients(weights), 0), scores)

    @functools.cached_property
    def line_values(self) -> Floats:
        """Of each row."""
        values = np.zeros(self.slots.places.shape[1])
        self.add_values(1.0 * (np.arange(len(self.lone)) == self.components.line), values)
        return values

    @functools.cached_property
    def steps(self) -> Floats | None:
        """(steps, components): how far each component takes each step in the term's direction."""
        count = self.axes[0].n_ordered
        if not self.shape.direction or count < 2:
            return None
        basis = self.components.some_of_basis(np.arange(len(self.lone)))
        return self.shape.direction * np.diff(basis[:count], axis=0)

    def variances_by_row(self, squares: Floats, means: Floats) -> Floats:
        """Of each component's gradient, if the rows, with these `squares`, are independent.

        The components are taken about their `means`, which the intercept answers for.
        """
        if (basis := self.components.basis) is None:
            plain = sums = term_sums(self.slots, squares, self.size)
        else:
            halfway = self.components.to_components(term_gram(self.slots, squares, self.size))
            plain = np.einsum("ij,ji->i", halfway, basis)
            sums = halfway.sum(axis=1)
        return plain - means * (2 * sums - means * squares.sum())

    def variances_by_period(self, gradient: Floats, means: Floats, periods: Codes) -> Floats:
        """The same, if only the rows of different `periods` are."""
        count = int(periods.max()) + 1
        places, values = self.slots
        sums = term_sums(Slots(places + periods * self.size, values), gradient, count * self.size)
        by_period = self.components.to_components(sums.reshape(count, -1).T)
        return np.square(by_period - np.outer(means, np.bincount(periods, gradient))).sum(axis=1)

    @functools.cached_property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes)


class TermFit:
    """A term of one output. Its `design_effect` multiplies the noise, and so its penalty.

    `group_effect` is the part of that which comes from rows that share an error.
    """

    def __init__(self, block: TermRows) -> None:
        self.block = block
        owners = block.components.owners
        shapes = block.components.shapes
        self.weights = np.zeros(len(shapes))
        self.design_effect = 1.0
        strengths = np.full(owners.max(initial=-1) + 1, np.nan)
        self.prior = Prior.of(
            owners, shapes, np.full(len(shapes), np.inf), strengths, block.components.breadths()
        )
        self.freedom = self.support = self.forgone = 0.0
        self.is_kept = False
        self.forbidden = np.zeros(len(shapes))  # What its direction has taken off its weights.
        self.erased = 0.0  # The share of a clear effect that its direction forbids.
        self.group_effect = 1.0
        self._curvature: Floats | None = None

    def measure(self, curvature: Floats) -> None:
        """The term's own normal equations, with the intercept eliminated."""
        if curvature is self._curvature:
            return
        block = self.block
        components = self.block.components
        if components.basis is None:
            masses = self.diagonal = term_sums(block.slots, curvature, block.size)
            products = np.diag(masses) if block.size <= MOST_DENSE_LEVELS else None
        else:
            gram = term_gram(block.slots, curvature, block.size)
            halfway = components.to_components(gram)
            masses = halfway.sum(axis=1)
            products = components.to_components(halfway.T)
        self._curvature = curvature
        total = float(curvature.sum())
        if products is None:
            products = masses[None]
            self.means = np.zeros(len(masses))
        else:
            self.means = masses / total
            products -= masses[:, None] * self.means
            self.diagonal = products.diagonal()
        self.diagonal = np.maximum(self.diagonal, 1e-12 * total)
        self.prior.ceilings[block.lone] = _LONE_EVIDENCE / self.diagonal[block.lone]
        if np.isnan(self.prior.strengths[0]):
            self._guess_strengths()
        self._smoother = Smoother(products, self.prior)
        basis = frozen(np.empty((0, 0)) if components.basis is None else components.basis)
        room = np.empty(block.size + 1), np.empty((3, len(masses)))
        line = -1 if components.line is None else components.line
        self._equations = Equations(basis, products, masses, total, line, *room)

    def _guess_strengths(self) -> None:
        """The first update takes each to about where it belongs."""
        owners, shapes, _, strengths = self.prior[:4]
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
        count = self.block.axes[0].n_ordered - 1
        return float(self._smoother.solution.support[count // 2 : count].sum()) * self.is_kept

    def own_noise(self, variances: Floats) -> float:
        """The noise along the components in use, from the `variances` of their gradients."""
        freedom = self._smoother.solution.freedom
        return float(ratio(freedom @ (variances / self.diagonal), freedom.sum()))

    def _smooth_strengths(self, diagonal: Floats, evidence: float) -> Floats:
        """Those that give the smoothest components this evidence, and rougher shapes hardly any."""
        owners, shapes, _, strengths = self.prior[:4]
        reach = np.zeros(len(strengths))
        np.maximum.at(reach, owners[:, 0], shapes[:, 0] * diagonal)
        return np.where(reach > 0, evidence / reach.clip(1e-300), 1e-6 * strengths)

    def keep_smooth(self, diagonal: Floats, evidence: float) -> Floats:
        """Replace the learnt prior by a smooth one. Returns each component's evidence under it."""
        self.prior.strengths[:] = self._smooth_strengths(diagonal, evidence)
        return self.prior.variances() * diagonal

    def update(self, model: tuple[Floats, Floats, Floats], visit: Visit) -> float:
        """Solve for this term, and move the model's scores. Returns the intercept's move."""
        smoother = self.prior, self._smoother.solution, self._smoother.scratch
        shift, self.support, self.freedom, fall = visit_term(
            self.block.slots, model, self._equations, smoother, self.weights, visit
        )
        self.is_kept = self.support >= visit.bar
        self.forgone = 0.0 if self.is_kept else fall
        if self.block.steps is not None:
            shift += self._obey_direction(self.block.steps, model[2], visit.noise)
        return shift

    @functools.cached_property
    def _bounded(self) -> Bounded:
        assert self.block.steps is not None
        return Bounded(
            np.zeros(len(self.weights)), [(slice(0, len(self.weights)), self.block.steps)]
        )

    def _obey_direction(self, steps: Floats, moves: Floats, noise: float) -> float:
        """Solve again under the constraint, and move the scores. Returns the intercept's move."""
        self.erased = 0.0
        self.forbidden[:] = 0
        if (steps @ self.weights >= 0).all():
            return 0.0
        products = self._equations.products
        sides = self._equations.lines[0]
        variances = self.variances
        variances[:] = np.maximum(
            variances if self.is_kept else self.prior.floors,
            LEAST_DIRECTED_EVIDENCE / self.diagonal,
        )
        slope = Slope(0.0, -sides, products + np.diag(1 / variances))
        weights = self._bounded.step(np.zeros(len(sides)), slope).move
        if (free_fall := self.weights @ sides) > _CLEAR_FALL * noise:
            self.erased = 1 - weights @ sides / free_fall
        self.forgone += abs(free_fall - weights @ sides)
        change = weights - self.weights
        self.forbidden = -change
        self.weights[:] = weights
        shift = -float(self.means @ change)
        self.block.add_values(change, moves)
        moves += shift
        return shift

    @property
    def variances(self) -> Floats:
        """Those of the last solve."""
        return self._smoother.solution.variances
