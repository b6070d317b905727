"""Draw rows with replacement, in proportion to their weights."""

from typing import NamedTuple

import numpy as np

from fastml.data._hashing import mix
from fastml.runtime._jit import Array, Counts, Floats, kernel

COUNT = np.uint16  # Of a row's draws. Small counts stay in the cache, and these seldom overflow.


class Urn(NamedTuple):
    """The rows that have weight.

    If weights differ, `guide` has the first row of equal stretches.
    """

    rows: Array
    cumulative: Floats
    guide: Counts

    @classmethod
    def of(cls, weights: Counts, n_rows: int) -> "Urn":
        rows = np.arange(n_rows, dtype=np.uint32)
        if len(weights):
            rows, weights = rows[weights > 0], weights[weights > 0]
        if not len(weights) or weights.min() == weights.max():
            return cls(rows, np.empty(0), np.empty(0, np.int64))
        cumulative = np.cumsum(weights) / weights.sum()
        return cls(rows, cumulative, np.searchsorted(cumulative, np.arange(len(rows)) / len(rows)))


@kernel
def draw_rows(urn: Urn, seed: int, first: int | np.int64, stop: int, counts: Array) -> None:
    state = mix(mix(np.uint64(0), seed), 1)
    for draw in range(first, stop):
        luck = np.int64(mix(state, draw) >> np.uint64(11)) * 2.0**-53
        at = np.uint64(np.int64(luck * len(urn.rows)))
        if len(urn.guide):
            at = np.uint64(urn.guide[at])
            while urn.cumulative[at] <= luck:
                at += np.uint64(1)
        counts[urn.rows[at] if len(urn.rows) < len(counts) else np.uint32(at)] += 1
