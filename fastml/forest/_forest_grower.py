"""Where a forest's binned rows are, and so where its trees grow: here, or on a cluster."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from fastml.forest._bagging import Bag, Bagging
from fastml.forest._growers import grow_trees
from fastml.tree.fitted._tree import Tree
from fastml.tree.table._block import Block, join_blocks, take_blocks
from fastml.tree.table._preparation import Plan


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
