"""Draw a node's columns: a shuffle that goes only as far as it is needed, and is then undone."""

from typing import NamedTuple

import numpy as np

from fastml.data._hashing import mix
from fastml.runtime._jit import Codes, step
from fastml.tree.table._storage import Columns

_MULTIPLIER = np.uint64(6364136223846793005)  # Of Knuth's linear congruential generator.
_HALF = np.uint64(32)


class ColumnShuffle(NamedTuple):
    """`columns` are the usable ones, in their order between nodes."""

    columns: Codes
    swaps: Codes

    @classmethod
    def of(cls, columns: Columns) -> "ColumnShuffle":
        return cls(columns.usable.copy(), np.empty(len(columns.usable), np.int32))


@step
def first_state(seed: np.uint64) -> np.uint64:
    return mix(seed, 2)


@step
def draw(shuffle: ColumnShuffle, state: np.uint64, n_drawn: int) -> np.uint64:
    """Bring one of the other columns to the place `n_drawn`. Returns the next state."""
    columns, swaps = shuffle
    at = np.uint64(n_drawn)
    state = state * _MULTIPLIER + np.uint64(1)
    swaps[at] = other = at + ((state >> _HALF) * (np.uint64(len(columns)) - at) >> _HALF)
    columns[at], columns[other] = columns[other], columns[at]
    return state


@step
def put_back(shuffle: ColumnShuffle, n_drawn: int) -> None:
    columns, swaps = shuffle
    for place in range(n_drawn - 1, -1, -1):
        at = np.uint64(place)
        other = np.uint32(swaps[np.uint64(place)])
        columns[at], columns[other] = columns[other], columns[at]
