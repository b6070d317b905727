"""The sums of a large node for every bin of every column: slots × lanes, flat.

A split counts only its smaller child. The larger's histogram is what is left of the parent's.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Codes, Counts, Words, kernel, long_kernel, step, step_by_type
from fastml.runtime._vectors import (
    add,
    interleave,
    load,
    lowest_bit,
    pair,
    prefetch,
    splat,
    spread,
    store,
    subtract,
    widen,
)
from fastml.tree.growth._statistic import ManyLanes, Statistic, add_pair, count_lanes, row_sums
from fastml.tree.table._bit_counts import BYTE_LIMIT, count_in_bytes, count_in_words
from fastml.tree.table._block import Targets
from fastml.tree.table._storage import Bins, Bits, Columns, Dense, Sparse

_AHEAD = 12  # Rows between asking for one and using it.
NEAR = 1024  # A node of so few rows is in the cache already.


class Ones(NamedTuple):
    """For each row of bits, the columns that are set: quicker to add up if they are few."""

    starts: Counts
    columns: Codes


class Sample(NamedTuple):
    """All that a kernel reads of the training rows.

    If there are two lanes, `addends` may hold what each row adds to them, side by side.
    """

    bins: Any
    columns: Columns
    targets: Targets
    statistic: Statistic
    lanes: ManyLanes | None
    ones: Ones = Ones(np.empty(0, np.int64), np.empty(0, np.int32))
    addends: Counts = np.empty(0, np.int64)

    @classmethod
    def of(cls, bins: Bins, columns: Columns, targets: Targets, statistic: Statistic) -> "Sample":
        """Steps are chosen by the type of `lanes`, so a fit compiles only those that it has."""
        lanes = ManyLanes(statistic.n_lanes) if statistic.n_lanes > 2 else None
        return cls(bins, columns, targets, statistic, lanes)


class Listing(NamedTuple):
    """The bins of one column that hold rows of a node, and cumulative sums over them.

    Line i of `running` has the sums of the first i of the `bins`. Line 0 stays zero.
    """

    bins: Codes
    running: Counts


@step
def addends_of(sample: Sample, row: int) -> tuple[np.uint64, int, int | np.int64]:
    """The first of the row's two lanes, and what it adds to each."""
    if len(sample.addends):
        at = np.uint64(2) * np.uint64(row)
        return np.uint64(0), sample.addends[at], sample.addends[at + np.uint64(1)]
    return row_sums(sample.targets, sample.statistic, row)


@step
def row_ahead(rows: Array, at: int) -> np.int64:
    """The row to ask for while the one at the place `at` is in use."""
    return np.int64(rows[np.uint64(min(at + _AHEAD, len(rows) - 1))])


@step
def fetch_addends(sample: Sample, row: int) -> None:
    targets = sample.targets
    if len(sample.addends):
        prefetch(sample.addends, 2 * row)
    elif len(targets.values):
        prefetch(targets.values, row)
    else:
        prefetch(targets.codes, row)
    if len(targets.weights):
        prefetch(targets.weights, row)


def _add_dense(bins: Dense, sample: Sample, rows: Array, sign: int, histogram: Counts) -> None:
    slots = sample.columns.slots
    width = bins.cells.shape[1]
    n_lanes = count_lanes(sample.lanes)
    for at in range(len(rows)):
        ahead = row_ahead(rows, at)
        prefetch(bins.cells, ahead * width)
        prefetch(bins.cells, ahead * width + width - 1)
        fetch_addends(sample, ahead)
        lane, first, second = addends_of(sample, rows[at])
        cells = bins.cells[rows[at]]
        first = sign * first
        second = sign * second
        origin = lane if n_lanes > 2 else np.uint64(0)
        for column in range(width):
            slot = np.uint64(slots[column]) + np.uint64(cells[column])
            add_pair(histogram, origin + slot * n_lanes, first, second)


@step
def _sum_weights(sample: Sample, run: Array, word: int, sign: int) -> Any:
    """For the 64 columns of a word, the weight of their ones. Plain rows are counted in bytes."""
    words = sample.bins.words
    weights = sample.targets.weights
    if len(weights):
        counts = count_in_words(words, word, run, weights)
    else:
        counts = widen(count_in_bytes(words, word, run, None), weights)
    return counts if sign > 0 else subtract(splat(np.int64(0), 64), counts)


@step
def _add_words(sample: Sample, rows: Array, sign: int, n_words: int, histogram: Counts) -> None:
    """The sums of a word's 64 columns stay in registers over a run of rows."""
    words = sample.bins.words
    for start in range(0, len(rows), BYTE_LIMIT):
        run = rows[start : start + BYTE_LIMIT]
        for word in range(n_words):
            amounts = splat(np.int64(0), 64)
            for at, row in enumerate(run):
                ahead = row_ahead(rows, start + at + _AHEAD)
                fetch_addends(sample, ahead)
                prefetch(words, ahead * words.shape[1] + word)
                amount = addends_of(sample, row)[2]
                amounts = add(amounts, spread(words[row, word], sign * amount))
            sums = interleave(_sum_weights(sample, run, word, sign), amounts)
            store(histogram, 128 * word, add(load(histogram, 128 * word, 128), sums))


