"""Grow a subtree depth first, on one thread.

The stack holds the nodes that may still split, each with its spans and its table of counts. A
split counts only its smaller child, and leaves the larger in the parent's place by subtraction.
The smaller goes on top, so a stack over n rows is never deeper than log2(n) + 2.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Codes, Counts, Words, kernel, step
from fastml.runtime._threads import thread_count
from fastml.runtime._vectors import flat, load, splat, store, subtract
from fastml.tree.growth._nodes import (
    ABOVE,
    ABOVE_OR_MISSING,
    LEAF,
    Nodes,
    Split,
    add_children,
    blank_nodes,
    with_room,
)
from fastml.tree.growth._rules import Rules, is_open, may_split
from fastml.tree.growth._statistic import Statistic
from fastml.tree.growth._threads import Grown, grow_on_threads
from fastml.tree.growth.bits._gain import BitNode, Scan, choose_split, with_labels
from fastml.tree.growth.bits._partition import RUN, count_set, partition
from fastml.tree.growth.bits._short_rows import HELD_WORDS, partition_short_rows, suits_vectors
from fastml.tree.growth.bits._shortlist import RoughCosts, shortlist
from fastml.tree.table._bit_counts import GroupedRows, blank_carries, count_span, is_weighted
from fastml.tree.table._grouping import GroupCounts, Packed, blank_tables, group_and_count
from fastml.tree.table._storage import Columns

_NODE_WORK = 64  # What choosing a split costs, in rows.
_BUDGET_WORDS = 2**24  # Between two looks for Ctrl-C: some hundredths of a second.
SHARED_WORDS = 2**15  # A smaller tree is done before a second thread has started.


class BitStack(NamedTuple):
    node: Counts
    depth: Counts
    spans: Counts
    tables: Counts


class Room(NamedTuple):
    """Scratch for the two ways to split a span, and for counting one."""

    strays: Counts
    held: Words
    carries: Words

    @classmethod
    def blank(cls) -> "Room":
        return cls(np.empty((2, RUN), np.int64), np.empty(HELD_WORDS, np.uint64), blank_carries())


@step
def _count_rows(spans: Counts) -> int:
    count = 0
    for label in range(len(spans)):
        count += spans[label, 1] - spans[label, 0]
    return count


@step
def record_split(
    nodes: Nodes, rules: Rules, node: BitNode, place: tuple[int, int, int], column: int
) -> tuple[bool, bool]:
    """`place` is the node, its "no" child and their depth. Returns whether each child may split."""
    parent, no, depth = place
    n_classes = len(node.totals)
    sums = flat(nodes.sums)[np.uint64(no * n_classes) :]
    for at in range(n_classes):
        store(sums, 2 * at, splat(sums.dtype.type(0), 2))
    no_size = yes_size = no_most = yes_most = 0
    for label in node.labels:
        ones = node.table[np.uint64(label), np.uint64(column)]
        zeros = node.totals[np.uint64(label)] - ones
        sums[np.uint64(label)] = zeros
        sums[np.uint64(n_classes + label)] = ones
        no_size = no_size + zeros
        no_most = max(no_most, zeros)
        yes_size = yes_size + ones
        yes_most = max(yes_most, ones)
    form = ABOVE_OR_MISSING if rules.tries_missing and yes_size > no_size else ABOVE
    add_children(nodes, parent, Split(column, form, 1), no)
    return is_open(rules, no_size, no_most, depth), is_open(rules, yes_size, yes_most, depth)


@step
def _split_rows(rows: GroupedRows, stack: BitStack, top: int, attribute: int, room: Room) -> int:
    """Leave the larger side's spans at `top` and the smaller's above. Returns the smaller side."""
    large = stack.spans[top]
    small = stack.spans[top + 1]
    for label in range(len(large)):
        start, stop = large[label, 0], large[label, 1]
        n_yes = 0
        if start < stop:
            words = rows.words[start:stop]
            n_yes = (
                count_set(words, attribute)
                if is_weighted(rows)
                else stack.tables[top, label, attribute]
            )
            if 0 < n_yes < len(words) and suits_vectors(words):
                partition_short_rows(words, attribute, room.held)
            elif n_yes:
                partition(words, len(words) - n_yes, attribute, room.strays)
        large[label, 1] = small[label, 0] = stop - n_yes
        small[label, 1] = stop
    if _count_rows(small) <= _count_rows(large):
        return 1
    for label in range(len(large)):
        for end in range(2):
            large[label, end], small[label, end] = small[label, end], large[label, end]
    return 0


@step
def _count_smaller(
    rows: GroupedRows, spans: Counts, room: Room, table: Counts, parent: Counts, deduct: bool
) -> None:
    for label in range(len(spans)):
        if spans[label, 0] < spans[label, 1]:
            counts, rest = table[label], parent[label]
            count_span(rows, spans[label, 0], spans[label, 1], room.carries, counts)
            if deduct:
                for at in range(0, len(counts), 32):
                    store(rest, at, subtract(load(rest, at, 32), load(counts, at, 32)))


@kernel
def grow_nodes(
    rows: GroupedRows,
    statistic: Statistic,
    rules: Rules,
    nodes: Nodes,
    stack: BitStack,
    scratch: tuple[Scan, RoughCosts, Room],
    progress: tuple[int, int, int, int, Counts],
) -> tuple[int, int]:
    """As the general builder's."""
    scan, rough, room = scratch
    bottom, top, n_nodes, budget, pace = progress
    if n_nodes == 1 and not may_split(statistic, rules, nodes.sums[0], stack.depth[0]):
        return bottom - 1, n_nodes
    while top >= bottom and n_nodes + 2 <= len(nodes.sums) and budget > 0:
        node = stack.node[top]
        depth = stack.depth[top] + 1
        table = stack.tables[top]
        n_rows = _count_rows(stack.spans[top])
        budget -= (n_rows + _NODE_WORK) * pace[0]
        counted = with_labels(table, nodes.sums[node], scan)
        shortlist(counted, rules.min_leaf, rough, scan.candidates)
        attribute = choose_split(counted, rules, scan)
        if attribute == LEAF:
            top -= 1
            continue
        no = n_nodes
        n_nodes = n_nodes + 2
        are_open = record_split(nodes, rules, counted, (node, no, depth), attribute)
        if not are_open[0] and not are_open[1]:
            top -= 1
            continue
        small = _split_rows(rows, stack, top, attribute, room)
        small_spans = stack.spans[top + 1]
        keep_large = are_open[1 - small]
        stack.node[top] = no + 1 - small
        stack.depth[top] = depth
        slot = top + keep_large
        _count_smaller(rows, small_spans, room, stack.tables[slot], table, keep_large)
        if are_open[small]:
            top = slot
            stack.node[top] = no + small
            stack.depth[top] = depth
            for label in range(len(small_spans)):
                for end in range(2):
                    stack.spans[top, label, end] = small_spans[label, end]
    return top, n_nodes


