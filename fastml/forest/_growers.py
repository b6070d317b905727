"""Grow a forest's trees, a tree to a thread, with the builder that suits the rows."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastml.forest._bagging import COUNT, Bag, Bagging
from fastml.forest.bits._builder import BaggedBuilder, SortedBits
from fastml.forest.bits._small_trees import grow_small_trees, trees_a_call
from fastml.runtime._jit import Array, Counts, Floats, frozen, kernel
from fastml.runtime._limits import check_memory
from fastml.runtime._threads import parallel_map, slices
from fastml.tree.fitted._model import SMALLER_TREES
from fastml.tree.fitted._tree import Tree
from fastml.tree.growth._builder import RowNumbers
from fastml.tree.growth._growth import HistogramBuilder, Root, count_node, least_large
from fastml.tree.growth._histogram import Sample, with_ones
from fastml.tree.growth._nodes import Piece, join_pieces
from fastml.tree.growth._statistic import Statistic, row_sums
from fastml.tree.growth._threads import grow_piece
from fastml.tree.table._block import Block, Targets, join_blocks, take_blocks
from fastml.tree.table._preparation import Plan
from fastml.tree.table._storage import Bits

_TREES_MEASURED = 4  # The first few show whether the rest will fit in memory.
_BYTES_A_SPLIT = 8
_FEW_ROWS = 4096  # They stay in the cache, so addends would not repay a call.


@kernel
def _list_drawn(counts: Array, values: Floats, centre: float, rows: Array) -> tuple[int, float]:
    """Returns their number, and the sum of their targets' distances from the centre."""
    n_drawn = 0
    distance = 0.0
    for row in range(len(counts)):
        rows[np.uint64(n_drawn)] = row
        n_drawn += counts[row] != 0
    for row in range(len(values)):
        distance += counts[row] * abs(values[row] - centre)
    return n_drawn, distance


@kernel
def _fill_addends(targets: Targets, statistic: Statistic, addends: Counts) -> None:
    for row in range(len(targets.weights)):
        _, addends[2 * row], addends[2 * row + 1] = row_sums(targets, statistic, row)


def _as_tree(piece: Piece, statistic: Statistic, shrinkage: float) -> Tree:
    is_narrow = statistic.n_classes and piece.nodes.sums[0].sum() < 2**31
    splits, sums = join_pieces(piece, statistic.width, np.int32 if is_narrow else np.int64)
    return Tree(splits, sums, statistic, shrinkage)


class _GeneralGrower:
    """`grow` takes one thread's space, which `blank` makes, and the numbers of `at_once` trees."""

    at_once = 1

    def __init__(self, bag: Bag) -> None:
        bins, targets = bag.block
        bagging = bag.bagging
        self._bag = bag
        self._rows = bag.chances.rows
        self._bagging = bagging
        self._whole = with_ones(Sample.of(bins, bagging.columns, targets, bagging.statistic))
        self._large = least_large(self._whole, bagging.rules)

    def blank(self) -> tuple[HistogramBuilder, RowNumbers]:
        n_rows = self._bag.block.n_rows
        room = RowNumbers(*np.empty((2, n_rows + 1), np.uint32))
        return HistogramBuilder(self._whole, self._bagging.rules, n_rows, self._large), room

    def _sample(self, tree: int, room: Array) -> tuple[Sample, Array]:
        """What a tree learns from, and its rows, which are put in `room`."""
        whole = self._whole
        n_draws = self._bagging.n_draws
        if not n_draws:
            room[: len(self._rows)] = self._rows
            return whole, room[: len(self._rows)]
        counts = self._bag.counts(tree)
        targets = whole.targets
        statistic = whole.statistic
        n_rows, distance = _list_drawn(counts, targets.values, statistic.centre, room)
        if not statistic.n_classes:
            statistic = Statistic.of_targets(
                1.0, statistic.centre, distance / n_draws, n_draws, n_draws
            )
        if statistic.n_lanes > 2 or isinstance(whole.bins, Bits) or len(counts) <= _FEW_ROWS:
            targets = targets._replace(weights=frozen(counts.astype(np.int64)))
            return whole._replace(targets=targets, statistic=statistic), room[:n_rows]
        addends = np.empty(2 * len(counts), np.int64)
        _fill_addends(targets._replace(weights=counts), statistic, addends)
        return whole._replace(addends=addends, statistic=statistic), room[:n_rows]

    def grow(
        self, space: tuple[HistogramBuilder, RowNumbers], numbers: Sequence[int]
    ) -> list[Tree]:
        builder, room = space
        (number,) = numbers
        sample, rows = self._sample(number, room.numbers)
        entry = 0, 0, 0, len(rows), self._bagging.seed_of(number)
        root = Root(entry, *count_node(sample, rows, len(rows) >= self._large))
        piece = grow_piece(builder.start(sample, room, root), Piece())
        return [_as_tree(piece, sample.statistic, self._bagging.shrinkage)]


