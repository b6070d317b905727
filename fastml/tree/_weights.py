"""Row weights as whole numbers of a small unit.

Integer sums are exact, so a weighted tree does not depend on the order of rows, threads or
partitions, and subtracting one child's counts from its parent's loses nothing.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastml.data._arguments import check_number
from fastml.runtime._jit import Array, Counts, Floats

UNWEIGHTED = np.empty(0, np.int64)


class WeightRange(NamedTuple):
    total: float
    lowest: float
    highest: float
    whole: bool

    @classmethod
    def of(cls, weights: Floats | None, n_rows: int) -> "WeightRange":
        if weights is None:
            return cls(n_rows, 1.0, 1.0, True)
        whole = bool((weights == np.rint(weights)).all())
        return cls(weights.sum(), weights.min(initial=np.inf), weights.max(initial=0), whole)

    def merge(self, other: "WeightRange") -> "WeightRange":
        lowest, highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        return WeightRange(self.total + other.total, lowest, highest, self.whole and other.whole)

    @property
    def equal(self) -> bool:
        return bool(self.lowest == self.highest)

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
        return np.maximum(np.rint(weights / self.unit), weights > 0).astype(np.int64)


def check_class_weight(class_weight: Any, classes: Array) -> None:
    if isinstance(class_weight, Mapping):
        labels = set(classes.tolist())
        if (unknown := class_weight.keys() - labels) and labels - class_weight.keys():
            raise ValueError(f"class_weight names {unknown.pop()!r}, which is not a class of y")
    elif class_weight is not None and not is_balanced(class_weight):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {class_weight!r}")


def is_balanced(class_weight: Any) -> bool:
    return isinstance(class_weight, str) and class_weight == "balanced"


def listed_factors(class_weight: Mapping[Any, float], classes: Array) -> Floats:
    factors = (class_weight.get(label, 1) for label in classes.tolist())
    return np.array([check_number("class_weight", factor) for factor in factors])


def balancing_factors(totals: Floats) -> Floats:
    """Factors that give every present class the same total, and keep the sum."""
    present = totals > 0
    return present * totals.sum() / (present.sum() * np.where(present, totals, 1))


def scale(weights: Floats | None, factors: Floats, codes: Array) -> Floats:
    return factors[codes] if weights is None else weights * factors[codes]
