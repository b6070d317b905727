"""Grow trees from packed rows, sharing the subtrees among threads.

A thread that sees another idle hands it the largest node on its stack. The pieces are put in
breadth-first order at the end, so the tree does not depend on who grew what.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from fastml.runtime._jit import Codes, Counts
from fastml.runtime._limits import MAX_NODES, check_count, check_memory
from fastml.runtime._threads import Job, checkpoint, parallel_map, thread_count
from fastml.tree.fitted._tree import Piece, join_pieces
from fastml.tree.growth.bits._builder import Nodes, Stack, grow_for_a_while
from fastml.tree.growth.bits._counting import Rows
from fastml.tree.growth.bits._gain import LEAF, Rules, Scan, is_open
from fastml.tree.growth.bits._grouping import Block, Counted, blank_tables, count_groups, group_rows
from fastml.tree.growth.bits._partition import RUN

_BUDGET_WORDS = 2**19  # Between two looks at the other threads: well under a millisecond.
_SHARED_WORDS = 2**15  # A smaller tree is done before a second thread has started.
_COPIED_WORDS = 2**20  # Up to here each thread may take a tree, and with it a copy of the rows.


class Question(NamedTuple):
    """What one tree is to learn: the answer for each class, and when to stop."""

    answer_of_class: Codes
    n_answers: int
    rules: Rules


class Grown(NamedTuple):
    """A tree, and its root's table of answers × attributes."""

    nodes: Nodes
    table: Counts


class Sample(Protocol):
    """Packed training rows, here or on a cluster."""

    def grow(self, questions: Sequence[Question]) -> list[Grown]: ...


class _Task(NamedTuple):
    piece: Piece
    root: Counted
    depth: int


def blank_nodes(capacity: int, totals: Counts) -> Nodes:
    """Room for `capacity` nodes, of which the first is a leaf with these totals."""
    remedy = "set max_depth or min_samples_leaf, or lower beta"
    check_count(capacity, MAX_NODES, "nodes", remedy)
    check_memory(24 * capacity * (len(totals) + 2), f"a tree of {capacity:,} nodes", remedy)
    attribute, first_child = np.empty((2, capacity), np.int32)
    nodes = Nodes(
        attribute, first_child, np.empty(capacity), np.empty((capacity, len(totals)), np.int64)
    )
    nodes.attribute[0], nodes.first_child[0], nodes.gain[0], nodes.counts[0] = LEAF, 0, 0, totals
    return nodes


def _enlarged(nodes: Nodes, n_nodes: int) -> Nodes:
    larger = blank_nodes(4 * n_nodes + 1, nodes.counts[0])
    for old, new in zip(nodes, larger):
        new[:n_nodes] = old[:n_nodes]
    return larger


def _grow_piece(rows: Rows, rules: Rules, task: _Task, job: Job[_Task]) -> None:
    spans, totals, table = task.root
    n_rows = int((spans[:, 1] - spans[:, 0]).sum())
    height = n_rows.bit_length() + 2
    node, depth = np.empty((2, height), np.int64)
    stack = Stack(
        node,
        depth,
        np.empty((height, *spans.shape), np.int64),
        blank_tables(height, len(spans), rows.n_words),
    )
    stack.node[0], stack.depth[0], stack.spans[0], stack.tables[0] = 0, task.depth, spans, table
    scratch = Scan.blank(rows.n_words), np.empty((2, RUN), np.int64)
    nodes = blank_nodes(min(2 * n_rows + 1, 2049), totals)
    bottom, top, n_nodes = 0, 0, 1
    budget = max(1, _BUDGET_WORDS // (rows.n_words + 1))
    while top >= bottom:
        checkpoint()
        if n_nodes + 2 > len(nodes.gain):
            nodes = _enlarged(nodes, n_nodes)
        top, n_nodes = grow_for_a_while(
            rows, rules, nodes, stack, scratch, (bottom, top, n_nodes), budget
        )
        while top > bottom and job.wants_work():
            given, piece = int(stack.node[bottom]), Piece()
            task.piece.grafts.append((given, piece))
            root = Counted(stack.spans[bottom], nodes.counts[given], stack.tables[bottom])
            job.add(_Task(piece, root, int(stack.depth[bottom])))
            bottom += 1
    task.piece.nodes = Nodes(*(array[:n_nodes] for array in nodes))


def grow_tree(blocks: Sequence[Block], question: Question, depth: int = 0) -> Grown:
    rows, spans = group_rows(blocks, question.answer_of_class, question.n_answers)
    root = count_groups(rows, spans)
    if not is_open(root.totals, depth, question.rules):
        return Grown(blank_nodes(1, root.totals), root.table)
    whole = Piece()
    job = Job([_Task(whole, root, depth)])
    threads = thread_count() if rows.words.size > _SHARED_WORDS else 1
    job.run(lambda task: _grow_piece(rows, question.rules, task, job), threads)
    return Grown(join_pieces(whole), root.table)


@dataclass(frozen=True)
class LocalSample:
    blocks: Sequence[Block]

    @classmethod
    def of(cls, packed: Iterable[Block | None], _: object = None) -> "LocalSample":
        return cls([block for block in packed if block is not None])

    def grow(self, questions: Sequence[Question]) -> list[Grown]:
        size = sum(block.words.size for block in self.blocks)
        one_each = _SHARED_WORDS // 4 < size <= _COPIED_WORDS
        return parallel_map(lambda question: grow_tree(self.blocks, question), questions, one_each)
