"""The hash behind tie-breaking and folds. Saved models depend on it: it must never change."""

import numbers
from typing import Any

import numpy as np

from fastml.data._inputs import Seed
from fastml.runtime._jit import step


@step
def mix(state: np.uint64, value: Any) -> np.uint64:
    """SplitMix64's output function, applied to `(state ^ value) + golden ratio`."""
    z = (state ^ np.uint64(value)) + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def draw_seed(random_state: Seed) -> int:
    """An integer `random_state` itself, or a seed drawn from None or a NumPy generator."""
    if isinstance(random_state, numbers.Integral) and 0 <= int(random_state) < 2**32:
        return int(random_state)
    if random_state is None:
        random_state = np.random.default_rng()
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(4), "little")
    raise ValueError(
        "random_state must be None, an integer from 0 to 2**32 - 1 or a NumPy generator, "
        f"got {random_state!r}"
    )
