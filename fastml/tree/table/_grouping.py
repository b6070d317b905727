"""Copy packed rows into the order that growth needs, and count the groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml.data._bits import BitMatrix, blank_words
from fastml.data._table import take_rows
from fastml.runtime._jit import Codes, Counts, Words, frozen, kernel, long_kernel, step
from fastml.runtime._limits import check_memory
from fastml.runtime._threads import checkpoint, parallel_map, slices, thread_count
from fastml.runtime._vectors import flat, load, prefetch, store
from fastml.tree.table._bit_counts import GroupedRows, blank_carries, count_spans

SKIPPED = -1
_AHEAD = 128  # Words between asking for a row's place and using it.
_CHUNK_WORDS = 2**17
_COUNT_WORDS = 2**24  # Between two looks for Ctrl-C.
_ROWS_A_GROUP = 1024  # With fewer, a table of counts is large beside the rows that it counts.
_LINE = 8  # Spare words, which keep the counters of two threads on different cache lines.


class Packed(NamedTuple):
    """Packed rows with their class codes, and their weights in units unless UNWEIGHTED."""

    words: Words
    codes: Codes
    weights: Counts

    @property
    def n_words(self) -> int:
        return int(self.words.shape[1])

    def take(self, rows: slice | Counts) -> "Packed":
        weights = self.weights[rows] if len(self.weights) else self.weights
        return Packed(
            frozen(take_rows(self.words, rows)), frozen(self.codes[rows]), frozen(weights)
        )


class GroupCounts(NamedTuple):
    """Groups of rows: their spans, their totals, and a table of groups × attributes."""

    spans: Counts
    totals: Counts
    table: Counts


@kernel
def _measure_groups(codes: Codes, group_of_code: Codes, sizes: Counts) -> None:
    for code in codes:
        group = group_of_code[np.uint32(code)]
        if group != SKIPPED:
            sizes[np.uint32(group)] += 1


@step
def _scatter_rows(
    block: Packed, group_of_code: Codes, cursors: Counts, n_words: int, words: Words
) -> None:
    """Called with a constant number of words, this is much shorter."""
    source = flat(block.words)
    target = flat(words)
    width = words.shape[1]
    for row in range(len(block.codes)):
        group = group_of_code[np.uint32(block.codes[row])]
        if group != SKIPPED:
            start = cursors[np.uint32(group)] * width
            cursors[np.uint32(group)] += 1
            prefetch(source, row * n_words + _AHEAD)
            prefetch(target, start + _AHEAD)
            for word in range(0, n_words - 1, 2):
                store(target, start + word, load(source, row * n_words + word, 2))
            if n_words & 1:
                store(target, start + n_words - 1, load(source, (row + 1) * n_words - 1, 1))
            if len(block.weights):
                target[np.uint64(start + n_words)] = block.weights[row]


@long_kernel
def _scatter(block: Packed, group_of_code: Codes, cursors: Counts, words: Words) -> None:
    n_words = block.words.shape[1]
    if n_words == 1:
        _scatter_rows(block, group_of_code, cursors, 1, words)
    elif n_words == 2:
        _scatter_rows(block, group_of_code, cursors, 2, words)
    else:
        _scatter_rows(block, group_of_code, cursors, n_words, words)


def blank_tables(n_tables: int, n_groups: int, n_words: int, kind: type = np.int64) -> Counts:
    check_memory(
        64 * np.dtype(kind).itemsize * n_tables * n_groups * n_words,
        f"counting {n_groups:,} classes over {64 * n_words:,} bits",
        "use fewer classes or columns, or lower max_thresholds or max_categories",
    )
    return np.empty((n_tables, n_groups, 64 * n_words), kind)


def _shares(blocks: Sequence[Packed], n_groups: int) -> list[list[Packed]]:
    """The rows in their order, as one list of chunks for each task.

    A task is short enough for its rows to be counted from the cache. But it has a table of its
    own, so it is longer where the groups are many.
    """
    n_words = blocks[0].n_words
    n_rows = sum(len(block.codes) for block in blocks)
    chunks = [
        block.take(rows)
        for block in blocks
        for rows in slices(len(block.codes), _CHUNK_WORDS // n_words)
    ]
    n_threads = min(thread_count(), 1 + n_rows * n_words // _CHUNK_WORDS)
    fewest = max(n_threads, n_rows * n_words // _COUNT_WORDS)
    count = min(len(chunks), max(fewest, n_rows // (_ROWS_A_GROUP * n_groups)))
    return [
        chunks[len(chunks) * at // count : len(chunks) * (at + 1) // count] for at in range(count)
    ]


def group_and_count(
    blocks: Sequence[Packed], group_of_code: Codes, n_groups: int
) -> tuple[GroupedRows, GroupCounts]:
    """A copy of the rows, sorted by group, and the counts of each group."""
    n_words = blocks[0].n_words
    shares = _shares(blocks, n_groups)
    weighted = any(len(block.weights) for block in blocks)
    tables = blank_tables(len(shares), n_groups, n_words)
    totals = np.empty((len(shares), n_groups), np.int64)

    def measure(share: list[Packed]) -> Counts:
        sizes = np.zeros(n_groups + _LINE, np.int64)
        for chunk in share:
            _measure_groups(chunk.codes, group_of_code, sizes)
        return sizes[:n_groups]

    sizes = np.array(parallel_map(measure, shares))
    stops = np.cumsum(sizes.T).reshape(n_groups, -1).T
    spans = np.stack([stops - sizes, stops], axis=2).copy()  # Shares × groups × (start, stop).
    words = blank_words(int(stops[-1, -1]), 64 * (n_words + weighted), zeroed=False)
    rows = GroupedRows(words, n_words)

    def fill(at: int) -> None:
        cursors = np.append(spans[at, :, 0], np.zeros(_LINE, np.int64))
        for chunk in shares[at]:
            checkpoint()
            _scatter(chunk, group_of_code, cursors, words)
        count_spans(rows, spans[at], blank_carries(), tables[at], totals[at])

    parallel_map(fill, range(len(shares)))
    whole = np.stack([spans[0, :, 0], stops[-1]], axis=1)
    return rows, GroupCounts(whole, totals.sum(axis=0), tables.sum(axis=0))


def count_packed(block: Packed, n_groups: int) -> tuple[Counts, Counts]:
    """The totals and the table of a block by its codes, without a copy of all its rows."""
    own_group = np.arange(n_groups, dtype=np.int32)
    size = max(_CHUNK_WORDS // block.n_words, _ROWS_A_GROUP * n_groups)
    _, totals, tables = zip(
        *parallel_map(
            lambda rows: group_and_count([block.take(rows)], own_group, n_groups)[1],
            slices(len(block.codes), size),
        )
    )
    return np.sum(totals, axis=0), np.sum(tables, axis=0)


def count_ones(bits: BitMatrix, weights: Counts) -> tuple[int, Counts]:
    """The weight of all rows, and for each column that of its ones."""
    totals, table = count_packed(
        Packed(bits._words, frozen(np.zeros(len(bits), np.int32)), frozen(weights)), 1
    )
    return int(totals[0]), table[0, : bits.shape[1]]
