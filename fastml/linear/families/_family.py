"""What a family must supply.

A row's *score* is the sum of its terms. The link turns it into the row's mean. The loss is half the
deviance, less whatever does not depend on the score.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastml.data._inputs import ColumnLike
from fastml.data._links import Link
from fastml.runtime._jit import Array, Floats


class Derivatives(NamedTuple):
    """Of each row, before its weight. The last two have the shape of the scores."""

    losses: Floats
    gradient: Floats
    curvature: Floats


class Family:
    """y is (rows,), and scores are (rows,) or (n_scores, rows)."""

    name: str
    link: Link
    n_scores = 1
    has_dispersion = True  # Whether the size of the noise is unknown, and must be estimated.
    is_quadratic = False  # Whether one Newton step reaches the optimum.
    curvature_at_zero = 0.0  # Where y is 0, as a share of the information, if that is a constant.
    targets = "a number"  # What `is_impossible` asks for, in a message.
    separation = "some rows have only targets of 0"  # Why weights may grow without end.

    def derivatives(self, y: ColumnLike, scores: Floats) -> Derivatives:
        raise NotImplementedError

    def information(self, y: ColumnLike, scores: Floats) -> Floats:
        """The curvature that is expected at these scores, whatever y turns out to be."""
        return self.derivatives(y, scores).curvature

    def pair_curvatures(self, curvature: Floats) -> Iterable[Floats | None]:
        """The rows' curvature for each pair of scores, in the order of `itertools.combinations`.

        The first score is a reference, which is always 0. So most families have just one pair.
        None stands for zeros.
        """
        return curvature

    def own_curvature(self, curvature: Floats) -> Floats:
        """The diagonal of each row's Hessian by its scores."""
        return curvature

    def times_curvature(self, curvature: Floats, moves: Floats) -> Floats:
        """Each row's Hessian times its `moves`, which may be overwritten."""
        moves *= curvature
        return moves

    def with_every_score(self) -> "Family":
        """The same loss with no score as a reference, so that a penalty treats all alike."""
        return self

    def start(self, means: Floats) -> Floats:
        """The best constant scores, from the mean of y or the share of each class."""
        return self.link.to_scores(means[-1:])

    def surprises(self, y: ColumnLike, means: Floats) -> Floats:
        """How far each row lies from those same means."""
        return np.abs(y - means[-1])

    def deviance(self, y: Floats, means: Floats) -> Floats:
        raise NotImplementedError

    def is_impossible(self, y: Floats) -> Array:
        return np.zeros(len(y), bool)
