"""Draw each tree's rows. All that is random follows from the seed and the tree's number."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastml.forest._row_draws import COUNT, Chances, draw_rows
from fastml.runtime._jit import Array
from fastml.runtime._threads import slices
from fastml.tree.growth._rules import Rules
from fastml.tree.growth._statistic import Statistic
from fastml.tree.table._block import Block
from fastml.tree.table._storage import Columns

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


class Bag:
    """Binned rows, from which each tree draws its own."""

    def __init__(self, block: Block, bagging: Bagging) -> None:
        self.block, self.bagging = block, bagging

    @cached_property
    def chances(self) -> Chances:
        return Chances(self.block.targets.weights, self.block.n_rows, self.bagging.n_draws)

    def counts(self, tree: int, kind: type = COUNT) -> Array:
        """How often a tree draws each row."""
        counts: Array = np.zeros(self.block.n_rows, kind)
        sampler = self.chances.sampler(seed := self.bagging.seed_of(tree))
        for draws in slices(self.bagging.n_draws, _DRAWS_A_CALL):
            draw_rows(sampler, seed, draws.start, draws.stop, counts)
        return counts if counts.sum() == self.bagging.n_draws else self.counts(tree, np.int64)
