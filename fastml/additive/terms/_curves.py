"""Axes along which neighbours are alike: a curve through knots, and levels in order."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastml.base._result import date_of
from fastml.data._schema import DATE, Schema
from fastml.linear.fitted._axes import Axis, Levels
from fastml.runtime._jit import Array, Floats

_SHARE_OF_ROWS = 0.5


@dataclass(frozen=True, eq=False)
class Curve(Axis):
    """Linear between its `knots`, and flat beyond them.

    One more cell, if any, is the missing value's.
    """

    knots: Floats

    @classmethod
    def of(cls, column: int, knots: Floats, has_missing: bool) -> Self:
        return cls(column, len(knots) + has_missing, knots)

    @property
    def n_slots(self) -> int:
        return 2

    def with_knots(self, knots: Floats) -> Self:
        return replace(self, size=len(knots) + (self.missing_cell >= 0), knots=knots)

    @property
    def n_ordered(self) -> int:
        return len(self.knots)

    @property
    def missing_cell(self) -> int:
        return -1 if self.size == len(self.knots) else len(self.knots)

    def points(self, schema: Schema) -> Array:
        points = np.append(self.knots, np.nan)[: self.size]
        return date_of(points) if schema.kinds[self.column] == DATE else points

    def ranks(self, masses: Floats) -> Floats:
        """Where each knot lies from 0 to 1, by a measure that is half rows and half knots."""
        own = masses[: len(self.knots)]
        steps = _SHARE_OF_ROWS * own / (own.sum() or 1) + (1 - _SHARE_OF_ROWS) / len(own)
        return (np.cumsum(steps) - steps / 2).round(9)  # So that rounding breaks no tie.

    def coarser(self, masses: Floats, size: int) -> Self:
        """The ends, and the knots at even steps of their ranks."""
        count = len(self.knots)
        ranks = self.ranks(masses)
        places = np.interp(np.linspace(ranks[0], ranks[-1], size), ranks, np.arange(count))
        # Where a heavy knot would be chosen twice, the next is taken.
        steps = np.arange(size)
        kept = (
            np.minimum(np.maximum.accumulate(np.rint(places + 1e-6) - steps), count - size) + steps
        )
        kept = kept.astype(int) if size < count else np.arange(count)
        return self.with_knots(self.knots[kept])

    def within(self, fine: Self) -> Floats:
        basis = np.zeros((fine.size, self.size))
        places = np.interp(fine.knots, self.knots, np.arange(len(self.knots)))
        distances = np.abs(places[:, None] - np.arange(len(self.knots)))
        basis[: len(fine.knots), : len(self.knots)] = np.maximum(1 - distances, 0)
        if self.missing_cell >= 0:
            basis[-1, -1] = 1
        return basis


@dataclass(frozen=True, eq=False)
class Ranks(Levels):
    """Levels whose cells are in an order. One more cell, if any, is the missing value's."""

    n_ranks: int

    @property
    def n_ordered(self) -> int:
        return self.n_ranks

    def coarser(self, masses: Floats, size: int) -> Levels:
        return replace(self) if self.size <= size else super().coarser(masses, size)