class _BitGrower:
    """The same, for classes on bits."""

    def __init__(self, bag: Bag) -> None:
        block = bag.block
        bagging = bag.bagging
        self._bag = bag
        n_classes = bagging.statistic.n_classes
        weights = block.targets.weights
        self._table = SortedBits.of(block, bag.chances.rows, bagging.columns, n_classes)
        self._n_small = 0
        if bag.chances.are_equal:  # Otherwise each tree has a sampler of its own.
            self._n_small = trees_a_call(self._table, block.n_rows, bagging.n_draws)
        needs_ones = not (len(weights) or bagging.n_draws)
        self._weights = np.ones(block.n_rows, COUNT) if needs_ones else weights
        self.at_once = self._n_small or 1

    def blank(self) -> BaggedBuilder:
        """Users' weights always get wide sums, so that the kernels are compiled for two kinds."""
        block = self._bag.block
        bagging = self._bag.bagging
        is_plain = bagging.n_draws or not len(block.targets.weights)
        is_narrow = is_plain and (bagging.n_draws or block.n_rows) < 2**31
        return BaggedBuilder(self._table, bagging.rules, np.int32 if is_narrow else np.int64)

    def grow(self, builder: BaggedBuilder, numbers: Sequence[int]) -> list[Tree]:
        bag = self._bag
        bagging = self._bag.bagging
        seeds = [*map(bagging.seed_of, numbers)]
        if self._n_small:
            sampler = bag.chances.sampler(seeds[0])
            grown = grow_small_trees(builder, sampler, bag.block.n_rows, bagging.n_draws, seeds)
            return [Tree(*tree, bagging.statistic, bagging.shrinkage) for tree in grown]
        nodes = builder.grow(bag.counts(numbers[0]) if bagging.n_draws else self._weights, seeds[0])
        return [_as_tree(Piece.of(nodes), bagging.statistic, bagging.shrinkage)]


def grow_trees(
    bag: Bag, numbers: Sequence[int], on_tree: Callable[[], None] = lambda: None
) -> list[Tree]:
    """Each thread keeps its space from one tree to the next."""
    on_bits = isinstance(bag.block.bins, Bits) and bag.bagging.statistic.n_classes
    grower = _BitGrower(bag) if on_bits else _GeneralGrower(bag)
    idle: list[Any] = []
    sizes: list[int] = []

    def grow(some: slice) -> list[Tree]:
        try:
            space = idle.pop()
        except IndexError:
            space = grower.blank()
        trees = grower.grow(space, numbers[some])
        idle.append(space)
        for tree in trees:
            on_tree()
            sizes.append(tree.sums.nbytes + _BYTES_A_SPLIT * len(tree))
        if len(sizes) <= _TREES_MEASURED:
            check_memory(
                sum(sizes) * (len(numbers) - len(sizes)) // len(sizes),
                f"a forest of {len(numbers):,} such trees",
                SMALLER_TREES,
            )
        return trees

    groups = parallel_map(grow, slices(len(numbers), grower.at_once))
    return [tree for group in groups for tree in group]


class GrownForest(NamedTuple):
    """The trees, and the rows that every `stride`-th of them drew from."""

    trees: list[Tree]
    bag: Bag
    stride: int = 1


class ForestGrower(Protocol):
    def grow(
        self, bagging_of: Callable[[float], Bagging], n_trees: int, on_tree: Callable[[], None]
    ) -> GrownForest:
        """`bagging_of` takes the share of the rows that a tree can draw from."""


class LocalForestGrower:
    def __init__(self, blocks: Iterable[Block | None], _: Plan) -> None:
        self._block = join_blocks(take_blocks(blocks))

    def grow(
        self, bagging_of: Callable[[float], Bagging], n_trees: int, on_tree: Callable[[], None]
    ) -> GrownForest:
        bag = Bag(self._block, bagging_of(1.0))
        return GrownForest(grow_trees(bag, range(n_trees), on_tree), bag)
