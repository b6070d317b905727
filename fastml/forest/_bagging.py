"""Draw each tree's rows and grow it. All that is random follows from the seed and its number."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastml.forest._small_trees import Draws, grow_small_trees
from fastml.forest._urn import Urn, draw_rows
from fastml.runtime._jit import Array, Counts, Floats, frozen, kernel
from fastml.runtime._threads import parallel_map, slices
from fastml.tree.fitted._tree import Tree
from fastml.tree.growth._builder import Rows
from fastml.tree.growth._growth import HistogramBuilder, Root, count_node, least_large
from fastml.tree.growth._histogram import Sample, with_ones
from fastml.tree.growth._nodes import Piece, join_pieces
from fastml.tree.growth._rules import Rules
from fastml.tree.growth._statistic import Statistic
from fastml.tree.growth._threads import grow_piece
from fastml.tree.growth.bits._masks import most_masked
from fastml.tree.table._block import Block
from fastml.tree.table._storage import Bits, Columns, take_bins

_DRAWS_A_CALL = 2**22


class Bagging(NamedTuple):
    """How the trees grow. Each draws `n_draws` rows, or takes them all if that is 0."""

    columns: Columns
    statistic: Statistic
    rules: Rules
    shrinkage: float
    n_draws: int
    seed: int

    def seed_of(self, tree: int) -> int:
        """Below 2⁶³. Kernels hash it before they use it."""
        return self.seed << 31 | tree


@kernel
def _list_drawn(counts: Counts, values: Floats, centre: float, rows: Array) -> tuple[int, float]:
    """Returns their number, and the sum of their targets' distances from the centre."""
    n_drawn, distance = 0, 0.0
    for row in range(len(counts)):
        rows[np.uint64(n_drawn)] = row
        n_drawn += counts[row] != 0
    for row in range(len(values)):
        distance += counts[row] * abs(values[row] - centre)
    return n_drawn, distance


class Bag:
    """Binned rows, from which each tree draws its own."""

    def __init__(self, block: Block, bagging: Bagging) -> None:
        self.block, self.bagging = block, bagging

    @cached_property
    def _urn(self) -> Urn:
        return Urn.of(self.block.targets.weights, self.block.n_rows)

    def _by_class(self) -> Counts | None:
        """The urn's rows by class, where they are quicker to count so."""
        if not isinstance(self.block.bins, Bits) or not self.bagging.statistic.n_classes:
            return None
        rows = self._urn.rows.astype(np.int64)
        return rows[np.argsort(self.block.targets.codes[rows], kind="stable")]

    def counts(self, tree: int, kind: type = np.uint8) -> Array:
        """How often a tree draws each row. Bytes stay in the cache, and seldom overflow."""
        counts: Array = np.zeros(self.block.n_rows, kind)
        for draws in slices(self.bagging.n_draws, _DRAWS_A_CALL):
            draw_rows(self._urn, self.bagging.seed_of(tree), draws.start, draws.stop, counts)
        return counts if counts.sum() == self.bagging.n_draws else self.counts(tree, np.int64)

    def _sample(
        self, whole: Sample, order: Counts | None, tree: int, room: Array
    ) -> tuple[Sample, Array]:
        """What a tree learns from, and its rows, which are put in `room`."""
        targets, statistic, n_draws = whole.targets, whole.statistic, self.bagging.n_draws
        if not n_draws:
            rows = self._urn.rows if order is None else np.arange(len(order))
            room[: len(rows)] = rows
            return whole, room[: len(rows)]
        drawn = self.counts(tree)
        counts = frozen((drawn if order is None else drawn.take(order)).astype(np.int64))
        n_rows, distance = _list_drawn(counts, targets.values, statistic.centre, room)
        if not statistic.n_classes:
            statistic = Statistic.of_targets(
                1.0, statistic.centre, distance / n_draws, n_draws, n_draws
            )
        sample = whole._replace(targets=targets._replace(weights=counts), statistic=statistic)
        return sample, room[:n_rows]

    def grow(
        self, numbers: Sequence[int], on_tree: Callable[[], None] = lambda: None
    ) -> list[Tree]:
        """A tree to a thread. Each thread keeps its scratch space from one tree to the next."""
        idle: list[tuple[HistogramBuilder, Rows]] = []
        (bins, targets), bagging, n_rows = self.block, self.bagging, self.block.n_rows
        whole, order = Sample(bins, bagging.columns, targets, bagging.statistic), self._by_class()
        if order is not None:
            if bagging.n_draws and max(bagging.n_draws, n_rows) <= most_masked(whole):
                seeds = np.array([*map(bagging.seed_of, numbers)], np.int64)
                draws = Draws(self._urn, bagging.n_draws, order, seeds)
                grown = grow_small_trees(whole, bagging.rules, draws, on_tree)
                return [Tree(*tree, whole.statistic, bagging.shrinkage) for tree in grown]
            whole = whole._replace(bins=take_bins(bins, order), targets=targets.take(order))
        whole = with_ones(whole)
        large, _ = least_large(whole, bagging.rules), self._urn

        def grow(number: int) -> Tree:
            try:
                builder, room = idle.pop()
            except IndexError:
                builder = HistogramBuilder(whole, bagging.rules, n_rows, large)
                room = Rows(*np.empty((2, n_rows + 1), np.uint32))
            sample, rows = self._sample(whole, order, number, room.numbers)
            entry = 0, 0, 0, len(rows), bagging.seed_of(number)
            root = Root(entry, *count_node(sample, rows, len(rows) >= large))
            piece = grow_piece(builder.start(sample, room, root), Piece())
            kind = np.int32 if whole.statistic.n_classes and root.totals.sum() < 2**31 else np.int64
            splits, sums = join_pieces(piece, sample.statistic.width, kind)
            idle.append((builder, room))
            on_tree()
            return Tree(splits, sums, sample.statistic, bagging.shrinkage)

        return parallel_map(grow, numbers)
