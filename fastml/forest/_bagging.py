"""Draw each tree's rows and grow it. All that is random follows from the seed and its number."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastml.forest._small_trees import grow_small_trees, trees_a_call
from fastml.forest._urn import COUNT, Urn, draw_rows
from fastml.forest.bits._growth import Builder, SortedBits
from fastml.runtime._jit import Array, Counts, Floats, frozen, kernel
from fastml.runtime._threads import parallel_map, slices
from fastml.tree.fitted._tree import Tree
from fastml.tree.growth._builder import Rows
from fastml.tree.growth._growth import HistogramBuilder, Root, count_node, least_large
from fastml.tree.growth._histogram import Sample, with_ones
from fastml.tree.growth._nodes import Piece, join_pieces
from fastml.tree.growth._rules import Rules
from fastml.tree.growth._statistic import Statistic, row_sums
from fastml.tree.growth._threads import grow_piece
from fastml.tree.table._block import Block, Targets
from fastml.tree.table._storage import Bits, Columns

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


@kernel
def _work_out(targets: Targets, statistic: Statistic, addends: Counts) -> None:
    for row in range(len(targets.weights)):
        _, addends[2 * row], addends[2 * row + 1] = row_sums(targets, statistic, row)


class _Grower(NamedTuple):
    """`grow` takes a thread's space, which `blank` makes, and the numbers of `at_once` trees."""

    blank: Callable[[], Any]
    grow: Callable[[Any, Sequence[int]], list[Tree]]
    at_once: int = 1


class Bag:
    """Binned rows, from which each tree draws its own."""

    def __init__(self, block: Block, bagging: Bagging) -> None:
        self.block, self.bagging = block, bagging

    @cached_property
    def _urn(self) -> Urn:
        return Urn.of(self.block.targets.weights, self.block.n_rows)

    def counts(self, tree: int, kind: type = COUNT) -> Array:
        """How often a tree draws each row."""
        counts: Array = np.zeros(self.block.n_rows, kind)
        for draws in slices(self.bagging.n_draws, _DRAWS_A_CALL):
            draw_rows(self._urn, self.bagging.seed_of(tree), draws.start, draws.stop, counts)
        return counts if counts.sum() == self.bagging.n_draws else self.counts(tree, np.int64)

    def _sample(self, whole: Sample, tree: int, room: Array) -> tuple[Sample, Array]:
        """What a tree learns from, and its rows, which are put in `room`."""
        targets, statistic, n_draws = whole.targets, whole.statistic, self.bagging.n_draws
        if not n_draws:
            room[: len(self._urn.rows)] = self._urn.rows
            return whole, room[: len(self._urn.rows)]
        counts = self.counts(tree)
        n_rows, distance = _list_drawn(counts, targets.values, statistic.centre, room)
        if not statistic.n_classes:
            statistic = Statistic.of_targets(
                1.0, statistic.centre, distance / n_draws, n_draws, n_draws
            )
        sample = whole._replace(statistic=statistic)
        if statistic.n_lanes > 2 or isinstance(whole.bins, Bits):
            targets = targets._replace(weights=frozen(counts.astype(np.int64)))
            return sample._replace(targets=targets), room[:n_rows]
        _work_out(
            targets._replace(weights=counts),
            statistic,
            addends := np.empty(2 * len(counts), np.int64),
        )
        return sample._replace(addends=addends), room[:n_rows]

    def _tree(self, piece: Piece, statistic: Statistic) -> Tree:
        is_narrow = statistic.n_classes and piece.nodes.sums[0].sum() < 2**31
        splits, sums = join_pieces(piece, statistic.width, np.int32 if is_narrow else np.int64)
        return Tree(splits, sums, statistic, self.bagging.shrinkage)

    def _general_grower(self) -> _Grower:
        (bins, targets), bagging, n_rows = self.block, self.bagging, self.block.n_rows
        whole = with_ones(Sample(bins, bagging.columns, targets, bagging.statistic))
        large = least_large(whole, bagging.rules)

        def blank() -> tuple[HistogramBuilder, Rows]:
            room = Rows(*np.empty((2, n_rows + 1), np.uint32))
            return HistogramBuilder(whole, bagging.rules, n_rows, large), room

        def grow(space: tuple[HistogramBuilder, Rows], numbers: Sequence[int]) -> list[Tree]:
            (builder, room), (number,) = space, numbers
            sample, rows = self._sample(whole, number, room.numbers)
            entry = 0, 0, 0, len(rows), bagging.seed_of(number)
            root = Root(entry, *count_node(sample, rows, len(rows) >= large))
            piece = grow_piece(builder.start(sample, room, root), Piece())
            return [self._tree(piece, sample.statistic)]

        return _Grower(blank, grow)

    def _bit_grower(self) -> _Grower:
        block, bagging, urn = self.block, self.bagging, self._urn
        statistic, n_draws, weights = bagging.statistic, bagging.n_draws, block.targets.weights
        table = SortedBits.of(block, urn.rows, bagging.columns, statistic.n_classes)
        is_narrow = (n_draws or block.n_rows) < 2**31 and (n_draws or not len(weights))
        blank = partial(Builder, table, bagging.rules, np.int32 if is_narrow else np.int64)
        weights = weights if len(weights) or n_draws else np.ones(block.n_rows, COUNT)

        def grow(builder: Builder, numbers: Sequence[int]) -> list[Tree]:
            (number,) = numbers
            nodes = builder.grow(
                self.counts(number) if n_draws else weights, bagging.seed_of(number)
            )
            return [self._tree(Piece.of(nodes), statistic)]

        def grow_small(builder: Builder, numbers: Sequence[int]) -> list[Tree]:
            seeds = [*map(bagging.seed_of, numbers)]
            grown = grow_small_trees(builder, urn, block.n_rows, n_draws, seeds)
            return [Tree(*tree, statistic, bagging.shrinkage) for tree in grown]

        at_once = trees_a_call(table, block.n_rows, n_draws)
        return _Grower(blank, grow_small, at_once) if at_once else _Grower(blank, grow)

    def grow(
        self, numbers: Sequence[int], on_tree: Callable[[], None] = lambda: None
    ) -> list[Tree]:
        """A tree to a thread. Each thread keeps its scratch space from one tree to the next."""
        on_bits = isinstance(self.block.bins, Bits) and self.bagging.statistic.n_classes
        grower, _ = self._bit_grower() if on_bits else self._general_grower(), self._urn
        idle: list[Any] = []

        def grow(some: slice) -> list[Tree]:
            try:
                space = idle.pop()
            except IndexError:
                space = grower.blank()
            trees = grower.grow(space, numbers[some])
            idle.append(space)
            for _ in trees:
                on_tree()
            return trees

        groups = parallel_map(grow, slices(len(numbers), grower.at_once))
        return [tree for group in groups for tree in group]
