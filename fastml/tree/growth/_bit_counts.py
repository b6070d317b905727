"""Count the ones of 64 columns at once, over a run of packed rows.

The 64 counts of a word stay in vector registers for the whole run. `run` is anything that yields
row numbers, such as an array of them or a range.
"""

from typing import Any

import numpy as np

from fastml.runtime._jit import Array, Words, step
from fastml.runtime._vectors import add, splat, spread

BYTE_LIMIT = 255


@step
def count_in_bytes(words: Words, word: int, run: Any, weights: Array | None) -> Any:
    """The quick way, for a run whose rows, or `weights` if given, add up to BYTE_LIMIT at most."""
    counts = splat(np.uint8(0), 64)
    for row in run:
        weight = np.uint8(1) if weights is None else np.uint8(weights[row])
        counts = add(counts, spread(words[row, word], weight))
    return counts


@step
def count_in_words(words: Words, word: int, run: Any, weights: Array) -> Any:
    """The same for weights of any size, in 64-bit counts."""
    counts = splat(np.int64(0), 64)
    for row in run:
        counts = add(counts, spread(words[row, word], np.int64(weights[row])))
    return counts
