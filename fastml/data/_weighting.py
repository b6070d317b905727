"""What a row weighs: the `weighting` and `class_weight` arguments."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastml.data._arguments import check_choice, check_number
from fastml.data._cells import as_list
from fastml.data._inputs import ClassWeight
from fastml.data._parts import Part, Parts
from fastml.data._targets import merge_class_totals, refuse_weightless
from fastml.runtime._jit import Array, Floats

WEIGHTINGS = ("auto", "counts", "relative")
WHICH_WEIGHTING = (
    "sample_weight holds whole numbers, which have two readings. Fit with weighting='counts' if "
    "each stands for so many independent rows, and with weighting='relative' if they only say how "
    "much rows matter, as survey weights and days do"
)


class Weighting(NamedTuple):
    counts: bool
    is_guess: bool  # Whether "auto" took weights other than 1 for counts.
    unit: float  # The weight that counts as one row: 1 for counts, and else the mean.

    @classmethod
    def of(cls, asked: Any, are_whole: bool, total: float, n_rows: int) -> "Weighting":
        """From what is known of the `n_rows` positive weights."""
        is_auto = check_choice("weighting", asked, WEIGHTINGS) == "auto"
        if asked == "counts" or (is_auto and are_whole):
            return cls(True, is_auto and round(total) != n_rows, 1.0)
        return cls(False, False, float(total / n_rows))


def declared_copies(asked: str, weights: Floats | None) -> Floats | None:
    """The weights, if the user has said that they count rows."""
    return weights if asked == "counts" else None


def check_class_weight(class_weight: ClassWeight, classes: Array | None = None) -> None:
    if isinstance(class_weight, Mapping):
        labels = set() if classes is None else set(as_list(classes))
        if (unknown := class_weight.keys() - labels) and labels - class_weight.keys():
            raise ValueError(f"class_weight names {unknown.pop()!r}, which is not a class of y")
    elif class_weight is not None and not is_balanced(class_weight):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {class_weight!r}")


def is_balanced(class_weight: ClassWeight) -> bool:
    return isinstance(class_weight, str) and class_weight == "balanced"


def balancing_factors(totals: Floats) -> Floats:
    """Factors that give every present class the same total, and keep the sum."""
    present = totals > 0
    return present * totals.sum() / (present.sum() * np.where(present, totals, 1))


def listed_factors(class_weight: Mapping[Any, float], classes: Array) -> Floats:
    listed = (class_weight.get(label, 1) for label in as_list(classes))
    return np.array([check_number("class_weight", factor) for factor in listed])


def with_factors(part: Part, class_weight: Mapping[Any, float] | None) -> Part:
    if class_weight is None:
        return part
    factors = listed_factors(class_weight, part.y.classes)[part.y.codes]
    return part._replace(weights=factors if part.weights is None else part.weights * factors)


def weigh(part: Part, class_weight: Mapping[Any, float] | None) -> Part:
    """Apply the listed factors, and drop the rows whose weight is zero. Their classes stay."""
    return with_factors(part, class_weight).without_weightless()


class ClassCounts(NamedTuple):
    """`totals` include the `factors`, which are `class_weight` as a dict, or None."""

    classes: Array
    totals: Floats
    factors: Mapping[Any, float] | None


def class_totals(part: Part) -> tuple[Array, Floats]:
    classes, codes = part.y
    return classes, np.bincount(codes, part.weights, len(classes)).astype(np.float64)


def resolve_class_weight(classes: Array, totals: Floats, class_weight: Any) -> ClassCounts:
    """For a model that needs two classes with weight."""
    check_class_weight(class_weight, classes)
    refuse_weightless(totals.sum())
    if is_balanced(class_weight):
        class_weight = dict(zip(as_list(classes), balancing_factors(totals).tolist()))
    if class_weight is not None:
        totals = totals * listed_factors(class_weight, classes)
    if np.count_nonzero(totals) < 2:
        raise ValueError(
            f"y has only one class with weight, {as_list(classes)[totals.argmax()]!r}; this model "
            "needs at least two"
        )
    return ClassCounts(classes, totals, class_weight)


def count_classes(parts: Parts, class_weight: ClassWeight) -> ClassCounts:
    return resolve_class_weight(*parts.reduce(class_totals, merge_class_totals), class_weight)
