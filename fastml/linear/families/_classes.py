"""The log loss. y holds the classes' codes."""

import itertools
from collections.abc import Iterator

import numpy as np

from fastml.data._links import LOGIT
from fastml.linear.families._family import Derivatives, Family
from fastml.runtime._jit import Array, Floats


class Binomial(Family):
    """Two classes, with one score: the log-odds. No digits are lost near a chance of 0 or 1."""

    name = "binomial"
    link = LOGIT
    has_dispersion = False
    separation = "the classes are separated"

    def derivatives(self, y: Array, scores: Floats) -> Derivatives:
        signs = 1.0 - 2.0 * y
        against = signs * scores  # The log-odds of the wrong class.
        odds = np.exp(-np.abs(against))
        likelier = 1 / (1 + odds)
        wrong = likelier * np.maximum(odds, against > 0)
        losses = np.log1p(odds) + np.maximum(against, 0)
        return Derivatives(losses, signs * wrong, odds * likelier**2)

    def surprises(self, y: Array, means: Floats) -> Floats:
        return (1 - means).take(y)


class Softmax(Binomial):
    """K classes, with a score each. Its `curvature` holds their probabilities."""

    name = "multinomial"

    def __init__(self, n_classes: int) -> None:
        self.n_scores = n_classes

    def derivatives(self, y: Array, scores: Floats) -> Derivatives:
        own = y * np.int64(len(y)) + np.arange(len(y))  # In the flat array of all classes.
        shares = scores - scores.max(axis=0)
        losses = -shares.take(own)
        np.exp(shares, out=shares)
        gradient = shares.copy()
        gradient.put(own, 0)
        others = gradient.sum(axis=0)
        gradient.put(own, -others)
        totals = others + shares.take(own)
        losses += np.log1p(np.where(losses > 0, totals - 1, others))
        gradient /= totals
        shares /= totals
        return Derivatives(losses, gradient, shares)

    def pair_curvatures(self, curvature: Floats) -> Iterator[Floats | None]:
        return itertools.chain([None] * self.n_scores, _products_of_pairs(curvature))

    def own_curvature(self, curvature: Floats) -> Floats:
        return curvature * (1 - curvature)

    def times_curvature(self, curvature: Floats, moves: Floats) -> Floats:
        moves -= np.einsum("ij,ij->j", curvature, moves)
        moves *= curvature
        return moves

    def start(self, means: Floats) -> Floats:
        return np.log(means) - np.log(means).mean()


class Multinomial(Binomial):
    """The same with K − 1 scores, against class 0. Then no two sets of scores are one model."""

    name = "multinomial"

    def __init__(self, n_classes: int) -> None:
        self.n_scores = n_classes - 1
        self._softmax = Softmax(n_classes)

    def derivatives(self, y: Array, scores: Floats) -> Derivatives:
        losses, gradient, shares = self._softmax.derivatives(
            y, np.vstack([np.zeros(len(y)), scores])
        )
        return Derivatives(losses, gradient[1:], shares)

    def pair_curvatures(self, curvature: Floats) -> Iterator[Floats]:
        return _products_of_pairs(curvature)

    def with_every_score(self) -> Family:
        return self._softmax

    def start(self, means: Floats) -> Floats:
        return np.log(means[1:] / means[0])


def _products_of_pairs(shares: Floats) -> Iterator[Floats]:
    return (first * second for first, second in itertools.combinations(shares, 2))


def family_of_classes(n_classes: int) -> Family:
    return Binomial() if n_classes == 2 else Multinomial(n_classes)
