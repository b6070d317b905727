"""Grow a subtree depth first, on one thread.

A node is a span of row numbers, which a split partitions in place. The stack holds the nodes that
may still split. The smaller child goes on top, so the node at height h has at most n / 2^h of the n
rows, and only the lowest few are large enough to have a histogram.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml.data._hashing import mix
from fastml.runtime._jit import Array, Counts, Words, long_kernel, step, step_by_type
from fastml.tree.growth._column_draws import ColumnShuffle, draw, first_state, put_back
from fastml.tree.growth._counters import Node, close_node, list_rows, may_win, open_node
from fastml.tree.growth._criterion import (
    NO_SCORE,
    Criterion,
    Entropy,
    Impurity,
    SquaredError,
    criterion_of,
)
from fastml.tree.growth._histogram import NEAR, Sample, add_rows, addends_of, list_histogram
from fastml.tree.growth._nodes import AMONG, LEAF, Nodes, Split, add_children, bin_range
from fastml.tree.growth._rules import Rules, may_split
from fastml.tree.growth._splitters import Best, Splitter, try_column
from fastml.tree.table._storage import bin_of, fetch_bin

NODE, DEPTH, START, STOP, SEED = range(5)
_FAR = 64  # Rows between asking for a cell and using it.
_NO_SPLIT = Split(LEAF, 0, 0)
_NODE_WORK = 64  # What choosing a split costs, in rows.


class RowNumbers(NamedTuple):
    """Row numbers, and as much room again for partitioning them.

    A split between two leaves skips that, unless the numbers are to end up sorted `by_leaf`.
    """

    numbers: Array
    spare: Array
    by_leaf: bool = False


class Stack(NamedTuple):
    """An entry of at least `large` rows has the histogram of its height."""

    entries: Counts  # Heights × (NODE, DEPTH, START, STOP, SEED).
    histograms: Counts
    large: int


class Scratch(NamedTuple):
    """One thread's."""

    counter: Any
    splitter: Splitter
    impurity: Impurity
    shuffle: ColumnShuffle


def _classes_are_pure(_: Entropy, sample: Sample, criterion: Criterion, rows: Array) -> bool:
    """A node of one class never comes this far: `may_split` has closed it."""
    return False


def _numbers_are_pure(_: SquaredError, sample: Sample, criterion: Criterion, rows: Array) -> bool:
    """Whether the targets differ by no more than rounding."""
    values = sample.targets.values
    if not len(values) or not len(rows):
        return False
    if len(sample.addends):  # They are in the cache, and mostly settle it.
        _, weight, amount = addends_of(sample, rows[0])
        _, other_weight, other = addends_of(sample, rows[-1])
        if abs(amount / weight - other / other_weight) > 16 * criterion.tie:
            return False
    first = values[rows[0]]
    margin = max(criterion.tie / sample.statistic.scale, 2.0**-51 * abs(first))
    for row in rows:  # noqa: SIM110  Kernels have no generators.
        if abs(values[row] - first) > margin:
            return False
    return True


_is_pure = step_by_type(Entropy=_classes_are_pure, SquaredError=_numbers_are_pure)


@step
def _find_split(
    sample: Sample, rules: Rules, scratch: Scratch, node: tuple[Array, Counts, Counts, np.uint64]
) -> Split:
    """`node` is its rows, its histogram or an empty one, its sums and its seed."""
    rows, histogram, totals, seed = node
    counter, splitter, impurity, shuffle = scratch
    criterion = criterion_of(impurity, sample.statistic, rules, totals)
    best = Best(NO_SCORE, _NO_SPLIT)
    if _is_pure(impurity, sample, criterion, rows):
        return best.split
    tried = 0
    state = first_state(seed)
    columns = shuffle.columns
    for at in range(rules.n_drawn):
        state = draw(shuffle, state, at)
    own = Node(rows, criterion, columns[: rules.n_drawn or len(columns)])
    if not len(histogram):
        open_node(counter, sample, rules, own)
    while tried < len(own.tried) or (tried < len(columns) and best.score < 0):
        if tried >= len(own.tried):
            state = draw(shuffle, state, tried)
        column = np.int64(columns[tried])
        count = 0
        tried = tried + 1
        if len(histogram):
            count = list_histogram(sample.bins, sample, histogram, column, totals, splitter.listing)
        elif may_win(counter, column):
            count = list_rows(counter, sample, rows, column, totals, splitter.listing)
        if count > 1:
            best = try_column(
                sample.bins, sample.columns, splitter, criterion, rules, (column, count), best
            )
    if not len(histogram):
        close_node(counter, sample, rules, own)
    put_back(shuffle, tried if rules.n_drawn else 0)
    if best.score + criterion.tie < criterion.least:
        return _NO_SPLIT
    return best.split


