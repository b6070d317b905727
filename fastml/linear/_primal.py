"""Ridge from Gram statistics: lay them out by feature, solve, and make an equation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastml.data._targets import refuse_weightless
from fastml.linear._settings import Settings
from fastml.linear.design._features import Features, columns_to_flag
from fastml.linear.design._gram import Gram, feature_moments, places_of_features
from fastml.linear.fitted._equation import Equation
from fastml.linear.solvers._centred import Centred, Sharing, kappa, solve_centred
from fastml.linear.solvers._cholesky import VANISHING, Penalty
from fastml.runtime._jit import Counts, Floats


class Solution(NamedTuple):
    """`share` is the least among the pivots that were kept; `dependent` lists the others."""

    equation: Equation
    share: float
    dependent: Counts


class Primal:
    """The centred system of a Gram matrix of one fold, for any λ.

    Given `frozen` features, it keeps their levels, fills and variances instead of its own, and the
    unit of the `settings`.
    """

    def __init__(self, gram: Gram, settings: Settings, frozen: Features | None = None) -> None:
        total = gram.total
        n_values = gram.terms.n_values
        refuse_weightless(total)
        if frozen is None:
            settings = settings.for_rows(gram.weights_count, total, gram.n_rows)
        self.settings = settings
        centre = gram.shift[:n_values]
        if frozen is not None:
            features = replace(frozen, centre=centre)
            steps = frozen.fills - centre
        else:
            observed = gram.observed()[0, :n_values]
            missing = gram.missing()[0]
            if settings.fill is None:
                seen = observed > 0
                steps = gram.offsets()[0, :n_values]
                fills = centre + (steps := np.where(seen, steps, -centre))
            else:
                steps = settings.fill - centre
                fills = np.full(n_values, settings.fill)
            schema = gram.terms.schema.with_levels(gram.level_weights(), settings.cap)
            flagged = columns_to_flag(observed, missing * settings.flags_missing)
            features = Features(schema, centre, fills, flagged)
        size = len(features)
        self.places = places_of_features(gram.terms, features)
        moments = feature_moments(gram.terms, gram.moments[0], self.places, steps)
        self.offsets = moments[-1, :-1] / total
        scale = moments.diagonal()[:size].copy()
        means = self.offsets.copy()
        means[features.of_numbers] += centre
        means[size:] += gram.shift[n_values:]
        products = moments[:size, :-1]
        products -= np.outer(moments[-1, :size], self.offsets)
        self.system = Centred(total, means, products, scale)
        if frozen is None:
            squares = products.diagonal()
            variances = np.where(squares > VANISHING * scale, squares, 0) / total
            features = features.with_spread(means[:size], variances, missing / total)
        self.features = features
        self.metric = settings.metric(features)

    def penalty(self, alpha: float) -> Penalty:
        if self.settings.standardize:
            return Penalty.diagonal(alpha * self.metric)
        return Penalty(alpha * self.settings.unit)

    def solve(self, alpha: float, prior: Equation | None = None) -> Solution:
        """If the targets were the residuals of a `prior` solution, this improves on it."""
        system = self.system
        size = len(self.features)
        if prior is None:
            return self.solve_for(system, alpha)
        products = system.products.copy()
        means = system.means.copy()
        products[:, size:] -= (alpha * self.metric * prior.weights).T
        means[size:] += prior.intercept
        return self.solve_for(system._replace(products=products, means=means), alpha, prior)

    def solve_for(self, system: Centred, alpha: float, prior: Equation | None = None) -> Solution:
        """`system` is this one's, with any targets."""
        features = self.features
        size = len(self.features)
        settings = self.settings
        origin = settings.origin_weight(alpha)
        with_intercept = settings.fit_intercept and settings.penalize_intercept
        sharing = Sharing(features.is_level, self.metric / settings.unit, with_intercept)
        goals = system.means[size:] if prior is None else self.system.means[size:]
        if prior is not None and not origin:
            system = system._replace(means=self.system.means)
        weights, origin_residual, share, dependent = solve_centred(
            system, self.penalty(alpha), origin, sharing
        )
        origin_penalty = kappa(origin, system.total)
        height = (
            goals - weights @ self.offsets[:size] - origin_penalty / system.total * origin_residual
        )
        if prior is not None:
            moved = (features.centre - prior.features.centre) @ prior.weights.T[features.of_numbers]
            weights = weights + prior.weights
            height = height + moved + prior.height
        if origin_penalty:
            intercept = origin_residual * (origin_penalty / origin) + 0.0
        else:
            intercept = height - weights[:, features.of_numbers] @ features.centre
        return Solution(Equation(features, np.array(weights), height, intercept), share, dependent)


def squared_residuals(gram: Gram, equation: Equation) -> tuple[Floats, Floats]:
    """Each output's weighted sum over one fold's rows, and the size of what cancelled in it."""
    terms = gram.terms
    features = equation.features
    n_outputs = len(equation.height)
    shift = gram.shift[: terms.n_values]
    missing = terms.missing
    moments = gram.moments[0]
    targets = terms.n_values + np.arange(n_outputs) % terms.n_targets
    factors = np.zeros((n_outputs, len(terms)))
    places = places_of_features(terms, features)[: len(features)]
    factors[:, places[places >= 0]] = -equation.weights[:, places >= 0]
    factors[:, missing.indicators] += (
        factors[:, missing.values] * (features.fills - shift)[missing.values]
    )
    factors[np.arange(n_outputs), targets] = 1
    moved = factors[:, : terms.n_values] @ (shift - features.centre)
    factors[:, terms.one] = gram.shift[targets] - equation.height + moved
    return np.einsum("ij,ij->i", factors @ moments, factors), factors**2 @ moments.diagonal()