class _BitRoot(NamedTuple):
    counted: GroupCounts
    depth: int


class _BitBuilder:
    def __init__(
        self, rows: GroupedRows, usable: Codes, setting: tuple[Statistic, Rules], root: _BitRoot
    ) -> None:
        spans, totals, table = root.counted
        n_rows = int((spans[:, 1] - spans[:, 0]).sum())
        height = n_rows.bit_length() + 2
        node, depth = np.empty((2, height), np.int64)
        tables = blank_tables(height, len(spans), rows.n_words)
        self._stack = stack = BitStack(
            node, depth, np.empty((height, *spans.shape), np.int64), tables
        )
        stack.node[0] = 0
        stack.depth[0] = root.depth
        stack.spans[0] = spans
        stack.tables[0] = table
        self._fixed = rows, *setting
        scan = Scan.blank(rows.n_words, len(spans))
        rough = RoughCosts.blank(rows.n_words, usable)
        self._scratch = scan, rough, Room.blank()
        self._budget = max(1, _BUDGET_WORDS // ((rows.n_words + 1) * (1 + len(spans) // 8)))
        self.nodes = blank_nodes(min(2 * n_rows + 1, 2049), totals, 0)

    def advance(self, bottom: int, top: int, n_nodes: int, pace: Counts) -> tuple[int, int]:
        self.nodes = with_room(self.nodes, n_nodes, 2)
        progress = bottom, top, n_nodes, self._budget, pace
        return grow_nodes(*self._fixed, self.nodes, self._stack, self._scratch, progress)

    def give_away(self, height: int) -> tuple[int, _BitRoot]:
        stack = self._stack
        node = int(self._stack.node[height])
        counted = GroupCounts(stack.spans[height], self.nodes.sums[node], stack.tables[height])
        return node, _BitRoot(counted, int(stack.depth[height]))


def as_histogram(table: Counts, columns: Columns) -> Counts:
    """A table of classes × bits as slots × classes."""
    return table[..., : len(columns.kinds)].swapaxes(-1, -2)


def grow_from_bits(
    blocks: Sequence[Packed],
    columns: Columns,
    statistic: Statistic,
    rules: Rules,
    answer_of_class: Codes | None,
    depth: int = 0,
) -> Grown:
    if answer_of_class is None:
        answer_of_class = np.arange(statistic.n_classes, dtype=np.int32)
    rows, counted = group_and_count(blocks, answer_of_class, statistic.n_classes)
    root = _BitRoot(counted, depth)
    threads = thread_count() if rows.words.size > SHARED_WORDS else 1
    piece = grow_on_threads(
        lambda at: _BitBuilder(rows, columns.usable, (statistic, rules), at), root, threads
    )
    return Grown(piece, as_histogram(root.counted.table, columns))
