"""Fitted trees with all that is needed to apply them. Files, tuners and exports read this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastml.base._metrics import ratio
from fastml.data._table import Table
from fastml.runtime._jit import Array, Codes, Floats, frozen, kernel
from fastml.runtime._limits import check_memory, warn
from fastml.runtime._threads import checkpoint, parallel_map, slices, thread_count
from fastml.tree.fitted._traversal import Routes
from fastml.tree.fitted._tree import Tree
from fastml.tree.table._binning import Binner
from fastml.tree.table._layout import Layout

SMALLER_TREES = "grow fewer trees, or smaller ones with min_samples_leaf or max_depth"
_WALKS_A_CALL = 2**18
_SHARED_WALKS = 2**15


@kernel
def _add_values(leaves: Codes, values: Floats, totals: Floats) -> None:
    for found in leaves:
        for row in range(len(found)):
            own = values[np.uint32(found[row])]
            for at in range(len(own)):
                totals[row, at] += own[at]


@dataclass(frozen=True, eq=False)
class TreeModel:
    """`classes` is None for regression. One tree for each class comes with `prototypes` and a
    `seed`.

    The sums of trees that are bagged count draws.
    """

    binner: Binner
    trees: Sequence[Tree]
    classes: Array | None = None
    prototypes: Floats | None = None
    seed: int = 0
    is_bagged: bool = False
    _derived: dict[Any, Any] = field(default_factory=dict, init=False)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return TreeModel, tuple(getattr(self, each.name) for each in fields(self) if each.init)

    def remember(self, key: object, make: Callable[[], Any]) -> Any:
        """Something derived from the trees, made once."""
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]

    @property
    def layout(self) -> Layout:
        return self.binner.layout

    @property
    def is_voting(self) -> bool:
        return self.prototypes is not None

    @cached_property
    def routes(self) -> Routes:
        return Routes.of(self.trees)

    @cached_property
    def values(self) -> Floats:
        """What the nodes of all trees predict, in the order of `routes`."""
        starts = np.cumsum([0, *map(len, self.trees)])
        shape = int(starts[-1]), max(1, self.trees[0].statistic.n_classes)
        check_memory(8 * shape[0] * shape[1], f"predicting with {shape[0]:,} nodes", SMALLER_TREES)
        values = np.empty(shape)

        def fill(at: int) -> None:
            values[starts[at] : starts[at + 1]] = self.trees[at].values()

        parallel_map(fill, range(len(self.trees)))
        return frozen(values)

    @cached_property
    def _tested_binary_columns(self) -> Array:
        """Their places in a table's block of numbers."""
        numbers = self.layout.schema.number_columns
        tested = np.zeros(len(self.layout.binary) + 1, bool)
        for tree in self.trees if self.layout.prints_as_bit.any() else ():
            tested[tree.splits.column] = True
        return np.flatnonzero(tested[numbers] & self.layout.prints_as_bit[numbers])

    def leaves(self, table: Table) -> Codes:
        """Trees × rows, numbered among the nodes of all trees."""
        return self.routes.walk(self.binner.bin(table))

    def mean_values(self, table: Table) -> Floats:
        """Rows × outputs. The trees are added in their order."""
        bins = self.binner.bin(table)
        totals = np.zeros((len(table), self.values.shape[1]))
        for trees in slices(len(self.trees), _WALKS_A_CALL // max(1, len(table))):
            checkpoint()
            _add_values(self.routes.some(trees).walk(bins), self.values, totals)
        return totals / len(self.trees)

    def by_chunk(
        self,
        table: Table,
        predict: Callable[[Table], Array],
        shared: bool = True,
        row_bytes: int = 0,
    ) -> Array:
        """Rows are binned and walked a chunk at a time, while they are in the cache."""
        strays = set()
        binary = self._tested_binary_columns

        def walk(chunk: Table) -> Array:
            chunk = self.binner.packed(chunk)
            strays.update(chunk.not_binary(binary))
            return predict(chunk)

        chunks = [slice(None)]
        if len(table) > 1:
            chunks = self.binner.chunks(table, row_bytes + 4 * len(self.trees) * self.is_voting)
        if (len(table) - 1) * (len(self.trees) - 1) > _SHARED_WALKS:
            n_chunks = -(-len(chunks) // thread_count()) * thread_count()
            chunks = slices(len(table), -(-len(table) // n_chunks))
        if len(chunks) == 1:
            results = walk(table)
        else:
            table = table.recoded(self.layout.schema)
            results = np.concatenate(parallel_map(lambda at: walk(table.take(at)), chunks, shared))
        for name in map(self.layout.schema.name, sorted(strays)) if strays else ():
            warn(
                f"column {name!r} was 0 or 1 in training and now holds other values, so the test "
                f"'{name} = 1' is applied as '{name} > 0'; recode them, or train on such rows"
            )
        return results

    def importances(self) -> Floats:
        """Each column's share of what all splits gain."""
        gained = np.zeros(len(self.layout.binary) + 1)
        for tree in self.trees:
            gained += np.bincount(tree.splits.column + 1, tree.gain * tree.size, len(gained))
        return ratio(gained[1:], gained.sum())

    def paths(self, leaves: Array) -> Any:
        """Of a single tree: rows × nodes, with a one for each node that a row passes."""
        tree = self.trees[0]
        starts = np.append(0, np.cumsum(tree.depth[leaves] + 1))
        passed = np.empty(starts[-1], np.int64)
        places = starts[1:] - 1
        nodes = leaves
        while len(nodes):
            passed[places] = nodes
            places = places[nodes > 0] - 1
            nodes = tree.parent[nodes[nodes > 0]]
        return sparse.csr_matrix((np.ones_like(passed), passed, starts), (len(leaves), len(tree)))
