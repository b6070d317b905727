"""What only a look at the training rows tells of a tree's nodes: real row counts, and errors."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Codes, Counts, Floats, frozen, kernel
from fastml.runtime._threads import checkpoint, parallel_map, slices, thread_count
from fastml.tree.fitted._traversal import Routes
from fastml.tree.fitted._tree import HIGH, LOW, SQUARES, Tree
from fastml.tree.growth._growth import TreeSpec
from fastml.tree.table._block import Block, Targets
from fastml.tree.table._storage import Bins, take_bins

_CHUNK_ROWS = 2**15
_Finder = Callable[[slice], tuple[Codes, Targets]]  # Of a chunk of rows, the leaves and targets.


class Seen(NamedTuple):
    """By node, but filled only for leaves: as a Tree's `rows` and `extent`."""

    rows: Counts
    extent: Floats

    def merge(self, other: "Seen") -> "Seen":
        low = np.minimum(self.extent, other.extent)
        high = np.maximum(self.extent, other.extent)
        columns = low[:, LOW], high[:, HIGH], self.extent[:, SQUARES] + other.extent[:, SQUARES]
        return Seen(self.rows + other.rows, np.column_stack(columns))


@kernel
def _note_rows(leaves: Codes, targets: Targets, means: Floats, shares: Floats, seen: Seen) -> None:
    for row in range(len(leaves)):
        leaf = np.uint32(leaves[row])
        seen.rows[leaf, np.uint32(targets.codes[row] if len(targets.codes) else 0)] += 1
        if len(targets.values):
            value = targets.values[row]
            own = seen.extent[leaf]
            weight = targets.weights[row] if len(targets.weights) else 1
            own[LOW] = min(own[LOW], value)
            own[HIGH] = max(own[HIGH], value)
            own[SQUARES] += weight * shares[leaf] * (value - means[leaf]) ** 2


@kernel
def _widen_ancestors(parent: Codes, extent: Floats) -> None:
    for node in range(len(extent) - 1, 0, -1):
        above = extent[parent[node]]
        above[LOW] = min(above[LOW], extent[node, LOW])
        above[HIGH] = max(above[HIGH], extent[node, HIGH])


def needs_inspection(spec: TreeSpec, weighted: bool) -> bool:
    return weighted or not spec.statistic.n_classes


def _walker(tree: Tree, bins: Bins, targets: Targets) -> _Finder:
    routes = Routes.of([tree])
    return lambda rows: (routes.walk(take_bins(bins, rows))[0], targets.take(rows))


def _reader(tree: Tree, by_leaf: Array, targets: Targets) -> _Finder:
    before = np.zeros(len(tree))
    leaves = np.flatnonzero(tree.is_leaf).astype(np.int32)
    before[2::2] = tree.size[1::2]
    leaves = leaves[tree.down_paths(before)[leaves].argsort()]
    bounds = np.append(0, np.cumsum(tree.size[leaves]))

    def find(rows: slice) -> tuple[Codes, Targets]:
        first, stop = np.searchsorted(bounds, [rows.start + 1, rows.stop])
        sizes = np.diff(bounds[first - 1 : stop + 1].clip(rows.start, rows.stop))
        values = frozen(targets.values.take(by_leaf[rows]))
        return leaves[first - 1 : stop].repeat(sizes), targets._replace(values=values)

    return find


def inspect(tree: Tree, spec: TreeSpec, block: Block, by_leaf: Array | None = None) -> Seen:
    """Rows that growth has sorted `by_leaf` need not walk down the tree again."""
    n_classes = tree.statistic.n_classes
    targets = spec.sample(block, None).targets  # type: ignore[arg-type]
    find = (
        _walker(tree, block.bins, targets) if by_leaf is None else _reader(tree, by_leaf, targets)
    )
    means = np.empty(0) if n_classes else tree.statistic.means(tree.sums).ravel()
    chunks = slices(block.n_rows, _CHUNK_ROWS)
    shares = 1 / tree.size
    n_shares = min(thread_count(), len(chunks), 1 + block.n_rows // len(tree))

    def look(share: int) -> Seen:
        extent = np.tile([np.inf, -np.inf, 0.0], (len(means), 1))
        seen = Seen(np.zeros((len(tree), max(1, n_classes)), np.int64), extent)
        for rows in chunks[share::n_shares]:
            checkpoint()
            _note_rows(*find(rows), means, shares, seen)
        return seen

    seen, *others = parallel_map(look, range(n_shares))
    for other in others:
        seen = seen.merge(other)
    return seen


def with_seen(tree: Tree, seen: Seen, weighted: bool) -> Tree:
    """A split's error is its children's plus its gain, so none is ever negative."""
    rows = tree.below(seen.rows) if weighted else None
    extent = None
    if not tree.statistic.n_classes:
        extent = seen.extent.copy()
        share = tree.size / tree.size[0]
        _widen_ancestors(tree.parent, extent)
        own = np.where(
            tree.is_leaf, extent[:, SQUARES] * (extent[:, LOW] < extent[:, HIGH]), tree.gain
        )
        extent[:, SQUARES] = tree.below(own * share) / share
    return replace(tree, rows=rows, extent=extent)
