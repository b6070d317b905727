"""Grow a forest over binned partitions.

If the rows fit a worker, each gets them all and a share of the trees, and the forest is that of
one machine. Otherwise the rows are dealt at random into shards that fit, and tree t draws from
shard t mod shards.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from distributed import Client

from fastml.data._folds import hashed_folds, rows_by_fold
from fastml.distributed._partitions import task
from fastml.distributed._waiting import compute, fetch
from fastml.forest._bagging import Bag, Bagging
from fastml.forest._growers import GrownForest, grow_trees
from fastml.runtime._threads import slices
from fastml.tree.fitted._tree import Tree
from fastml.tree.table._block import Block, join_blocks


def _deal(seed: int, n_shards: int, place: int, block: Block | None) -> list[Block | None]:
    """Each partition starts at another shard, so that small ones fill them evenly."""
    if block is None:
        return [None] * n_shards
    shards = (hashed_folds(seed + place, n_shards, block.n_rows) + place) % n_shards
    return [block.take(rows) for rows in rows_by_fold(shards, n_shards)]


def _gather(*blocks: Block | None) -> Block | None:
    present = [block for block in blocks if block is not None and block.n_rows]
    return join_blocks(present) if present else None


def _grow(bagging: Bagging, numbers: range, block: Block | None) -> list[Tree]:
    if block is None or (len(block.targets.weights) and not block.targets.weights.any()):
        raise ValueError("a shard has no row with weight; raise max_local_rows")
    return grow_trees(Bag(block, bagging), numbers)


@dataclass(frozen=True)
class ClusterForestGrower:
    """`blocks` are persisted, and hold None for a partition without rows."""

    client: Client
    blocks: Sequence[Any]
    n_shards: int

    def _shards(self, seed: int, count: int) -> list[Any]:
        if self.n_shards == 1:
            return [task(_gather)(*self.blocks)]
        dealt = [*map(task(_deal, seed, self.n_shards), range(len(self.blocks)), self.blocks)]
        return [task(_gather)(*(each[at] for each in dealt)) for at in range(count)]

    def grow(
        self, bagging_of: Callable[[float], Bagging], n_trees: int, on_tree: Callable[[], None]
    ) -> GrownForest:
        bagging = bagging_of(1 / self.n_shards)
        grow = []
        batches = []
        shards = self.client.persist(self._shards(bagging.seed, min(self.n_shards, n_trees)))
        size = n_trees // (4 * sum(self.client.nthreads().values()) or 1)
        grow_some = task(_grow, bagging)
        for at, shard in enumerate(shards):
            own = range(at, n_trees, self.n_shards)
            batches += (some := [own[run] for run in slices(len(own), size)])
            grow += [grow_some(numbers, shard) for numbers in some]
        trees = {}
        for numbers, future in zip(batches, self.client.compute(grow)):
            for number, tree in zip(numbers, fetch(self.client, future)):
                trees[number] = tree
                on_tree()
        first = Bag(compute(self.client, shards[0]), bagging)
        return GrownForest([trees[number] for number in range(n_trees)], first, self.n_shards)
