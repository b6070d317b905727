"""Split a span of short rows in place, a vector of whole rows at a time.

A vector's rows are put in order, those without the attribute first. It is then written at both
ends of the span, and each end keeps only its own rows. Some rows are held aside to make that room:

    | without | room | not yet read | room | with |

Each block is read from the side that has less room, so neither runs out. The side is chosen before
the block before it is written, so that the CPU need not wait for that; this takes a third block of
room. The rows that were held go in last, and a short span has no others.
"""

from typing import Any

import numpy as np

from fastml.runtime._jit import Array, Words, step
from fastml.runtime._vectors import (
    REGISTER,
    common_bits,
    flat,
    lanes_equal,
    load,
    permute,
    prefetch,
    splat,
    store,
)

_LANES = 8
_BLOCK = 4 * _LANES
_WIDEST = 4 if REGISTER == _LANES else 0  # Words a row. Narrower registers hold too few rows.
_AHEAD = 16 * _BLOCK
HELD_WORDS = 4 * _BLOCK


def _tabulate() -> tuple[Array, Array]:
    """By a bit for each lane that goes first: the new order of lanes, and how many go first."""
    goes_first = np.arange(2**_LANES)[:, None] >> np.arange(_LANES) & 1
    orders = np.argsort(-goes_first, axis=1, kind="stable")
    return orders.astype(np.uint8), goes_first.sum(axis=1).astype(np.uint8)


_ORDERS, _N_FIRST = _tabulate()


@step
def suits_vectors(words: Words) -> bool:
    width = words.shape[1]
    return width <= _WIDEST and width != 3 and words.size >= _LANES


@step
def _hold(line: Words, left: int, right: int, held: Words) -> None:
    """Copy all but `line[left:right]`. The words that fill no vector come first."""
    store(held, 0, load(line, 0, _LANES))
    for at in range(len(line) % _LANES, left, _LANES):
        store(held, at, load(line, at, _LANES))
    for at in range(right, len(line), _LANES):
        store(held, left + at - right, load(line, at, _LANES))


@step
def _write_at_ends(line: Words, low: int, high: int, rows: Any, test: Any) -> tuple[int, int]:
    """Returns the new ends of the room."""
    wanted, word, first_lanes, whole_row = test
    lacking = lanes_equal(common_bits(rows, splat(wanted, _LANES)), 0)
    first = (lacking >> word & first_lanes) * whole_row
    ordered = permute(rows, load(_ORDERS, _LANES * np.int64(first), _LANES))
    store(line, low, ordered)
    store(line, high - _LANES, ordered)
    return low + _N_FIRST[first], high - _LANES + _N_FIRST[first]


@step
def partition_short_rows(words: Words, attribute: int, held: Words) -> None:
    """`held` is scratch of HELD_WORDS."""
    line = flat(words)
    width = words.shape[1]
    word = np.uint64(attribute >> 6)
    wanted = np.uint64(1) << np.uint64(attribute & 63)
    whole_row = np.uint64((1 << width) - 1)  # Times a row's first lane, it marks all its lanes.
    test = wanted, word, np.uint64((1 << _LANES) - 1) // whole_row, whole_row
    left = right = len(line)
    if len(line) >= HELD_WORDS:
        left = _BLOCK + len(line) % _BLOCK
        right = len(line) - 2 * _BLOCK
    _hold(line, left, right, held)
    n_held = left + len(line) - right
    low = 0
    high = len(line)
    is_left = True
    while left < right:
        at = left if is_left else right - _BLOCK
        ahead = at + (_AHEAD if is_left else -_AHEAD)
        left = left + _BLOCK * is_left
        right = right - _BLOCK * (not is_left)
        is_left = left - low <= high - right
        for lane in range(0, _BLOCK, _LANES):
            prefetch(line, ahead + lane)
        block = (
            load(line, at, _LANES),
            load(line, at + _LANES, _LANES),
            load(line, at + 2 * _LANES, _LANES),
            load(line, at + 3 * _LANES, _LANES),
        )
        for rows in block:
            low, high = _write_at_ends(line, low, high, rows, test)
    # Once the room is whole vectors, the two copies of one either miss each other or coincide.
    n_odd = n_held % _LANES
    for start in range(0, n_odd, width):
        has = held[np.uint64(start) + word] & wanted != 0
        high -= width * has
        target = high if has else low
        for at in range(width):
            line[np.uint64(target + at)] = held[np.uint64(start + at)]
        low += width * (not has)
    for start in range(n_odd, n_held, _LANES):
        low, high = _write_at_ends(line, low, high, load(held, start, _LANES), test)
