"""Walk binned rows down trees.

One row's walk is a chain of loads that each wait for the last. So a run of rows takes a few steps
together, and then those at a leaf drop out of the run, all without a branch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Codes, Words, frozen, kernel, step, step_by_type
from fastml.runtime._limits import MAX_NODES, check_count
from fastml.runtime._vectors import flat
from fastml.tree.fitted._tree import Tree
from fastml.tree.growth._nodes import AMONG, LEAF, Split, Splits, bin_range
from fastml.tree.table._storage import Bins, Bits, Sparse, bin_of, count_rows

COLUMN, FIRST, SPAN, ONWARD = range(4)
_ALL_ROWS = frozen(np.empty(0, np.uint32))
_RUN = 256
_STRIDE = 5


@kernel
def _lay_out(splits: Splits, first_node: int, first_word: int, steps: Array) -> None:
    child = first_node + 1
    for node in range(len(steps)):
        column = splits.column[node]
        form = splits.form[node]
        cut = np.int64(splits.cut[node])
        first, span = bin_range(Split(column, form, cut))
        onward = child
        if column == LEAF:
            column = 0
            first = 0
            span = 0
            onward = first_node + node
        elif form == AMONG:
            first = first_word + cut * splits.levels.shape[1]
            span = 0
        steps[node, COLUMN] = column
        steps[node, FIRST] = first
        steps[node, SPAN] = span
        steps[node, ONWARD] = onward
        child += 2 * (splits.column[node] != LEAF)


class Routes(NamedTuple):
    """Trees laid out for walking, end to end from their `roots`, at 16 bytes a node.

    A row says "yes" if its bin in COLUMN is one of the SPAN bins from FIRST on, as `bin_range`
    gives them. Without a span, its bin must be in the set that starts at the word FIRST of
    `levels`. ONWARD is the "no" child. A leaf has the empty set of word 0, and leads to itself.
    """

    steps: Array
    levels: Words
    roots: Codes

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> "Routes":
        roots = np.cumsum([0, *map(len, trees)])
        sets = [np.zeros(1, np.uint64), *(tree.splits.levels.ravel() for tree in trees)]
        firsts = np.cumsum([len(each) for each in sets])
        check_count(max(roots[-1], firsts[-1]), MAX_NODES, "nodes in all", "grow smaller trees")
        steps = np.empty((roots[-1], 4), np.uint32)
        for at, tree in enumerate(trees):
            own = steps[roots[at] : roots[at + 1]]
            _lay_out(Splits(*map(frozen, tree.splits)), roots[at], firsts[at], own)
        return cls(steps, np.concatenate(sets), roots[:-1].astype(np.int32))

    def some(self, trees: slice) -> "Routes":
        return self._replace(roots=self.roots[trees])

    def walk(self, bins: Bins, rows: Array | None = None) -> Codes:
        """The leaf of each row in each tree, among the nodes of all trees: trees × rows."""
        leaves = np.empty((len(self.roots), count_rows(bins)), np.int32)
        # Sparse rows spend their time on finding a cell, so one variant serves them.
        needs_sets = len(self.levels) > 1 or isinstance(bins, Sparse)
        _walk(
            self,
            self.levels if needs_sets else None,
            bins,
            _ALL_ROWS if rows is None else frozen(rows),
            leaves,
            np.empty((2, _RUN), np.uint32),
        )
        return leaves if rows is None else leaves.take(rows, axis=1)


@step
def follow(routes: Routes, node: np.uint32, held: np.uint32, sets: Words | None) -> np.uint32:
    """The child for a row in the bin `held`.

    `sets` are the routes' `levels`. Where no node has a set, None makes this half as long.
    """
    steps = flat(routes.steps)
    at = np.uint64(4) * np.uint64(node)
    first = steps[at + np.uint64(FIRST)]
    span = steps[at + np.uint64(SPAN)]
    yes = np.uint32(held - first) < span
    if sets is not None:
        is_set = ((np.int64(span) - 1) & -np.int64(first)) >> 63  # A comparison would be a branch.
        word = np.uint64((np.int64(first) + np.int64(held >> 6)) & is_set)
        yes |= sets[word] >> np.uint64(held & 63) & np.uint64(1) != 0
    return np.uint32(steps[at + np.uint64(ONWARD)] + np.uint32(yes))


def _next_by_bin(
    bins: Bins, routes: Routes, node: np.uint32, row: int, sets: Words | None
) -> np.uint32:
    column = flat(routes.steps)[np.uint64(4) * np.uint64(node) + np.uint64(COLUMN)]
    return follow(routes, node, bin_of(bins, row, column), sets)


def _next_by_bit(
    bins: Bits, routes: Routes, node: np.uint32, row: int, sets: Words | None
) -> np.uint32:
    """Every test asks for a one.

    The highest bit of its span is set, and that of a leaf's is not.
    """
    steps = flat(routes.steps)
    at = np.uint64(4) * np.uint64(node)
    column = np.uint64(steps[at + np.uint64(COLUMN)])
    lives = np.uint64(steps[at + np.uint64(SPAN)] >> 31)
    word = bins.words[np.uint64(row), column >> np.uint64(6)]
    return np.uint32(steps[at + np.uint64(ONWARD)] + (word >> (column & np.uint64(63)) & lives))


next_node = step_by_type(Dense=_next_by_bin, Bits=_next_by_bit, Sparse=_next_by_bin)


@kernel
def _walk(
    routes: Routes, sets: Words | None, bins: Bins, chosen: Array, leaves: Codes, scratch: Array
) -> None:
    """Only the `chosen` rows, unless there are none."""
    rows = scratch[0]
    nodes = scratch[1]
    n_rows = len(chosen) or leaves.shape[1]
    for tree in range(len(routes.roots)):
        found = leaves[tree]
        for start in range(0, n_rows, len(rows)):
            count = np.uint64(min(len(rows), n_rows - start))
            for at in range(np.int64(count)):
                rows[at] = chosen[start + at] if len(chosen) else start + at
                nodes[at] = routes.roots[tree]
            while count:
                for _ in range(_STRIDE):
                    for at in range(count):
                        nodes[at] = next_node(bins, routes, nodes[at], rows[at], sets)
                kept = np.uint64(0)
                for at in range(count):
                    row, node = rows[at], nodes[at]
                    found[row] = node
                    rows[kept] = row
                    nodes[kept] = node
                    kept += np.uint64(flat(routes.steps)[np.uint64(4 * node + ONWARD)] != node)
                count = kept
