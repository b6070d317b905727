"""Score a forest on its training rows, each by the trees that did not draw it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastml.base._metrics import ratio
from fastml.data._costs import cheapest
from fastml.data._hashing import mix
from fastml.data._weighting import listed_factors
from fastml.forest._bagging import Bag
from fastml.runtime._jit import Array, Codes, Counts, Floats, frozen, kernel, step
from fastml.runtime._limits import check_memory
from fastml.runtime._threads import parallel_map, slices, thread_count
from fastml.tree.fitted._model import TreeModel
from fastml.tree.fitted._traversal import COLUMN, ONWARD, Routes, follow, next_node
from fastml.tree.table._block import Targets
from fastml.tree.table._storage import bin_of

_Result = TypeVar("_Result")


class OutOfBagSums(NamedTuple):
    """By row: the sum of its trees' values, their number, its present loss, and its weight."""

    sums: Floats
    counts: Counts
    losses: Floats
    weights: Floats


@kernel
def _add_votes(
    rows: Array, leaves: Codes, values: Floats, targets: Targets, votes: OutOfBagSums
) -> None:
    for at in range(len(rows)):
        row = rows[at]
        own = values[np.uint32(leaves[at])]
        best = 0
        sums = votes.sums[row]
        votes.counts[row] += 1
        for output in range(len(own)):
            sums[output] += own[output]
            best = output if sums[output] > sums[best] else best
        if len(targets.codes):
            votes.losses[row] = best != targets.codes[row]
        else:
            votes.losses[row] = (sums[0] / votes.counts[row] - targets.values[row]) ** 2


@step
def _tree_loss(values: Floats, targets: Targets, row: int) -> float:
    if not len(targets.codes):
        return (values[0] - targets.values[row]) ** 2
    loss = 0.0
    for code in range(len(values)):
        loss += (values[code] - (code == targets.codes[row])) ** 2
    return loss / 2 if len(values) == 2 else loss


@kernel
def _add_rises(
    routes: Routes,
    values: Floats,
    block: Any,
    rows: tuple[Array, Array, Floats],
    last_seen: Counts,
    rises: Floats,
) -> None:
    """For each column, the loss that one tree adds when each row takes the cell of its donor.

    Only the columns on a row's path matter, each from the first node at which the donor differs.
    """
    bins, targets = block
    own, donors, weights = rows
    root = np.uint32(routes.roots[0])
    for at in range(len(own)):
        row = own[at]
        donor = donors[at]
        leaf = root
        while routes.steps[leaf, ONWARD] != leaf:
            leaf = next_node(bins, routes, leaf, row, routes.levels)
        before = _tree_loss(values[leaf], targets, row)
        node = root
        while node != leaf:
            column = routes.steps[node, COLUMN]
            onward = next_node(bins, routes, node, row, routes.levels)
            if (
                last_seen[column] != row
                and next_node(bins, routes, node, donor, routes.levels) != onward
            ):
                last_seen[column] = row
                other = node
                while routes.steps[other, ONWARD] != other:
                    tested = routes.steps[other, COLUMN]
                    held = bin_of(bins, donor if tested == column else row, tested)
                    other = follow(routes, other, held, routes.levels)
                rises[column] += weights[row] * (_tree_loss(values[other], targets, row) - before)
            node = onward


@kernel
def _shuffle(seed: int, rows: Array) -> None:
    state = mix(mix(np.uint64(0), seed), 2**32)
    for at in range(len(rows) - 1, 0, -1):
        other = mix(state, at) % np.uint64(at + 1)
        rows[at], rows[other] = rows[other], rows[at]


class Scores(NamedTuple):
    """`means` is rows × outputs, NaN for a row without a vote. `errors` has one for each tree."""

    means: Floats
    errors: Floats
    weights: Floats


