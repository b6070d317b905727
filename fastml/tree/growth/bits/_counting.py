"""Count, for each attribute, the rows that have it set.

Growth works on its own copy of the rows, grouped by class. A node's rows of one class are a
span, (start, stop), and its counts are a table of classes × attributes:

    words   | class 0: node A | node B | class 1: node A | node B |

If the rows are weighted, the weight is one more word at the end of each, so it moves with it.
"""

from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Counts, Words, kernel, step
from fastml.runtime._vectors import add, load, splat, store, widen
from fastml.tree.growth._bit_counts import BYTE_LIMIT, count_in_bytes, count_in_words
from fastml.tree.growth.bits._carry_save import count_by_adders, suits_adders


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
