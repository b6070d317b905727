"""Grow one tree depth first, on one thread.

The stack holds the nodes that may still split. Each has a table of classes × columns, and a span
for just the classes that it has, which in a small node are few. A split counts only its smaller
child, and leaves the larger in the parent's place by subtraction.
"""

from typing import NamedTuple

import numpy as np

from fastml.data._folds import rows_by_fold
from fastml.data._hashing import mix
from fastml.forest.bits._rows import DrawnRows, bring_forward, count_span
from fastml.runtime._jit import Array, Counts, Words, kernel, step
from fastml.runtime._threads import checkpoint
from fastml.tree.growth._column_draws import ColumnShuffle, draw, first_state, put_back
from fastml.tree.growth._nodes import LEAF, Nodes, blank_nodes, first_nodes, with_room
from fastml.tree.growth._rules import Rules, is_open
from fastml.tree.growth.bits._builder import record_split
from fastml.tree.growth.bits._gain import BitNode, Scan, choose_among
from fastml.tree.table._block import Block
from fastml.tree.table._grouping import blank_tables
from fastml.tree.table._storage import Columns, take_bins

NODE, DEPTH, SEED, N_SPANS = range(4)
LABEL, START, STOP = range(3)
_NODE_WORK = 64  # What choosing a split costs, in rows.
_BUDGET_WORDS = 2**23  # Between two looks for Ctrl-C: some milliseconds.
_FIRST_SUMS = 2**18


class Order(NamedTuple):
    """Where each row of the sorted table came from, and the row at which each class starts."""

    rows: Array
    starts: Counts


class BaggedStack(NamedTuple):
    entries: Counts  # Heights × (NODE, DEPTH, SEED, N_SPANS).
    spans: Counts  # Heights × spans × (LABEL, START, STOP).
    tables: Counts


class BaggedScratch(NamedTuple):
    shuffle: ColumnShuffle
    scan: Scan
    sides: Counts  # The spans of a split's "no" side and of its "yes" side, empty ones included.


@kernel
def make_root(
    rows: DrawnRows, rules: Rules, nodes: Nodes, stack: BaggedStack, drawn: tuple[Array, Order, int]
) -> int:
    """Make the root, and return the stack's top.

    `drawn` is the weights of the rows before they were sorted, their order, and the tree's seed.
    """
    weights, order, seed = drawn
    totals = nodes.sums[0]
    n_spans = stop = size = majority = 0
    for label in range(len(totals)):
        start = stop
        total = 0
        for row in range(np.uint64(order.starts[label]), np.uint64(order.starts[label + 1])):
            rows.weights[row] = weight = weights[order.rows[row]]
            rows.numbers[np.uint64(stop)] = row
            total = total + weight
            stop = stop + (weight != 0)
        span = stack.spans[0, n_spans]
        line = stack.tables[0, label]
        span[LABEL] = label
        span[START] = start
        span[STOP] = stop
        count_span(rows, rows.numbers[start:stop], total, (line, line), (True, False))
        totals[label] = total
        n_spans = n_spans + (total != 0)
        size = size + total
        majority = max(majority, total)
    entry = stack.entries[0]
    nodes.splits.column[0] = LEAF
    entry[NODE] = 0
    entry[DEPTH] = 0
    entry[SEED] = seed
    entry[N_SPANS] = n_spans
    return 0 if is_open(rules, size, majority, np.int64(0)) else -1


@step
def _can_split(node: BitNode, column: int, min_leaf: int) -> bool:
    """Quicker than costing the column, and on thin bits most columns cannot."""
    size = ones = 0
    for label in node.labels:
        size += node.totals[np.uint64(label)]
        ones += node.table[np.uint64(label), np.uint64(column)]
    return min(ones, size - ones) >= min_leaf


@step
def _choose(node: BitNode, rules: Rules, seed: np.uint64, scratch: BaggedScratch) -> int:
    """The best of the drawn columns. If none of them can split the node, the next that can."""
    shuffle, scan, _ = scratch
    state = first_state(seed)
    best = LEAF
    count = tried = rules.n_drawn or len(shuffle.columns)
    for at in range(count):
        if rules.n_drawn:
            state = draw(shuffle, state, at)
        scan.attributes[at] = shuffle.columns[at]
    while count:
        best, any_can = choose_among(node, count, rules, scan)
        count = 0
        while not (any_can or count) and tried < len(shuffle.columns):
            state = draw(shuffle, state, tried)
            scan.attributes[0] = shuffle.columns[np.uint64(tried)]
            tried = tried + 1
            count = int(_can_split(node, scan.attributes[0], rules.min_leaf))
    put_back(shuffle, tried if rules.n_drawn else 0)
    return best


@step
def _partition(
    rows: DrawnRows, node: BitNode, spans: Counts, column: int, sides: Counts
) -> tuple[int, int]:
    """Fill in both `sides`, and return their numbers of rows."""
    n_rows = n_yes = 0
    for at in range(len(spans)):
        label = np.uint64(spans[at, LABEL])
        start = spans[at, START]
        stop = spans[at, STOP]
        ones = node.table[label, np.uint64(column)]
        zeros = node.totals[label] - ones
        middle = start
        rarer = np.uint64(ones < zeros)
        if min(ones, zeros):
            middle = bring_forward(rows, start, stop, column, rarer)
        front = sides[rarer, at]
        back = sides[rarer ^ np.uint64(1), at]
        front[LABEL] = label
        front[START] = start
        front[STOP] = middle
        back[LABEL] = label
        back[START] = middle
        back[STOP] = stop
        n_rows = n_rows + stop - start
        n_yes = n_yes + sides[1, at, STOP] - sides[1, at, START]
    return n_rows - n_yes, n_yes


