"""Grow a tree over binned partitions that stay on the workers.

The top grows a level at a time: each partition sums its rows in the level's large nodes, the
histograms are added, and a worker chooses the splits. The rows of the nodes that are small enough
are then gathered, a bundle of nodes to a task, and finished by the local builder. The client sees
only nodes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from distributed import Client

from fastml.distributed._partitions import merge_in_tree, task
from fastml.distributed._waiting import compute
from fastml.runtime._jit import Counts
from fastml.runtime._threads import slices
from fastml.tree._grower import Finished
from fastml.tree._levelwise import Level, NodeSums, choose_splits, tally_level
from fastml.tree.fitted._inspection import Seen, inspect, needs_inspection, with_seen
from fastml.tree.fitted._tree import Tree
from fastml.tree.growth._growth import TreeSpec, grow_tree
from fastml.tree.growth._nodes import Nodes, Piece, join_pieces
from fastml.tree.growth._threads import Grown
from fastml.tree.table._block import Block
from fastml.tree.table._preparation import Plan
from fastml.tree.table._storage import Columns

_HISTOGRAM_BYTES = 2**25


def _tally(level: Level, block: Block | None) -> NodeSums | None:
    return None if block is None else tally_level(level, block)


def _deal(level: Level, sizes: list[int], block: Block | None) -> list[list[Block]]:
    """A partition's rows in each node of each bundle. The bundles have these `sizes`."""
    if block is None:
        return [[] for _ in sizes]
    rows = iter(level.rows_by_node(block))
    return [[block.take(next(rows)) for _ in range(size)] for size in sizes]


def _finish(
    columns: Columns, spec: TreeSpec, depths: list[int], *shares: list[Block]
) -> list[Nodes]:
    by_node = zip(*(share for share in shares if share))
    grown = (grow_tree([*blocks], columns, spec, depth) for blocks, depth in zip(by_node, depths))
    return [each.piece.nodes for each in grown]  # One thread makes one piece.


def _inspect(tree: Tree, spec: TreeSpec, block: Block | None) -> Seen | None:
    return None if block is None else inspect(tree, spec, block)


class _Open(NamedTuple):
    """A leaf that may yet split: its number in the tree so far, and its place in a piece."""

    number: int
    piece: Piece
    leaf: int

    def graft(self, nodes: Nodes) -> Piece:
        self.piece.grafts.append((self.leaf, piece := Piece.of(nodes)))
        return piece


@dataclass(frozen=True)
class ClusterGrower:
    """`blocks` are persisted, and hold None for a partition without rows."""

    client: Client
    blocks: Sequence[Any]
    plan: Plan
    max_local_rows: int

    def _tally(self, level: Level) -> Any:
        return merge_in_tree([*map(task(_tally, level), self.blocks)], NodeSums.merge)

    def _choose_level(self, level: Level, depth: int) -> list[tuple[int, Nodes]]:
        size = 8 * int(level.columns.slots[-1]) * level.spec.statistic.n_lanes
        groups = [
            level._replace(nodes=level.nodes[at])
            for at in slices(len(level.nodes), _HISTOGRAM_BYTES // size)
        ]
        choose = task(choose_splits, level.columns, level.spec, depth)
        chosen = compute(self.client, [choose(self._tally(group)) for group in groups])
        return [each for group in chosen for each in group]

    def _finish_small(self, level: Level, small: list[tuple[_Open, int]]) -> None:
        """`small` pairs each leaf with a bound on its rows."""
        bundles: list[list[_Open]] = []
        room = 0
        for leaf, n_rows in small:
            if n_rows > room:
                bundles.append([])
                room = self.max_local_rows
            bundles[-1].append(leaf)
            room -= n_rows
        level = level._replace(nodes=[leaf.number for leaf, _ in small])
        dealt = [*map(task(_deal, level, [*map(len, bundles)]), self.blocks)]
        finished = []
        for at, bundle in enumerate(bundles):
            depths = level.top.depth[[leaf.number for leaf in bundle]].tolist()
            finish = task(_finish, level.columns, level.spec, depths)
            finished.append(finish(*(each[at] for each in dealt)))
        for bundle, subtrees in zip(bundles, compute(self.client, finished)):
            for leaf, nodes in zip(bundle, subtrees):
                leaf.graft(nodes)

    def _grow_top(self, spec: TreeSpec) -> Grown:
        columns = self.plan.binner.columns(self.plan.storage)
        statistic = spec.statistic
        level = Level.of_root(columns, spec)
        tallied = self.client.persist(self._tally(level))
        root: NodeSums = compute(self.client, tallied)
        chosen = compute(self.client, task(choose_splits, columns, spec, 0)(tallied))
        whole = Piece.of(Level.blank_root(columns, spec, root.totals[0]))
        large = [_Open(0, whole, 0)]
        small = []
        n_nodes = 1
        depth = 0
        while large:
            children = []
            depth = depth + 1
            for parent, (n_rows, nodes) in zip(large, chosen):
                piece = parent.graft(nodes)
                sizes = statistic.sizes(nodes.sums)
                for leaf in range(1, len(nodes.sums)):
                    if spec.rules.may_split(statistic, nodes.sums[leaf], depth):
                        children.append(
                            (_Open(n_nodes, piece, leaf), min(n_rows, int(sizes[leaf])))
                        )
                    n_nodes += 1
            large = [leaf for leaf, n_rows in children if n_rows > self.max_local_rows]
            small += [child for child in children if child[1] <= self.max_local_rows]
            top = Tree(*join_pieces(whole, statistic.width), statistic)
            level = level._replace(top=top, nodes=[leaf.number for leaf in large])
            chosen = self._choose_level(level, depth) if large else []
        self._finish_small(level, small)
        histogram: Counts = root.histograms[0]
        return Grown(whole, histogram.reshape(-1, statistic.n_lanes))

    def _grow(self, spec: TreeSpec) -> Finished:
        tree, bit_counts = Finished.of(self._grow_top(spec), spec, self.plan)
        if needs_inspection(spec, weighted := not self.plan.weights.plain):
            seen = merge_in_tree([*map(task(_inspect, tree, spec), self.blocks)], Seen.merge)
            tree = with_seen(tree, compute(self.client, seen), weighted)
        return Finished(tree, bit_counts)

    def grow(self, specs: Sequence[TreeSpec]) -> list[Finished]:
        return list(map(self._grow, specs))
