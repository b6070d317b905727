"""Grow a forest on a small table of bits, several whole trees to a call.

Each is done sooner than Python could set it up.
"""

from typing import NamedTuple

import numpy as np

from fastml.forest._bagging import COUNT, RowSampler, draw_rows
from fastml.forest.bits._builder import (
    BaggedBuilder,
    BaggedScratch,
    BaggedStack,
    Order,
    SortedBits,
    grow_nodes,
    make_root,
)
from fastml.forest.bits._rows import DrawnRows
from fastml.runtime._jit import Array, Codes, Counts, kernel
from fastml.tree.growth._nodes import Nodes, Splits, blank_nodes, breadth_first, with_room
from fastml.tree.growth._rules import Rules

_ROWS_A_CALL = 2**13
_MOST_WORDS = 2**16
_NO_LEVELS = np.empty((0, 0), np.uint64)
_NO_LIMIT = 2**62


class _Draws(NamedTuple):
    """Each tree makes `n_draws` by its own seed. `counts` is scratch, for each row."""

    sampler: RowSampler
    n_draws: int
    order: Order
    seeds: Counts
    counts: Array


def trees_a_call(table: SortedBits, n_rows: int, n_draws: int) -> int:
    """0 if the trees are not small. `n_rows` includes those without weight."""
    fits = 0 < n_draws <= np.iinfo(COUNT).max and table.words.size <= _MOST_WORDS
    return _ROWS_A_CALL // n_rows if fits else 0


@kernel
def _grow(
    rows: DrawnRows,
    rules: Rules,
    draws: _Draws,
    scratch: tuple[Nodes, BaggedStack, BaggedScratch, Codes],
    grown: Nodes,
    starts: Counts,
) -> None:
    """`grown` gets the trees end to end, from their `starts` on, without links."""
    nodes, stack, space, queue = scratch
    splits = grown.splits
    counts = draws.counts
    for tree, seed in enumerate(draws.seeds):
        for row in range(len(counts)):
            counts[row] = 0
        draw_rows(draws.sampler, seed, np.int64(0), draws.n_draws, counts)
        top = make_root(rows, rules, nodes, stack, (counts, draws.order, seed))
        n_nodes = grow_nodes(rows, rules, nodes, stack, space, (top, 1, _NO_LIMIT))[1]
        start = starts[tree]
        starts[tree + 1] = start + n_nodes
        own = Splits(splits.column[start:], splits.form[start:], splits.cut[start:], splits.levels)
        breadth_first(nodes, queue, own, grown.sums[start : start + n_nodes])


def grow_small_trees(
    builder: BaggedBuilder, sampler: RowSampler, n_rows: int, n_draws: int, seeds: list[int]
) -> list[tuple[Splits, Counts]]:
    """The splits and the sums of each seed's tree."""
    counts = np.empty(n_rows, COUNT)
    starts = np.zeros(len(seeds) + 1, np.int64)
    draws = _Draws(sampler, n_draws, builder.table.order, np.array(seeds, np.int64), counts)
    most = 2 * len(sampler.rows)
    builder.nodes = nodes = with_room(builder.nodes, 1, most)
    grown = blank_nodes(most * len(seeds), nodes.sums[0], 0)
    scratch = nodes, builder.stack, builder.scratch, np.empty(most + 2, np.int32)
    _grow(builder.blank_rows(counts), builder.rules, draws, scratch, grown, starts)
    trees = []
    column, form, cut, _ = grown.splits
    for own in map(slice, starts.tolist(), starts[1:].tolist()):
        splits = Splits(column[own].copy(), form[own].copy(), cut[own].copy(), _NO_LEVELS)
        trees.append((splits, grown.sums[own].copy()))
    return trees