@step
def _place(
    stack: BaggedStack, height: int, side: Counts, child: tuple[int, int, np.uint64]
) -> None:
    """Put a `child`, which is a node, its depth and its seed, on the stack."""
    count = 0
    entry = stack.entries[np.uint64(height)]
    spans = stack.spans[np.uint64(height)]
    for at in range(len(side)):
        span = spans[np.uint64(count)]
        start = side[at, START]
        stop = side[at, STOP]
        span[LABEL] = side[at, LABEL]
        span[START] = start
        span[STOP] = stop
        count += start < stop
    entry[NODE], entry[DEPTH], entry[SEED] = child
    entry[N_SPANS] = count


@kernel
def grow_nodes(
    rows: DrawnRows,
    rules: Rules,
    nodes: Nodes,
    stack: BaggedStack,
    scratch: BaggedScratch,
    progress: tuple[int, int, int],
) -> tuple[int, int]:
    """Split until the stack is empty, `nodes` is full or the budget of rows is spent.

    `progress` is the stack's top, the number of nodes and the budget. Returns the new first two.
    """
    top, n_nodes, budget = progress
    sides = scratch.sides
    while top >= 0 and n_nodes + 2 <= len(nodes.sums) and budget > 0:
        entry, table = stack.entries[top], stack.tables[top]
        parent = entry[NODE]
        depth = entry[DEPTH] + 1
        seed = np.uint64(entry[SEED])
        n_spans = entry[N_SPANS]
        top = top - 1
        budget = budget - _NODE_WORK
        spans = stack.spans[top + 1][:n_spans]
        node = BitNode(table, nodes.sums[np.uint64(parent)], spans[:, LABEL])
        column = _choose(node, rules, seed, scratch)
        if column == LEAF:
            continue
        no = n_nodes
        n_nodes = n_nodes + 2
        may_split = record_split(nodes, rules, node, (parent, no, depth), column)
        if not (may_split[0] or may_split[1]):
            continue
        n_no, n_yes = _partition(rows, node, spans, column, sides)
        small = np.int64(n_yes < n_no)
        large = np.int64(n_yes >= n_no)
        if may_split[large]:
            top += 1
            _place(stack, top, sides[large][:n_spans], (no + large, depth, mix(seed, large)))
        _place(stack, top + 1, sides[small][:n_spans], (no + small, depth, mix(seed, small)))
        own = stack.tables[np.uint64(top + 1)]
        totals = nodes.sums[np.uint64(no + small)]
        for span in stack.spans[top + 1][: stack.entries[top + 1, N_SPANS]]:
            label = np.uint64(span[LABEL])
            numbers = rows.numbers[span[START] : span[STOP]]
            wanted = may_split[small], may_split[large]
            count_span(rows, numbers, np.int64(totals[label]), (own[label], table[label]), wanted)
        top = top + may_split[small]
        budget = budget - n_no - n_yes
    return top, n_nodes


class SortedBits(NamedTuple):
    """What all trees share."""

    words: Words
    order: Order
    columns: Columns

    @classmethod
    def of(cls, block: Block, rows: Array, columns: Columns, n_classes: int) -> "SortedBits":
        """Of just the `rows` that a tree can draw."""
        by_class = rows_by_fold(block.targets.codes[rows], n_classes)
        order = Order(rows[np.concatenate(by_class)], np.cumsum([0, *map(len, by_class)]))
        return cls(take_bins(block.bins, order.rows)[0], order, columns)


class BaggedBuilder:
    """One thread's. It grows one tree after another, with sums of a `kind`."""

    def __init__(self, table: SortedBits, rules: Rules, kind: type) -> None:
        self.table = table
        self.rules = rules
        n_rows, n_words = table.words.shape
        n_classes = len(table.order.starts) - 1
        height = n_rows.bit_length() + 1  # The smaller child goes on top.
        entries = np.empty((height, 4), np.int64)
        spans = np.empty((height, n_classes, 3), np.int64)
        self.stack = BaggedStack(entries, spans, blank_tables(height, n_classes, n_words, kind))
        sides = np.empty((2, n_classes, 3), np.int64)
        self.scratch = BaggedScratch(
            ColumnShuffle.of(table.columns), Scan.blank(n_words, n_classes), sides
        )
        capacity = min(2 * n_rows + 1, 3 + _FIRST_SUMS // n_classes)
        self.nodes = blank_nodes(capacity, np.zeros(n_classes, kind), 0)
        self._budget = 1 + _BUDGET_WORDS // ((4 + n_words) * (1 + n_classes // 8))
        self._numbers = np.empty((2, n_rows), np.uint32)

    def blank_rows(self, weights: Array) -> DrawnRows:
        """For weights of the same type."""
        return DrawnRows(
            self.table.words, np.empty(len(self.table.words), weights.dtype), *self._numbers
        )

    def grow(self, weights: Array, seed: int) -> Nodes:
        """`weights` is in the order of the rows before they were sorted."""
        rows = self.blank_rows(weights)
        n_nodes = 1
        top = make_root(rows, self.rules, self.nodes, self.stack, (weights, self.table.order, seed))
        while top >= 0:
            checkpoint()
            self.nodes = with_room(self.nodes, n_nodes, 2)
            state = self.nodes, self.stack, self.scratch
            top, n_nodes = grow_nodes(rows, self.rules, *state, (top, n_nodes, self._budget))
        return first_nodes(self.nodes, n_nodes)
