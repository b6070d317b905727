"""Set the bit builder up: group a copy of the rows by class, and count the root."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Codes, Counts
from fastml.runtime._threads import thread_count
from fastml.tree.growth._nodes import blank_nodes, with_room
from fastml.tree.growth._rules import Rules
from fastml.tree.growth._statistic import Statistic
from fastml.tree.growth._threads import Grown, grow_on_threads
from fastml.tree.growth.bits._builder import Room, Stack, grow_nodes
from fastml.tree.growth.bits._gain import Scan
from fastml.tree.growth.bits._shortlist import RoughCosts
from fastml.tree.table._bit_counts import GroupedRows
from fastml.tree.table._grouping import Counted, Source, blank_tables, group_and_count
from fastml.tree.table._storage import Columns

_BUDGET_WORDS = 2**24  # Between two looks for Ctrl-C: some hundredths of a second.
SHARED_WORDS = 2**15  # A smaller tree is done before a second thread has started.


class _Root(NamedTuple):
    counted: Counted
    depth: int


class _BitBuilder:
    def __init__(
        self, rows: GroupedRows, usable: Codes, setting: tuple[Statistic, Rules], root: _Root
    ) -> None:
        spans, totals, table = root.counted
        n_rows = int((spans[:, 1] - spans[:, 0]).sum())
        height = n_rows.bit_length() + 2
        node, depth = np.empty((2, height), np.int64)
        tables = blank_tables(height, len(spans), rows.n_words)
        self._stack = stack = Stack(node, depth, np.empty((height, *spans.shape), np.int64), tables)
        stack.node[0], stack.depth[0], stack.spans[0], stack.tables[0] = 0, root.depth, spans, table
        self._fixed = rows, *setting
        scan, rough = Scan.blank(rows.n_words, len(spans)), RoughCosts.blank(rows.n_words, usable)
        self._scratch = scan, rough, Room.blank()
        self._budget = max(1, _BUDGET_WORDS // ((rows.n_words + 1) * (1 + len(spans) // 8)))
        self.nodes = blank_nodes(min(2 * n_rows + 1, 2049), totals, 0)

    def advance(self, bottom: int, top: int, n_nodes: int, pace: Counts) -> tuple[int, int]:
        self.nodes = with_room(self.nodes, n_nodes, 2)
        progress = bottom, top, n_nodes, self._budget, pace
        return grow_nodes(*self._fixed, self.nodes, self._stack, self._scratch, progress)

    def give_away(self, height: int) -> tuple[int, _Root]:
        stack, node = self._stack, int(self._stack.node[height])
        counted = Counted(stack.spans[height], self.nodes.sums[node], stack.tables[height])
        return node, _Root(counted, int(stack.depth[height]))


def as_histogram(table: Counts, columns: Columns) -> Counts:
    """A table of classes × bits as slots × classes."""
    return table[..., : len(columns.kinds)].swapaxes(-1, -2)


def grow_from_bits(
    blocks: Sequence[Source],
    columns: Columns,
    statistic: Statistic,
    rules: Rules,
    answer_of_class: Codes | None,
    depth: int = 0,
) -> Grown:
    if answer_of_class is None:
        answer_of_class = np.arange(statistic.n_classes, dtype=np.int32)
    rows, counted = group_and_count(blocks, answer_of_class, statistic.n_classes)
    root = _Root(counted, depth)
    threads = thread_count() if rows.words.size > SHARED_WORDS else 1
    piece = grow_on_threads(
        lambda at: _BitBuilder(rows, columns.usable, (statistic, rules), at), root, threads
    )
    return Grown(piece, as_histogram(root.counted.table, columns))
