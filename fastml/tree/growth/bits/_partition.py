"""Split a span of rows in place: those without an attribute first, those with it after.

The boundary is known beforehand from the counts, so only rows on the wrong side move. They are
listed without branches, a run at a time from each side, and swapped in pairs.
"""

import numpy as np

from fastml.runtime._jit import Counts, Words, step
from fastml.runtime._vectors import load, store

RUN = 256


@step
def bit(row: Words, attribute: int) -> np.int64:
    return np.int64((row[np.uint64(attribute >> 6)] >> np.uint64(attribute & 63)) & np.uint64(1))


@step
def copy_row(source: Words, target: Words) -> None:
    word = 0
    while word + 2 <= len(source):
        store(target, word, load(source, word, 2))
        word += 2
    if word < len(source):
        store(target, word, load(source, word, 1))


@step
def _swap_rows(first: Words, second: Words) -> None:
    word = 0
    while word + 2 <= len(first):
        held = load(first, word, 2)
        store(first, word, load(second, word, 2))
        store(second, word, held)
        word += 2
    if word < len(first):
        first[-1], second[-1] = second[-1], first[-1]


@step
def count_set(words: Words, attribute: int) -> int:
    count = 0
    for row in range(len(words)):
        count += bit(words[row], attribute)
    return count


@step
def _list_strays(
    words: Words, start: int, stop: int, attribute: int, side: int, strays: Counts
) -> int:
    count = 0
    for row in range(np.uint64(start), np.uint64(stop)):
        strays[np.uint64(count)] = row
        count += bit(words[row], attribute) ^ side
    return count


@step
def partition(words: Words, boundary: int, attribute: int, strays: Counts) -> None:
    """`boundary` rows of `words` lack the attribute. `strays` is scratch of shape (2, RUN)."""
    left, right = 0, boundary
    n_left = n_right = 0
    while True:
        while n_left == 0 and left < boundary:
            n_left = _list_strays(
                words, left, min(left + RUN, boundary), attribute, np.int64(0), strays[0]
            )
            left += RUN
        while n_right == 0 and n_left and right < len(words):
            n_right = _list_strays(
                words, right, min(right + RUN, len(words)), attribute, np.int64(1), strays[1]
            )
            right += RUN
        if n_left == 0 or n_right == 0:
            return
        while n_left and n_right:
            n_left, n_right = n_left - 1, n_right - 1
            first, second = strays[0, np.uint64(n_left)], strays[1, np.uint64(n_right)]
            _swap_rows(words[np.uint64(first)], words[np.uint64(second)])
