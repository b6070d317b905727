"""Split a span of rows in place: those without an attribute first, those with it after.

The boundary is known beforehand from the counts, so only rows on the wrong side move. They are
listed a run at a time from each side, and swapped in pairs.
"""

import numpy as np

from fastml.runtime._jit import Counts, Words, step
from fastml.runtime._vectors import (
    REGISTER,
    common_bits,
    flat,
    lanes_equal,
    load,
    lowest_bit,
    splat,
    store,
)

RUN = 256
_WIDEST_IN_VECTORS = 6 if REGISTER == 8 else 0  # Words a row. It pays only with mask registers.
# By a row's width: how many of 64 words belong to whole rows, and a bit for the first of each row.
_WHOLE_ROWS = np.array([0, *(64 - 64 % width for width in range(1, _WIDEST_IN_VECTORS + 1))])
_FIRST_WORDS = np.array(
    [sum(1 << at for at in range(0, n, width or 1)) for width, n in enumerate(_WHOLE_ROWS)], "u8"
)


@step
def bit(row: Words, attribute: int) -> np.int64:
    return np.int64((row[np.uint64(attribute >> 6)] >> np.uint64(attribute & 63)) & np.uint64(1))


@step
def _swap_rows(line: Words, first: np.uint64, second: np.uint64, width: int) -> None:
    """Of the rows that start at these positions."""
    if width & 1:
        line[first], line[second] = line[second], line[first]
    word = width & 1
    while word < width:
        ours = np.int64(first) + word
        theirs = np.int64(second) + word
        held = load(line, ours, 2)
        store(line, ours, load(line, theirs, 2))
        store(line, theirs, held)
        word += 2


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
    """Where those rows start, in words, whose attribute is not `side`.

    Short rows are tested 64 words at once, of which `own` marks those that hold the attribute.
    """
    line = flat(words)
    width = words.shape[1]
    word = attribute >> 6
    position = start * width
    end = stop * width
    count = 0
    if width <= _WIDEST_IN_VECTORS and position + 64 <= end:
        own = _FIRST_WORDS[width] << np.uint64(word)
        stride = _WHOLE_ROWS[width]
        wanted = splat(np.uint64(1) << np.uint64(attribute & 63), 64)
        while position + 64 <= end:
            lacking = lanes_equal(common_bits(load(line, position, 64), wanted), 0)
            found = (lacking if side else ~lacking) & own
            while found:
                strays[np.uint64(count)] = position + lowest_bit(found) - word
                found = found & (found - np.uint64(1))
                count = count + 1
            position += stride
    while position < end:
        strays[np.uint64(count)] = position
        count += int(np.int64(line[np.uint64(position + word)]) >> (attribute & 63) & 1) ^ side
        position += width
    return count


@step
def partition(words: Words, boundary: int, attribute: int, strays: Counts) -> None:
    """`boundary` rows of `words` lack the attribute. `strays` is scratch of shape (2, RUN)."""
    left = 0
    right = boundary
    n_left = n_right = 0
    while True:
        while n_left == 0 and left < boundary:
            n_left = _list_strays(words, left, min(left + RUN, boundary), attribute, 0, strays[0])
            left += RUN
        while n_right == 0 and n_left and right < len(words):
            n_right = _list_strays(
                words, right, min(right + RUN, len(words)), attribute, 1, strays[1]
            )
            right += RUN
        if n_left == 0 or n_right == 0:
            return
        while n_left and n_right:
            n_left = n_left - 1
            n_right = n_right - 1
            first = strays[0, np.uint64(n_left)]
            second = strays[1, np.uint64(n_right)]
            _swap_rows(flat(words), np.uint64(first), np.uint64(second), words.shape[1])
