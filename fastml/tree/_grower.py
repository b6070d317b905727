"""Where the binned rows are, and so where trees grow: here, or on a cluster."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fastml.runtime._jit import Counts
from fastml.runtime._threads import parallel_map
from fastml.tree.fitted._inspection import inspect, needs_inspection, with_seen
from fastml.tree.fitted._tree import Tree
from fastml.tree.growth._growth import TreeSpec, grow_tree
from fastml.tree.growth._nodes import join_pieces
from fastml.tree.growth._threads import Grown
from fastml.tree.growth.bits._builder import SHARED_WORDS
from fastml.tree.table._block import Block, join_blocks, take_blocks
from fastml.tree.table._preparation import Plan
from fastml.tree.table._storage import Bits, Sparse, count_bytes

_COPIED_BYTES = 2**23  # Up to here each thread may take a tree, and with it a copy of the rows.


class Finished(NamedTuple):
    """A tree, and for a one-vs-rest tree how many of its class's counts have each bit."""

    tree: Tree
    bit_counts: Counts | None

    @classmethod
    def of(cls, grown: Grown, spec: TreeSpec, plan: Plan) -> "Finished":
        tree = Tree(*join_pieces(grown.piece, spec.statistic.width), spec.statistic)
        if spec.answer_of_class is None:
            return cls(tree, None)
        counts = grown.histogram[:, 1].copy()
        if plan.storage is Sparse:  # The bin of zero has what the entries leave.
            slots = plan.binner.columns(Sparse).slots[:-1]
            counts[slots + plan.binner.zero_bins] += tree.sums[0, 1] - np.add.reduceat(
                counts, slots
            )
        return cls(tree, plan.binner.bit_counts(plan.storage, counts))


class Grower(Protocol):
    def grow(self, specs: Sequence[TreeSpec]) -> list[Finished]: ...


class LocalGrower:
    def __init__(self, blocks: Iterable[Block | None], plan: Plan) -> None:
        self.blocks = take_blocks(blocks)
        self.plan = plan
        if plan.storage is not Bits or not len(plan.census.classes):
            self.blocks = [join_blocks(self.blocks)]

    def _grow(self, spec: TreeSpec) -> Finished:
        columns = self.plan.binner.columns(self.plan.storage)
        weighted = not self.plan.weights.plain
        grown = grow_tree(self.blocks, columns, spec)
        tree, bit_counts = Finished.of(grown, spec, self.plan)
        if needs_inspection(spec, weighted):
            seen, *others = (inspect(tree, spec, block, grown.rows) for block in self.blocks)
            for other in others:
                seen = seen.merge(other)
            tree = with_seen(tree, seen, weighted)
        return Finished(tree, bit_counts)

    def grow(self, specs: Sequence[TreeSpec]) -> list[Finished]:
        size = sum(count_bytes(block.bins) for block in self.blocks)
        return parallel_map(self._grow, specs, 2 * SHARED_WORDS < size <= _COPIED_BYTES)
