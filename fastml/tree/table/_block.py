"""Binned rows with their targets and weights."""

from typing import Any, NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Codes, Counts, Floats, frozen
from fastml.runtime._limits import check_count
from fastml.tree.table._storage import count_rows, join_arrays, join_bins, take_bins

NO_CODES, NO_VALUES = frozen(np.empty(0, np.int32)), frozen(np.empty(0))


class Targets(NamedTuple):
    """Each is empty or has an entry a row: a class's code, a number, and a weight in units."""

    codes: Codes
    values: Floats
    weights: Counts

    def take(self, rows: slice | Array) -> "Targets":
        return Targets(*(frozen(each[rows]) if len(each) else each for each in self))


class Block(NamedTuple):
    bins: Any
    targets: Targets

    @property
    def n_rows(self) -> int:
        return count_rows(self.bins)

    def take(self, rows: slice | Array) -> "Block":
        return Block(take_bins(self.bins, rows), self.targets.take(rows))


def join_blocks(blocks: list[Block]) -> Block:
    """The list is emptied as it is copied, so that the rows are not held twice."""
    n_rows = sum(block.n_rows for block in blocks)
    check_count(n_rows, 2**32 - 1, "rows on one machine", "train on a cluster, or use a sample")
    if len(blocks) == 1:
        return blocks.pop()
    bins = [block.bins for block in blocks]
    fields = [list(field) for field in zip(*(block.targets for block in blocks))]
    blocks.clear()
    return Block(join_bins(bins), Targets(*map(join_arrays, fields)))


def take_blocks(kept: Any) -> list[Block]:
    """The blocks that a local pass has kept, which it then lets go of."""
    blocks = [block for block in kept.items if block is not None]
    kept.items.clear()
    return blocks
