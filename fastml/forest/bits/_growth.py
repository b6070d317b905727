"""Set the builder up: sort one copy of the rows by class, and give each thread its own space."""

from typing import NamedTuple

import numpy as np

from fastml.data._folds import rows_by_fold
from fastml.forest.bits._builder import Order, Scratch, Stack, grow_nodes, make_root
from fastml.forest.bits._rows import DrawnRows
from fastml.runtime._jit import Array, Words
from fastml.runtime._threads import checkpoint
from fastml.tree.growth._column_draws import ColumnShuffle
from fastml.tree.growth._nodes import Nodes, blank_nodes, first_nodes, with_room
from fastml.tree.growth._rules import Rules
from fastml.tree.growth.bits._gain import Scan
from fastml.tree.table._block import Block
from fastml.tree.table._grouping import blank_tables
from fastml.tree.table._storage import Columns, take_bins

_BUDGET_WORDS = 2**23  # Between two looks for Ctrl-C: some milliseconds.
_FIRST_SUMS = 2**18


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


class Builder:
    """One thread's. It grows one tree after another, with sums of a `kind`."""

    def __init__(self, table: SortedBits, rules: Rules, kind: type) -> None:
        self.table, self.rules = table, rules
        (n_rows, n_words), n_classes = table.words.shape, len(table.order.starts) - 1
        height = n_rows.bit_length() + 1  # The smaller child goes on top.
        entries, spans = np.empty((height, 4), np.int64), np.empty((height, n_classes, 3), np.int64)
        self.stack = Stack(entries, spans, blank_tables(height, n_classes, n_words, kind))
        sides = np.empty((2, n_classes, 3), np.int64)
        self.scratch = Scratch(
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
        rows, n_nodes = self.blank_rows(weights), 1
        top = make_root(rows, self.rules, self.nodes, self.stack, (weights, self.table.order, seed))
        while top >= 0:
            checkpoint()
            self.nodes = with_room(self.nodes, n_nodes, 2)
            state = self.nodes, self.stack, self.scratch
            top, n_nodes = grow_nodes(rows, self.rules, *state, (top, n_nodes, self._budget))
        return first_nodes(self.nodes, n_nodes)