@step
def _says_yes(split: Split, levels: Words, held: np.uint32) -> np.uint64:
    if split.form == AMONG:
        return levels[np.uint64(split.cut), held >> 6] >> np.uint64(held & 63) & np.uint64(1)
    first, span = bin_range(split)
    return np.uint64(np.uint32(held - first) < span)


@step
def _partition(sample: Sample, split: Split, levels: Words, rows: Array, spare: Array) -> np.int64:
    """Put the "no" rows first, keep the order on both sides, and return their number."""
    n_yes = np.uint64(0)
    later = rows[_FAR if len(rows) > NEAR else len(rows) :]
    for at in range(np.uint64(len(later))):
        fetch_bin(sample.bins, later[at], split.column)
        rows[at - n_yes] = spare[n_yes] = row = rows[at]
        n_yes += _says_yes(split, levels, bin_of(sample.bins, row, split.column))
    for at in range(np.uint64(len(later)), np.uint64(len(rows))):
        rows[at - n_yes] = spare[n_yes] = row = rows[at]
        n_yes += _says_yes(split, levels, bin_of(sample.bins, row, split.column))
    n_no = len(rows) - np.int64(n_yes)
    moved = rows[n_no:]
    for at in range(len(moved)):
        moved[at] = spare[at]
    return n_no


@step
def _count_children(
    sample: Sample, stack: Stack, top: int, smaller: Array, wanted: tuple[bool, bool]
) -> None:
    """Leave the `wanted` histograms of the larger and the smaller child, from `top` upward."""
    parent = stack.histograms[top]
    keep_larger, keep_smaller = wanted
    own = stack.histograms[top + (keep_larger and keep_smaller)]
    for at in range(len(own) if keep_smaller else 0):
        own[at] = 0
    add_rows(sample, smaller, 1 if keep_smaller else -1, own)
    for at in range(len(own) if keep_larger and keep_smaller else 0):
        parent[at] -= own[at]


@long_kernel
def grow_nodes(
    sample: Sample,
    rules: Rules,
    rows: RowNumbers,
    nodes: Nodes,
    stack: Stack,
    scratch: Scratch,
    progress: tuple[int, int, int, int, Counts],
) -> tuple[int, int]:
    """Split until the stack is empty, `nodes` is full or the budget of rows is spent.

    `progress` is the stack's bottom and top, the number of nodes, the budget and the pace at which
    it is spent. Returns the new top and number of nodes.
    """
    bottom, top, n_nodes, budget, pace = progress
    entries = stack.entries
    winner = scratch.splitter.winner
    while top >= bottom and n_nodes + 2 <= len(nodes.sums) and budget > 0:
        node, depth = entries[top, NODE], entries[top, DEPTH]
        start = entries[top, START]
        stop = entries[top, STOP]
        seed = np.uint64(entries[top, SEED])
        own = rows.numbers[start:stop]
        totals = nodes.sums[node]
        is_large = stop - start >= stack.large
        histogram = stack.histograms[top] if is_large else totals[:0]
        budget = budget - (len(own) + _NODE_WORK) * pace[0]
        top = top - 1
        if not may_split(sample.statistic, rules, totals, depth):
            continue
        split = _find_split(sample, rules, scratch, (own, histogram, totals, seed))
        if split.column == LEAF:
            continue
        if split.form == AMONG:
            split = Split(split.column, split.form, node)
            for word in range(len(winner.levels)):
                nodes.splits.levels[node, word] = winner.levels[word]
        no = n_nodes
        n_nodes = n_nodes + 2
        add_children(nodes, node, split, no)
        for lane in range(len(totals)):
            nodes.sums[no, lane] = winner.no[lane]
            nodes.sums[no + 1, lane] = totals[lane] - winner.no[lane]
        is_open = (
            may_split(sample.statistic, rules, nodes.sums[no], depth + 1),
            may_split(sample.statistic, rules, nodes.sums[no + 1], depth + 1),
        )
        if not (is_open[0] or is_open[1] or rows.by_leaf):
            continue
        middle = start + _partition(sample, split, nodes.splits.levels, own, rows.spare[start:stop])
        bounds = (start, middle, stop)
        smaller = np.int64(2 * middle > start + stop)
        n_smaller = bounds[smaller + 1] - bounds[smaller]
        keep_larger = is_open[1 - smaller] and len(own) - n_smaller >= stack.large
        keep_smaller = is_open[smaller] and n_smaller >= stack.large
        if keep_larger or keep_smaller:
            few = rows.numbers[bounds[smaller] : bounds[smaller + 1]]
            _count_children(sample, stack, top + 1, few, (keep_larger, keep_smaller))
        for side in 1 - smaller, smaller:
            if is_open[side] and bounds[side + 1] - bounds[side] > 1:
                top += 1
                entries[top, NODE] = no + side
                entries[top, DEPTH] = depth + 1
                entries[top, START], entries[top, STOP] = bounds[side], bounds[side + 1]
                entries[top, SEED] = mix(seed, side)
    return top, n_nodes
