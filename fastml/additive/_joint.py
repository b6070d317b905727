"""The last stage: solve for all of an output's terms at once, on all rows.

Terms that overlap share their degrees of freedom, which no term's own equations show. So the full
matrix is paid for once, over the components that survived the search. It gives the last updates of
the smoothing, the exact optimum and the bands.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml.additive._backfitting import Backfit, limits_at
from fastml.additive._bands import generous_variances
from fastml.additive._bounded import Bounded
from fastml.additive._joint_design import JointDesign, Sums, TermSupport
from fastml.additive._prior import MOST_DENSE_LEVELS
from fastml.additive._smoothing import Prior, Smoother
from fastml.additive._term_fit import LEAST_DIRECTED_EVIDENCE, TermFit
from fastml.additive.terms._layout import TermLayout
from fastml.data._links import LOG
from fastml.linear.solvers._direct import Direct
from fastml.linear.solvers._newton import CONVERGED, Objective, Slope, Solver, Stopping, minimise
from fastml.runtime._jit import Counts, Floats
from fastml.runtime._limits import check_memory

_LEAST_EVIDENCE = 0.1
# A term that seems to be noise keeps just enough for bands, and for a second look.
_KEPT_EVIDENCE = 1.1 * _LEAST_EVIDENCE
_MOST_SOLVED, _MOST_SOLVED_EVER = 600, 3000  # Components. The cost is their cube.
_UPDATES = 4
# Of the scores' root mean square. The last step is taken too, and the next would be far shorter.
_STOPPING = Stopping(50, 1e-3, exact=False)
_STOPPING_BEYOND_THE_SAMPLE = _STOPPING._replace(tolerance=0.01)

Pass = Callable[[JointDesign, Floats, bool, bool], Sums]  # As `JointDesign.sum`, over all rows.


class Posterior(NamedTuple):
    """The columns of `root`, (unknowns, any), have outer products that add up to the covariance.

    `held_variances` has, for each coefficient, the variance of the components that were not
    solved. `noises` has its rows' squared gradients, as they were seen and as they were assumed.
    """

    design: JointDesign
    point: Floats
    root: Floats
    held_variances: Floats
    noises: Floats  # (2, coefficients)
    has_converged: bool


class Choice(NamedTuple):
    """A term's components: those to solve for, and those held at the weights of the search."""

    solved: Counts
    held: Counts
    diagonal: Floats  # Of the normal equations of all rows.


def _evidence(term: TermFit, output: Backfit, share: int) -> tuple[Floats, Floats]:
    """What all rows will tell of each component, over its prior and by itself.

    A sample may lack a rare value, which one more row stands for.
    """
    diagonal = term.diagonal if share == 1 else share * term.diagonal + output.slope.hessian.mean()
    if share > 1:
        growth = (1 + (term.group_effect - 1) * share) / term.group_effect  # As its groups grow.
        term.prior.strengths[:] /= growth
        term.design_effect *= growth
        term.prior.ceilings[:] = np.inf
    return term.prior.variances() * diagonal, diagonal


