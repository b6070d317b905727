"""Count and partition a tree's rows by their numbers, so that all trees share one table.

The table is sorted by class, and a node's rows of one class are a span of the tree's numbers.
"""

from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Counts, Words, step
from fastml.runtime._vectors import add, flat, load, prefetch, spread, store, subtract, widen
from fastml.tree.growth._histogram import NEAR
from fastml.tree.table._bit_counts import BYTE_LIMIT, count_in_bytes

_FAR = 32  # Rows between asking for one and using it.
_ONE = np.uint64(1)


class DrawnRows(NamedTuple):
    """`weights` has the tree's weight for each row of the table. `places` is scratch."""

    words: Words
    weights: Array
    numbers: Array
    places: Array


@step
def bring_forward(rows: DrawnRows, start: int, stop: int, column: int, side: np.uint64) -> np.int64:
    """Swap the rows whose bit is `side` to the front of their span, and return their end.

    The others are only read, so `side` should be the rarer one.
    """
    own = rows.numbers[start:stop]
    places = rows.places
    width = np.uint64(rows.words.shape[1])
    words = flat(rows.words)[np.uint64(column >> 6) :]
    bit = np.uint64(column & 63)
    count = np.uint64(0)
    flip = side ^ _ONE
    later = own[_FAR if len(own) > NEAR else len(own) :]
    for at in range(len(later)):
        prefetch(words, np.int64(later[at] * width))
        row = own[at]
        places[count] = at
        count += (words[row * width] >> bit ^ flip) & _ONE
    for at in range(np.uint64(len(later)), np.uint64(len(own))):
        row = own[at]
        places[count] = at
        count += (words[row * width] >> bit ^ flip) & _ONE
    for at in range(count):
        place = places[at]
        own[at], own[place] = own[place], own[at]
    return start + np.int64(count)


@step
def _run_length(rows: DrawnRows, numbers: Array) -> int:
    """A run is one row, or rows whose weights add up to no more than a byte."""
    weight = 0
    for at in range(len(numbers)):
        prefetch(rows.words, np.int64(numbers[at]) * rows.words.shape[1])
        weight += rows.weights[numbers[at]]
        if weight > BYTE_LIMIT:
            return max(at, 1)
    return len(numbers)


@step
def count_span(
    rows: DrawnRows,
    span: Array,
    total: int,
    lines: tuple[Counts, Counts],
    wanted: tuple[bool, bool],
) -> None:
    """Write the weight of each column's ones to one line and take it from the other, as `wanted`.

    `total` is the weight of the `span`.
    """
    words, weights, _, _ = rows
    own, rest = lines
    keep, deduct = wanted
    done = 0
    while done < len(span):
        run = span if total <= BYTE_LIMIT else span[done : done + _run_length(rows, span[done:])]
        first_weight = own.dtype.type(weights[run[0]])
        for word in range(words.shape[1]):
            counts = widen(count_in_bytes(words, word, run, weights), own)
            if first_weight > BYTE_LIMIT:
                counts = spread(words[run[0], word], first_weight)
            if deduct:
                store(rest, 64 * word, subtract(load(rest, 64 * word, 64), counts))
            if keep:
                store(own, 64 * word, add(load(own, 64 * word, 64), counts) if done else counts)
        done += len(run)
