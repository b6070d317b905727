"""Count, for each attribute, the rows that have it set.

Growth works on its own copy of the rows, grouped by class. A node's rows of one class are a
span, (start, stop), and its counts are a table of classes × attributes:

    words   | class 0: node A | node B | class 1: node A | node B |

If the rows are weighted, the weight is one more word at the end of each, so it moves with it.

The 64 counts of a word stay in vector registers for the whole run. `run` is anything that yields
row numbers, such as an array of them or a range.

A vector holds several whole rows. Adding vectors bit by bit, as in binary long addition, leaves
three vectors of ones, twos and fours, and carries out one of eights for each eight that went in.
So only an eighth of the rows must be counted column by column.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Counts, Words, kernel, step
from fastml.runtime._vectors import (
    add,
    common_bits,
    differing_bits,
    flat,
    load,
    multiply,
    prefetch,
    splat,
    spread,
    store,
    widen,
)

BYTE_LIMIT = 255
_LANES = 8
_BLOCK = 8 * _LANES
_RUN = BYTE_LIMIT // _LANES * _BLOCK  # Words whose eights can be counted in bytes.
_AHEAD = 8 * _BLOCK
_LEAST_WORDS = 3 * _BLOCK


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
    line = flat(words)
    width = words.shape[1]
    end = words.size - words.size % _BLOCK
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


class GroupedRows(NamedTuple):
    words: Words
    n_words: int


@step
def is_weighted(rows: GroupedRows) -> bool:
    return rows.words.shape[1] > rows.n_words


@step
def count_span(rows: GroupedRows, start: int, stop: int, carries: Words, counts: Counts) -> None:
    """Overwrite `counts` with those of one span, 64 attributes at a time. `carries` is scratch."""
    for word in range(rows.n_words):
        store(counts, 64 * word, splat(np.int64(0), 64))
    if not is_weighted(rows) and suits_adders(rows.words[start:stop]):
        start += count_by_adders(rows.words[start:stop], carries, counts)
    for first in range(start, stop, BYTE_LIMIT):
        run = rows.words[first : min(first + BYTE_LIMIT, stop)]
        for word in range(rows.n_words):
            if is_weighted(rows):
                ones = count_in_words(run, word, range(len(run)), run[:, -1])
            else:
                ones = widen(count_in_bytes(run, word, range(len(run)), None), counts)
            store(counts, 64 * word, add(load(counts, 64 * word, 64), ones))


@kernel
def count_spans(
    rows: GroupedRows, spans: Counts, carries: Words, table: Counts, totals: Counts
) -> None:
    """Fill a line of `table` and a total for each span."""
    for line in range(len(spans)):
        start, stop = spans[line, 0], spans[line, 1]
        count_span(rows, start, stop, carries, table[line])
        totals[line] = stop - start
        if is_weighted(rows):
            totals[line] = 0
            for row in range(start, stop):
                totals[line] += np.int64(rows.words[row, -1])