def surviving(output: Backfit, share: int, keeps_all_columns: bool) -> dict[int, Choice]:
    """The components of each term that are worth the joint solve."""
    nothing = Choice(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    evidence = {}
    diagonals = {}
    choices = {at: nothing for at, term in enumerate(output.terms) if term.block.fixed is not None}
    n_lines = 0
    for at, term in enumerate(output.terms):
        is_column = len(term.block.axes) == 1
        is_wanted = term.weights.any() or keeps_all_columns or share > 1
        if not len(term.weights) or not is_wanted:
            continue
        own, diagonal = _evidence(term, output, share)
        diagonals[at] = diagonal
        if not term.is_kept or (is_column and own.max() < _LEAST_EVIDENCE):
            own = term.keep_smooth(diagonal, _KEPT_EVIDENCE)
            if share == 1:  # There is nothing more to learn of it.
                term.prior.ceilings[:] = term.prior.variances()
        n_lines += bool(not term.is_kept and term.weights.any())
        if term.block.steps is not None:  # A curve that is flat in places needs all its waves.
            choices[at] = Choice(np.arange(len(own)), np.empty(0, np.int64), diagonal)
        else:
            evidence[at] = own
    # Many levels overlap with every column that they determine, as a car's model does its make.
    n_levels = sum(
        np.count_nonzero(own > _LEAST_EVIDENCE)
        for at, own in evidence.items()
        if output.terms[at].block.components.basis is None and len(own) > MOST_DENSE_LEVELS
    )
    n_wanted = _MOST_SOLVED + n_levels + n_lines
    most = _MOST_SOLVED_EVER if share > 1 else min(n_wanted, _MOST_SOLVED_EVER)
    ranked = -np.sort(-np.concatenate([np.zeros(most + 1), *evidence.values()]))
    bar = max(ranked[most], _LEAST_EVIDENCE) * (1 + 1e-6)  # So that rounding breaks no tie.
    for at, own in evidence.items():
        is_held = (own <= bar) & (own > _LEAST_EVIDENCE) & (output.terms[at].weights != 0)
        if (own > bar).any() or is_held.any():
            choices[at] = Choice(np.flatnonzero(own > bar), np.flatnonzero(is_held), diagonals[at])
    return dict(sorted(choices.items()))


class JointSolve:
    def __init__(
        self, output: Backfit, layout: TermLayout, label: int | None, choices: dict[int, Choice]
    ) -> None:
        self._choices = choices
        self._terms = {at: output.terms[at] for at in choices}
        offset = np.zeros(len(layout))
        self._held_freedom = 0.0
        for at, (_, held, _) in choices.items():
            term = output.terms[at]
            if term.block.fixed is not None:
                offset[layout.spans[at]] = term.block.fixed
            if len(held):
                basis = term.block.components.some_of_basis(held)
                variances = term.prior.variances()[held]
                evidence = variances * term.diagonal[held]
                offset[layout.spans[at]] += basis @ term.weights[held]
                self._held_freedom += float((evidence / (1 + evidence)).sum())
        kept = {at: choice.solved for at, choice in choices.items()}
        terms = [output.terms[at] for at in kept]
        bases = {at: term.block.components.some_of_basis(kept[at]) for at, term in zip(kept, terms)}
        self._design = JointDesign(layout, output.family, label, bases, offset)
        self._prior = Prior.joined([term.prior for term in terms], list(kept.values()))
        self._start = np.concatenate(
            [[output.intercept], *(term.weights[own] for term, own in zip(terms, kept.values()))]
        )
        self._effects = np.repeat(
            [term.design_effect for term in terms], [*map(len, kept.values())]
        )
        self._constraints = [
            (self._design.spans[at], term.block.steps)
            for at, term in zip(kept, terms)
            if term.block.steps is not None
        ]
        size = len(self._design)
        check_memory(
            8 * size * (5 * size + len(layout)),
            f"an additive model of {size:,} components",
            "use fewer columns, or lower max_knots, max_categories or pairs",
        )

    def _smooth(self, sums: Sums, total: float) -> tuple[Floats, float, Smoother]:
        """The optimum of the loss's quadratic model at the start, and the noise there.

        Directed terms are held where the search left them, so that the others keep what they have
        taken over.
        """
        _, gradient, hessian = sums.slope
        family = self._design.family
        means = hessian[0, 1:] / hessian[0, 0]
        raw = hessian @ self._start - gradient
        products = hessian[1:, 1:] - np.outer(hessian[0, 1:], means)
        sides = raw[1:] - means * raw[0]
        is_held = np.zeros(len(self._start), bool)
        for span, _ in self._constraints:
            is_held[span] = True
        is_held = is_held[1:]
        held = is_held * self._start[1:]
        prior = self._prior
        if is_held.any():
            sides = sides - products @ held
            prior = prior._replace(ceilings=np.where(is_held, 0.0, prior.ceilings))
        smoother = Smoother(products, prior, 0.0)
        noise = 1.0
        for update in range(_UPDATES + 1):
            if update:
                limits = limits_at(family, noise, total**2 / sums.weight_squares)
                smoother.update(sides, noise * self._effects, limits)
            solution = smoother.solve(sides, self._effects)
            weights = solution.weights + held
            point = np.append(raw[0] / hessian[0, 0] - means @ weights, weights)
            noise = self._noise_at(point, sums, total, solution.freedom.sum())
        return point, noise, smoother

    def _noise_at(self, point: Floats, sums: Sums, total: float, freedom: float) -> float:
        """The `sums` are those at the start. Only a quadratic loss tells of other points."""
        _, gradient, hessian = sums.slope
        residuals = sums.residuals
        if self._design.family.is_quadratic and residuals.plain_squares:
            move = point - self._start
            left = 1 + move @ (2 * gradient + hessian @ move) / residuals.plain_squares
            residuals = residuals._replace(squares=residuals.squares * max(left, 0))
        n_rows = total**2 / sums.weight_squares
        return residuals.noise(self._design.family, n_rows, freedom + self._held_freedom)

    def _solver(self, variances: Floats, hessian: Floats) -> Solver:
        ridge = np.append(0, 1 / variances)
        if not self._constraints:
            return Direct(ridge, np.ones(len(ridge), bool))
        for span, _ in self._constraints:
            most = hessian.diagonal()[span].clip(1e-9 * hessian[0, 0]) / LEAST_DIRECTED_EVIDENCE
            ridge[span] = np.minimum(ridge[span], most)
        return Bounded(ridge, self._constraints)

    def _posterior(
        self, point: Floats, noise: float, products: Floats, first: Sums, has_converged: bool
    ) -> Posterior:
        """Its covariance is that of a generous prior, and ignores the directions."""
        layout = self._design.layout
        self._prior.hand_back([term.prior for term in self._terms.values()])
        held_variances = np.zeros(len(layout))
        noises = first.noises.copy()
        of_solved = [np.empty(0)]
        for at, (solved, _, diagonal) in self._choices.items():
            term = self._terms[at]
            if not len(diagonal):
                continue
            variances = generous_variances(term.prior, diagonal)
            of_solved.append(variances[solved])
            left = variances / (1 + variances * diagonal)
            left[solved] = 0
            basis = term.block.components.basis
            own_noise = noise * term.design_effect
            held_variances[layout.spans[at]] = own_noise * (
                left if basis is None else basis**2 @ left
            )
            noises[1, layout.spans[at]] *= own_noise
        generous = np.concatenate(of_solved)
        smoother = Smoother(products, self._prior._replace(floors=generous, ceilings=generous), 0.0)
        smoother.solve(np.zeros(len(generous)), self._effects)
        root = smoother.root() * np.sqrt(noise * self._effects)[:, None]
        root = np.vstack([np.zeros(smoother.n_active), root])
        return Posterior(self._design, point, root, held_variances, noises, has_converged)

    def run(
        self, measure: Pass, total: float, share: int, spread: bool
    ) -> tuple[Posterior, list[TermSupport]]:
        """`total` is the rows' weight. The first pass also gives the `spread`, if asked."""
        design = self._design
        first = measure(self._design, self._start, True, spread)
        point, noise, smoother = self._smooth(first, total)
        hessian = first.slope.hessian
        solver = self._solver(self._prior.variances(), hessian)
        if design.family.is_quadratic:
            if self._constraints:
                point = self._start + solver.step(self._start, first.slope).move
                noise = self._noise_at(point, first, total, smoother.solution.freedom.sum())
            return self._posterior(point, noise, smoother.products, first, True), first.spreads

        def slope_at(point: Floats, curved: bool) -> Slope:
            return measure(design, point, curved, False).slope

        def size_of(move: Floats) -> float:
            return float(np.sqrt(max(0, move @ hessian @ move) / hessian[0, 0]))

        objective = Objective(slope_at, solver, size_of, 0.0)
        stopping = _STOPPING if share == 1 else _STOPPING_BEYOND_THE_SAMPLE
        point, *_, status = minimise(objective, self._start, stopping, hessian, first.slope)
        if design.family.link == LOG and not design.family.has_dispersion:
            # Counts add up to their total, whose mean is 1 here. The last step leaves them short.
            point[0] -= np.log1p(slope_at(point, False).gradient[0] / total)
        has_converged = status == CONVERGED
        return self._posterior(point, noise, smoother.products, first, has_converged), first.spreads
