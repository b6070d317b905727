"""Count the ones of a long span of short rows, by Harley and Seal's carry-save adders.

A vector holds several whole rows. Adding vectors bit by bit, as in binary long addition, leaves
three vectors of ones, twos and fours, and carries out one of eights for each eight that went in.
So only an eighth of the rows must be counted column by column.
"""

from typing import Any

import numpy as np

from fastml.runtime._jit import Counts, Words, step
from fastml.runtime._vectors import (
    add,
    common_bits,
    differing_bits,
    flat,
    load,
    multiply,
    prefetch,
    splat,
    store,
    widen,
)
from fastml.tree.growth._bit_counts import BYTE_LIMIT, count_in_bytes

_LANES = 8
_BLOCK = 8 * _LANES
_RUN = BYTE_LIMIT // _LANES * _BLOCK  # Words whose eights can be counted in bytes.
_AHEAD = 8 * _BLOCK
_LEAST_WORDS = 3 * _BLOCK


def blank_carries() -> Words:
    """One thread's scratch, as rows of one word."""
    return np.empty((BYTE_LIMIT, 1), np.uint64)


@step
def suits_adders(words: Words) -> bool:
    return words.size >= _LEAST_WORDS and _LANES % words.shape[1] == 0


@step
def _add_three(first: Any, second: Any, third: Any) -> tuple[Any, Any]:
    """For each bit, the carry and the last digit of the sum."""
    odd = differing_bits(first, second)
    carry = differing_bits(common_bits(first, second), common_bits(odd, third))
    return carry, differing_bits(odd, third)


@step
def _add_four_vectors(line: Words, at: int, ones: Any, twos: Any) -> tuple[Any, Any, Any]:
    """Returns the fours that are carried out, and the new twos and ones."""
    first, ones = _add_three(ones, load(line, at, _LANES), load(line, at + _LANES, _LANES))
    at += 2 * _LANES
    second, ones = _add_three(ones, load(line, at, _LANES), load(line, at + _LANES, _LANES))
    fours, twos = _add_three(twos, first, second)
    return fours, twos, ones


@step
def _count_carries(carries: Words, length: int, width: int, worth: int, counts: Counts) -> None:
    """The first `length` words of `carries` are rows of this `width`, each `worth` so many."""
    for word in range(width):
        found = widen(count_in_bytes(carries, 0, range(word, length, width), None), counts)
        store(
            counts, 64 * word, add(load(counts, 64 * word, 64), multiply(found, splat(worth, 64)))
        )


@step
def count_by_adders(words: Words, carries: Words, counts: Counts) -> int:
    """Add to `counts` all but the last few rows. Returns how many were added."""
    line, width, end = flat(words), words.shape[1], words.size - words.size % _BLOCK
    ones = twos = fours = splat(np.uint64(0), _LANES)
    for start in range(0, end, _RUN):
        length = 0
        for at in range(start, min(start + _RUN, end), _BLOCK):
            for lane in range(0, _BLOCK, _LANES):
                prefetch(line, at + _AHEAD + lane)
            first, twos, ones = _add_four_vectors(line, at, ones, twos)
            second, twos, ones = _add_four_vectors(line, at + _BLOCK // 2, ones, twos)
            eights, fours = _add_three(fours, first, second)
            store(carries, length, eights)
            length += _LANES
        _count_carries(carries, length, width, 8, counts)
    for power, digits in enumerate((ones, twos, fours)):
        store(carries, 0, digits)
        _count_carries(carries, _LANES, width, 1 << power, counts)
    return end // width
