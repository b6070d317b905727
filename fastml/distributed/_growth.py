"""Grow a tree over packed partitions that stay on the workers.

The top grows a level at a time: each partition counts its rows in the level's large nodes, the
counts are summed, and a worker chooses the splits. The rows of the nodes that are small enough are
then gathered, a bundle of nodes to a task, and finished by the local kernel. The client sees only
nodes.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastml.distributed._partitions import merge_in_tree, task
from fastml.runtime._jit import Codes, Counts
from fastml.runtime._threads import slices
from fastml.tree.fitted._traversal import find_leaves
from fastml.tree.fitted._tree import Piece, Tree, join_pieces
from fastml.tree.growth._sample import Grown, Question, grow_tree
from fastml.tree.growth.bits._builder import Nodes
from fastml.tree.growth.bits._gain import LEAF, Scan, is_open, split_of
from fastml.tree.growth.bits._grouping import SKIPPED, Block, count_groups, group_rows

_TABLE_BYTES = 2**25


class _Tally(NamedTuple):
    """For some nodes: rows, weights by answer, and a table of answers × attributes."""

    n_rows: Counts
    totals: Counts
    tables: Counts


class _Split(NamedTuple):
    attribute: int
    gain: float
    n_rows: int
    totals: Counts
    yes: Counts


def _slots(top: Tree, nodes: Sequence[int], block: Block) -> Codes:
    """The place among `nodes` of each row's node, or len(nodes)."""
    slot_of_node = np.full(len(top), len(nodes), np.int32)
    slot_of_node[nodes] = np.arange(len(nodes))
    return slot_of_node.take(find_leaves(top, block.words))


def _count(question: Question, top: Tree, nodes: list[int], block: Block | None) -> _Tally | None:
    if block is None:
        return None
    shape, groups = (
        (len(nodes), question.n_answers),
        np.arange((len(nodes) + 1) * question.n_answers),
    )
    codes = _slots(top, nodes, block) * shape[1] + question.answer_of_class.take(block.codes)
    groups[-shape[1] :] = SKIPPED
    grouped = group_rows(
        [block._replace(codes=codes)], groups.astype(np.int32), shape[0] * shape[1]
    )
    spans, totals, table = count_groups(*grouped)
    n_rows = np.diff(spans).reshape(shape).sum(axis=1)
    return _Tally(n_rows, totals.reshape(shape), table.reshape(*shape, -1))


def _add(ours: _Tally, theirs: _Tally) -> _Tally:
    return _Tally(*map(operator.add, ours, theirs))


def _choose(question: Question, depth: int, tally: _Tally) -> list[_Split]:
    scan, splits = Scan.blank(tally.tables.shape[2] // 64), []
    for n_rows, totals, table in zip(*tally):
        attribute, gain, totals = LEAF, 0.0, totals.copy()
        if is_open(totals, depth, question.rules):
            attribute, gain = split_of(table.copy(), totals, question.rules, scan)
        splits.append(_Split(attribute, gain, int(n_rows), totals, table[:, attribute].copy()))
    return splits


def _deal(top: Tree, bundles: list[list[int]], block: Block | None) -> list[list[Block]]:
    """A partition's rows in each node of each bundle."""
    if block is None:
        return [[] for _ in bundles]
    nodes = [node for bundle in bundles for node in bundle]
    slots = _slots(top, nodes, block)
    order = np.argsort(slots.astype(np.min_scalar_type(len(nodes))), kind="stable")
    rows = iter(np.split(order, np.cumsum(np.bincount(slots, minlength=len(nodes)))))
    return [[block.take(next(rows)) for _ in bundle] for bundle in bundles]


def _finish(question: Question, depths: list[int], *shares: list[Block]) -> list[Nodes]:
    by_node = zip(*(share for share in shares if share))
    return [grow_tree(blocks, question, depth).nodes for blocks, depth in zip(by_node, depths)]


class _Top:
    """The nodes made so far, breadth first. `small` holds a bound on the rows of each small one."""

    def __init__(self, question: Question, root: _Split) -> None:
        self.question = question
        self.attribute, self.gain, self.counts = [LEAF], [0.0], [root.totals]
        self.small: dict[int, int] = {}

    def tree(self) -> Tree:
        return Tree(
            np.array(self.attribute, np.int32), np.array(self.gain), np.array(self.counts), 1.0
        )

    def split(self, node: int, split: _Split, depth: int, max_local_rows: int) -> list[int]:
        """Returns the children that are large and may split."""
        if split.attribute == LEAF:
            return []
        self.attribute[node], self.gain[node], large = split.attribute, split.gain, []
        for totals in split.totals - split.yes, split.yes.copy():
            child, n_rows = len(self.gain), min(split.n_rows, int(totals.sum()))
            self.attribute.append(LEAF)
            self.gain.append(0.0)
            self.counts.append(totals)
            if is_open(totals, depth + 1, self.question.rules):
                if n_rows > max_local_rows:
                    large.append(child)
                else:
                    self.small[child] = n_rows
        return large

    def bundles(self, max_local_rows: int) -> list[list[int]]:
        bundles: list[list[int]] = []
        room = 0
        for node, n_rows in self.small.items():
            if n_rows > room:
                bundles.append([])
                room = max_local_rows
            bundles[-1].append(node)
            room -= n_rows
        return bundles


@dataclass(frozen=True)
class ClusterSample:
    """`blocks` are persisted, and hold None for a partition without rows."""

    client: Any
    blocks: Sequence[Any]
    n_words: int
    max_local_rows: int

    def _tally(self, question: Question, top: Tree, nodes: list[int]) -> Any:
        return merge_in_tree([*map(task(_count, question, top, nodes), self.blocks)], _add)

    def _choose_level(self, top: _Top, nodes: list[int], depth: int) -> list[_Split]:
        question, tree = top.question, top.tree()
        groups = slices(len(nodes), _TABLE_BYTES // (512 * self.n_words * question.n_answers))
        choose = task(_choose, question, depth)
        chosen = [choose(self._tally(question, tree, nodes[group])) for group in groups]
        return [split for splits in self.client.compute(chosen, sync=True) for split in splits]

    def _finish_small(self, top: _Top) -> Piece:
        tree, bundles, whole = top.tree(), top.bundles(self.max_local_rows), Piece()
        whole.nodes = Nodes(tree.attribute, tree.first_child, tree.gain, tree.counts)
        dealt = [*map(task(_deal, tree, bundles), self.blocks)]
        finished = [
            task(_finish, top.question, tree.depth[bundle].tolist())(*(each[at] for each in dealt))
            for at, bundle in enumerate(bundles)
        ]
        for bundle, subtrees in zip(bundles, self.client.compute(finished, sync=True)):
            for node, nodes in zip(bundle, subtrees):
                whole.grafts.append((node, piece := Piece()))
                piece.nodes = nodes
        return whole

    def _grow(self, question: Question) -> Grown:
        stump = Tree(np.array([LEAF], np.int32), np.zeros(1), np.ones((1, 1), np.int64), 1.0)
        root = self.client.compute(self._tally(question, stump, [0]), sync=True)
        splits = _choose(question, 0, root)
        top, nodes, depth = _Top(question, splits[0]), [0], 0
        while nodes:
            level = zip(nodes, splits if depth == 0 else self._choose_level(top, nodes, depth))
            nodes = [
                n
                for node, split in level
                for n in top.split(node, split, depth, self.max_local_rows)
            ]
            depth += 1
        return Grown(join_pieces(self._finish_small(top)), root.tables[0])

    def grow(self, questions: Sequence[Question]) -> list[Grown]:
        return list(map(self._grow, questions))
