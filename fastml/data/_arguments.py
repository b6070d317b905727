"""Checks of scalar arguments, with messages that name the argument and the value."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from fastml.runtime._jit import Floats


def check_number(name: str, value: Any, low: float = 0, high: float = math.inf) -> float:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and math.isfinite(value) and low <= value <= high):
        bounds = f" of at least {low}" if high == math.inf else f" from {low} to {high}"
        raise ValueError(
            f"{name} must be a finite number{bounds * (low > -math.inf)}, got {value!r}"
        )
    return float(value)


def check_integer(name: str, value: object, low: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < low:
        raise ValueError(f"{name} must be an integer of at least {low}, got {value!r}")
    return min(int(value), 2**62)


def check_choice(name: str, value: object, choices: Collection[Any]) -> Any:
    if not isinstance(value, str | bool | np.bool_ | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def check_flag(name: str, value: object) -> bool:
    return bool(check_choice(name, value, (True, False)))


def check_numbers(name: str, values: Any, high: float = math.inf) -> Floats:
    """One non-negative number or a sequence of them, as an array."""
    items = np.atleast_1d(np.asarray(values, dtype=object))
    if items.ndim != 1 or not items.size:
        raise ValueError(f"{name} must be a number or a non-empty list of numbers, got {values!r}")
    return np.array([check_number(name, item, 0, high) for item in items])


def check_names(argument: str, given: Any, count: int) -> list[str]:
    names = [str(name) for name in given]
    if len(names) != count:
        raise ValueError(f"{argument} has {len(names)} names, and the model has {count}")
    return names
