"""The `class_weight` argument: a factor on the weights of each class's rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastml.data._arguments import check_number
from fastml.data._parts import Part
from fastml.runtime._jit import Array, Floats


def check_class_weight(class_weight: Any, classes: Array | None = None) -> None:
    if isinstance(class_weight, Mapping):
        labels = set() if classes is None else set(classes.tolist())
        if (unknown := class_weight.keys() - labels) and labels - class_weight.keys():
            raise ValueError(f"class_weight names {unknown.pop()!r}, which is not a class of y")
    elif class_weight is not None and not is_balanced(class_weight):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {class_weight!r}")


def is_balanced(class_weight: Any) -> bool:
    return isinstance(class_weight, str) and class_weight == "balanced"


def balancing_factors(totals: Floats) -> Floats:
    """Factors that give every present class the same total, and keep the sum."""
    present = totals > 0
    return present * totals.sum() / (present.sum() * np.where(present, totals, 1))


def weigh(part: Part, class_weight: Mapping[Any, float] | None) -> Part:
    """Apply the listed factors, and drop the rows whose weight is zero. Their classes stay."""
    if class_weight is not None:
        listed = (class_weight.get(label, 1) for label in part.y.classes.tolist())
        factors = np.array([check_number("class_weight", factor) for factor in listed])[
            part.y.codes
        ]
        part = part._replace(weights=factors if part.weights is None else part.weights * factors)
    return part.without_weightless()
