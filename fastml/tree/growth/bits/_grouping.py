"""Copy packed rows into the order that growth needs, and count the groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml.data._bits import BitMatrix, blank_words
from fastml.data._table import take_rows
from fastml.runtime._jit import Codes, Counts, Words, frozen, kernel
from fastml.runtime._limits import check_memory
from fastml.runtime._threads import parallel_map, slices, thread_count
from fastml.tree.growth.bits._carry_save import blank_carries
from fastml.tree.growth.bits._counting import GroupedRows, count_spans
from fastml.tree.growth.bits._partition import copy_row

SKIPPED = -1
_CHUNK_WORDS = 2**18
_COUNT_WORDS = 2**24


class Packed(NamedTuple):
    """Packed rows with their class codes, and their weights in units unless UNWEIGHTED."""

    words: Words
    codes: Codes
    weights: Counts

    def take(self, rows: slice | Counts) -> "Packed":
        weights = self.weights[rows] if len(self.weights) else self.weights
        return Packed(
            frozen(take_rows(self.words, rows)), frozen(self.codes[rows]), frozen(weights)
        )


class Counted(NamedTuple):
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


@kernel
def _scatter(block: Packed, group_of_code: Codes, cursors: Counts, words: Words) -> None:
    for row in range(len(block.codes)):
        group = group_of_code[np.uint32(block.codes[row])]
        if group != SKIPPED:
            target = words[np.uint64(cursors[np.uint32(group)])]
            cursors[np.uint32(group)] += 1
            copy_row(block.words[row], target)
            if len(block.weights):
                target[-1] = block.weights[row]


def group_rows(
    blocks: Sequence[Packed], group_of_code: Codes, n_groups: int
) -> tuple[GroupedRows, Counts]:
    """A copy of the rows, sorted by group, and each group's span."""
    n_words = blocks[0].words.shape[1]
    weighted = any(len(block.weights) for block in blocks)
    chunks = [
        block.take(rows)
        for block in blocks
        for rows in slices(len(block.codes), max(_CHUNK_WORDS // n_words, 8 * n_groups))
    ]
    sizes = np.zeros((len(chunks), n_groups + 8), np.int64)  # Padded: one cache line a thread.
    parallel_map(
        lambda at: _measure_groups(chunks[at].codes, group_of_code, sizes[at]), range(len(chunks))
    )
    stops = np.cumsum(sizes.T).reshape(-1, len(chunks)).T
    cursors = np.ascontiguousarray(stops - sizes)
    spans = np.stack([cursors[0, :n_groups], stops[-1, :n_groups]], axis=1)
    words = blank_words(int(spans[-1, 1]), 64 * (n_words + weighted), zeroed=False)
    parallel_map(
        lambda at: _scatter(chunks[at], group_of_code, cursors[at].copy(), words),
        range(len(chunks)),
    )
    return GroupedRows(words, n_words), spans


def blank_tables(n_tables: int, n_groups: int, n_words: int, kind: type = np.int64) -> Counts:
    check_memory(
        64 * np.dtype(kind).itemsize * n_tables * n_groups * n_words,
        f"counting {n_groups:,} classes over {64 * n_words:,} bits",
        "use fewer classes or columns, or lower max_thresholds or max_categories",
    )
    return np.empty((n_tables, n_groups, 64 * n_words), kind)


def count_groups(rows: GroupedRows, spans: Counts) -> Counted:
    n_pieces = 1
    if rows.words.size > _CHUNK_WORDS:
        n_pieces = max(thread_count(), rows.words.size // _COUNT_WORDS)
    tables = blank_tables(n_pieces, len(spans), rows.n_words)
    totals = np.empty((n_pieces, len(spans)), np.int64)

    def count(piece: int) -> None:
        shares = np.array([piece, piece + 1])
        part = spans[:, :1] + (spans[:, 1:] - spans[:, :1]) * shares // n_pieces
        count_spans(rows, part, blank_carries(), tables[piece], totals[piece])

    parallel_map(count, range(n_pieces))
    return Counted(spans, totals.sum(axis=0), tables.sum(axis=0))


def count_packed(block: Packed, n_groups: int) -> tuple[Counts, Counts]:
    """The totals and the table of a block by its codes, without a copy of all its rows."""
    own_group = np.arange(n_groups, dtype=np.int32)
    size = max(_CHUNK_WORDS // block.words.shape[1], 1024 * n_groups)
    _, totals, tables = zip(
        *parallel_map(
            lambda rows: count_groups(*group_rows([block.take(rows)], own_group, n_groups)),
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
