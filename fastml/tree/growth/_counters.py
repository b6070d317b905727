"""List a column of a node that has no histogram, straight from its rows.

That is quicker where rows are few against the bins, or few of the columns are drawn. Each storage
has a counter, which is one thread's scratch space and four steps: `open_node`, `may_win`,
`list_rows` for any columns, and `close_node`.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Codes, Counts, Words, step_by_type
from fastml.runtime._vectors import (
    add,
    flat,
    lanes_equal,
    load,
    lowest_bit,
    pair,
    prefetch,
    splat,
    store,
    sum_lanes,
    unless_set,
)
from fastml.tree.growth._criterion import Criterion
from fastml.tree.growth._histogram import (
    NEAR,
    Listing,
    Sample,
    add_rows,
    addends_of,
    fetch_addends,
    list_histogram,
    row_ahead,
)
from fastml.tree.growth._rules import Rules
from fastml.tree.growth._screen import Screen, rule_out
from fastml.tree.growth._statistic import count_lanes
from fastml.tree.table._storage import Bits, Dense

_LANES = 8
_ONE = np.uint64(1)
_SIX = np.uint64(6)
_LOW = np.uint64(63)


class Node(NamedTuple):
    """`tried` has the columns that it tries first. It takes others only if none of them splits."""

    rows: Array
    criterion: Criterion
    tried: Codes


class DenseCounter(NamedTuple):
    """`sums` has a line of lanes for each bin, and is zero between calls, as are the marks.

    `marks` has a byte for each bin that holds rows, and `coarse` one for each 64 of those.
    """

    addends: Counts  # Rows × (first, second, lane, where its cells start).
    sums: Counts
    marks: Array
    coarse: Array
    screen: Screen


class BitCounter(NamedTuple):
    """For regression: a node's words, and the weight and the target that each row adds.

    A column's sums are then masked sums, which vectorise. Classes have builders of their own.
    """

    words: Words  # Words × rows.
    addends: Words  # Lanes × rows.
    varying: Words


class SparseCounter(NamedTuple):
    """A histogram that is zero between nodes, and a bit for each column that has entries."""

    histogram: Counts
    varying: Words


def blank_counter(sample: Sample, n_rows: int) -> Any:
    """For nodes of up to `n_rows`."""
    slots = sample.columns.slots
    n_lanes = sample.statistic.n_lanes
    if isinstance(sample.bins, Dense):
        n_bins = max(256, int(np.diff(slots).max()))
        marks = np.zeros(n_bins + 64, np.uint8), np.zeros(64 * (n_bins // 4096 + 1), np.uint8)
        addends = np.empty((n_rows, 4), np.int64)
        return DenseCounter(
            addends, np.zeros(n_bins * n_lanes, np.int64), *marks, Screen.blank(sample.columns)
        )
    varying = np.zeros((len(slots) + 62) // 64, np.uint64)
    if not isinstance(sample.bins, Bits):
        return SparseCounter(np.zeros(slots[-1] * n_lanes, np.int64), varying)
    words, lanes = (np.zeros((count, n_rows + _LANES), np.uint64) for count in (len(varying), 2))
    return BitCounter(words, lanes, varying)


def _open_dense(counter: DenseCounter, sample: Sample, rules: Rules, node: Node) -> None:
    rows, criterion, tried = node
    cells = sample.bins.cells
    addends = counter.addends
    if len(sample.addends):
        for at in range(len(rows)):
            store(addends, 4 * at, load(sample.addends, 2 * np.int64(rows[at]), 2))
            addends[at, 3] = rows[at] * cells.shape[1]
            prefetch(cells, addends[at, 3])
    else:
        for at in range(len(rows)):
            if len(rows) > NEAR:
                fetch_addends(sample, row_ahead(rows, at))
            own = addends[at]
            lane, first, second = addends_of(sample, rows[at])
            own[0] = first
            own[1] = second
            own[2] = lane
            own[3] = rows[at] * cells.shape[1]
            prefetch(cells, own[3])
    filled = addends[: len(rows)]
    rule_out(criterion.impurity, counter.screen, sample, rules, criterion, filled, tried)


def _close_dense(counter: DenseCounter, sample: Sample, rules: Rules, node: Node) -> None:
    for column in node.tried:
        counter.screen.is_out[np.uint32(column)] = False


def _list_dense(
    counter: DenseCounter,
    sample: Sample,
    rows: Array,
    column: int,
    totals: Counts,
    listing: Listing,
) -> np.int64:
    addends, sums, marks, coarse, _ = counter
    bins, running = listing
    cells = flat(sample.bins.cells)[column:]
    n_lanes = count_lanes(sample.lanes)
    for at in range(len(rows)):
        held = np.uint64(cells[np.uint64(addends[at, 3])])
        cell = held * n_lanes + (np.uint64(addends[at, 2]) if n_lanes > 2 else np.uint64(0))
        store(sums, cell, add(load(sums, cell, 2), load(addends, 4 * at, 2)))
        marks[held] = 1
        if cells.itemsize > 1:
            coarse[held >> _SIX] = 1
    count = np.uint64(0)
    both = pair(0, 0)
    for top in range(0, len(coarse), 64):
        groups = np.uint64(15)
        if cells.itemsize > 1:
            groups = lanes_equal(load(coarse, top, 64), 1)
            store(coarse, top, splat(np.uint8(0), 64))
        while groups:
            start = 64 * (top + lowest_bit(groups))
            groups = groups & (groups - _ONE)
            bits = lanes_equal(load(marks, start, 64), 1)
            store(marks, start, splat(np.uint8(0), 64))
            while bits:
                held = np.uint64(start + lowest_bit(bits))
                bits = bits & (bits - _ONE)
                bins[count] = held
                count = count + _ONE
                cell = held * n_lanes
                line = count * n_lanes
                both = add(both, load(sums, cell, 2))
                store(running, line, both)
                store(sums, cell, pair(0, 0))
                for lane in range(np.uint64(2), n_lanes):
                    running[line + lane] = running[line - n_lanes + lane] + sums[cell + lane]
                    sums[cell + lane] = 0
    return np.int64(count)


def _open_bits(counter: BitCounter, sample: Sample, rules: Rules, node: Node) -> None:
    words, addends, varying = counter
    table = sample.bins.words
    rows = node.rows
    for at in range(len(rows)):
        if len(rows) > NEAR:
            ahead = row_ahead(rows, at)
            fetch_addends(sample, ahead)
            prefetch(table, ahead * table.shape[1])
        _, addends[0, at], addends[1, at] = addends_of(sample, rows[at])
    for lane in range(2):
        store(addends[lane], len(rows), splat(np.uint64(0), _LANES))
    for word in range(table.shape[1]):
        some = np.uint64(0)
        every = ~np.uint64(0)
        own = words[word]
        for at in range(len(rows)):
            own[at] = bits = table[rows[at], word]
            some = some | bits
            every = every & bits
        varying[word] = some & ~every


def _list_bits(
    counter: BitCounter, sample: Sample, rows: Array, column: int, totals: Counts, listing: Listing
) -> int:
    words = counter.words[column >> 6]
    bit = _ONE << (np.uint64(column) & _LOW)
    weights = amounts = splat(np.uint64(0), _LANES)
    for at in range(0, len(rows), _LANES):
        own = load(words, at, _LANES)
        weights = add(weights, unless_set(load(counter.addends[0], at, _LANES), own, bit))
        amounts = add(amounts, unless_set(load(counter.addends[1], at, _LANES), own, bit))
    listing.running[2] = sum_lanes(weights)
    listing.running[3] = sum_lanes(amounts)
    return 2


def _open_sparse(counter: SparseCounter, sample: Sample, rules: Rules, node: Node) -> None:
    bins = sample.bins
    rows = node.rows
    add_rows(sample, rows, 1, counter.histogram)
    for row in rows:
        for column in bins.columns[bins.starts[row] : bins.starts[row + 1]]:
            counter.varying[np.uint64(column) >> _SIX] |= _ONE << (np.uint64(column) & _LOW)


def _list_sparse(
    counter: SparseCounter,
    sample: Sample,
    rows: Array,
    column: int,
    totals: Counts,
    listing: Listing,
) -> int:
    return list_histogram(sample.bins, sample, counter.histogram, column, totals, listing)


def _close_sparse(counter: SparseCounter, sample: Sample, rules: Rules, node: Node) -> None:
    bins = sample.bins
    slots = sample.columns.slots
    totals = node.criterion.totals
    for row in node.rows:
        for entry in range(bins.starts[row], bins.starts[row + 1]):
            column = bins.columns[entry]
            counter.varying[column >> 6] = 0
            for held in bins.bins[entry], bins.zero_bins[column]:
                for lane in range(len(totals)):
                    counter.histogram[(slots[column] + held) * len(totals) + lane] = 0


def _close_nothing(counter: BitCounter, sample: Sample, rules: Rules, node: Node) -> None:
    pass


def _passed_screen(counter: DenseCounter, column: int) -> bool:
    return not counter.screen.is_out[np.uint64(column)]


def _is_marked(counter: BitCounter | SparseCounter, column: int) -> bool:
    return counter.varying[np.uint64(column) >> _SIX] >> (np.uint64(column) & _LOW) & _ONE != 0


open_node = step_by_type(
    DenseCounter=_open_dense, BitCounter=_open_bits, SparseCounter=_open_sparse
)
may_win = step_by_type(DenseCounter=_passed_screen, BitCounter=_is_marked, SparseCounter=_is_marked)
list_rows = step_by_type(
    DenseCounter=_list_dense, BitCounter=_list_bits, SparseCounter=_list_sparse
)
close_node = step_by_type(
    DenseCounter=_close_dense, BitCounter=_close_nothing, SparseCounter=_close_sparse
)