def _add_bits(bins: Bits, sample: Sample, rows: Array, sign: int, histogram: Counts) -> None:
    """For regression, which has two lanes. Classes on bits are counted by their own builders."""
    n_lanes = np.uint64(2)
    width = bins.words.shape[1]
    starts, columns = sample.ones
    n_done = 0
    if not len(starts):
        n_done = len(histogram) // 128
        _add_words(sample, rows, sign, n_done, histogram)
    for at in range(len(rows) if n_done < width else 0):
        ahead = row_ahead(rows, at)
        fetch_addends(sample, ahead)
        _, first, second = addends_of(sample, rows[at])
        words = bins.words[rows[at]]
        first = sign * first
        second = sign * second
        if len(starts):
            for entry in range(starts[ahead], starts[ahead + 1] + 15, 16):
                prefetch(columns, entry)
            for column in columns[starts[rows[at]] : starts[rows[at] + 1]]:
                add_pair(histogram, np.uint32(column) * n_lanes, first, second)
            continue
        prefetch(bins.words, ahead * width)
        for word in range(n_done, width):
            bits = words[word]
            origin = np.uint64(64 * word) * n_lanes
            while bits:
                add_pair(histogram, origin + np.uint64(lowest_bit(bits)) * n_lanes, first, second)
                bits &= bits - np.uint64(1)


def _add_sparse(bins: Sparse, sample: Sample, rows: Array, sign: int, histogram: Counts) -> None:
    slots = sample.columns.slots
    n_lanes = count_lanes(sample.lanes)
    for row in rows:
        lane, first, second = addends_of(sample, row)
        for entry in range(np.uint64(bins.starts[row]), np.uint64(bins.starts[row + 1])):
            slot = np.uint64(slots[np.uint32(bins.columns[entry])] + bins.bins[entry])
            add_pair(histogram, slot * n_lanes + lane, sign * first, sign * second)


_add_by_storage = step_by_type(Dense=_add_dense, Bits=_add_bits, Sparse=_add_sparse)


@step
def add_rows(sample: Sample, rows: Array, sign: int, histogram: Counts) -> None:
    """Add the rows to a histogram, or take them out of it if the `sign` is -1."""
    _add_by_storage(sample.bins, sample, rows, sign, histogram)


@kernel
def _list_ones(words: Words, columns: Codes) -> None:
    count = 0
    for row in words:
        for word, bits in enumerate(row):
            while bits:
                columns[count] = 64 * word + lowest_bit(bits)
                count = count + 1
                bits = bits & (bits - np.uint64(1))


def with_ones(sample: Sample) -> Sample:
    """For many trees, if the list is at most twice as large as the bits."""
    if not isinstance(sample.bins, Bits):
        return sample
    starts = np.append(
        0, np.cumsum(np.bitwise_count(sample.bins.words).sum(axis=1, dtype=np.int64))
    )
    if starts[-1] > 4 * sample.bins.words.size:
        return sample
    _list_ones(sample.bins.words, columns := np.empty(starts[-1], np.int32))
    return sample._replace(ones=Ones(starts, columns))


@long_kernel
def count_rows(sample: Sample, rows: Array, histogram: Counts, totals: Counts) -> None:
    """Add `rows` to the totals, and to the histogram unless it is empty."""
    if len(histogram):
        add_rows(sample, rows, 1, histogram)
    for row in rows:
        lane, first, second = addends_of(sample, row)
        add_pair(totals, lane, first, second)


@step
def _list_slots(cells: Counts, n_lanes: np.uint64, listing: Listing) -> np.int64:
    """List the bins of one column's stretch of a histogram. Returns their number."""
    bins, running = listing
    count = np.uint64(0)
    one = np.uint64(1)
    sums = pair(0, 0)
    for held in range(np.uint64(len(cells)) // n_lanes):
        at = held * n_lanes
        line = (count + one) * n_lanes
        filled = cells[at] | cells[at + one]
        sums = add(sums, load(cells, at, 2))
        bins[count] = held
        store(running, line, sums)
        for lane in range(np.uint64(2), n_lanes):
            running[line + lane] = running[line - n_lanes + lane] + cells[at + lane]
            filled |= cells[at + lane]
        count += np.uint64(filled != 0)
    return np.int64(count)


def _list_dense(
    _: Dense, sample: Sample, histogram: Counts, column: int, totals: Counts, listing: Listing
) -> int:
    slots = sample.columns.slots
    cells = histogram[slots[column] * len(totals) : slots[column + 1] * len(totals)]
    return _list_slots(cells, count_lanes(sample.lanes), listing)


def _list_bits(
    _: Bits, sample: Sample, histogram: Counts, column: int, totals: Counts, listing: Listing
) -> int:
    ones = zeros = 0
    for lane in range(len(totals)):
        count = histogram[np.uint64(column * len(totals) + lane)]
        listing.running[len(totals) + lane] = totals[lane] - count
        ones = ones | count
        zeros = zeros | (totals[lane] - count)
    return 2 if ones and zeros else 0


def _list_sparse(
    bins: Sparse, sample: Sample, histogram: Counts, column: int, totals: Counts, listing: Listing
) -> int:
    """The bin of zero first gets what the entries leave of the totals."""
    slots = sample.columns.slots
    cells = histogram[slots[column] * len(totals) : slots[column + 1] * len(totals)]
    for lane in range(len(totals)):
        rest = totals[lane]
        for held in range(len(cells) // len(totals)):
            rest -= cells[np.uint64(held * len(totals) + lane)]
        cells[bins.zero_bins[column] * len(totals) + lane] += rest
    return _list_slots(cells, count_lanes(sample.lanes), listing)


list_histogram = step_by_type(Dense=_list_dense, Bits=_list_bits, Sparse=_list_sparse)