@dataclass(frozen=True)
class OutOfBag:
    """The training rows, or on a cluster the share of them that every `stride`-th tree
    drew from.
    """

    bag: Bag
    factors: Mapping[Any, float] | None
    stride: int = 1

    def _weights(self, model: TreeModel) -> Floats:
        """The user's, without the factors of `class_weight`, in any unit."""
        targets = self.bag.block.targets
        weights = (
            targets.weights.astype(float)
            if len(targets.weights)
            else np.ones(self.bag.block.n_rows)
        )
        if self.factors is None or model.classes is None:
            return weights
        factors = listed_factors(self.factors, model.classes)[targets.codes]
        weights = ratio(weights, factors)
        weights[factors == 0] = weights[factors > 0].mean()  # Their own are not kept.
        return weights

    def _weights_a_tree(self, model: TreeModel) -> Floats:
        """For sums over each tree's own rows, among which a heavy row is more seldom."""
        if (chances := self.bag.chances).are_equal:
            return self._weights(model)
        return ratio(self._weights(model), self.stride - 1 + chances.of_being_left_out())

    def _each_tree(
        self, model: TreeModel, task: Callable[[int, Array], _Result]
    ) -> Iterator[_Result]:
        """`task` of each tree's number and the rows that it did not draw, a few trees at a time."""

        def run(tree: int) -> _Result:
            left_out = np.ones(self.bag.block.n_rows, bool)
            if tree % self.stride == 0:
                left_out = self.bag.counts(tree) == 0
            return task(tree, np.flatnonzero(left_out).astype(np.uint32))

        _ = model.routes, model.values
        for trees in slices(len(model.trees), 4 * thread_count()):
            yield from parallel_map(run, range(trees.start, trees.stop))

    def scores(self, model: TreeModel, costs: Floats | None) -> Scores:
        bins, targets = self.bag.block
        n_rows = self.bag.block.n_rows
        errors = []
        check_memory(
            32 * n_rows * model.values.shape[1],
            f"the out-of-bag predictions of {n_rows:,} rows",
            "fit on fewer rows, or merge classes",
        )
        sums = np.zeros((n_rows, model.values.shape[1]))
        counts = np.zeros(n_rows, np.int64)
        votes = OutOfBagSums(sums, counts, np.zeros(n_rows), self._weights(model))

        def walk(tree: int, rows: Array) -> tuple[Array, Codes]:
            return rows, model.routes.some(slice(tree, tree + 1)).walk(bins, rows)[0]

        for rows, leaves in self._each_tree(model, walk):
            _add_votes(rows, leaves, model.values, targets, votes)
            if costs is not None:
                decided = cheapest(sums[rows] / counts[rows, None], costs)
                votes.losses[rows] = decided != targets.codes[rows]
            total = votes.weights.sum(where=counts > 0)
            errors.append(
                np.einsum("i,i", votes.weights, votes.losses) / total if total else np.nan
            )
        means = sums / np.where(counts, counts, np.nan)[:, None]
        errors = np.sqrt(errors) if model.classes is None else np.array(errors)  # type: ignore[assignment]
        return Scores(frozen(means), frozen(errors), votes.weights * (counts > 0))  # type: ignore[arg-type]

    def importances(self, model: TreeModel) -> Floats:
        weights = self._weights_a_tree(model)
        width = len(model.layout.binary)

        def rise(tree: int, rows: Array) -> tuple[Floats, float]:
            rows = rows[weights[rows] > 0]
            rises = np.zeros(width)
            last_seen = np.full(width, -1)
            donors = rows.copy()
            _shuffle(self.bag.bagging.seed_of(tree), donors)
            routes = model.routes.some(slice(tree, tree + 1))
            for run in slices(len(rows), 2**16):
                own = rows[run], donors[run], weights
                _add_rises(routes, model.values, self.bag.block, own, last_seen, rises)
            return rises, weights[rows].sum()

        rises = np.zeros(width)
        total = 0.0
        for own, weight in self._each_tree(model, rise):
            rises = rises + own
            total = total + weight
        return frozen(rises / total if total else np.full(width, np.nan))
