"""Draw each tree's rows. All that is random follows from the seed and the tree's number.

A heavy row would be drawn by every tree, and so never be scored out of bag. It therefore sits out
some of the trees, and is that much likelier to be drawn by the others.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastml.data._hashing import mix
from fastml.runtime._jit import Array, Counts, Floats, kernel
from fastml.runtime._threads import slices
from fastml.tree.growth._rules import Rules
from fastml.tree.growth._statistic import Statistic
from fastml.tree.table._block import Block
from fastml.tree.table._storage import Columns

COUNT = np.uint16  # Of a row's draws. Small counts stay in the cache, and these seldom overflow.
_DRAWS_A_CALL = 2**22


class RowSampler(NamedTuple):
    """The rows that have weight. If their weights are equal, the other two arrays are empty.

    A draw is a point between 0 and 1, and takes the first row whose `cumulative` share is above
    it. That interval is cut into as many equal stretches as there are rows, and `guide` has the
    row at which the search of each stretch starts.
    """

    rows: Array
    cumulative: Floats
    guide: Counts


@kernel
def _fill_sampler(weights: Floats, absences: Floats, seed: int, sampler: RowSampler) -> None:
    """A row's weight counts unless it sits out, which it does with the chance in `absences`."""
    state = mix(mix(np.uint64(0), seed), 2)
    total = 0.0
    n_rows = len(weights)
    for at in range(n_rows):
        uniform = np.int64(mix(state, at) >> np.uint64(11)) * 2.0**-53
        total += weights[at] if uniform >= absences[at] else 0.0
        sampler.cumulative[at] = total
    for at in range(n_rows):
        sampler.cumulative[at] /= total
        sampler.guide[at] = 0
    for at in range(n_rows):  # Count the rows that end before each stretch, without a branch.
        stretch = np.uint64(np.int64(sampler.cumulative[at] * n_rows) + 1)
        if stretch < n_rows:
            sampler.guide[stretch] += 1
    for at in range(1, n_rows):
        sampler.guide[at] += sampler.guide[at - 1]


class Chances:
    """How likely each row is to be drawn by a tree that makes `n_draws`."""

    def __init__(self, weights: Counts, n_rows: int, n_draws: int) -> None:
        self.rows = np.arange(n_rows, dtype=np.uint32)
        if len(weights):
            self.rows = self.rows[weights > 0]
            weights = weights[weights > 0]
        self._n_rows = n_rows
        self.are_equal = not len(weights) or weights.min() == weights.max()
        if self.are_equal:
            return
        # A row that expects m draws is missed by a share exp(-m) of the trees. It sits out as many
        # more as bring that near the share of an ordinary row.
        self._expected_draws = weights / weights.sum() * n_draws
        ordinary = np.exp(-max(1, n_draws / len(weights)))
        self._absences = np.maximum(0, ordinary - np.exp(-self._expected_draws))
        self._weights = weights / (1 - self._absences)

    def sampler(self, seed: int) -> RowSampler:
        """That of the tree with this seed."""
        size = 0 if self.are_equal else len(self.rows)
        sampler = RowSampler(self.rows, np.empty(size), np.empty(size, np.int64))
        if size:
            _fill_sampler(self._weights, self._absences, seed, sampler)
        return sampler

    def of_being_left_out(self) -> Floats:
        """For each row of unequal weights, about the share of the trees that do not draw it."""
        chances = np.ones(self._n_rows)
        present = 1 - self._absences
        chances[self.rows] = self._absences + present * np.exp(-self._expected_draws / present)
        return chances


@kernel
def draw_rows(
    sampler: RowSampler, seed: int, first: int | np.int64, stop: int, counts: Array
) -> None:
    state = mix(mix(np.uint64(0), seed), 1)
    for draw in range(first, stop):
        uniform = np.int64(mix(state, draw) >> np.uint64(11)) * 2.0**-53
        at = np.uint64(np.int64(uniform * len(sampler.rows)))
        if len(sampler.guide):
            at = np.uint64(sampler.guide[at])
            while sampler.cumulative[at] <= uniform:
                at += np.uint64(1)
        counts[sampler.rows[at] if len(sampler.rows) < len(counts) else np.uint32(at)] += 1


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
        self.block = block
        self.bagging = bagging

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
