"""Row weights as whole numbers of a small unit.

Integer sums are exact, so a weighted tree does not depend on the order of rows, threads or
partitions, and subtracting one child's counts from its parent's loses nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml.data._targets import are_whole
from fastml.runtime._jit import Counts, Floats, frozen

UNWEIGHTED = frozen(np.empty(0, np.int64))


class WeightRange(NamedTuple):
    total: float
    lowest: float
    highest: float
    whole: bool

    @classmethod
    def of(cls, weights: Floats | None, n_rows: int) -> "WeightRange":
        if weights is None:
            return cls(n_rows, 1.0, 1.0, True)
        whole = are_whole(weights)
        return cls(weights.sum(), weights.min(initial=np.inf), weights.max(initial=0), whole)

    def merge(self, other: "WeightRange") -> "WeightRange":
        lowest, highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        return WeightRange(self.total + other.total, lowest, highest, self.whole and other.whole)

    @property
    def equal(self) -> bool:
        return bool(self.lowest == self.highest)

    @property
    def plain(self) -> bool:
        """Whether every row weighs 1."""
        return self.equal and bool(self.lowest == 1)

    @property
    def unit(self) -> float:
        if self.equal:
            return float(self.lowest)
        if self.whole and self.total < 2**61:
            return 1.0
        return math.ldexp(1.0, max(math.frexp(self.total)[1] - 61, -1074))

    def in_units(self, weights: Floats | None, n_rows: int) -> Counts:
        """Each row's units, or UNWEIGHTED if all have one. No positive weight rounds to zero."""
        if self.equal:
            return UNWEIGHTED
        weights = np.ones(n_rows) if weights is None else weights
        return np.rint(weights / self.unit).clip(weights > 0, 2**62).astype(np.int64)
