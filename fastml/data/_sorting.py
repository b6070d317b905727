"""Sort long runs of floats by radix.

NumPy's AVX-512 sort is several times slower on some AMD CPUs, and would be half of a tree's fit.
"""

import numpy as np

from fastml.runtime._jit import Counts, Floats, Words, kernel, step

_DIGIT_BITS = 11
_DIGITS = 6
_SHORTEST = 8192


@step
def _digit(bits: np.uint64, place: int) -> np.uint64:
    """Of a key that orders as the float does: negatives have all bits flipped, others the sign."""
    key = bits ^ (np.uint64(np.int64(bits) >> 63) | np.uint64(2**63))
    return key >> np.uint64(place * _DIGIT_BITS) & np.uint64(2**_DIGIT_BITS - 1)


@kernel
def _count_digits(values: Words, counts: Counts) -> None:
    for bits in values:
        for place in range(_DIGITS):
            counts[place, _digit(bits, place)] += 1


@kernel
def _deal(values: Words, place: int, cursors: Counts, dealt: Words) -> None:
    for bits in values:
        digit = _digit(bits, place)
        at = cursors[digit]
        dealt[np.uint64(at)], cursors[digit] = bits, at + 1


def sort_lines(lines: Floats) -> None:
    """Sort each line in place. A NaN may go to either end."""
    if lines.shape[1] < _SHORTEST:
        lines.sort()
        return
    for line in lines.view(np.uint64):
        values, spare, counts = (
            line,
            np.empty_like(line),
            np.zeros((_DIGITS, 2**_DIGIT_BITS), np.int64),
        )
        _count_digits(values, counts)
        for place in np.flatnonzero(counts.max(axis=1) < len(line)).tolist():
            _deal(values, place, np.cumsum(counts[place]) - counts[place], spare)
            values, spare = spare, values
        line[:] = values
