"""Grow a forest on a small table of bits, several whole trees to a call.

Each is done sooner than Python could set it up.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml.forest._urn import Urn, draw_rows
from fastml.runtime._jit import Array, Codes, Counts, frozen, kernel
from fastml.runtime._threads import parallel_map, slices
from fastml.tree.growth._deck import Deck
from fastml.tree.growth._histogram import Sample
from fastml.tree.growth._nodes import LEAF, Nodes, Splits, blank_nodes, breadth_first
from fastml.tree.growth._rules import Rules, may_split
from fastml.tree.growth.bits._masks import Masks, finish_subtree

_ROWS_A_CALL = 2**13
_NO_LEVELS = np.empty((0, 0), np.uint64)


class Draws(NamedTuple):
    """Each tree makes `n_draws` by its own seed. `order` has the urn's rows by class."""

    urn: Urn
    n_draws: int
    order: Counts
    seeds: Counts


class _Scratch(NamedTuple):
    """One thread's. `counts` is the memory of its sample's weights."""

    counts: Counts
    rows: Array
    deck: Deck
    masks: Masks
    nodes: Nodes
    queue: Codes

    @classmethod
    def blank(cls, sample: Sample, rules: Rules, n_draws: int) -> "_Scratch":
        n_rows = len(sample.targets.codes)
        return cls(
            np.empty(n_rows, np.int64),
            np.empty(n_rows + 1, np.uint32),
            Deck.of(sample.columns),
            Masks.blank(sample, rules, max(n_rows, n_draws)),
            blank_nodes(2 * n_rows, np.zeros(sample.statistic.n_lanes, np.int64), 0),
            np.empty(2 * n_rows + 2, np.int32),
        )


@kernel
def _grow(
    sample: Sample, rules: Rules, draws: Draws, scratch: _Scratch, grown: Nodes, starts: Counts
) -> None:
    """`grown` gets the trees end to end, from their `starts` on, without links."""
    (counts, rows, deck, masks, nodes, queue), splits = scratch, grown.splits
    totals = nodes.sums[0]
    for tree, seed in enumerate(draws.seeds):
        for row in range(len(counts)):
            counts[row] = 0
        for lane in range(len(totals)):
            totals[lane] = 0
        draw_rows(draws.urn, seed, np.int64(0), draws.n_draws, counts)
        n_rows, n_nodes, nodes.splits.column[0] = 0, np.int64(1), LEAF
        for row in draws.order:
            totals[np.uint32(sample.targets.codes[row])] += counts[row]
            rows[np.uint64(n_rows)] = row
            n_rows += counts[row] != 0
        if may_split(sample.statistic, rules, totals, np.int64(0)):
            setting, root = (sample, rules, deck), (0, 0, np.uint64(seed), n_nodes)
            n_nodes = finish_subtree(masks, setting, rows[:n_rows], nodes, root)
        start = starts[tree]
        starts[tree + 1] = start + n_nodes
        own = Splits(splits.column[start:], splits.form[start:], splits.cut[start:], splits.levels)
        breadth_first(nodes, queue, own, grown.sums[start : start + n_nodes])


def grow_small_trees(
    whole: Sample, rules: Rules, draws: Draws, on_tree: Callable[[], None]
) -> list[tuple[Splits, Counts]]:
    """The splits and the sums of each seed's tree."""
    idle: list[_Scratch] = []
    n_rows, no_sums = len(whole.targets.codes), np.zeros(whole.statistic.width, np.int64)

    def grow(some: slice) -> list[tuple[Splits, Counts]]:
        try:
            scratch = idle.pop()
        except IndexError:
            scratch = _Scratch.blank(whole, rules, draws.n_draws)
        seeds, targets = draws.seeds[some], whole.targets._replace(weights=frozen(scratch.counts))
        grown, starts = (
            blank_nodes(2 * n_rows * len(seeds), no_sums, 0),
            np.zeros(len(seeds) + 1, np.int64),
        )
        sample = whole._replace(targets=targets)
        _grow(sample, rules, draws._replace(seeds=seeds), scratch, grown, starts)
        idle.append(scratch)
        trees, (column, form, cut, _) = [], grown.splits
        for own in map(slice, starts.tolist(), starts[1:].tolist()):
            splits = Splits(column[own].copy(), form[own].copy(), cut[own].copy(), _NO_LEVELS)
            trees.append((splits, grown.sums[own].copy()))
            on_tree()
        return trees

    groups = parallel_map(grow, slices(len(draws.seeds), _ROWS_A_CALL // n_rows))
    return [tree for group in groups for tree in group]
